//! Text as values of other types, and literals as the values that they spell.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    ArrayRef, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, NullArray, StringViewArray,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, i256};
use arrow_schema::DataType::{self, *};
use arrow_schema::{DECIMAL128_MAX_PRECISION, TimeUnit};
use colfmt_common::{Error, Result};

use super::zones::tick_nanos;
use crate::order::domain::{DAY_NANOS, OrderKey, SECOND_NANOS};
use crate::order::local_time::{
    Zone, nanos_of, parse_interval, parse_time, parse_timestamp, zone_of,
};
use crate::order::range::{KeyRange, parse_uuid};
use crate::syntax::literal::{Literal, LiteralType, Value};
use crate::typed::arrays::primitive;
use crate::typed::node::{Kernel, Node, TypedExpr};
use crate::typed::types::{HUGE_INTEGER, INTERVAL};

/// A kernel that reads each string as one native value.
pub(super) fn parser<N: ArrowNativeType>(
    to: &DataType,
    parse: impl Fn(&str) -> Option<N> + Send + Sync + 'static,
) -> Kernel {
    Kernel::new(to.clone(), move |args, to| {
        let parsed = args[0].as_string_view().iter().map(|text| parse(text?));
        let (values, valid): (Vec<N>, Vec<bool>) =
            parsed.map(|it| (it.unwrap_or_default(), it.is_some())).unzip();
        primitive(values, Some(NullBuffer::from(valid)), to)
    })
}

/// `None` if text does not convert to `to`. The kernel gives null for text that is no such value.
pub(super) fn from_text(to: &DataType) -> Result<Option<Kernel>> {
    let tick = tick_nanos(to);
    Ok(Some(match *to {
        Boolean => Kernel::new(Boolean, |args, _| {
            let values = args[0].as_string_view().iter().map(|text| parse_bool(text?));
            Ok(Arc::new(values.collect::<BooleanArray>()))
        }),
        Float32 => parser(to, |text| text.trim().parse::<f32>().ok()),
        Float64 => parser(to, |text| text.trim().parse::<f64>().ok()),
        Int64 => parser(to, |text| i64::try_from(parse_integer(text)?).ok()),
        _ if to.is_integer() => {
            let wide = parser(&HUGE_INTEGER, parse_integer);
            Kernel::new(to.clone(), move |args, to| Ok(arrow_cast::cast(&wide.run(args)?, to)?))
        }
        Decimal128(precision, scale) => {
            let limit = 10_i128.pow(precision.into());
            parser(to, move |text| parse_decimal(text, scale).filter(|digits| digits.abs() < limit))
        }
        Date32 => parser(to, |text| {
            i32::try_from(nanos_of(parse_timestamp(text)?.0).div_euclid(DAY_NANOS.into())).ok()
        }),
        Timestamp(..) => {
            let zone = zone_of(to).map(Zone::new).transpose()?;
            parser(to, move |text| {
                let (local, own_zone) = parse_timestamp(text)?;
                // A timestamp without a zone keeps what the clock showed.
                let zone = match (zone, own_zone) {
                    (Some(_), Some(own)) => Zone::new(own).ok(),
                    _ => zone,
                };
                let offset =
                    zone.map_or(0, |zone| zone.offset_of_local(local.and_utc().timestamp()));
                i64::try_from(
                    (nanos_of(local) - i128::from(offset * SECOND_NANOS)).div_euclid(tick.into()),
                )
                .ok()
            })
        }
        Time64(_) => parser(to, move |text| Some(parse_time(text)? / tick)),
        Interval(_) => parser(to, parse_interval),
        FixedSizeBinary(16) => Kernel::new(to.clone(), |args, _| {
            let ids = args[0].as_string_view().iter().map(|text| parse_uuid(text?));
            Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(ids, 16)?))
        }),
        _ => return Ok(None),
    }))
}

fn parse_bool(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_any(["true", "t", "yes", "y", "1"]);
    (is_true || is_any(["false", "f", "no", "n", "0"])).then_some(is_true)
}

