//! Casts that keep every value, or fail and show one that would change.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::{Float16Type, Float32Type, Float64Type, TimestampSecondType};
use arrow_array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_ord::ord::make_comparator;
use arrow_schema::DataType::{self, *};
use arrow_schema::{SortOptions, TimeUnit};

use crate::decoded::nulls_of;
use crate::nesting::value_type;
use crate::{Error, Result};

/// Types between which a cast means the same value.
#[derive(Clone, Copy, PartialEq)]
enum TypeFamily {
    Text,
    Bytes,
    Number,
    Time,
    Duration,
    Interval,
    /// Dates, and timestamps without a zone.
    Local,
    Zoned,
}

impl TypeFamily {
    fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 | Timestamp(_, None) => Self::Local,
            Timestamp(_, Some(_)) => Self::Zoned,
            Time32(_) | Time64(_) => Self::Time,
            Duration(_) => Self::Duration,
            Interval(_) => Self::Interval,
            Boolean => Self::Number,
            _ if data_type.is_numeric() => Self::Number,
            _ => return None,
        })
    }
}

/// The same values in another type that is not nested.
///
/// Text is parsed, and a float then takes the nearest value. A time without a zone is taken to be
/// in the zone of `to`. Nulls alone fit any type.
pub fn cast_exact(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    match (from, to) {
        _ if from == to => return Ok(make_array(array.to_data())),
        _ if array.logical_null_count() == array.len() => return nulls_of(to, array.len()),
        (Dictionary(_, a), Dictionary(_, b)) if is_always_lossless(a, b) => {
            return cast_strict(array, to);
        }
        (Dictionary(_, values), _) => return cast_exact(&cast_strict(array, values)?, to),
        (_, Dictionary(_, values)) => return cast_strict(&cast_exact(array, values)?, to),
        _ if is_always_lossless(from, to) => return cast_strict(array, to),
        _ => {}
    }
    let unsupported = || Error::invalid(format_args!("{from} cannot become {to}"));
    let (converted, changed) =
        match TypeFamily::of(from).zip(TypeFamily::of(to)).ok_or_else(unsupported)? {
            (TypeFamily::Text | TypeFamily::Bytes, TypeFamily::Text | TypeFamily::Bytes) => {
                return cast_strict(array, to);
            }
            (_, TypeFamily::Text) => return cast_strict(array, to),
            (TypeFamily::Text, _) => parse(array, to)?,
            (TypeFamily::Local, TypeFamily::Zoned) if let Timestamp(unit, Some(zone)) = to => {
                let local = cast_exact(array, &Timestamp(*unit, None))?;
                (cast(&local, to)?, first_ambiguous(&local, zone.parse()?)?)
            }
            (a, b) if a == b => {
                let converted = cast(array, to)?;
                let changed = first_difference(array, &cast(&converted, from)?)?;
                (converted, changed)
            }
            _ => return Err(unsupported()),
        };
    let Some(row) = changed else { return Ok(converted) };
    let value = ArrayFormatter::try_new(array, &FormatOptions::new())?.value(row).to_string();
    let value = if from.is_string() { format!("{value:?}") } else { value };
    Err(Error::invalid(format_args!("{to} cannot hold {value} exactly")))
}

/// Fails if `array` has text such as `01067` or `+49`, of which the number `to` would lose a part.
pub fn check_plain_numbers(array: &dyn Array, to: &DataType) -> Result<()> {
    if !value_type(array.data_type()).is_string() || !value_type(to).is_numeric() {
        return Ok(());
    }
    let is_code = |text: &&str| {
        matches!(
            text.trim().trim_start_matches('-').as_bytes(),
            [b'+', ..] | [b'0', b'0'..=b'9', ..]
        )
    };
    match cast_strict(array, &Utf8View)?.as_string_view().iter().flatten().find(is_code) {
        Some(text) => Err(Error::invalid(format_args!("{to} cannot hold {text:?} exactly"))),
        None => Ok(()),
    }
}

/// Whether both hold the same kind of value, such as text, numbers or times of day.
pub fn are_of_one_family(a: &DataType, b: &DataType) -> bool {
    TypeFamily::of(a).zip(TypeFamily::of(b)).is_some_and(|(a, b)| a == b)
}

/// Whether no value needs to be looked at.
fn is_always_lossless(from: &DataType, to: &DataType) -> bool {
    let (narrow, wide) = (from.primitive_width(), to.primitive_width());
    match (from, to) {
        _ if from == to || from.is_string() && to.is_string() => true,
        (Timestamp(a, Some(_)), Timestamp(b, Some(_))) => a == b,
        _ if from.is_floating() => to.is_floating() && narrow < wide,
        _ if from.is_integer() => {
            let has_sign = to.is_floating() || to.is_signed_integer();
            narrow < wide && (has_sign || from.is_unsigned_integer() && to.is_integer())
        }
        _ => false,
    }
}

