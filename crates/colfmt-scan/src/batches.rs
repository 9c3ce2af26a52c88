//! One column of a part as a series of arrays, none of which overflows its offsets.

use std::sync::Arc;

use arrow_array::ArrayRef;
use colfmt_common::Result;
use colfmt_common::error::is_overflow;

use crate::fragment::{ColumnReader, ColumnRequest, Part, SizedArray};
use crate::selection::Selection;

/// The rows of a batch, unless another number is asked for.
pub const DEFAULT_BATCH_ROWS: usize = 8192;
/// A batch of wide rows is cut to about this, whatever number of rows was asked for.
pub const BATCH_BYTES: u64 = 128 << 20;

/// A [`ColumnReader`] that gives fewer rows than asked where they would not fit one array.
pub struct ColumnBatches {
    part: Arc<dyn Part>,
    request: ColumnRequest,
    selection: Selection,
    reader: Box<dyn ColumnReader>,
    rows_read: usize,
    max_rows: usize,
    /// Where the rows end that last overflowed.
    overflow_end: usize,
}

impl ColumnBatches {
    /// Plans the reads of `columns` together, as [`Part::readers`] does.
    pub fn plan(
        part: &Arc<dyn Part>,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Self>> {
        let wrap = |(reader, request): (_, &ColumnRequest)| Self {
            part: part.clone(),
            request: request.clone(),
            selection: selection.clone(),
            reader,
            rows_read: 0,
            max_rows: usize::MAX,
            overflow_end: 0,
        };
        Ok(part.readers(columns, selection)?.into_iter().zip(columns).map(wrap).collect())
    }

    /// At least one and at most `rows` of the next selected rows, of which that many are left.
    pub fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.read_within(rows, BATCH_BYTES as usize).map(|read| read.array)
    }

    /// How many rows it has given.
    pub fn rows_read(&self) -> usize {
        self.rows_read
    }

    /// [`Self::read`], of no more rows than have about so many `bytes`.
    pub fn read_within(&mut self, rows: usize, bytes: usize) -> Result<SizedArray> {
        loop {
            let rows = rows.min(self.max_rows);
            match self.reader.read_within(rows, bytes) {
                // Starting over keeps this rare case out of every decoder.
                Err(error) if is_overflow(&error) && rows > 1 => {
                    self.max_rows = rows / 2;
                    self.overflow_end = self.rows_read + rows;
                    let rest = self.selection.window(self.rows_read..self.selection.count());
                    let request = std::slice::from_ref(&self.request);
                    self.reader = self.part.readers(request, &rest)?.pop().ok_or(error)?;
                }
                Err(error) => return Err(error),
                Ok(read) => {
                    self.rows_read += read.array.len();
                    // A reader that measures its rows was only surprised by a few large ones.
                    if read.bytes > 0 && self.rows_read >= self.overflow_end {
                        self.max_rows = usize::MAX;
                    }
                    return Ok(read);
                }
            }
        }
    }
}
