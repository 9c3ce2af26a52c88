//! One order for the values of every type.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::i256;
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

pub(crate) const SECOND_NANOS: i64 = 1_000_000_000;
pub(crate) const DAY_SECONDS: i64 = 86_400;
pub(crate) const DAY_NANOS: i64 = DAY_SECONDS * SECOND_NANOS;

/// A value, in a form that sorts as filters compare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderKey {
    /// A boolean, an integer, a count of its column's unit, or a float's rank.
    Number(i256),
    /// A string or a binary value.
    Bytes(Vec<u8>),
}

impl OrderKey {
    /// The key of a float of any width.
    pub fn from_float(value: f64) -> Self {
        Self::Number(float_rank(value).into())
    }

    /// The key of each value; `None` for a null, and for a type without an order.
    pub fn of_values(values: &dyn Array) -> Vec<Option<Self>> {
        keys(values)
    }

    /// The float that has this key. Zero also stands for -0.0, and NaN for every NaN.
    pub fn to_float(&self) -> Option<f64> {
        let Self::Number(rank) = self else { return None };
        let rank = i64::try_from(rank.to_i128()?).ok()?;
        Some(f64::from_bits(rank.unsigned_abs()).copysign(rank as f64))
    }

    /// The least key above this one.
    pub(crate) fn next(&self) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.wrapping_add(i256::ONE)),
            Self::Bytes(bytes) => Self::Bytes([bytes, &[0][..]].concat()),
        }
    }
}

/// Numbers the floats in order, with one rank for both zeros and the highest for all NaNs.
#[inline(always)]
pub(crate) fn float_rank(value: f64) -> i64 {
    const INFINITY: i64 = f64::INFINITY.to_bits() as i64;
    let bits = value.to_bits() as i64;
    let magnitude = bits & i64::MAX;
    let rank = if bits < 0 { -magnitude } else { magnitude };
    if magnitude > INFINITY { INFINITY + 1 } else { rank }
}

/// What a type's keys mean. Types of one domain share their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Bool,
    Number {
        scale: i8,
    },
    Float,
    Text,
    Binary,
    Instant {
        nanos: i64,
    },
    Time {
        nanos: i64,
    },
    Duration {
        nanos: i64,
    },
    /// It has no values, so it can be compared with anything.
    Null,
    /// It can only be tested for nulls.
    Unordered,
}

impl Domain {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        };
        match data_type {
            Null => Self::Null,
            Boolean => Self::Bool,
            Float16 | Float32 | Float64 => Self::Float,
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => Self::Number { scale: *scale },
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 => Self::Instant { nanos: DAY_NANOS },
            Date64 => Self::Instant { nanos: 1_000_000 },
            Timestamp(unit, _) => Self::Instant { nanos: nanos(unit) },
            Time32(unit) | Time64(unit) => Self::Time { nanos: nanos(unit) },
            Duration(unit) => Self::Duration { nanos: nanos(unit) },
            Dictionary(_, values) => Self::of(values),
            _ if data_type.is_integer() => Self::Number { scale: 0 },
            _ => Self::Unordered,
        }
    }
}

/// The keys of a primitive array of whole numbers, whatever they count.
fn integers(array: &dyn Array, width: usize) -> Vec<Option<OrderKey>> {
    let (data, is_signed) = (array.to_data(), !array.data_type().is_unsigned_integer());
    let values = data.buffers()[0][data.offset() * width..].chunks_exact(width);
    let key = |(index, value): (usize, &[u8])| {
        let mut wide = [if is_signed && value[width - 1] >= 0x80 { 0xff } else { 0 }; 32];
        wide[..width].copy_from_slice(value);
        array.is_valid(index).then(|| OrderKey::Number(i256::from_le_bytes(wide)))
    };
    values.take(array.len()).enumerate().map(key).collect()
}

fn floats<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> Vec<Option<OrderKey>> {
    array
        .as_primitive::<T>()
        .iter()
        .map(|value| Some(OrderKey::from_float(value?.into())))
        .collect()
}

/// The key of each value; `None` for a null, and for a type without an order.
pub(crate) fn keys(array: &dyn Array) -> Vec<Option<OrderKey>> {
    fn bytes<T: AsRef<[u8]>>(values: impl IntoIterator<Item = Option<T>>) -> Vec<Option<OrderKey>> {
        values.into_iter().map(|value| Some(OrderKey::Bytes(value?.as_ref().to_vec()))).collect()
    }
    let bit = |value: Option<bool>| Some(OrderKey::Number(i64::from(value?).into()));
    match array.data_type() {
        DataType::Float16 => floats::<Float16Type>(array),
        DataType::Float32 => floats::<Float32Type>(array),
        DataType::Float64 => floats::<Float64Type>(array),
        DataType::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano) => {
            vec![None; array.len()]
        }
        other if let Some(width) = other.primitive_width() => integers(array, width),
        DataType::Boolean => array.as_boolean().iter().map(bit).collect(),
        DataType::Utf8 => bytes(array.as_string::<i32>()),
        DataType::LargeUtf8 => bytes(array.as_string::<i64>()),
        DataType::Utf8View => bytes(array.as_string_view()),
        DataType::Binary => bytes(array.as_binary::<i32>()),
        DataType::LargeBinary => bytes(array.as_binary::<i64>()),
        DataType::BinaryView => bytes(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes(array.as_fixed_size_binary()),
        DataType::Dictionary(_, values) => match arrow_cast::cast(array, values) {
            Ok(plain) => keys(&plain),
            Err(_) => vec![None; array.len()],
        },
        _ => vec![None; array.len()],
    }
}
