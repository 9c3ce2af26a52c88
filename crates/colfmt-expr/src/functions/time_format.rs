//! `strftime` and `strptime`.

use std::fmt::{self, Write};

use arrow_schema::{DataType, TimeUnit};
use chrono::DateTime;
use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use colfmt_common::{Error, Result};

use super::args::Args;
use super::from_text::parser;
use super::to_text::{printer, write_offset};
use super::zones::{tick_nanos, ticks_per_second};
use crate::order::local_time::{Zone, zone_of};
use crate::typed::node::TypedExpr;

/// A format in DuckDB's spelling, as chrono's items.
fn items(format: &str) -> Result<Vec<Item<'static>>> {
    let mut respelled = String::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        respelled.push(character);
        match (character == '%').then(|| characters.next()).flatten() {
            Some('f') => respelled.push_str("6f"),
            Some('g') => respelled.push_str("3f"),
            Some('n') => respelled.push_str("9f"),
            Some('c') => respelled.push_str("F %T"),
            Some('x') => respelled.push('F'),
            other => respelled.extend(other),
        }
    }
    let invalid = |_| {
        Error::invalid(format_args!("'{format:.100}' is not a format of dates, as '%Y-%m-%d' is"))
    };
    StrftimeItems::new(&respelled).parse_to_owned().map_err(invalid)
}

pub(super) fn strftime(args: &Args) -> Result<TypedExpr> {
    // DuckDB takes the two in either order.
    let is_format_first = args.data_type(0).is_string() && !args.data_type(1).is_string();
    let (time, format) = if is_format_first { (1, 0) } else { (0, 1) };
    format_time(args.timestamp(time)?, &args.constant_text(format)?)
}

pub(super) fn format_time(time: TypedExpr, format: &str) -> Result<TypedExpr> {
    let items = items(format)?;
    let zone = Zone::of(&time.data_type)?;
    let zone_name = zone_of(&time.data_type).unwrap_or_default().to_owned();
    let tick = tick_nanos(&time.data_type);
    let per_second = ticks_per_second(&time.data_type);
    let kernel = printer(move |ticks: i64, out| {
        let instant = ticks.div_euclid(per_second);
        let offset = zone.offset_at(instant);
        let nanos = (ticks.rem_euclid(per_second) * tick) as u32;
        let local =
            DateTime::from_timestamp(instant.saturating_add(offset), nanos).ok_or(fmt::Error)?;
        items.iter().try_for_each(|item| match item {
            Item::Fixed(Fixed::TimezoneName) => out.write_str(&zone_name),
            Item::Fixed(Fixed::TimezoneOffset) => write_offset(offset, out),
            _ => local.format_with_items([item].into_iter()).write_to(out),
        })
    });
    Ok(kernel.apply([time]))
}

pub(super) fn strptime(args: &Args, is_try: bool) -> Result<TypedExpr> {
    let format = args.constant_text(1)?;
    let items = items(&format.replace("%z", "%#z").replace(".%f", "%.f"))?;
    let zone = format.contains("%z").then(|| "UTC".into());
    let kernel = parser(&DataType::Timestamp(TimeUnit::Microsecond, zone), move |text| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text.trim(), items.iter()).ok()?;
        let offset = i64::from(parsed.offset().unwrap_or(0));
        Some(with_defaults(parsed)?.and_utc().timestamp_micros() - offset * 1_000_000)
    });
    let cause =
        move |values: &[String]| format!("{} is no time of the format '{format}'", values[0]);
    Ok(if is_try { kernel } else { kernel.or_fail(cause) }.apply([args.text(0)?]))
}

/// What the format leaves out is as in 1900-01-01 00:00.
fn with_defaults(mut parsed: Parsed) -> Option<chrono::NaiveDateTime> {
    // Setting a field that has a value changes nothing.
    if parsed.year_mod_100().is_none() && parsed.isoyear().is_none() {
        parsed.set_year(1900).ok();
    }
    // chrono's century ends a year later than DuckDB's.
    if parsed.year_mod_100() == Some(69) {
        parsed.set_year_div_100(19).ok();
    }
    if parsed.ordinal().is_none() && parsed.isoweek().is_none() {
        parsed.set_month(1).ok();
        parsed.set_day(1).ok();
    }
    parsed.set_ampm(false).ok();
    parsed.set_hour12(12).ok();
    parsed.set_minute(0).ok();
    Some(parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?))
}
