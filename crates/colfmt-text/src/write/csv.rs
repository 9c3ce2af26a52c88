//! Rows as CSV (RFC 4180, with line feeds). A null is an empty field, and empty text is `""`.

use std::ops::Range;

use arrow_schema::Schema;

use super::cells::{Cell, Cells, Notation};
use super::json;
use super::scalar::push_hex;

pub fn push_header(schema: &Schema, spreadsheet_safe: bool, out: &mut Vec<u8>) {
    for (position, field) in schema.fields().iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        push_field(Cell::Text(field.name()), spreadsheet_safe, out);
    }
    out.push(b'\n');
}

/// The `span` of a row's fields.
pub fn push_fields(
    columns: &[Cells],
    span: Range<usize>,
    row: usize,
    spreadsheet_safe: bool,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    for position in span {
        if position > 0 {
            out.push(b',');
        }
        push_field(columns[position].get(row), spreadsheet_safe, out);
    }
    // Readers skip a blank line, which would lose the row of a lone null.
    if out.len() == start && !columns.is_empty() {
        out.extend_from_slice(b"\"\"");
    }
}

fn push_field(cell: Cell, spreadsheet_safe: bool, out: &mut Vec<u8>) {
    let start = out.len();
    match cell {
        Cell::Null => return,
        Cell::Scalar(push, row) => {
            if push(row, out) == Notation::Literal || !spreadsheet_safe {
                return;
            }
        }
        other => push_text(other, out),
    }
    if spreadsheet_safe && looks_like_a_formula(&out[start..]) {
        out.insert(start, b'\'');
    }
    // In some locales a spreadsheet also splits at semicolons and tabs, so it gets all text quoted.
    if spreadsheet_safe || needs_quotes(&out[start..]) {
        quote_from(start, out);
    }
}

/// The whole text of a value, without quotes: JSON if it is nested, and nothing for a null.
#[inline]
pub fn push_text(cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => {}
        Cell::Scalar(push, row) => drop(push(row, out)),
        Cell::Text(text) | Cell::Json(text) => out.extend_from_slice(text.as_bytes()),
        Cell::Bytes(bytes) => push_hex(bytes, out),
        nested => json::push_value(nested, out),
    }
}

fn looks_like_a_formula(field: &[u8]) -> bool {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let text = String::from_utf8_lossy(field);
    let visible = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    text.starts_with(['\t', '\r', '\n']) || visible.starts_with(SIGNS)
}

fn needs_quotes(field: &[u8]) -> bool {
    // Without an early exit, the loop is vectorised.
    // Other delimiters count too, so that a reader that has to find the delimiter is not misled.
    let is_special = |byte: &u8| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t' | b'|');
    field.iter().fold(field.is_empty(), |found, byte| found | is_special(byte))
        || field.trim_ascii().len() < field.len()
        || field.starts_with("\u{feff}".as_bytes())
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
