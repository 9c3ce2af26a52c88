//! Text into batches, in two passes and bounded memory.
//!
//! ```text
//! bytes -> gzip, zstd -> UTF-8 -> whole records, with their lines -> arrow-csv or arrow-json
//!       -> the text of each value -> first pass: evidence for a type; second pass: arrays
//! ```
//!
//! Arrow's readers take records apart. Their inference and their conversions are not used, because
//! both round.

mod column;
mod csv;
mod evidence;
mod file;
mod json;
mod moment;
mod number;
mod numbers;
mod options;
mod place;
#[cfg(test)]
mod tests;
mod types;
mod window;
mod written_date;

use std::iter;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::given::with_given;
use colfmt_common::{Error, Result};
pub use file::{Syntax, TextFile};
pub use number::{DecimalMark, Number};
pub use options::{ImportOptions, Quotes, parse_encoding};
pub use place::shown;
pub use types::{parse_plain_type, parse_type};

use self::place::Notes;

/// A batch holds about so much text, or so many rows.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_ROWS: usize = 8192;
/// A wide file has fewer rows in a batch.
const BATCH_CELLS: usize = 1 << 20;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

/// Text files whose columns and types are known, united by column name.
pub struct Import {
    pub schema: SchemaRef,
    pub rows: u64,
    /// For each file, how many rows there are up to its end. No batch has rows of two.
    pub file_ends: Vec<u64>,
    /// What was skipped, renamed or kept as text, each with the flag that would change that.
    pub notes: Vec<String>,
    /// The rows, which are read only as they are asked for.
    pub batches: Batches,
}

impl Import {
    /// Reads all of the files once, to find the types.
    pub fn open(files: Vec<TextFile>, options: ImportOptions) -> Result<Self> {
        let first = files.first().ok_or_else(|| Error::invalid("there is no file to read"))?;
        let is_json = |file: &TextFile| file.syntax == Syntax::JsonLines;
        if let Some(other) = files.iter().find(|file| is_json(file) != is_json(first)) {
            let error = Error::invalid("CSV and JSON Lines cannot be mixed in one command");
            return Err(error.with_file(&other.name));
        }
        let import = if is_json(first) { json::import } else { csv::import };
        let marks_given = options.marks_given;
        let import = import(files, Arc::new(options))?;
        Ok(if marks_given { Self { schema: with_given(&import.schema), ..import } } else { import })
    }

    fn new(schema: SchemaRef, file_ends: Vec<u64>, notes: Notes, mut batches: Batches) -> Self {
        let mut has_failed = false;
        let until_failure = iter::from_fn(move || {
            let batch = if has_failed { None } else { batches.next() }?;
            has_failed = batch.is_err();
            Some(batch)
        });
        let rows = file_ends.last().copied().unwrap_or(0);
        Self {
            schema,
            rows,
            file_ends,
            notes: notes.into_lines(),
            batches: Box::new(until_failure),
        }
    }
}

fn rows_in_a_batch(cells_in_a_row: usize) -> usize {
    (BATCH_CELLS / cells_in_a_row).clamp(1, BATCH_ROWS)
}

/// The batches of each file in turn. Only one is open at a time.
fn in_turn<F: 'static, R: FnMut() -> Result<Option<RecordBatch>> + 'static>(
    files: Vec<F>,
    open: impl Fn(F) -> Result<R> + 'static,
) -> Batches {
    Box::new(files.into_iter().flat_map(move |file| {
        let mut reader = open(file);
        iter::from_fn(move || {
            reader.as_mut().map_err(|error| error.clone()).and_then(|next| next()).transpose()
        })
    }))
}
