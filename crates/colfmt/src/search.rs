//! The rows that are nearest to a vector, that match some words best, or both.

use std::fmt;
use std::time::SystemTime;

use arrow_array::RecordBatch;
use colfmt_common::threads::unblock;
#[cfg(feature = "full-text")]
use colfmt_index::TextQuery;
#[cfg(feature = "full-text")]
pub use colfmt_index::{Match, Tokenizer};
use colfmt_index::{SearchOptions, SearchPlan, VectorQuery};
use colfmt_scan::plan::Columns;
pub use colfmt_vector::Metric;
use tracing::info_span;

use crate::filter::SelectItem;
use crate::{Dataset, Filter, Result};

/// A search for the best rows of a [`Dataset`]. It reads nothing until it is run.
///
/// It goes through the column's index where there is one, and reads all other rows one by one.
/// Either way, the distances and scores that it gives are exact.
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
        let queries = vec![query.to_vec()];
        self.search_for(Some(VectorQuery { column: column.into(), queries, is_batch: false }))
    }

    /// [`Self::search`] for several queries, which share the reading. Their rows come query after
    /// query, with one more column, `query_index`.
    pub fn search_batch(
        &self,
        column: &str,
        queries: impl IntoIterator<Item = impl AsRef<[f32]>>,
    ) -> Search {
        let queries = queries.into_iter().map(|query| query.as_ref().to_vec()).collect();
        self.search_for(Some(VectorQuery { column: column.into(), queries, is_batch: true }))
    }

    fn search_for(&self, vector: Option<VectorQuery>) -> Search {
        let options = SearchOptions { vector, k: 10, ..SearchOptions::default() };
        Search { dataset: self.clone(), options }
    }
}

#[cfg(feature = "full-text")]
impl Dataset {
    /// A search for the rows whose text in `column` matches the words of `query` best, by BM25.
    ///
    /// The column holds strings, or lists of them. No character of the query is an operator.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use colfmt::arrow_array::{cast::AsArray, *};
    /// # let texts = StringArray::from(vec!["A glacier calves.", "Rivers feed glaciers.", "A river."]);
    /// # let rows = RecordBatch::try_from_iter([("text", Arc::new(texts) as ArrayRef)])?;
    /// # let rows = RecordBatchIterator::new([Ok(rows.clone())], rows.schema());
    /// # let folder = tempfile::tempdir()?;
    /// # let dataset = colfmt::Table::create(folder.path(), rows)?.dataset()?;
    /// use colfmt::search::Match;
    ///
    /// let rows = dataset.search_text("text", "glacier river").matching(Match::All).run()?;
    /// assert_eq!(rows["text"].as_string::<i32>().value(0), "Rivers feed glaciers.");
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn search_text(&self, column: &str, query: &str) -> Search {
        self.search_for(None).with_text(column, query)
    }

    /// [`Self::search`] and [`Self::search_text`] at once, each given as a column and a query.
    /// Their rankings are fused by reciprocal rank.
    pub fn search_hybrid(&self, vector: (&str, &[f32]), text: (&str, &str)) -> Search {
        self.search(vector.0, vector.1).with_text(text.0, text.1)
    }
}

/// The settings of a search by text.
#[cfg(feature = "full-text")]
impl Search {
    fn with_text(mut self, column: &str, query: &str) -> Self {
        self.options.text = Some(TextQuery { column: column.into(), text: query.into() });
        self
    }

    /// Looks for the words in this column too. A row has the score of its best column.
    pub fn also_in(mut self, column: impl Into<String>) -> Self {
        self.options.more_text_columns.push(column.into());
        self
    }

    /// Which of the words a row must have; by default, any.
    pub fn matching(mut self, words: Match) -> Self {
        self.options.matching = Some(words);
        self
    }

    /// By default that of the column's index, or else one for English words. An index serves only
    /// its own tokenizer.
    pub fn tokenizer(mut self, tokenizer: Tokenizer) -> Self {
        self.options.tokenizer = Some(tokenizer);
        self
    }

    /// The vector's share in a hybrid search, from 0 to 1; by default 0.5.
    pub fn weight(mut self, share: f32) -> Self {
        self.options.weight = Some(share);
        self
    }

    /// How many rows of each ranking a hybrid search fuses; by default `2 * k + 60`.
    pub fn candidates(mut self, rows: usize) -> Self {
        self.options.candidates = Some(rows);
        self
    }
}

impl Search {
    /// How many rows to find for each query; by default 10.
    pub fn k(mut self, rows: usize) -> Self {
        self.options.k = rows;
        self
    }

    /// Only these columns before the distance or score, named as for
    /// [`Scan::columns`](crate::Scan::columns). By default, all but blobs.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.columns = Some(Columns::Named(names.into_iter().map(Into::into).collect()));
        self
    }

    /// Computed columns in place of those, as for [`Scan::select`](crate::Scan::select).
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

    /// Whether to read every row, even those that an index covers.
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

    /// The rows, best first, with one more column: `_distance` from a vector, `_score` for text,
    /// or `_relevance_score` for both. Rows that are equally good keep their order. Nulls, and
    /// vectors with a NaN, are passed over.
    pub fn run(&self) -> Result<RecordBatch> {
        #[cfg(feature = "flight")]
        if let Some(table) = &self.dataset.0.served {
            return table.search(&self.options, self.dataset.snapshot()?);
        }
        self.with_plan(|plan| plan.run())
    }

    /// [`Self::run`] for an async caller, on any executor.
    pub fn run_async(&self) -> impl Future<Output = Result<RecordBatch>> + Send + use<> {
        let search = self.clone();
        unblock(move || search.run())
    }

    /// Says how many rows would be searched through which index, and how many without one.
    pub fn explain(&self) -> Result<String> {
        if self.dataset.is_served() {
            return Ok("the server searches, and chooses the indexes".to_owned());
        }
        self.with_plan(|plan| Ok(plan.to_string()))
    }

    /// That of the vectors, or else of the text.
    fn column(&self) -> Option<&str> {
        let text = self.options.text.as_ref().map(|text| text.column.as_str());
        self.options.vector.as_ref().map(|vector| vector.column.as_str()).or(text)
    }

    fn with_plan<T>(&self, work: impl FnOnce(SearchPlan) -> Result<T>) -> Result<T> {
        let state = &self.dataset.0;
        let span = info_span!("search", dataset = state.files.name(), column = self.column());
        self.dataset
            .run(span, || work(SearchPlan::new(&self.options, &state.files, &state.indexes)?))
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search")
            .field("dataset", &self.dataset)
            .field("column", &self.column())
            .field("k", &self.options.k)
            .finish_non_exhaustive()
    }
}
