//! Rows from any object with the Arrow PyCapsule interface. Buffers are shared, never copied.
//!
//! Arrow's stream reader, which `pyo3-arrow` uses too, refuses Polars' null columns and gives a null
//! row as a row of values. So the stream's callbacks are called here.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, StructArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt::write::parts::{check_crs, with_unseen_parts};
use colfmt::{Error, Result};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::batch::Batch;
use crate::capsule::Capsule;
use crate::error::exception;
use crate::signals;
use crate::stream::{BatchStream, Origin};

/// The start of the C interface's `ArrowArrayStream`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Callbacks {
    get_schema: Option<Getter<FFI_ArrowSchema>>,
    get_next: Option<Getter<FFI_ArrowArray>>,
    get_last_error: Option<unsafe extern "C" fn(*mut FFI_ArrowArrayStream) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut FFI_ArrowArrayStream)>,
}

type Getter<T> = unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int;

/// The start of the C interface's `ArrowArray`.
#[repr(C)]
struct ArrayHead {
    length_nulls_and_offset: [i64; 3],
    n_buffers: i64,
    n_children: i64,
    buffers: *const c_void,
    children: *const *mut ArrayHead,
}

/// The rows of an object with `__arrow_c_stream__` or `__arrow_c_array__`.
fn rows(data: &Bound<'_, PyAny>) -> PyResult<BatchStream> {
    if let Some(export) = data.getattr_opt("__arrow_c_stream__")? {
        let capsule: Capsule<'_> = export.call0()?.cast_into()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(stream.cast().as_ptr()) };
        // The producer may need the GIL on threads of its own.
        return signals::run(data.py(), || from_stream(stream));
    }
    let Some(export) = data.getattr_opt("__arrow_c_array__")? else {
        let name = data.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected Arrow data, not {name}")));
    };
    let (schema, array): (Capsule<'_>, Capsule<'_>) = export.call0()?.extract()?;
    let schema = schema_in(&schema)?;
    let array = array.pointer_checked(Some(c"arrow_array"))?;
    // SAFETY: a capsule of this name holds an array of that schema, which may be moved out.
    let batch = unsafe { to_batch(FFI_ArrowArray::from_raw(array.cast().as_ptr()), &schema) };
    Ok(BatchStream::new(schema, [Ok(batch.map_err(exception)?)].into_iter()))
}

/// The schema of an object with `__arrow_c_schema__`.
pub fn schema(schema: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    schema_in(&schema.call_method0("__arrow_c_schema__")?.cast_into()?)
}

/// The type, and any extension type, of an object with `__arrow_c_schema__`.
pub fn field(object: &Bound<'_, PyAny>) -> PyResult<arrow_schema::Field> {
    let capsule = object.call_method0("__arrow_c_schema__")?.cast_into()?;
    arrow_schema::Field::try_from(exported(&capsule)?).map_err(exception)
}

fn schema_in(capsule: &Capsule<'_>) -> PyResult<SchemaRef> {
    to_schema(exported(capsule)?).map_err(exception)
}

fn exported<'a>(capsule: &'a Capsule<'_>) -> PyResult<&'a FFI_ArrowSchema> {
    // SAFETY: a capsule of this name holds a schema for as long as it lives.
    Ok(unsafe { capsule.pointer_checked(Some(c"arrow_schema"))?.cast().as_ref() })
}

fn from_stream(mut stream: FFI_ArrowArrayStream) -> Result<BatchStream> {
    let schema = to_schema(&get(&mut stream, |calls| calls.get_schema, FFI_ArrowSchema::empty())?)?;
    let columns = schema.clone();
    let mut next = move || {
        let array = get(&mut stream, |calls| calls.get_next, FFI_ArrowArray::empty())?;
        // SAFETY: a stream's arrays have its schema.
        (!array.is_released()).then(|| unsafe { to_batch(array, &columns) }).transpose()
    };
    Ok(BatchStream::new(schema, std::iter::from_fn(move || next().transpose())))
}

