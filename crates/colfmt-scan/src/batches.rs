//! One column of a part as a series of arrays, none of which overflows its offsets.

use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::Result;
use crate::error::is_overflow;
use crate::fragment::{ColumnReader, ColumnRequest, Part};
use crate::selection::Selection;

/// A [`ColumnReader`] that gives fewer rows than asked where they would not fit one array.
pub struct ColumnBatches {
    part: Arc<dyn Part>,
    request: ColumnRequest,
    selection: Selection,
    reader: Box<dyn ColumnReader>,
    rows_read: usize,
    most_rows: usize,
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
            most_rows: usize::MAX,
        };
        Ok(part.readers(columns, selection)?.into_iter().zip(columns).map(wrap).collect())
    }

    /// At least one and at most `rows` of the next selected rows, of which that many are left.
    pub fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        loop {
            let rows = rows.min(self.most_rows);
            match self.reader.read(rows) {
                // Starting over keeps this rare case out of every decoder.
                Err(error) if is_overflow(&error) && rows > 1 => {
                    self.most_rows = rows / 2;
                    let rest = self.selection.window(self.rows_read..self.selection.count());
                    let request = std::slice::from_ref(&self.request);
                    self.reader = self.part.readers(request, &rest)?.pop().ok_or(error)?;
                }
                outcome => return outcome.inspect(|_| self.rows_read += rows),
            }
        }
    }
}
