//! One order for the values of every type, and where a literal falls in it.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::i256;
use arrow_cast::parse::{parse_interval_month_day_nano, string_to_time_nanoseconds};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

use super::Literal;
use super::literal::{LiteralType, Value};
use super::tokens::decode_hex;

const DAY_NANOS: i64 = 86_400_000_000_000;
/// No Arrow number has more.
const MAX_DIGITS: usize = 76;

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

/// Where a literal falls among a type's keys. The two are equal if no value equals it.
pub(crate) struct KeyRange {
    /// The least key that is not below it.
    pub from: OrderKey,
    /// The least key that is above it.
    pub after: OrderKey,
}

impl KeyRange {
    pub fn at(key: OrderKey) -> Self {
        Self { after: key.next(), from: key }
    }

    fn near(floor: i256, exact: bool) -> Self {
        let Self { from, after } = Self::at(OrderKey::Number(floor));
        Self { from: if exact { from } else { after.clone() }, after }
    }

    /// `None` if the literal is not a value of this kind.
    pub fn of(literal: &Literal, data_type: &DataType) -> Option<Self> {
        use Value::{Text, Typed};
        let data_type = value_type(data_type);
        let units = |total: i128, unit: i64| {
            let unit = i128::from(unit);
            Self::near(i256::from_i128(total.div_euclid(unit)), total % unit == 0)
        };
        let uuid = |text: &str| decode_hex(&text.replace('-', "")).filter(|id| id.len() == 16);
        let bytes = |bytes: &[u8]| Self::at(OrderKey::Bytes(bytes.to_vec()));
        Some(match (Domain::of(data_type), &literal.0) {
            (Domain::Bool, Value::Bool(value)) => Self::near(i64::from(*value).into(), true),
            (Domain::Number { scale }, _) => Self::of_number(number_text(literal)?, scale)?,
            (Domain::Float, _) => Self::at(OrderKey::from_float(rounded(literal, data_type)?)),
            (Domain::Binary, Typed(LiteralType::Uuid, text)) => bytes(&uuid(text)?),
            (_, Text(text)) if *data_type == DataType::FixedSizeBinary(16) => {
                bytes(uuid(text).as_deref().unwrap_or(text.as_bytes()))
            }
            (Domain::Text | Domain::Binary, Text(text)) => bytes(text.as_bytes()),
            (Domain::Binary, Value::Bytes(value)) => bytes(value),
            (Domain::Instant { nanos }, _) => units(literal.instant_in(data_type).ok()??, nanos),
            (Domain::Time { nanos }, Text(text) | Typed(LiteralType::Time, text))
                if text.contains(':') =>
            {
                units(string_to_time_nanoseconds(text).ok()?.into(), nanos)
            }
            (Domain::Duration { nanos }, Text(text) | Typed(LiteralType::Interval, text)) => {
                let span = parse_interval_month_day_nano(text).ok().filter(|s| s.months == 0)?;
                let days = i128::from(span.days) * i128::from(DAY_NANOS);
                units(days + i128::from(span.nanoseconds), nanos)
            }
            _ => return None,
        })
    }

    /// Exact for digits of any length: they are only ever shifted.
    fn of_number(text: &str, scale: i8) -> Option<Self> {
        let beyond = |negative: bool| {
            let limit = i256::from(10).wrapping_pow(MAX_DIGITS as u32);
            Self::near(if negative { limit.wrapping_neg() } else { limit }, false)
        };
        let float: f64 = text.parse().ok()?;
        let unsigned = text.trim_start_matches(['-', '+']);
        if unsigned.starts_with(char::is_alphabetic) {
            return Some(beyond(float < 0.0));
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse::<f64>().ok()?.clamp(-1e15, 1e15) as i64;
        let digits = [whole, fraction].concat();
        let digits = digits.trim_start_matches('0');
        let shift = exponent + i64::from(scale) - fraction.len() as i64;
        let length = if digits.is_empty() { 0 } else { (digits.len() as i64 + shift).max(0) };
        if length > MAX_DIGITS as i64 {
            return Some(beyond(text.starts_with('-')));
        }
        let (kept, dropped) = digits.split_at(digits.len().min(length as usize));
        let padding = i256::from(10).wrapping_pow(length as u32 - kept.len() as u32);
        let magnitude = i256::from_string(kept).unwrap_or_default().wrapping_mul(padding);
        let exact = dropped.bytes().all(|digit| digit == b'0');
        Some(match text.starts_with('-') {
            true => Self::near(magnitude.wrapping_neg() - i256::from(i64::from(!exact)), exact),
            false => Self::near(magnitude, exact),
        })
    }
}

fn number_text(literal: &Literal) -> Option<&str> {
    match &literal.0 {
        Value::Number(text) | Value::Typed(LiteralType::Decimal | LiteralType::Double, text) => {
            Some(text)
        }
        _ => None,
    }
}

/// The nearest value of a float type. A string may spell what has no digits: 'NaN', '-Infinity'.
fn rounded(literal: &Literal, data_type: &DataType) -> Option<f64> {
    let text = match &literal.0 {
        Value::Text(text) if !text.contains(|c: char| c.is_ascii_digit()) => text,
        _ => number_text(literal)?,
    };
    match data_type {
        DataType::Float16 => text
            .parse()
            .ok()
            .map(|wide| <Float16Type as ArrowPrimitiveType>::Native::from_f64(wide).into()),
        DataType::Float32 => text.parse::<f32>().ok().map(f64::from),
        _ => text.parse().ok(),
    }
}

/// The order of two literals, as in the `1 = 1` of generated SQL. `None` if one is null.
pub(crate) fn compare_literals(left: &Literal, right: &Literal) -> Result<Option<Ordering>> {
    if *left == Literal::NULL || *right == Literal::NULL {
        return Ok(None);
    }
    let exact = |literal, data_type| {
        KeyRange::of(literal, data_type).filter(|at| at.from != at.after).map(|at| at.from)
    };
    let types = [DataType::Decimal256(76, 38), DataType::Utf8, DataType::Boolean];
    let order = types.iter().find_map(|kind| Some(exact(left, kind)?.cmp(&exact(right, kind)?)));
    order
        .map(Some)
        .ok_or_else(|| Error::invalid(format_args!("cannot compare {left} with {right}")))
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
