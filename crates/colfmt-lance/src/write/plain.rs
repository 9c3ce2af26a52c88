//! Arrays of any layout, in the few layouts that a page is made from.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

pub fn wrong_type(array: &dyn Array) -> Error {
    Error::invalid(format_args!("values of type {} do not fit it", array.data_type()))
}

/// The values themselves, where `array` has keys or runs.
pub fn without_dictionary(array: &ArrayRef) -> Result<ArrayRef> {
    match value_type(array.data_type()) {
        same if same == array.data_type() => Ok(array.clone()),
        plain => Ok(arrow_cast::cast(array, plain)?),
    }
}

/// `array` in a layout that `Slots` takes, if its values are of the `stored` type.
pub fn normalize(array: &ArrayRef, stored: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    fn is_same(given: &DataType, stored: &DataType) -> bool {
        match (given, stored) {
            (FixedSizeList(a, m), FixedSizeList(b, n)) => {
                m == n && is_same(a.data_type(), b.data_type())
            }
            (Utf8 | LargeUtf8, Utf8 | LargeUtf8) | (Binary | LargeBinary, Binary | LargeBinary) => {
                true
            }
            _ => given == stored,
        }
    }
    fn plain(given: &DataType) -> DataType {
        match given {
            Utf8View => LargeUtf8,
            BinaryView => LargeBinary,
            Decimal32(precision, scale) | Decimal64(precision, scale) => {
                Decimal128(*precision, *scale)
            }
            Dictionary(_, values) => plain(values),
            FixedSizeList(item, size) => {
                DataType::new_fixed_size_list(plain(item.data_type()), *size, true)
            }
            other => other.clone(),
        }
    }
    let (given, stored) = (array.data_type(), plain(stored));
    match given {
        _ if is_same(given, &stored) => Ok(array.clone()),
        _ if is_same(&plain(given), &stored) => Ok(arrow_cast::cast(array, &plain(given))?),
        Null => Ok(arrow_cast::cast(array, &stored)?),
        _ => Err(wrong_type(array)),
    }
}

pub fn large_binary(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(arrow_cast::cast(&normalize(array, &DataType::Binary)?, &DataType::LargeBinary)?)
}
