//! Literals and keys as arrays of one row.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, Float64Array, make_array};
use arrow_buffer::{Buffer, i256};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use colfmt_common::cast::cast_strict;
use colfmt_common::decoded::nulls_of;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

use super::domain::{Domain, OrderKey, keys};
use super::range::KeyRange;
use crate::syntax::literal::Literal;

impl Literal {
    /// An array of `field`'s type. A value that it cannot hold exactly is an error; floats are rounded.
    pub(crate) fn to_array(&self, field: &Field) -> Result<ArrayRef> {
        let data_type = field.data_type();
        if *self == Self::NULL && field.is_nullable() {
            return nulls_of(data_type, 1);
        }
        self.instant_in(data_type).map_err(|error| error.with_column(field.name()))?;
        let place = KeyRange::of(self, data_type).filter(|place| place.from != place.after);
        // Rounding to a narrow float must not make an infinity of a number.
        let is_infinite = |place: &KeyRange| place.from.to_float().is_some_and(f64::is_infinite);
        let place = place.filter(|place| {
            !(value_type(data_type).is_floating() && is_infinite(place))
                || KeyRange::of(self, &DataType::Float64).is_some_and(|wide| is_infinite(&wide))
        });
        let array = place.and_then(|place| place.from.to_array(value_type(data_type)));
        let array = array.and_then(|array| cast_strict(&array, data_type).ok());
        array.ok_or_else(|| {
            let name = field.name();
            Error::invalid(format_args!("column {name:?} is {data_type} and cannot hold {self}"))
        })
    }
}

impl OrderKey {
    /// The value of `data_type` that has this key, if there is one.
    pub(crate) fn to_array(&self, data_type: &DataType) -> Option<ArrayRef> {
        let array = cast_strict(&widest(self, data_type)?, data_type).ok()?;
        (keys(&array).first()?.as_ref() == Some(self)).then_some(array)
    }
}

/// `key` in `data_type`, or in a type that casts to it. It may have lost its high bits.
fn widest(key: &OrderKey, data_type: &DataType) -> Option<ArrayRef> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    Some(match (key, Domain::of(data_type)) {
        (OrderKey::Bytes(bytes), _) => Arc::new(BinaryArray::from_iter_values([bytes])),
        (_, Domain::Float) => Arc::new(Float64Array::from_value(key.to_float()?, 1)),
        (OrderKey::Number(bit), Domain::Bool) => {
            Arc::new(BooleanArray::from(vec![bit.is_positive()]))
        }
        (OrderKey::Number(number), _) => {
            if let Decimal32(digits, _)
            | Decimal64(digits, _)
            | Decimal128(digits, _)
            | Decimal256(digits, _) = *data_type
                && number.wrapping_abs() >= i256::from(10).checked_pow(digits.into())?
            {
                return None;
            }
            let bytes =
                Buffer::from_slice_ref(&number.to_le_bytes()[..data_type.primitive_width()?]);
            make_array(ArrayData::builder(data_type.clone()).len(1).add_buffer(bytes).build().ok()?)
        }
    })
}
