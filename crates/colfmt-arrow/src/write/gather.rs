//! Copies the live elements of a flat array into their physical type.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, GenericByteArray, GenericByteViewArray};
use arrow_buffer::{ArrowNativeType, i256};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_core::bits::ones;
use colfmt_core::kernels::{Isa, raise_levels};
use colfmt_core::metadata::PhysicalType;
use colfmt_scan::selection::bits_of;

use super::live::Live;
use super::values::Values;

const DAY_MILLIS: i64 = 86_400_000;

/// Appends the `live` elements of `array` to `out`.
pub fn gather(array: &dyn Array, live: &Live, out: &mut Values) -> Result<()> {
    use DataType as D;
    let (narrow, wide) = (&mut out.narrow, &mut out.wide);
    let exact = match array.data_type() {
        D::Null => true,
        D::Boolean => booleans(array, live, &mut out.bytes),
        D::Int8 => widen::<Int8Type>(array, live, narrow),
        D::Int16 => widen::<Int16Type>(array, live, narrow),
        D::UInt8 => widen::<UInt8Type>(array, live, narrow),
        D::UInt16 => widen::<UInt16Type>(array, live, narrow),
        D::Date64 => convert(of::<Date64Type>(array), live, narrow, |millis| {
            let days = (millis / DAY_MILLIS) as i32;
            (days, i64::from(days) * DAY_MILLIS == millis)
        }),
        D::Time32(TimeUnit::Second) => convert(of::<Time32SecondType>(array), live, narrow, |s| {
            (s.wrapping_mul(1000), s.checked_mul(1000).is_some())
        }),
        D::Timestamp(TimeUnit::Second, _) => {
            convert(of::<TimestampSecondType>(array), live, wide, |seconds| {
                (seconds.wrapping_mul(1000), seconds.checked_mul(1000).is_some())
            })
        }
        D::Decimal32(..) => decimals(of::<Decimal32Type>(array), live, out),
        D::Decimal64(..) => decimals(of::<Decimal64Type>(array), live, out),
        D::Decimal128(..) => decimals(of::<Decimal128Type>(array), live, out),
        D::Decimal256(..) => widest_decimals(of::<Decimal256Type>(array), live, out),
        D::Interval(unit) => intervals(array, *unit, live, out),
        D::Float16 => {
            let values = of::<Float16Type>(array);
            live.for_each(|at| out.push_array(&values[at].to_le_bytes()));
            true
        }
        D::FixedSizeBinary(_) => {
            let array = array.as_fixed_size_binary();
            live.for_each(|at| out.push_array(array.value(at)));
            true
        }
        D::Utf8 => arrays(array.as_string::<i32>(), live, out),
        D::LargeUtf8 => arrays(array.as_string::<i64>(), live, out),
        D::Binary => arrays(array.as_binary::<i32>(), live, out),
        D::LargeBinary => arrays(array.as_binary::<i64>(), live, out),
        D::Utf8View => views(array.as_string_view(), live, out),
        D::BinaryView => views(array.as_binary_view(), live, out),
        other => match other.primitive_width() {
            Some(4) => convert(words(array), live, narrow, |word| (word, true)),
            _ => convert(words(array), live, wide, |word| (word, true)),
        },
    };
    if i32::try_from(out.bytes.len()).is_err() {
        return Err(Error::new(ErrorKind::Limit, "a row holds over 2 GiB, more than a page can"));
    }
    if exact { Ok(()) } else { Err(inexact(array.data_type())) }
}

#[cold]
fn inexact(data_type: &DataType) -> Error {
    let why = match data_type {
        DataType::Date64 => "is not a whole day in Parquet's range; cast it to a timestamp",
        DataType::Interval(_) => {
            "does not fit Parquet's interval, which has 32 bits of milliseconds"
        }
        DataType::Time32(_) | DataType::Timestamp(..) => "overflows as milliseconds",
        _ => "has more digits than its precision",
    };
    Error::invalid(format_args!("a {data_type} value {why}"))
}

fn of<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

/// The bits of any primitive array whose values are as wide as `T`.
fn words<T: ArrowNativeType>(array: &dyn Array) -> &[T] {
    macro_rules! typed {
        ($type:ty) => {
            array.as_primitive::<$type>().values().inner().typed_data()
        };
    }
    arrow_array::downcast_primitive!(array.data_type() => (typed), _ => &[])
}

/// Converts each value with `each`, and returns whether it called all conversions exact.
fn convert<S: Copy, T: Copy + Default>(
    values: &[S],
    live: &Live,
    out: &mut Vec<T>,
    each: impl Fn(S) -> (T, bool),
) -> bool {
    let values = &values[live.range.clone()];
    Isa::detect().run(
        #[inline(always)]
        |_| {
            let mut all_exact = true;
            let mut converted = |value| {
                let (value, exact) = each(value);
                all_exact &= exact;
                value
            };
            let Some(mask) = &live.mask else {
                out.extend(values.iter().map(|&value| converted(value)));
                return all_exact;
            };
            let mut kept = [T::default(); 64];
            for (block, word) in values.chunks(64).zip(bits_of(mask).words()) {
                for (slot, at) in kept.iter_mut().zip(ones(word)) {
                    *slot = converted(block[at]);
                }
                out.extend_from_slice(&kept[..word.count_ones() as usize]);
            }
            all_exact
        },
    )
}

