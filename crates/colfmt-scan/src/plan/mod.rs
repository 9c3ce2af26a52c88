//! A scan's settings, checked against a snapshot, and the task that they make of each fragment.

mod computed;
mod names;
mod orders;
mod profile;
mod projection;
mod split;
mod take;
mod tasks;

use std::iter;
use std::sync::Arc;

use arrow_schema::{FieldRef, Schema, SchemaRef};
use colfmt_common::conform::{conform, readable};
use colfmt_common::decoded::nulls_of;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::metadata::{RowChange, with_lineage};
use colfmt_common::unite::pair_by_name;
use colfmt_common::{Error, Result};
use colfmt_expr::{Filter, Predicate, SelectItem};
pub use profile::{ColumnProfile, ScanProfile};
pub use projection::{Columns, Projection, Strings};
pub use take::{TakenRows, interleave_rows};

use self::computed::ComputedColumns;
use crate::compose::{MemoryFragment, ROW_NUMBER};
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Purpose, blame};
use crate::pipeline::{DEFAULT_BATCH_ROWS, Finish, Output, Pipeline};
use crate::reader::ScanReader;
use crate::selection::Selection;
use crate::selection::ranks::ranks_within;
use crate::snapshot::{BatchSource, FragmentEntry, Origin, Snapshot, out_of_range};

/// Which rows and columns a scan gives, and in what form. By default, all as they are.
#[derive(Clone, Default)]
pub struct ScanOptions {
    /// The columns.
    pub projection: Projection,
    /// What the rows must match.
    pub filter: Option<Filter>,
    /// The rows that are tested, out of the snapshot's live rows.
    pub rows: Option<Selection>,
    /// The most rows in all.
    pub limit: Option<usize>,
    /// The most rows in a batch.
    pub batch_size: Option<usize>,
    /// How many threads decode at once.
    pub threads: Option<usize>,
}

impl ScanOptions {
    /// Whether it tells rows or columns by their numbers, which depend on every file.
    pub fn uses_numbers(&self) -> bool {
        self.rows.is_some()
            || matches!(self.projection.columns, Some(Columns::Numbered(_)))
            || self.reads_row_numbers()
    }

    fn reads_row_numbers(&self) -> bool {
        let reads =
            |expr: &Filter| expr.columns().iter().any(|name| name.eq_ignore_ascii_case(ROW_NUMBER));
        let is_output = match &self.projection.columns {
            Some(Columns::Named(names)) => names.iter().any(|name| name == ROW_NUMBER),
            Some(Columns::Selected(items)) => items.iter().filter_map(SelectItem::expr).any(reads),
            _ => false,
        };
        is_output || self.filter.as_ref().is_some_and(reads)
    }

    /// Whether it asks for all rows.
    fn is_whole(&self) -> bool {
        self.filter.is_none() && self.limit.is_none() && self.rows.iter().all(Selection::is_all)
    }
}

/// A scan that is ready to run.
#[derive(Clone)]
pub struct Plan {
    /// What it reads.
    pub snapshot: Arc<Snapshot>,
    /// The schema of its batches.
    pub schema: SchemaRef,
    /// For each column that is read, its position in the snapshot's schema.
    positions: Vec<usize>,
    /// Unless the columns that are read are those of `schema`.
    computed: Option<Arc<ComputedColumns>>,
    predicate: Option<Predicate>,
    /// Out of the snapshot's live rows.
    rows: Selection,
    /// Once indexes have answered: for each conjunct, the rows that still have to be tested.
    untested: Option<Vec<Selection>>,
    limit: Option<usize>,
    batch_size: Option<usize>,
    threads: Option<usize>,
}

type Entries = Box<dyn Iterator<Item = Result<FragmentEntry>> + Send>;

impl Plan {
    /// Finds the columns and binds the filter. It does no I/O.
    pub fn new(snapshot: &Arc<Snapshot>, options: &ScanOptions) -> Result<Self> {
        Self::bind(snapshot, options, options.is_whole())
    }

    /// [`Self::new`] for a [`Self::take`], whose rows leave their places even if they are all.
    pub fn for_take(snapshot: &Arc<Snapshot>, options: &ScanOptions) -> Result<Self> {
        Self::bind(snapshot, options, false)
    }

