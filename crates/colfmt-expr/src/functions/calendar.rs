//! The parts of dates and timestamps. Those of a column with a zone are what its clocks show.

use arrow_buffer::{IntervalMonthDayNano, NullBuffer};
use arrow_schema::{DataType, TimeUnit};
use chrono::{Datelike, Months, NaiveDate};
use colfmt_common::names::nearest_name;
use colfmt_common::{Error, Result};

use super::args::{Args, unify};
use super::cast::{convert, interval_nanos, share_quotient};
use super::text_arrays::Columns;
use super::zones::{from_local, on_seconds, tick_nanos, ticks_per_second, to_local, to_local_in};
use crate::order::domain::{DAY_NANOS, DAY_SECONDS, SECOND_NANOS};
use crate::order::local_time::{Zone, zone_of};
use crate::order::matcher::natives;
use crate::typed::arrays::{any_null, primitive, row_count};
use crate::typed::node::{BoundsRule, Kernel, TypedExpr};
use crate::typed::types::{INTERVAL, TIMESTAMP};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    YearWeek,
    Epoch,
}

const PARTS: [(&[&str], Part); 18] = [
    (&["century", "centuries"], Part::Century),
    (&["decade", "decades"], Part::Decade),
    (&["year", "years", "y", "yr"], Part::Year),
    (&["quarter", "quarters"], Part::Quarter),
    (&["month", "months", "mon"], Part::Month),
    (&["week", "weeks", "w", "weekofyear"], Part::Week),
    (&["day", "days", "d", "dayofmonth"], Part::Day),
    (&["hour", "hours", "h", "hr"], Part::Hour),
    (&["minute", "minutes", "m", "min"], Part::Minute),
    (&["second", "seconds", "s", "sec"], Part::Second),
    (&["millisecond", "milliseconds", "ms"], Part::Millisecond),
    (&["microsecond", "microseconds", "us"], Part::Microsecond),
    (&["dayofweek", "dow", "weekday"], Part::DayOfWeek),
    (&["isodow"], Part::IsoDayOfWeek),
    (&["dayofyear", "doy"], Part::DayOfYear),
    (&["isoyear"], Part::IsoYear),
    (&["yearweek"], Part::YearWeek),
    (&["epoch"], Part::Epoch),
];

/// The length of a unit by which times are rounded and counted.
#[derive(Clone, Copy)]
enum Length {
    Months(i64),
    Nanos(i64),
}

impl Part {
    pub fn named(name: &str) -> Result<Self> {
        let name = name.to_lowercase();
        let found = PARTS.iter().find(|(names, _)| names.contains(&name.as_str()));
        found.map(|(_, part)| *part).ok_or_else(|| {
            let advice = match nearest_name(&name, PARTS.iter().map(|(names, _)| names[0])) {
                Some(nearest) => format!("did you mean '{nearest}'?"),
                None => "there are 'year', 'month', 'day', 'hour', …".into(),
            };
            Error::invalid(format_args!("'{name:.40}' is no part of a date; {advice}"))
        })
    }

    fn length(self) -> Result<Length> {
        use Length::{Months, Nanos};
        Ok(match self {
            Self::Century => Months(1200),
            Self::Decade => Months(120),
            Self::Year => Months(12),
            Self::Quarter => Months(3),
            Self::Month => Months(1),
            Self::Week => Nanos(7 * DAY_NANOS),
            Self::Day => Nanos(DAY_NANOS),
            Self::Hour => Nanos(3600 * SECOND_NANOS),
            Self::Minute => Nanos(60 * SECOND_NANOS),
            Self::Second => Nanos(SECOND_NANOS),
            Self::Millisecond => Nanos(1_000_000),
            Self::Microsecond => Nanos(1000),
            _ => return Err(Error::invalid("this part is no unit of time; use one such as 'day'")),
        })
    }

    fn of_date(self, date: NaiveDate) -> i64 {
        let year = i64::from(date.year());
        match self {
            Self::Century if year > 0 => (year + 99) / 100,
            Self::Century => year / 100 - 1,
            Self::Decade => year / 10,
            Self::Quarter => (date.month0() / 3 + 1).into(),
            Self::Month => date.month().into(),
            Self::Week => date.iso_week().week().into(),
            Self::Day => date.day().into(),
            Self::DayOfWeek => date.weekday().num_days_from_sunday().into(),
            Self::IsoDayOfWeek => date.weekday().number_from_monday().into(),
            Self::DayOfYear => date.ordinal().into(),
            Self::IsoYear => date.iso_week().year().into(),
            Self::YearWeek => {
                i64::from(date.iso_week().year()) * 100 + i64::from(date.iso_week().week())
            }
            _ => year,
        }
    }

