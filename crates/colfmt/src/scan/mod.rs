//! A question put to a dataset: which columns, which rows, and in what form.

mod execute;
mod pruned;
mod saved;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
use colfmt_common::sync::lock_briefly;
use colfmt_common::threads::unblock;
use colfmt_scan::context::ScanContext;
pub use colfmt_scan::plan::{ColumnProfile, Strings};
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
pub use colfmt_scan::reader::{BatchStream, ScanReader};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
pub use colfmt_scan::{IndexUse, Metrics, PruningStage};
use tracing::info_span;

use crate::filter::SelectItem;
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
    dataset: Dataset,
    options: ScanOptions,
    /// The first mistake in its selection of rows.
    mistake: Option<Error>,
    /// What `now()` is, in all its runs and copies.
    now: SystemTime,
    state: RunState,
}

#[derive(Default)]
struct RunState {
    /// The files that its filter leaves. They are kept, so that its schema stays the same.
    snapshot: OnceLock<Arc<Snapshot>>,
    latest: Mutex<Option<Arc<ScanContext>>>,
}

/// A copy of a scan has not run yet.
impl Clone for RunState {
    fn clone(&self) -> Self {
        Self { snapshot: self.snapshot.clone(), latest: Mutex::default() }
    }
}

impl Dataset {
    /// A scan of every row and column, to be narrowed.
    pub fn scan(&self) -> Scan {
        let options = ScanOptions::default();
        Scan {
            dataset: self.clone(),
            options,
            mistake: None,
            now: SystemTime::now(),
            state: RunState::default(),
        }
    }

    /// The rows with these numbers, in this order and with any repeats, as one batch. For some of
    /// the columns use [`Scan::take_batch`], and for more than a batch can hold [`Scan::take`].
    pub fn take(&self, rows: &[u64]) -> Result<RecordBatch> {
        self.scan().take_batch(rows)
    }

    /// [`Self::take`] for an async caller, on any executor.
    pub fn take_async(
        &self,
        rows: &[u64],
    ) -> impl Future<Output = Result<RecordBatch>> + Send + use<> {
        let dataset = self.clone();
        let rows = rows.to_vec();
        unblock(move || dataset.take(&rows))
    }

    /// How many rows there are. Footers tell, as for [`Self::schema`]; only a stream that does
    /// not know its length is read.
    pub fn num_rows(&self) -> Result<u64> {
        self.snapshot()?.num_rows().map_or_else(|| self.scan().count(), Ok)
    }
}