    fn bind(snapshot: &Arc<Snapshot>, options: &ScanOptions, is_whole: bool) -> Result<Self> {
        let ScanOptions { limit, batch_size, threads, .. } = *options;
        if batch_size == Some(0) || threads == Some(0) {
            let cause = "the batch size and the number of threads must be at least 1";
            return Err(Error::invalid(cause));
        }
        let snapshot = if is_whole { snapshot } else { snapshot.with_labels() };
        let visible = snapshot.schema.fields().len();
        let numbered = options.reads_row_numbers().then(|| snapshot.with_row_numbers()).flatten();
        let snapshot = numbered.as_ref().unwrap_or(snapshot);
        let projection = &options.projection;
        let computed = match &projection.columns {
            Some(Columns::Selected(items)) => {
                Some(Arc::new(ComputedColumns::bind(items, projection, snapshot, visible)?))
            }
            _ => None,
        };
        let (positions, fields): (Vec<_>, Vec<_>) = match &computed {
            Some(computed) => (computed.positions.clone(), computed.fields.clone()),
            None => {
                let columns =
                    projection.resolve(snapshot.schema.fields(), &snapshot.name)?.into_iter();
                columns
                    .filter(|(position, _)| *position < visible || projection.columns.is_some())
                    .unzip()
            }
        };
        let Snapshot { schema, numeric_keys, limits, .. } = &**snapshot;
        let bind = |filter| Predicate::bind_with_keys(filter, schema, numeric_keys, limits);
        let mut output = snapshot.schema_for(fields.into(), is_whole);
        if let Some(computed) = &computed {
            let change = (!is_whole).then_some(RowChange::Subset);
            output = with_lineage(output, schema, &computed.lineage(), change);
        }
        Ok(Self {
            snapshot: snapshot.clone(),
            schema: output,
            positions,
            computed,
            predicate: options.filter.as_ref().map(bind).transpose()?,
            rows: options.rows.clone().unwrap_or_else(|| Selection::all(snapshot.rows)),
            untested: None,
            limit,
            batch_size,
            threads,
        })
    }

    /// The same columns of just these `rows`, which need no filter.
    pub fn of_rows(self, rows: Selection) -> Self {
        Self { rows, predicate: None, limit: None, ..self }
    }

    /// The expressions of its columns as SQL, if it has any.
    pub fn expressions(&self) -> Option<&str> {
        self.computed.as_ref().map(|computed| computed.sql.as_str())
    }

    /// A context for one run.
    pub fn context(&self) -> Arc<ScanContext> {
        // A thread that waits for a stream's next batch must hold up no batch that has come.
        ScanContext::new(if self.snapshot.source.is_some() { Some(1) } else { self.threads })
    }

    /// Runs it. Work starts with the first batch.
    pub fn batches(self, context: &Arc<ScanContext>) -> Result<ScanReader> {
        let orders = orders::CategoryOrders::of(&self, context)?;
        let schema = self.schema.clone();
        let batches = self.pipeline(context).map(move |batch| orders.apply(batch?));
        Ok(ScanReader::new(schema, batches, context.clone()))
    }

    /// [`Self::batches`], where each file's ordered categories stay as they are.
    pub fn pipeline(self, context: &Arc<ScanContext>) -> Pipeline {
        let usual = if self.snapshot.source.is_some() { usize::MAX } else { DEFAULT_BATCH_ROWS };
        let batch_rows = self.batch_size.unwrap_or(usual);
        self.run(batch_rows, context)
    }

    /// [`Self::pipeline`] with batches of at most so many rows.
    pub fn run(self, batch_rows: usize, context: &Arc<ScanContext>) -> Pipeline {
        let output = Output { schema: self.schema.clone(), batch_rows, limit: self.limit };
        let shared = context.clone();
        if let Some(source) = &self.snapshot.source {
            let entries = entries_of(source.clone(), self.rows.clone());
            let tasks = entries.map(move |entry| self.task(&entry?, &shared));
            let tasks = tasks.filter_map(Result::transpose);
            return Pipeline::new(tasks, output, context.clone()).interruptible();
        }
        Pipeline::new(tasks::Tasks::new(self, shared), output, context.clone())
    }

    /// How many rows it gives. It reads only what the filter needs.
    pub fn count(self, context: &Arc<ScanContext>) -> Result<usize> {
        if self.predicate.is_none() && self.snapshot.num_rows().is_some() {
            return Ok(self.rows.count().min(self.limit.unwrap_or(usize::MAX)));
        }
        let counting = Self {
            schema: Arc::new(Schema::empty()),
            positions: Vec::new(),
            computed: None,
            ..self
        };
        counting.run(usize::MAX, context).map(|batch| Ok(batch?.num_rows())).sum()
    }

