//! Python's functions as the makers of a table's columns.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::ArrowError;
use arrow_select::concat::concat_batches;
use colfmt::table::Resume;
use colfmt::{Error, Result};
use pyo3::prelude::*;

use crate::arguments::{choose, set};
use crate::batch::Batch;
use crate::signals;
use crate::stream::BatchStream;

#[pyclass(module = "colfmt._native", frozen)]
pub struct BackfillOptions(pub colfmt::table::BackfillOptions);

#[pymethods]
impl BackfillOptions {
    #[new]
    fn new(
        batch_size: Option<usize>,
        name: Option<String>,
        resume: &str,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        use colfmt::table::BackfillOptions as Options;
        let ways = [
            ("checked", Resume::Checked),
            ("unchecked", Resume::Unchecked),
            ("restart", Resume::Restart),
        ];
        let resume = choose("resume", resume, ways)?;
        let options = set(Options::new(), batch_size, Options::batch_size);
        let options = set(options, name, |options, name| options.resume(name, resume));
        Ok(Self(set(options, progress, |options, report| {
            options.progress(move |done, total| {
                signals::call(|py| report.call1(py, ("computing", done, total)).map(drop))
            })
        })))
    }
}

/// What `function` makes of `batch`.
pub fn compute(function: &Py<PyAny>, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let made: Py<BatchStream> =
        signals::call(|py| Ok(function.call1(py, (Batch(batch.clone(), false),))?.extract(py)?))?;
    let batches = made.get().for_writing().collect::<Result<Vec<_>, _>>()?;
    concat_batches(&made.get().schema, &batches)
}

/// The column `name` of what `function` makes of `batch`.
pub fn compute_column(
    function: &Py<PyAny>,
    batch: &RecordBatch,
    name: &str,
) -> Result<ArrayRef, ArrowError> {
    let values = compute(function, batch)?.column_by_name(name).cloned();
    Ok(values
        .ok_or_else(|| Error::invalid(format_args!("the function gave no column {name:?}")))?)
}
