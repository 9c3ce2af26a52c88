//! The operators on dates, times and intervals.

use arrow_buffer::IntervalMonthDayNano as Span;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use chrono::Months;
use colfmt_common::Result;
use num_traits::cast;

use super::args::{Args, is_text_literal, unify};
use super::arithmetic::Operator::{self, *};
use super::calendar::{date_of, in_microseconds};
use super::cast::convert;
use super::zones::{tick_nanos, ticks_per_second};
use crate::order::domain::{DAY_NANOS, DAY_SECONDS};
use crate::order::local_time::{Zone, zone_of};
use crate::order::matcher::natives;
use crate::typed::node::{BoundsRule, Kernel, TypedExpr};
use crate::typed::types::{INTERVAL, TIMESTAMP};

/// `None` if the operator does not take these types.
pub(super) fn on_times(args: &Args, operator: Operator) -> Result<Option<TypedExpr>> {
    let (left, right) = (args.data_type(0), args.data_type(1));
    let signed_span = || match operator {
        Subtract => Ok(negate(args.any(1)?)),
        _ => args.any(1),
    };
    Ok(Some(match (&left, operator, &right) {
        (Null, _, other) | (other, _, Null) if other.is_temporal() => TypedExpr::null(other),
        (Date32, Add | Subtract, days) if days.is_integer() => {
            let sign = if operator == Add { 1 } else { -1 };
            let add = move |date: i32, days: i64| {
                i32::try_from(days.checked_mul(sign)?.checked_add(date.into())?).ok()
            };
            Kernel::binary(Date32, add)
                .or_overflow(args.name)
                .monotonic()
                .apply([args.any(0)?, args.integer(1)?])
        }
        (Date32, Subtract, other) if *other == Date32 || is_text_literal(&args.values[1]) => {
            let days = |end: i32, start: i32| Some(i64::from(end) - i64::from(start));
            Kernel::binary(Int64, days).monotonic().apply(args.unified()?)
        }
        (Date32 | Timestamp(..), Subtract, Date32 | Timestamp(..)) => {
            let times = unify(args.name, &[args.timestamp(0)?, args.timestamp(1)?])?;
            difference(&times[0].data_type)?.apply(times)
        }
        (Date32 | Timestamp(..), Add | Subtract, Interval(_)) => {
            add_span(&args.timestamp(0)?, signed_span()?, operator)?
        }
        (Date32, Add, Time64(_)) => {
            let tick = tick_nanos(&right);
            let add = move |midnight: i64, time: i64| {
                midnight.checked_add(time.checked_mul(tick)? / 1000)
            };
            Kernel::binary(TIMESTAMP, add)
                .or_overflow("+")
                .monotonic()
                .apply([args.timestamp(0)?, args.any(1)?])
        }
        (Time64(_), Add | Subtract, Interval(_)) => {
            let tick = tick_nanos(&left);
            let add = move |time: i64, span: Span| {
                Some(
                    time.checked_add(span.nanoseconds % DAY_NANOS / tick)?
                        .rem_euclid(DAY_NANOS / tick),
                )
            };
            Kernel::binary(left.clone(), add).apply([args.any(0)?, signed_span()?])
        }
        (Interval(_), Add | Subtract, Interval(_)) => Kernel::binary(INTERVAL, Span::checked_add)
            .or_overflow("+")
            .apply([args.any(0)?, signed_span()?]),
        (Interval(_), Multiply | Divide, number) if number.is_numeric() => {
            let is_fine = args.values[0].data_type == Duration(TimeUnit::Nanosecond);
            let kernel =
                Kernel::binary(INTERVAL, move |span, by| scale(span, operator, by, is_fine));
            kernel.or_overflow(args.name).apply([args.any(0)?, args.double(1)?])
        }
        (Interval(_) | Time64(_), Add, Date32) | (Interval(_), Add, Timestamp(..) | Time64(_)) => {
            return on_times(&swapped(args), operator);
        }
        (number, Add, Date32) | (number, Multiply, Interval(_)) if number.is_numeric() => {
            return on_times(&swapped(args), operator);
        }
        (Timestamp(..), Add | Subtract, _) if is_text_literal(&args.values[1]) => {
            let span = convert(&args.values[1], &INTERVAL)?;
            add_span(
                &args.timestamp(0)?,
                if operator == Add { span } else { negate(span) },
                operator,
            )?
        }
        _ => return Ok(None),
    }))
}

fn swapped<'a>(args: &Args<'a>) -> Args<'a> {
    Args { name: args.name, values: args.values.iter().rev().cloned().collect() }
}

pub(super) fn negate(span: TypedExpr) -> TypedExpr {
    Kernel::unary(INTERVAL, Span::checked_neg).or_overflow("-").apply([span])
}

