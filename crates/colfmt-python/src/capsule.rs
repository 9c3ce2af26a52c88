//! The Arrow PyCapsule interface, out and in. Buffers are shared, never copied.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{Array, RecordBatch, RecordBatchIterator, RecordBatchReader, StructArray};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use colfmt::Result;
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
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

/// The rows of an object with `__arrow_c_stream__` or `__arrow_c_array__`.
pub fn import(data: &Bound<'_, PyAny>) -> PyResult<Box<dyn RecordBatchReader + Send>> {
    if let Some(export) = data.getattr_opt("__arrow_c_stream__")? {
        let capsule: Capsule<'_> = export.call0()?.cast_into()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(stream.cast().as_ptr()) };
        // The producer may need the GIL on threads of its own.
        let reader = signals::run(data.py(), || Ok(RecordBatchStreamReader::try_new(stream)?))?;
        return Ok(Box::new(reader));
    }
    let Some(export) = data.getattr_opt("__arrow_c_array__")? else {
        let name = data.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected Arrow data, not {name}")));
    };
    let (schema, array): (Capsule<'_>, Capsule<'_>) = export.call0()?.extract()?;
    let batch = import_batch(&schema, &array)?;
    let schema = batch.schema();
    Ok(Box::new(RecordBatchIterator::new([Ok(batch)], schema)))
}

pub fn import_schema(schema: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    let capsule = schema.call_method0("__arrow_c_schema__")?.cast_into()?;
    Schema::try_from(borrow_schema(&capsule)?).map(Arc::new).map_err(exception)
}

fn borrow_schema<'a>(capsule: &'a Capsule<'_>) -> PyResult<&'a FFI_ArrowSchema> {
    // SAFETY: a capsule of this name holds a schema for as long as it lives.
    Ok(unsafe { capsule.pointer_checked(Some(c"arrow_schema"))?.cast().as_ref() })
}

fn import_batch(schema: &Capsule<'_>, array: &Capsule<'_>) -> PyResult<RecordBatch> {
    let (schema, array) = (borrow_schema(schema)?, array.pointer_checked(Some(c"arrow_array"))?);
    let convert = || {
        // SAFETY: a capsule of this name holds an array of that schema, which may be moved out.
        let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array.cast().as_ptr()), schema)? };
        if !matches!(data.data_type(), DataType::Struct(_)) || data.null_count() > 0 {
            let cause = "expected rows with named columns, not a single array";
            return Err(ArrowError::CDataInterface(cause.into()));
        }
        RecordBatch::from(StructArray::from(data)).with_schema(Arc::new(schema.try_into()?))
    };
    convert().map_err(exception)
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
