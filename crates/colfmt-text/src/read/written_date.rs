//! Dates as people write them, perhaps with a time, and which readings a column of them leaves.
//!
//! ```text
//! 2025/03/14   14 Mar 2025   March 14, 2025 9:30 PM    one reading
//! 14/03/2025   3/14/2025     01.02.2025                day or month first: the column decides
//! 14/03/25     14-Mar-25                               none, since the century is unknown
//! ```

use chrono::Month;

use super::datetime::{ParsedDateTime, clock, days_since_1970, offset_seconds};
use super::number::is_digits;

/// Which of two small numbers before the year is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DayOrder {
    DayFirst,
    MonthFirst,
}

const ORDERS: [DayOrder; 2] = [DayOrder::DayFirst, DayOrder::MonthFirst];
const HOUR: i128 = 3_600_000_000_000;

pub struct WrittenDate<'a> {
    parts: [&'a str; 3],
    gaps: [&'a str; 2],
    /// The positions of the year, the month and the day among the parts, unless the order decides.
    places: Option<[usize; 3]>,
    time: Option<Time<'a>>,
}

struct Time<'a> {
    /// What comes between the date and it.
    gap: &'a str,
    digits: &'a str,
    /// `AM` or `PM`, with any space before it.
    half: &'a str,
    zone: &'a str,
    nanoseconds: i128,
    offset: Option<i128>,
}

impl<'a> WrittenDate<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (first, rest) = part(text).filter(|_| may_be_date(text))?;
        let (first_gap, rest) = prefix(rest, &[". ", ", ", "/", ".", "-", " "])?;
        let (second, rest) = part(rest)?;
        let (second_gap, rest) = prefix(rest, &[". ", ", ", "/", ".", "-", " "])?;
        let (third, rest) = part(rest)?;
        let parts = [first, second, third];
        let is_numeric = first_gap == second_gap && !matches!(first_gap, " " | ", ");
        // With dots and without zeros, 2025.3.1 and 1.2.25 are more likely versions.
        let is_version = first_gap == "." && (second.len() < 2 || third.len() < 2);
        let places = match parts.map(|part| is_digits(part).then_some(part.len())) {
            [Some(4), Some(1 | 2), Some(1 | 2)] if is_numeric && !is_version => Some([0, 1, 2]),
            [Some(1 | 2), Some(1 | 2), Some(4)] if is_numeric => None,
            [Some(1 | 2), Some(1 | 2), Some(2)] if is_numeric && !is_version => None,
            [Some(4), None, Some(1 | 2)] => Some([0, 1, 2]),
            [Some(1 | 2), None, Some(2 | 4)] => Some([2, 1, 0]),
            [None, Some(1 | 2), Some(2 | 4)] => Some([2, 0, 1]),
            _ => return None,
        };
        let time = if rest.is_empty() { None } else { Some(Time::parse(rest)?) };
        Some(Self { parts, gaps: [first_gap, second_gap], places, time })
    }

    pub fn needs_order(&self) -> bool {
        self.places.is_none()
    }

    /// The moment, if it has a century, and this is a day of the calendar.
    pub fn datetime(&self, order: Option<DayOrder>) -> Option<ParsedDateTime> {
        let places = self.places.or(order.map(places_in))?;
        let days = self.days(places).filter(|_| self.parts[places[0]].len() == 4)?;
        let time = self.time.as_ref();
        let offset = time.and_then(|time| time.offset);
        Some(ParsedDateTime::new(days, time.map(|time| time.nanoseconds), offset))
    }

    /// Each date format that reads it.
    pub fn formats(&self) -> Vec<String> {
        let readings = self.places.map_or(ORDERS.map(places_in).to_vec(), |places| vec![places]);
        let readings = readings.into_iter().filter(|&places| self.days(places).is_some());
        readings.map(|places| self.format(places)).collect()
    }

    fn days(&self, places: [usize; 3]) -> Option<i128> {
        let [year, month, day] = places.map(|place| self.parts[place]);
        let year = match year.parse().ok()? {
            short if year.len() == 2 => 2000 + short,
            year @ 1000.. => year,
            _ => return None,
        };
        let by_name = || Some(month.parse::<Month>().ok()?.number_from_month());
        days_since_1970(year, month.parse().ok().or_else(by_name)?, day.parse().ok()?)
    }

    fn format(&self, [year, month, _]: [usize; 3]) -> String {
        let [first, second, third] = [0, 1, 2].map(|place| match self.parts[place] {
            part if place == year && part.len() == 4 => "%Y",
            _ if place == year => "%y",
            part if place == month && is_digits(part) => "%m",
            _ if place == month => "%B",
            _ => "%d",
        });
        let time = self.time.as_ref().map(Time::format).unwrap_or_default();
        [first, self.gaps[0], second, self.gaps[1], third, &time].concat()
    }
}

