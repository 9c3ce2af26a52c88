//! Rows by number: each is read once, in the dataset's order, and then put where it was asked for.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::interleave::interleave;
use colfmt_common::categories::{Categoricals, gather_categories};
use colfmt_scan::context::ScanContext;
use colfmt_scan::selection::Selection;

use super::plan::Plan;
use super::{Scan, ScanReader};
use crate::{Error, ErrorKind, Result};

/// The distinct rows that were read, and where each of the caller's is among them.
struct Taken {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// A batch, and a row in it.
    places: Vec<(usize, usize)>,
}

impl Scan {
    /// The scan's columns of the rows with these numbers, in this order and with any repeats.
    ///
    /// Rows are numbered across the whole dataset. Those that the scan's filter or selection
    /// rejects are left out, and its limit counts the rest. Unless a batch size is set, they come
    /// as one batch, or as several if they would overflow one's 32-bit offsets.
    ///
    /// ```
    /// # let dataset = colfmt::Dataset::open("samples/shards")?;
    /// for batch in dataset.scan().columns(["text"]).take(&[7, 3, 7])? {
    ///     assert_eq!(batch?.num_rows(), 3);
    /// }
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn take(&self, rows: &[u64]) -> Result<ScanReader> {
        let context = self.start();
        let taken = self.read_rows(rows, &context)?;
        let (mut batches, mut rest) = (Vec::new(), &taken.places[..]);
        let mut most = self.batch_size.unwrap_or(usize::MAX);
        while !rest.is_empty() {
            let (places, after) = rest.split_at(most.min(rest.len()));
            match taken.gather(places) {
                Ok(batch) => {
                    batches.push(batch);
                    rest = after;
                }
                Err(_) if places.len() > 1 => most = places.len() / 2,
                Err(error) => return Err(error),
            }
        }
        Ok(ScanReader::ready(taken.schema, batches, context))
    }

    /// [`Self::take`] as one batch. It is an error if the rows do not fit one.
    pub fn take_batch(&self, rows: &[u64]) -> Result<RecordBatch> {
        let taken = self.read_rows(rows, &self.start())?;
        taken.gather(&taken.places).map_err(|error| {
            let cause = format_args!(
                "these rows do not fit one batch ({error}); `scan().take(…)` gives several"
            );
            Error::new(ErrorKind::Limit, cause)
        })
    }

    fn read_rows(&self, rows: &[u64], context: &Arc<ScanContext>) -> Result<Taken> {
        let mut plan = Plan::with_rows(self, false)?;
        let mut rows = rows.iter().map(|&row| self.check_row(row)).collect::<Result<Vec<_>>>()?;
        let total = plan.rows.total();
        let selection = |order: &[(usize, usize)]| {
            Selection::from_rows(total, order.iter().map(|&(row, _)| row))
        };
        if plan.predicate.is_some() || !plan.rows.is_all() {
            plan.rows = plan.rows.intersect(&selection(&ascending(&rows)));
            let matching = plan.matching_rows(context)?;
            rows.retain(|&row| matching.next_from(row) == Some(row));
        }
        rows.truncate(self.limit.unwrap_or(usize::MAX));
        let order = ascending(&rows);
        (plan.rows, plan.predicate) = (selection(&order), None);

        let schema = plan.schema.clone();
        let batches = plan.run(usize::MAX, None, context).collect::<Result<Vec<_>>>()?;
        let read = batches
            .iter()
            .enumerate()
            .flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)));
        let mut places = vec![(0, 0); rows.len()];
        for (repeats, place) in order.chunk_by(|a, b| a.0 == b.0).zip(read) {
            repeats.iter().for_each(|&(_, position)| places[position] = place);
        }
        Ok(Taken { schema, batches, places })
    }
}

/// The rows in ascending order, each with its position among them as they were.
fn ascending(rows: &[usize]) -> Vec<(usize, usize)> {
    let mut order: Vec<_> = rows.iter().copied().zip(0..).collect();
    order.sort_unstable_by_key(|&(row, _)| row);
    order
}

impl Taken {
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
            match self.schema.field(index) {
                field
                    if let DataType::Dictionary(keys, _) = field.data_type()
                        && categoricals.includes(field, true) =>
                {
                    gather_categories(&arrays, places, keys)
                }
                _ => Ok(interleave(&arrays, places)?),
            }
        };
        let columns = (0..self.schema.fields().len()).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(places.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