fn parse_integer(text: &str) -> Option<i128> {
    let text = text.trim();
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(i128::from),
        None => text.parse::<i64>().ok().map(i128::from).or_else(|| parse_decimal(text, 0)),
    }
}

/// The digits of a number at `scale`, with a half rounded away from zero.
fn parse_decimal(text: &str, scale: i8) -> Option<i128> {
    let text = text.trim();
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_grouped =
        |group: &str| group.starts_with(char::is_numeric) && group.ends_with(char::is_numeric);
    if unsigned.starts_with('-') || unsigned.contains('_') && !unsigned.split('_').all(is_grouped) {
        return None;
    }
    let OrderKey::Number(above) = KeyRange::of_number(&unsigned.replace('_', ""), scale + 1)?.after
    else {
        return None;
    };
    let rounded = ((above + i256::from(4)) / i256::from(10)).to_i128()?;
    Some(if unsigned.len() < text.len() { -rounded } else { rounded })
}

/// The type that a number has by its digits, as in DuckDB.
fn number_type(digits: &str) -> DataType {
    let unsigned = digits.trim_start_matches(['-', '+']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let length = whole.len() + fraction.len();
    match () {
        _ if unsigned.parse::<i32>().is_ok() => Int32,
        _ if digits.parse::<i64>().is_ok() => Int64,
        _ if digits.parse::<u64>().is_ok() => UInt64,
        _ if digits.contains(char::is_alphabetic) || length > DECIMAL128_MAX_PRECISION.into() => {
            Float64
        }
        _ => Decimal128(length.max(1) as u8, fraction.len() as u8 as i8),
    }
}

/// A literal as a constant of its own type.
pub(crate) fn typed_literal(literal: &Literal) -> Result<TypedExpr> {
    let strings = |text: &str| Arc::new(StringViewArray::from_iter_values([text])) as ArrayRef;
    let parse = |text: &str, to: DataType| {
        let value = from_text(&to)?.map(|kernel| kernel.run(&[strings(text)])).transpose()?;
        let invalid = || Error::invalid(format_args!("{literal} is not a valid value"));
        value.filter(|value| value.is_valid(0)).ok_or_else(invalid)
    };
    let unit =
        |has_nanos: bool| if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    let value: ArrayRef = match &literal.0 {
        Value::Null => Arc::new(NullArray::new(1)),
        Value::Bool(value) => Arc::new(BooleanArray::from(vec![*value])),
        Value::Text(text) => strings(text),
        Value::Bytes(bytes) => Arc::new(BinaryViewArray::from_iter_values([bytes])),
        Value::Number(digits) | Value::Typed(LiteralType::Decimal, digits) => {
            parse(digits, number_type(digits))?
        }
        Value::Typed(LiteralType::Unknown, text) => {
            match text.parse::<f64>().is_ok_and(f64::is_finite) {
                true => parse(text, number_type(text))?,
                false => strings(text),
            }
        }
        Value::Typed(LiteralType::Double, text) => parse(text, Float64)?,
        Value::Typed(LiteralType::Date, text) => parse(text, Date32)?,
        Value::Typed(LiteralType::Interval, text) => parse(text, INTERVAL)?,
        Value::Typed(LiteralType::Uuid, text) => parse(text, FixedSizeBinary(16))?,
        Value::Typed(LiteralType::Time, text) => {
            parse(text, Time64(unit(parse_time(text).is_some_and(|nanos| nanos % 1000 != 0))))?
        }
        Value::Typed(LiteralType::Timestamp, text) => {
            let (local, zone) = parse_timestamp(text).unwrap_or_default();
            parse(text, Timestamp(unit(nanos_of(local) % 1000 != 0), zone.map(|_| "UTC".into())))?
        }
    };
    Ok(TypedExpr::new(value.data_type().clone(), Node::Constant(value, Some(literal.clone()))))
}
