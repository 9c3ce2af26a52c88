//! Rows out through the Arrow PyCapsule interface. Buffers are shared, never copied.
//!
//! arrow-rs makes each capsule's content. `pyo3-arrow` wraps the same calls, but lets a panic or a
//! NUL in a name end the process.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, RecordBatch, RecordBatchIterator, StructArray};
use arrow_schema::{Schema, SchemaRef};
use colfmt::Result;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{exception, for_c_stream};
use crate::signals::{self, Interruption};

pub type Capsule<'py> = Bound<'py, PyCapsule>;

pub fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    check_names(schema)?;
    let schema = FFI_ArrowSchema::try_from(schema).map_err(exception)?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

pub fn export_batch<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Capsule<'py>> {
    let array = FFI_ArrowArray::new(&StructArray::from(batch.clone()).into_data());
    PyCapsule::new_with_value(py, array, c"arrow_array")
}

pub fn export_stream<'py>(
    py: Python<'py>,
    schema: SchemaRef,
    mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static,
) -> PyResult<Capsule<'py>> {
    check_names(&schema)?;
    signals::watch(py);
    let mut interruptions = Vec::new();
    let batches = std::iter::from_fn(move || {
        // A panic that reached the consumer's C code would end the process.
        let batch = catch_unwind(AssertUnwindSafe(&mut next));
        let batch = batch.unwrap_or_else(|_| Err(signals::stopped_unexpectedly()));
        let must_be_seen =
            |raised: &PyErr| Python::attach(|py| !raised.is_instance_of::<PyException>(py));
        interruptions.extend(signals::take_raised().filter(must_be_seen).map(Interruption::new));
        batch.map_err(|error| for_c_stream(&error)).transpose()
    });
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// Arrow's exporter panics at a name that C cannot spell.
fn check_names(schema: &Schema) -> PyResult<()> {
    match schema.flattened_fields().iter().find(|field| field.name().contains('\0')) {
        Some(field) => Err(PyValueError::new_err(format!(
            "the name {:?} has a NUL, which Arrow's C interface cannot carry",
            field.name()
        ))),
        None => Ok(()),
    }
}
