//! Datasets, scanning and taking.

use std::collections::BTreeMap;
use std::sync::Arc;

use colfmt::scan::Strings;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt};

use crate::arguments::{choose, set};
use crate::batch::{Batch, Schema};
use crate::blob::Blob;
use crate::encryption::{KmsClient, keyring};
use crate::signals;
use crate::sql::{Columns, Expression, select_items};
use crate::stream::BatchStream;

#[pyclass(module = "colfmt._native", frozen)]
pub struct Dataset {
    pub inner: colfmt::Dataset,
    pub remote: bool,
}

impl From<colfmt::Dataset> for Dataset {
    fn from(inner: colfmt::Dataset) -> Self {
        let remote = inner.is_remote();
        Self { inner, remote }
    }
}

#[pymethods]
impl Dataset {
    fn schema(&self, py: Python<'_>) -> PyResult<Schema> {
        let dataset = self.inner.clone();
        signals::read(py, self.remote, move || dataset.schema()).map(Schema)
    }

    fn num_rows(&self, py: Python<'_>) -> PyResult<u64> {
        let dataset = self.inner.clone();
        signals::read(py, self.remote, move || dataset.num_rows())
    }

    fn files(&self) -> Vec<&str> {
        self.inner.files().collect()
    }

    fn version(&self) -> Option<u64> {
        self.inner.version()
    }

    #[allow(clippy::too_many_arguments)]
    fn scan(
        &self,
        columns: Option<Columns>,
        filter: Option<Expression>,
        limit: Option<usize>,
        batch_size: Option<usize>,
        threads: Option<usize>,
        strings: Option<&str>,
        dictionaries: Vec<String>,
    ) -> PyResult<Scan> {
        let mut scan = match (self.inner.scan().dictionaries(dictionaries), columns) {
            (scan, Some(Columns::Named(names))) => scan.columns(names),
            (scan, Some(Columns::Numbered(positions))) => scan.column_indices(positions),
            (scan, Some(Columns::Computed(columns))) => scan.select(select_items(columns)),
            (scan, None) => scan,
        };
        if let Some(filter) = filter {
            scan = scan.filter(filter.0);
        }
        if let Some(layout) = strings {
            let layouts = [("offsets", Strings::Offsets), ("view", Strings::View)];
            scan = scan.strings(choose("strings", layout, layouts)?);
        }
        scan = set(scan, limit, colfmt::Scan::limit);
        scan = set(scan, batch_size, colfmt::Scan::batch_size);
        scan = set(scan, threads, colfmt::Scan::threads);
        Ok(Scan { inner: Arc::new(scan), remote: self.remote })
    }

    fn blobs(&self, column: String, rows: &Bound<'_, PyAny>) -> PyResult<Vec<Option<Blob>>> {
        let dataset = self.inner.clone();
        let numbers = row_numbers(rows)?;
        let remote = self.remote;
        signals::read(rows.py(), remote, move || {
            let blobs = dataset.blobs(&column, &numbers)?.into_iter().zip(numbers);
            Ok(blobs.map(|(blob, row)| blob.map(|inner| Blob { inner, row, remote })).collect())
        })
    }

    fn has_secrets(&self) -> bool {
        self.remote || !self.inner.options().current_keyring().is_empty()
    }

    fn kms(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        KmsClient::of(self.inner.options().current_keyring(), py)
    }

    fn to_bytes(&self, py: Python<'_>, with_secrets: bool) -> PyResult<Vec<u8>> {
        let dataset = &self.inner;
        signals::run(py, || {
            if with_secrets { dataset.serialize_with_secrets() } else { dataset.serialize() }
        })
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.inner)
    }
}

#[pyclass(module = "colfmt._native", frozen)]
pub struct Scan {
    /// Shared, because a clone would keep metrics of its own.
    pub inner: Arc<colfmt::Scan>,
    pub remote: bool,
}

#[pymethods]
impl Scan {
    /// It may read footers.
    fn schema(&self, py: Python<'_>) -> PyResult<Schema> {
        let scan = self.inner.clone();
        signals::read(py, self.remote, move || scan.schema()).map(Schema)
    }

    fn batches_for_upsert(&self, py: Python<'_>) -> PyResult<BatchStream> {
        let batches = signals::run(py, || self.inner.batches_for_upsert())?;
        Ok(BatchStream::from_reader(batches).read_from(self.inner.dataset()))
    }

    fn batches(&self, py: Python<'_>) -> PyResult<BatchStream> {
        let mut batches = signals::run(py, || {
            if !self.remote {
                return self.inner.batches().map(BatchStream::from_reader);
            }
            // Here only the scan's own threads wait for the network.
            let mut stream = self.inner.stream()?;
            let schema = stream.schema();
            let next = move || signals::wait_for(stream.next_batch()).transpose();
            Ok(BatchStream::new(schema, std::iter::from_fn(next)))
        })?;
        batches.dataset = Some(self.inner.dataset().clone());
        Ok(batches.read_from(self.inner.dataset()))
    }

