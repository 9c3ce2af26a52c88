//! Whole batches as NumPy arrays of their own. A column's type decides its shape, whatever its values.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use crate::batch::Batch;
use crate::error::exception;
use crate::numpy::View;

type Object<'py> = Bound<'py, PyAny>;

/// A dict of arrays, by column.
#[pyfunction]
pub fn to_ndarrays<'py>(py: Python<'py>, batch: &Batch) -> PyResult<Object<'py>> {
    let converter = Converter { numpy: &py.import("numpy")?, column: "" };
    converter.convert(&StructArray::from(batch.0.clone()), &[batch.0.num_rows()], None)
}

struct Converter<'a, 'py> {
    numpy: &'a Bound<'py, PyModule>,
    column: &'a str,
}

impl<'py> Converter<'_, 'py> {
    /// `array` in that `shape`. Its parents may make more of it null.
    fn convert(
        &self,
        array: &dyn Array,
        shape: &[usize],
        parents: Option<&NullBuffer>,
    ) -> PyResult<Object<'py>> {
        let nulls = NullBuffer::union(parents, array.logical_nulls().as_ref());
        let nulls = nulls.as_ref().filter(|nulls| nulls.null_count() > 0);
        match array.data_type() {
            Struct(fields) => {
                let members = PyDict::new(self.numpy.py());
                for (field, child) in fields.iter().zip(array.as_struct().columns()) {
                    let inner = Converter { column: field.name(), ..*self };
                    members.set_item(field.name(), inner.convert(child, shape, nulls)?)?;
                }
                Ok(members.into_any())
            }
            &FixedSizeList(_, size) => {
                let nulls = nulls.map(|nulls| nulls.expand(size as usize));
                let shape = [shape, &[size as usize]].concat();
                self.convert(array.as_fixed_size_list().values(), &shape, nulls.as_ref())
            }
            Dictionary(_, values) => self.convert(&cast(array, values)?, shape, nulls),
            RunEndEncoded(_, values) => {
                self.convert(&cast(array, values.data_type())?, shape, nulls)
            }
            other => match dtype(other) {
                Some(dtype) => self.numbers(array, dtype, shape, nulls),
                None => self.objects(array, nulls)?.call_method1("reshape", (shape,)),
            },
        }
    }

    fn numbers(
        &self,
        array: &dyn Array,
        dtype: String,
        shape: &[usize],
        nulls: Option<&NullBuffer>,
    ) -> PyResult<Object<'py>> {
        let copy = |bytes, dtype| {
            self.numpy.call_method1("array", (View::of(bytes, shape.to_vec(), dtype),))
        };
        let bytes_of = |bits: &BooleanBuffer| Buffer::from_iter(bits.iter().map(u8::from));
        let values = match array.data_type() {
            Boolean => bytes_of(array.as_boolean().values()),
            Date32 | Time32(_) => View::numbers(&cast(array, &Int64)?),
            _ => View::numbers(array),
        };
        let values = copy(values, dtype)?;
        let Some(nulls) = nulls else { return Ok(values) };
        let mask = copy(bytes_of(&!nulls.inner()), "|b1".into())?;
        self.numpy.getattr("ma")?.call_method1("MaskedArray", (values, mask))
    }

    fn objects(&self, array: &dyn Array, nulls: Option<&NullBuffer>) -> PyResult<Object<'py>> {
        let py = self.numpy.py();
        let each = |value: &dyn Fn(usize) -> PyResult<Object<'py>>| {
            let object = |row| match nulls {
                Some(nulls) if nulls.is_null(row) => Ok(py.None().into_bound(py)),
                _ => value(row),
            };
            let objects =
                PyList::new(py, (0..array.len()).map(object).collect::<PyResult<Vec<_>>>()?)?;
            self.numpy.call_method1("fromiter", (objects, "O", array.len()))
        };
        let list = |items: &dyn Array| self.convert(items, &[items.len()], None);
        match array.data_type() {
            Null | Utf8 | LargeUtf8 | Utf8View => {
                let text = cast(array, &Utf8View)?;
                each(&|row| Ok(PyString::new(py, text.as_string_view().value(row)).into_any()))
            }
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
                let bytes = cast(array, &LargeBinary)?;
                each(&|row| Ok(PyBytes::new(py, bytes.as_binary::<i64>().value(row)).into_any()))
            }
            number if number.is_decimal() => {
                let (text, decimal) = (cast(array, &Utf8)?, py.import("decimal")?);
                each(&|row| decimal.call_method1("Decimal", (text.as_string::<i32>().value(row),)))
            }
            List(_) => each(&|row| list(&array.as_list::<i32>().value(row))),
            LargeList(_) => each(&|row| list(&array.as_list::<i64>().value(row))),
            ListView(_) => each(&|row| list(&array.as_list_view::<i32>().value(row))),
            LargeListView(_) => each(&|row| list(&array.as_list_view::<i64>().value(row))),
            Map(..) => each(&|row| list(&array.as_map().value(row))),
            other => Err(PyNotImplementedError::new_err(format!(
                "column {:?}: NumPy has no form of {other}",
                self.column
            ))),
        }
    }
}

fn cast(array: &dyn Array, to: &DataType) -> PyResult<ArrayRef> {
    arrow_cast::cast(array, to).map_err(exception)
}

/// In the notation of the array interface.
fn dtype(data_type: &DataType) -> Option<String> {
    let name = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    };
    Some(match data_type {
        Boolean => "|b1".into(),
        Date32 => "=M8[D]".into(),
        Date64 => "=M8[ms]".into(),
        Timestamp(unit, _) => format!("=M8[{}]", name(unit)),
        Duration(unit) | Time32(unit) | Time64(unit) => format!("=m8[{}]", name(unit)),
        other => return View::dtype(other),
    })
}
