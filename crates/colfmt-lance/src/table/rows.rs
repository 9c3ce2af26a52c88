//! The reads that changes need: some rows in order, and rows by address in any order.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{ArrowError, DataType};
use arrow_select::interleave::interleave;
use colfmt_common::Result;
use colfmt_common::categories::gather_categories;
use colfmt_common::error::is_overflow;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Purpose};
use colfmt_scan::pipeline::{DEFAULT_BATCH_ROWS, Output, Pipeline, Task};
use colfmt_scan::selection::Selection;

use super::categories::too_many;
use super::fragment::TableFragment;
use super::layout::Layout;
use super::messages::Fragment;

/// Rows are gathered about this many bytes at a time.
const GATHER_BYTES: usize = 32 << 20;
/// Their size shows only once they are decoded, so the first step is short.
const FIRST_ROWS: usize = 64;
const MAX_ROWS: usize = 1 << 16;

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

    /// Calls `emit` with the `columns` at `addresses`, and their length, a few rows at a time.
    /// `None` gives nulls.
    pub fn gather(
        &self,
        fragments: &[Arc<TableFragment>],
        columns: &[usize],
        mut addresses: &[Option<Address>],
        mut emit: impl FnMut(Vec<ArrayRef>, usize) -> Result<()>,
    ) -> Result<()> {
        let stored = fragments.iter().map(|f| f.bytes() / f.entry.stored_rows.max(1)).max();
        let fitting = |row_bytes: usize| (GATHER_BYTES / row_bytes.max(1)).clamp(1, MAX_ROWS);
        let longest = fitting(stored.unwrap_or(0) as usize);
        let mut step = FIRST_ROWS;
        while let Some(some) = addresses.split_off(..step.min(longest).min(addresses.len()))
            && !some.is_empty()
        {
            let values = self.take(fragments, columns, some)?;
            let bytes: usize = values.iter().map(|array| array.get_buffer_memory_size()).sum();
            step = fitting(bytes / some.len()).min(some.len() * 32);
            emit(values, some.len())?;
        }
        Ok(())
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
            pick(&arrays, &places)
                .map_err(|error| error.with_column(self.arrow.field(index).name()))
        };
        columns.iter().enumerate().map(column).collect()
    }
}

/// The values at `places`, each of which is an array and a row in it.
pub(super) fn pick(arrays: &[&dyn Array], places: &[(usize, usize)]) -> Result<ArrayRef> {
    match arrays.first().map(|first| first.data_type()) {
        // The writer drops the unused entries of those that are not categories.
        Some(DataType::Dictionary(keys, _)) => gather_categories(arrays, places, keys)
            .map_err(|error| if is_overflow(&error) { too_many() } else { error }),
        _ => interleave(arrays, places).map_err(|error| match error {
            ArrowError::DictionaryKeyOverflowError => too_many(),
            other => other.into(),
        }),
    }
}

/// A source's rows, which wait in files of a draft so that they need no memory.
pub(super) struct Staged {
    pub layout: Arc<Layout>,
    pub fragments: Vec<Arc<TableFragment>>,
    /// The source's number for the first row of each.
    starts: Vec<usize>,
}

impl Staged {
    pub fn new(layout: Arc<Layout>, written: Vec<Fragment>) -> Self {
        let start = |rows: &mut usize, entry: &Fragment| {
            Some(std::mem::replace(rows, *rows + entry.stored_rows as usize))
        };
        let starts = written.iter().scan(0, start).collect();
        let fragments = written.into_iter().map(|entry| TableFragment::new(layout.clone(), entry));
        Self { fragments: fragments.collect(), layout, starts }
    }

    /// [`Layout::gather`] of every column, by the source's row numbers.
    pub fn gather(
        &self,
        rows: impl IntoIterator<Item = Option<usize>>,
        mut emit: impl FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<()> {
        let address = |row: usize| {
            let position = self.starts.partition_point(|&start| start <= row) - 1;
            (position, row - self.starts[position])
        };
        let addresses: Vec<_> = rows.into_iter().map(|row| row.map(address)).collect();
        let columns: Vec<usize> = (0..self.layout.schema.fields.len()).collect();
        self.layout.gather(&self.fragments, &columns, &addresses, |values, _| emit(values))
    }
}
