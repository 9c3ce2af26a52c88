//! Partition specs, and what a transform's result says of the values that it was made from.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, TimeUnit};
use chrono::NaiveDate;
use colfmt_common::{Error, Result};
use colfmt_expr::OrderKey;
use serde::Deserialize;

use super::avro::{Datum, Layout};
use super::metadata::TableMetadata;
use super::schema::find_primitive;
use super::value::{Value, units_per_day, unscaled};
use crate::data_file::MappedField;

/// Version 1 need not record the ids of partition fields. They count up from this.
const FIRST_FIELD_ID: i64 = 1000;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionField {
    /// A transform of several columns has none.
    source_id: Option<i32>,
    field_id: Option<i64>,
    name: String,
    transform: Transform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub(super) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// It still tells partitions apart.
    Unknown,
}

impl From<String> for Transform {
    fn from(text: String) -> Self {
        let (name, rest) = text.split_once('[').unwrap_or((&text, ""));
        let parameter = rest.strip_suffix(']').and_then(|it| it.trim().parse().ok());
        match (name, parameter) {
            ("identity", None) => Self::Identity,
            ("bucket", Some(count @ 1..)) => Self::Bucket(count),
            ("truncate", Some(width @ 1..)) => Self::Truncate(width),
            ("year", None) => Self::Year,
            ("month", None) => Self::Month,
            ("day", None) => Self::Day,
            ("hour", None) => Self::Hour,
            ("void", None) => Self::Void,
            _ => Self::Unknown,
        }
    }
}

/// A spec, with the places of its fields in the tuples of one manifest.
pub(super) struct BoundSpec {
    id: i32,
    fields: Vec<BoundField>,
}

struct BoundField {
    source_id: Option<i32>,
    transform: Transform,
    position: usize,
    is_decimal: bool,
}

impl BoundSpec {
    /// A `void` field says nothing, and is left out.
    pub fn new(
        id: i32,
        fields: &[PartitionField],
        tuple: &Layout,
        table: &TableMetadata,
    ) -> Result<Self> {
        let bind = |(field, usual_id): (&PartitionField, i64)| {
            let PartitionField { source_id, field_id, ref name, transform } = *field;
            let position = tuple.position(field_id.unwrap_or(usual_id), name).ok_or_else(|| {
                Error::corrupt(format_args!("its partitions lack the field {name:?}"))
            })?;
            let source = table.schemas.iter().find_map(|it| find_primitive(&it.fields, source_id?));
            let is_decimal = source.is_some_and(|source| source.is_decimal());
            Ok(BoundField { source_id, transform, position, is_decimal })
        };
        let fields = fields.iter().zip(FIRST_FIELD_ID..);
        let fields = fields.filter(|(field, _)| field.transform != Transform::Void);
        Ok(Self { id, fields: fields.map(bind).collect::<Result<_>>()? })
    }
}

/// The partition of one file.
pub(super) struct Partition {
    spec: Arc<BoundSpec>,
    values: Vec<Datum>,
    /// Equal for equal specs and values, also across a type promotion.
    pub key: Arc<str>,
}

impl Partition {
    pub fn new(spec: &Arc<BoundSpec>, tuple: &[Datum]) -> Self {
        let value = |field: &BoundField| tuple.get(field.position).cloned().unwrap_or_default();
        let values: Vec<_> = spec.fields.iter().map(value).collect();
        let mut key = spec.id.to_string();
        for (field, value) in spec.fields.iter().zip(&values) {
            let _ = match value {
                Datum::Bytes(bytes) if field.is_decimal => write!(key, "/{:?}", unscaled(bytes)),
                Datum::Bytes(bytes) => write!(key, "/\"{}\"", bytes.escape_ascii()),
                Datum::Long(number) => write!(key, "/{number}"),
                Datum::Double(number) => write!(key, "/{number:?}"),
                Datum::Null | Datum::List(_) => write!(key, "/null"),
            };
        }
        Self { spec: spec.clone(), values, key: key.into() }
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.values.is_empty()
    }

    /// The known transforms of the field `source_id`, each with its result.
    pub fn of_source(&self, source_id: Option<i32>) -> impl Iterator<Item = (Transform, &Datum)> {
        let is_wanted = move |(field, _): &(&BoundField, _)| {
            source_id.is_some()
                && field.source_id == source_id
                && field.transform != Transform::Unknown
        };
        self.spec
            .fields
            .iter()
            .zip(&self.values)
            .filter(is_wanted)
            .map(|(it, value)| (it.transform, value))
    }

    /// The values of those `columns` that are partitioned by identity.
    pub fn constants(&self, columns: &[MappedField]) -> Result<Vec<(FieldRef, ArrayRef)>> {
        let constant = |MappedField { field, id, .. }: &MappedField| {
            let (_, datum) = self.of_source(*id).find(|(it, _)| *it == Transform::Identity)?;
            let data_type = field.data_type();
            let array = match datum {
                Datum::Null => Some(new_null_array(data_type, 1)),
                _ => Value::from_datum(datum, data_type).and_then(|it| it.to_array(data_type)),
            };
            Some(array.map(|array| (field.clone(), array)).ok_or_else(|| {
                let cause = format_args!("the partition value {datum:?} is no {data_type}");
                Error::corrupt(cause).with_column(field.name())
            }))
        };
        columns.iter().filter_map(constant).collect()
    }
}

