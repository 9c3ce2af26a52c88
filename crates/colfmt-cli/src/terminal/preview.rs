//! A value in a few dozen characters, however large it is.

use std::ops::Range;

use super::{ELLIPSIS, count, escape, grouped};
use colfmt::display::{Cell, push_hex, push_wkt};

/// A longer list shows only its first `PREVIEW_ITEMS`, and how many more there are.
const MAX_WHOLE_LIST_ITEMS: usize = 6;
const PREVIEW_ITEMS: usize = 3;
/// Likewise for bytes.
const MAX_WHOLE_BINARY_BYTES: usize = 16;
const PREVIEW_BYTES: usize = 8;
/// More than fills the widest cell, even with four bytes to a character.
const MAX_TEXT_BYTES: usize = 1024;

/// The value's text, and whether any of it is left out.
pub fn preview(cell: Cell) -> (String, bool) {
    let mut preview = Preview::default();
    match cell {
        // Quotes tell these from a null and from nothing.
        Cell::Text(text) if !matches!(text, "null" | "") => preview.text(text),
        other => preview.value(other),
    }
    (escape(&String::from_utf8_lossy(&preview.out)).into_owned(), preview.is_shortened)
}

#[derive(Default)]
struct Preview {
    out: Vec<u8>,
    is_shortened: bool,
}

impl Preview {
    fn value(&mut self, cell: Cell) {
        match cell {
            Cell::Null => self.push("null"),
            Cell::Scalar(push, row) => drop(push(row, &mut self.out)),
            Cell::Json(text) => self.text(text),
            Cell::Text(text) => {
                self.push("\"");
                self.text(text);
                self.push("\"");
            }
            Cell::Bytes(bytes) => self.bytes(bytes),
            Cell::Geometry(wkb) => self.geometry(wkb),
            Cell::List(items, rows) => {
                self.first_items(["[", "]"], rows, |this, row| this.value(items.get(row)));
            }
            Cell::Struct(fields, row) => {
                self.first_items(["{", "}"], 0..fields.len(), |this, field| {
                    this.text(fields[field].name);
                    this.push(": ");
                    this.value(fields[field].get(row));
                })
            }
            Cell::Map { keys, values, entries } => {
                self.first_items(["{", "}"], entries, |this, row| {
                    this.value(keys.get(row));
                    this.push(": ");
                    this.value(values.get(row));
                })
            }
        }
    }

    fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn elide(&mut self, note: &str) {
        self.is_shortened = true;
        self.push(&format!("{ELLIPSIS}{note}"));
    }

    fn text(&mut self, text: &str) {
        let end = text.floor_char_boundary(MAX_TEXT_BYTES.saturating_sub(self.out.len()));
        self.push(&text[..end]);
        if end < text.len() {
            self.elide("");
        }
    }

    fn geometry(&mut self, wkb: &[u8]) {
        let mut text = Vec::new();
        match push_wkt(wkb, MAX_TEXT_BYTES, &mut text) {
            Ok(()) => self.text(&String::from_utf8_lossy(&text)),
            Err(_) => self.bytes(wkb),
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.push("0x");
        if bytes.len() <= MAX_WHOLE_BINARY_BYTES {
            return push_hex(bytes, &mut self.out);
        }
        push_hex(&bytes[..PREVIEW_BYTES], &mut self.out);
        self.elide(&format!(" ({})", count(bytes.len() as u64, "byte")));
    }

    fn first_items(
        &mut self,
        brackets: [&str; 2],
        all: Range<usize>,
        item: impl Fn(&mut Self, usize),
    ) {
        let shown = if all.len() <= MAX_WHOLE_LIST_ITEMS { all.len() } else { PREVIEW_ITEMS };
        self.push(brackets[0]);
        for (position, index) in all.clone().enumerate() {
            if position > 0 {
                self.push(", ");
            }
            if position == shown || self.out.len() >= MAX_TEXT_BYTES {
                self.elide(&format!(" {} more", grouped((all.len() - position) as u64)));
                break;
            }
            item(self, index);
        }
        self.push(brackets[1]);
    }
}
