//! Takes CSV records apart in one pass, and gathers their fields in a chunk.
//!
//! Unless a record is [regular](super::regular), csv-core finds each field's end and unescapes it. It is given one
//! field at a time, because it does not say whether a field was quoted, and lets `"a" b` and a quote
//! that is never closed pass.

use colfmt_common::Hint;
use csv_core::{Reader, ReaderBuilder};

use super::chunk::Chunk;
use crate::read::options::Quotes;
use crate::read::window::{Piece, Scanned, SyntaxError, after_line_end, line_breaks};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: Quotes,
    /// Whether spaces around a field are there only for the eye, as in `a, b, c`.
    pub is_padded: bool,
}

impl Dialect {
    /// The byte that encloses a field, and the one that keeps it from ending the field.
    pub fn quote_and_escape(self) -> Option<[u8; 2]> {
        match self.quotes {
            Quotes::Double => Some(*b"\"\""),
            Quotes::Backslash => Some(*b"\"\\"),
            Quotes::None => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub fields: usize,
    /// The count of fields up to the last that is not blank.
    pub reach: usize,
    /// The same, where `""` is blank too.
    pub text_reach: usize,
    pub quoted_fields: usize,
    /// How many fields after the first start with a space.
    pub indented_fields: usize,
    /// With the one at its end.
    pub line_breaks: u64,
}

impl Piece for Record {
    fn line_breaks(&self, _: &str) -> u64 {
        self.line_breaks
    }
}

impl Record {
    /// Takes in the value of its latest field.
    fn add(&mut self, value: &str, is_quoted: bool, chunk: &mut Chunk) {
        self.quoted_fields += usize::from(is_quoted);
        if is_quoted || !value.trim_ascii().is_empty() {
            self.reach = self.fields;
            if !value.is_empty() {
                self.text_reach = self.fields;
            }
        }
        if self.fields <= chunk.width {
            let cell = chunk.copy(value, is_quoted);
            chunk.cells.push(cell);
        }
    }
}

pub struct Tokenizer {
    dialect: Dialect,
    reader: Reader,
    /// The value of the latest field, and room for more.
    value: Vec<u8>,
}

impl Tokenizer {
    pub fn new(dialect: Dialect) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quotes != Quotes::None)
            .escape((dialect.quotes == Quotes::Backslash).then_some(b'\\'))
            .build();
        Self { dialect, reader, value: Vec::new() }
    }

    /// Adds the record that `text` starts with to `chunk`. The next call drops it, unless it is kept.
    pub fn scan(&mut self, text: &str, is_all: bool, chunk: &mut Chunk) -> Scanned<Record> {
        let text = text.as_bytes();
        let Dialect { delimiter, quotes, is_padded } = self.dialect;
        chunk.forget();
        self.value.resize(self.value.len().max(text.len() + 1), 0);
        self.restart();
        let is_space = |&&byte: &&u8| byte == b' ' && byte != delimiter;
        let mut record = Record::default();
        let mut start = 0;
        loop {
            let first = start + text[start..].iter().take_while(is_space).count();
            let is_quoted = quotes != Quotes::None && text.get(first) == Some(&b'"');
            let from = if is_quoted || is_padded { first } else { start };
            let (length, mut written) = self.read_field(&text[from..]);
            let end = length.map_or(text.len(), |length| from + length);
            if length.is_none() && !is_all {
                return Ok(None);
            }
            record.fields += 1;
            if is_quoted {
                if length.is_none() && self.is_in_quotes() {
                    return Err(misquoted(first, record, "opens a quote that is never closed"));
                }
                let padding = text[from..end].iter().rev().take_while(is_space).count();
                written -= padding;
                if !self.ends_at_closing_quote(&text[from..end - padding], written) {
                    return Err(misquoted(first, record, "has text after its closing quote"));
                }
            } else if is_padded {
                written = text[from..end].trim_ascii_end().len();
            }
            record.indented_fields += usize::from(first > start && start > 0);
            let value = str::from_utf8(&self.value[..written]);
            record.add(value.map_err(|error| SyntaxError::new(from, error))?, is_quoted, chunk);
            if text.get(end) != Some(&delimiter) {
                let Some(length) = after_line_end(text, end, is_all) else { return Ok(None) };
                record.line_breaks = line_breaks(&text[..length]);
                return Ok(Some((length, record)));
            }
            start = end + 1;
        }
    }

    /// As after a delimiter: at a record's start, csv-core drops blank lines and a byte-order mark.
    fn restart(&mut self) {
        self.reader.reset();
        self.reader.read_field(&[self.dialect.delimiter], &mut [0]);
    }

    /// The length of the field that `text` starts with, if it ends there, and that of its value.
    fn read_field(&mut self, text: &[u8]) -> (Option<usize>, usize) {
        // With room for one end, this reads one field, and is faster than `read_field`.
        let (_, read, written, ends) = self.reader.read_record(text, &mut self.value, &mut [0]);
        (read.checked_sub(1).filter(|_| ends == 1), written)
    }

    /// Whether the unfinished field would take in a delimiter.
    fn is_in_quotes(&mut self) -> bool {
        let (result, ..) = self.reader.read_field(&[self.dialect.delimiter], &mut [0; 2]);
        result == csv_core::ReadFieldResult::InputEmpty
    }

    /// What follows a closing quote is copied to the value, so only a value that ends in a quote
    /// leaves doubt.
    fn ends_at_closing_quote(&mut self, field: &[u8], written: usize) -> bool {
        let Some(open) = field.strip_suffix(b"\"") else { return false };
        if !self.value[..written].ends_with(b"\"") {
            return true;
        }
        self.restart();
        self.read_field(open);
        let is_closed = self.is_in_quotes();
        self.restart();
        is_closed
    }
}

fn misquoted(at: usize, record: Record, fault: &str) -> SyntaxError {
    SyntaxError::new(at, format_args!("field {} {fault}", record.fields))
        .with_hint(Hint::new("if quotes are escaped as \\\", pass", "quotes").value("backslash"))
        .with_hint(Hint::new("if they are plain text, pass", "quotes").value("none"))
}
