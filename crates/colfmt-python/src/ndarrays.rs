//! Whole batches as NumPy arrays of their own. A column's type decides its shape, whatever its values.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::DataType::{self, *};
use arrow_schema::Field;
use colfmt::display::unit_name;
use pyo3::exceptions::{PyNotImplementedError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyType};

use crate::batch::Batch;
use crate::error::exception;
use crate::numpy::NumpyView;
use crate::tensor::Tensor;

type Object<'py> = Bound<'py, PyAny>;

static TIMES: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// A dict of arrays, by column. A null number, boolean or time is an error unless `mask_nulls`.
#[pyfunction]
pub fn to_ndarrays<'py>(py: Python<'py>, batch: &Batch, mask_nulls: bool) -> PyResult<Object<'py>> {
    let converter = Converter { numpy: &py.import("numpy")?, mask_nulls, path: &[] };
    converter.members(&StructArray::from(batch.0.clone()), &[batch.0.num_rows()], None)
}

struct Converter<'a, 'py> {
    numpy: &'a Bound<'py, PyModule>,
    mask_nulls: bool,
    /// The names of the column, and of the fields of structs within it.
    path: &'a [&'a str],
}

impl<'py> Converter<'_, 'py> {
    /// `array`, which holds `field`, in that `shape`. Its parents may make more of it null.
    fn convert(
        &self,
        field: &Field,
        array: &dyn Array,
        shape: &[usize],
        parents: Option<&NullBuffer>,
    ) -> PyResult<Object<'py>> {
        let nulls = NullBuffer::union(parents, array.logical_nulls().as_ref());
        let nulls = nulls.as_ref().filter(|nulls| nulls.null_count() > 0);
        match array.data_type() {
            Struct(_) => self.members(array.as_struct(), shape, nulls),
            FixedSizeList(item, size) => {
                let size = *size as usize;
                let tensor = Tensor::of(field, size).map_err(|cause| self.refuse(&cause))?;
                let tensor = tensor.unwrap_or(Tensor { shape: vec![size], permutation: None });
                let items = self.convert(
                    item,
                    array.as_fixed_size_list().values(),
                    &[shape, &tensor.shape].concat(),
                    nulls.map(|nulls| nulls.expand(size)).as_ref(),
                )?;
                match tensor.permutation {
                    Some(permutation) => permute(items, shape.len(), &permutation),
                    None => Ok(items),
                }
            }
            Dictionary(_, values) => self.convert(field, &cast(array, values)?, shape, nulls),
            RunEndEncoded(_, values) => {
                self.convert(values, &cast(array, values.data_type())?, shape, nulls)
            }
            other => match dtype(other) {
                Some(dtype) => self.numbers(array, dtype, shape, nulls),
                None => self.objects(array, nulls)?.call_method1("reshape", (shape,)),
            },
        }
    }

    fn members(
        &self,
        array: &StructArray,
        shape: &[usize],
        nulls: Option<&NullBuffer>,
    ) -> PyResult<Object<'py>> {
        let members = PyDict::new(self.numpy.py());
        for (field, child) in array.fields().iter().zip(array.columns()) {
            let inner = Converter { path: &[self.path, &[field.name()]].concat(), ..*self };
            members.set_item(field.name(), inner.convert(field, child, shape, nulls)?)?;
        }
        Ok(members.into_any())
    }

    fn numbers(
        &self,
        array: &dyn Array,
        dtype: String,
        shape: &[usize],
        nulls: Option<&NullBuffer>,
    ) -> PyResult<Object<'py>> {
        if nulls.is_some() && !self.mask_nulls {
            return Err(self.refuse(
                "it has a null, which an array of its type cannot hold; filter such rows out, \
                 or pass nulls=\"mask\" for masked arrays",
            ));
        }
        let copy = |bytes, dtype| {
            let view =
                NumpyView::of(bytes, shape.to_vec(), dtype).map_err(|why| self.refuse(&why))?;
            self.numpy.call_method1("array", (view,))
        };
        let bytes_of = |bits: &BooleanBuffer| Buffer::from_iter(bits.iter().map(u8::from));
        let values = match array.data_type() {
            Boolean => bytes_of(array.as_boolean().values()),
            Date32 | Time32(_) => NumpyView::numbers(&cast(array, &Int64)?),
            _ => NumpyView::numbers(array),
        };
        let values = copy(values, dtype)?;
        let Some(nulls) = nulls else {
            if !array.data_type().is_temporal() {
                return Ok(values);
            }
            return values
                .call_method1("view", (TIMES.import(self.numpy.py(), "colfmt._times", "Times")?,));
        };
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
        let list =
            |item: &Field, items: &dyn Array| self.convert(item, items, &[items.len()], None);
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
                let text = cast(array, &Utf8)?;
                let decimal = py.import("decimal")?;
                each(&|row| decimal.call_method1("Decimal", (text.as_string::<i32>().value(row),)))
            }
            List(item) => each(&|row| list(item, &array.as_list::<i32>().value(row))),
            LargeList(item) => each(&|row| list(item, &array.as_list::<i64>().value(row))),
            ListView(item) => each(&|row| list(item, &array.as_list_view::<i32>().value(row))),
            LargeListView(item) => each(&|row| list(item, &array.as_list_view::<i64>().value(row))),
            Map(entry, _) => each(&|row| list(entry, &array.as_map().value(row))),
            other => Err(PyNotImplementedError::new_err(format!(
                "column {:?}: NumPy has no form of {other}",
                self.path.join(".")
            ))),
        }
    }

    fn refuse(&self, cause: &str) -> PyErr {
        PyValueError::new_err(format!("column {:?}: {cause}", self.path.join(".")))
    }
}

/// Puts the dimensions that follow the `outer` ones in the order of `permutation`.
fn permute<'py>(items: Object<'py>, outer: usize, permutation: &[usize]) -> PyResult<Object<'py>> {
    if let Ok(members) = items.cast::<PyDict>() {
        for (name, member) in members.copy()? {
            members.set_item(name, permute(member, outer, permutation)?)?;
        }
        return Ok(items);
    }
    let inner = outer + permutation.len()..items.getattr("ndim")?.extract()?;
    let axes = (0..outer).chain(permutation.iter().map(|axis| outer + axis)).chain(inner);
    items.call_method1("transpose", (axes.collect::<Vec<_>>(),))
}

fn cast(array: &dyn Array, to: &DataType) -> PyResult<ArrayRef> {
    arrow_cast::cast(array, to).map_err(exception)
}

/// In the notation of the array interface.
fn dtype(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        Boolean => "|b1".into(),
        Date32 => "=M8[D]".into(),
        Date64 => "=M8[ms]".into(),
        Timestamp(unit, _) => format!("=M8[{}]", unit_name(*unit)),
        Duration(unit) | Time32(unit) | Time64(unit) => format!("=m8[{}]", unit_name(*unit)),
        other => return NumpyView::dtype(other),
    })
}