impl Scan {
    /// The dataset that it reads.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Only these columns, in this order.
    ///
    /// `a.b` gives the column `a` with only its field `b`, also through lists and the values of
    /// maps. A column that is itself called `a.b` goes first; double quotes, as in `"a".b`, mark
    /// where a name ends. A name that several columns share gives them all. `_rownum` is each
    /// row's number, as [`Self::take`] counts.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.projection.columns =
            Some(Columns::Named(names.into_iter().map(Into::into).collect()));
        self
    }

    /// Only the columns at these positions of the dataset's schema, in this order.
    pub fn column_indices(mut self, positions: impl IntoIterator<Item = usize>) -> Self {
        self.options.projection.columns = Some(Columns::Numbered(positions.into_iter().collect()));
        self
    }

    /// Columns that are computed, each from a name and an expression, in place of [`Self::columns`].
    ///
    /// ```
    /// use colfmt::filter::parse_select;
    /// use colfmt::{Dataset, col};
    ///
    /// let dataset = Dataset::open("samples/shards")?;
    /// let built = dataset.scan().select([("next", col("id") + 1)]);
    /// let parsed = dataset.scan().select(parse_select("id + 1 AS next")?);
    /// assert_eq!(built.take_batch(&[0])?, parsed.take_batch(&[0])?);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn select(mut self, columns: impl IntoIterator<Item = impl Into<SelectItem>>) -> Self {
        let items = columns.into_iter().map(|item| item.into().at_time(self.now));
        self.options.projection.columns = Some(Columns::Selected(items.collect()));
        self
    }

    /// Only the rows that match this, and any earlier filter. It may test any of the dataset's columns.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.options.filter =
            self.options.filter.into_iter().chain([filter.at_time(self.now)]).reduce(Filter::and);
        self
    }

    /// Only the rows whose numbers lie in one of `ranges`, which may come in any order and overlap.
    /// Rows are numbered before any filter, and must be in any earlier selection too.
    pub fn row_ranges(self, ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        self.select_rows(|snapshot| {
            ranges.iter().try_for_each(|range| snapshot.check_row(range.end - 1).map(drop))?;
            let ranges = ranges.into_iter().map(|range| range.start as usize..range.end as usize);
            Ok(Selection::from_ranges(snapshot.rows, ranges))
        })
    }

    /// Like [`Self::row_ranges`], with a bit for each of the dataset's rows.
    pub fn row_mask(self, mask: BooleanBuffer) -> Self {
        self.select_rows(|snapshot| {
            snapshot.check_random_access("a mask")?;
            let cause = format!("the mask has {} bits for {} rows", mask.len(), snapshot.rows);
            let fits = mask.len() == snapshot.rows;
            fits.then(|| Selection::from_mask(mask)).ok_or_else(|| Error::invalid(cause))
        })
    }

    /// At most so many rows. Reading stops once they are found.
    pub fn limit(mut self, rows: usize) -> Self {
        self.options.limit = Some(rows);
        self
    }

    /// The most rows in a batch; by default 8,192. Any batch may have fewer.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.options.batch_size = Some(rows);
        self
    }

    /// How many threads decode at once; by default, one for each core.
    pub fn threads(mut self, count: usize) -> Self {
        self.options.threads = Some(count);
        self
    }

    /// The layout of all strings and binary values. By default each is as its file declares it.
    pub fn strings(mut self, layout: Strings) -> Self {
        self.options.projection.views = Some(layout == Strings::View);
        self
    }

    /// Gives these columns, named as for [`Self::columns`], as dictionaries with `Int32` keys.
    /// Each batch may have another dictionary. Booleans and stored dictionaries stay as they are.
    pub fn dictionaries(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.projection.dictionaries = names.into_iter().map(Into::into).collect();
        self
    }

    /// The schema of the batches. Where a filter on partition keys spares the dataset some
    /// footers, these are the columns of the files that it leaves.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.plan()?.schema)
    }

    /// Runs the scan. Work starts with the first batch, and stops when the reader is dropped.
    ///
    /// ```
    /// # let dataset = colfmt::Dataset::open("samples/shards")?;
    /// let mut batches = dataset.scan().batch_size(2).batches()?;
    /// assert_eq!(batches.next().transpose()?.map(|batch| batch.num_rows()), Some(2));
    /// println!("{}", batches.metrics());
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn batches(&self) -> Result<ScanReader> {
        self.run("scan", Self::plan, |plan, context| self.reading(plan, context)?.batches(context))
    }

    /// Runs the scan for an async caller, on any executor: all reading and decoding is done on
    /// the scan's own threads.
    ///
    /// ```
    /// # use std::task::{Context, Poll, Waker};
    /// async fn count(scan: colfmt::Scan) -> colfmt::Result<usize> {
    ///     let mut stream = scan.stream()?;
    ///     let mut rows = 0;
    ///     while let Some(batch) = stream.next_batch().await? {
    ///         rows += batch.num_rows();
    ///     }
    ///     Ok(rows)
    /// }
    /// # let mut rows = std::pin::pin!(count(colfmt::Dataset::open("samples/shards")?.scan()));
    /// # loop {
    /// #     match rows.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
    /// #         Poll::Ready(rows) => break assert_eq!(rows?, 10),
    /// #         Poll::Pending => std::thread::sleep(std::time::Duration::from_millis(1)),
    /// #     }
    /// # }
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn stream(&self) -> Result<BatchStream> {
        // To merge the orders of categories would block.
        self.run("scan", Self::plan, |plan, context| {
            Ok(self.reading(plan, context)?.pipeline(context).into())
        })
    }

    /// How many rows the scan gives. It reads only what the filter needs.
    pub fn count(&self) -> Result<u64> {
        self.run("count", Self::plan, |plan, context| self.count_rows(plan, context))
    }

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
        self.run("take", Self::plan_take, |plan, context| {
            let taken = self.take_rows(rows, plan, context)?;
            let batches = taken.to_batches(self.options.batch_size.unwrap_or(usize::MAX))?;
            Ok(ScanReader::new(taken.schema, batches.into_iter().map(Ok), context.clone()))
        })
    }

    /// [`Self::take`] as one batch. It is an error if the rows do not fit one. Dictionaries get
    /// 32-bit keys if their own overflow.
    pub fn take_batch(&self, rows: &[u64]) -> Result<RecordBatch> {
        let taken =
            self.run("take", Self::plan_take, |plan, context| self.take_rows(rows, plan, context))?;
        taken.into_widened_batch().map_err(|error| {
            let cause = format_args!(
                "these rows do not fit one batch ({error}); `scan().take(…)` gives several"
            );
            Error::new(ErrorKind::Limit, cause)
        })
    }

    /// `count` independent scans of about equal work, which in turn give this scan's rows.
    ///
    /// Each can run on another thread, or through [`Self::serialize`] in another process. Some are
    /// empty if there are too few rows. A scan with both a filter and a limit cannot be divided,
    /// and is the first, whole.
    ///
    /// ```
    /// # let dataset = colfmt::Dataset::open("samples/shards")?;
    /// for share in dataset.scan().split(2)? {
    ///     let message = share.serialize()?;
    ///     assert_eq!(colfmt::Scan::deserialize(&message)?.count()?, 5);
    /// }
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn split(&self, count: usize) -> Result<Vec<Self>> {
        let mut whole = self.numbered()?.into_owned();
        let plan = whole.plan_all_files()?;
        // Every share has this scan's columns, whether or not it has all of the rows.
        let snapshot = self.dataset.snapshot()?;
        if self.options.projection.columns.is_none()
            && !Arc::ptr_eq(snapshot, snapshot.with_labels())
        {
            whole = whole.column_indices(0..plan.schema.fields().len());
        }
        Ok(whole
            .split_rows(plan, count)?
            .into_iter()
            .map(|rows| whole.clone().select_rows(|_| Ok(rows)))
            .collect())
    }

    /// The size and the range of the dataset's column at `position`, in the type that this scan
    /// gives it. Only footers are read.
    pub fn column_profile(&self, position: usize) -> Result<ColumnProfile> {
        Ok(ColumnProfile::new(&self.clone().column_indices([position]).plan()?))
    }

    /// What the latest run of this scan has read and skipped so far. That includes the reads that
    /// opened the dataset's files, unless an earlier run has counted them.
    pub fn metrics(&self) -> Metrics {
        let latest = lock_briefly(&self.state.latest).and_then(|latest| latest.clone());
        latest.map(|context| context.metrics()).unwrap_or_default()
    }

    /// Only the rows that `choose` gives, if they are in any earlier selection too.
    pub(crate) fn select_rows(
        mut self,
        choose: impl FnOnce(&Snapshot) -> Result<Selection>,
    ) -> Self {
        match (self.dataset.snapshot().and_then(|snapshot| choose(snapshot)), &self.options.rows) {
            (Ok(rows), Some(earlier)) => self.options.rows = Some(earlier.intersect(&rows)),
            (Ok(rows), None) => self.options.rows = Some(rows),
            (Err(error), _) => drop(self.mistake.get_or_insert(error)),
        }
        self
    }

    pub(crate) fn options(&self) -> Result<&ScanOptions> {
        self.mistake.clone().map_or(Ok(&self.options), Err)
    }

    /// A plan over as few files as will do.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let options = self.options()?;
        let Some(filter) = options.filter.as_ref().filter(|_| !options.uses_numbers()) else {
            return self.plan_all_files();
        };
        let snapshot = match self.state.snapshot.get() {
            Some(known) => known,
            None => {
                let found = self.dataset.0.files.snapshot_for(filter)?;
                self.state.snapshot.get_or_init(|| found)
            }
        };
        // Another file may have a column that these lack.
        Plan::new(snapshot, options).or_else(|_| self.plan_all_files())
    }

    /// A plan whose rows have the dataset's numbers.
    pub(crate) fn plan_all_files(&self) -> Result<Plan> {
        Plan::new(self.dataset.snapshot()?, self.options()?)
    }

    fn plan_take(&self) -> Result<Plan> {
        let scan = self.numbered()?;
        Plan::for_take(scan.dataset.snapshot()?, scan.options()?)
    }

    fn run<T>(
        &self,
        verb: &str,
        plan: fn(&Self) -> Result<Plan>,
        work: impl FnOnce(Plan, &Arc<ScanContext>) -> Result<T>,
    ) -> Result<T> {
        let files = &self.dataset.0.files;
        self.dataset.run(info_span!("scan", verb, dataset = files.name()), || {
            let plan = plan(self)?;
            let context = plan.context();
            self.dataset.count_opening(&context.traffic.metadata);
            (0..plan.snapshot.unopened_files).for_each(|_| context.pruning.skipped_file());
            if let Some(mut latest) = lock_briefly(&self.state.latest) {
                *latest = Some(context.clone());
            }
            work(plan, &context)
        })
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("dataset", &self.dataset)
            .field("columns", &self.options.projection.columns)
            .field("filter", &self.options.filter)
            .field("limit", &self.options.limit)
            .finish_non_exhaustive()
    }
}
