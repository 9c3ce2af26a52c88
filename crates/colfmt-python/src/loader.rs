//! The loader.

use colfmt::Filter;
use pyo3::prelude::*;

use crate::batch::Schema;
use crate::dataset::{Dataset, Reads, reads};
use crate::error::exception;
use crate::signals;
use crate::stream::BatchStream;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    batch_size: usize,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    seed: u64,
    rank: usize,
    world_size: usize,
    threads: Option<usize>,
    memory_limit: usize,
}

/// Its methods keep the GIL, so none is under way at a fork.
#[pyclass(module = "colfmt._native")]
pub struct Loader(colfmt::Loader);

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python<'_>, dataset: &Dataset, settings: Settings) -> PyResult<Self> {
        let mut builder = (dataset.inner.loader().batch_size(settings.batch_size))
            .seed(settings.seed)
            .rank(settings.rank, settings.world_size)
            .memory_limit(settings.memory_limit);
        builder =
            settings.columns.into_iter().fold(builder, colfmt::loader::LoaderBuilder::columns);
        builder =
            settings.threads.into_iter().fold(builder, colfmt::loader::LoaderBuilder::threads);
        if let Some(filter) = &settings.filter {
            builder = builder.filter(Filter::parse(filter).map_err(exception)?);
        }
        // A filter gives no batch while it counts, so Ctrl-C has to leave it behind.
        signals::read(py, true, move || builder.build()).map(Self)
    }

    fn schema(&self) -> Schema {
        Schema(self.0.schema())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn dropped_rows(&self) -> u64 {
        self.0.dropped_rows()
    }

    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    fn set_epoch(&mut self, epoch: u64) {
        self.0.set_epoch(epoch);
    }

    fn set_worker(&mut self, worker: usize, workers: usize) -> PyResult<()> {
        self.0.set_worker(worker, workers).map_err(exception)
    }

    fn batches(&mut self) -> PyResult<BatchStream> {
        self.0.batches().map(BatchStream::from_reader).map_err(exception)
    }

    fn metrics(&self) -> Reads {
        reads(&self.0.metrics())
    }

    fn state(&self) -> PyResult<String> {
        self.0.state().map_err(exception)
    }

    fn load_state(&mut self, state: &str, allow_copies: bool) -> PyResult<()> {
        let load = if allow_copies {
            colfmt::Loader::load_state_allowing_copies
        } else {
            colfmt::Loader::load_state
        };
        load(&mut self.0, state).map_err(exception)
    }

    fn is_resuming(&self) -> bool {
        colfmt::internal::is_resuming(&self.0)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyfunction]
pub fn parse_size(text: &str) -> PyResult<u64> {
    colfmt::internal::parse_size(text).map_err(exception)
}