/// A quick test, which most text fails: a date has a digit no later than after `September, `.
#[inline(always)]
pub fn may_be_date(text: &str) -> bool {
    match text.as_bytes().first_chunk::<12>() {
        Some(start) => start.iter().fold(false, |any, byte| any | byte.is_ascii_digit()),
        // It also ends with one, unless it has a time.
        None => text.bytes().next_back().is_some_and(|last| last.is_ascii_digit()),
    }
}

fn places_in(order: DayOrder) -> [usize; 3] {
    match order {
        DayOrder::DayFirst => [2, 1, 0],
        DayOrder::MonthFirst => [2, 0, 1],
    }
}

/// A run of digits or of letters, and the rest.
fn part(text: &str) -> Option<(&str, &str)> {
    let is_number = text.bytes().next()?.is_ascii_digit();
    let is_alike = if is_number { u8::is_ascii_digit } else { u8::is_ascii_alphabetic };
    let length = text.bytes().take_while(is_alike).count();
    (length > 0).then(|| text.split_at(length))
}

fn prefix<'a>(text: &'a str, choices: &[&str]) -> Option<(&'a str, &'a str)> {
    choices.iter().find(|choice| text.starts_with(**choice)).map(|found| text.split_at(found.len()))
}

impl<'a> Time<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (gap, text) = prefix(text, &[", ", " ", "T"])?;
        let (mut nanoseconds, rest) = clock(text, 1)?;
        let digits = &text[..text.len() - rest.len()];
        let halves = [" AM", " PM", " am", " pm", "AM", "PM", "am", "pm"];
        let (half, zone) = prefix(rest, &halves).unwrap_or(("", rest));
        if !half.is_empty() {
            let afternoon = if half.contains(['P', 'p']) { 12 * HOUR } else { 0 };
            let is_on_dial = (HOUR..13 * HOUR).contains(&nanoseconds);
            nanoseconds = is_on_dial.then_some(nanoseconds % (12 * HOUR) + afternoon)?;
        }
        let offset = if zone.is_empty() { None } else { Some(offset_seconds(zone)?) };
        Some(Self { gap, digits, half, zone, nanoseconds, offset })
    }

    fn format(&self) -> String {
        let hours = if self.half.is_empty() { "%H" } else { "%I" };
        let seconds = if self.digits.matches(':').count() > 1 { ":%S" } else { "" };
        let fraction = if self.digits.contains('.') { "%.f" } else { "" };
        // A space in a format also matches none.
        let half = if self.half.is_empty() { "" } else { " %p" };
        let zone = if self.zone.is_empty() { "" } else { " %#z" };
        [self.gap, hours, ":%M", seconds, fraction, half, zone].concat()
    }
}

/// The orders that fit all of a column's dates so far.
#[derive(Default)]
pub struct DayOrders {
    is_ruled_out: [bool; 2],
    do_readings_differ: bool,
    /// Dates with another separator come from another source, which may have another order.
    gap: Option<String>,
}

impl DayOrders {
    /// Adds a date that needs an order. Returns one of its readings, if it has any.
    pub fn add(&mut self, date: &WrittenDate) -> Option<ParsedDateTime> {
        let readings = ORDERS.map(|order| date.datetime(Some(order)));
        let [day_first, month_first] = readings;
        let reading = day_first.or(month_first)?;
        let is_alike = self.gap.get_or_insert_with(|| date.gaps[0].to_owned()) == date.gaps[0];
        for (is_ruled_out, reading) in self.is_ruled_out.iter_mut().zip(readings) {
            *is_ruled_out |= reading.is_none() || !is_alike;
        }
        self.do_readings_differ |= day_first != month_first;
        Some(reading)
    }

    /// Adds what the dates that follow leave open.
    pub fn merge(&mut self, later: Self) {
        let Some(gap) = later.gap else { return };
        let is_alike = *self.gap.get_or_insert_with(|| gap.clone()) == gap;
        for (is_ruled_out, later) in self.is_ruled_out.iter_mut().zip(later.is_ruled_out) {
            *is_ruled_out |= later || !is_alike;
        }
        self.do_readings_differ |= later.do_readings_differ;
    }

    /// The order, if the dates have exactly one reading.
    pub fn only(&self) -> Option<DayOrder> {
        match self.is_ruled_out {
            [false, false] if self.do_readings_differ => None,
            [false, _] => Some(DayOrder::DayFirst),
            [true, false] => Some(DayOrder::MonthFirst),
            [true, true] => None,
        }
    }

    pub fn fits_none(&self) -> bool {
        self.is_ruled_out == [true; 2]
    }
}
