//! The keys of Arrow dictionaries.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DataType, FieldRef, Fields, Schema};

use crate::Result;
use crate::cast::cast_strict;
use crate::metadata::with_fields;
use crate::nesting::{has_list, map_leaves};

/// A dictionary of `values`, whose `keys` are cast to `key_type`.
pub fn with_key_type(keys: &dyn Array, key_type: &DataType, values: &ArrayRef) -> Result<ArrayRef> {
    let data_type =
        DataType::Dictionary(key_type.clone().into(), values.data_type().clone().into());
    let keys = cast_strict(keys, key_type)?.into_data().into_builder();
    Ok(make_array(keys.data_type(data_type).child_data(vec![values.to_data()]).build()?))
}

/// How many values keys of this integer type can tell apart, or `usize::MAX` if that is more.
pub fn key_capacity(keys: &DataType) -> usize {
    let bits = 8 * keys.primitive_width().unwrap_or(0) - usize::from(keys.is_signed_integer());
    2_usize.saturating_pow(bits as u32)
}

/// Whether keys of this type have fewer than 32 bits, so that a column may well outgrow them.
pub fn are_narrow_keys(keys: &DataType) -> bool {
    key_capacity(keys) <= 1 << 16
}

/// Widens the keys of dictionaries that could not tell the values of so many `rows` apart.
pub fn widen_keys(schema: &Schema, rows: usize) -> Schema {
    let widened = |field: &FieldRef| {
        let values = if has_list(field.data_type()) { usize::MAX } else { rows };
        map_leaves(field, &|leaf| match leaf {
            DataType::Dictionary(keys, entries)
                if are_narrow_keys(keys) && values >= key_capacity(keys) =>
            {
                DataType::Dictionary(Box::new(DataType::Int32), entries.clone())
            }
            other => other.clone(),
        })
    };
    let fields: Fields = schema.fields().iter().map(widened).collect();
    with_fields(schema, fields)
}

#[cfg(test)]
mod tests {
    use arrow_schema::DataType::*;

    use super::*;

    #[test]
    fn keys_count_from_zero_to_their_greatest_value() {
        let types = [Int8, UInt8, Int16, UInt16, Int32, UInt64];
        let capacities = [128, 256, 32_768, 65_536, 1 << 31, usize::MAX];
        assert_eq!(types.each_ref().map(key_capacity), capacities);
        assert_eq!(types.each_ref().map(are_narrow_keys), [true, true, true, true, false, false]);
    }
}
