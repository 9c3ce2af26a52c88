//! The reads that changes need: some rows in order, and rows by address in any order.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_schema::ArrowError;
use arrow_select::interleave::interleave;
use colfmt_scan::Result;
use colfmt_scan::internal::{
    ColumnRequest, DEFAULT_BATCH_ROWS, Output, Pipeline, Purpose, ScanContext, Selection, Task,
};

use super::categories::too_many;
use super::fragment::TableFragment;
use super::layout::Layout;

/// Rows are gathered about this many bytes at a time.
const GATHER_BYTES: u64 = 32 << 20;

/// A fragment's position among some fragments, and a row's offset in it.
pub(super) type Address = (usize, usize);

impl Layout {
    /// The top-level `columns` of the selected rows, of fragments with this layout.
    pub fn scan(
        &self,
        rows: Vec<(Arc<TableFragment>, Selection)>,
        columns: &[usize],
    ) -> Result<Pipeline> {
        let request = |&index: &usize| ColumnRequest {
            index,
            field: self.arrow.fields()[index].clone(),
            purpose: Purpose::Output,
        };
        let requests: Arc<[_]> = columns.iter().map(request).collect();
        let tasks = rows
            .into_iter()
            .map(move |(fragment, selection)| Ok(Task::new(fragment, selection, requests.clone())));
        let schema = Arc::new(self.arrow.project(columns)?);
        let output = Output { schema, batch_rows: DEFAULT_BATCH_ROWS, limit: None };
        Ok(Pipeline::new(tasks, output, ScanContext::new(None)))
    }

    /// Calls `emit` with the `columns` at `addresses`, a few rows at a time. `None` gives nulls.
    pub fn gather(
        &self,
        fragments: &[Arc<TableFragment>],
        columns: &[usize],
        addresses: &[Option<Address>],
        mut emit: impl FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<()> {
        let row_bytes = fragments.iter().map(|f| f.bytes() / f.entry.stored_rows.max(1)).max();
        let step = (GATHER_BYTES / row_bytes.unwrap_or(0).max(1)).clamp(1, 1 << 16) as usize;
        addresses.chunks(step).try_for_each(|some| emit(self.take(fragments, columns, some)?))
    }

    fn take(
        &self,
        fragments: &[Arc<TableFragment>],
        columns: &[usize],
        addresses: &[Option<Address>],
    ) -> Result<Vec<ArrayRef>> {
        let mut sorted: Vec<Address> = addresses.iter().flatten().copied().collect();
        sorted.sort_unstable();
        sorted.dedup();
        let rows = sorted.chunk_by(|a, b| a.0 == b.0).map(|rows| {
            let fragment = fragments[rows[0].0].clone();
            let total = fragment.entry.stored_rows as usize;
            (fragment, Selection::from_rows(total, rows.iter().map(|row| row.1)))
        });
        let batches: Vec<RecordBatch> =
            self.scan(rows.collect(), columns)?.collect::<Result<_>>()?;
        let places = batches.iter().enumerate();
        let places: Vec<_> = places
            .flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)))
            .collect();
        let place = |address: &Option<Address>| {
            let rank = address.and_then(|address| sorted.binary_search(&address).ok());
            rank.map_or((batches.len(), 0), |rank| places[rank])
        };
        let places: Vec<_> = addresses.iter().map(place).collect();
        let column = |(position, &index): (usize, &usize)| {
            let null = new_null_array(self.arrow.field(index).data_type(), 1);
            let arrays = batches.iter().map(|batch| batch.column(position)).chain([&null]);
            let arrays: Vec<&dyn Array> = arrays.map(AsRef::as_ref).collect();
            let gathered = interleave(&arrays, &places).map_err(|error| match error {
                ArrowError::DictionaryKeyOverflowError => too_many(),
                other => other.into(),
            });
            gathered.map_err(|error| error.in_column(self.arrow.field(index).name()))
        };
        columns.iter().enumerate().map(column).collect()
    }
}
