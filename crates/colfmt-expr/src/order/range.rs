//! Where a literal falls in the order of a type.

use arrow_array::ArrowPrimitiveType;
use arrow_array::types::Float16Type;
use arrow_buffer::i256;
use arrow_schema::DataType;
use colfmt_common::nesting::value_type;

use super::domain::{DAY_NANOS, Domain, OrderKey};
use super::local_time::{parse_interval, parse_time};
use crate::syntax::literal::{Literal, LiteralType, Value};

/// No Arrow number has more.
const MAX_DIGITS: usize = 76;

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
        if let Some(text) = literal.as_untyped() {
            let typed = match Domain::of(data_type) {
                Domain::Number { .. } | Domain::Float => Literal::decimal(text),
                Domain::Bool => text.to_lowercase().parse::<bool>().ok()?.into(),
                _ => text.into(),
            };
            return Self::of(&typed, data_type);
        }
        let units = |total: i128, unit: i64| {
            let unit = i128::from(unit);
            Self::near(i256::from_i128(total.div_euclid(unit)), total % unit == 0)
        };
        let bytes = |bytes: &[u8]| Self::at(OrderKey::Bytes(bytes.to_vec()));
        Some(match (Domain::of(data_type), &literal.0) {
            (Domain::Bool, Value::Bool(value)) => Self::near(i64::from(*value).into(), true),
            (Domain::Number { scale }, _) => Self::of_number(number_text(literal)?, scale)?,
            (Domain::Float, _) => Self::at(OrderKey::from_float(rounded(literal, data_type)?)),
            (Domain::Binary, Typed(LiteralType::Uuid, text)) => bytes(&parse_uuid(text)?),
            (_, Text(text)) if *data_type == DataType::FixedSizeBinary(16) => {
                bytes(parse_uuid(text).as_deref().unwrap_or(text.as_bytes()))
            }
            (Domain::Text | Domain::Binary, Text(text)) => bytes(text.as_bytes()),
            (Domain::Binary, Value::Bytes(value)) => bytes(value),
            (Domain::Instant { nanos }, _) => units(literal.instant_in(data_type).ok()??, nanos),
            (Domain::Time { nanos }, Text(text) | Typed(LiteralType::Time, text)) => {
                units(parse_time(text)?.into(), nanos)
            }
            (Domain::Duration { nanos }, Text(text) | Typed(LiteralType::Interval, text)) => {
                let span = parse_interval(text).filter(|s| s.months == 0)?;
                let days = i128::from(span.days) * i128::from(DAY_NANOS);
                units(days + i128::from(span.nanoseconds), nanos)
            }
            _ => return None,
        })
    }

    /// Exact for digits of any length: they are only ever shifted.
    pub fn of_number(text: &str, scale: i8) -> Option<Self> {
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

pub(crate) fn parse_uuid(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.replace('-', "")).ok().filter(|id| id.len() == 16)
}
