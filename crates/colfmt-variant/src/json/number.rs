//! A JSON number as the Variant that prints as the same number.
//!
//! ```text
//! 7                       int64
//! 18446744073709551616    decimal: too long for an integer
//! 1.0   0.1   1e300       double: its shortest digits are these
//! 0.10000000000000000001  decimal: a double would lose digits
//! ```

use colfmt_common::names::shortened;
use colfmt_common::{Error, Result};

use super::is_json;
use crate::scalar::{Kind, MAX_DECIMAL_DIGITS, Scalar};

/// Any decimal of so many digits comes back from a double.
const SAFE_DIGITS: usize = 15;
/// Some programs print every double with so many.
const DOUBLE_DIGITS: usize = 17;

/// The value of a number in JSON, or of `NaN` or `Infinity` as Python writes them.
pub fn number(text: &str) -> Result<Scalar<'static>> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if (text == "0" || unsigned.starts_with(|first| ('1'..='9').contains(&first)))
        && let Ok(integer) = text.parse::<i64>()
    {
        return Ok(Scalar::Fixed(Kind::INT64, integer.into()));
    }
    let refusal = |cause| Error::invalid(format_args!("{} {cause}", shortened(text, 80)));
    let is_word = matches!(unsigned, "NaN" | "Infinity");
    let double = text.parse::<f64>().ok();
    let double = double.filter(|_| is_word || is_json(text));
    let double = double.ok_or_else(|| refusal("is not a JSON number"))?;
    let is_integer = unsigned.bytes().all(|byte| byte.is_ascii_digit());
    let count = unsigned.bytes().filter(u8::is_ascii_digit).count();
    if is_word || !is_integer && count <= SAFE_DIGITS && double.is_normal() {
        return Ok(Scalar::double(double));
    }
    let digits = Digits::of(unsigned);
    let is_shortest = digits.significant.is_empty()
        || double.is_finite() && digits == Digits::of(&format!("{:e}", double.abs()));
    match digits.to_decimal(text.starts_with('-')) {
        Some(decimal) if is_integer || !is_shortest => Ok(decimal),
        _ if is_shortest || digits.significant.len() <= DOUBLE_DIGITS && double.is_normal() => {
            Ok(Scalar::double(double))
        }
        _ => Err(refusal("fits neither a double nor a decimal of 38 digits")),
    }
}

/// A number as `significant` times ten to the `exponent`, with no zero at either end of the digits.
#[derive(PartialEq)]
struct Digits {
    significant: String,
    exponent: i64,
}

impl Digits {
    fn of(unsigned: &str) -> Self {
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = i64::from(exponent.parse().unwrap_or(i32::MAX));
        let exponent = exponent + zeros as i64 - fraction.len() as i64;
        Self { significant: all.trim_matches('0').to_owned(), exponent }
    }

    fn to_decimal(&self, is_negative: bool) -> Option<Scalar<'static>> {
        let scale = (-self.exponent).max(0);
        let zeros = self.exponent.max(0);
        let digits = (self.significant.len() as i64 + zeros).max(scale);
        let digits = u8::try_from(digits).ok().filter(|&digits| digits <= MAX_DECIMAL_DIGITS)?;
        let magnitude = self.significant.parse::<i128>().ok()? * 10_i128.pow(zeros as u32);
        let unscaled = if is_negative { -magnitude } else { magnitude };
        Some(Scalar::Fixed(Kind::decimal(digits, scale as u8), unscaled))
    }
}