/// The fraction of a month goes to the days, at 30 to a month, and that of a day to the time.
/// The time stays in whole microseconds, as in DuckDB, unless it was finer or its type `is_fine`.
fn scale(span: Span, operator: Operator, by: f64, is_fine: bool) -> Option<Span> {
    let op = |part: f64| if operator == Multiply { part * by } else { part / by };
    let to_micros = |days: f64| (days * 1e6).round() / 1e6;
    let months = op(span.months.into());
    let days = op(span.days.into());
    let from_months = to_micros(months.fract() * 30.0);
    let seconds = to_micros((days.fract() + from_months.fract()) * DAY_SECONDS as f64);
    let whole_days = (seconds / DAY_SECONDS as f64).trunc();
    let tick = if is_fine || span.nanoseconds % 1000 != 0 { 1 } else { 1000 };
    let ticks = span.nanoseconds / tick;
    // A float has too few digits for a long span, so a whole factor is applied exactly.
    let (exact, rest) = match cast::<f64, i64>(by).filter(|_| by.fract() == 0.0) {
        Some(by) if operator == Multiply => (ticks.checked_mul(by)?, 0.0),
        Some(by) => (ticks.checked_div(by)?, op((ticks % by) as f64)),
        None => (0, op(ticks as f64)),
    };
    let rest = rest + (seconds - whole_days * DAY_SECONDS as f64) * 1e9 / tick as f64;
    Some(Span::new(
        cast(months)?,
        cast(days.trunc() + from_months.trunc() + whole_days)?,
        exact.checked_add(cast(rest.round_ties_even())?)?.checked_mul(tick)?,
    ))
}

/// The instant at which the zone's clocks show the same time so many months and days later.
fn add_days(ticks: i64, span: Span, zone: Zone, per_second: i64) -> Option<i64> {
    if span.months == 0 && span.days == 0 {
        return Some(ticks);
    }
    let instant = ticks.div_euclid(per_second);
    let local = instant.checked_add(zone.offset_at(instant))?;
    let days = days_in_months(local.div_euclid(DAY_SECONDS), span.months)? + i64::from(span.days);
    let local = local.checked_add(days * DAY_SECONDS)?;
    ticks.checked_add((local - instant - zone.offset_of_local(local)).checked_mul(per_second)?)
}

/// The whole days between two timestamps, by the calendar of their zone, and the rest.
fn difference(of: &DataType) -> Result<Kernel> {
    let zone = Zone::of(of)?;
    let tick = tick_nanos(of);
    let per_second = ticks_per_second(of);
    let forward = move |start: i64, end: i64| {
        let local = |ticks: i64| {
            i128::from(ticks)
                + i128::from(zone.offset_at(ticks.div_euclid(per_second)) * per_second)
        };
        let days =
            Span::new(0, cast((local(end) - local(start)) / i128::from(DAY_NANOS / tick))?, 0);
        let rest = end.checked_sub(add_days(start, days, zone, per_second)?)?;
        Some(Span { nanoseconds: rest.checked_mul(tick)?, ..days })
    };
    let between = move |end: i64, start: i64| {
        if start <= end { forward(start, end) } else { forward(end, start)?.checked_neg() }
    };
    Ok(Kernel::binary(INTERVAL, between).or_overflow("-"))
}

/// Months and days go by the zone's calendar. A subtraction takes them last, so that it undoes an addition.
fn add_span(time: &TypedExpr, span: TypedExpr, operator: Operator) -> Result<TypedExpr> {
    let time =
        if tick_nanos(&time.data_type) > 1000 { in_microseconds(time)? } else { time.clone() };
    let zone = Zone::of(&time.data_type)?;
    let tick = tick_nanos(&time.data_type);
    let per_second = ticks_per_second(&time.data_type);
    let are_days_last = operator == Subtract && zone_of(&time.data_type).is_some();
    let add = move |ticks: i64, span: Span| match are_days_last {
        true => add_days(ticks.checked_add(span.nanoseconds / tick)?, span, zone, per_second),
        false => add_days(ticks, span, zone, per_second)?.checked_add(span.nanoseconds / tick),
    };
    let keeps_order = span
        .as_constant()
        .map(|span| natives::<Span>(span)[0])
        .is_some_and(|span| span.months == 0 && (span.days == 0 || matches!(zone, Zone::Fixed(_))));
    // The last days of a month may fall on one day, and clocks may be put back.
    let bounds =
        if keeps_order { BoundsRule::Monotonic } else { BoundsRule::Nearly(2 * DAY_NANOS / tick) };
    Ok(Kernel::binary(time.data_type.clone(), add)
        .or_overflow("+")
        .with_bounds(bounds)
        .apply([time, span]))
}

/// The days from `day` to the same day so many `months` later, or to the end of that month.
fn days_in_months(day: i64, months: i32) -> Option<i64> {
    let count = Months::new(months.unsigned_abs());
    let later = match months {
        0 => return Some(0),
        1.. => date_of(day)?.checked_add_months(count),
        _ => date_of(day)?.checked_sub_months(count),
    };
    Some(i64::from(later?.to_epoch_days()) - day)
}
