//! What the passes over CSV and over JSON have in common.

use arrow_array::RecordBatch;
use colfmt_common::Result;
use colfmt_common::interrupt::check_interrupt;

use super::place::Notes;

/// A batch holds about so much text, or so many rows.
pub const BATCH_BYTES: usize = 4 << 20;
pub const BATCH_ROWS: usize = 8192;
/// A wide file has fewer rows in a batch.
pub const BATCH_CELLS: usize = 1 << 20;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
/// Starts the second pass over so many rows of the file at a position, with or without the column
/// of marks.
pub type OpenFile = Box<dyn Fn(usize, usize, bool) -> Result<Batches> + Send + Sync>;

/// `batches`, of which the first error is the last.
pub fn until_error(batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    let mut batches = Some(batches);
    Box::new(std::iter::from_fn(move || {
        let batch = batches.as_mut()?.next()?;
        batches.take_if(|_| batch.is_err());
        Some(batch)
    }))
}

pub fn rows_in_a_batch(cells_in_a_row: usize) -> usize {
    (BATCH_CELLS / cells_in_a_row).clamp(1, BATCH_ROWS)
}

/// How far the first pass has come.
#[derive(Default)]
pub struct FirstPass {
    /// It may stop after so many rows.
    pub head: Option<u64>,
    /// For each file.
    pub file_rows: Vec<u64>,
    pub rows: u64,
    /// Whether it has stopped before the end.
    pub is_cut: bool,
    pub notes: Notes,
}

impl FirstPass {
    /// Moves on to the next file, or returns false if it has stopped.
    pub fn begin_file(&mut self) -> bool {
        self.file_rows.push(0);
        !self.is_cut
    }

    /// Counts the next `rows` of the latest file, or returns false if it has seen enough. That
    /// takes a full batch, so small inputs are always read whole.
    pub fn take(&mut self, rows: usize, file: &str) -> Result<bool> {
        check_interrupt()?;
        let has_full_batch = self.rows >= BATCH_ROWS as u64 || self.file_rows.last() > Some(&0);
        self.is_cut = has_full_batch && self.head.is_some_and(|head| self.rows >= head);
        if self.is_cut {
            let message = "the types come from the start of the file; later rows may change them";
            self.notes.add(file, message, []);
        } else if let Some(in_file) = self.file_rows.last_mut() {
            *in_file += rows as u64;
            self.rows += rows as u64;
        }
        Ok(!self.is_cut)
    }
}