/// `out`, once one of the stream's callbacks has filled it.
fn get<T>(
    stream: &mut FFI_ArrowArrayStream,
    choose: fn(Callbacks) -> Option<Getter<T>>,
    mut out: T,
) -> Result<T> {
    let stream = &raw mut *stream;
    // SAFETY: the C interface fixes the layout, and lets the owner of a stream that has not been
    // released call these. A message lasts until the next call.
    unsafe {
        let calls = *stream.cast::<Callbacks>();
        let getter = calls.release.and(choose(calls));
        let getter = getter.ok_or_else(|| Error::invalid("the Arrow stream has been used up"))?;
        let code = getter(stream, &raw mut out);
        if code == 0 {
            return Ok(out);
        }
        let message = calls.get_last_error.map(|last| last(stream)).filter(|text| !text.is_null());
        let cause = message.map(|text| CStr::from_ptr(text).to_string_lossy());
        let cause = cause.unwrap_or_else(|| format!("error {code}").into());
        Err(Error::invalid(format_args!("the source of the rows failed: {cause}")))
    }
}

fn to_schema(schema: &FFI_ArrowSchema) -> Result<SchemaRef> {
    if schema.format() != "+s" {
        return Err(Error::invalid("expected rows with named columns, not a single array"));
    }
    let field = |column: &FFI_ArrowSchema| {
        let name = column.name().unwrap_or_default();
        Field::try_from(column).map_err(|error| Error::unsupported(error).with_column(name))
    };
    let fields = schema.children().map(field).collect::<Result<Vec<_>>>()?;
    let not_text =
        |error| Error::invalid(format_args!("the schema's metadata is not text: {error}"));
    Ok(Arc::new(Schema::new(fields).with_metadata(schema.metadata().map_err(not_text)?)))
}

/// # Safety
///
/// `array` is a valid struct array of the fields of `schema`.
unsafe fn to_batch(mut array: FFI_ArrowArray, schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = DataType::Struct(schema.fields().clone());
    // SAFETY: the caller's promise, and the C interface fixes the layout.
    let rows = unsafe {
        drop_buffers_of_nulls((&raw mut array).cast(), &rows);
        from_ffi_and_data_type(array, rows)?
    };
    if rows.null_count() > 0 {
        return Err(Error::invalid("a whole row is null; pass the structs as a named column"));
    }
    Ok(RecordBatch::from(StructArray::from(rows)).with_schema(schema.clone())?)
}

/// Polars gives an array of the null type a buffer, which the C interface does not allow.
///
/// # Safety
///
/// `array` is a valid array of `data_type`, which the caller owns.
unsafe fn drop_buffers_of_nulls(array: *mut ArrayHead, data_type: &DataType) {
    use DataType::{FixedSizeList, LargeList, List, Map, Null, Struct};
    // SAFETY: the caller's promise.
    let array = unsafe { &mut *array };
    let children = match data_type {
        Null => return array.n_buffers = 0,
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        Struct(fields) => fields,
        _ => return,
    };
    for (position, child) in children.iter().enumerate().take(array.n_children as usize) {
        // SAFETY: the array has so many children, of its fields' types.
        unsafe { drop_buffers_of_nulls(*array.children.add(position), child.data_type()) };
    }
}

/// The rows of anything with the Arrow PyCapsule interface.
#[pyfunction]
pub fn import_stream(data: &Bound<'_, PyAny>) -> PyResult<BatchStream> {
    match data.cast::<BatchStream>() {
        // Not through C, where an error would lose its kind.
        Ok(ours) => ours.get().unread(),
        Err(_) => {
            let stream = rows(data)?;
            stream.origin.set_decrypted(data.cast::<Batch>().is_ok_and(|batch| batch.get().1));
            Ok(stream)
        }
    }
}

/// The rows of one such object after another, all of which have this schema.
#[pyfunction]
pub fn import_batches(schema: &Bound<'_, PyAny>, parts: Py<PyIterator>) -> PyResult<BatchStream> {
    let schema = Arc::new(with_unseen_parts(&*self::schema(schema)?));
    let expected = schema.clone();
    let mut current = None::<BatchStream>;
    let origin = Origin::default();
    let latest = origin.clone();
    let mut next = move || loop {
        if let Some(batch) = current.as_ref().map_or(Ok(None), BatchStream::next_batch)? {
            latest.set_decrypted(current.as_ref().is_some_and(|part| part.origin.is_decrypted()));
            return Ok(Some(batch));
        }
        current = signals::call(|py| {
            parts.bind(py).clone().next().map(|part| import_stream(&part?)).transpose()
        })?;
        let Some(part) = &current else { return Ok(None) };
        if part.schema.fields() != expected.fields() {
            return Err(Error::invalid(format_args!(
                "the batches' columns changed from {expected} to {}",
                part.schema
            )));
        }
        check_crs(&part.schema, &expected, "the rows before")?;
    };
    let mut stream = BatchStream::new(schema, std::iter::from_fn(move || next().transpose()));
    stream.origin = origin;
    Ok(stream)
}
