//! An encoded value as JSON. What JSON has no type for becomes a string, as in CSV.

use std::fmt::{self, Write};

use arrow_array::temporal_conversions::{
    date32_to_datetime, time64us_to_time, timestamp_ns_to_datetime, timestamp_us_to_datetime,
};
use colfmt_common::Result;
use uuid::Uuid;

use crate::decode::{Metadata, Value, check_depth, check_size};
use crate::{Kind, Scalar};

/// Replaces the text of `out`.
pub(crate) fn print(bytes: &[u8], metadata: &Metadata, out: &mut String) -> Result<()> {
    out.clear();
    push_value(bytes, metadata, 0, out)
}

fn push_value(bytes: &[u8], metadata: &Metadata, depth: usize, out: &mut String) -> Result<()> {
    match Value::parse(bytes)? {
        // Writing to a `String` cannot fail.
        Value::Scalar(scalar) => push_scalar(scalar, out).unwrap_or_default(),
        Value::Object(object) => {
            check_depth(depth)?;
            out.push('{');
            for (position, member) in object.members().enumerate() {
                let (id, value) = member?;
                out.extend((position > 0).then_some(','));
                push_string(metadata.name(id)?, out);
                out.push(':');
                push_value(value, metadata, depth + 1, out)?;
            }
            out.push('}');
        }
        Value::Array(array) => {
            check_depth(depth)?;
            out.push('[');
            for (position, item) in array.items().enumerate() {
                out.extend((position > 0).then_some(','));
                push_value(item?, metadata, depth + 1, out)?;
            }
            out.push(']');
        }
    }
    // One long name can be the key of any number of objects.
    check_size(out.len())
}

fn push_string(text: &str, out: &mut String) {
    match text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        true => out.push_str(&serde_json::Value::from(text).to_string()),
        false => out.extend(["\"", text, "\""]),
    }
}

fn push_scalar(scalar: Scalar, out: &mut String) -> fmt::Result {
    match scalar {
        Scalar::Null => out.write_str("null"),
        Scalar::Boolean(value) => write!(out, "{value}"),
        Scalar::String(text) => {
            push_string(text, out);
            Ok(())
        }
        Scalar::Binary(bytes) => write!(out, "\"{}\"", hex::encode(bytes)),
        Scalar::Fixed(Kind::Float, bits) => push_float(f32::from_bits(bits as u32), out),
        Scalar::Fixed(Kind::Double, bits) => push_float(f64::from_bits(bits as u64), out),
        Scalar::Fixed(Kind::Decimal { scale: scale @ 1.., .. }, unscaled) => {
            let unit = 10_u128.pow(scale.into());
            let sign = if unscaled < 0 { "-" } else { "" };
            let magnitude = unscaled.unsigned_abs();
            write!(out, "{sign}{}.{:02$}", magnitude / unit, magnitude % unit, scale.into())
        }
        Scalar::Fixed(Kind::Uuid, bits) => {
            write!(out, "\"{}\"", Uuid::from_bytes(bits.to_le_bytes()))
        }
        Scalar::Fixed(kind, bits) => match time_text(kind, bits as i64) {
            Some(text) => write!(out, "\"{text}\""),
            None => write!(out, "{bits}"),
        },
    }
}

/// A date or a time in ISO 8601, unless it lies outside the calendar.
fn time_text(kind: Kind, ticks: i64) -> Option<String> {
    const DAY_MICROSECONDS: i64 = 86_400_000_000;
    Some(match kind {
        Kind::Date => format!("{:?}", date32_to_datetime(ticks as i32)?.date()),
        Kind::Time if (0..DAY_MICROSECONDS).contains(&ticks) => {
            format!("{:?}", time64us_to_time(ticks)?)
        }
        Kind::Timestamp { is_utc, is_nanos } => {
            let convert =
                if is_nanos { timestamp_ns_to_datetime } else { timestamp_us_to_datetime };
            format!("{:?}{}", convert(ticks)?, if is_utc { "Z" } else { "" })
        }
        _ => return None,
    })
}

fn push_float(value: impl zmij::Float + Into<f64>, out: &mut String) -> fmt::Result {
    match value.into() {
        wide if wide.is_finite() => out.write_str(zmij::Buffer::new().format_finite(value)),
        wide if wide.is_nan() => out.write_str("\"NaN\""),
        wide => write!(out, "\"{}Infinity\"", if wide < 0.0 { "-" } else { "" }),
    }
}
