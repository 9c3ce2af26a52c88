//! Vector search, and the settings of its indexes.

use colfmt::Search;
use colfmt::search::Metric;
use colfmt::table::{IndexInfo, IndexType};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{choose, set};
use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::signals;
use crate::sql::{Columns, Expression, select_items};

#[derive(FromPyObject)]
enum Queries {
    One(Vec<f32>),
    Batch(Vec<Vec<f32>>),
}

impl Queries {
    fn of(query: &Bound<'_, PyAny>) -> PyResult<Self> {
        // The usual NumPy arrays are read in one piece.
        if let Ok(buffer) = PyUntypedBuffer::get(query)
            && buffer.format().to_bytes() == b"f"
            && let Ok(floats) = buffer.as_typed::<f32>()
        {
            let values = floats.to_vec(query.py())?;
            match *buffer.shape() {
                [_] => return Ok(Self::One(values)),
                [_, width] if width > 0 => {
                    return Ok(Self::Batch(values.chunks(width).map(Vec::from).collect()));
                }
                _ => {}
            }
        }
        let mut plain = query.clone();
        for method in ["as_py", "to_pylist", "to_list", "tolist"] {
            if plain.hasattr(method)? {
                plain = plain.call_method0(method)?;
            }
        }
        let refused = "a query is a list or an array of numbers, and a batch is several of those";
        plain.extract().map_err(|_| PyTypeError::new_err(refused))
    }
}

fn parse_metric(name: &str) -> PyResult<Metric> {
    name.parse().map_err(pyo3::exceptions::PyValueError::new_err)
}

/// `counts` are the probes, refinement, ef and threads.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn search(
    dataset: &Dataset,
    column: &str,
    query: &Bound<'_, PyAny>,
    k: usize,
    filter: Option<Expression>,
    metric: Option<&str>,
    exact: bool,
    columns: Option<Columns>,
    counts: [Option<usize>; 4],
) -> PyResult<Batch> {
    let mut search = match Queries::of(query)? {
        Queries::One(query) => dataset.inner.search(column, &query),
        Queries::Batch(queries) => dataset.inner.search_batch(column, queries),
    };
    let filter = filter.map(|filter| filter.0);
    search = set(search.k(k).exact(exact), filter, Search::filter);
    search = set(search, metric.map(parse_metric).transpose()?, Search::metric);
    search = match columns {
        Some(Columns::Named(names)) => search.columns(names),
        Some(Columns::Computed(columns)) => search.select(select_items(columns)),
        Some(Columns::Numbered(_)) => {
            return Err(PyTypeError::new_err("a search takes columns by name"));
        }
        None => search,
    };
    let setters = [Search::probes, Search::refine, Search::ef, Search::threads];
    for (count, setter) in counts.into_iter().zip(setters) {
        search = set(search, count, setter);
    }
    signals::read(query.py(), dataset.remote, move || search.run()).map(Batch)
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct IndexOptions(pub colfmt::table::IndexOptions);

#[pymethods]
impl IndexOptions {
    #[new]
    #[pyo3(signature = (
        progress, memory_limit, threads, kind = "ivf-pq", metric = None, name = None,
        partitions = None
    ))]
    fn new(
        progress: Option<Py<PyAny>>,
        memory_limit: Option<usize>,
        threads: Option<usize>,
        kind: &str,
        metric: Option<&str>,
        name: Option<String>,
        partitions: Option<usize>,
    ) -> PyResult<Self> {
        use colfmt::table::IndexOptions as Options;
        let kinds = [
            ("ivf-pq", IndexType::IvfPq),
            ("hnsw", IndexType::Hnsw),
            ("btree", IndexType::BTree),
            ("bitmap", IndexType::Bitmap),
            ("label-list", IndexType::LabelList),
            ("full-text", IndexType::FullText),
        ];
        let kind = choose("type", kind, kinds)?;
        let mut options = Options::new().index_type(kind);
        options = set(options, metric.map(parse_metric).transpose()?, Options::metric);
        options = set(options, name, Options::name);
        options = set(options, partitions, Options::partitions);
        options = set(options, memory_limit, Options::memory_limit);
        options = set(options, threads, Options::threads);
        Ok(Self(options.progress(move |stage, done, total| {
            signals::check()?;
            let Some(report) = &progress else { return Ok(()) };
            signals::call(|py| report.call1(py, (stage, done, total)).map(drop))
        })))
    }
}

pub type Index = (u64, String, String, String, Option<String>, u64, u64, Option<f64>);

pub fn index(it: IndexInfo) -> Index {
    let kind = it.index_type.map_or(it.lance_type, |kind| kind.to_string());
    let metric = it.metric.map(|metric| metric.to_string());
    (it.version, it.name, it.column, kind, metric, it.rows_indexed, it.rows_unindexed, it.recall)
}
