//! Sizes as users write them.

use crate::{Error, Result};

/// Bytes, with a unit in powers of 1,000 (`MB`) or of 1,024 (`MiB`).
pub fn parse_size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].into_iter().position(|known| known == prefix);
    let bytes = number.trim().parse::<f64>().ok().zip(power);
    (bytes
        .map(|(number, power)| (number * base.powi(power as i32)) as u64)
        .filter(|&bytes| bytes > 0))
    .ok_or_else(|| Error::invalid("a size looks like 500MB or 1.5GiB, and is above 0"))
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_have_decimal_and_binary_units() {
        let sizes = ["7", "2kB", "1.5 GiB", "3M"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [7, 2000, 3 << 29, 3_000_000]);
        assert!(
            ["", "0", "-1MB", "MB", "1e3", "5 parsecs"]
                .iter()
                .all(|text| parse_size(text).is_err())
        );
    }
}
