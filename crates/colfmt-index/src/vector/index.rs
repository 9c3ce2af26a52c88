//! The vector indexes of an open table: which serves a search, and that search.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, OnceLock};

use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::cache::Cache;
use colfmt_scan::selection::Selection;
use colfmt_table::format::Table;
use colfmt_table::open::LazySnapshot;
use colfmt_table::versioned::TableVersion;
use colfmt_vector::{IndexSearch, Metric, Neighbor, SearchParams};

use super::column::VectorColumn;
use super::segment::Segment;
use crate::listing::{self, ListedIndex};
use crate::options::Family;
use crate::search::IndexCache;

/// The most queries that go through an index together.
const GROUP_QUERIES: usize = 1024;

/// The indexes of a dataset's table, as far as searches by vectors have opened them.
pub(crate) type VectorIndexes = OnceLock<Vec<(ListedIndex, OpenCell)>>;

/// `None` is for an index whose files turn out to be of a version that colfmt does not read.
type OpenCell = OnceLock<Option<Arc<OpenIndex>>>;

/// The metric of a search, and if an index `is_wanted`, the one that can serve most rows.
pub(crate) fn choose(
    column: &VectorColumn,
    (dataset, cache): (&LazySnapshot, &IndexCache),
    asked: Option<Metric>,
    is_wanted: bool,
) -> Result<(Metric, Option<Arc<OpenIndex>>)> {
    let tables = || dataset.tables().iter().filter_map(Table::lance);
    let or_own = |known: Option<Metric>| {
        known.map_or_else(|| metric_of(column, tables()), |it| Ok(Some(it)))
    };
    let Some(Table::Lance(version)) = dataset.only_table() else {
        return Ok((or_own(asked)?.unwrap_or_default(), None));
    };
    // Nothing is read while a cell is being filled: a child process could wait for that for good.
    let known = match cache.vector.get() {
        Some(known) => known,
        None => {
            let indexes = ListedIndex::all(version)?.into_iter();
            cache.vector.get_or_init(|| indexes.map(|listed| (listed, OnceLock::new())).collect())
        }
    };
    let own = known.iter().filter(|(listed, _)| listed.path == column.path);
    let metric = or_own(asked.or_else(|| own.clone().find_map(|(listed, _)| listed.metric)))?;
    let serves = |listed: &ListedIndex| {
        is_wanted && listed.is_usable(Family::Vector) && listed.metric == metric
    };
    let serving = own.filter(|(listed, _)| serves(listed));
    let index = match serving.min_by_key(|(listed, _)| Reverse(listed.rows())) {
        None => None,
        Some((_, open)) if let Some(index) = open.get() => index.clone(),
        Some((listed, open)) => {
            let index = match OpenIndex::new(listed, column, &cache.contents) {
                // Only its files tell that they are of a version that colfmt does not read.
                Err(error) if error.kind() == ErrorKind::Unsupported => None,
                index => Some(Arc::new(index?)),
            };
            open.get_or_init(|| index).clone()
        }
    };
    Ok((metric.unwrap_or_default(), index))
}

/// That of the column's index, or of the last that it had, in the tables where it has had one.
pub(crate) fn metric_of<'a>(
    column: &VectorColumn,
    tables: impl Iterator<Item = &'a TableVersion>,
) -> Result<Option<Metric>> {
    let mut metrics = tables.filter_map(|table| table.metric(&column.path)?.parse().ok());
    let first = metrics.next();
    match first.zip(metrics.find(|&other| Some(other) != first)) {
        Some((first, other)) => Err(column.refuse(format_args!(
            "one table searches it by {first}, and another by {other}; give a metric"
        ))),
        None => Ok(first),
    }
}

/// An index whose models have been read. Its partitions are read as they are needed.
pub(crate) struct OpenIndex {
    name: String,
    /// The largest first.
    segments: Vec<Segment>,
    rows: Selection,
    search_margin: f32,
}

impl OpenIndex {
    pub fn new(listed: &ListedIndex, column: &VectorColumn, cache: &Arc<Cache>) -> Result<Self> {
        let live = listed.segments.iter().filter(|segment| segment.rows > 0);
        let segments = live.map(|segment| Segment::open(listed, segment, column, cache));
        let segments: Vec<_> = segments.collect::<Result<_>>()?;
        if let Some([_, odd]) =
            segments.array_windows().find(|[a, b]| a.model.dimension() != b.model.dimension())
        {
            let cause = "its vectors are not as long as those of the index's other segments";
            return Err(Error::corrupt(cause).with_file(odd.name()));
        }
        Ok(Self {
            name: listed.name.clone(),
            segments,
            rows: listing::rows_of(&column.snapshot, &listed.fragments()),
            search_margin: listed.search_margin,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length of its vectors.
    pub fn dimension(&self) -> Option<usize> {
        self.segments.first().map(|segment| segment.model.dimension())
    }

    /// The rows of the dataset that it covers.
    pub fn rows(&self) -> &Selection {
        &self.rows
    }

    /// For each of the prepared `queries`, about the `k` nearest of `rows`, which it covers.
    pub fn search(
        &self,
        column: &VectorColumn,
        queries: &[f32],
        rows: &Selection,
        (k, params): (usize, SearchParams),
        threads: usize,
    ) -> Result<Vec<Vec<Neighbor>>> {
        let dimension = column.dimension.unwrap_or(1);
        let group = (queries.len() / dimension).div_ceil(threads).clamp(1, GROUP_QUERIES);
        let groups = queries.chunks(group * dimension).collect();
        let params = SearchParams { search_margin: self.search_margin, ..params };
        self.with_search(column, rows, k, params, |search| {
            Ok(map_parallel(groups, threads, |queries| search.run(queries, &[]))?.concat())
        })
    }

    pub fn with_search<T>(
        &self,
        column: &VectorColumn,
        rows: &Selection,
        k: usize,
        params: SearchParams,
        run: impl FnOnce(&IndexSearch<Error>) -> T,
    ) -> T {
        let mask = (rows.count() < self.rows.count()).then(|| rows.to_mask());
        let allowed = mask.map(|mask| move |row: u64| mask.value(row as usize));
        let loading = Mutex::new(());
        run(&IndexSearch {
            models: &self.segments.iter().map(|segment| &segment.model).collect::<Vec<_>>(),
            load: &|segment, numbers| self.segments[segment].partitions(numbers, &loading),
            measure: &|all| self.segments[0].measure(column, all),
            allowed: allowed.as_ref().map(|allowed| allowed as _),
            k,
            params,
        })
    }
}
