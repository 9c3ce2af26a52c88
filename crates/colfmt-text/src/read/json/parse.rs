//! One JSON object or list onto a tape, in one pass that also finds its end.
//!
//! serde_json cannot do this. It refuses `NaN` and `Infinity`, which Python writes, and trailing
//! commas, and it rounds numbers. arrow-json takes `[1 2]` for a list, and needs a pass before it.

use std::fmt::Display;

use colfmt_core::limits::check_nesting;

use super::tape::{Element, Span, Tape};
use crate::read::place::shown;
use crate::read::window::SyntaxError;

const NOT_JSON: &str = "this is not JSON, whose keys and text are in double quotes";

/// The position after what was parsed. Without an error, the text has ended before the value.
type Parsed = Result<usize, Option<Box<SyntaxError>>>;

struct Parser<'a> {
    text: &'a str,
    elements: &'a mut Vec<Element>,
    /// Where the text will be on the tape.
    base: usize,
    /// The positions of the strings that have escapes.
    escaped: Vec<usize>,
    max_depth: usize,
}

/// Adds the value that `text` starts with to `tape`, and returns its length, if its end is there.
pub fn parse(text: &str, max_depth: usize, tape: &mut Tape) -> Result<Option<usize>, SyntaxError> {
    let first = tape.elements.len();
    let base = tape.text.len();
    let elements = &mut tape.elements;
    let mut parser = Parser { text, elements, base, escaped: Vec::new(), max_depth };
    let parsed = parser.value(0, 0).and_then(|length| {
        tape.text.push_str(&text[..length]);
        for &position in &parser.escaped {
            if let Element::String(span) = &mut parser.elements[position] {
                let at = span.start as usize - base;
                let escaped = &text[at..span.end as usize - base];
                span.start = tape.text.len() as u32;
                unescape(escaped, &mut tape.text).map_err(|rest| {
                    let cause = format_args!("{} is no escape of a character", shown(rest));
                    fault(at, cause)
                })?;
                span.end = tape.text.len() as u32;
            }
        }
        Ok(length)
    });
    parsed.map(Some).or_else(|error| {
        tape.elements.truncate(first);
        tape.text.truncate(base);
        error.map_or(Ok(None), |error| Err(*error))
    })
}

#[cold]
fn fault(at: usize, cause: impl Display) -> Option<Box<SyntaxError>> {
    Some(Box::new(SyntaxError::new(at, cause)))
}

