//! Batches as CSV and JSON Lines, with nothing rounded or left out.

mod cells;
mod compress;
mod csv;
mod formulas;
mod json;
mod scalar;
#[cfg(test)]
mod tests;
mod time;

use std::io::Write;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
pub use cells::{Cell, Cells};
use colfmt_common::{Hint, Note, Result};
pub use compress::Compressor;
pub use csv::{CsvStyle, push_text};
pub use formulas::Formulas;
pub use scalar::{Notation, push_hex};

/// How much text is gathered for one write.
const CHUNK_BYTES: usize = 128 << 10;
/// A row of more columns than these would push the next one out of the processor's cache, so
/// several rows are written side by side, so many columns at a time.
const TILE_COLUMNS: usize = 128;
const TILE_ROWS: usize = 32;

/// A format with one row to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextFormat {
    /// CSV with a header and line feeds.
    Csv(CsvStyle),
    /// One JSON object a row.
    JsonLines,
}

impl TextFormat {
    fn refuses_formulas(self) -> bool {
        matches!(self, Self::Csv(CsvStyle { formulas: Formulas::Refuse, .. }))
    }

    #[inline]
    fn push(self, columns: &[Cells], span: Range<usize>, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Csv(style) => style.push_fields(columns, span, row, out),
            Self::JsonLines => json::push_members(columns, span, row, out),
        }
    }
}

/// Writes batches as text. The sink needs no buffer of its own, and is given whole lines.
pub struct TextWriter<W> {
    sink: W,
    format: TextFormat,
    text: Vec<u8>,
    rows: u64,
    /// The first row of CSV that has only nulls, and only text columns to spell them in.
    unmarked_row: Option<u64>,
    columns: usize,
}

impl<W: Write> TextWriter<W> {
    /// Starts the output, with a header if the format has one.
    pub fn new(sink: W, schema: &Schema, format: TextFormat) -> Result<Self> {
        let columns = schema.fields().len();
        let mut writer =
            Self { sink, format, text: Vec::new(), rows: 0, unmarked_row: None, columns };
        if format.refuses_formulas() {
            schema.fields().iter().try_for_each(|field| formulas::check_name(field.name()))?;
        }
        if let TextFormat::Csv(style) = format {
            style.push_header(schema, &mut writer.text);
            writer.send()?;
        }
        Ok(writer)
    }

    /// Writes all of the batch's rows to the sink, so there is nothing to finish.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = Cells::of_fields(batch.schema_ref().fields(), batch.columns())?;
        if self.format.refuses_formulas() {
            let check = |column| formulas::check_column(column, batch.num_rows(), self.rows);
            columns.iter().try_for_each(check)?;
        }
        if self.format != TextFormat::JsonLines && self.unmarked_row.is_none() {
            let row = csv::first_unmarked_row(&columns, batch.num_rows());
            self.unmarked_row = row.map(|row| self.rows + row as u64);
        }
        self.rows += batch.num_rows() as u64;
        if columns.len() > TILE_COLUMNS {
            self.write_tiles(&columns, batch.num_rows())?;
        } else {
            for row in 0..batch.num_rows() {
                self.format.push(&columns, 0..columns.len(), row, &mut self.text);
                self.end_line()?;
            }
        }
        self.send()
    }

    /// What the user must be told, if some rows so far will not read back as they were.
    pub fn note(&self) -> Option<Note> {
        let row = format!("row {} is the first with only nulls", self.unmarked_row?);
        let advice = "JSON Lines keeps such rows as they are";
        let keep = Hint::new("to read it back, pass", "keep_empty_rows").value(true);
        let (outcome, hint) = match self.columns {
            1 => ("CSV spells as empty text in a lone text column", None),
            _ => ("readers skip in CSV of only text columns", Some(keep)),
        };
        Some(Note::new(format_args!("{row}, which {outcome}; {advice}"), hint))
    }

    fn write_tiles(&mut self, columns: &[Cells], rows: usize) -> Result<()> {
        let mut lines = vec![Vec::new(); TILE_ROWS];
        for first_row in (0..rows).step_by(TILE_ROWS) {
            let lines = &mut lines[..TILE_ROWS.min(rows - first_row)];
            for first in (0..columns.len()).step_by(TILE_COLUMNS) {
                let span = first..columns.len().min(first + TILE_COLUMNS);
                for (line, row) in lines.iter_mut().zip(first_row..) {
                    self.format.push(columns, span.clone(), row, line);
                }
            }
            for line in lines {
                self.text.append(line);
                self.end_line()?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result<()> {
        self.text.push(b'\n');
        if self.text.len() < CHUNK_BYTES { Ok(()) } else { self.send() }
    }

    /// The sink, which has been given all rows.
    pub fn into_sink(self) -> W {
        self.sink
    }

    fn send(&mut self) -> Result<()> {
        self.sink.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }
}