impl Transform {
    /// Bounds on the values of `data_type` that have this `result`.
    pub fn bounds(self, result: &Datum, data_type: &DataType) -> [Option<Value>; 2] {
        match (self, Value::from_datum(result, data_type)) {
            (Self::Identity, value) => [value.clone(), value],
            // Near a type's least value, truncation wraps around to what is no multiple.
            (Self::Truncate(width), Some(Value::Integer(low))) if low % i128::from(width) == 0 => {
                [Some(low), low.checked_add(i128::from(width) - 1)].map(|it| it.map(Value::Integer))
            }
            (Self::Truncate(width), Some(Value::Bytes(prefix))) => {
                let high = above_prefix(&prefix, width as usize, data_type);
                [Some(prefix), high].map(|it| it.map(Value::Bytes))
            }
            (Self::Year | Self::Month | Self::Day | Self::Hour, Some(Value::Integer(period))) => {
                // Iceberg up to 0.10 put some times before 1970 into the next period.
                let low = self.start(period - i128::from(period <= 0), data_type);
                let high = self.start(period + 1, data_type).map(|next| next - 1);
                [low, high].map(|it| it.map(Value::Integer))
            }
            _ => [None, None],
        }
    }

    /// The first value of the year, month, day or hour with this number.
    fn start(self, period: i128, data_type: &DataType) -> Option<i128> {
        let first_day = |months: i128| {
            let year = i32::try_from(1970 + months.div_euclid(12)).ok()?;
            let date = NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?;
            Some(i128::from(date.to_epoch_days()))
        };
        let day = units_per_day(data_type)?;
        match self {
            Self::Year => first_day(period.checked_mul(12)?)?.checked_mul(day),
            Self::Month => first_day(period)?.checked_mul(day),
            Self::Day => period.checked_mul(day),
            _ => period.checked_mul(day / 24).filter(|_| day > 1),
        }
    }
}

/// A value that none is above whose first `width` characters or bytes are `prefix`.
fn above_prefix(prefix: &[u8], width: usize, data_type: &DataType) -> Option<Vec<u8>> {
    if *data_type == Utf8 {
        let mut text = str::from_utf8(prefix).ok()?.to_owned();
        if text.chars().count() >= width {
            let last = text.pop()?;
            text.push((last..=char::MAX).nth(1)?);
        }
        return Some(text.into_bytes());
    }
    let mut bytes = prefix.to_vec();
    if bytes.len() >= width {
        let last = bytes.pop()?;
        bytes.push(last.checked_add(1)?);
    }
    Some(bytes)
}

/// The bucket, out of `count`, of a value of `data_type`.
pub(super) fn bucket(value: &OrderKey, data_type: &DataType, count: u32) -> Option<i64> {
    Some(((hash(value, data_type)? & i32::MAX as u32) % count).into())
}

fn hash(value: &OrderKey, data_type: &DataType) -> Option<u32> {
    let murmur = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).ok();
    let number = match value {
        OrderKey::Bytes(bytes) => return murmur(bytes),
        OrderKey::Number(number) => number.to_i128()?,
    };
    let long = match data_type {
        Decimal128(..) => {
            let sign_bits = (number ^ (number >> 127)).leading_zeros() as usize;
            return murmur(&number.to_be_bytes()[(sign_bits - 1) / 8..]);
        }
        Timestamp(TimeUnit::Nanosecond, _) => number.div_euclid(1000),
        Int32 | Int64 | Date32 | Time64(_) | Timestamp(..) => number,
        _ => return None,
    };
    murmur(&i64::try_from(long).ok()?.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use arrow_buffer::i256;

    use super::*;

    #[test]
    fn hashes_are_those_of_the_specification() {
        let number = |value: i64| OrderKey::Number(i256::from(value));
        let cases = [
            (number(34), Int32, 2017239379),
            (number(1420), Decimal128(4, 2), -500754589),
            (number(17486), Date32, -653330422),
            (number(81_068_000_000), Time64(TimeUnit::Microsecond), -662762989),
            (number(1_510_871_468_000_001), Timestamp(TimeUnit::Microsecond, None), -1207196810),
            (number(1_510_871_468_000_001_001), Timestamp(TimeUnit::Nanosecond, None), -1207196810),
            (OrderKey::Bytes(b"iceberg".into()), Utf8, 1210000089),
            (OrderKey::Bytes(vec![0, 1, 2, 3]), FixedSizeBinary(4), -188683207),
        ];
        for (value, data_type, expected) in cases {
            assert_eq!(hash(&value, &data_type).map(|it| it as i32), Some(expected), "{data_type}");
        }
    }

    #[test]
    fn a_truncation_that_wrapped_around_gives_no_bounds() {
        let wrapped = i32::MIN.wrapping_sub(i32::MIN.rem_euclid(10));
        assert_eq!(
            Transform::Truncate(10).bounds(&Datum::Long(wrapped.into()), &Int32),
            [None, None]
        );
    }
}
