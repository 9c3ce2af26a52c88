//! Rows as CSV (RFC 4180, with line feeds). A null is an empty field, and empty text is `""`.

use std::ops::Range;

use arrow_schema::Schema;

use super::cells::{Cell, Cells};
use super::formulas::{Formulas, needs_defusing};
use super::json;
use super::scalar::{Notation, push_hex};

/// How CSV is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsvStyle {
    /// What stands between fields, in ASCII.
    pub delimiter: u8,
    /// It is for numbers in fields of their own, not for those in nested values.
    pub decimal_comma: bool,
    /// What becomes of text that a spreadsheet would run.
    pub formulas: Formulas,
}

impl CsvStyle {
    /// Commas between the fields, and every value as it is.
    pub const PLAIN: Self =
        Self { delimiter: b',', decimal_comma: false, formulas: Formulas::Keep };

    pub(super) fn push_header(self, schema: &Schema, out: &mut Vec<u8>) {
        for (position, field) in schema.fields().iter().enumerate() {
            if position > 0 {
                out.push(self.delimiter);
            }
            self.push_field(Cell::Text(field.name()), schema.fields().len(), out);
        }
        out.push(b'\n');
    }

    /// The `span` of a row's fields.
    pub(super) fn push_fields(
        self,
        columns: &[Cells],
        span: Range<usize>,
        row: usize,
        out: &mut Vec<u8>,
    ) {
        let is_empty =
            span.start == 0 && columns.iter().all(|cells| matches!(cells.get(row), Cell::Null));
        let marked = is_empty.then(|| mark_of_empty_row(&columns[span.clone()])).flatten();
        for position in span {
            if position > 0 {
                out.push(self.delimiter);
            }
            match marked == Some(position) {
                true => out.extend_from_slice(b"\"\""),
                false => self.push_field(columns[position].get(row), columns.len(), out),
            }
        }
    }

    fn push_field(self, cell: Cell, columns: usize, out: &mut Vec<u8>) {
        let start = out.len();
        let is_defused = self.formulas == Formulas::Defuse;
        match cell {
            Cell::Null => return,
            Cell::Scalar(push, row) => {
                let is_literal = push(row, out) == Notation::Literal;
                if is_literal || !is_defused {
                    return self.punctuate(is_literal, start, out);
                }
            }
            other => push_text(other, out),
        }
        if is_defused && needs_defusing(&out[start..]) {
            out.insert(start, b'\'');
        }
        // In some locales a spreadsheet also splits at semicolons and tabs, so it gets all text quoted.
        if is_defused || self.needs_quotes(&out[start..], columns) {
            quote_from(start, out);
        }
    }

    /// Gives the scalar at the end of `out` its decimal mark, and quotes if it holds the delimiter.
    #[inline]
    fn punctuate(self, is_literal: bool, start: usize, out: &mut Vec<u8>) {
        if !self.decimal_comma && matches!(self.delimiter, b',' | b';' | b'\t' | b'|') {
            return;
        }
        if self.decimal_comma && is_literal {
            out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
        }
        if out[start..].contains(&self.delimiter) {
            quote_from(start, out);
        }
    }

    fn needs_quotes(self, field: &[u8], columns: usize) -> bool {
        // Other delimiters count too, so that a reader that has to find the delimiter is not misled.
        // Tabs leave no doubt, and many readers of TSV know no quotes.
        let others_count = self.delimiter != b'\t' || columns == 1;
        let is_special = |&byte: &u8| {
            matches!(byte, b'"' | b'\n' | b'\r' | b'\t')
                | (byte == self.delimiter)
                | (others_count & matches!(byte, b',' | b';' | b'|'))
        };
        // Without an early exit, the loop is vectorised.
        field.iter().fold(field.is_empty(), |found, byte| found | is_special(byte))
            || field.trim_ascii().len() < field.len()
            || field.starts_with("\u{feff}".as_bytes())
    }
}

/// Readers skip a blank line or bare delimiters, so one field of a row of nulls is `""`. That is a
/// null too where the column is not text.
fn mark_of_empty_row(columns: &[Cells]) -> Option<usize> {
    columns.iter().position(Cells::has_scalars).or((columns.len() == 1).then_some(0))
}

/// The first row of nulls, if the columns are all text, in which `""` is no null.
pub(super) fn first_unmarked_row(columns: &[Cells], rows: usize) -> Option<usize> {
    if columns.is_empty() || columns.iter().any(Cells::has_scalars) {
        return None;
    }
    (0..rows).find(|&row| columns.iter().all(|cells| matches!(cells.get(row), Cell::Null)))
}

/// The whole text of a value, without quotes: JSON if it is nested, and nothing for a null.
#[inline]
pub fn push_text(cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => {}
        Cell::Scalar(push, row) => drop(push(row, out)),
        Cell::Text(text) | Cell::Json(text) => out.extend_from_slice(text.as_bytes()),
        Cell::Bytes(bytes) | Cell::Geometry(bytes) => push_hex(bytes, out),
        nested => json::push_value(nested, out),
    }
}

/// Puts the end of `out` in quotes and doubles those in it, moving from the back to need no copy.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    let end = out.len();
    let mut shift = 1 + out[start..].iter().filter(|&&byte| byte == b'"').count();
    out.resize(end + shift + 1, b'"');
    let mut unmoved = end;
    while shift > 1 {
        unmoved -= 1;
        out[unmoved + shift] = out[unmoved];
        if out[unmoved] == b'"' {
            shift -= 1;
            out[unmoved + shift] = b'"';
        }
    }
    out.copy_within(start..unmoved, start + 1);
    out[start] = b'"';
}
