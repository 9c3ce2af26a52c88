//! SQL text as tokens, and the names and literals that they spell.

use std::fmt::Display;

use colfmt_common::{Error, Result};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::column::Name;
use super::dialect::{Standard, is_reserved};
use super::literal::{LiteralType, Value};
use super::{Column, Literal, Side};

const INTERVAL_UNITS: [&str; 8] =
    ["WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND", "NANOSECOND"];

/// The tokens that are still to be parsed.
pub(crate) struct Tokens(std::vec::IntoIter<TokenWithSpan>);

impl Tokens {
    pub fn new(text: &str) -> Result<Self> {
        let mut tokens = (Tokenizer::new(&Standard, text).tokenize_with_location())
            .map_err(|error| Error::invalid(format_args!("this is not valid SQL: {error}")))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        Ok(Self(tokens.into_iter()))
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        self.0.as_slice().get(ahead).map_or(&Token::EOF, |token| &token.token)
    }

    pub fn advance(&mut self) {
        self.0.next();
    }

    pub fn eat(&mut self, token: &Token) -> bool {
        self.peek(0) == token && self.0.next().is_some()
    }

    fn is_word(&self, ahead: usize, word: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(found)
            if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
    }

    /// Takes all of `words`, or none of them.
    pub fn eat_words(&mut self, words: &str) -> bool {
        let found = words.split(' ').enumerate().all(|(ahead, word)| self.is_word(ahead, word));
        if found {
            words.split(' ').for_each(|_| self.advance());
        }
        found
    }

    pub fn expect(&mut self, token: &Token) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(format_args!("`{token}`"))) }
    }

    pub fn expect_words(&mut self, words: &str) -> Result<()> {
        if self.eat_words(words) { Ok(()) } else { Err(self.unexpected(words)) }
    }

    pub fn expect_end(&self, instead: &str) -> Result<()> {
        if self.0.as_slice().is_empty() { Ok(()) } else { Err(self.unexpected(instead)) }
    }

    pub fn unexpected(&self, expected: impl Display) -> Error {
        let Some(TokenWithSpan { token, span }) = self.0.as_slice().first() else {
            return Error::invalid(format_args!("expected {expected}, but the SQL text ends"));
        };
        let found: String = token.to_string().chars().take(40).collect();
        let place = match (span.start.line, span.start.column) {
            (1, character) => format!("character {character}"),
            (line, character) => format!("line {line}, character {character}"),
        };
        Error::invalid(format_args!(
            "expected {expected} at {place} of the SQL text, found {found:?}"
        ))
    }

    pub fn string(&mut self) -> Result<String> {
        let Token::SingleQuotedString(text) = self.peek(0) else {
            return Err(self.unexpected("a string in single quotes"));
        };
        let text = text.clone();
        self.advance();
        Ok(text)
    }

    pub fn side(&mut self) -> Result<Side> {
        if let Some(value) = self.value()? {
            return Ok(Side::Literal(Literal(value)));
        }
        if matches!(self.peek(0), Token::Word(word) if !is_reserved(&word.value))
            && self.peek(1) == &Token::LParen
        {
            return Err(self.unexpected("a column or a value (filters have no functions)"));
        }
        self.column().map(Side::Column)
    }

    pub fn column(&mut self) -> Result<Column> {
        let mut path = Vec::new();
        while path.is_empty() || self.eat(&Token::Period) {
            match self.peek(0) {
                Token::Word(word) if word.quote_style.is_some() || !is_reserved(&word.value) => {
                    path.push(Name { text: word.value.clone(), exact: word.quote_style.is_some() });
                }
                _ => return Err(self.unexpected("a column")),
            }
            self.advance();
        }
        Ok(Column { path })
    }

    pub fn literal(&mut self) -> Result<Literal> {
        self.value()?.map(Literal).ok_or_else(|| self.unexpected("a value"))
    }

    fn value(&mut self) -> Result<Option<Value>> {
        if self.is_word(0, "CAST") && self.peek(1) == &Token::LParen {
            self.0.nth(1);
            let text = self.string()?;
            self.expect_words("AS")?;
            let value = Value::Typed(self.kind()?, text);
            return self.expect(&Token::RParen).map(|()| Some(value));
        }
        let text_follows = matches!(self.peek(1), Token::SingleQuotedString(_))
            || self.is_word(1, "WITH")
            || self.is_word(1, "WITHOUT");
        if text_follows && let Ok(kind) = self.kind() {
            let mut text = self.string()?;
            if kind == LiteralType::Interval
                && let Some(unit) = INTERVAL_UNITS.iter().find(|unit| self.eat_words(unit))
            {
                text = format!("{text} {unit}");
            }
            return Ok(Some(Value::Typed(kind, text)));
        }
        Ok(match self.plain_value()? {
            Some(Value::Text(text)) if self.eat(&Token::DoubleColon) => {
                Some(Value::Typed(self.kind()?, text))
            }
            value => value,
        })
    }

    fn plain_value(&mut self) -> Result<Option<Value>> {
        let (value, tokens) = match (self.peek(0), self.peek(1)) {
            (Token::Number(digits, _), _) => (Value::Number(digits.clone()), 1),
            (Token::Plus, Token::Number(digits, _)) => (Value::Number(digits.clone()), 2),
            (Token::Minus, Token::Number(digits, _)) => (Value::Number(format!("-{digits}")), 2),
            (Token::SingleQuotedString(text), _) => (Value::Text(text.clone()), 1),
            (Token::HexStringLiteral(digits), _) => {
                let bytes =
                    decode_hex(digits).ok_or_else(|| self.unexpected("pairs of hex digits"));
                (Value::Bytes(bytes?), 1)
            }
            _ if self.is_word(0, "NULL") => (Value::Null, 1),
            _ if self.is_word(0, "TRUE") => (Value::Bool(true), 1),
            _ if self.is_word(0, "FALSE") => (Value::Bool(false), 1),
            _ => return Ok(None),
        };
        self.0.nth(tokens - 1);
        Ok(Some(value))
    }

    fn kind(&mut self) -> Result<LiteralType> {
        let (_, kind) = (LiteralType::WORDS.into_iter().find(|(word, _)| self.eat_words(word)))
            .ok_or_else(|| self.unexpected("a type such as DATE, TIMESTAMP or DECIMAL"))?;
        let _ = self.eat_words("WITH TIME ZONE") || self.eat_words("WITHOUT TIME ZONE");
        Ok(kind)
    }
}

pub(crate) fn decode_hex(digits: &str) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_bytes().as_chunks() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}