    fn take(&self, rows: &Bound<'_, PyAny>) -> PyResult<BatchStream> {
        let scan = self.inner.clone();
        let numbers = row_numbers(rows)?;
        let take = move || colfmt::Scan::take(&scan, &numbers);
        let batches = signals::read(rows.py(), self.remote, take)?;
        Ok(BatchStream::from_reader(batches).read_from(self.inner.dataset()))
    }

    fn take_batch(&self, rows: &Bound<'_, PyAny>) -> PyResult<Batch> {
        let scan = self.inner.clone();
        let numbers = row_numbers(rows)?;
        let taken = signals::read(rows.py(), self.remote, move || scan.take_batch(&numbers))?;
        Ok(Batch::new(taken, self.inner.dataset()))
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let scan = self.inner.clone();
        signals::read(py, self.remote, move || colfmt::Scan::count(&scan))
    }

    fn split(&self, py: Python<'_>, count: usize) -> PyResult<Vec<Self>> {
        let scan = self.inner.clone();
        let shares = signals::read(py, self.remote, move || scan.split(count))?.into_iter();
        Ok(shares.map(|share| Self { inner: Arc::new(share), remote: self.remote }).collect())
    }

    fn metrics(&self) -> Reads {
        reads(&self.inner.metrics())
    }

    fn is_remote(&self) -> bool {
        self.remote
    }

    fn has_secrets(&self) -> bool {
        self.remote || !self.inner.dataset().options().current_keyring().is_empty()
    }

    fn kms(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        KmsClient::of(self.inner.dataset().options().current_keyring(), py)
    }

    fn to_bytes(&self, py: Python<'_>, with_secrets: bool) -> PyResult<Vec<u8>> {
        let scan = &self.inner;
        signals::run(py, || {
            if with_secrets { scan.serialize_with_secrets() } else { scan.serialize() }
        })
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.inner)
    }
}

#[pyfunction]
pub fn dataset_from_bytes(
    py: Python<'_>,
    saved: Vec<u8>,
    kms: Option<&Bound<'_, PyAny>>,
) -> PyResult<Dataset> {
    let keyring = keyring(None, kms, None)?;
    signals::read(py, true, move || colfmt::Dataset::deserialize_with_keys(&saved, &keyring))
        .map(Dataset::from)
}

#[pyfunction]
pub fn scan_from_bytes(
    py: Python<'_>,
    saved: Vec<u8>,
    remote: bool,
    kms: Option<&Bound<'_, PyAny>>,
) -> PyResult<Scan> {
    let keyring = keyring(None, kms, None)?;
    let scan =
        signals::read(py, remote, move || colfmt::Scan::deserialize_with_keys(&saved, &keyring))?;
    Ok(Scan { inner: Arc::new(scan), remote })
}

/// The fields of Python's `Metrics`.
pub type Reads = (u64, u64, BTreeMap<String, u64>, String);

pub fn reads(metrics: &colfmt::scan::Metrics) -> Reads {
    let columns = metrics.columns().map(|name| (name.into(), metrics.column_bytes(name)));
    (metrics.bytes_read(), metrics.requests(), columns.collect(), metrics.to_string())
}

pub fn row_numbers(rows: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    fn out_of_range(row: impl std::fmt::Display) -> PyErr {
        PyIndexError::new_err(format!("row {row} is out of range"))
    }
    // NumPy's default integers are read in one piece.
    if let Ok(buffer) = PyUntypedBuffer::get(rows)
        && buffer.dimensions() == 1
        && matches!(buffer.format().to_bytes(), b"l" | b"q")
        && let Ok(buffer) = buffer.as_typed::<i64>()
    {
        let numbers = buffer.to_vec(rows.py())?.into_iter();
        return numbers.map(|row| row.try_into().map_err(|_| out_of_range(row))).collect();
    }
    // Arrays and tensors become Python's own values: that is quick, and shows what is a boolean.
    fn plain<'py>(value: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let tolist = intern!(value.py(), "tolist");
        if value.is_instance_of::<PyInt>() || !value.hasattr(tolist)? {
            return Ok(value);
        }
        value.call_method0(tolist)
    }
    let index = rows.py().import("operator")?.getattr("index")?;
    let number = |row: PyResult<Bound<'_, PyAny>>| {
        let row = plain(row?)?;
        if row.is_instance_of::<PyBool>() {
            return Err(PyTypeError::new_err("rows are given by their numbers, not by a mask"));
        }
        row.extract().or_else(|_| Err(out_of_range(index.call1((&row,))?)))
    };
    plain(rows.clone())?.try_iter()?.map(number).collect()
}
