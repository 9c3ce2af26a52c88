//! A search by a vector, by words or by both: its settings, its filter and its result.

mod fusion;
mod output;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Float32Array, RecordBatch, UInt32Array};
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, Result};
use colfmt_expr::Filter;
use colfmt_io::cache::Cache;
use colfmt_scan::compose::ROW_NUMBER;
use colfmt_scan::context::ScanContext;
use colfmt_scan::plan::{Columns, Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::open::LazySnapshot;
use colfmt_vector::{Metric, SearchParams};

use self::output::Output;
use crate::text::{Match, TextIndexes, TextPlan, TextQuery, Tokenizer};
use crate::vector::{VectorIndexes, VectorPlan, VectorQuery};

/// Fewer rows than this are read before another thread has started.
const THREAD_WORTHY_ROWS: usize = 1000;

/// What a dataset keeps of its indexes.
pub struct IndexCache {
    pub(crate) contents: Arc<Cache>,
    pub(crate) vector: VectorIndexes,
    pub(crate) text: TextIndexes,
}

impl IndexCache {
    /// A cache that keeps at most so many `bytes` of partitions, vectors and posting lists; by
    /// default 4 GiB.
    pub fn new(bytes: Option<usize>) -> Self {
        let contents = Arc::new(Cache::new(bytes.unwrap_or(u32::MAX as usize)));
        Self { contents, vector: VectorIndexes::default(), text: TextIndexes::default() }
    }
}

/// What a search looks for, and how hard.
#[derive(Clone, Default)]
pub struct SearchOptions {
    /// The vectors whose neighbours are wanted.
    pub vector: Option<VectorQuery>,
    /// The words that are wanted.
    pub text: Option<TextQuery>,
    /// How many rows to find for each query.
    pub k: usize,
    /// The columns of the result; by default, all but blobs.
    pub columns: Option<Columns>,
    /// What the rows must match.
    pub filter: Option<Filter>,
    /// Whether to do without indexes.
    pub is_exact: bool,
    /// How many threads work at once.
    pub threads: Option<usize>,
    /// By default, that of the column's index.
    pub metric: Option<Metric>,
    /// How far to go through a vector index.
    pub params: SearchParams,
    /// Where else to look for the words. A row has the score of its best column.
    pub more_text_columns: Vec<String>,
    /// Which of the words a row must have.
    pub matching: Option<Match>,
    /// By default, that of the column's index.
    pub tokenizer: Option<Tokenizer>,
    /// The share of the vector's ranking in a hybrid one.
    pub weight: Option<f32>,
    /// How many rows of each ranking are fused.
    pub candidates: Option<usize>,
}

impl SearchOptions {
    /// Fails if the settings are out of range, or do not fit the kind of search.
    pub fn check(&self) -> Result<()> {
        let SearchParams { probes, refine, ef, .. } = self.params;
        let has_text_settings = self.matching.is_some()
            || self.tokenizer.is_some()
            || !self.more_text_columns.is_empty();
        let fault = if [Some(self.k), probes, refine, ef, self.threads].contains(&Some(0)) {
            "k, probes, refine, ef and threads must be at least 1"
        } else if self.vector.is_none()
            && (self.metric.is_some() || probes.or(refine).or(ef).is_some())
        {
            "metric, probes, refine and ef are for a search by a vector"
        } else if self.text.is_none() && has_text_settings {
            "match, tokenizer and more columns are for a search by text"
        } else if !self.is_hybrid() && (self.weight.is_some() || self.candidates.is_some()) {
            "weight and candidates are for a search by both a vector and text"
        } else if self.weight.is_some_and(|weight| !(0.0..=1.0).contains(&weight)) {
            "weight must be from 0 to 1"
        } else if self.candidates.is_some_and(|count| count < self.k) {
            "candidates must be at least k"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }

    fn is_hybrid(&self) -> bool {
        self.vector.is_some() && self.text.is_some()
    }

    /// How many rows each ranking has.
    pub(crate) fn depth(&self) -> usize {
        let usual = if self.is_hybrid() { fusion::default_candidates(self.k) } else { self.k };
        self.candidates.unwrap_or(usual)
    }

    /// The columns that the search adds.
    fn added_columns(&self) -> &'static [&'static str] {
        match &self.vector {
            None => &["_score"],
            Some(_) if self.is_hybrid() => &["_relevance_score"],
            Some(vector) if vector.is_batch => &["_distance", "query_index"],
            Some(_) => &["_distance"],
        }
    }
}

/// A row of the dataset, and how good it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hit {
    pub row: u64,
    pub score: f32,
}

