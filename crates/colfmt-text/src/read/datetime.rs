//! Dates, times and durations: ISO 8601 as programs write it, and formats that the user gives.

use arrow_array::timezone::Tz;
use arrow_schema::TimeUnit;
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone, Timelike};
use colfmt_common::units::per_second;

use super::number::{Number, split_digits};

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// A date, perhaps with a time, perhaps with an offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ParsedDateTime {
    /// Since 1970, in UTC if there is an offset.
    pub nanoseconds: i128,
    pub has_time: bool,
    pub has_offset: bool,
}

impl ParsedDateTime {
    pub fn parse(text: &str, formats: &[String]) -> Option<Self> {
        formats.iter().find_map(|format| Self::in_format(text, format)).or_else(|| Self::iso(text))
    }

    pub fn new(days: i128, time: Option<i128>, offset_seconds: Option<i128>) -> Self {
        let nanoseconds = days * DAY + time.unwrap_or(0) - offset_seconds.unwrap_or(0) * SECOND;
        Self { nanoseconds, has_time: time.is_some(), has_offset: offset_seconds.is_some() }
    }

    fn iso(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']);
        let (year, rest) = split_digits(unsigned.unwrap_or(text));
        if !(4..=if unsigned.is_some() { 12 } else { 4 }).contains(&year.len()) {
            return None;
        }
        let (month, rest) = two_digits(rest.strip_prefix('-')?, 12)?;
        let (day, rest) = two_digits(rest.strip_prefix('-')?, 31)?;
        let year = year.parse::<i64>().ok()? * if text.starts_with('-') { -1 } else { 1 };
        let days = days_since_1970(year, month as u32, day as u32)?;
        if rest.is_empty() {
            return Some(Self::new(days, None, None));
        }
        let (time, rest) = clock(rest.strip_prefix(['T', 't', ' '])?, 2)?;
        let offset = if rest.is_empty() { None } else { Some(offset_seconds(rest)?) };
        Some(Self::new(days, Some(time), offset))
    }

    fn in_format(text: &str, format: &str) -> Option<Self> {
        let mut parts = Parsed::new();
        chrono::format::parse(&mut parts, text, StrftimeItems::new(format)).ok()?;
        // `%Y` would take the 24 of 31/01/24 for a year of the first century.
        let date = parts.to_naive_date().ok().filter(|date| date.year() >= 1000)?;
        let mut time = None;
        if parts.hour_mod_12().is_some() || parts.minute().is_some() {
            let clock =
                parts.to_naive_time().ok().filter(|t| i128::from(t.nanosecond()) < SECOND)?;
            let seconds = i128::from(clock.num_seconds_from_midnight());
            time = Some(seconds * SECOND + i128::from(clock.nanosecond()));
        }
        let days = days_since_1970(date.year().into(), date.month(), date.day())?;
        Some(Self::new(days, time, parts.offset().map(i128::from)))
    }

    /// The date, unless a time or an offset would be lost.
    pub fn days(&self) -> Option<i32> {
        let is_date = !self.has_offset && self.nanoseconds % DAY == 0;
        (self.nanoseconds / DAY).try_into().ok().filter(|_| is_date)
    }

    /// Nanoseconds since 1970 in a column of this zone. A time that the zone has twice, or skips,
    /// has none, nor has one with an offset if there is no zone.
    pub fn in_zone(&self, zone: Option<Tz>) -> Option<i128> {
        match (zone, self.has_offset) {
            (None, true) => None,
            (None, false) | (Some(_), true) => Some(self.nanoseconds),
            (Some(zone), false) => {
                let seconds = self.nanoseconds.div_euclid(SECOND).try_into().ok()?;
                let local = DateTime::from_timestamp(seconds, 0)?.naive_utc();
                let offset = zone.offset_from_local_datetime(&local).single()?;
                Some(self.nanoseconds - i128::from(offset.fix().local_minus_utc()) * SECOND)
            }
        }
    }
}

/// The days since 1970 of exactly `YYYY-MM-DD`, which most dates are. chrono is slower.
#[inline(always)]
pub fn plain_date(text: &str) -> Option<i32> {
    const DAYS_BEFORE_1970: i32 = 719_528;
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text.as_bytes() else { return None };
    let digit = |byte: u8| u32::from(byte.wrapping_sub(b'0'));
    let pair =
        |tens, ones| (digit(tens).max(digit(ones)) < 10).then(|| digit(tens) * 10 + digit(ones));
    let year = pair(y0, y1)? * 100 + pair(y2, y3)?;
    let month = pair(m0, m1)? as usize;
    let day = pair(d0, d1)?.checked_sub(1)?;
    let days = days_after_months(year, month.checked_sub(1).filter(|&months| months < 12)?) + day;
    let is_in_month = day < 28 || days < days_after_months(year, month);
    is_in_month.then_some(days.cast_signed() - DAYS_BEFORE_1970)
}

