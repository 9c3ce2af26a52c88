//! Finds where a CSV record ends, checks its quotes, and copies it in a tidy form for arrow-csv.
//!
//! By itself that reader would take a quote that is never closed, drop the quotes of `"a" b`, read
//! `""` as it reads nothing, and count records where users count lines.

use memchr::{memchr2, memchr3};

use crate::read::Quotes;
use crate::read::window::{Fault, Found, after_line_end};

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

/// Records of at most `width` fields, each ended by a line feed.
#[derive(Default)]
pub struct Tidy {
    pub width: usize,
    pub text: Vec<u8>,
    /// For each record and column.
    pub is_quoted: Vec<bool>,
    pub lines: Vec<u64>,
    kept_bytes: usize,
}

impl Tidy {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Keeps the record that was scanned last.
    pub fn keep(&mut self, line: u64, dialect: Dialect) {
        if self.text.len() == self.kept_bytes {
            // arrow-csv would skip a blank line.
            self.text.extend([dialect.quote(); 2]);
        }
        self.text.push(b'\n');
        self.kept_bytes = self.text.len();
        self.lines.push(line);
        self.is_quoted.resize(self.lines.len() * self.width, false);
    }

    /// Forgets a record that was scanned but not kept.
    pub fn rewind(&mut self) {
        self.text.truncate(self.kept_bytes);
        self.is_quoted.truncate(self.lines.len() * self.width);
    }
}

impl Dialect {
    /// What arrow-csv is to take for a quote. No UTF-8 has the byte 0xff.
    pub fn quote(self) -> u8 {
        if self.quotes == Quotes::None { 0xff } else { b'"' }
    }

    /// Finds the record that `text` starts with, and adds it to `tidy` for the time being.
    pub fn scan(self, text: &str, is_all: bool, tidy: &mut Tidy) -> Found<Record> {
        tidy.rewind();
        let (text, mut record, mut start) = (text.as_bytes(), Record::default(), 0);
        loop {
            let first = self.after_spaces(text, start);
            let is_quoted = self.quotes != Quotes::None && text.get(first) == Some(&b'"');
            let (field, end) = if is_quoted {
                let Some(closed) = self.after_quoted(text, first, is_all, record.fields)? else {
                    return Ok(None);
                };
                (&text[first..closed], self.after_spaces(text, closed))
            } else {
                let length = memchr3(self.delimiter, b'\n', b'\r', &text[first..]);
                let end = length.map_or(text.len(), |length| first + length);
                (
                    if self.is_padded {
                        text[first..end].trim_ascii_end()
                    } else {
                        &text[start..end]
                    },
                    end,
                )
            };
            if record.fields < tidy.width {
                tidy.text.extend((record.fields > 0).then_some(self.delimiter));
                tidy.text.extend_from_slice(field);
                tidy.is_quoted.push(is_quoted);
            }
            record.count(field, is_quoted, first > start);
            match text.get(end) {
                Some(&byte) if byte == self.delimiter => start = end + 1,
                None | Some(b'\n' | b'\r') => {
                    return Ok(after_line_end(text, end, is_all).map(|length| (length, record)));
                }
                Some(_) => {
                    return misquoted(first, record.fields, "has text after its closing quote");
                }
            }
        }
    }

    fn after_spaces(self, text: &[u8], start: usize) -> usize {
        let is_space = |&&byte: &&u8| byte == b' ' && byte != self.delimiter;
        start + text[start..].iter().take_while(is_space).count()
    }

    fn after_quoted(
        self,
        text: &[u8],
        opening: usize,
        is_all: bool,
        fields_before: usize,
    ) -> Result<Option<usize>, Fault> {
        let escape = if self.quotes == Quotes::Backslash { b'\\' } else { b'"' };
        let mut at = opening + 1;
        while let Some(length) = text.get(at..).and_then(|rest| memchr2(b'"', escape, rest)) {
            at += length;
            if text[at] == b'"' && text.get(at + 1) != Some(&b'"') {
                return Ok(Some(at + 1));
            }
            at += 2;
        }
        match is_all {
            true => misquoted(opening, fields_before + 1, "opens a quote that is never closed"),
            false => Ok(None),
        }
    }
}

impl Record {
    fn count(&mut self, field: &[u8], is_quoted: bool, is_indented: bool) {
        self.indented_fields += usize::from(is_indented && self.fields > 0);
        self.quoted_fields += usize::from(is_quoted);
        self.fields += 1;
        if !field.trim_ascii().is_empty() {
            self.reach = self.fields;
            if !is_quoted || field.len() > 2 {
                self.text_reach = self.fields;
            }
        }
    }
}

fn misquoted<T>(at: usize, field: usize, fault: &str) -> Result<T, Fault> {
    let advice = "pass --quotes backslash if quotes are escaped as \\\", \
                  or --quotes none if they are plain text";
    Fault::at(at, format!("field {field} {fault}; {advice}"))
}
