//! Text into batches, in two passes and bounded memory.
//!
//! ```text
//! bytes -> gzip, zstd -> UTF-8 -> a chunk of whole records, with their lines -> the text of each value
//!       -> first pass: statistics that give a type; second pass: arrays
//! ```
//!
//! Arrow's inference and conversions are not used, because both round.

mod column;
mod csv;
mod datetime;
mod file;
mod fitting;
mod infer;
mod json;
mod number;
mod number_stats;
mod options;
mod pass;
mod place;
#[cfg(test)]
mod tests;
mod types;
mod window;
mod written_date;

use std::iter;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_common::{Error, Note, Result};
pub use file::TextFile;
pub use number::{DecimalMark, Number};
pub use options::{Quotes, TextOptions, parse_delimiter, parse_encoding};
pub use place::shown;
pub use types::{parse_plain_type, parse_type};

use self::pass::{Batches, FirstPass, OpenFile};

/// Text files whose columns and types are known, united by column name.
pub struct Import {
    schema: SchemaRef,
    file_rows: Vec<u64>,
    is_whole: bool,
    notes: Vec<Note>,
    open_file: OpenFile,
}

impl Import {
    /// Reads all of the files once, to find the types.
    pub fn open(files: Vec<TextFile>, options: TextOptions) -> Result<Self> {
        let first = files.first().ok_or_else(|| Error::invalid("there is no file to read"))?;
        let is_csv = first.format().is_csv();
        if let Some(other) = files.iter().find(|file| file.format().is_csv() != is_csv) {
            return Err(
                Error::invalid("CSV and JSON Lines cannot be mixed").with_file(other.name())
            );
        }
        let mut pass = FirstPass { head: options.head, ..FirstPass::default() };
        let import = if is_csv { csv::import } else { json::import };
        let (schema, open_file) = import(files, Arc::new(options), &mut pass)?;
        let FirstPass { file_rows, is_cut, notes, .. } = pass;
        Ok(Self { schema, file_rows, is_whole: !is_cut, notes: notes.finish(), open_file })
    }

    /// The columns of all files.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// How many rows there are, unless only the [start](TextOptions::head) was read.
    pub fn num_rows(&self) -> Option<u64> {
        self.is_whole.then(|| self.file_rows.iter().sum())
    }

    /// What was skipped, renamed or kept as text, each with the option that would change that.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The rows of the file at this position. They end after an error.
    pub fn batches(&self, file: usize) -> Batches {
        self.read(file, false)
    }

    /// The same, with a last column that says [what each row gives](colfmt_common::presence) if that
    /// `is_marked`.
    pub fn read(&self, file: usize, is_marked: bool) -> Batches {
        match self.file_rows.get(file).map_or(0, |&rows| rows as usize) {
            0 => Box::new(iter::empty()),
            rows => (self.open_file)(file, rows, is_marked)
                .unwrap_or_else(|error| Box::new(iter::once(Err(error)))),
        }
    }
}
