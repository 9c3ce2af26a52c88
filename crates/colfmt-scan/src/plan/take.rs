//! Rows by number: each is read once, in the dataset's order, and then put where it was asked for.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::interleave::interleave;
use colfmt_common::Result;
use colfmt_common::cast::cast_exact;
use colfmt_common::categories::{Categoricals, gather_categories};
use colfmt_common::conform::conform_batch;
use colfmt_common::keys::widen_keys;

use super::{Plan, ScanOptions};
use crate::compose::MemoryFragment;
use crate::context::ScanContext;
use crate::selection::Selection;
use crate::snapshot::{FragmentEntry, Origin, Snapshot};

/// The distinct rows that were read, and where each of the caller's is among them.
pub struct TakenRows {
    /// Their schema.
    pub schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// A batch, and a row in it.
    places: Vec<(usize, usize)>,
}

impl Plan {
    /// Reads the rows with these numbers. Those that the plan rejects are left out, and its limit
    /// counts the rest.
    pub fn take(mut self, rows: &[u64], context: &Arc<ScanContext>) -> Result<TakenRows> {
        let rows = rows.iter().map(|&row| self.snapshot.check_row(row));
        let mut rows = rows.collect::<Result<Vec<_>>>()?;
        if self.snapshot.source.is_some() {
            self.load(&mut rows, context)?;
        }
        let total = self.rows.total();
        let limit = self.limit.take().unwrap_or(usize::MAX);
        if self.predicate.is_some() || !self.rows.is_all() {
            self.rows = self.rows.intersect(&selection_of(total, &ascending(&rows)));
            let matching = self.matching_rows(context)?;
            rows.retain(|&row| matching.next_from(row) == Some(row));
        }
        rows.truncate(limit);
        let order = ascending(&rows);
        let schema = self.schema.clone();
        let batches = self.of_rows(selection_of(total, &order)).run(usize::MAX, context);
        let batches = batches.collect::<Result<Vec<_>>>()?;
        let mut places = vec![(0, 0); rows.len()];
        for (repeats, place) in order.chunk_by(|a, b| a.0 == b.0).zip(places_in(&batches)) {
            repeats.iter().for_each(|&(_, position)| places[position] = place);
        }
        Ok(TakenRows { schema, batches, places })
    }

    /// Keeps the `rows` of a source in memory, since it may allow only one pass, and numbers them
    /// anew.
    fn load(&mut self, rows: &mut Vec<usize>, context: &Arc<ScanContext>) -> Result<()> {
        rows.retain(|&row| self.rows.next_from(row) == Some(row));
        let mut distinct = rows.clone();
        distinct.sort_unstable();
        distinct.dedup();
        rows.iter_mut().for_each(|row| *row = distinct.partition_point(|other| other < row));
        let Snapshot { name, schema, limits, rows: total, .. } = &*self.snapshot;
        let rows = Some(Selection::from_rows(*total, distinct));
        let all_columns = Self::new(&self.snapshot, &ScanOptions { rows, ..<_>::default() })?;
        let entries = all_columns.run(usize::MAX, context).map(|batch| {
            Ok(FragmentEntry::new(Arc::new(MemoryFragment::new(name, batch?)), Origin::Other))
        });
        let entries = entries.collect::<Result<_>>()?;
        self.snapshot = Arc::new(Snapshot::new(name.clone(), schema.clone(), entries, *limits)?);
        self.rows = Selection::all(self.snapshot.rows);
        Ok(())
    }
}

fn places_in(batches: &[RecordBatch]) -> impl Iterator<Item = (usize, usize)> {
    let numbered = batches.iter().enumerate();
    numbered.flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)))
}

fn selection_of(total: usize, order: &[(usize, usize)]) -> Selection {
    Selection::from_rows(total, order.iter().map(|&(row, _)| row))
}

/// The rows in ascending order, each with its position among them as they were.
fn ascending(rows: &[usize]) -> Vec<(usize, usize)> {
    let mut order: Vec<_> = rows.iter().copied().zip(0..).collect();
    order.sort_unstable_by_key(|&(row, _)| row);
    order
}

impl TakenRows {
    /// Rows that are already in the caller's order.
    pub fn in_order(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, places: places_in(&batches).collect(), batches }
    }

    /// The rows as one batch. It is an error if they do not fit one.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        self.gather(&self.places)
    }

    /// [`Self::to_batch`], where dictionaries get 32-bit keys if their own overflow.
    pub fn into_widened_batch(mut self) -> Result<RecordBatch> {
        self.to_batch().or_else(|error| {
            let schema = Arc::new(widen_keys(&self.schema, self.places.len()));
            if schema.fields() == self.schema.fields() {
                return Err(error);
            }
            for batch in &mut self.batches {
                *batch = conform_batch(batch, &schema, cast_exact)?;
            }
            self.schema = schema;
            self.to_batch()
        })
    }

    /// The rows in batches of at most `max_rows`, or of fewer where that many do not fit one.
    pub fn to_batches(&self, mut max_rows: usize) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        let mut rest = &self.places[..];
        while !rest.is_empty() {
            let (places, after) = rest.split_at(max_rows.min(rest.len()));
            match self.gather(places) {
                Ok(batch) => {
                    batches.push(batch);
                    rest = after;
                }
                Err(_) if places.len() > 1 => max_rows = places.len() / 2,
                Err(error) => return Err(error),
            }
        }
        Ok(batches)
    }

    /// It fails only where offsets or a dictionary's keys would overflow.
    fn gather(&self, places: &[(usize, usize)]) -> Result<RecordBatch> {
        let Some(&(batch, first)) = places.first() else {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        };
        if places.iter().zip(first..).all(|(&place, row)| place == (batch, row)) {
            return Ok(self.batches[batch].slice(first, places.len()));
        }
        let categoricals = Categoricals::of(&self.schema);
        let column = |index| {
            let arrays: Vec<&dyn Array> =
                self.batches.iter().map(|batch| batch.column(index).as_ref()).collect();
            let field = self.schema.field(index);
            interleave_rows(&arrays, places, categoricals.includes(field, true))
                .map_err(|error| error.with_column(field.name()))
        };
        let columns = (0..self.schema.fields().len()).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(places.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// The values at `places`, each of which is an array and a row in it. Dictionaries that
/// `are_categories` keep their unused entries, and their order.
pub fn interleave_rows(
    arrays: &[&dyn Array],
    places: &[(usize, usize)],
    are_categories: bool,
) -> Result<ArrayRef> {
    match arrays.first().map(|first| first.data_type()) {
        Some(DataType::Dictionary(keys, _)) if are_categories => {
            gather_categories(arrays, places, keys)
        }
        _ => Ok(interleave(arrays, places)?),
    }
}
