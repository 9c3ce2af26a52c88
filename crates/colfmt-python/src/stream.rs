//! Batches that come once, from wherever: every source of rows becomes one of these.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use colfmt::{Error, Result};
use pyo3::prelude::*;

use crate::batch::{Batch, Schema};
use crate::capsule::{self, Capsule};
use crate::encryption::KmsClient;
use crate::error::exception;
use crate::signals;

/// A writer gets at most so many rows at once, so that Ctrl-C is heard between them.
const ROWS_AT_ONCE: usize = 1 << 17;

/// Batches that can be read once: by iterating, or by any library that takes an Arrow stream.
///
/// >>> colfmt.write_ipc(posts, "posts.arrows")
/// >>> assert pa.table(colfmt.read_ipc("posts.arrows")) == posts
#[pyclass(module = "colfmt", frozen)]
#[derive(Clone)]
pub struct BatchStream {
    pub schema: SchemaRef,
    /// What it scans, whose files a write of it must not remove.
    pub dataset: Option<colfmt::Dataset>,
    pub origin: Origin,
    state: Arc<Mutex<State>>,
}

/// Knows whether a stream's latest batch is from encrypted files.
#[derive(Clone, Default)]
pub struct Origin {
    /// It may meet its first encrypted file at any batch.
    dataset: Option<colfmt::Dataset>,
    is_decrypted: Arc<AtomicBool>,
}

impl Origin {
    pub fn is_decrypted(&self) -> bool {
        self.is_decrypted.load(Relaxed)
            || self.dataset.as_ref().is_some_and(|it| it.has_decrypted())
    }

    pub fn set_decrypted(&self, is_decrypted: bool) {
        self.is_decrypted.store(is_decrypted, Relaxed);
    }
}

enum State {
    Open(Box<dyn Iterator<Item = Result<RecordBatch>> + Send>),
    Ended,
    /// Kept, so that reading again does not look like a clean end.
    Failed(Error),
}

impl BatchStream {
    pub fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        let state = Arc::new(Mutex::new(State::Open(Box::new(batches))));
        Self { schema, dataset: None, origin: Origin::default(), state }
    }

    /// Says that its rows are from `dataset`.
    pub fn read_from(mut self, dataset: &colfmt::Dataset) -> Self {
        let has_keys = !dataset.options().current_keyring().is_empty();
        self.origin.dataset = has_keys.then(|| dataset.clone());
        self
    }

    /// The same rows, which need `check` to pass if they are from encrypted files.
    pub fn checked(&self, check: impl Fn() -> Result<()> + Send + 'static) -> Self {
        let stream = self.clone();
        let next = move || {
            let batch = stream.next_batch()?;
            stream.origin.is_decrypted().then(&check).transpose().map(|_| batch)
        };
        Self::new(self.schema.clone(), std::iter::from_fn(move || next().transpose()))
    }

    /// [`Self::for_writing`], to a table that has these `options`.
    pub fn for_table(&self, options: &colfmt::OpenOptions) -> impl RecordBatchReader + use<> {
        let options = options.clone();
        self.checked(move || options.check_decrypted()).for_writing()
    }

    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::new(reader.schema(), reader.map(|batch| Ok(batch?)))
    }

    pub fn next_batch(&self) -> Result<Option<RecordBatch>> {
        let mut state = self.state()?;
        let batch = match &mut *state {
            State::Open(batches) => signals::check().and_then(|()| batches.next().transpose()),
            State::Ended => Ok(None),
            State::Failed(error) => Err(error.clone()),
        };
        match &batch {
            Ok(Some(_)) => {}
            Ok(None) => *state = State::Ended,
            Err(error) => *state = State::Failed(error.clone()),
        }
        batch
    }

    /// The rows for a writer. They end in an error if Ctrl-C came at any time before their end.
    pub fn for_writing(&self) -> impl RecordBatchReader + use<> {
        let stream = self.clone();
        let mut rest = None::<RecordBatch>;
        let mut next = move || -> Result<Option<RecordBatch>> {
            signals::check()?;
            let Some(batch) = rest.take().map_or_else(|| stream.next_batch(), |b| Ok(Some(b)))?
            else {
                return signals::check_now().map(|()| None);
            };
            if batch.num_rows() <= ROWS_AT_ONCE {
                return Ok(Some(batch));
            }
            rest = Some(batch.slice(ROWS_AT_ONCE, batch.num_rows() - ROWS_AT_ONCE));
            Ok(Some(batch.slice(0, ROWS_AT_ONCE)))
        };
        let batches = std::iter::from_fn(move || next().map_err(ArrowError::from).transpose());
        RecordBatchIterator::new(batches, self.schema.clone())
    }

    /// It never waits: in a forked child, the thread that has the lock does not exist.
    fn state(&self) -> Result<MutexGuard<'_, State>> {
        let busy = |_| Error::invalid("the stream is being read by another thread");
        self.state.try_lock().map_err(busy)
    }

    pub fn unread(&self) -> PyResult<Self> {
        match &*self.state().map_err(exception)? {
            State::Ended => Err(exception(Error::invalid("the stream has been read to its end"))),
            _ => Ok(self.clone()),
        }
    }
}

#[pymethods]
impl BatchStream {
    /// The names and types of its columns.
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.schema.clone())
    }

    /// The same rows, to follow or precede those of a scan in one upsert.
    fn _marked(&self) -> Self {
        let marked = Self::from_reader(colfmt::table::with_marks(self.for_writing()));
        Self { origin: self.origin.clone(), ..marked }
    }

    /// The same rows, which fail if they come from encrypted files.
    fn _unless_decrypted(&self) -> Self {
        let options = colfmt::WriteOptions::new();
        self.checked(move || options.check_decrypted())
    }

    /// Stops the work behind it, and lets go of its source.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let closed = State::Failed(Error::invalid("the stream has been closed"));
        signals::run(py, || self.state().map(|mut state| *state = closed))
    }

    /// The remaining rows as a pandas `DataFrame`. The options are those of pyarrow's `Table.to_pandas`.
    #[pyo3(signature = (**options))]
    fn to_pandas<'py>(
        this: &Bound<'py, Self>,
        options: Option<&Bound<'py, pyo3::types::PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("colfmt._results")?.call_method("to_pandas", (this,), options)
    }

    /// The remaining rows as a list of dicts.
    fn to_pylist<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("colfmt._results")?.call_method1("to_pylist", (this,))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_details))]
    fn __exit__(&self, _details: &Bound<'_, pyo3::types::PyTuple>) -> PyResult<()> {
        self.close(_details.py())
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let batch = signals::run(py, || self.next_batch())?;
        Ok(batch.map(|rows| Batch(rows, self.origin.is_decrypted())))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        capsule::export_schema(py, &self.schema)
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Capsule<'py>> {
        drop(requested_schema);
        let stream = self.unread()?;
        capsule::export_stream(py, self.schema.clone(), move || {
            // The consumer may hold the GIL, which a thread of the scan needs for a key service.
            let detached = || Python::try_attach(|py| py.detach(|| stream.next_batch()));
            KmsClient::is_any_in_use()
                .then(detached)
                .flatten()
                .unwrap_or_else(|| stream.next_batch())
        })
    }
}
