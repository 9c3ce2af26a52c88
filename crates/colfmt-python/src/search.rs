//! Searches, and the settings of indexes.

use colfmt::Search;
use colfmt::search::{Match, Metric};
use colfmt::table::{IndexInfo, IndexType};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{choose, parse, set};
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

/// The part of a search that is by vectors.
#[derive(FromPyObject)]
pub struct VectorPart<'py> {
    column: String,
    query: Bound<'py, PyAny>,
    metric: Option<String>,
    probes: Option<usize>,
    refine: Option<usize>,
    ef: Option<usize>,
}

/// The part of a search that is by words.
#[derive(FromPyObject)]
pub struct TextPart {
    columns: Vec<String>,
    query: String,
    matching: String,
    tokenizer: Option<String>,
}

fn start(
    dataset: &colfmt::Dataset,
    vector: Option<&VectorPart>,
    text: Option<&TextPart>,
) -> PyResult<Search> {
    let vector = vector.map(|it| Queries::of(&it.query).map(|queries| (&it.column, queries)));
    let text = text.and_then(|it| Some((it.columns.first()?.as_str(), it.query.as_str())));
    Ok(match (vector.transpose()?, text) {
        (Some((column, Queries::One(query))), None) => dataset.search(column, &query),
        (Some((column, Queries::Batch(queries))), None) => dataset.search_batch(column, queries),
        (Some((column, Queries::One(query))), Some(text)) => {
            dataset.search_hybrid((column, &query), text)
        }
        (None, Some((column, query))) => dataset.search_text(column, query),
        _ => return Err(PyTypeError::new_err("a hybrid search takes one vector, not a batch")),
    })
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn search(
    py: Python<'_>,
    dataset: &Dataset,
    vector: Option<VectorPart<'_>>,
    text: Option<TextPart>,
    k: usize,
    filter: Option<Expression>,
    columns: Option<Columns>,
    exact: bool,
    threads: Option<usize>,
    fusion: (Option<f32>, Option<usize>),
) -> PyResult<Batch> {
    let (weight, candidates) = fusion;
    let mut search = start(&dataset.inner, vector.as_ref(), text.as_ref())?.k(k).exact(exact);
    search = set(search, filter.map(|filter| filter.0), Search::filter);
    search = set(search, threads, Search::threads);
    search = set(search, weight, Search::weight);
    search = set(search, candidates, Search::candidates);
    if let Some(VectorPart { metric, probes, refine, ef, .. }) = vector {
        search = set(search, metric.as_deref().map(parse_metric).transpose()?, Search::metric);
        search = set(search, probes, Search::probes);
        search = set(search, refine, Search::refine);
        search = set(search, ef, Search::ef);
    }
    if let Some(TextPart { columns, matching, tokenizer, .. }) = text {
        let modes = [("any", Match::Any), ("all", Match::All), ("phrase", Match::Phrase)];
        search = search.matching(choose("match", &matching, modes)?);
        search = set(search, columns.into_iter().skip(1), Search::also_in);
        search = set(search, tokenizer.as_deref().map(parse).transpose()?, Search::tokenizer);
    }
    search = match columns {
        Some(Columns::Named(names)) => search.columns(names),
        Some(Columns::Computed(columns)) => search.select(select_items(columns)),
        Some(Columns::Numbered(_)) => {
            return Err(PyTypeError::new_err("a search takes columns by name"));
        }
        None => search,
    };
    let found = signals::read(py, dataset.remote, move || search.run())?;
    Ok(Batch::new(found, &dataset.inner))
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct IndexOptions(pub colfmt::table::IndexOptions);

#[pymethods]
impl IndexOptions {
    #[new]
    #[pyo3(signature = (
        progress, memory_limit, threads, kind = "ivf-pq", metric = None, name = None,
        partitions = None, tokenizer = None, positions = false
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        progress: Option<Py<PyAny>>,
        memory_limit: Option<usize>,
        threads: Option<usize>,
        kind: &str,
        metric: Option<&str>,
        name: Option<String>,
        partitions: Option<usize>,
        tokenizer: Option<&str>,
        positions: bool,
    ) -> PyResult<Self> {
        use colfmt::table::IndexOptions as Options;
        let kinds = [
            ("ivf-pq", IndexType::IvfPq),
            ("hnsw", IndexType::Hnsw),
            ("ivf-flat", IndexType::IvfFlat),
            ("ivf-sq", IndexType::IvfSq),
            ("hnsw-flat", IndexType::HnswFlat),
            ("hnsw-pq", IndexType::HnswPq),
            ("btree", IndexType::BTree),
            ("bitmap", IndexType::Bitmap),
            ("label-list", IndexType::LabelList),
            ("full-text", IndexType::FullText),
        ];
        let kind = choose("type", kind, kinds)?;
        let mut options = Options::new().index_type(kind).positions(positions);
        options = set(options, tokenizer.map(parse).transpose()?, Options::tokenizer);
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
