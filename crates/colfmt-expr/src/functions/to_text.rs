//! Values as text, spelled as DuckDB spells them.

use std::fmt::{self, Write};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::{ArrowNativeType, IntervalMonthDayNano};
use arrow_schema::DataType::{self, *};
use chrono::DateTime;
use colfmt_common::{Error, Result};

use super::text_arrays::build_text;
use super::zones::{tick_nanos, ticks_per_second};
use crate::order::domain::{DAY_SECONDS, SECOND_NANOS};
use crate::order::local_time::Zone;
use crate::order::matcher::natives;
use crate::typed::node::Kernel;

/// `None` for a type that has no text.
pub(super) fn to_text(from: &DataType) -> Option<Kernel> {
    let tick = tick_nanos(from);
    Some(match from {
        Float32 => printer(|value: f32, out| write_float(&format!("{value:?}"), out)),
        Float64 => printer(|value: f64, out| write_float(&format!("{value:?}"), out)),
        Time64(_) => printer(move |ticks: i64, out| {
            write_clock(ticks.saturating_mul(tick).unsigned_abs(), out)
        }),
        Interval(_) => printer(write_interval),
        Timestamp(_, name) => {
            let zone = name.as_ref().map(|name| Zone::new(name)).transpose().ok()?;
            let per_second = ticks_per_second(from);
            printer(move |ticks: i64, out| {
                let seconds = ticks.div_euclid(per_second);
                let offset = zone.map(|zone| zone.offset_at(seconds));
                let local = seconds.saturating_add(offset.unwrap_or(0));
                write!(
                    out,
                    "{} ",
                    DateTime::from_timestamp(local, 0).ok_or(fmt::Error)?.date_naive()
                )?;
                let nanos = local.rem_euclid(DAY_SECONDS) * SECOND_NANOS
                    + ticks.rem_euclid(per_second) * tick;
                write_clock(nanos.unsigned_abs(), out)?;
                offset.map_or(Ok(()), |offset| write_offset(offset, out))
            })
        }
        FixedSizeBinary(_) => Kernel::new(Utf8View, |args, _| {
            let ids = args[0].as_fixed_size_binary();
            print_rows(&args[0], |row, out| {
                ids.value(row).iter().enumerate().try_for_each(|(index, byte)| {
                    write!(
                        out,
                        "{}{byte:02x}",
                        if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" }
                    )
                })
            })
        }),
        BinaryView => Kernel::new(Utf8View, |args, _| {
            let values = args[0].as_binary_view();
            print_rows(&args[0], |row, out| {
                values.value(row).iter().try_for_each(|&byte| match byte {
                    b' '..=b'~' if !b"\\'\"".contains(&byte) => out.write_char(byte.into()),
                    _ => write!(out, "\\x{byte:02X}"),
                })
            })
        }),
        _ if from.is_numeric() || matches!(from, Boolean | Date32) => {
            Kernel::new(Utf8View, |args, to| Ok(arrow_cast::cast(&args[0], to)?))
        }
        _ => return None,
    })
}

pub(super) fn print_rows(
    array: &ArrayRef,
    write: impl Fn(usize, &mut String) -> fmt::Result,
) -> Result<ArrayRef> {
    build_text(array.len(), array.nulls().cloned(), |row, out| {
        write(row, out)
            .map_err(|_| Error::invalid("a timestamp is too far from today to have a date"))
    })
}

pub(super) fn printer<N: ArrowNativeType>(
    write: impl Fn(N, &mut String) -> fmt::Result + Send + Sync + 'static,
) -> Kernel {
    Kernel::new(Utf8View, move |args, _| {
        let values = natives::<N>(&args[0]);
        print_rows(&args[0], |row, out| write(values[row], out))
    })
}

/// Rust changes to an exponent where DuckDB does, but gives it no sign or second digit.
fn write_float(shortest: &str, out: &mut String) -> fmt::Result {
    match shortest
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => write!(out, "{digits}e{power:+03}"),
        None => out.write_str(if shortest == "NaN" { "nan" } else { shortest }),
    }
}

fn write_clock(nanos: u64, out: &mut String) -> fmt::Result {
    let seconds = nanos / SECOND_NANOS as u64;
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    match nanos % SECOND_NANOS as u64 {
        0 => Ok(()),
        fraction => out.write_str(format!(".{fraction:09}").trim_end_matches('0')),
    }
}

pub(super) fn write_offset(seconds: i64, out: &mut String) -> fmt::Result {
    let minutes = seconds.abs() / 60;
    write!(out, "{}{:02}", if seconds < 0 { '-' } else { '+' }, minutes / 60)?;
    match (minutes % 60, seconds.abs() % 60) {
        (0, 0) => Ok(()),
        (minutes, 0) => write!(out, ":{minutes:02}"),
        (minutes, seconds) => write!(out, ":{minutes:02}:{seconds:02}"),
    }
}

fn write_interval(span: IntervalMonthDayNano, out: &mut String) -> fmt::Result {
    for (count, unit) in
        [(span.months / 12, "year"), (span.months % 12, "month"), (span.days, "day")]
    {
        if count != 0 {
            write!(out, "{count} {unit}{} ", if count.unsigned_abs() == 1 { "" } else { "s" })?;
        }
    }
    if span.nanoseconds == 0 && out.pop().is_some() {
        return Ok(());
    }
    out.push_str(if span.nanoseconds < 0 { "-" } else { "" });
    write_clock(span.nanoseconds.unsigned_abs(), out)
}
