//! Dates and times as text. Those without an offset are local to the zone of the column that they meet.

use arrow_array::timezone::Tz;
use arrow_buffer::IntervalMonthDayNano;
use arrow_cast::parse::{parse_interval_month_day_nano, string_to_time_nanoseconds};
use arrow_schema::DataType;
use chrono::{DateTime, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone};
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

use super::domain::{DAY_SECONDS, Domain, SECOND_NANOS};
use crate::syntax::literal::{Literal, LiteralType, Value};

/// The name of a timestamp type's zone.
pub(crate) fn zone_of(data_type: &DataType) -> Option<&str> {
    match value_type(data_type) {
        DataType::Timestamp(_, zone) => zone.as_deref().filter(|zone| !zone.is_empty()),
        _ => None,
    }
}

impl Literal {
    /// Nanoseconds since 1970 in a column of `data_type`, if it is a date or a timestamp. It is an
    /// error if the zone has that local time twice, or skips it.
    pub(crate) fn instant_in(&self, data_type: &DataType) -> Result<Option<i128>> {
        let written = match &self.0 {
            _ if !matches!(Domain::of(data_type), Domain::Instant { .. }) => None,
            Value::Text(text)
            | Value::Typed(LiteralType::Timestamp | LiteralType::Unknown, text) => {
                parse_timestamp(text)
            }
            Value::Typed(LiteralType::Date, text) => parse_timestamp(text)
                .map(|(local, _)| (local.date().and_time(NaiveTime::MIN), None)),
            _ => None,
        };
        let Some((local, own_zone)) = written else { return Ok(None) };
        let name = own_zone.or(zone_of(data_type)).unwrap_or("+00:00");
        let with = |offset: &str| format!("'{local}{offset}'");
        let (cause, example) = match name.parse::<Tz>().map(|zone| zone.from_local_datetime(&local))
        {
            Ok(MappedLocalTime::Single(instant)) => return Ok(Some(nanos_of(instant.naive_utc()))),
            Ok(MappedLocalTime::Ambiguous(first, second)) => {
                let [first, second] =
                    [first, second].map(|at| with(&at.offset().fix().to_string()));
                (format!("comes twice in {name}"), format!("{first} or {second}"))
            }
            Ok(MappedLocalTime::None) => (format!("does not exist in {name}"), with("+00:00")),
            Err(_) if own_zone.is_some() => return Ok(None),
            Err(_) => (format!("is in the unknown zone {name:?}"), with("+00:00")),
        };
        Err(Error::invalid(format_args!("{self} {cause}; give it an offset, as in {example}")))
    }
}

/// Nanoseconds since 1970.
pub(crate) fn nanos_of(time: NaiveDateTime) -> i128 {
    let time = time.and_utc();
    i128::from(time.timestamp()) * i128::from(SECOND_NANOS)
        + i128::from(time.timestamp_subsec_nanos())
}

/// The time as a clock shows it, and the offset or the zone after it.
pub(crate) fn parse_timestamp(text: &str) -> Option<(NaiveDateTime, Option<&str>)> {
    let text = text.trim();
    // Only a year of four digits tells which number is the year.
    let format = match text.as_bytes().get(..5)? {
        [year @ .., _] if !year.iter().all(u8::is_ascii_digit) => return None,
        [.., b'/'] => "%Y/%m/%d",
        _ => "%Y-%m-%d",
    };
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    if rest.is_empty() {
        return Some((date.and_time(NaiveTime::MIN), None));
    }
    let clock = rest.strip_prefix([' ', 'T', 't'])?;
    let (time, zone) = (NaiveTime::parse_and_remainder(clock, "%H:%M:%S%.f"))
        .or_else(|_| NaiveTime::parse_and_remainder(clock, "%H:%M"))
        .ok()?;
    let zone = match zone.trim() {
        "" => None,
        "Z" | "z" => Some("+00:00"),
        zone => Some(zone.parse::<Tz>().is_ok().then_some(zone)?),
    };
    Some((date.and_time(time), zone))
}

/// Nanoseconds since midnight.
pub(crate) fn parse_time(text: &str) -> Option<i64> {
    text.contains(':').then(|| string_to_time_nanoseconds(text.trim()).ok())?
}

/// Amounts with their units, and at the end perhaps a clock: `1 day 02:30:00`.
pub(crate) fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let text = text.trim();
    let (amounts, last) = text.rsplit_once(' ').unwrap_or(("", text));
    let Some((hours, rest)) = last.split_once(':') else {
        let unit = if text.parse::<f64>().is_ok() { " seconds" } else { "" };
        return parse_interval_month_day_nano(&format!("{text}{unit}")).ok();
    };
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let sign = if hours.starts_with('-') { "-" } else { "" };
    let spelled =
        format!("{amounts} {hours} hours {sign}{minutes} minutes {sign}{seconds} seconds");
    parse_interval_month_day_nano(spelled.trim()).ok()
}

/// The offsets of a time zone, in seconds.
#[derive(Clone, Copy)]
pub(crate) enum Zone {
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub fn new(name: &str) -> Result<Self> {
        let unknown = |_| Error::invalid(format_args!("no time zone is called {name:?}"));
        let zone = Self::Named(name.parse().map_err(unknown)?);
        let is_fixed = name.starts_with(['+', '-']) || name.ends_with("UTC");
        Ok(if is_fixed { Self::Fixed(zone.offset_at(0)) } else { zone })
    }

    /// The zone of a type, or UTC if it has none.
    pub fn of(data_type: &DataType) -> Result<Self> {
        zone_of(data_type).map_or(Ok(Self::Fixed(0)), Self::new)
    }

    /// The offset at an instant, in seconds since 1970.
    pub fn offset_at(self, instant: i64) -> i64 {
        match (self, DateTime::from_timestamp(instant, 0)) {
            (Self::Fixed(offset), _) => offset,
            (Self::Named(zone), Some(utc)) => {
                zone.offset_from_utc_datetime(&utc.naive_utc()).fix().local_minus_utc().into()
            }
            (Self::Named(_), None) => 0,
        }
    }

    /// The offset when clocks show `local`. As in DuckDB, a time that comes twice is the later one,
    /// and one that is skipped has the offset from before the change.
    pub fn offset_of_local(self, local: i64) -> i64 {
        let Self::Named(_) = self else { return self.offset_at(local) };
        let after = self.offset_at(local.saturating_add(DAY_SECONDS));
        match self.offset_at(local.saturating_sub(after)) == after {
            true => after,
            false => self.offset_at(local.saturating_sub(DAY_SECONDS)),
        }
    }
}
