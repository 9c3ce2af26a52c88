//! Single values: bounds in their binary form, partition values, and defaults in JSON.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float64Array,
    Int64Array, ListArray, MapArray, StringArray, StructArray, new_empty_array, new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use colfmt_common::{Error, Result};
use serde_json::Value as Json;

use super::avro::Datum;
use crate::data_file::MappedField;

/// A value of a primitive type. Those of one type compare as Iceberg orders them.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(super) enum Value {
    /// A boolean, an integer, an unscaled decimal, or a count of a time's unit.
    Integer(i128),
    Float(f64),
    Bytes(Vec<u8>),
}

/// How many units of a date or a timestamp make a day.
pub(super) fn units_per_day(data_type: &DataType) -> Option<i128> {
    match data_type {
        Date32 => Some(1),
        Timestamp(TimeUnit::Microsecond, _) => Some(86_400_000_000),
        Timestamp(TimeUnit::Nanosecond, _) => Some(86_400_000_000_000),
        _ => None,
    }
}

/// A decimal's unscaled value, from big-endian two's complement.
pub(super) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 16];
    wide[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(wide))
}

impl Value {
    /// From the binary form. Its length shows whether it is from before a type promotion.
    pub fn from_bound(bytes: &[u8], data_type: &DataType) -> Option<Self> {
        let four = <[u8; 4]>::try_from(bytes).ok();
        let eight = <[u8; 8]>::try_from(bytes).ok();
        Some(match (data_type, four, eight) {
            (Boolean, ..) => Self::Integer((*bytes.first()? != 0).into()),
            (Int32 | Int64 | Date32, Some(four), _) => {
                Self::Integer(i32::from_le_bytes(four).into())
            }
            (Timestamp(..), Some(days), _) => {
                Self::Integer(i128::from(i32::from_le_bytes(days)) * units_per_day(data_type)?)
            }
            (Int64 | Time64(_) | Timestamp(..), _, Some(eight)) => {
                Self::Integer(i64::from_le_bytes(eight).into())
            }
            (Float32 | Float64, Some(four), _) => Self::Float(f32::from_le_bytes(four).into()),
            (Float64, _, Some(eight)) => Self::Float(f64::from_le_bytes(eight)),
            (Decimal128(..), ..) => Self::Integer(unscaled(bytes)?),
            (Utf8 | Binary | FixedSizeBinary(_), ..) => Self::Bytes(bytes.to_vec()),
            _ => return None,
        })
    }

    /// From a partition tuple.
    pub fn from_datum(datum: &Datum, data_type: &DataType) -> Option<Self> {
        Some(match (datum, data_type) {
            (Datum::Long(number), _) => Self::Integer((*number).into()),
            (Datum::Double(number), _) => Self::Float(*number),
            (Datum::Bytes(bytes), Decimal128(..)) => Self::Integer(unscaled(bytes)?),
            // Avro also has a UUID as text.
            (Datum::Bytes(text), FixedSizeBinary(16)) if text.len() == 36 => {
                Self::Bytes(from_hex(str::from_utf8(text).ok()?)?)
            }
            (Datum::Bytes(bytes), _) => Self::Bytes(bytes.clone()),
            _ => return None,
        })
    }

    /// An array of one row, if it is a value of that type.
    pub fn to_array(&self, data_type: &DataType) -> Option<ArrayRef> {
        let array: ArrayRef = match (self, data_type) {
            (Self::Integer(number), Boolean) => Arc::new(BooleanArray::from(vec![*number != 0])),
            (Self::Integer(number), &Decimal128(precision, scale)) => {
                let array = Decimal128Array::from(vec![*number]);
                Arc::new(array.with_precision_and_scale(precision, scale).ok()?)
            }
            (Self::Integer(number), Int32 | Int64 | Date32 | Time64(_) | Timestamp(..)) => {
                Arc::new(Int64Array::from(vec![i64::try_from(*number).ok()?]))
            }
            (Self::Float(number), Float32 | Float64) => Arc::new(Float64Array::from(vec![*number])),
            (Self::Bytes(bytes), Utf8 | Binary) => Arc::new(BinaryArray::from_vec(vec![bytes])),
            (Self::Bytes(bytes), &FixedSizeBinary(length)) if bytes.len() == length as usize => {
                Arc::new(FixedSizeBinaryArray::try_from_iter([bytes].into_iter()).ok()?)
            }
            _ => return None,
        };
        cast(&array, data_type).ok()
    }
}

fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A UUID's dashes are skipped.
fn from_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.replace('-', "")).ok()
}

/// The default of `mapped` as an array of one row. Its children have their own defaults already.
pub(super) fn from_default(json: &Json, mapped: &MappedField) -> Result<ArrayRef> {
    let data_type = mapped.field.data_type();
    let mismatch = || Error::corrupt(format_args!("{json} is no value of {data_type}"));
    let items = |json: &Json, item: &MappedField| -> Result<ArrayRef> {
        let values = json.as_array().ok_or_else(mismatch)?.iter();
        let mut arrays = values.map(|it| from_default(it, item)).collect::<Result<Vec<_>>>()?;
        arrays.push(new_empty_array(item.field.data_type()));
        Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    };
    let value = match (json, data_type, &mapped.children[..]) {
        (Json::Null, ..) => return Ok(new_null_array(data_type, 1)),
        (Json::Object(given), Struct(fields), children) => {
            let member = |child: &MappedField| match (
                child.id.and_then(|id| given.get(&id.to_string())),
                &child.default,
            ) {
                (None, Some(default)) => Ok(default.clone()),
                (json, _) => from_default(json.unwrap_or(&Json::Null), child),
            };
            let columns = children.iter().map(member).collect::<Result<_>>()?;
            return Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                None,
                1,
            )?));
        }
        (_, List(field), [item]) => {
            let values = items(json, item)?;
            let offsets = OffsetBuffer::from_lengths([values.len()]);
            return Ok(Arc::new(ListArray::try_new(field.clone(), offsets, values, None)?));
        }
        (Json::Object(_), Map(entries, _), [key, value]) => {
            let columns = vec![items(&json["keys"], key)?, items(&json["values"], value)?];
            let offsets = OffsetBuffer::from_lengths([columns[0].len()]);
            let fields = [key.field.clone(), value.field.clone()].into();
            let pairs = StructArray::try_new(fields, columns, None)?;
            return Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, None, false)?));
        }
        (Json::String(text), Binary | FixedSizeBinary(_), _) => from_hex(text).map(Value::Bytes),
        (Json::String(text), _, []) => {
            return cast(&(Arc::new(StringArray::from(vec![text.as_str()])) as _), data_type);
        }
        (Json::Bool(flag), Boolean, _) => Some(Value::Integer((*flag).into())),
        (Json::Number(number), Float32 | Float64, _) => number.as_f64().map(Value::Float),
        (Json::Number(number), Int32 | Int64, _) => number.as_i128().map(Value::Integer),
        _ => None,
    };
    value.and_then(|value| value.to_array(data_type)).ok_or_else(mismatch)
}
