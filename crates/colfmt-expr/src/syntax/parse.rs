//! SQL text to expressions.
//!
//! sqlparser parses everything but the outermost ANDs, ORs and NOTs. Generated filters bracket
//! thousands of those one inside the other, which a parser that recurses cannot follow.

use std::str::FromStr;
use std::time::SystemTime;

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_core::limits::{MAX_FILTER_DEPTH, check_filter_depth};
use foldhash::HashSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::column::Column;
use super::convert::{Converter, position_of};
use super::dialect::{ExprDialect, keyword, prepare};
use super::expr::{Expr, Position};

/// A level of an expression takes sqlparser two: the operand, and the brackets around it.
const MAX_RECURSION: usize = 2 * MAX_FILTER_DEPTH + 8;
/// The stack that sqlparser takes for a level of recursion, in a debug build.
const RECURSION_BYTES: usize = 128 << 10;
/// Its tree may be one level deeper for every token, and is dropped by recursion.
const DROP_BYTES: usize = 256;

/// One item of a select list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SelectItem {
    /// `*`
    AllColumns,
    /// An expression, and the name after its `AS`.
    Expr(Expr, Option<String>),
}

impl SelectItem {
    /// Its expression, unless it is `*`.
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::AllColumns => None,
            Self::Expr(expr, _) => Some(expr),
        }
    }

    /// The item with [its time fixed](Expr::at_time).
    #[must_use]
    pub fn at_time(self, now: SystemTime) -> Self {
        match self {
            Self::AllColumns => self,
            Self::Expr(expr, name) => Self::Expr(expr.at_time(now), name),
        }
    }

    /// The item with a change to its expression, such as [`Expr::with_params`].
    pub fn try_map(self, change: impl FnOnce(Expr) -> Result<Expr>) -> Result<Self> {
        match self {
            Self::AllColumns => Ok(self),
            Self::Expr(expr, name) => Ok(Self::Expr(change(expr)?, name)),
        }
    }
}

impl<N: Into<String>, E: Into<Expr>> From<(N, E)> for SelectItem {
    fn from((name, expr): (N, E)) -> Self {
        Self::Expr(expr.into(), Some(name.into()))
    }
}

impl Expr {
    /// Parses SQL. Double quotes mark a case-sensitive column name, and single quotes a string.
    pub fn parse(text: &str) -> Result<Self> {
        parse(text, "an operator, AND or OR", SqlParser::expr)
    }
}

impl FromStr for Expr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// As its SQL.
impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// Parses what follows `SELECT`: `id, price * qty AS total`.
pub fn parse_select(text: &str) -> Result<Vec<SelectItem>> {
    parse(text, "AS or `,`", |sql| {
        sql.list(|sql| {
            if sql.parser.consume_token(&Token::Mul) {
                return Ok(SelectItem::AllColumns);
            }
            let expr = sql.expr()?;
            let has_name = sql.parser.parse_keyword(Keyword::AS);
            let name = has_name.then(|| sql.parser.parse_identifier()).transpose();
            Ok(SelectItem::Expr(expr, name.map_err(syntax_error)?.map(|name| name.value)))
        })
    })
}

/// Parses what follows `SET`: `qty = qty + 1, note = NULL`.
pub fn parse_assignments(text: &str) -> Result<Vec<(Column, Expr)>> {
    parse(text, "`,`", |sql| {
        sql.list(|sql| {
            let not_a_column = sql.unexpected("a column");
            let column = sql.operand(Precedence::Eq)?.as_column().cloned().ok_or(not_a_column)?;
            if !sql.parser.consume_token(&Token::Eq) {
                return Err(sql.unexpected("`=`"));
            }
            Ok((column, sql.expr()?))
        })
    })
}

/// `instead` is what may follow where the text goes on after `read`.
fn parse<T>(
    text: &str,
    instead: &str,
    read: impl FnOnce(&mut SqlParser) -> Result<T>,
) -> Result<T> {
    let tokens = Tokenizer::new(&ExprDialect, text).tokenize_with_location();
    let tokens = prepare(tokens.map_err(|error| syntax_error(error.into()))?);
    let stack = (tokens.len() + 1).min(MAX_RECURSION) * RECURSION_BYTES + tokens.len() * DROP_BYTES;
    let mut sql = SqlParser {
        groups: groups(&tokens),
        converter: Converter::new(tokens.len()),
        parser: Parser::new(&ExprDialect)
            .with_recursion_limit(MAX_RECURSION)
            .with_tokens_with_locations(tokens),
    };
    let parsed = stacker::maybe_grow(stack, stack, || read(&mut sql))?;
    match sql.parser.peek_token_ref().token {
        Token::EOF => Ok(parsed),
        _ => Err(sql.unexpected(instead)),
    }
}

