//! Batches as CSV and JSON Lines, with nothing rounded or left out.

mod cells;
mod csv;
mod json;
mod scalar;
#[cfg(test)]
mod tests;
mod time;

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
pub use cells::{Cell, Cells};
use colfmt_scan::Result;
pub use scalar::push_hex;

/// How much text is gathered for one write.
const CHUNK_BYTES: usize = 128 << 10;

/// A format with one row to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextFormat {
    Csv {
        /// Whether to keep a spreadsheet from taking cells for formulas.
        spreadsheet_safe: bool,
    },
    JsonLines,
}

/// Writes batches as text. The sink needs no buffer of its own.
pub struct TextWriter<W> {
    sink: W,
    format: TextFormat,
    text: Vec<u8>,
}

impl<W: Write> TextWriter<W> {
    /// Starts the output, with a header if the format has one.
    pub fn new(sink: W, schema: &Schema, format: TextFormat) -> Result<Self> {
        let mut writer = Self { sink, format, text: Vec::new() };
        if let TextFormat::Csv { spreadsheet_safe } = format {
            csv::push_header(schema, spreadsheet_safe, &mut writer.text);
            writer.send()?;
        }
        Ok(writer)
    }

    /// Writes all of the batch's rows to the sink, so there is nothing to finish.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = Cells::of_fields(batch.schema_ref().fields(), batch.columns())?;
        for row in 0..batch.num_rows() {
            match self.format {
                TextFormat::Csv { spreadsheet_safe } => {
                    csv::push_row(&columns, row, spreadsheet_safe, &mut self.text);
                }
                TextFormat::JsonLines => json::push_object(&columns, row, &mut self.text),
            }
            self.text.push(b'\n');
            if self.text.len() >= CHUNK_BYTES {
                self.send()?;
            }
        }
        self.send()
    }

    pub fn into_sink(self) -> W {
        self.sink
    }

    fn send(&mut self) -> Result<()> {
        self.sink.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }
}
