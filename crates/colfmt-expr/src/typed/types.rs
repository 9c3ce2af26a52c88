//! The types in which values are computed, and the type that holds the values of two others.

use arrow_schema::DataType::{self, *};
use arrow_schema::{DECIMAL128_MAX_PRECISION, IntervalUnit, TimeUnit};
use colfmt_common::nesting::{list_item, value_type};
use colfmt_common::unite;

pub(crate) const INTERVAL: DataType = Interval(IntervalUnit::MonthDayNano);
pub(crate) const TIMESTAMP: DataType = Timestamp(TimeUnit::Microsecond, None);
/// DuckDB's `HUGEINT`, which holds both signed and unsigned 64-bit integers.
pub(crate) const HUGE_INTEGER: DataType = Decimal128(DECIMAL128_MAX_PRECISION, 0);

/// The type of a column's values, with no dictionary and with strings as views.
pub(crate) fn input_type(stored: &DataType) -> DataType {
    match value_type(stored) {
        Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary => BinaryView,
        other => other.clone(),
    }
}

/// The type that functions take in place of `data_type`. They know one of each kind.
pub(crate) fn canonical(data_type: &DataType) -> DataType {
    match input_type(data_type) {
        FixedSizeBinary(width) if width != 16 => BinaryView,
        Float16 => Float32,
        Date64 => Date32,
        Time32(_) => Time64(TimeUnit::Microsecond),
        Duration(_) | Interval(_) => INTERVAL,
        Timestamp(unit, Some(zone)) if zone.is_empty() => Timestamp(unit, None),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            decimal(i32::from(precision) - i32::from(scale), scale.max(0))
        }
        ref list if let Some(item) = list_item(list) => {
            DataType::new_list(canonical(item.data_type()), true)
        }
        other => other,
    }
}

/// The type of a computed column, with strings as most tools expect them.
pub(crate) fn output_type(computed: &DataType) -> DataType {
    match computed {
        Utf8View => Utf8,
        BinaryView => Binary,
        List(item) => {
            List(item.as_ref().clone().with_data_type(output_type(item.data_type())).into())
        }
        other => other.clone(),
    }
}

/// A decimal with so many digits before and after the point, or as near as 128 bits come.
pub(crate) fn decimal(whole_digits: i32, scale: i8) -> DataType {
    let scale = scale.min(DECIMAL128_MAX_PRECISION as i8);
    let precision = (whole_digits + i32::from(scale)).clamp(1, DECIMAL128_MAX_PRECISION.into());
    Decimal128(precision as u8, scale)
}

/// The digits before and after the point that an integer or a decimal may have.
pub(crate) fn digits(data_type: &DataType) -> Option<(i32, i8)> {
    unite::digits(data_type).map(|(whole, scale)| (whole.into(), scale))
}

/// Whether every value of `from` is a value of `to`, or for floats is near one.
pub(crate) fn always_fits(from: &DataType, to: &DataType) -> bool {
    match (digits(from), digits(to)) {
        _ if from.is_integer() && to.is_integer() => common_type(from, to).as_ref() == Some(to),
        (Some(from), Some(to_digits)) => {
            !to.is_integer() && from.0 <= to_digits.0 && from.1 <= to_digits.1
        }
        (Some(_), None) => to.is_floating(),
        _ => from.is_floating() && *to == Float64,
    }
}

/// The type in which values of two canonical types meet.
pub(crate) fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if left.is_integer() && right.is_integer() => {
            let wider = std::cmp::max_by_key(left, right, |its| its.primitive_width());
            let is_alike = left.is_signed_integer() == right.is_signed_integer();
            let is_wider = left.primitive_width() != right.primitive_width();
            match wider {
                _ if is_alike || is_wider && wider.is_signed_integer() => wider.clone(),
                _ if [left, right].contains(&&UInt64) => HUGE_INTEGER,
                _ => Int64,
            }
        }
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Float32, other) | (other, Float32) if other.is_numeric() => Float32,
        (
            Utf8View | BinaryView | FixedSizeBinary(_),
            Utf8View | BinaryView | FixedSizeBinary(_),
        ) => BinaryView,
        (Date32, instant @ Timestamp(..)) | (instant @ Timestamp(..), Date32) => instant.clone(),
        (Timestamp(left, first), Timestamp(right, second)) => {
            Timestamp(*left.max(right), first.clone().or_else(|| second.clone()))
        }
        (Time64(left), Time64(right)) => Time64(*left.max(right)),
        (List(left), List(right)) => {
            DataType::new_list(common_type(left.data_type(), right.data_type())?, true)
        }
        _ => {
            let (left, right) = digits(left).zip(digits(right))?;
            decimal(left.0.max(right.0), left.1.max(right.1))
        }
    })
}
