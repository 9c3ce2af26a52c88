//! Dates, times and durations in ISO 8601, over the whole range of their integers.
//!
//! Calendar libraries stop at a few hundred thousand years, and files do hold such values as
//! stand-ins for "never". So the calendar is computed here, and only zones are looked up.

use arrow_array::Array;
use arrow_array::timezone::Tz;
use arrow_array::types::*;
use arrow_buffer::{Buffer, ScalarBuffer};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use chrono::{DateTime, Offset, TimeZone};
use colfmt_common::units::per_second;

use super::scalar::{Notation, PushScalar, each, push_integer};

const SECONDS_A_DAY: i64 = 86_400;
const NANOSECONDS_A_SECOND: i64 = 1_000_000_000;

pub fn writer(array: &dyn Array) -> Option<PushScalar<'_>> {
    Some(match array.data_type() {
        DataType::Date32 => ticks(array, push_date),
        DataType::Date64 => {
            ticks(array, |milliseconds, out| match milliseconds % (SECONDS_A_DAY * 1000) {
                0 => push_date(milliseconds / (SECONDS_A_DAY * 1000), out),
                _ => push_timestamp(milliseconds, TimeUnit::Millisecond, None, out),
            })
        }
        DataType::Timestamp(unit, zone) => {
            let zone = zone.as_deref().filter(|name| !name.is_empty()).map(Zone::named);
            ticks(array, move |ticks, out| push_timestamp(ticks, *unit, zone.as_ref(), out))
        }
        DataType::Time32(unit) | DataType::Time64(unit) => ticks(array, |ticks, out| {
            let (seconds, nanoseconds) = push_sign(ticks, *unit, out);
            push_clock(seconds, nanoseconds, out);
        }),
        DataType::Duration(unit) => ticks(array, |ticks, out| {
            push_interval(0, 0, ticks, *unit, out);
        }),
        DataType::Interval(IntervalUnit::YearMonth) => ticks(array, |months, out| {
            push_interval(months as i32, 0, 0, TimeUnit::Second, out);
        }),
        DataType::Interval(IntervalUnit::DayTime) => {
            each::<IntervalDayTimeType>(array, |v, out| {
                push_interval(0, v.days, v.milliseconds.into(), TimeUnit::Millisecond, out)
            })
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            each::<IntervalMonthDayNanoType>(array, |v, out| {
                push_interval(v.months, v.days, v.nanoseconds, TimeUnit::Nanosecond, out)
            })
        }
        _ => return None,
    })
}

/// Writes the values of any array of 32-bit or 64-bit counts.
fn ticks<'a>(array: &dyn Array, push: impl Fn(i64, &mut Vec<u8>) + 'a) -> PushScalar<'a> {
    let data = array.to_data();
    let values = || -> Buffer { data.buffers()[0].clone() };
    let values: ScalarBuffer<i64> = match data.data_type().primitive_width() {
        Some(4) => {
            let narrow = ScalarBuffer::<i32>::new(values(), data.offset(), data.len());
            narrow.iter().map(|&value| i64::from(value)).collect()
        }
        _ => ScalarBuffer::new(values(), data.offset(), data.len()),
    };
    Box::new(move |row, out| {
        push(values[row], out);
        Notation::Word
    })
}

/// A zone that is not known is shown as UTC, which names the same instant.
struct Zone(Option<Tz>);

impl Zone {
    fn named(name: &str) -> Self {
        Self(name.parse().ok().filter(|_| name != "UTC"))
    }

    /// Seconds ahead of UTC. ISO 8601 has only whole minutes, so local mean times become UTC too.
    fn offset_at(&self, seconds: i64) -> i64 {
        let instant = || DateTime::from_timestamp(seconds, 0);
        let offset =
            self.0.and_then(|zone| Some(zone.offset_from_utc_datetime(&instant()?.naive_utc())));
        let seconds = offset.map(|offset| i64::from(offset.fix().local_minus_utc()));
        seconds.filter(|seconds| seconds % 60 == 0).unwrap_or(0)
    }
}

