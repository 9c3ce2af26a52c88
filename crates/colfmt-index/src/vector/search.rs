//! A search's settings, checked against the dataset: which rows go through an index, and which not.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, UInt32Array};
use arrow_schema::Field;
use colfmt_common::metadata;
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, Result};
use colfmt_expr::Filter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::open::LazySnapshot;
use colfmt_vector::{ExactSearch, Metric, Neighbor, SearchParams, prepare};

use super::column::VectorColumn;
use super::index::{IndexCache, OpenIndex, choose};

const DISTANCE: &str = "_distance";
const QUERY_INDEX: &str = "query_index";

/// A filter is narrow if it leaves no more than so many of an index's rows…
const NARROW_ROWS: usize = 1000;
/// …or one in so many. Reading those is about as quick as finding them in the index.
const NARROW_SHARE: usize = 200;
/// Fewer rows than this are read before another thread has started.
const THREAD_WORTHY_ROWS: usize = 1000;

/// What a search looks for, and how hard.
#[derive(Clone, Default)]
pub struct SearchOptions {
    /// The column of vectors.
    pub column: String,
    /// The vectors whose neighbours are wanted.
    pub queries: Vec<Vec<f32>>,
    /// Whether the result tells each row's query.
    pub is_batch: bool,
    /// How many rows to find for each query.
    pub k: usize,
    /// The columns of the result; by default, all.
    pub columns: Option<Columns>,
    /// What the rows must match.
    pub filter: Option<Filter>,
    /// By default, that of the column's index.
    pub metric: Option<Metric>,
    /// Whether to do without an index.
    pub is_exact: bool,
    /// How far to go through an index.
    pub params: SearchParams,
    /// How many threads work at once.
    pub threads: Option<usize>,
}

/// A search that is ready to run. It displays as how many rows go through which index.
pub struct SearchPlan<'a> {
    search: &'a SearchOptions,
    column: VectorColumn,
    output: Plan,
    metric: Metric,
    dimension: usize,
    /// Prepared for the metric, and end to end.
    queries: Vec<f32>,
    /// An index, and the rows that are searched through it.
    indexed: Option<(Arc<OpenIndex>, Selection)>,
    /// The rows that are all measured.
    rest: Selection,
}

impl<'a> SearchPlan<'a> {
    /// Checks the settings, applies the filter and chooses an index.
    pub fn new(
        search: &'a SearchOptions,
        dataset: &LazySnapshot,
        cache: &IndexCache,
    ) -> Result<Self> {
        let snapshot = dataset.snapshot()?;
        snapshot.check_random_access("a search")?;
        let params = search.params;
        let counts = [Some(search.k), params.probes, params.refine, params.ef, search.threads];
        if counts.contains(&Some(0)) {
            return Err(Error::invalid("k, probes, refine, ef and threads must be at least 1"));
        }
        let column = VectorColumn::find(snapshot, &search.column)?;
        let output = output(search, snapshot)?;
        let (metric, index) = choose(&column, (dataset, cache), search.metric, !search.is_exact)?;
        let dimension = column.dimension.or(search.queries.first().map(Vec::len)).unwrap_or(1);
        let queries = prepare_all(search, &column, metric, dimension)?;

        let filter = search.filter.clone();
        let options = ScanOptions { filter, threads: search.threads, ..ScanOptions::default() };
        let matching = Plan::new(snapshot, &options)?;
        let mut rest = matching.matching_rows(&matching.context())?;
        let indexed = index.and_then(|index| {
            let rows = rest.intersect(index.rows());
            let all = index.rows().count();
            let is_narrow =
                rows.count() < all && rows.count() <= NARROW_ROWS.max(all / NARROW_SHARE);
            (!is_narrow && search.k < rows.count()).then_some((index, rows))
        });
        if let Some((index, _)) = &indexed {
            rest = rest.intersect(&index.rows().complement());
        }
        Ok(Self { search, column, output, metric, dimension, queries, indexed, rest })
    }

