//! Text for people: safe to print, and no wider than the screen.

mod grid;
mod preview;
mod screen;
mod shell;
mod table;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::{self, Write};

pub use colfmt::display::{children, kind_name, type_name};
pub use colfmt::units::{count, grouped};
pub use grid::{Align, grid};
pub use preview::preview;
pub use screen::Screen;
pub use shell::quote;
pub use table::{Rest, TableWriter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const ELLIPSIS: char = '…';

/// Writes `text`, which is safe to print, to standard output.
pub fn print(text: &str) -> colfmt::Result<()> {
    Ok(colfmt_ipc::Pipe::stdout()?.write_all(text.as_bytes())?)
}

/// How many characters fit on a line: `COLUMNS`, or else the width of standard output's terminal.
pub fn screen_width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured =
        || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    stated.filter(|&width| width > 0).or_else(measured)
}

/// Whether the character would command a terminal or reorder a line.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2066}'..='\u{2069}')
}

/// The same JSON, with escapes also for the unsafe characters that JSON allows in a string.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c > ' ' && is_unsafe(c) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => escaped.push(c),
        }
    }
    escaped
}

/// `text` with escapes for the characters that are unsafe to print.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// `text` in at most `width` columns, ending in an ellipsis if some of it had to go.
pub fn fit(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    let mut start: String = text.chars().take_while(fits).collect();
    // A sequence, such as an emoji with its selector, can be wider than its characters.
    while start.width() >= width && start.pop().is_some() {}
    start.push(ELLIPSIS);
    start.into()
}
