//! A value of a Lance blob column, which is read lazily.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::signals;

#[pyclass(module = "colfmt._native", frozen)]
pub struct Blob {
    pub inner: colfmt::table::Blob,
    /// The number of its row in the dataset.
    #[pyo3(get)]
    pub row: u64,
    pub remote: bool,
}

#[pymethods]
impl Blob {
    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn uri(&self) -> Option<&str> {
        self.inner.uri()
    }

    fn read_range<'py>(
        &self,
        py: Python<'py>,
        start: u64,
        end: u64,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let blob = self.inner.clone();
        let bytes = signals::read(py, self.remote, move || blob.read_range(start..end))?;
        Ok(PyBytes::new(py, &bytes))
    }
}
