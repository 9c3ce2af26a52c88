//! The values whose stored bytes are not yet Arrow's. A dictionary is converted once, not by use.

use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use colfmt_common::{Error, Result, ensure};
use colfmt_core::metadata::PhysicalType;

use super::padded;

/// The Julian day of 1970-01-01.
const UNIX_EPOCH_DAY: i64 = 2_440_588;
const DAY_SECONDS: i64 = 86_400;

#[derive(Clone, Copy, Debug)]
enum ConversionKind {
    /// A little-endian integer, cut short or extended by its sign.
    Resize,
    /// A decimal in big-endian bytes.
    BigEndian,
    DaysToMilliseconds,
    Int96(TimeUnit),
    Interval(IntervalUnit),
}

/// Turns stored values into Arrow values of `width` bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conversion {
    kind: ConversionKind,
    width: usize,
}

impl Conversion {
    /// The width of `data_type`, and the conversion to it if one is needed.
    pub fn between(physical: PhysicalType, data_type: &DataType) -> Result<(usize, Option<Self>)> {
        use PhysicalType::*;
        let refuse = || Error::invalid(format_args!("{physical} cannot be read as {data_type}"));
        let width = match *data_type {
            DataType::FixedSizeBinary(width) => width as usize,
            _ => data_type.primitive_width().ok_or_else(refuse)?,
        };
        let kind = match (physical, data_type) {
            (ByteArray | FixedLenByteArray(_), _) if data_type.is_decimal() => {
                ConversionKind::BigEndian
            }
            (Int96, &DataType::Timestamp(unit, _)) => ConversionKind::Int96(unit),
            (FixedLenByteArray(12), &DataType::Interval(unit)) => ConversionKind::Interval(unit),
            (Int32, DataType::Date64) => ConversionKind::DaysToMilliseconds,
            _ if physical.width() == Some(width) => return Ok((width, None)),
            (Int32 | Int64, _) if data_type.is_integer() || data_type.is_decimal() => {
                ConversionKind::Resize
            }
            _ => return Err(refuse()),
        };
        Ok((width, Some(Self { kind, width })))
    }

    /// Converts the values of `stored_width` bytes in `stored`, which are as many as `out` holds.
    pub fn apply(self, stored: &[u8], stored_width: usize, out: &mut [u8]) -> Result<()> {
        match (self.kind, stored_width, self.width) {
            (ConversionKind::Resize, 4, 1) => each(stored, out, |[low, ..]: [u8; 4]| [low]),
            (ConversionKind::Resize, 4, 2) => {
                each(stored, out, |[low, high, ..]: [u8; 4]| [low, high])
            }
            (ConversionKind::Resize, 4, 16) => {
                each(stored, out, |v| i128::from(i32::from_le_bytes(v)).to_le_bytes())
            }
            (ConversionKind::Resize, 8, 16) => {
                each(stored, out, |v| i128::from(i64::from_le_bytes(v)).to_le_bytes())
            }
            (ConversionKind::BigEndian, width @ 1..=8, 16) => {
                let convert = |v| i128::from(i64::from_be_bytes(v) >> (64 - 8 * width));
                short_decimals(stored, width, out, convert);
            }
            (ConversionKind::BigEndian, width @ 9..=16, 16) => {
                short_decimals(stored, width, out, |v| i128::from_be_bytes(v) >> (128 - 8 * width));
            }
            (ConversionKind::DaysToMilliseconds, ..) => {
                each(stored, out, |v| {
                    (i64::from(i32::from_le_bytes(v)) * DAY_SECONDS * 1000).to_le_bytes()
                });
            }
            _ => {
                let mut pairs =
                    stored.chunks_exact(stored_width).zip(out.chunks_exact_mut(self.width));
                return pairs.try_for_each(|(stored, out)| self.apply_one(stored, out));
            }
        }
        Ok(())
    }