fn widen<T>(array: &dyn Array, live: &Live, out: &mut Vec<i32>) -> bool
where
    T: ArrowPrimitiveType<Native: Into<i32>>,
{
    convert(of::<T>(array), live, out, |value| (value.into(), true))
}

fn booleans(array: &dyn Array, live: &Live, out: &mut Vec<u8>) -> bool {
    let mut values = bits_of(array.as_boolean().values()).slice(live.range.start, live.range.len());
    let mut extracted = Default::default();
    if let Some(mask) = &live.mask {
        colfmt_core::kernels::extract_bits(values, bits_of(mask), &mut extracted);
        values = extracted.bits();
    }
    let start = out.len();
    out.resize(start + values.len(), 0);
    raise_levels(&mut out[start..], 0, values);
    true
}

fn decimals<S: Copy + Into<i128>>(values: &[S], live: &Live, out: &mut Values) -> bool {
    match out.physical {
        PhysicalType::Int32 => convert(values, live, &mut out.narrow, |value| {
            (value.into() as i32, i32::try_from(value.into()).is_ok())
        }),
        PhysicalType::Int64 => convert(values, live, &mut out.wide, |value| {
            (value.into() as i64, i64::try_from(value.into()).is_ok())
        }),
        _ => big_endian(live, out, |at| values[at].into().to_be_bytes()),
    }
}

fn widest_decimals(values: &[i256], live: &Live, out: &mut Values) -> bool {
    if let PhysicalType::FixedLenByteArray(_) = out.physical {
        return big_endian(live, out, |at| values[at].to_be_bytes());
    }
    let mut narrowed = Vec::new();
    convert(values, live, &mut narrowed, |value| (value.as_i128(), value.to_i128().is_some()))
        && decimals(&narrowed, &Live::all(0..narrowed.len()), out)
}

/// Keeps the low bytes of each value, and returns whether the others only repeated its sign.
fn big_endian<const N: usize>(
    live: &Live,
    out: &mut Values,
    value: impl Fn(usize) -> [u8; N],
) -> bool {
    let dropped = N - out.physical.width().unwrap_or(N);
    let mut exact = true;
    live.for_each(|at| {
        let bytes = value(at);
        let sign = (bytes[dropped].cast_signed() >> 7).cast_unsigned();
        exact &= bytes[..dropped].iter().all(|&byte| byte == sign);
        out.push_array(&bytes[dropped..]);
    });
    exact
}

fn intervals(array: &dyn Array, unit: IntervalUnit, live: &Live, out: &mut Values) -> bool {
    let mut exact = true;
    live.for_each(|at| {
        let parts = match unit {
            IntervalUnit::YearMonth => [of::<IntervalYearMonthType>(array)[at], 0, 0],
            IntervalUnit::DayTime => {
                let value = of::<IntervalDayTimeType>(array)[at];
                [0, value.days, value.milliseconds]
            }
            IntervalUnit::MonthDayNano => {
                let value = of::<IntervalMonthDayNanoType>(array)[at];
                let millis = (value.nanoseconds / 1_000_000) as u32;
                exact &= i64::from(millis) * 1_000_000 == value.nanoseconds;
                [value.months, value.days, millis.cast_signed()]
            }
        };
        out.push_array(bytemuck::bytes_of(&parts));
    });
    exact
}

fn arrays<T: ByteArrayType>(array: &GenericByteArray<T>, live: &Live, out: &mut Values) -> bool {
    let (offsets, data) = (array.value_offsets(), array.value_data());
    let span = |rows: Range<usize>| offsets[rows.start].as_usize()..offsets[rows.end].as_usize();
    let all = span(live.range.clone());
    let nothing_hides_in_nulls = live.mask.as_ref().is_none_or(|mask| {
        let nulls = !mask;
        let ends = &offsets[live.range.start..];
        bits_of(&nulls).ones().all(|at| ends[at] == ends[at + 1])
    });
    if !nothing_hides_in_nulls {
        live.for_each(|at| out.push_array(&data[span(at..at + 1)]));
        return true;
    }
    let shift = out.bytes.len().wrapping_sub(all.start);
    out.bytes.extend_from_slice(&data[all]);
    convert(&offsets[1..], live, &mut out.offsets, |end| {
        (end.as_usize().wrapping_add(shift) as u32, true)
    })
}

fn views<T: ByteViewType>(array: &GenericByteViewArray<T>, live: &Live, out: &mut Values) -> bool {
    let views = array.views();
    live.for_each(|at| {
        let length = views[at] as u32 as usize;
        if length > 12 {
            return out.push_array(array.value(at).as_ref());
        }
        // A copy of constant size, then cut: no call to `memcpy`.
        let end = out.bytes.len() + length;
        out.bytes.extend_from_slice(&(views[at] >> 32).to_le_bytes());
        out.bytes.truncate(end);
        out.offsets.push(end as u32);
    });
    true
}