/// The days from the start of the year 0 to the end of so many `months` of `year`.
#[inline(always)]
fn days_after_months(year: u32, months: usize) -> u32 {
    const DAYS: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let februaries = year + u32::from(months >= 2);
    let leap_days = februaries.div_ceil(4) - februaries.div_ceil(100) + februaries.div_ceil(400);
    year * 365 + leap_days + DAYS[months]
}

/// The count of `unit`, if it is whole and fits.
pub fn ticks(nanoseconds: i128, unit: TimeUnit) -> Option<i64> {
    let tick = 1_000_000_000 / per_second(unit);
    // Dividing 128 bits takes several times as long.
    if let Ok(narrow) = i64::try_from(nanoseconds) {
        return (narrow % tick == 0).then_some(narrow / tick);
    }
    let tick = i128::from(tick);
    (nanoseconds / tick).try_into().ok().filter(|_| nanoseconds % tick == 0)
}

/// Nanoseconds since midnight.
pub fn time_of_day(text: &str) -> Option<i128> {
    clock(text, 2).and_then(|(time, rest)| rest.is_empty().then_some(time))
}

/// The nanoseconds of `PT1.500S`.
pub fn duration(text: &str) -> Option<i128> {
    Number::parse(text.strip_prefix("PT")?.strip_suffix('S')?)?.scaled(9)?.to_i128()
}

/// The calendar repeats every 400 years, which takes it beyond the years that chrono has.
pub fn days_since_1970(year: i64, month: u32, day: u32) -> Option<i128> {
    let in_cycle = NaiveDate::from_ymd_opt(year.rem_euclid(400) as i32, month, day)?;
    Some(i128::from(in_cycle.to_epoch_days()) + i128::from(year.div_euclid(400)) * 146_097)
}

fn two_digits(text: &str, max: i128) -> Option<(i128, &str)> {
    let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = *text.as_bytes() else { return None };
    let value = i128::from((tens - b'0') * 10 + (ones - b'0'));
    (value <= max).then_some((value, &text[2..]))
}

/// `HH:MM[:SS[.fraction]]` in nanoseconds, and the rest. A leap second has no such count.
pub fn clock(text: &str, min_hour_digits: usize) -> Option<(i128, &str)> {
    let (hours, rest) = split_digits(text);
    let is_hour = (min_hour_digits..=2).contains(&hours.len());
    let hours = i128::from(hours.parse::<u8>().ok().filter(|&hours| is_hour && hours < 24)?);
    let (minutes, rest) = two_digits(rest.strip_prefix(':')?, 59)?;
    let time = (hours * 60 + minutes) * 60 * SECOND;
    let Some(rest) = rest.strip_prefix(':') else { return Some((time, rest)) };
    let (seconds, rest) = two_digits(rest, 59)?;
    let time = time + seconds * SECOND;
    let Some((digits, rest)) = rest.strip_prefix('.').map(split_digits) else {
        return Some((time, rest));
    };
    let missing = 9_usize.checked_sub(digits.len())?;
    Some((time + digits.parse::<i128>().ok()? * 10_i128.pow(missing as u32), rest))
}

/// `Z`, `UTC`, `+01`, `+0100` or `+01:00`.
pub fn offset_seconds(text: &str) -> Option<i128> {
    let text = text.strip_prefix(' ').unwrap_or(text);
    if matches!(text, "Z" | "z" | "UTC") {
        return Some(0);
    }
    let (hours, rest) = two_digits(text.strip_prefix(['+', '-'])?, 23)?;
    let (minutes, rest) = match rest {
        "" => (0, ""),
        _ => two_digits(rest.strip_prefix(':').unwrap_or(rest), 59)?,
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    rest.is_empty().then_some(sign * (hours * 60 + minutes) * 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_date_is_what_chrono_makes_of_it() {
        for year in [0, 1, 4, 100, 400, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 9999] {
            for (month, day) in (0..15).flat_map(|month| (0..34).map(move |day| (month, day))) {
                let expected =
                    NaiveDate::from_ymd_opt(year, month, day).map(|it| it.to_epoch_days());
                let text = format!("{year:04}-{month:02}-{day:02}");
                assert_eq!(plain_date(&text), expected, "{text}");
            }
        }
        assert_eq!(["2024-0:-01", "+024-01-01", "2024/01/01"].map(plain_date), [None; 3]);
    }
}
