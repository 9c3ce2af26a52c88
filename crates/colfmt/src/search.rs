//! The rows whose vectors are nearest to a query.

use std::fmt;
use std::time::SystemTime;

use arrow_array::RecordBatch;
use colfmt_common::threads::unblock;
use colfmt_index::{SearchOptions, SearchPlan};
use colfmt_scan::plan::Columns;
pub use colfmt_vector::Metric;
use tracing::info_span;

use crate::filter::SelectItem;
use crate::{Dataset, Filter, Result};

/// A search for the nearest rows of a [`Dataset`]. It reads nothing until it is run.
///
/// It goes through the column's index where there is one, and measures all other rows one by one.
/// Either way, the distances that it gives are exact.
///
/// ```
/// # use std::sync::Arc;
/// # use colfmt::arrow_array::{cast::AsArray, types::Float32Type, *};
/// # let points = (0..100).map(|x| Some([Some(x as f32), Some(0.0)]));
/// # let points = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(points, 2);
/// # let ids = Arc::new(Int32Array::from_iter_values(0..100)) as ArrayRef;
/// # let rows = RecordBatch::try_from_iter([("id", ids), ("point", Arc::new(points))])?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("points.parquet");
/// # let mut writer = colfmt::Writer::create(&path, rows.schema(), Default::default())?;
/// # writer.write(&rows)?;
/// # writer.finish()?;
/// use colfmt::{Dataset, col};
///
/// let dataset = Dataset::open(&path)?; // Row `id` has the point (id, 0).
/// let rows = dataset.search("point", &[7.0, 0.0]).k(2).filter(col("id").gt(8)).run()?;
/// assert_eq!(rows["_distance"].as_primitive::<Float32Type>().values(), &[4.0, 9.0]);
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Search {
    dataset: Dataset,
    options: SearchOptions,
}

impl Dataset {
    /// A search for the rows whose vectors in `column` are nearest to `query`.
    ///
    /// The column holds lists of floats of any width, and `a.b` names a field of a struct.
    pub fn search(&self, column: &str, query: &[f32]) -> Search {
        let mut search = self.search_batch(column, [query]);
        search.options.is_batch = false;
        search
    }

    /// [`Self::search`] for several queries, which share the reading. Their rows come query after
    /// query, with one more column, `query_index`.
    pub fn search_batch(
        &self,
        column: &str,
        queries: impl IntoIterator<Item = impl AsRef<[f32]>>,
    ) -> Search {
        let options = SearchOptions {
            column: column.into(),
            queries: queries.into_iter().map(|query| query.as_ref().to_vec()).collect(),
            is_batch: true,
            k: 10,
            ..SearchOptions::default()
        };
        Search { dataset: self.clone(), options }
    }
}

impl Search {
    /// How many rows to find for each query; by default 10.
    pub fn k(mut self, rows: usize) -> Self {
        self.options.k = rows;
        self
    }

    /// Only these columns before `_distance`, named as for [`Scan::columns`](crate::Scan::columns).
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.columns = Some(Columns::Named(names.into_iter().map(Into::into).collect()));
        self
    }

    /// Computed columns before `_distance`, as for [`Scan::select`](crate::Scan::select).
    pub fn select(mut self, columns: impl IntoIterator<Item = impl Into<SelectItem>>) -> Self {
        let now = SystemTime::now();
        self.options.columns = Some(Columns::Selected(
            columns.into_iter().map(|item| item.into().at_time(now)).collect(),
        ));
        self
    }

    /// Only among the rows that match this, and any earlier filter. It applies before the search,
    /// so k rows come back whenever k match.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.options.filter = self.options.filter.into_iter().chain([filter]).reduce(Filter::and);
        self
    }

    /// By default that of the index that the column has or last had, or else L2. An index serves
    /// only its own metric.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.options.metric = Some(metric);
        self
    }

    /// Whether to measure every row, even those that an index covers.
    pub fn exact(mut self, is_exact: bool) -> Self {
        self.options.is_exact = is_exact;
        self
    }

    /// How many of an index's partitions to search, or more if those have too few rows. By
    /// default the search goes on until further ones stop giving nearer rows.
    pub fn probes(mut self, partitions: usize) -> Self {
        self.options.params.probes = Some(partitions);
        self
    }

    /// Reads and measures `factor` times k of the rows that an index finds. By default the search
    /// goes on until further ones stop being nearer.
    pub fn refine(mut self, factor: usize) -> Self {
        self.options.params.refine = Some(factor);
        self
    }

    /// How many nodes a walk through an HNSW graph keeps in view; at least k. By default the walk
    /// goes on until it stops finding nearer rows.
    pub fn ef(mut self, nodes: usize) -> Self {
        self.options.params.ef = Some(nodes);
        self
    }

    /// How many threads work at once; by default, one for each core.
    pub fn threads(mut self, count: usize) -> Self {
        self.options.threads = Some(count);
        self
    }

    /// The rows, nearest first, with their distances as a last column, `_distance`. Rows that are
    /// equally near keep their order. A null vector, or one with a NaN, is passed over.
    pub fn run(&self) -> Result<RecordBatch> {
        self.with_plan(|plan| plan.run())
    }

    /// [`Self::run`] for an async caller, on any executor.
    pub fn run_async(&self) -> impl Future<Output = Result<RecordBatch>> + Send + use<> {
        let search = self.clone();
        unblock(move || search.run())
    }

    /// Says how many rows would be searched through which index, and how many exactly.
    pub fn explain(&self) -> Result<String> {
        self.with_plan(|plan| Ok(plan.to_string()))
    }

    fn with_plan<T>(&self, work: impl FnOnce(SearchPlan) -> Result<T>) -> Result<T> {
        let state = &self.dataset.0;
        let span = info_span!("search", dataset = state.files.name(), column = self.options.column);
        self.dataset
            .run(span, || work(SearchPlan::new(&self.options, &state.files, &state.indexes)?))
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search")
            .field("dataset", &self.dataset)
            .field("column", &self.options.column)
            .field("queries", &self.options.queries.len())
            .field("k", &self.options.k)
            .finish_non_exhaustive()
    }
}