fn push_timestamp(ticks: i64, unit: TimeUnit, zone: Option<&Zone>, out: &mut Vec<u8>) {
    let rate = per_second(unit);
    let seconds = ticks.div_euclid(rate);
    let nanoseconds = ticks.rem_euclid(rate) * (NANOSECONDS_A_SECOND / rate);
    let offset = zone.map(|zone| zone.offset_at(seconds));
    let local = seconds + offset.unwrap_or(0);
    push_date(local.div_euclid(SECONDS_A_DAY), out);
    out.push(b'T');
    push_clock(local.rem_euclid(SECONDS_A_DAY) as u64, nanoseconds as u64, out);
    match offset {
        None => {}
        Some(0) => out.push(b'Z'),
        Some(offset) => {
            out.push(if offset < 0 { b'-' } else { b'+' });
            push_padded(offset.unsigned_abs() / 3600, 2, out);
            out.push(b':');
            push_padded(offset.unsigned_abs() / 60 % 60, 2, out);
        }
    }
}

/// The Gregorian calendar repeats every 400 years. Years are counted from March here, so that a
/// leap day is the last of its year, of its four years and of its 400.
fn push_date(days_since_1970: i64, out: &mut Vec<u8>) {
    const MONTH_STARTS: [i64; 12] = [0, 31, 61, 92, 122, 153, 184, 214, 245, 275, 306, 337];
    const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;
    let days = days_since_1970 + DAYS_FROM_MARCH_OF_YEAR_0;
    let (mut year, mut day) = (days.div_euclid(146_097) * 400, days.rem_euclid(146_097));
    for (years, length, last) in [(100, 36_524, 3), (4, 1_461, 24), (1, 365, 3)] {
        let periods = (day / length).min(last);
        year += periods * years;
        day -= periods * length;
    }
    let month = MONTH_STARTS.iter().filter(|&&start| start <= day).count() - 1;
    year += i64::from(month >= 10);
    if !(0..=9999).contains(&year) {
        out.push(if year < 0 { b'-' } else { b'+' });
    }
    push_padded(year.unsigned_abs(), 4, out);
    out.push(b'-');
    push_padded((month as u64 + 2) % 12 + 1, 2, out);
    out.push(b'-');
    push_padded((day - MONTH_STARTS[month] + 1) as u64, 2, out);
}

fn push_clock(seconds: u64, nanoseconds: u64, out: &mut Vec<u8>) {
    push_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        push_padded(part, 2, out);
    }
    push_fraction(nanoseconds, out);
}

/// Three, six or nine digits, or none for a whole second.
fn push_fraction(nanoseconds: u64, out: &mut Vec<u8>) {
    if nanoseconds > 0 {
        out.push(b'.');
        push_padded(nanoseconds, 9, out);
        while out.ends_with(b"000") {
            out.truncate(out.len() - 3);
        }
    }
}

/// Each part has its own sign, as in `P1M-2DT0.500S`.
fn push_interval(
    months: i32,
    days: i32,
    ticks: i64,
    unit: TimeUnit,
    out: &mut Vec<u8>,
) -> Notation {
    out.push(b'P');
    for (count, letter) in [(months, b'M'), (days, b'D')] {
        if count != 0 {
            push_integer(count, out);
            out.push(letter);
        }
    }
    if ticks != 0 || (months, days) == (0, 0) {
        out.push(b'T');
        let (seconds, nanoseconds) = push_sign(ticks, unit, out);
        push_integer(seconds, out);
        push_fraction(nanoseconds, out);
        out.push(b'S');
    }
    Notation::Word
}

/// Writes a minus if need be, and returns the magnitude in seconds and nanoseconds.
fn push_sign(ticks: i64, unit: TimeUnit, out: &mut Vec<u8>) -> (u64, u64) {
    if ticks < 0 {
        out.push(b'-');
    }
    let ticks = ticks.unsigned_abs();
    let rate = per_second(unit) as u64;
    (ticks / rate, ticks % rate * (NANOSECONDS_A_SECOND as u64 / rate))
}

#[inline]
fn push_padded(value: u64, width: usize, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}
