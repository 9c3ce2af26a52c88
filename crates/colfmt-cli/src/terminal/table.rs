//! Rows in aligned columns.
//!
//! Widths are known only once the rows have been seen, so long output is set in pages, each with its
//! own header. Only one page is ever held.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use colfmt::Result;
use unicode_width::UnicodeWidthStr;

use super::preview::preview;
use super::{count, escape, fit, grouped, type_name};
use colfmt::display::{Cells, GeometryView};

const ROWS_PER_PAGE: usize = 1000;
const CELLS_PER_PAGE: usize = 100_000;
const GAP: &str = "  ";
/// Room for the longest decimal.
const MAX_COLUMN_WIDTH: usize = 80;
/// A column is left out rather than made narrower than this.
const MIN_COLUMN_WIDTH: usize = 16;

/// What is known of the rows after those that were written.
#[derive(Clone, Copy)]
pub enum Rest {
    Nothing,
    Some,
    /// The number of all rows, those written included.
    UpTo(u64),
}

pub struct TableWriter<W> {
    sink: W,
    width: usize,
    columns: Vec<Column>,
    geometries: GeometryView,
    /// How many of the columns fit. The first page decides, so that all pages have the same.
    shown: usize,
    rows: u64,
    rows_on_page: usize,
    pages: usize,
    is_shortened: bool,
}

struct Column {
    name: String,
    type_name: String,
    is_number: bool,
    /// Whether a value means nothing without its end, as numbers and times do.
    needs_full_width: bool,
    cells: Vec<String>,
}

impl Column {
    fn new(field: &Field) -> Self {
        Self {
            name: escape(field.name()).into_owned(),
            type_name: escape(&type_name(field)).into_owned(),
            is_number: field.data_type().is_numeric(),
            needs_full_width: field.data_type().is_primitive(),
            cells: Vec::new(),
        }
    }

    /// The least width that is of use, and the width that shows everything.
    fn widths(&self) -> (usize, usize) {
        let values = self.cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        let name = self.name.width();
        let full = values
            .max(name)
            .max(self.type_name.width().min(2 * MIN_COLUMN_WIDTH))
            .clamp(1, MAX_COLUMN_WIDTH);
        let values = if self.needs_full_width { values } else { values.min(MIN_COLUMN_WIDTH) };
        (values.max(name.min(MIN_COLUMN_WIDTH)).clamp(1, full), full)
    }
}

impl<W: Write> TableWriter<W> {
    /// Starts a table no wider than `width`, if there is one.
    pub fn new(sink: W, schema: &Schema, width: Option<usize>) -> Self {
        let columns: Vec<Column> = schema.fields().iter().map(|field| Column::new(field)).collect();
        let width = width.unwrap_or(usize::MAX);
        let shown = columns.len().min(width.div_ceil(1 + GAP.len()));
        Self {
            sink,
            width,
            columns,
            geometries: GeometryView::new(schema),
            shown,
            rows: 0,
            rows_on_page: 0,
            pages: 0,
            is_shortened: false,
        }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let stored = batch.schema_ref().fields();
        let view = |at: usize| self.geometries.column(at, &stored[at], batch.column(at));
        let (fields, arrays): (Vec<_>, Vec<_>) = (0..self.shown).map(view).unzip();
        let fields = fields.into();
        let arrays = Cells::of_fields(&fields, &arrays)?;
        for row in 0..batch.num_rows() {
            for (column, cells) in self.columns[..self.shown].iter_mut().zip(&arrays) {
                let (text, is_shortened) = preview(cells.get(row));
                column.cells.push(text);
                self.is_shortened |= is_shortened;
            }
            self.rows += 1;
            self.rows_on_page += 1;
            if self.rows_on_page == ROWS_PER_PAGE
                || self.rows_on_page * self.shown >= CELLS_PER_PAGE
            {
                self.print_page()?;
            }
        }
        Ok(())
    }

    /// Prints the last rows, and says what was left out.
    pub fn finish(mut self, more: Rest) -> Result<()> {
        if self.rows_on_page > 0 || self.pages == 0 {
            self.print_page()?;
        }
        let rows = self.rows;
        let columns = self.columns.len() as u64;
        let size = match more {
            Rest::Nothing => count(rows, "row"),
            Rest::Some => format!("the first {}", count(rows, "row")),
            Rest::UpTo(all) => format!("{} of {}", grouped(rows), count(all, "row")),
        };
        let hidden: Vec<&str> = self.columns[self.shown..].iter().map(|c| &*c.name).collect();
        let part = if hidden.is_empty() { String::new() } else { format!("{} of ", self.shown) };
        let mut notes = vec![format!("{size}, {part}{}", count(columns, "column"))];
        if !matches!(more, Rest::Nothing) {
            notes.push("--limit N shows more rows".to_owned());
        }
        if !hidden.is_empty() {
            notes.push(format!("--columns picks others: {}", hidden.join(", ")));
        }
        if self.is_shortened {
            notes.push("--format jsonl shows what … leaves out".to_owned());
        }
        let notes: Vec<_> = notes.iter().map(|note| fit(note, self.width)).collect();
        Ok(self.sink.write_all(format!("\n{}\n", notes.join("\n")).as_bytes())?)
    }

    fn print_page(&mut self) -> Result<()> {
        let widths = self.choose_widths();
        let columns = &mut self.columns[..self.shown];
        let rules: Vec<String> = widths.iter().map(|&width| "─".repeat(width)).collect();
        let mut page = if self.pages > 0 { "\n".to_owned() } else { String::new() };
        for line in 0..if columns.is_empty() { 0 } else { 3 + self.rows_on_page } {
            for ((column, &width), rule) in columns.iter().zip(&widths).zip(&rules) {
                let text = match line {
                    0 => &column.name,
                    1 => &column.type_name,
                    2 => rule,
                    _ => &column.cells[line - 3],
                };
                let fitted = fit(text, width);
                self.is_shortened |= line > 2 && fitted != *text;
                let padding = " ".repeat(width.saturating_sub(fitted.width()));
                let (left, right) =
                    if column.is_number { (&*padding, &*fitted) } else { (&*fitted, &*padding) };
                page.extend([left, right, GAP]);
            }
            page.truncate(page.trim_end_matches(' ').len());
            page.push('\n');
        }
        self.columns.iter_mut().for_each(|column| column.cells.clear());
        (self.rows_on_page, self.pages) = (0, self.pages + 1);
        Ok(self.sink.write_all(page.as_bytes())?)
    }

    /// Gives each column the least that it needs, and shares out what is left, the narrowest first.
    fn choose_widths(&mut self) -> Vec<usize> {
        let (mut widths, full): (Vec<_>, Vec<_>) =
            self.columns[..self.shown].iter().map(Column::widths).unzip();
        let line = |widths: &[usize]| {
            widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1)
        };
        if self.pages == 0 {
            while widths.len() > 1 && line(&widths) > self.width {
                widths.pop();
            }
            self.shown = widths.len();
        }
        for _ in self.width..line(&widths) {
            if let Some(widest) = widths.iter_mut().max() {
                *widest -= 1;
            }
        }
        let mut spare = self.width - line(&widths);
        for level in 1..MAX_COLUMN_WIDTH {
            for (width, &full) in widths.iter_mut().zip(&full) {
                if *width == level && level < full && spare > 0 {
                    (*width, spare) = (level + 1, spare - 1);
                }
            }
        }
        widths
    }
}