    /// Converts one value, which for a decimal may have any length.
    pub fn apply_one(self, stored: &[u8], out: &mut [u8]) -> Result<()> {
        match (self.kind, <[u8; 12]>::try_from(stored)) {
            (ConversionKind::Int96(unit), Ok(value)) => {
                out.copy_from_slice(&int96(value, unit)?.to_le_bytes())
            }
            (ConversionKind::Interval(unit), Ok(value)) => interval(value, unit, out)?,
            (ConversionKind::BigEndian, _) => resize(stored.iter().rev().copied(), out)?,
            _ => resize(stored.iter().copied(), out)?,
        }
        Ok(())
    }
}

fn each<const FROM: usize, const TO: usize>(
    stored: &[u8],
    out: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    let pairs = out.as_chunks_mut().0.iter_mut().zip(stored.as_chunks().0);
    pairs.for_each(|(out, &stored)| *out = convert(stored));
}

/// Loads `LOAD` bytes at each value, from which `convert` shifts out those of the values after it.
fn short_decimals<const LOAD: usize>(
    stored: &[u8],
    width: usize,
    out: &mut [u8],
    convert: impl Fn([u8; LOAD]) -> i128,
) {
    for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let rest = &stored[index * width..];
        // Each arm converts for itself, or the bytes would take a slow detour over the stack.
        *out = match rest.first_chunk() {
            Some(&bytes) => convert(bytes).to_le_bytes(),
            None => convert(padded(rest)).to_le_bytes(),
        };
    }
}

/// Copies a two's-complement number, given from its lowest byte, to another width.
fn resize(mut bytes: impl Iterator<Item = u8>, out: &mut [u8]) -> Result<()> {
    let mut sign = 0;
    for slot in out {
        *slot = bytes.next().unwrap_or(sign);
        sign = (slot.cast_signed() >> 7).cast_unsigned();
    }
    ensure!(bytes.all(|byte| byte == sign), "a number is too large for its type");
    Ok(())
}

fn int96([nanoseconds @ .., a, b, c, d]: [u8; 12], unit: TimeUnit) -> Result<i64> {
    let days = i64::from(i32::from_le_bytes([a, b, c, d])) - UNIX_EPOCH_DAY;
    let nanoseconds = i64::from_le_bytes(nanoseconds);
    let per_second = colfmt_common::units::per_second(unit);
    let ticks = i128::from(days * DAY_SECONDS) * i128::from(per_second)
        + i128::from(nanoseconds.div_euclid(1_000_000_000 / per_second));
    // Spark's sum overflows for its latest years, and the same overflow here undoes that.
    if unit != TimeUnit::Microsecond && i64::try_from(ticks).is_err() {
        let cause = "an INT96 timestamp lies outside the years 1677 to 2262 that nanoseconds reach";
        let hint = colfmt_common::Hint::new("read it with", "int96_unit").value("us");
        return Err(colfmt_common::Error::corrupt(cause).with_hint(hint));
    }
    Ok(ticks as i64)
}

/// The parts are unsigned by the specification. Arrow has signed ones, which the parquet crate stores
/// as they are; only nanoseconds have the room for 25 days or more of milliseconds.
fn interval(stored: [u8; 12], unit: IntervalUnit, out: &mut [u8]) -> Result<()> {
    let (months, rest) = stored.split_at(4);
    let (kept, dropped) = match unit {
        IntervalUnit::YearMonth => (months, rest),
        IntervalUnit::DayTime => (rest, months),
        IntervalUnit::MonthDayNano => {
            let [.., a, b, c, d] = stored;
            let nanoseconds = i64::from(u32::from_le_bytes([a, b, c, d])) * 1_000_000;
            out[8..].copy_from_slice(&nanoseconds.to_le_bytes());
            (&stored[..8], &[][..])
        }
    };
    ensure!(dropped.iter().all(|&byte| byte == 0), "an interval has parts that {unit:?} lacks");
    out[..kept.len()].copy_from_slice(kept);
    Ok(())
}