impl Hit {
    /// The highest score first, and equal ones in the order of their rows.
    pub fn by_rank(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(self.row.cmp(&other.row))
    }
}

/// A search that is ready to run. It displays as how many rows go through which index.
pub struct SearchPlan<'a> {
    search: &'a SearchOptions,
    output: Output,
    /// Those that match the filter.
    rows: Selection,
    /// That of the filter, if there is one.
    filtering: Option<Arc<ScanContext>>,
    vector: Option<VectorPlan<'a>>,
    text: Option<TextPlan>,
}

impl<'a> SearchPlan<'a> {
    /// Checks the settings, applies the filter and chooses the indexes.
    pub fn new(
        search: &'a SearchOptions,
        dataset: &LazySnapshot,
        cache: &IndexCache,
    ) -> Result<Self> {
        search.check()?;
        let text = search.text.as_ref().map(|words| TextPlan::new(search, words, dataset, cache));
        let text = text.transpose()?;
        let vector = search.vector.as_ref().map(|it| VectorPlan::new(search, it, dataset, cache));
        let mut vector = vector.transpose()?;
        let output = Output::new(search.columns.clone(), search.added_columns(), dataset)?;
        let snapshot = dataset.snapshot()?;
        let filtering = search.filter.as_ref().map(|_| ScanContext::new(search.threads));
        let rows = match &filtering {
            Some(context) => matching_rows(search, snapshot, context)?,
            None => Selection::all(snapshot.rows),
        };
        vector.iter_mut().for_each(|vector| vector.restrict(&rows));
        Ok(Self { search, output, rows, filtering, vector, text })
    }

    /// The best rows, with their distances or scores.
    pub fn run(self) -> Result<RecordBatch> {
        let search = self.search;
        let threads = search.threads.unwrap_or_else(default_threads);
        let nearest = self.vector.map(|vector| vector.nearest(threads)).transpose()?;
        let best = self.text.map(|text| text.best(&self.rows, search.depth(), threads));
        let Some(mut hits) = best.transpose()? else {
            let nearest = nearest.unwrap_or_default();
            let all = || nearest.iter().flatten();
            let distances = Float32Array::from_iter_values(all().map(|it| it.distance));
            let queries = nearest.iter().zip(0..).flat_map(|(its, query)| vec![query; its.len()]);
            let added: [ArrayRef; 2] =
                [Arc::new(distances), Arc::new(UInt32Array::from_iter_values(queries))];
            return self.output.read(&all().map(|it| it.row).collect::<Vec<_>>(), added, threads);
        };
        if let Some(nearest) = nearest {
            let by_vector = nearest.iter().flatten().map(|it| it.row);
            hits = fusion::fuse(by_vector, hits.iter().map(|it| it.row), search.weight);
            hits.truncate(search.k);
        }
        let scores = Arc::new(Float32Array::from_iter_values(hits.iter().map(|it| it.score)));
        let rows: Vec<_> = hits.iter().map(|it| it.row).collect();
        self.output.read(&rows, [scores as ArrayRef], threads)
    }
}

impl fmt::Display for SearchPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::from_iter(self.vector.iter().map(ToString::to_string));
        parts.extend(self.text.iter().map(ToString::to_string));
        if let Some(context) = &self.filtering {
            parts.extend(context.metrics().index_lines());
        }
        f.write_str(&parts.join("; "))
    }
}

/// How many of `threads` it is worth reading so many `rows` with.
pub(crate) fn threads_for(rows: usize, threads: usize) -> usize {
    if rows < THREAD_WORTHY_ROWS { 1 } else { threads }
}

fn matching_rows(
    search: &SearchOptions,
    snapshot: &Arc<Snapshot>,
    context: &Arc<ScanContext>,
) -> Result<Selection> {
    let mut options = ScanOptions { filter: search.filter.clone(), ..ScanOptions::default() };
    if snapshot.source.is_none() || snapshot.schema.index_of(ROW_NUMBER).is_ok() {
        let plan = Plan::new(snapshot, &options)?;
        return plan.matching_rows(context);
    }
    // The rows of CSV and the like are numbered only as they are read.
    options.projection.columns = Some(Columns::Named(vec![ROW_NUMBER.into()]));
    let mut rows = Vec::new();
    for batch in Plan::new(snapshot, &options)?.pipeline(context) {
        let numbers = batch?.column(0).as_primitive::<Int64Type>().values().clone();
        rows.extend(numbers.iter().map(|&row| row as usize));
    }
    Ok(Selection::from_rows(snapshot.rows, rows))
}