fn syntax_error(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => Error::new(
            ErrorKind::Limit,
            format_args!("the SQL text is nested more than {MAX_FILTER_DEPTH} deep"),
        ),
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            let cause = cause.replace("found: EOF", "but the text ends");
            let cause = cause.replace("Expected:", "expected").replace("found:", "found");
            let cause = cause.replace("Line: 1, Column:", "character");
            let cause = cause.replace("Line:", "line").replace("Column:", "character");
            Error::invalid(format_args!("this is not valid SQL: {cause:.200}"))
        }
    }
}

/// The opening brackets that enclose a whole operand of AND or OR, if they stand at the start of one.
fn groups(tokens: &[TokenWithSpan]) -> HashSet<usize> {
    let mut groups = HashSet::default();
    // `None` for a bracket that has turned out to hold a list.
    let mut open: Vec<Option<usize>> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen => open.push(Some(index)),
            Token::LBracket => open.push(None),
            Token::Comma => drop(open.last_mut().map(Option::take)),
            Token::RParen | Token::RBracket => {
                let ends_operand = tokens.get(index + 1).is_none_or(|next| {
                    matches!(next.token, Token::RParen | Token::Comma)
                        || matches!(keyword(&next.token), Keyword::AND | Keyword::OR | Keyword::AS)
                });
                groups.extend(open.pop().flatten().filter(|_| ends_operand));
            }
            _ => {}
        }
    }
    groups
}

struct SqlParser {
    parser: Parser<'static>,
    converter: Converter,
    groups: HashSet<usize>,
}

impl SqlParser {
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn expr(&mut self) -> Result<Expr> {
        let mut group = Group::default();
        let mut outer = Vec::new();
        loop {
            if self.parser.parse_keyword(Keyword::NOT) {
                group.negate_next ^= true;
                continue;
            }
            if self.groups.contains(&self.parser.index()) {
                self.parser.advance_token();
                outer.push(std::mem::take(&mut group));
                continue;
            }
            let mut chain = group.conjoin(self.operand(Precedence::UnaryNot)?);
            while let Some(enclosing) = outer.pop_if(|_| self.parser.consume_token(&Token::RParen))
            {
                let bracketed = std::mem::replace(&mut group, enclosing).disjoin(chain);
                chain = group.conjoin(bracketed);
            }
            if self.parser.parse_keyword(Keyword::AND) {
                group.all = Some(chain);
            } else if self.parser.parse_keyword(Keyword::OR) {
                group.any = Some(group.disjoin(chain));
            } else if outer.is_empty() {
                let expr = group.disjoin(chain);
                check_filter_depth(expr.depth, MAX_FILTER_DEPTH)?;
                return Ok(expr);
            } else {
                return Err(self.unexpected("an operator or `)`"));
            }
        }
    }

    /// Everything up to the next operator that binds no tighter than `precedence`.
    fn operand(&mut self, precedence: Precedence) -> Result<Expr> {
        let parsed = self.parser.parse_subexpr(ExprDialect.prec_value(precedence));
        self.converter.convert(&parsed.map_err(syntax_error)?)
    }

    fn unexpected(&self, expected: &str) -> Error {
        let TokenWithSpan { token, span } = self.parser.peek_token_ref();
        if *token == Token::EOF {
            return Error::invalid(format_args!("expected {expected}, but the SQL text ends"));
        }
        let found: String = token.to_string().chars().take(40).collect();
        let error = Error::invalid(format_args!("expected {expected}, found {found:?}"));
        Position::locate(position_of(*span), error)
    }
}

/// What has been read within one pair of brackets: `any OR all AND [NOT] …`.
#[derive(Default)]
struct Group {
    any: Option<Expr>,
    all: Option<Expr>,
    negate_next: bool,
}

impl Group {
    fn conjoin(&mut self, next: Expr) -> Expr {
        let next = next.negated_if(std::mem::take(&mut self.negate_next));
        match self.all.take() {
            Some(all) => all.and(next),
            None => next,
        }
    }

    fn disjoin(&mut self, next: Expr) -> Expr {
        match self.any.take() {
            Some(any) => any.or(next),
            None => next,
        }
    }
}
