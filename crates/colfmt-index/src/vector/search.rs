//! A search by vectors, checked against the dataset: which rows go through an index, and which not.

use std::fmt;
use std::sync::Arc;

use colfmt_common::Result;
use colfmt_scan::selection::Selection;
use colfmt_table::open::LazySnapshot;
use colfmt_vector::{ExactSearch, Metric, Neighbor, prepare};

use super::column::VectorColumn;
use super::index::{OpenIndex, choose};
use crate::search::{IndexCache, SearchOptions, threads_for};

/// A filter is narrow if it leaves no more than so many of an index's rows…
const NARROW_ROWS: usize = 1000;
/// …or one in so many. Reading those is about as quick as finding them in the index.
const NARROW_SHARE: usize = 200;

/// The vectors of a search, and where it looks for their neighbours.
#[derive(Clone, Debug)]
pub struct VectorQuery {
    /// The column of vectors.
    pub column: String,
    /// The vectors whose neighbours are wanted.
    pub queries: Vec<Vec<f32>>,
    /// Whether the result tells each row's query.
    pub is_batch: bool,
}

/// It displays as how many rows go through which index.
pub(crate) struct VectorPlan<'a> {
    search: &'a SearchOptions,
    column: VectorColumn,
    metric: Metric,
    dimension: usize,
    /// Prepared for the metric, and end to end.
    queries: Vec<f32>,
    /// An index, and the rows that are searched through it.
    indexed: Option<(Arc<OpenIndex>, Selection)>,
    /// The rows that are all measured.
    rest: Selection,
}

impl<'a> VectorPlan<'a> {
    /// Checks the queries and chooses an index. It has no rows until it is restricted to some.
    pub fn new(
        search: &'a SearchOptions,
        vector: &VectorQuery,
        dataset: &LazySnapshot,
        cache: &IndexCache,
    ) -> Result<Self> {
        let snapshot = dataset.snapshot()?;
        snapshot.check_random_access("a search")?;
        let mut column = VectorColumn::find(snapshot, &vector.column)?;
        let (metric, index) = choose(&column, (dataset, cache), search.metric, !search.is_exact)?;
        column.dimension = column.dimension.or(index.as_ref().and_then(|index| index.dimension()));
        let dimension = column.dimension.or(vector.queries.first().map(Vec::len)).unwrap_or(1);
        let queries = prepare_all(vector, &column, metric, dimension)?;
        let rest = Selection::none(snapshot.rows);
        let indexed = index.map(|index| (index, rest.clone()));
        Ok(Self { search, column, metric, dimension, queries, indexed, rest })
    }

    /// Makes it a search of the `matching` rows, through the index unless they are few.
    pub fn restrict(&mut self, matching: &Selection) {
        self.indexed = self.indexed.take().and_then(|(index, _)| {
            let rows = matching.intersect(index.rows());
            let all = index.rows().count();
            let is_narrow =
                rows.count() < all && rows.count() <= NARROW_ROWS.max(all / NARROW_SHARE);
            (!is_narrow && self.search.depth() < rows.count()).then_some((index, rows))
        });
        self.rest = match &self.indexed {
            Some((index, _)) => matching.intersect(&index.rows().complement()),
            None => matching.clone(),
        };
    }

    /// For each query, the nearest rows.
    pub fn nearest(self, threads: usize) -> Result<Vec<Vec<Neighbor>>> {
        let Self { search, column, metric, dimension, ref queries, .. } = self;
        let k = search.depth();
        let mut exact = ExactSearch::new(metric, dimension, queries, k);
        if !queries.is_empty() {
            column.measure(&self.rest, &mut exact, threads_for(self.rest.count(), threads))?;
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
        Ok((0..queries.len() / dimension).map(|query| exact.nearest(query)).collect())
    }
}

impl fmt::Display for VectorPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by {}: ", self.metric)?;
        if let Some((index, rows)) = &self.indexed {
            write!(f, "{} rows through the index {}, and ", rows.count(), index.name())?;
        }
        write!(f, "{} rows exactly", self.rest.count())
    }
}

fn prepare_all(
    vector: &VectorQuery,
    column: &VectorColumn,
    metric: Metric,
    dimension: usize,
) -> Result<Vec<f32>> {
    let mut prepared = Vec::new();
    for (number, query) in vector.queries.iter().enumerate() {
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
        let which = if vector.is_batch { format!("query {number}") } else { "the query".into() };
        return Err(column.refuse(format_args!("{which} {fault}")));
    }
    Ok(prepared)
}
