//! The reads that changes need: some rows in order, and rows by address in any order.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take_arrays;
use colfmt_common::Result;
use colfmt_common::decoded::nulls_of;
use colfmt_scan::pipeline::Pipeline;
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_scan::selection::Selection;

use super::categories::if_too_many;
use super::fragment::TableFragment;
use super::messages::Fragment;
use super::table_schema::TableSchema;

/// Rows are gathered about this many bytes at a time.
const GATHER_BYTES: usize = 32 << 20;
/// Their size shows only once they are decoded, so the first step is short.
const FIRST_ROWS: usize = 64;
const MAX_ROWS: usize = 1 << 16;

/// A fragment's position among some fragments, and a row's offset in it.
pub(super) type Address = (usize, usize);

impl TableSchema {
    /// The top-level `columns` of the selected rows, of fragments with this layout.
    pub fn scan(
        &self,
        rows: Vec<(Arc<TableFragment>, Selection)>,
        columns: &[usize],
    ) -> Result<Pipeline> {
        let (fragments, selections): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let plan = self.plan(&fragments, columns)?.of_rows(Selection::concat(&selections));
        let context = plan.context();
        Ok(plan.pipeline(&context))
    }

    /// A scan of the top-level `columns` of `fragments`, whose deleted rows are numbered too.
    fn plan(&self, fragments: &[Arc<TableFragment>], columns: &[usize]) -> Result<Plan> {
        let mut options = ScanOptions::default();
        options.projection.columns = Some(Columns::Numbered(columns.to_vec()));
        Plan::new(&self.snapshot_of(fragments.iter().map(|it| it.clone() as _))?, &options)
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
        let plan = self.plan(fragments, columns)?;
        let mut step = FIRST_ROWS;
        while let Some(some) = addresses.split_off(..step.min(longest).min(addresses.len()))
            && !some.is_empty()
        {
            let values = take(&plan, some).map_err(if_too_many)?;
            let bytes: usize = values.iter().map(|array| array.get_buffer_memory_size()).sum();
            step = fitting(bytes / some.len()).min(some.len() * 32);
            emit(values, some.len())?;
        }
        Ok(())
    }
}

fn take(plan: &Plan, addresses: &[Option<Address>]) -> Result<Vec<ArrayRef>> {
    let number =
        |&(fragment, offset): &Address| plan.snapshot.fragments[fragment].first_row + offset;
    let rows: Vec<u64> = addresses.iter().flatten().map(|address| number(address) as u64).collect();
    let (_, values, _) = plan.clone().take(&rows, &plan.context())?.to_batch()?.into_parts();
    if rows.len() == addresses.len() {
        return Ok(values);
    } else if rows.is_empty() {
        return values.iter().map(|it| nulls_of(it.data_type(), addresses.len())).collect();
    }
    let mut ranks = 0..;
    let ranks: UInt32Array = addresses.iter().map(|it| it.and_then(|_| ranks.next())).collect();
    Ok(take_arrays(&values, &ranks, None)?)
}

/// A source's rows, which wait in files of a pending commit so that they need no memory.
pub(super) struct StagedRows {
    pub table_schema: Arc<TableSchema>,
    pub fragments: Vec<Arc<TableFragment>>,
    /// The source's number for the first row of each.
    starts: Vec<usize>,
}

impl StagedRows {
    pub fn new(table_schema: Arc<TableSchema>, written: Vec<Fragment>) -> Self {
        let start = |rows: &mut usize, entry: &Fragment| {
            Some(std::mem::replace(rows, *rows + entry.stored_rows as usize))
        };
        let starts = written.iter().scan(0, start).collect();
        let fragments =
            written.into_iter().map(|entry| TableFragment::new(table_schema.clone(), entry));
        Self { fragments: fragments.collect(), table_schema, starts }
    }

    /// [`TableSchema::gather`] of every column, by the source's row numbers.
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
        let columns: Vec<usize> = (0..self.table_schema.schema.fields.len()).collect();
        self.table_schema.gather(&self.fragments, &columns, &addresses, |values, _| emit(values))
    }
}
