//! Walks JSON text. serde_json checks and skips each value, but would round its numbers.

use std::borrow::Cow;

use arrow_array::{Array, ArrayRef, StringViewArray, StructArray};
use colfmt_common::names::shortened;
use colfmt_common::{Error, Result};
use serde::de::IgnoredAny;

use super::number;
use crate::typed::{Nested, TypedArrays};
use crate::wanted::{Step, position};
use crate::{Builder, Scalar};

#[derive(Clone, Copy)]
struct Cursor<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Self {
        Self { whole: text, rest: text }
    }

    #[cold]
    fn not_json(&self) -> Error {
        Error::invalid(format_args!("{:?} is not JSON", shortened(self.whole, 80)))
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    /// Passes over `symbol` if it comes next.
    fn take(&mut self, symbol: char) -> bool {
        self.skip_space();
        self.rest.strip_prefix(symbol).inspect(|rest| self.rest = rest).is_some()
    }

    /// Passes over the next value, and returns its text.
    fn value(&mut self) -> Result<&'a str> {
        self.skip_space();
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<IgnoredAny>();
        values.next().and_then(Result::ok).ok_or_else(|| self.not_json())?;
        let value;
        (value, self.rest) = self.rest.split_at(values.byte_offset());
        Ok(value)
    }

    /// Whether another item or member follows, after so many. If not, it passes over the `end`.
    fn has_next(&mut self, count: usize, end: char) -> Result<bool> {
        match () {
            () if self.take(end) => Ok(false),
            () if count == 0 || self.take(',') => Ok(true),
            () => Err(self.not_json()),
        }
    }

    fn key(&mut self) -> Result<Cow<'a, str>> {
        let key = unquoted(self.value()?);
        key.filter(|_| self.take(':')).ok_or_else(|| self.not_json())
    }

    fn encode(&mut self, builder: &mut Builder) -> Result<()> {
        let mut count = 0;
        if self.take('{') {
            return builder.object(|builder| {
                while self.has_next(count, '}')? {
                    builder.key(&self.key()?);
                    self.encode(builder)?;
                    count += 1;
                }
                Ok(())
            });
        }
        if self.take('[') {
            return builder.array(|builder| {
                while self.has_next(count, ']')? {
                    builder.item();
                    self.encode(builder)?;
                    count += 1;
                }
                Ok(())
            });
        }
        with_scalar(self.value()?, |scalar| builder.scalar(scalar))
    }

    /// Goes to the start of the value that `step` leads to, if there is one.
    fn enter(&mut self, step: &Step) -> Result<bool> {
        let (start, end) = if matches!(step, Step::Key(_)) { ('{', '}') } else { ('[', ']') };
        if !self.take(start) {
            return self.value().map(|_| false);
        }
        let index = match *step {
            Step::Index(index @ ..0) => position(index, { *self }.count_items()?),
            Step::Index(index) => position(index, usize::MAX >> 1),
            Step::Key(_) => None,
        };
        let mut count = 0;
        while self.has_next(count, end)? {
            let is_wanted = match step {
                Step::Key(key) => self.key()? == *key,
                Step::Index(_) => index == Some(count),
            };
            if is_wanted {
                return Ok(true);
            }
            self.value()?;
            count += 1;
        }
        Ok(false)
    }

    fn count_items(&mut self) -> Result<usize> {
        let mut count = 0;
        while self.has_next(count, ']')? {
            self.value()?;
            count += 1;
        }
        Ok(count)
    }
}

/// The text of a string in JSON.
fn unquoted(json: &str) -> Option<Cow<'_, str>> {
    match json.contains('\\') {
        true => serde_json::from_str(json).ok().map(Cow::Owned),
        false => json.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed),
    }
}

/// `json` is one value that is not nested.
fn with_scalar(json: &str, visit: impl FnOnce(Scalar)) -> Result<()> {
    match json {
        "null" => visit(Scalar::Null),
        "true" | "false" => visit(Scalar::Boolean(json == "true")),
        _ if json.starts_with('"') => {
            visit(Scalar::String(&unquoted(json).ok_or_else(|| Cursor::new(json).not_json())?));
        }
        _ => visit(number(json)?),
    }
    Ok(())
}

/// Whether `text` is one value in JSON.
pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Adds a row that has the value of `text`.
pub fn parse(text: &str, builder: &mut Builder) -> Result<()> {
    builder.row(|builder| {
        let mut cursor = Cursor::new(text);
        cursor.encode(builder)?;
        cursor.skip_space();
        if cursor.rest.is_empty() { Ok(()) } else { Err(cursor.not_json()) }
    })
}

/// Texts of JSON as Variants.
pub fn from_json(texts: &StringViewArray) -> Result<StructArray> {
    let mut builder = Builder::default();
    for text in texts {
        match text {
            Some(text) => parse(text, &mut builder)?,
            None => builder.null(),
        }
    }
    Ok(builder.finish())
}

/// The JSON at a path of each text, as it is written. Of two equal keys the first counts.
pub fn extract(texts: &StringViewArray, steps: &[Step]) -> Result<StringViewArray> {
    texts.iter().map(|text| text.map_or(Ok(None), |text| follow(text, steps))).collect()
}

fn follow<'a>(text: &'a str, steps: &[Step]) -> Result<Option<&'a str>> {
    let mut cursor = Cursor::new(text);
    for step in steps {
        if !cursor.enter(step)? {
            return Ok(None);
        }
    }
    cursor.value().map(Some)
}

/// As [`Found::by_type`](crate::Found::by_type), for a path of texts of JSON.
pub fn by_type(texts: &StringViewArray, steps: &[Step], nested: Nested) -> Result<Vec<ArrayRef>> {
    let mut arrays = TypedArrays::new(texts.len());
    for (row, text) in texts.iter().enumerate() {
        let Some(json) = text.map_or(Ok(None), |text| follow(text, steps))? else { continue };
        match (json.starts_with(['{', '[']), nested) {
            (true, Nested::Opaque) => arrays.push_opaque(row),
            (true, Nested::Json) => arrays.push(row, Scalar::String(json)),
            (false, _) => {
                if let Err(error) = with_scalar(json, |scalar| arrays.push(row, scalar)) {
                    // A number that is too long for a Variant still compares as a double.
                    arrays.push(row, Scalar::double(json.parse().map_err(|_| error)?));
                }
            }
        }
    }
    arrays.finish()
}
