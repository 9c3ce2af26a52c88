//! DuckDB's SQL for sqlparser, in which nearly every word may also name a column.

use std::any::TypeId;

use sqlparser::ast::{Expr, ObjectName, UnaryOperator};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

/// Words that name a column only in quotes. Others, such as `date`, are told apart by their place.
const RESERVED: [&str; 11] =
    ["AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "NULL", "TRUE", "FALSE"];

/// The operators that stand for `IN` and `NOT IN` before a list value, as in `id IN $ids`.
pub(super) const IN_LIST: &str = "IN";
pub(super) const NOT_IN_LIST: &str = "NOT IN";

const POWER_PRECEDENCE: u8 = 45;

#[derive(Debug)]
pub(super) struct ExprDialect;

impl Dialect for ExprDialect {
    /// sqlparser knows `//` only for this dialect.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    /// A word that [`starts_syntax`] is not tried again as a name, which would hide its error.
    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        true
    }

    fn supports_in_empty_list(&self) -> bool {
        true
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        use Precedence::*;
        match precedence {
            Period => 100,
            DoubleColon => 50,
            AtTz => 47,
            MulDivModOp => 40,
            PlusMinus => 30,
            Xor | Ampersand | Caret | Pipe | PgOther => 25,
            Between | Like => 22,
            Colon => 21,
            Eq => 20,
            Is => 17,
            UnaryNot => 15,
            And => 10,
            Or => 5,
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match parser.peek_token_ref().token {
            Token::Caret => POWER_PRECEDENCE,
            Token::StringConcat | Token::Tilde | Token::ExclamationMarkTilde => {
                self.prec_value(Precedence::PgOther)
            }
            Token::CustomBinaryOperator(_) => self.prec_value(Precedence::Between),
            _ => return None,
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let [first, next] = parser.peek_tokens_ref();
        match &first.token {
            Token::Minus => {
                parser.advance_token();
                let operand = parser.parse_subexpr(POWER_PRECEDENCE).map(Box::new);
                Some(operand.map(|expr| Expr::UnaryOp { op: UnaryOperator::Minus, expr }))
            }
            Token::Word(word) if !starts_syntax(word, &next.token) => {
                let name = word.to_ident(first.span);
                let is_call = next.token == Token::LParen;
                parser.advance_token();
                Some(match is_call {
                    true => parser.parse_function(ObjectName::from(vec![name])),
                    false => Ok(Expr::Identifier(name)),
                })
            }
            _ => None,
        }
    }
}

/// Whether `word` is more than the name of a column or a function.
fn starts_syntax(word: &Word, next: &Token) -> bool {
    use Keyword::*;
    let is_value = matches!(
        next,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) | Token::LParen
    );
    match (word.keyword, next) {
        _ if word.quote_style.is_some() => false,
        _ if is_reserved(&word.value) => true,
        (CAST | TRY_CAST | EXTRACT | SUBSTRING | SUBSTR | TRIM, Token::LParen) => true,
        (ARRAY, Token::LBracket) | (CASE, Token::Minus) => true,
        (CASE, Token::Word(next)) => !matches!(
            next.keyword,
            AND | OR | NOT | IS | IN | BETWEEN | LIKE | ILIKE | THEN | ELSE | END | AS
        ),
        (CASE | INTERVAL, _) => is_value,
        (_, Token::Word(next)) => matches!(next.keyword, WITH | WITHOUT),
        _ => matches!(next, Token::SingleQuotedString(_)),
    }
}

/// Drops spaces and trailing commas, and respells what sqlparser would take for something else.
pub(super) fn prepare(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::*;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut prepared = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(mut current) = tokens.next() {
        let previous = prepared.last().map_or(NoKeyword, |token| keyword(&token.token));
        let next = tokens.peek().map_or(&Token::EOF, |token| &token.token);
        match (&mut current.token, next) {
            (Token::Comma, Token::RParen | Token::RBracket) => continue,
            (Token::Mul, Token::Mul) => {
                tokens.next();
                current.token = Token::Caret;
            }
            (Token::Word(word), _) if word.keyword == IN && *next != Token::LParen => {
                let is_negated = prepared.pop_if(|_| previous == NOT).is_some();
                let operator = if is_negated { NOT_IN_LIST } else { IN_LIST };
                current.token = Token::CustomBinaryOperator(operator.into());
            }
            (Token::Word(word), _)
                if is_null_test(word)
                    && prepared.last().is_some_and(|last| ends_operand(&last.token)) =>
            {
                let words = if word.keyword == NOTNULL { "IS NOT NULL" } else { "IS NULL" };
                prepared.extend(
                    words
                        .split(' ')
                        .map(|word| TokenWithSpan::new(Token::make_keyword(word), current.span)),
                );
                continue;
            }
            (Token::Word(word), _) => {
                let is_name = match word.keyword {
                    SELECT | VALUES | TABLE | INSERT | UPDATE | DELETE | MERGE | UNNEST => true,
                    ALL | ANY | SOME => *next != Token::LParen,
                    DISTINCT => keyword(next) != FROM,
                    WITH => keyword(next) != TIME,
                    _ => false,
                };
                if is_name {
                    word.keyword = NoKeyword;
                }
            }
            _ => {}
        }
        prepared.push(current);
    }
    prepared
}

fn is_null_test(word: &Word) -> bool {
    word.quote_style.is_none()
        && ["ISNULL", "NOTNULL"].iter().any(|test| word.value.eq_ignore_ascii_case(test))
}

/// Whether an operator comes next, and not a name.
fn ends_operand(token: &Token) -> bool {
    use Keyword::*;
    match token {
        Token::Word(word) => !matches!(
            word.keyword,
            AND | OR | NOT | BETWEEN | LIKE | ILIKE | CASE | WHEN | THEN | ELSE | AS | FROM | FOR
        ),
        _ => matches!(
            token,
            Token::RParen
                | Token::RBracket
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
        ),
    }
}

pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

pub(super) fn is_reserved(word: &str) -> bool {
    RESERVED.iter().any(|reserved| word.eq_ignore_ascii_case(reserved))
}

/// Whether `name` needs no quotes.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first| ExprDialect.is_identifier_start(first))
        && name.chars().all(|character| ExprDialect.is_identifier_part(character))
        && !is_reserved(name)
}