    /// The rows that it gives, out of the snapshot's.
    pub fn matching_rows(&self, context: &Arc<ScanContext>) -> Result<Selection> {
        self.snapshot.check_random_access("this")?;
        let within_limit = |rows: &Selection| rows.window(0..self.limit.unwrap_or(usize::MAX));
        if self.predicate.is_none() {
            return Ok(within_limit(&self.rows));
        }
        let mut plan = self.clone();
        plan.consult_indexes(context)?;
        let found = plan.map_tasks(context, |task| {
            Ok(ranks_within(&task.fragment.live()?, &task.matching_rows(context)?))
        })?;
        let mut pieces = Vec::new();
        let mut end = 0;
        for (entry, matching) in self.snapshot.fragments.iter().zip(found) {
            let Some(matching) = matching else { continue };
            pieces.extend([Selection::none(entry.first_row - end), matching]);
            end = entry.rows().end;
        }
        pieces.push(Selection::none(self.rows.total() - end));
        Ok(within_limit(&Selection::concat(&pieces)))
    }

    /// What to read of a fragment, and what then makes the scan's columns of that.
    pub fn columns_for(&self, entry: &FragmentEntry) -> (Vec<ColumnRequest>, Option<Finish>) {
        let all = &self.snapshot.schema;
        let stored = entry.fragment.schema();
        let pairs =
            (!Arc::ptr_eq(all, stored)).then(|| pair_by_name(all.fields(), stored.fields()));
        let mut requests = Vec::new();
        let mut sources = Vec::new();
        let mut is_final = true;
        let read = self.computed.as_ref().map_or(&self.schema, |computed| &computed.inputs);
        for (&position, wanted) in self.positions.iter().zip(read.fields()) {
            let index = pairs.as_ref().map_or(Some(position), |pairs| pairs[position]);
            let paths = self.computed.as_ref().and_then(|it| it.variants.get(&position));
            let request = index.map(|index| {
                let field = readable(&stored.fields()[index], wanted.data_type());
                let field = paths.map_or_else(|| field.clone(), |paths| paths.request(&field));
                ColumnRequest { index, field, purpose: Purpose::Output }
            });
            is_final &=
                request.as_ref().is_some_and(|it| it.field.data_type() == wanted.data_type());
            sources.push(match (&request, paths) {
                (None, _) => ColumnSource::Missing,
                (Some(_), None) => ColumnSource::Stored,
                (Some(_), Some(_)) => ColumnSource::VariantPaths,
            });
            requests.extend(request);
        }
        let finish = || widen(sources, read.clone(), entry.fragment.name().into());
        let Some(computed) = self.computed.clone() else {
            return (requests, (!is_final).then(finish));
        };
        let widen = finish();
        let schema = self.schema.clone();
        let file = entry.fragment.name().to_owned();
        let compute = move |read, rows| {
            computed.compute(widen(read, rows)?, rows, &schema).map_err(|error| blame(error, &file))
        };
        (requests, Some(Arc::new(compute)))
    }
}

/// What a fragment gives for a column.
#[derive(PartialEq)]
enum ColumnSource {
    Missing,
    Stored,
    /// Some of a Variant, in a layout that must be left as it is.
    VariantPaths,
}

/// Gives the columns that were read the types of `schema`, and makes the others null.
fn widen(sources: Vec<ColumnSource>, schema: SchemaRef, file: String) -> Finish {
    Arc::new(move |read, rows| {
        let mut read = read.into_iter();
        let column = |(source, field): (&ColumnSource, &FieldRef)| {
            let array = match (*source != ColumnSource::Missing).then(|| read.next()).flatten() {
                Some(array) if *source == ColumnSource::VariantPaths => Ok(array),
                Some(array) => conform(&array, field.data_type()),
                None => nulls_of(field.data_type(), rows),
            };
            array.map_err(|error| error.with_column(field.name()).with_file(&file))
        };
        sources.iter().zip(schema.fields()).map(column).collect()
    })
}

/// A fragment for each batch of `source`, as far as any of `rows` are left.
fn entries_of(source: Arc<dyn BatchSource>, rows: Selection) -> Entries {
    if rows.is_none() && !rows.is_all() {
        return Box::new(iter::empty());
    }
    let mut batches = match source.batches() {
        Ok(batches) => batches,
        Err(error) => return Box::new(iter::once(Err(error))),
    };
    let mut first_row = 0;
    Box::new(iter::from_fn(move || {
        // The end of a source may hold an error, so one that is wanted whole is read to there.
        let missing = rows.last().filter(|&last| last >= first_row && !rows.is_all());
        if missing.is_none() && !rows.is_all() {
            return None;
        }
        // Batches without any of the rows reach nothing else that would hear an interrupt.
        let Some(batch) = check_interrupt().map_or_else(|it| Some(Err(it)), |()| batches.next())
        else {
            return missing.map(|row| Err(out_of_range(row as u64, source.name(), first_row)));
        };
        Some(batch.map(|batch| {
            let fragment = Arc::new(MemoryFragment::new(source.name(), batch));
            let entry = FragmentEntry { first_row, ..FragmentEntry::new(fragment, Origin::Other) };
            first_row = entry.rows().end;
            entry
        }))
    }))
}
