//! Inspection and verification, as JSON text.

use colfmt::inspect::InspectOptions;
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::open::{OpenOptions, dataset_input};
use crate::signals;

/// A dataset, or settings and the inputs to use them on.
#[derive(FromPyObject)]
pub enum Subject<'py> {
    Open(PyRef<'py, Dataset>),
    Unopened(PyRef<'py, OpenOptions>, Vec<Bound<'py, PyAny>>),
}

#[pyfunction]
pub fn inspect(
    py: Python<'_>,
    subject: Subject<'_>,
    columns: Vec<String>,
    row_groups: bool,
    pages: bool,
) -> PyResult<String> {
    let wanted = InspectOptions::new().columns(columns).row_groups(row_groups).pages(pages);
    let found = match subject {
        Subject::Open(dataset) => {
            let inner = dataset.inner.clone();
            signals::read(py, dataset.remote, move || inner.inspect(wanted))?
        }
        Subject::Unopened(options, inputs) => {
            let (input, may_block) = dataset_input(&inputs)?;
            let options = options.0.clone();
            signals::read(py, may_block, move || options.inspect(input, wanted))?
        }
    };
    Ok(found.to_json().to_string())
}

#[pyfunction]
pub fn verify(py: Python<'_>, subject: Subject<'_>) -> PyResult<String> {
    let found = match subject {
        Subject::Open(dataset) => {
            let inner = dataset.inner.clone();
            signals::read(py, dataset.remote, move || inner.verify())?
        }
        Subject::Unopened(options, inputs) => {
            let (input, may_block) = dataset_input(&inputs)?;
            let options = options.0.clone();
            signals::read(py, may_block, move || options.verify(input))?
        }
    };
    Ok(found.to_json().to_string())
}