    /// Whether it does not start over between these two days.
    fn rises_between(self, first: NaiveDate, last: NaiveDate) -> bool {
        match self {
            Self::Quarter | Self::Month | Self::DayOfYear => first.year() == last.year(),
            Self::Day => first.with_day(1) == last.with_day(1),
            Self::Week => first.iso_week().year() == last.iso_week().year(),
            Self::DayOfWeek | Self::IsoDayOfWeek => {
                (last - first).num_days() == self.of_date(last) - self.of_date(first)
            }
            _ => true,
        }
    }
}

/// The date so many days after 1970-01-01.
pub(super) fn date_of(days: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days.try_into().ok()?)
}

/// The months since January of the year 0.
fn month_number(date: NaiveDate) -> i64 {
    i64::from(date.year()) * 12 + i64::from(date.month0())
}

/// `part` of the argument at `index`.
pub(super) fn extract(args: &Args, index: usize, part: Part) -> Result<TypedExpr> {
    let is_of_clock = matches!(
        part,
        Part::Hour | Part::Minute | Part::Second | Part::Millisecond | Part::Microsecond
    );
    let time = match args.data_type(index) {
        DataType::Interval(_) => return of_interval(args, index, part),
        DataType::Time64(_) if is_of_clock || part == Part::Epoch => args.any(index)?,
        _ if part == Part::Epoch => args.timestamp(index)?,
        _ if is_of_clock => to_local(&args.timestamp(index)?)?,
        DataType::Date32 => return Ok(of_date(part).apply([args.any(index)?])),
        _ => return Ok(of_date(part).apply([convert(&args.timestamp(index)?, &DataType::Date32)?])),
    };
    let from = &time.data_type;
    let per_second = ticks_per_second(from);
    let tick = tick_nanos(from);
    let within_minute = move |ticks: i64| ticks.rem_euclid(60 * per_second) * tick;
    let (kernel, period) = match part {
        Part::Hour => (
            on_seconds(from, DataType::Int64, |s| Some(s.rem_euclid(DAY_SECONDS) / 3600)),
            DAY_SECONDS,
        ),
        Part::Minute => {
            (on_seconds(from, DataType::Int64, |s| Some(s.rem_euclid(3600) / 60)), 3600)
        }
        Part::Second => (on_seconds(from, DataType::Int64, |s| Some(s.rem_euclid(60))), 60),
        Part::Millisecond => {
            (Kernel::unary(DataType::Int64, move |t| Some(within_minute(t) / 1_000_000)), 60)
        }
        Part::Microsecond => {
            (Kernel::unary(DataType::Int64, move |t| Some(within_minute(t) / 1000)), 60)
        }
        _ => {
            let seconds = move |ticks: i64| Some(ticks as f64 / per_second as f64);
            return Ok(Kernel::unary(DataType::Float64, seconds).monotonic().apply([time]));
        }
    };
    let kernel = kernel.monotonic_if(move |corners| {
        Some(share_quotient(&natives(&corners[0]), period * per_second))
    });
    Ok(kernel.apply([time]))
}

fn of_date(part: Part) -> Kernel {
    let kernel =
        Kernel::unary(DataType::Int64, move |days: i32| Some(part.of_date(date_of(days.into())?)));
    kernel.monotonic_if(move |corners| {
        let [first, last] = natives::<i32>(&corners[0])[..] else { return None };
        Some(part.rises_between(date_of(first.into())?, date_of(last.into())?))
    })
}

fn of_interval(args: &Args, index: usize, part: Part) -> Result<TypedExpr> {
    let of: fn(IntervalMonthDayNano) -> i64 = match part {
        Part::Year => |span| (span.months / 12).into(),
        Part::Month => |span| (span.months % 12).into(),
        Part::Day => |span| span.days.into(),
        Part::Hour => |span| span.nanoseconds / SECOND_NANOS / 3600,
        Part::Minute => |span| span.nanoseconds / SECOND_NANOS / 60 % 60,
        Part::Second => |span| span.nanoseconds / SECOND_NANOS % 60,
        Part::Epoch => {
            // A whole year has 365¼ days, and any other month 30.
            let seconds = |span: IntervalMonthDayNano| {
                let extra = f64::from(span.months / 12) * 5.25 * DAY_SECONDS as f64;
                Some(interval_nanos(span) as f64 / SECOND_NANOS as f64 + extra)
            };
            return Ok(Kernel::unary(DataType::Float64, seconds).apply([args.any(index)?]));
        }
        _ => return Err(args.mismatch(index, "a date or a timestamp")),
    };
    Ok(Kernel::unary(DataType::Int64, move |span| Some(of(span))).apply([args.any(index)?]))
}