/// Arrow's cast, which fails where it would make a null. Unlike [`cast_exact`], it may round.
pub fn cast_strict(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Keys whose bytes compare as filters do: the zeros are equal, and so are all NaNs, which are
/// above every number.
pub fn with_canonical_floats(array: ArrayRef) -> ArrayRef {
    fn canonical<T: ArrowPrimitiveType>(array: &ArrayRef) -> ArrayRef {
        // The greatest value in the total order is a NaN.
        let nan = T::Native::MAX_TOTAL_ORDER;
        let is_nan = |value: T::Native| value.partial_cmp(&value).is_none();
        let floats = array.as_primitive::<T>();
        Arc::new(
            floats.unary::<_, T>(|v| if is_nan(v) { nan } else { v.add_wrapping(T::Native::ZERO) }),
        )
    }
    match array.data_type() {
        Float16 => canonical::<Float16Type>(&array),
        Float32 => canonical::<Float32Type>(&array),
        Float64 => canonical::<Float64Type>(&array),
        _ => array,
    }
}

/// The values, and the first row that is none or was rounded.
fn parse(text: &dyn Array, to: &DataType) -> Result<(ArrayRef, Option<usize>)> {
    let converted = cast(text, to)?;
    let finest = match to {
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Decimal256(76, 38),
        Date32 | Date64 => Timestamp(TimeUnit::Nanosecond, None),
        Timestamp(_, zone) => Timestamp(TimeUnit::Nanosecond, zone.clone()),
        Time32(_) | Time64(_) => Time64(TimeUnit::Nanosecond),
        _ => to.clone(),
    };
    let mut changed = first_lost(text, &converted);
    if changed.is_none() && finest != *to {
        changed = first_difference(&cast(text, &finest)?, &cast(&converted, &finest)?)?;
    }
    Ok((converted, changed))
}

/// The first local time that a change of the clocks skips or repeats. Arrow would pick an instant.
fn first_ambiguous(local: &dyn Array, zone: Tz) -> Result<Option<usize>> {
    let seconds = cast(local, &Timestamp(TimeUnit::Second, None))?;
    let seconds = seconds.as_primitive::<TimestampSecondType>();
    let instant = |row| seconds.value_as_datetime(row)?.and_local_timezone(zone).single();
    Ok((0..local.len()).find(|&row| local.is_valid(row) && instant(row).is_none()))
}

fn first_lost(before: &dyn Array, after: &dyn Array) -> Option<usize> {
    let rows = if before.null_count() == after.null_count() { 0 } else { before.len() };
    (0..rows).find(|&row| before.is_valid(row) && after.is_null(row))
}

fn first_difference(before: &dyn Array, after: &dyn Array) -> Result<Option<usize>> {
    if before == after {
        return Ok(None);
    }
    if before.data_type().is_floating() {
        // The sign of a zero and the payload of a NaN are no part of the value.
        let [before, after] = [cast(before, &Float64)?, cast(after, &Float64)?];
        let [before, after] = [&before, &after].map(|side| side.as_primitive::<Float64Type>());
        return Ok(before.iter().zip(after).position(|pair| match pair {
            (Some(a), Some(b)) => a != b && !(a.is_nan() && b.is_nan()),
            (a, _) => a.is_some(),
        }));
    }
    let compare = make_comparator(before, after, SortOptions::default())?;
    Ok((0..before.len()).find(|&row| before.is_valid(row) && compare(row, row).is_ne()))
}

#[cfg(test)]
mod tests {
    use arrow_array::StringArray;

    use super::*;

    #[test]
    fn a_value_is_kept_or_shown() {
        let berlin = r#"Timestamp(s, "Europe/Berlin")"#;
        let cases = [
            ("9007199254740992", "Int64", "Float64", Some("9007199254740992.0")),
            ("9007199254740993", "Int64", "Float64", None),
            ("9223372036854775807", "Int64", "Float64", None),
            ("-1", "Int8", "UInt64", None),
            ("300", "Int64", "Int8", None),
            ("-0.0", "Float64", "Int8", Some("0")),
            ("1.5", "Float64", "Int64", None),
            ("NaN", "Float64", "Int64", None),
            ("NaN", "Float64", "Float32", Some("NaN")),
            ("0.1", "Float64", "Float32", None),
            ("0.1", "Float64", "Decimal128(5, 2)", Some("0.10")),
            ("1.25", "Decimal128(5, 2)", "Decimal128(5, 1)", None),
            ("2", "Int8", "Boolean", None),
            ("01", "Utf8", "Int8", Some("1")),
            ("x", "Utf8", "Int8", None),
            ("1.234", "Utf8", "Decimal128(5, 2)", None),
            ("9999-12-31", "Utf8", "Date32", Some("9999-12-31")),
            ("2026-01-01T08:00:00", "Utf8", "Date32", None),
            ("2026-01-01T08:00:00", "Timestamp(s)", "Date32", None),
            ("2026-01-01T08:00:00.500", "Timestamp(ms)", "Timestamp(s)", None),
            ("2026-07-01T08:00:00", "Timestamp(ms)", berlin, Some("2026-07-01T08:00:00+02:00")),
            ("2026-03-29T02:30:00", "Timestamp(s)", berlin, None),
        ];
        for (text, from, to, expected) in cases {
            let array =
                cast_strict(&StringArray::from(vec![None, Some(text)]), &from.parse().unwrap());
            match (cast_exact(&array.unwrap(), &to.parse().unwrap()), expected) {
                (Ok(values), Some(expected)) => {
                    let texts = cast(&values, &Utf8).unwrap();
                    let texts: Vec<_> = texts.as_string::<i32>().iter().collect();
                    assert_eq!(texts, [None, Some(expected)], "{text} as {to}");
                }
                (Err(error), None) => assert!(error.to_string().contains(text), "{error}"),
                (outcome, _) => panic!("{text} as {to}: {outcome:?}"),
            }
        }
    }
}
