//! Rows in memory, and their schema.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt::Error;
use colfmt_ipc::{Reader, Writer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::capsule::{self, Capsule};
use crate::signals;

/// The names and types of columns. `pyarrow.schema` and `polars.Schema` take it.
///
/// >>> assert colfmt.dataset("posts.parquet").schema.names == ["id", "lang", "vector"]
#[pyclass(module = "colfmt", frozen, eq)]
#[derive(PartialEq)]
pub struct Schema(pub SchemaRef);

#[pymethods]
impl Schema {
    /// The names of the columns.
    #[getter]
    fn names(&self) -> Vec<&str> {
        self.0.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        capsule::export_schema(py, &self.0)
    }

    fn __repr__(&self) -> String {
        let fields = self.0.fields().iter();
        let fields = fields.map(|field| format!("{:?}: {}", field.name(), field.data_type()));
        format!("Schema({})", fields.collect::<Vec<_>>().join(", "))
    }
}

/// Rows in memory. `pyarrow.record_batch`, `pyarrow.table` and `polars.DataFrame` take it.
///
/// >>> batch = colfmt.dataset("posts.parquet").take(range(3))
/// >>> assert batch.to_numpy("vector").shape == (3, 2)
/// >>> assert batch["lang"].to_pylist() == ["en", "ko", "en"]
#[pyclass(module = "colfmt", frozen, mapping)]
pub struct Batch(pub RecordBatch, pub bool);

/// The rows as an IPC stream, and whether they are from encrypted files.
type SavedBatch = (Vec<u8>, bool);

impl Batch {
    /// It remembers whether its `source` has decrypted it, for a writer to ask.
    pub fn new(rows: RecordBatch, source: &colfmt::Dataset) -> Self {
        Self(rows, source.has_decrypted())
    }
}

#[pymethods]
impl Batch {
    /// The names and types of its columns.
    #[getter]
    fn schema(&self) -> Schema {
        Schema(self.0.schema())
    }

    /// How many rows it has.
    #[getter]
    fn num_rows(&self) -> usize {
        self.0.num_rows()
    }

    /// A read-only NumPy view of a column of numbers. Vectors get one more dimension.
    fn to_numpy<'py>(&self, py: Python<'py>, column: &str) -> PyResult<Bound<'py, PyAny>> {
        let refused = |cause| PyValueError::new_err(format!("column {column:?}: {cause}"));
        let array = self.0.column_by_name(column).ok_or_else(|| "the batch has none".to_owned());
        let view = array.and_then(crate::numpy::NumpyView::new).map_err(refused)?;
        py.import("numpy")?.call_method1("asarray", (view,))
    }

    /// The rows as a pandas `DataFrame`. The options are those of pyarrow's `Table.to_pandas`.
    #[pyo3(signature = (**options))]
    fn to_pandas<'py>(
        this: &Bound<'py, Self>,
        options: Option<&Bound<'py, pyo3::types::PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("colfmt._results")?.call_method("to_pandas", (this,), options)
    }

    /// The rows as a list of dicts.
    fn to_pylist<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("colfmt._results")?.call_method1("to_pylist", (this,))
    }

    /// A column as a pyarrow array.
    fn __getitem__<'py>(this: &Bound<'py, Self>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("colfmt._results")?.call_method1("column", (this, name))
    }

    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        // The interface lets a producer leave casting to the consumer.
        drop(requested_schema);
        Ok((capsule::export_schema(py, self.0.schema_ref())?, capsule::export_batch(py, &self.0)?))
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Capsule<'py>> {
        drop(requested_schema);
        let mut batch = Some(self.0.clone());
        capsule::export_stream(py, self.0.schema(), move || Ok(batch.take()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, SavedBatch)> {
        let saved = signals::run(py, || {
            let mut writer = Writer::stream(Vec::new(), self.0.schema())?;
            writer.write(&self.0)?;
            writer.finish()
        })?;
        Ok((py.import("colfmt._native")?.getattr("batch_from_bytes")?, (saved, self.1)))
    }

    fn __repr__(&self) -> String {
        format!("Batch({} rows, {})", self.0.num_rows(), self.schema().__repr__())
    }
}

#[pyfunction]
pub fn batch_from_bytes(py: Python<'_>, saved: Vec<u8>, is_decrypted: bool) -> PyResult<Batch> {
    let none = || Error::invalid("the pickle holds no batch");
    signals::run(py, || Reader::from_bytes(saved)?.next_batch()?.ok_or_else(none))
        .map(|rows| Batch(rows, is_decrypted))
}
