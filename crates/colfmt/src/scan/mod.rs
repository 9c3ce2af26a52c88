//! A question put to a dataset: which columns, which rows, and in what form.

mod batches;
mod names;
mod orders;
mod plan;
pub(crate) mod profile;
mod projection;
mod saved;
pub(crate) mod sieve;
mod split;
mod take;

use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
pub use batches::{BatchStream, ScanReader};
use colfmt_common::sync::lock_briefly;
use colfmt_scan::context::ScanContext;
use colfmt_scan::pipeline::DEFAULT_BATCH_ROWS;
use colfmt_scan::selection::Selection;
pub use colfmt_scan::{Metrics, PruningStage};
use orders::Orders;
pub(crate) use plan::Plan;
pub use projection::Strings;
use projection::{Columns, Projection};

use crate::{Dataset, Error, ErrorKind, Filter, Result};

/// Some rows and columns of a [`Dataset`]. It reads nothing until it is run, and can be run again.
///
/// Rows come in the dataset's order, whatever the number of threads. A mistake in the settings is
/// reported when the scan is run, or asked for its [`schema`](Self::schema).
///
/// ```
/// use colfmt::{Dataset, col};
///
/// let scan = Dataset::open("samples/shards")?.scan().columns(["text"]).filter(col("id").gt(6)).limit(100);
/// let batches = scan.batches()?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 3);
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Scan {
    pub(crate) dataset: Dataset,
    projection: Projection,
    filter: Option<Filter>,
    /// Out of the dataset's live rows.
    rows: Result<Selection>,
    limit: Option<usize>,
    batch_size: Option<usize>,
    threads: Option<usize>,
    latest: LatestRun,
}

#[derive(Default)]
struct LatestRun(Mutex<Option<Arc<ScanContext>>>);

/// A copy of a scan has not run yet.
impl Clone for LatestRun {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Scan {
    /// The dataset that it reads.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    pub(crate) fn new(dataset: Dataset) -> Self {
        Self {
            rows: Ok(Selection::all(dataset.0.rows)),
            dataset,
            projection: Projection::default(),
            filter: None,
            limit: None,
            batch_size: None,
            threads: None,
            latest: LatestRun::default(),
        }
    }

