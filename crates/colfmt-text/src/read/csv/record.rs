//! Takes CSV records apart in one pass, and gathers their fields in a chunk.
//!
//! csv-core finds each field's end and unescapes it. It is given one field at a time, because it
//! does not say whether a field was quoted, and lets `"a" b` and a quote that is never closed pass.

use colfmt_common::{Error, Hint, Result};
use csv_core::{Reader, ReaderBuilder};

use crate::read::options::Quotes;
use crate::read::window::{Scanned, SyntaxError, after_line_end};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: Quotes,
    /// Whether spaces around a field are there only for the eye, as in `a, b, c`.
    pub is_padded: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Record {
    pub fields: usize,
    /// The count of fields up to the last that is not blank.
    pub reach: usize,
    /// The same, where `""` is blank too.
    pub text_reach: usize,
    pub quoted_fields: usize,
    /// How many fields after the first start with a space.
    pub indented_fields: usize,
}

/// Whole records, each with the same number of fields. A chunk needs no other to be converted.
#[derive(Default)]
pub struct Chunk {
    text: String,
    width: usize,
    /// Row after row: where each field starts and ends in the text, and whether it was quoted.
    fields: Vec<(u32, u32, bool)>,
    /// Where each row starts in its file.
    pub lines: Vec<u64>,
    /// How many fields each row has in the file.
    pub widths: Vec<usize>,
}

impl Chunk {
    /// The text of each field of a column, and whether it was in quotes.
    pub fn column(&self, index: usize) -> impl Iterator<Item = (&str, bool)> {
        let fields = self.fields[index..].iter().step_by(self.width);
        fields.map(|&(start, end, is_quoted)| (&self.text[start as usize..end as usize], is_quoted))
    }
}

pub struct Tokenizer {
    dialect: Dialect,
    reader: Reader,
    chunk: Chunk,
    /// The fields' text, and room for more.
    bytes: Vec<u8>,
    /// Where the text of the kept records ends, and that of the last one scanned.
    kept_end: usize,
    scanned_end: usize,
}

impl Tokenizer {
    /// It keeps the first `width` fields of a record.
    pub fn new(dialect: Dialect, width: usize) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quotes != Quotes::None)
            .escape((dialect.quotes == Quotes::Backslash).then_some(b'\\'))
            .build();
        let chunk = Chunk { width, ..Chunk::default() };
        Self { dialect, reader, chunk, bytes: Vec::new(), kept_end: 0, scanned_end: 0 }
    }

    /// Finds the record that `text` starts with. The next call forgets it, unless it is kept.
    pub fn scan(&mut self, text: &str, is_all: bool) -> Scanned<Record> {
        let text = text.as_bytes();
        let Dialect { delimiter, quotes, is_padded } = self.dialect;
        self.chunk.fields.truncate(self.chunk.lines.len() * self.chunk.width);
        self.scanned_end = self.kept_end;
        self.bytes.resize(self.bytes.len().max(self.kept_end + text.len() + 1), 0);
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
            self.add_field(&mut record, written, is_quoted);
            if text.get(end) != Some(&delimiter) {
                return Ok(after_line_end(text, end, is_all).map(|length| (length, record)));
            }
            start = end + 1;
        }
    }

    /// Keeps the record that was scanned last.
    pub fn keep(&mut self, line: u64, record: Record) {
        let chunk = &mut self.chunk;
        chunk.lines.push(line);
        chunk.widths.push(record.fields);
        chunk.fields.resize(chunk.lines.len() * chunk.width, (0, 0, false));
        self.kept_end = self.scanned_end;
    }

    /// Whether there are fewer than so many rows and bytes.
    pub fn is_below(&self, rows: usize, bytes: usize) -> bool {
        self.chunk.lines.len() < rows && self.kept_end < bytes
    }

    /// The records that were kept, if any.
    pub fn take_chunk(&mut self) -> Result<Option<Chunk>> {
        let next = Chunk { width: self.chunk.width, ..Chunk::default() };
        let mut chunk = std::mem::replace(&mut self.chunk, next);
        chunk.fields.truncate(chunk.lines.len() * chunk.width);
        let bytes = &self.bytes[..std::mem::take(&mut self.kept_end)];
        chunk.text = str::from_utf8(bytes).map_err(Error::invalid)?.to_owned();
        Ok((!chunk.lines.is_empty()).then_some(chunk))
    }

    /// As after a delimiter: at a record's start, csv-core drops blank lines and a byte-order mark.
    fn restart(&mut self) {
        self.reader.reset();
        self.reader.read_field(&[self.dialect.delimiter], &mut [0]);
    }

    /// The length of the field that `text` starts with, if it ends there, and that of its value.
    fn read_field(&mut self, text: &[u8]) -> (Option<usize>, usize) {
        // With room for one end, this reads one field, and is faster than `read_field`.
        let out = &mut self.bytes[self.scanned_end..];
        let (_, read, written, ends) = self.reader.read_record(text, out, &mut [0]);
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
        if !self.bytes[self.scanned_end..][..written].ends_with(b"\"") {
            return true;
        }
        self.restart();
        self.read_field(open);
        let is_closed = self.is_in_quotes();
        self.restart();
        is_closed
    }

    fn add_field(&mut self, record: &mut Record, length: usize, is_quoted: bool) {
        let value = self.scanned_end..self.scanned_end + length;
        record.quoted_fields += usize::from(is_quoted);
        if is_quoted || !self.bytes[value.clone()].trim_ascii().is_empty() {
            record.reach = record.fields;
            if length > 0 {
                record.text_reach = record.fields;
            }
        }
        if record.fields <= self.chunk.width {
            // A chunk is a few MiB and one record, which has at most 1 GiB.
            self.chunk.fields.push((value.start as u32, value.end as u32, is_quoted));
            self.scanned_end = value.end;
        }
    }
}

fn misquoted(at: usize, record: Record, fault: &str) -> SyntaxError {
    SyntaxError::new(at, format_args!("field {} {fault}", record.fields))
        .with_hint(Hint::new("if quotes are escaped as \\\", pass", "quotes").value("backslash"))
        .with_hint(Hint::new("if they are plain text, pass", "quotes").value("none"))
}
