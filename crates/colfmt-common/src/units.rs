//! Sizes and counts as people write them, and units of time.

use std::time::Duration;

use arrow_schema::TimeUnit;
use bytesize::ByteSize;

use crate::{Error, Result};

/// Bytes, with a unit in powers of 1,000 (`MB`) or of 1,024 (`MiB`).
pub fn parse_size(text: &str) -> Result<u64> {
    let bytes = text.parse().ok().map(|ByteSize(bytes)| bytes).filter(|&bytes| bytes > 0);
    bytes.ok_or_else(|| Error::invalid("a size looks like 500MB or 1.5GiB, and is above 0"))
}

/// An age such as `30s`, `15m`, `12h`, `7d` or `4w`.
pub fn parse_age(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .map_err(|error| Error::invalid(error).context(format!("the age {text:?}")))
}

/// A size in powers of 1,000, such as "1.50 kB".
pub fn size(bytes: u64) -> String {
    format!("{:.2}", ByteSize(bytes).display().si())
}

/// A number with its noun, such as "1 row" or "6,001,215 rows".
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number with commas between the thousands.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// How many of `unit` make a second.
#[inline]
pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_decimal_and_binary_units() {
        let sizes = ["7", "2kB", "1.5 GiB", "3M", "1mib"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [7, 2000, 3 << 29, 3_000_000, 1 << 20]);
        for wrong in ["", "0", "-1MB", "MB", "1e3", "5 parsecs"] {
            assert!(parse_size(wrong).is_err(), "{wrong}");
        }
        assert_eq!([999, 1500, 2_000_000].map(size), ["999 B", "1.50 kB", "2.00 MB"]);
    }
}