    /// Only these columns, in this order.
    ///
    /// `a.b` gives the column `a` with only its field `b`, also through lists and the values of
    /// maps. A column that is itself called `a.b` goes first; double quotes, as in `"a".b`, mark
    /// where a name ends. A name that several columns share gives them all.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.projection.columns = Some(Columns::Named(names.into_iter().map(Into::into).collect()));
        self
    }

    /// Only the columns at these positions of the dataset's schema, in this order.
    pub fn column_indices(mut self, positions: impl IntoIterator<Item = usize>) -> Self {
        self.projection.columns = Some(Columns::Numbered(positions.into_iter().collect()));
        self
    }

    /// Only the rows that match this, and any earlier filter. It may test any of the dataset's columns.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = Some(match self.filter {
            Some(earlier) => earlier.and(filter),
            None => filter,
        });
        self
    }

    /// Only the rows whose numbers lie in one of `ranges`, which may come in any order and overlap.
    /// Rows are numbered before any filter, and must be in any earlier selection too.
    pub fn row_ranges(self, ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let total = self.dataset.0.rows;
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let checked = ranges.iter().try_for_each(|range| self.check_row(range.end - 1).map(drop));
        let ranges = ranges.into_iter().map(|range| range.start as usize..range.end as usize);
        self.select(checked.map(|()| Selection::from_ranges(total, ranges)))
    }

    /// Like [`Self::row_ranges`], with a bit for each of the dataset's rows.
    pub fn row_mask(self, mask: BooleanBuffer) -> Self {
        let (bits, rows) = (mask.len(), self.dataset.0.rows);
        let mismatch = || Error::invalid(format_args!("the mask has {bits} bits for {rows} rows"));
        self.select((bits == rows).then(|| Selection::from_mask(mask)).ok_or_else(mismatch))
    }

    /// At most so many rows. Reading stops once they are found.
    pub fn limit(mut self, rows: usize) -> Self {
        self.limit = Some(rows);
        self
    }

    /// The most rows in a batch; by default 8,192. Any batch may have fewer.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.batch_size = Some(rows);
        self
    }

    /// How many threads decode at once; by default, one for each core.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = Some(count);
        self
    }

    /// The layout of all strings and binary values. By default each is as its file declares it.
    pub fn strings(mut self, layout: Strings) -> Self {
        self.projection.views = Some(layout == Strings::View);
        self
    }

    /// Gives these columns, named as for [`Self::columns`], as dictionaries with `Int32` keys.
    /// Each batch may have another dictionary. Booleans and stored dictionaries stay as they are.
    pub fn dictionaries(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.projection.dictionaries = names.into_iter().map(Into::into).collect();
        self
    }

    /// The schema of the batches.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(Plan::new(self)?.schema)
    }

    /// Runs the scan. Work starts with the first batch, and stops when the reader is dropped.
    pub fn batches(&self) -> Result<ScanReader> {
        let plan = Plan::new(self)?;
        let orders = Orders::of(self, &plan.schema)?;
        let (pipeline, context) = self.run(plan, DEFAULT_BATCH_ROWS);
        Ok(ScanReader::running(pipeline, orders, context))
    }

    /// Runs the scan for an async caller, on any executor: all reading and decoding is done on
    /// the scan's own threads.
    pub fn stream(&self) -> Result<BatchStream> {
        // To merge the orders of categories would block.
        let (pipeline, context) = self.run(Plan::new(self)?, DEFAULT_BATCH_ROWS);
        Ok(BatchStream(ScanReader::running(pipeline, Orders::default(), context)))
    }

    /// How many rows the scan gives. It reads only what the filter needs.
    pub fn count(&self) -> Result<u64> {
        let plan = Plan::new(self)?.without_columns();
        if plan.predicate.is_none() {
            self.start();
            return Ok(plan.rows.count().min(self.limit.unwrap_or(usize::MAX)) as u64);
        }
        self.run(plan, usize::MAX).0.map(|batch| Ok(batch?.num_rows() as u64)).sum()
    }

    /// What the latest run of this scan has read and skipped so far. The first run on a dataset
    /// also counts the reads that opened it.
    pub fn metrics(&self) -> Metrics {
        let latest = lock_briefly(&self.latest.0).and_then(|latest| latest.clone());
        latest.map(|context| context.metrics()).unwrap_or_default()
    }

    /// The rows that the scan gives, out of the dataset's.
    pub(crate) fn matching_rows(&self) -> Result<Selection> {
        let rows = Plan::new(self)?.matching_rows(&self.start())?;
        Ok(rows.window(0..self.limit.unwrap_or(usize::MAX)))
    }

    /// Whether it asks for all of the dataset's rows.
    fn is_whole(&self) -> bool {
        self.filter.is_none()
            && self.limit.is_none()
            && self.rows.as_ref().is_ok_and(Selection::is_all)
    }

    pub(crate) fn select(mut self, rows: Result<Selection>) -> Self {
        self.rows = self.rows.and_then(|earlier| Ok(earlier.intersect(&rows?)));
        self
    }

    pub(crate) fn check_row(&self, row: u64) -> Result<usize> {
        let (name, rows) = (&self.dataset.0.name, self.dataset.0.rows);
        usize::try_from(row).ok().filter(|&row| row < rows).ok_or_else(|| {
            Error::new(
                ErrorKind::OutOfRange,
                format_args!("row {row} is out of range: {name} has {rows} rows"),
            )
        })
    }

    fn run(
        &self,
        plan: Plan,
        default_rows: usize,
    ) -> (colfmt_scan::pipeline::Pipeline, Arc<ScanContext>) {
        let context = self.start();
        (plan.run(self.batch_size.unwrap_or(default_rows), self.limit, &context), context)
    }

    fn start(&self) -> Arc<ScanContext> {
        let (context, dataset) = (ScanContext::new(self.threads), &self.dataset.0);
        if !dataset.opening_is_counted.swap(true, Relaxed) {
            context.traffic.metadata.add(dataset.opening.bytes(), dataset.opening.requests());
        }
        if let Some(mut latest) = lock_briefly(&self.latest.0) {
            *latest = Some(context.clone());
        }
        context
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("dataset", &self.dataset)
            .field("columns", &self.projection.columns)
            .field("filter", &self.filter)
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}