pub(super) fn date_trunc(args: &Args) -> Result<TypedExpr> {
    round_down(&args.timestamp(1)?, Part::named(&args.constant_text(0)?)?.length()?, 0)
}

/// Rounds what the clocks of the time's zone show.
fn round_down(time: &TypedExpr, length: Length, first_year: i64) -> Result<TypedExpr> {
    match (length, Zone::of(&time.data_type)?) {
        // An hour that comes twice stays the one that it is.
        (Length::Nanos(nanos), zone @ Zone::Named(_)) if 3600 * SECOND_NANOS % nanos == 0 => {
            let per_second = ticks_per_second(&time.data_type);
            let width = (nanos / tick_nanos(&time.data_type)).max(1);
            let kernel = Kernel::unary(time.data_type.clone(), move |ticks: i64| {
                let offset = zone.offset_at(ticks.div_euclid(per_second)) * per_second;
                ticks.checked_sub(ticks.checked_add(offset)?.rem_euclid(width))
            });
            Ok(kernel.with_bounds(BoundsRule::Nearly(width)).apply([time.clone()]))
        }
        _ => {
            from_local(&round_local(&to_local(time)?, length, first_year), zone_of(&time.data_type))
        }
    }
}

/// Rounds to multiples of `length`, counted from January of `first_year` or from a Monday.
fn round_local(time: &TypedExpr, length: Length, first_year: i64) -> TypedExpr {
    /// 2000-01-03, as in DuckDB.
    const MONDAY: i64 = 10_959;
    let to = time.data_type.clone();
    let per_day = DAY_NANOS / tick_nanos(&to);
    let kernel = match length {
        Length::Nanos(nanos) => {
            let width = (nanos / tick_nanos(&to)).max(1);
            let origin = MONDAY * per_day % width;
            Kernel::unary(to, move |ticks: i64| {
                ticks.checked_sub(ticks.checked_sub(origin)?.rem_euclid(width))
            })
        }
        Length::Months(width) => Kernel::unary(to, move |ticks: i64| {
            let date = date_of(ticks.div_euclid(per_day))?;
            let beyond = (month_number(date) - first_year * 12).rem_euclid(width);
            let first =
                date.with_day(1)?.checked_sub_months(Months::new(beyond.try_into().ok()?))?;
            i64::from(first.to_epoch_days()).checked_mul(per_day)
        }),
    };
    kernel.monotonic().apply([time.clone()])
}

pub(super) fn time_bucket(args: &Args) -> Result<TypedExpr> {
    let width = convert(&args.values[0], &INTERVAL)?;
    let width = width.as_constant().filter(|width| width.is_valid(0));
    let width = width.map(|width| natives::<IntervalMonthDayNano>(width)[0]).unwrap_or_default();
    let length = match (width.months, i64::try_from(interval_nanos(width))) {
        (0, Ok(nanos @ 1..)) => Length::Nanos(nanos),
        (1.., _) if width.days == 0 && width.nanoseconds == 0 => {
            Length::Months(width.months.into())
        }
        _ => {
            return Err(Error::invalid(
                "time_bucket takes a constant width above zero, of months or of less",
            ));
        }
    };
    let time = args.timestamp(1)?;
    let time = if tick_nanos(&time.data_type) > 1000 { in_microseconds(&time)? } else { time };
    let bucket = round_down(&time, length, 2000)?;
    if args.data_type(1) == DataType::Date32 {
        convert(&bucket, &DataType::Date32)
    } else {
        Ok(bucket)
    }
}

pub(super) fn in_microseconds(time: &TypedExpr) -> Result<TypedExpr> {
    convert(
        time,
        &DataType::Timestamp(TimeUnit::Microsecond, zone_of(&time.data_type).map(Into::into)),
    )
}

