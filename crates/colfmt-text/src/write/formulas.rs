//! Text that a spreadsheet would take for a formula, which can call programs and leak other cells.

use colfmt_common::{Error, Hint, Result};

use super::cells::{Cell, Cells};
use crate::read::{Number, shown};

const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// What is to become of such text in CSV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formulas {
    /// It is written as it is.
    Keep,
    /// A `'` is put before it.
    Defuse,
    /// It is an error.
    Refuse,
}

fn visible(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control())
}

/// Whether a spreadsheet may show it as anything but its text.
pub fn needs_defusing(field: &[u8]) -> bool {
    let text = String::from_utf8_lossy(field);
    text.starts_with(['\t', '\r', '\n']) || visible(&text).starts_with(SIGNS)
}

/// Signs alone, and a sign before a number, run nothing.
fn is_formula(text: &str) -> bool {
    let text = visible(text);
    text.starts_with(SIGNS)
        && !text.trim_start_matches(SIGNS).trim().is_empty()
        && Number::parse(text.trim_end()).is_none()
}

pub fn check_name(name: &str) -> Result<()> {
    if is_formula(name) { Err(refusal("the name", name)) } else { Ok(()) }
}

/// Fails at the first formula in so many `rows` of a column, which follow `rows_before` others.
pub fn check_column(column: &Cells, rows: usize, rows_before: u64) -> Result<()> {
    if !column.may_have_text() {
        return Ok(());
    }
    for row in 0..rows {
        if let Cell::Text(text) | Cell::Json(text) = column.get(row)
            && is_formula(text)
        {
            let cell = format!("row {}, which is", rows_before + row as u64);
            return Err(refusal(&cell, text).with_column(column.name));
        }
    }
    Ok(())
}

fn refusal(what: &str, text: &str) -> Error {
    Error::invalid(format_args!("a spreadsheet would run {what} {}, as a formula", shown(text)))
        .with_hint(Hint::new("to put a ' before such text, pass", "spreadsheet_safe").value(true))
        .with_hint(Hint::new("to write it as it is, pass", "exact").value(true))
}