    /// The nearest rows, with their distances.
    pub fn run(self) -> Result<RecordBatch> {
        let Self { search, column, metric, dimension, ref queries, .. } = self;
        let k = search.k;
        let threads = search.threads.unwrap_or_else(default_threads);
        let threads_for = |rows: usize| if rows < THREAD_WORTHY_ROWS { 1 } else { threads };
        let mut exact = ExactSearch::new(metric, dimension, queries, k);
        if !queries.is_empty() {
            column.measure(&self.rest, &mut exact, threads_for(self.rest.count()))?;
        }
        if let Some((index, rows)) = &self.indexed {
            let found = index.search(&column, queries, rows, (k, search.params), threads)?;
            for (number, (query, mut found)) in queries.chunks(dimension).zip(found).enumerate() {
                // A graph may have rows that no link leads to.
                if found.len() < k {
                    let mut all = ExactSearch::new(metric, dimension, query, k);
                    column.measure(rows, &mut all, threads)?;
                    found = all.nearest(0);
                }
                exact.merge(number, &found);
            }
        }
        let found: Vec<_> = (0..search.queries.len()).map(|query| exact.nearest(query)).collect();
        let rows: Vec<u64> = found.iter().flatten().map(|neighbor| neighbor.row).collect();
        let context = ScanContext::new(Some(threads_for(rows.len())));
        let rows = self.output.take(&rows, &context)?.into_widened_batch()?;
        with_distances(&rows, &found, search.is_batch)
    }
}

impl fmt::Display for SearchPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by {}: ", self.metric)?;
        if let Some((index, rows)) = &self.indexed {
            write!(f, "{} rows through the index {}, and ", rows.count(), index.name())?;
        }
        write!(f, "{} rows exactly", self.rest.count())
    }
}

/// The scan for the columns that the dataset gives the outcome.
fn output(search: &SearchOptions, snapshot: &Arc<Snapshot>) -> Result<Plan> {
    let mut options = ScanOptions::default();
    let is_added = |name: &str| name == DISTANCE || search.is_batch && name == QUERY_INDEX;
    options.projection.columns = search.columns.clone();
    if let Some(Columns::Named(names)) = &mut options.projection.columns {
        names.retain(|name| !is_added(name) || snapshot.schema.index_of(name).is_ok());
    }
    let plan = Plan::for_take(snapshot, &options)?;
    match plan.schema.fields().iter().find(|field| is_added(field.name())) {
        Some(clash) => Err(Error::invalid(format_args!(
            "a search adds the column {}, which the dataset has too; choose columns without it",
            clash.name()
        ))),
        None => Ok(plan),
    }
}

fn prepare_all(
    search: &SearchOptions,
    column: &VectorColumn,
    metric: Metric,
    dimension: usize,
) -> Result<Vec<f32>> {
    let mut prepared = Vec::new();
    for (number, query) in search.queries.iter().enumerate() {
        let start = prepared.len();
        prepared.extend(query);
        let fault = if query.is_empty() {
            "is empty".into()
        } else if query.len() != dimension {
            let others =
                if column.dimension.is_some() { "the vectors have" } else { "query 0 has" };
            format!("has {} values, but {others} {dimension}", query.len())
        } else if let Some(at) = query.iter().position(|value| !value.is_finite()) {
            format!("has {} at position {at}", query[at])
        } else if prepare(metric, &mut prepared[start..]) {
            continue;
        } else if query.iter().all(|value| value.abs() < 1.0) {
            "has no length, and so no cosine with any vector".into()
        } else {
            "is too long for its distances to fit a 32-bit float".into()
        };
        let which = if search.is_batch { format!("query {number}") } else { "the query".into() };
        return Err(column.refuse(format_args!("{which} {fault}")));
    }
    Ok(prepared)
}

fn with_distances(
    rows: &RecordBatch,
    found: &[Vec<Neighbor>],
    is_batch: bool,
) -> Result<RecordBatch> {
    let mut fields = rows.schema_ref().fields().to_vec();
    let mut columns = rows.columns().to_vec();
    let mut add = |name, values: ArrayRef| {
        fields.push(Field::new(name, values.data_type().clone(), false).into());
        columns.push(values);
    };
    let distances: Vec<f32> = found.iter().flatten().map(|neighbor| neighbor.distance).collect();
    add(DISTANCE, Arc::new(Float32Array::from(distances)));
    if is_batch {
        let numbers = found.iter().zip(0..).flat_map(|(found, number)| vec![number; found.len()]);
        add(QUERY_INDEX, Arc::new(UInt32Array::from(numbers.collect::<Vec<u32>>())));
    }
    let schema = metadata::with_fields(rows.schema_ref(), fields);
    Ok(RecordBatch::try_new(schema.into(), columns)?)
}
