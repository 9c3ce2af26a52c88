//! Columns as NumPy arrays, through the array interface, so that nothing links to NumPy.
//!
//! The `numpy` crate needs a Rust type for each dtype and unit of time, and `unsafe` to lend a buffer.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

/// Numbers in row-major order. NumPy keeps it alive as the base of its array.
#[pyclass(module = "colfmt._native", frozen)]
pub struct NumpyView {
    numbers: Buffer,
    shape: Vec<usize>,
    dtype: String,
}

impl NumpyView {
    pub fn new(column: &ArrayRef) -> Result<Self, String> {
        let mut shape = vec![column.len()];
        let mut array = column.clone();
        let dtype = loop {
            if array.null_count() > 0 {
                return Err("a NumPy view cannot hold its nulls".into());
            }
            let (length, items) = match array.data_type() {
                DataType::FixedSizeList(_, length) => {
                    (*length as usize, array.as_fixed_size_list().values().clone())
                }
                DataType::List(_) => even_lists(array.as_list::<i32>())?,
                DataType::LargeList(_) => even_lists(array.as_list::<i64>())?,
                number if let Some(dtype) = Self::dtype(number) => break dtype,
                other => return Err(format!("a NumPy view holds numbers, not {other}")),
            };
            shape.push(length);
            array = items;
        };
        Self::of(Self::numbers(&array), shape, dtype)
    }

    /// Fails unless `numbers` fill the `shape`, since NumPy reads through a bare pointer.
    pub fn of(numbers: Buffer, shape: Vec<usize>, dtype: String) -> Result<Self, String> {
        let needed = item_size(&dtype)
            .and_then(|size| shape.iter().try_fold(size, |all, &length| all.checked_mul(length)));
        if needed.is_none_or(|needed| needed > numbers.len()) {
            return Err(format!("{} bytes are no {dtype} array of shape {shape:?}", numbers.len()));
        }
        Ok(Self { numbers, shape, dtype })
    }

    /// The values of a primitive array.
    pub fn numbers(array: &dyn Array) -> Buffer {
        let data = array.to_data();
        let width = array.data_type().primitive_width().unwrap_or(1);
        data.buffers()[0].slice(data.offset() * width)
    }

    pub fn dtype(data_type: &DataType) -> Option<String> {
        let kind = match data_type {
            number if number.is_floating() => 'f',
            number if number.is_signed_integer() => 'i',
            number if number.is_unsigned_integer() => 'u',
            _ => return None,
        };
        Some(format!("={kind}{}", data_type.primitive_width()?))
    }
}

/// The bytes of one item of a type such as `=f4` or `=M8[ms]`. Objects and text have none here.
fn item_size(dtype: &str) -> Option<usize> {
    match dtype.as_bytes() {
        [_, b'b' | b'i' | b'u' | b'f', size @ (b'1' | b'2' | b'4' | b'8')]
        | [_, b'm' | b'M', size @ b'8', b'[', ..] => Some(usize::from(size - b'0')),
        _ => None,
    }
}

/// The one length of the lists, and their items.
fn even_lists<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
) -> Result<(usize, ArrayRef), String> {
    let length = lists.offsets().lengths().next().unwrap_or(0);
    if let Some(other) = lists.offsets().lengths().find(|&other| other != length) {
        return Err(format!("its lists differ in length ({length} and {other})"));
    }
    Ok((length, lists.values().slice(lists.offsets()[0].as_usize(), length * lists.len())))
}

#[pymethods]
impl NumpyView {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        let read_only = true;
        interface.set_item("version", 3)?;
        interface.set_item("shape", PyTuple::new(py, &self.shape)?)?;
        interface.set_item("typestr", &self.dtype)?;
        interface.set_item("data", (self.numbers.as_ptr().expose_provenance(), read_only))?;
        Ok(interface)
    }
}
