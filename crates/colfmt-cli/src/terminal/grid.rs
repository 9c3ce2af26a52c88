//! A few lines of text in aligned columns.

use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Row, Table, Width};

use super::{escape, fit};

const GAP: u16 = 2;
/// Text is never given more room than the first, nor squeezed into less than the second.
const MAX_TEXT_WIDTH: usize = 40;
const MIN_TEXT_WIDTH: u16 = 8;

/// How a column is set.
#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    /// To the left, and shortened where there is no room.
    Text,
    /// To the left, and whole.
    Whole,
    /// To the right, and whole.
    Number,
}

/// The `rows` under their headings, escaped, and within `screen` as far as text can give way. A
/// column that has nothing in it is left out.
pub fn grid(
    headings: &[(&str, Align)],
    rows: impl Iterator<Item = Vec<String>>,
    screen: Option<usize>,
) -> String {
    let rows: Vec<_> = rows.collect();
    let is_filled = |&at: &usize| rows.iter().any(|row| !row[at].is_empty());
    let shown: Vec<_> = (0..headings.len()).filter(is_filled).collect();
    let mut table = Table::new();
    table.load_style(NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    // Without a delimiter in the text, it is cut at any character and not between words.
    table.set_delimiter('\0').set_truncation_indicator("…");
    if let Some(width) = screen.and_then(|width| u16::try_from(width).ok()) {
        table.set_width(width.saturating_add(GAP));
    }
    for cells in
        [headings.iter().map(|(heading, _)| heading.to_string()).collect()].iter().chain(&rows)
    {
        let mut row = Row::from(shown.iter().map(|&at| match headings[at].1 {
            Align::Text => fit(&escape(&cells[at]), MAX_TEXT_WIDTH).into_owned(),
            _ => escape(&cells[at]).into_owned(),
        }));
        row.max_height(1);
        table.add_row(row);
    }
    let widths = table.column_max_content_widths();
    for ((column, &at), width) in table.column_iter_mut().zip(&shown).zip(widths) {
        column.set_padding((0, GAP)).set_constraint(match headings[at].1 {
            Align::Text => {
                ColumnConstraint::LowerBoundary(Width::Fixed(width.min(MIN_TEXT_WIDTH) + GAP))
            }
            _ => ColumnConstraint::ContentWidth,
        });
        if headings[at].1 == Align::Number {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    if shown.is_empty() { String::new() } else { table.trim_fmt() + "\n" }
}
