//! Calls a function for the rows that have no kept result, and gives all results in row order.

use std::sync::Arc;
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::{filter, filter_record_batch};
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, Result};
use colfmt_lance::Field;
use foldhash::HashSet;
use roaring::RoaringBitmap;
use twox_hash::XxHash64;

use super::kept::{KeptResults, Results, source_of};
use super::{BackfillOptions, Resume};
use crate::versioned::column_file::{RowCursor, columns_differ};
use crate::versioned::conform::conform;
use crate::versioned::deletions::{to_offsets, to_selection};
use crate::versioned::fragment::TableFragment;
use crate::versioned::table_schema::TableSchema;
use crate::versioned::table_version::TableVersion;

type Function<'a> = &'a mut dyn FnMut(&RecordBatch) -> Result<RecordBatch>;
/// Takes the offset of a batch's last row, and its values.
type Emit<'a> = &'a mut dyn FnMut(u32, &RecordBatch) -> Result<()>;

pub(super) struct Computer<'a> {
    inputs: &'a [&'a str],
    options: &'a BackfillOptions,
    function: Function<'a>,
    kept: KeptResults,
    /// The columns of all results, once they are known.
    schema: Option<SchemaRef>,
    is_filling: bool,
    done: u64,
    total: u64,
}

impl<'a> Computer<'a> {
    /// For new columns, or for the `filled` one.
    pub fn new(
        table: &TableVersion,
        inputs: &'a [&'a str],
        filled: Option<&Field>,
        options: &'a BackfillOptions,
        function: Function<'a>,
    ) -> Result<Self> {
        if options.batch_size == Some(0) {
            return Err(Error::invalid("a batch must have at least one row"));
        }
        let filled_id = filled.map_or(-1, |field| field.id).to_string();
        let job = [&[filled_id.as_str()], inputs].concat().join("\0");
        let name = options.resume.as_ref().map(|(name, _)| name.as_str());
        let kept =
            KeptResults::open(table.store(), name, XxHash64::oneshot(0, job.as_bytes()), inputs)?;
        let schema = filled.map(|field| Arc::new(Schema::new(vec![field.to_arrow()])));
        let is_filling = filled.is_some();
        let computer =
            Self { inputs, options, function, kept, schema, is_filling, done: 0, total: 0 };
        computer.positions(&table.table_schema)?;
        Ok(computer)
    }

    /// Does `work`, which ends in a commit. If it fails, the results so far are kept.
    pub fn run<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = work(&mut self);
        // Neither may hide the outcome. What cannot be removed now is left to a cleanup.
        let _ = if outcome.is_ok() { self.kept.clear() } else { self.kept.save() };
        outcome
    }

    /// Takes up what earlier runs have kept for the `fragments`, of which `total` rows are wanted.
    pub fn start(&mut self, fragments: &[Arc<TableFragment>], total: u64) -> Result<()> {
        self.total = total;
        self.advance(0)?;
        match self.options.resume {
            Some((_, Resume::Checked)) => self.check_earlier_runs(fragments),
            Some((_, Resume::Restart)) => self.kept.clear(),
            _ => Ok(()),
        }
    }

    /// Fails unless the function still gives what it gave for one batch of each run.
    fn check_earlier_runs(&mut self, fragments: &[Arc<TableFragment>]) -> Result<()> {
        let mut checked = HashSet::default();
        for fragment in fragments {
            for piece in self.kept.pieces(source_of(fragment, self.inputs)?) {
                if checked.contains(&piece.run) {
                    continue;
                }
                let live = to_offsets(&fragment.live_selection()?);
                let mut batches = self.kept.read(&piece)?.into_iter();
                let Some(kept) = batches.find_map(|it| narrowed(it, &live).transpose()) else {
                    continue;
                };
                let Results { offsets, values } = kept?;
                let mut rows = self.scan(fragment, &offsets.values().iter().copied().collect())?;
                let again = self.call(&next_batch(&mut rows, Some(offsets.len()))?)?;
                if !self.conformed(values).is_ok_and(|kept| kept.columns() == again.columns()) {
                    return Err(Error::invalid(format_args!(
                        "the function now gives other results than an earlier run has kept in {}; \
                         restart, or resume without this check",
                        self.kept.folder()
                    )));
                }
                checked.insert(piece.run);
            }
        }
        Ok(())
    }

    /// The new columns. If no result has shown them yet, the first batch is computed and kept.
    pub fn schema(&mut self, table: &TableVersion) -> Result<SchemaRef> {
        let first = table.fragments().iter().find(|fragment| fragment.entry.live_rows() > 0);
        if let (None, Some(fragment)) = (&self.schema, first) {
            let source = source_of(fragment, self.inputs)?;
            let pieces = self.kept.pieces(source);
            let kept = pieces.first().map(|piece| self.kept.read(piece)).transpose()?;
            match kept.as_ref().and_then(|batches| batches.first()) {
                Some(results) => self.schema = Some(results.values.schema()),
                None => {
                    let live = to_offsets(&fragment.live_selection()?);
                    let mut rows = self.scan(fragment, &live)?;
                    self.compute_next(source, &mut rows, &mut live.iter(), false)?;
                }
            }
        }
        match &self.schema {
            Some(schema) => Ok(schema.clone()),
            None => {
                let inputs = table.arrow_schema().project(&self.positions(&table.table_schema)?)?;
                Ok(self.call(&RecordBatch::new_empty(Arc::new(inputs)))?.schema())
            }
        }
    }

    /// Calls `emit` with the results for the `wanted` rows of `fragment`, in order.
    pub fn results(
        &mut self,
        fragment: &TableFragment,
        wanted: &RoaringBitmap,
        emit: Emit,
    ) -> Result<()> {
        let mut next = 0;
        for piece in self.kept.pieces(source_of(fragment, self.inputs)?) {
            for results in self.kept.read(&piece)? {
                let Some(results) = narrowed(results, wanted)? else { continue };
                let (first, last) = (results.first(), results.last());
                // It may overlap another run's batch, or lack rows that a restore has brought back.
                if first < next
                    || wanted.range_cardinality(first..=last) > results.offsets.len() as u64
                {
                    continue;
                }
                self.compute(fragment, &wanted.range(next..first).collect(), emit)?;
                emit(last, &self.conformed(results.values)?)?;
                self.advance(results.offsets.len())?;
                next = last + 1;
            }
        }
        self.compute(fragment, &wanted.range(next..).collect(), emit)
    }

    fn compute(
        &mut self,
        fragment: &TableFragment,
        wanted: &RoaringBitmap,
        emit: Emit,
    ) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let source = source_of(fragment, self.inputs)?;
        let mut rows = self.scan(fragment, wanted)?;
        let mut offsets = wanted.iter();
        while offsets.len() > 0 {
            let is_next = (offsets.len() as u64) < wanted.len();
            let results = self.compute_next(source, &mut rows, &mut offsets, is_next)?;
            emit(results.last(), &results.values)?;
            self.advance(results.offsets.len())?;
        }
        Ok(())
    }

    fn compute_next(
        &mut self,
        source: u64,
        rows: &mut RowCursor,
        offsets: &mut roaring::bitmap::Iter,
        is_next: bool,
    ) -> Result<Results> {
        let batch = next_batch(rows, self.options.batch_size)?;
        let start = Instant::now();
        let values = self.call(&batch)?;
        let results = Results { offsets: offsets.take(batch.num_rows()).collect(), values };
        self.kept.push(source, results.clone(), is_next, start.elapsed())?;
        Ok(results)
    }

    fn call(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let values = (self.function)(batch)?;
        let (given, made) = (batch.num_rows(), values.num_rows());
        if values.num_columns() == 0 {
            return Err(Error::invalid("the function gave no columns"));
        } else if made != given {
            return Err(Error::invalid(format_args!("{made} rows were computed from {given}")));
        }
        self.conformed(values)
    }

    /// `values` in the types of the first results.
    fn conformed(&mut self, values: RecordBatch) -> Result<RecordBatch> {
        let given = values.schema_ref().fields();
        let schema = self.schema.get_or_insert_with(|| {
            let fields = given.iter().map(|field| field.as_ref().clone().with_nullable(true));
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        });
        if !given.iter().map(|it| it.name()).eq(schema.fields().iter().map(|it| it.name())) {
            return Err(columns_differ());
        }
        let columns = values.columns().iter().zip(schema.fields()).map(|(column, field)| {
            let conformed = conform(column, field.data_type());
            // That leaves the choice of a dictionary to the file writer, but batches need one type.
            let conformed = conformed.and_then(|it| Ok(arrow_cast::cast(&it, field.data_type())?));
            let explain = |error: Error| match self.is_filling {
                true => error,
                false => error.context(format_args!(
                    "the first batch gave it the type {}; to choose another, return Arrow arrays \
                     of that type, and do not resume",
                    field.data_type()
                )),
            };
            conformed.map_err(|error| explain(error).with_column(field.name()))
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
    }

    fn advance(&mut self, rows: usize) -> Result<()> {
        self.done += rows as u64;
        // Other writers may have added rows.
        self.total = self.total.max(self.done);
        check_interrupt()?;
        self.options.progress.as_ref().map_or(Ok(()), |report| report(self.done, self.total))
    }

    fn positions(&self, table_schema: &TableSchema) -> Result<Vec<usize>> {
        self.inputs.iter().map(|name| table_schema.position(name)).collect()
    }

    fn scan(&self, fragment: &TableFragment, wanted: &RoaringBitmap) -> Result<RowCursor<'static>> {
        let rows = to_selection(wanted, fragment.entry.stored_rows as usize);
        let columns = self.positions(&fragment.table_schema)?;
        Ok(RowCursor::new(fragment.table_schema.scan(vec![(fragment.unopened(), rows)], &columns)?))
    }
}

/// The next `size` rows, or fewer at the end. Without a size, as many as the scan has read.
fn next_batch(rows: &mut RowCursor, size: Option<usize>) -> Result<RecordBatch> {
    let mut parts = Vec::new();
    match size {
        Some(size) => drop(rows.take(size as u64, |part| {
            parts.push(part);
            Ok(())
        })?),
        None => parts.extend(rows.next(usize::MAX)?),
    }
    match &parts[..] {
        [] => Err(Error::corrupt("a fragment has fewer rows than the manifest says")),
        [whole] => Ok(whole.clone()),
        [first, ..] => Ok(concat_batches(first.schema_ref(), &parts)?),
    }
}

/// Those of the `results` whose rows are `wanted`, if any are.
fn narrowed(results: Results, wanted: &RoaringBitmap) -> Result<Option<Results>> {
    let is_wanted = BooleanArray::from_unary(&results.offsets, |offset| wanted.contains(offset));
    let offsets = filter(&results.offsets, &is_wanted)?.as_primitive().clone();
    let values = filter_record_batch(&results.values, &is_wanted)?;
    Ok((values.num_rows() > 0).then_some(Results { offsets, values }))
}
