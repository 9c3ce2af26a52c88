//! The loader. Where it is in its epochs is kept in Python, which shares that with workers.

use std::path::PathBuf;

use colfmt::loader::{EpochPosition, Epochs, LoaderBuilder};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{parse, set};
use crate::batch::Schema;
use crate::dataset::{Dataset, Reads, reads, row_numbers};
use crate::error::exception;
use crate::signals;
use crate::sql::{Columns, Expression, select_items};
use crate::stream::BatchStream;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings<'py> {
    batch_size: usize,
    columns: Option<Columns>,
    filter: Option<Expression>,
    rows: Option<Bound<'py, PyAny>>,
    seed: u64,
    rank: usize,
    world_size: usize,
    threads: Option<usize>,
    memory_limit: usize,
    shuffle: String,
    drop_last: bool,
    scratch: Option<PathBuf>,
}

/// The fields of a [`EpochPosition`].
type Fields = (String, u64, usize, usize, usize);

fn place((shuffle, epoch, step, position, workers): Fields) -> PyResult<EpochPosition> {
    Ok(EpochPosition { shuffle: parse(&shuffle)?, epoch, step, position, workers })
}

fn fields(place: EpochPosition) -> Fields {
    (place.shuffle.to_string(), place.epoch, place.step, place.position, place.workers)
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct Loader(Epochs, colfmt::Dataset);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        settings: Settings<'_>,
        is_guest: bool,
    ) -> PyResult<Self> {
        let mut builder = (dataset.inner.loader().batch_size(settings.batch_size))
            .seed(settings.seed)
            .rank(settings.rank, settings.world_size)
            .memory_limit(settings.memory_limit)
            .shuffle(parse(&settings.shuffle)?)
            .drop_last(settings.drop_last);
        builder = match settings.columns {
            Some(Columns::Named(names)) => builder.columns(names),
            Some(Columns::Computed(columns)) => builder.select(select_items(columns)),
            Some(Columns::Numbered(_)) => {
                return Err(PyTypeError::new_err("a loader takes columns by name"));
            }
            None => builder,
        };
        builder = set(builder, settings.threads, LoaderBuilder::threads);
        builder = set(builder, settings.scratch, LoaderBuilder::scratch);
        if let Some(filter) = settings.filter {
            builder = builder.filter(filter.0);
        }
        if let Some(rows) = &settings.rows {
            builder = builder.rows(&row_numbers(rows)?);
        }
        // A filter gives no batch while it counts, so Ctrl-C has to leave it behind.
        let epochs = signals::read(py, true, move || builder.epochs(is_guest))?;
        Ok(Self(epochs, dataset.inner.clone()))
    }

    fn schema(&self) -> Schema {
        Schema(self.0.schema())
    }

    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn end(&self, start: Fields) -> PyResult<usize> {
        Ok(self.0.end(place(start)?))
    }

    fn dropped_rows(&self, start: Fields) -> PyResult<usize> {
        Ok(self.0.dropped_rows(place(start)?))
    }

    fn advance(&self, start: Fields, step: usize, workers: usize) -> PyResult<Fields> {
        self.0.advance(place(start)?, step, workers).map(fields).map_err(exception)
    }

    fn scratch(&self, start: Fields) -> PyResult<Option<PathBuf>> {
        Ok(self.0.scratch(place(start)?).map(PathBuf::from))
    }

    fn start(
        &self,
        py: Python<'_>,
        start: Fields,
        worker: (usize, usize),
        progress: Py<PyAny>,
    ) -> PyResult<(Pass, BatchStream)> {
        let start = place(start)?;
        let mut report = |rows: usize| signals::call(|py| progress.call1(py, (rows,)).map(drop));
        let (pass, batches) = signals::run(py, || self.0.pass(start, worker, &mut report))?;
        Ok((Pass(pass), BatchStream::from_reader(batches).read_from(&self.1)))
    }

    fn state(&self, at: Fields) -> PyResult<String> {
        self.0.state(place(at)?).map_err(exception)
    }

    fn parse_state(&self, state: &str, allow_copies: bool) -> PyResult<Fields> {
        self.0.parse_state(state, allow_copies).map(fields).map_err(exception)
    }

    fn release(&self, py: Python<'_>) {
        py.detach(|| self.0.release());
    }
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct Pass(colfmt::loader::Pass);

#[pymethods]
impl Pass {
    fn __len__(&self) -> usize {
        self.0.batches
    }

    fn metrics(&self) -> Reads {
        reads(&self.0.metrics())
    }
}

/// Each set as 64-bit integers in the machine's byte order.
#[pyfunction]
pub fn random_split(
    py: Python<'_>,
    dataset: &Dataset,
    fractions: Vec<f64>,
    seed: u64,
) -> PyResult<Vec<Vec<u8>>> {
    signals::run(py, || {
        Ok(dataset.inner.random_split(&fractions, seed)?.into_iter().map(as_bytes).collect())
    })
}

/// The checked numbers, in the form of [`random_split`].
#[pyfunction(name = "row_numbers")]
pub fn row_bytes(rows: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    row_numbers(rows).map(as_bytes)
}

fn as_bytes(rows: Vec<u64>) -> Vec<u8> {
    rows.into_iter().flat_map(u64::to_ne_bytes).collect()
}