impl Parser<'_> {
    /// The first byte from `at` on that is no white space, and where it is.
    #[inline(always)]
    fn token(&self, mut at: usize) -> Result<(u8, usize), Option<Box<SyntaxError>>> {
        loop {
            match *self.text.as_bytes().get(at).ok_or(None)? {
                b' ' | b'\t' | b'\r' | b'\n' => at += 1,
                byte => return Ok((byte, at)),
            }
        }
    }

    #[inline(always)]
    fn span(&self, start: usize, end: usize) -> Span {
        Span { start: (self.base + start) as u32, end: (self.base + end) as u32 }
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Parsed {
        match self.token(at)? {
            (b'"', at) => self.string(at),
            (b'0'..=b'9', at) => self.number(at),
            (b'{', at) => self.object(at, depth + 1),
            // Two levels, as in Parquet, so what is imported can be read under the same limit.
            (b'[', at) => self.list(at, depth + 2),
            (_, at) => self.word(at),
        }
    }

    fn object(&mut self, mut at: usize, depth: usize) -> Parsed {
        let position = self.open(at, depth)?;
        loop {
            at = match self.token(at + 1)? {
                (b'"', key) => self.string(key)?,
                (b'}', end) => break at = end,
                (_, other) => return Err(self.unexpected(other, NOT_JSON)),
            };
            at = match self.token(at)? {
                (b':', colon) => self.value(colon + 1, depth)?,
                (_, other) => return Err(fault(other, "a colon is missing")),
            };
            match self.token(at)? {
                (b',', comma) => at = comma,
                (b'}', end) => break at = end,
                (_, other) => return Err(self.unexpected(other, "a comma is missing")),
            }
        }
        self.elements[position] = Element::Object(self.elements.len() as u32);
        Ok(at + 1)
    }

    fn list(&mut self, mut at: usize, depth: usize) -> Parsed {
        let position = self.open(at, depth)?;
        loop {
            at = match self.token(at + 1)? {
                (b']', end) => break at = end,
                (_, item) => self.value(item, depth)?,
            };
            match self.token(at)? {
                (b',', comma) => at = comma,
                (b']', end) => break at = end,
                (_, other) => return Err(self.unexpected(other, "a comma is missing")),
            }
        }
        self.elements[position] = Element::List(self.elements.len() as u32);
        Ok(at + 1)
    }

    /// Makes room for a list or an object, and returns its position.
    #[inline(always)]
    fn open(&mut self, at: usize, depth: usize) -> Parsed {
        check_nesting(depth, self.max_depth)
            .map_err(|error| Box::new(SyntaxError { at, error: error.into() }))?;
        self.elements.push(Element::Null);
        Ok(self.elements.len() - 1)
    }

    #[inline(always)]
    fn string(&mut self, quote: usize) -> Parsed {
        let bytes = self.text.as_bytes();
        let mut end = next_special(bytes, quote + 1).ok_or(None)?;
        if bytes[end] != b'"' {
            end = self.end_after_escapes(end)?;
        }
        self.elements.push(Element::String(self.span(quote + 1, end)));
        Ok(end + 1)
    }

    fn end_after_escapes(&mut self, mut at: usize) -> Parsed {
        self.escaped.push(self.elements.len());
        loop {
            match self.text.as_bytes()[at] {
                b'"' => return Ok(at),
                b'\\' => at = next_special(self.text.as_bytes(), at + 2).ok_or(None)?,
                _ => return Err(fault(at, "the line ends inside a string")),
            }
        }
    }

    #[inline(always)]
    fn number(&mut self, start: usize) -> Parsed {
        let rest = &self.text.as_bytes()[start..];
        let digits = rest.iter().position(|byte| !byte.is_ascii_digit()).ok_or(None)?;
        if !matches!(rest[digits], b',' | b']' | b'}') {
            return self.word(start);
        }
        self.elements.push(Element::Number(self.span(start, start + digits)));
        Ok(start + digits)
    }

    fn word(&mut self, start: usize) -> Parsed {
        let rest = &self.text.as_bytes()[start..];
        let is_end = |byte: &u8| !(byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
        let end = start + rest.iter().position(is_end).ok_or(None)?;
        let is_numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E');
        let number = Element::Number(self.span(start, end));
        self.elements.push(match &rest[..end - start] {
            b"null" => Element::Null,
            b"true" => Element::True,
            b"false" => Element::False,
            b"NaN" | b"Infinity" | b"-Infinity" => number,
            [b'0'..=b'9' | b'-', others @ ..] if others.iter().all(is_numeric) => number,
            [] if b",:]}".contains(&rest[0]) => {
                let cause = format_args!("a value is missing before {:?}", char::from(rest[0]));
                return Err(fault(start, cause));
            }
            [] => return Err(fault(start, NOT_JSON)),
            _ => {
                let word = shown(&self.text[start..end]);
                return Err(fault(start, format_args!("{word} is not a JSON value")));
            }
        });
        Ok(end)
    }

    #[cold]
    fn unexpected(&self, at: usize, usual_cause: &str) -> Option<Box<SyntaxError>> {
        match self.text.as_bytes()[at - 1..=at] {
            [b'\n' | b'\r', b'{'] => {
                fault(0, "the record is not closed before the next one starts")
            }
            [_, b']' | b'}'] => fault(at, "the brackets do not match"),
            [_, b','] => fault(at, "a value is missing before ','"),
            _ => fault(at, usual_cause),
        }
    }
}

/// The first quote, backslash or line feed from `at` on.
#[inline(always)]
fn next_special(bytes: &[u8], at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    // Most keys and many values end within two words, and then a call would take longer.
    let rest = bytes.get(at..)?;
    for (index, &word) in rest.as_chunks().0.iter().take(2).enumerate() {
        let zeros = |byte: u8| {
            let word = u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
            word.wrapping_sub(ONES) & !word & ONES << 7
        };
        let found = zeros(b'"') | zeros(b'\\') | zeros(b'\n');
        if found != 0 {
            return Some(at + 8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    Some(at + memchr::memchr3(b'"', b'\\', b'\n', rest)?)
}

/// Adds the characters of a string to `out`, or returns its text from a bad escape on.
fn unescape<'a>(mut text: &'a str, out: &mut String) -> Result<(), &'a str> {
    while let Some(at) = memchr::memchr(b'\\', text.as_bytes()) {
        out.push_str(&text[..at]);
        text = &text[at..];
        let (character, length) = escape(text).ok_or(text)?;
        out.push(character);
        text = &text[length..];
    }
    out.push_str(text);
    Ok(())
}

/// The character that `text` starts with an escape of, and the length of that.
fn escape(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    let character = match *text.as_bytes().get(1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn it_agrees_with_serde_json_on_damaged_and_cut_records() {
        let record =
            r#"{"a":[1,-2.5e3,null,{"b":true}],"\u00e9\n":"x\\\"\ud842\udfb7 é", "c" : [ ]}"#;
        let mut random = StdRng::seed_from_u64(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let mut text: Vec<char> = record.chars().collect();
            for _ in 0..random.random_range(0..3) {
                let at = random.random_range(1..text.len());
                let other = record.chars().choose(&mut random);
                text.splice(at..at + random.random_range(0..2), other.filter(|_| random.random()));
            }
            let text = String::from_iter(text);
            let mut tape = Tape::default();
            let Ok(Some(length)) = parse(&text, 64, &mut tape) else {
                assert!(serde_json::from_str::<Value>(&text).is_err(), "{text}");
                assert_eq!((tape.end(), &tape.text[..]), (1, ""));
                continue;
            };
            // Digits are checked later.
            let Ok(found) = serde_json::from_str::<Value>(&tape.json(1)) else { continue };
            let text = &text[..length];
            match serde_json::from_str::<Value>(text) {
                Ok(expected) => assert_eq!(found, expected, "{text}"),
                Err(error) => assert!(error.to_string().contains("trailing comma"), "{text}"),
            }
            let cut = text.floor_char_boundary(random.random_range(0..length));
            assert!(matches!(parse(&text[..cut], 64, &mut tape), Ok(None)), "{text} at {cut}");
            accepted += 1;
        }
        assert!(accepted > 5000, "{accepted}");
    }
}
