//! Bounds on what decoding makes. Nulls, runs and dictionary keys take next to no room in a file,
//! so the size of a page says little of the size of its values.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_schema::DataType;
use colfmt_core::limits::check_limit;

use crate::Result;
use crate::error::overflow;

/// Refuses so many `bytes` of one column in a batch. The pipeline then asks for fewer rows, so a
/// user sees the error only for a single row.
#[inline]
pub fn check_decoded(bytes: usize, page_bytes: usize) -> Result<()> {
    check_limit("the decoded size of a row", bytes, "page_bytes", page_bytes).map_err(overflow)
}

/// About how many bytes an element of an array takes even if it is null; at least one.
pub fn slot_bytes(data_type: &DataType) -> usize {
    let bytes = match data_type {
        DataType::Null | DataType::Boolean => 1,
        DataType::FixedSizeBinary(width) => *width as usize,
        DataType::FixedSizeList(item, size) => {
            slot_bytes(item.data_type()).saturating_mul(*size as usize)
        }
        DataType::Struct(fields) => {
            fields.iter().map(|field| slot_bytes(field.data_type())).fold(0, usize::saturating_add)
        }
        DataType::Dictionary(_, values) => slot_bytes(values),
        other => other.primitive_width().unwrap_or(8),
    };
    bytes.max(1)
}

/// For an array that was built without Arrow's checks. Debug builds, and so all tests, make them.
pub fn validated_in_debug(array: impl Array + 'static) -> ArrayRef {
    debug_assert_eq!(array.to_data().validate_full().map_err(|error| error.to_string()), Ok(()));
    Arc::new(array)
}

/// `len` nulls, of a type whose width a file may merely claim.
pub fn nulls_of(data_type: &DataType, len: usize) -> Result<ArrayRef> {
    let bytes = slot_bytes(data_type).saturating_mul(len);
    // Arrow ends the process if it gets no memory, so the allocator is asked first.
    let mut probe = Vec::<u8>::new();
    if probe.try_reserve_exact(bytes).is_err() {
        return Err(overflow(format_args!("there is no memory for {bytes} bytes of nulls")));
    }
    drop(std::hint::black_box(probe));
    Ok(new_null_array(data_type, len))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn nulls_too_wide_for_any_memory_are_an_error() {
        let wide = |item| DataType::new_fixed_size_list(item, i32::MAX, true);
        assert_eq!(nulls_of(&wide(wide(DataType::Int64)), 1).unwrap_err().kind(), ErrorKind::Limit);
        assert_eq!(nulls_of(&DataType::FixedSizeBinary(9), 3).unwrap().null_count(), 3);
    }
}