/// How many boundaries of a unit lie between two times.
pub(super) fn date_diff(args: &Args) -> Result<TypedExpr> {
    let part = Part::named(&args.constant_text(0)?)?;
    let length = part.length()?;
    let times = unify(args.name, &[args.timestamp(1)?, args.timestamp(2)?])?;
    let side = |time: &TypedExpr| match length {
        Length::Nanos(nanos) if nanos < DAY_NANOS => in_microseconds(time),
        _ => convert(time, &TIMESTAMP),
    };
    let count = move |micros: i64| match length {
        Length::Nanos(nanos) => Some(micros.div_euclid(nanos.min(DAY_NANOS) / 1000)),
        Length::Months(width) => {
            Some(month_number(date_of(micros.div_euclid(DAY_NANOS / 1000))?).div_euclid(width))
        }
    };
    // DuckDB counts whole weeks, and not their boundaries.
    let days = if part == Part::Week { 7 } else { 1 };
    let kernel = Kernel::binary(DataType::Int64, move |start, end| {
        Some(count(end)?.checked_sub(count(start)?)? / days)
    });
    Ok(kernel.monotonic().apply([side(&times[0])?, side(&times[1])?]))
}

pub(super) fn last_day(args: &Args) -> Result<TypedExpr> {
    let last = |days: i32| {
        let next = date_of(days.into())?.with_day(1)?.checked_add_months(Months::new(1))?;
        Some(next.to_epoch_days() - 1)
    };
    let date = convert(&args.timestamp(0)?, &DataType::Date32)?;
    Ok(Kernel::unary(DataType::Date32, last).monotonic().apply([date]))
}

pub(super) fn make_date(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Date32, |args, to| {
        let rows = row_count(args);
        let columns = Columns::new(args);
        let date = |row| {
            let [year, month, day] = [0, 1, 2].map(|index| columns.row(row).integer(index));
            NaiveDate::from_ymd_opt(
                year.try_into().ok()?,
                month.try_into().ok()?,
                day.try_into().ok()?,
            )
        };
        let (days, valid): (Vec<i32>, Vec<bool>) = (0..rows)
            .map(date)
            .map(|date| (date.unwrap_or_default().to_epoch_days(), date.is_some()))
            .unzip();
        let nulls = NullBuffer::union(any_null(args).as_ref(), Some(&valid.into()));
        primitive(days, nulls, to)
    });
    let kernel = kernel.or_fail(|parts| format!("there is no date {}", parts.join("-")));
    Ok(kernel.apply([args.integer(0)?, args.integer(1)?, args.integer(2)?]))
}

/// A timestamp as a count of `unit` since 1970, or such a count as a timestamp.
pub(super) fn epoch_in(args: &Args, unit: TimeUnit) -> Result<TypedExpr> {
    let same_ticks = |to| Kernel::unary(to, |ticks: i64| Some(ticks)).monotonic();
    if unit == TimeUnit::Millisecond && args.data_type(0).is_integer() {
        return convert(
            &same_ticks(DataType::Timestamp(unit, None)).apply([args.integer(0)?]),
            &TIMESTAMP,
        );
    }
    let time = args.timestamp(0)?;
    if unit == TimeUnit::Microsecond && tick_nanos(&time.data_type) == 1 {
        // DuckDB cuts these off, where its cast rounds.
        return Ok(Kernel::unary(DataType::Int64, |nanos: i64| Some(nanos / 1000))
            .monotonic()
            .apply([time]));
    }
    let in_unit = DataType::Timestamp(unit, zone_of(&time.data_type).map(Into::into));
    Ok(same_ticks(DataType::Int64).apply([convert(&time, &in_unit)?]))
}

pub(super) fn to_timestamp(args: &Args) -> Result<TypedExpr> {
    let micros = |seconds: f64| num_traits::cast::<f64, i64>((seconds * 1e6).round_ties_even());
    let kernel =
        Kernel::unary(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), micros);
    Ok(kernel.or_overflow(args.name).monotonic().apply([args.double(0)?]))
}

/// `time AT TIME ZONE zone`: what the zone's clocks show at an instant, or the other way round.
pub(super) fn timezone(args: &Args) -> Result<TypedExpr> {
    let name = args.constant_text(0)?;
    let time = args.timestamp(1)?;
    match zone_of(&time.data_type) {
        Some(_) => Ok(to_local_in(&time, Zone::new(&name)?)),
        None => from_local(&time, Some(&name)),
    }
}
