//! Numbers, booleans and UUIDs as text that reads back as the same value.

use std::fmt::Display;
use std::io::Write;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::DataType;
use uuid::Uuid;

/// Appends a row's value in ASCII that no format needs to escape, and says what it wrote.
pub type PushScalar<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Notation + 'a>;

/// What a scalar's text is like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    /// A finite number or a boolean, as JSON writes them.
    Literal,
    /// What JSON must put in quotes: a date, a UUID, a NaN.
    Word,
}

/// How to write the array's values, if they are of those types.
pub fn writer<'a>(array: &'a dyn Array, extension: Option<&str>) -> Option<PushScalar<'a>> {
    use DataType::*;
    Some(match array.data_type() {
        FixedSizeBinary(16) if extension == Some("arrow.uuid") => {
            let array = array.as_fixed_size_binary();
            Box::new(|row, out| push_uuid(array.value(row), out))
        }
        Int8 if extension == Some("arrow.bool8") => {
            each::<Int8Type>(array, |value, out| push_boolean(value != 0, out))
        }
        Boolean => {
            let array = array.as_boolean();
            Box::new(|row, out| push_boolean(array.value(row), out))
        }
        Int8 => each::<Int8Type>(array, push_integer),
        Int16 => each::<Int16Type>(array, push_integer),
        Int32 => each::<Int32Type>(array, push_integer),
        Int64 => each::<Int64Type>(array, push_integer),
        UInt8 => each::<UInt8Type>(array, push_integer),
        UInt16 => each::<UInt16Type>(array, push_integer),
        UInt32 => each::<UInt32Type>(array, push_integer),
        UInt64 => each::<UInt64Type>(array, push_integer),
        Float16 => each::<Float16Type>(array, |value, out| push_float(value.to_f32(), out)),
        Float32 => each::<Float32Type>(array, push_float),
        Float64 => each::<Float64Type>(array, push_float),
        Decimal32(_, scale) => decimals::<Decimal32Type>(array, *scale),
        Decimal64(_, scale) => decimals::<Decimal64Type>(array, *scale),
        Decimal128(_, scale) => decimals::<Decimal128Type>(array, *scale),
        Decimal256(_, scale) => decimals::<Decimal256Type>(array, *scale),
        _ => return None,
    })
}

pub fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    push: impl Fn(T::Native, &mut Vec<u8>) -> Notation + 'a,
) -> PushScalar<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| push(values[row], out))
}

fn push_boolean(value: bool, out: &mut Vec<u8>) -> Notation {
    out.extend_from_slice(if value { b"true" } else { b"false" });
    Notation::Literal
}

pub fn push_integer(value: impl itoa::Integer, out: &mut Vec<u8>) -> Notation {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    Notation::Literal
}

fn push_float(value: impl zmij::Float + Into<f64>, out: &mut Vec<u8>) -> Notation {
    let word = match value.into() {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        wide if wide.is_nan() => "NaN",
        _ => {
            out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
            return Notation::Literal;
        }
    };
    out.extend_from_slice(word.as_bytes());
    Notation::Word
}

/// Every digit is kept, also those of a value that is too long for its declared precision.
fn decimals<T: DecimalType<Native: Display>>(array: &dyn Array, scale: i8) -> PushScalar<'_> {
    let places = usize::from(scale.unsigned_abs());
    each::<T>(array, move |value, out| {
        let start = out.len();
        // Writing to a `Vec` cannot fail.
        drop(write!(out, "{value}"));
        let first_digit = start + usize::from(out[start] == b'-');
        if scale > 0 {
            let missing = (places + 1).saturating_sub(out.len() - first_digit);
            (0..missing).for_each(|_| out.insert(first_digit, b'0'));
            out.insert(out.len() - places, b'.');
        } else if out[first_digit] != b'0' {
            out.resize(out.len() + places, b'0');
        }
        Notation::Literal
    })
}

/// Appends `bytes` in lower-case hexadecimal.
pub fn push_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    // It fails only for another length.
    let _ = hex::encode_to_slice(bytes, &mut out[start..]);
}

fn push_uuid(bytes: &[u8], out: &mut Vec<u8>) -> Notation {
    // The type has 16 bytes.
    let id = Uuid::from_slice(bytes).unwrap_or_default().hyphenated();
    out.extend_from_slice(id.encode_lower(&mut Uuid::encode_buffer()).as_bytes());
    Notation::Word
}
