//! Values as JSON (RFC 8259), each on one line.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::cells::{Cell, Cells};
use super::scalar::{Notation, push_hex};

pub fn push_value(cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.extend_from_slice(b"null"),
        Cell::Scalar(push, row) => {
            let start = out.len();
            if push(row, out) == Notation::Word {
                quote_from(start, out);
            }
        }
        Cell::Json(json) if serde_json::from_str::<IgnoredAny>(json).is_ok() => {
            // In valid JSON a raw line break can only be white space.
            out.extend(json.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        }
        Cell::Text(text) | Cell::Json(text) => push_string(text, out),
        Cell::Bytes(bytes) | Cell::Geometry(bytes) => {
            out.push(b'"');
            push_hex(bytes, out);
            out.push(b'"');
        }
        Cell::List(items, rows) => {
            push_each(b"[]", rows, out, |row, out| push_value(items.get(row), out));
        }
        Cell::Struct(fields, row) => push_members(fields, 0..fields.len(), row, out),
        Cell::Map { keys, values, entries } if keys.is_flat() => {
            push_each(b"{}", entries, out, |entry, out| {
                push_key(keys.get(entry), out);
                out.push(b':');
                push_value(values.get(entry), out);
            });
        }
        Cell::Map { keys, values, entries } => push_each(b"[]", entries, out, |entry, out| {
            out.extend_from_slice(b"{\"key\":");
            push_value(keys.get(entry), out);
            out.extend_from_slice(b",\"value\":");
            push_value(values.get(entry), out);
            out.push(b'}');
        }),
    }
}

/// The `span` of an object's members, with the braces that lie next to it.
pub fn push_members(fields: &[Cells], span: Range<usize>, row: usize, out: &mut Vec<u8>) {
    out.extend((span.start == 0).then_some(b'{'));
    for position in span.clone() {
        if position > 0 {
            out.push(b',');
        }
        push_string(fields[position].name, out);
        out.push(b':');
        push_value(fields[position].get(row), out);
    }
    out.extend((span.end == fields.len()).then_some(b'}'));
}

fn push_each(
    brackets: &[u8; 2],
    indices: Range<usize>,
    out: &mut Vec<u8>,
    push: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for index in indices.clone() {
        if index > indices.start {
            out.push(b',');
        }
        push(index, out);
    }
    out.push(brackets[1]);
}

/// JSON's keys are strings, whatever a map's are.
fn push_key(key: Cell, out: &mut Vec<u8>) {
    let start = out.len();
    match key {
        Cell::Json(text) => push_string(text, out),
        other => push_value(other, out),
    }
    if out[start] != b'"' {
        quote_from(start, out);
    }
}

fn quote_from(start: usize, out: &mut Vec<u8>) {
    out.insert(start, b'"');
    out.push(b'"');
}

fn push_string(text: &str, out: &mut Vec<u8>) {
    // Writing a string to a `Vec` cannot fail.
    drop(serde_json::to_writer(out, text));
}
