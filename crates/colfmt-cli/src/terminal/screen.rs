//! CSV and JSON Lines on a terminal, where a value's control characters must not act.

use std::io::{self, Write};

use colfmt::format::Format;

use super::{escape_json, is_unsafe};

/// A sink for whole lines of `format`, which escapes the unsafe characters in their values.
pub struct Screen<W> {
    pub sink: W,
    pub format: Format,
}

impl<W: Write> Write for Screen<W> {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(lines);
        let escaped = match self.format {
            Format::JsonLines => escape_json(&text),
            _ => escape_csv(&text),
        };
        self.sink.write_all(escaped.as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// A value with a tab or a line break is in quotes, so those outside are the format's own.
fn escape_csv(csv: &str) -> String {
    let mut escaped = String::with_capacity(csv.len());
    let mut is_quoted = false;
    for c in csv.chars() {
        is_quoted ^= c == '"';
        match is_unsafe(c) && (is_quoted || !matches!(c, '\n' | '\t')) {
            true => escaped.extend(c.escape_default()),
            false => escaped.push(c),
        }
    }
    escaped
}
