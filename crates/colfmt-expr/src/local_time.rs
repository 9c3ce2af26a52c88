//! Dates and timestamps without an offset, which are local to the zone of the column that they meet.

use arrow_array::timezone::Tz;
use arrow_cast::parse::string_to_datetime;
use arrow_schema::DataType;
use chrono::{DateTime, MappedLocalTime, NaiveDateTime, NaiveTime, Offset, TimeZone, Utc};
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

use super::Literal;
use super::domain::Domain;
use super::literal::{LiteralType, Value};

const SECOND_NANOS: i128 = 1_000_000_000;
const DATE_LENGTH: usize = "2024-03-01".len();
const MINUTE_LENGTH: usize = "2024-03-01 12:30".len();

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
            Value::Text(text) | Value::Typed(LiteralType::Timestamp, text) => parse(text),
            Value::Typed(LiteralType::Date, text) => {
                parse(text).map(|(local, _)| (local.date().and_time(NaiveTime::MIN), None))
            }
            _ => None,
        };
        let Some((local, own_zone)) = written else { return Ok(None) };
        let name = own_zone.or(zone_of(data_type)).unwrap_or("+00:00");
        let with = |offset: &str| format!("'{local}{offset}'");
        let (cause, example) = match name.parse::<Tz>().map(|zone| zone.from_local_datetime(&local))
        {
            Ok(MappedLocalTime::Single(instant)) => {
                let fraction = i128::from(instant.timestamp_subsec_nanos());
                return Ok(Some(i128::from(instant.timestamp()) * SECOND_NANOS + fraction));
            }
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

/// The time as a clock shows it, and the offset or the zone after it.
fn parse(text: &str) -> Option<(NaiveDateTime, Option<&str>)> {
    let is_of_clock = |byte: &u8| byte.is_ascii_digit() || b":.".contains(byte);
    let clock = text.bytes().skip(DATE_LENGTH + 1).take_while(is_of_clock).count();
    let (local, zone) = text.split_at_checked((DATE_LENGTH + 1 + clock).min(text.len()))?;
    let seconds = if local.len() == MINUTE_LENGTH { ":00" } else { "" };
    let local = string_to_datetime(&Utc, &format!("{local}{seconds}")).ok()?.naive_utc();
    Some(match zone.trim() {
        "" => (local, None),
        "Z" | "z" => (local, Some("+00:00")),
        zone => (local, Some(zone)),
    })
}

/// What clocks in `zone` show at this instant. Both are in nanoseconds since 1970.
pub(crate) fn to_local(instant: i128, zone: Tz) -> i128 {
    let seconds = i64::try_from(instant.div_euclid(SECOND_NANOS)).ok();
    let utc = seconds.and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    let offset = utc.map(|utc| zone.offset_from_utc_datetime(&utc.naive_utc()).fix());
    instant + offset.map_or(0, |offset| i128::from(offset.local_minus_utc())) * SECOND_NANOS
}
