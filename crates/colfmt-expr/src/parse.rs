//! The grammar of a filter.
//!
//! It runs on sqlparser's tokens and not on its syntax tree, in which a chain of 100,000 ORs is
//! 100,000 levels deep and overflows the stack when it is dropped. Nothing here recurses.

use std::str::FromStr;

use colfmt_common::{Error, Result};
use colfmt_core::limits::{MAX_FILTER_DEPTH, check_filter_depth};
use sqlparser::tokenizer::Token;

use super::domain::compare_literals;
use super::literal::Value;
use super::tokens::Tokens;
use super::{Column, Comparison, Expr, Filter, Like, Literal, Side, Term};

impl Filter {
    /// Parses the text of an SQL `WHERE` clause. Double quotes mark a case-sensitive column name,
    /// and single quotes a string.
    pub fn parse(text: &str) -> Result<Self> {
        let tokens = &mut Tokens::new(text)?;
        let (mut group, mut outer) = (Group::default(), Vec::new());
        loop {
            if tokens.eat_words("NOT") {
                group.negate_next ^= true;
                continue;
            }
            if tokens.eat(&Token::LParen) {
                outer.push(std::mem::take(&mut group));
                continue;
            }
            let mut chain = group.conjoin(test(tokens)?);
            while tokens.peek(0) == &Token::RParen
                && let Some(enclosing) = outer.pop()
            {
                tokens.advance();
                let bracketed = std::mem::replace(&mut group, enclosing).disjoin(chain);
                chain = group.conjoin(bracketed);
            }
            if tokens.eat_words("AND") {
                group.all = Some(chain);
            } else if tokens.eat_words("OR") {
                group.any = Some(group.disjoin(chain));
            } else if outer.is_empty() {
                tokens.expect_end("AND or OR")?;
                let filter = group.disjoin(chain);
                check_filter_depth(filter.depth, MAX_FILTER_DEPTH)?;
                return Ok(filter);
            } else {
                return Err(tokens.unexpected("AND, OR or `)`"));
            }
        }
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// What has been read within one pair of brackets: `any OR all AND [NOT] …`.
#[derive(Default)]
struct Group {
    any: Option<Filter>,
    all: Option<Filter>,
    negate_next: bool,
}

impl Group {
    fn conjoin(&mut self, next: Filter) -> Filter {
        let next = negated_if(std::mem::take(&mut self.negate_next), next);
        self.all.take().into_iter().fold(next, |next, all| all.and(next))
    }

    fn disjoin(&mut self, next: Filter) -> Filter {
        self.any.take().into_iter().fold(next, |next, any| any.or(next))
    }
}

fn negated_if(negated: bool, filter: Filter) -> Filter {
    if negated { !filter } else { filter }
}

/// One comparison, or a boolean column or value alone.
fn test(tokens: &mut Tokens) -> Result<Filter> {
    let left = tokens.side()?;
    if let Some(comparison) = comparison(tokens.peek(0)) {
        tokens.advance();
        return compare(left, comparison, tokens.side()?);
    }
    let negated = tokens.eat_words("NOT");
    if tokens.eat_words("BETWEEN") {
        let low = compare(left.clone(), Comparison::Ge, tokens.side()?)?;
        tokens.expect_words("AND")?;
        return Ok(negated_if(negated, low.and(compare(left, Comparison::Le, tokens.side()?)?)));
    }
    let column = match left {
        Side::Column(column) => column,
        Side::Literal(Literal(Value::Bool(value))) if !negated => return Ok(value.into()),
        Side::Literal(Literal(Value::Null)) if !negated => {
            return Ok(Filter::leaf(Expr::Constant(None)));
        }
        Side::Literal(_) => return Err(tokens.unexpected("a comparison")),
    };
    let filter = if tokens.eat_words("IN") {
        column.is_in(list(tokens)?)
    } else if tokens.eat_words("LIKE") {
        like(tokens, column, false)?
    } else if tokens.eat_words("ILIKE") {
        like(tokens, column, true)?
    } else if negated {
        return Err(tokens.unexpected("IN, BETWEEN or LIKE"));
    } else if tokens.eat_words("IS") {
        negated_if(tokens.eat_words("NOT"), is(tokens, column)?)
    } else {
        column.eq(true)
    };
    Ok(negated_if(negated, filter))
}

fn comparison(token: &Token) -> Option<Comparison> {
    Some(match token {
        Token::Eq | Token::DoubleEq => Comparison::Eq,
        Token::Neq => Comparison::Ne,
        Token::Lt => Comparison::Lt,
        Token::LtEq => Comparison::Le,
        Token::Gt => Comparison::Gt,
        Token::GtEq => Comparison::Ge,
        _ => return None,
    })
}

fn compare(left: Side, comparison: Comparison, right: Side) -> Result<Filter> {
    Ok(match (left, right) {
        (Side::Column(column), right) => column.compare(comparison, Term(right)),
        (left, Side::Column(column)) => column.compare(comparison.mirrored(), Term(left)),
        (Side::Literal(left), Side::Literal(right)) => {
            let order = compare_literals(&left, &right)?;
            Filter::leaf(Expr::Constant(order.map(|order| comparison.holds(order))))
        }
    })
}

fn list(tokens: &mut Tokens) -> Result<Vec<Literal>> {
    tokens.expect(&Token::LParen)?;
    let mut values = Vec::new();
    while !tokens.eat(&Token::RParen) {
        values.push(tokens.literal()?);
        if tokens.peek(0) != &Token::RParen && !tokens.eat(&Token::Comma) {
            return Err(tokens.unexpected("`,` or `)`"));
        }
    }
    Ok(values)
}

fn like(tokens: &mut Tokens, column: Column, ignore_case: bool) -> Result<Filter> {
    let pattern = tokens.string()?;
    let escape = tokens.eat_words("ESCAPE").then(|| tokens.string()).transpose()?;
    let escape = (escape.map(|text| text.parse()).transpose())
        .map_err(|_| Error::invalid("ESCAPE takes one character"))?;
    Ok(Filter::leaf(Expr::Like(column, Like { pattern, escape, ignore_case })))
}

/// What follows `IS [NOT]`. None of these is ever unknown.
fn is(tokens: &mut Tokens, column: Column) -> Result<Filter> {
    let distinct = tokens.eat_words("DISTINCT FROM");
    let same = match tokens.side()? {
        Side::Literal(Literal(Value::Null)) => column.is_null(),
        Side::Literal(value) if distinct || matches!(value.0, Value::Bool(_)) => {
            column.clone().eq(value).and(column.is_not_null())
        }
        Side::Column(other) if distinct => {
            let both_null = column.clone().is_null().and(other.clone().is_null());
            let neither = column.clone().is_not_null().and(other.clone().is_not_null());
            both_null.or(neither.and(column.eq(other)))
        }
        _ => return Err(Error::invalid("IS takes NULL, TRUE, FALSE or DISTINCT FROM; use `=`")),
    };
    Ok(negated_if(distinct, same))
}
