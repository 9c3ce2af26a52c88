//! Numbers as they are written, before any type has had the chance to round them.

use std::borrow::Cow;

use arrow_buffer::i256;
use arrow_schema::DataType;
use colfmt_common::Error;
use strum::EnumString;

/// A double keeps any decimal of so many digits, and any integer up to 2^53.
const DIGITS_OF_A_DOUBLE: usize = 15;
const INTEGERS_OF_A_DOUBLE: u64 = 1 << 53;

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(parse_err_ty = Error, parse_err_fn = unknown_mark)]
pub enum DecimalMark {
    /// `1,234.5`
    #[strum(serialize = "point", serialize = ".")]
    Point,
    /// `1.234,5`
    #[strum(serialize = "comma", serialize = ",")]
    Comma,
}

fn unknown_mark(name: &str) -> Error {
    Error::invalid(format!("the decimal mark is point or comma, not {name:?}"))
}

impl DecimalMark {
    /// `text` as a program writes it: with a decimal point, and no marks between its thousands.
    pub(super) fn normalize(mark: Option<Self>, text: &str) -> Option<Cow<'_, str>> {
        let (decimal, thousands) = match mark {
            None => return Some(text.into()),
            Some(Self::Point) => ('.', ','),
            Some(Self::Comma) => (',', '.'),
        };
        let text = &*with_plain_characters(text);
        let is_gap = |c| c == thousands || matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’');
        let (whole, fraction) = text.split_at(text.find(decimal).unwrap_or(text.len()));
        if fraction.contains(is_gap) {
            return None;
        }
        if let Some((first, others)) = whole.split_once(is_gap)
            && !(starts_thousands(first.trim_start_matches(['-', '+']))
                && others.split(is_gap).all(|group| group.len() == 3 && is_digits(group)))
        {
            return None;
        }
        let kept = text.chars().filter(|&c| !is_gap(c));
        Some(kept.map(|c| if c == decimal { '.' } else { c }).collect())
    }
}

/// `text` with ASCII's digits, and with a minus in front where it was `−5`, `5-` or `(5)`.
fn with_plain_characters(text: &str) -> Cow<'_, str> {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    let negative = text.strip_suffix('-').or_else(in_brackets);
    if negative.is_none() && text.is_ascii() {
        return text.into();
    }
    let plain = negative.unwrap_or(text).chars().map(|c| match c {
        '−' => '-',
        // The full-width forms of `,-./` and the digits lie in ASCII's order.
        '，'..='９' => char::from(b',' + (c as u32 - '，' as u32) as u8),
        _ => c,
    });
    negative.map(|_| '-').into_iter().chain(plain).collect()
}

/// Whether it is a number with a currency sign at one end.
pub fn is_amount(text: &str) -> bool {
    const SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
    let text = text.strip_prefix('-').unwrap_or(text);
    let is_number = |digits: &str, mark| {
        DecimalMark::normalize(Some(mark), digits.trim())
            .is_some_and(|it| Number::parse(&it).is_some())
    };
    let digits = text.strip_prefix(SIGNS).or_else(|| text.strip_suffix(SIGNS));
    digits.is_some_and(|it| is_number(it, DecimalMark::Point) || is_number(it, DecimalMark::Comma))
}

fn starts_thousands(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && is_digits(digits) && !digits.starts_with('0')
}

pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits that `text` starts with, and the rest.
pub fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Whether it is NaN or an infinity, as programs print them. `Nan` is a name.
pub fn is_float_word(text: &str) -> bool {
    let word = text.strip_prefix('-').unwrap_or(text);
    matches!(word, "NaN" | "nan" | "NAN" | "inf" | "Inf" | "INF" | "Infinity" | "infinity")
}

/// A number as most are: `[-] whole [. fraction]`, with no zero in front that a code would have, and
/// so few digits that a double keeps them.
#[derive(Clone, Copy)]
pub struct ShortNumber {
    pub is_negative: bool,
    /// Without the point.
    digits: u64,
    /// How many are before the point, but for a lone zero.
    pub whole_digits: u8,
    /// How many are written after the point.
    pub places: u8,
}

impl ShortNumber {
    #[inline(always)]
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.as_bytes().strip_prefix(b"-");
        let bytes = unsigned.unwrap_or(text.as_bytes());
        if bytes.len() > DIGITS_OF_A_DOUBLE {
            return None;
        }
        let mut digits = 0;
        let mut whole = bytes.len();
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
                b'.' if whole == bytes.len() && at + 1 < bytes.len() => whole = at,
                _ => return None,
            }
        }
        let has_zero = *bytes.first()? == b'0';
        let is_negative = unsigned.is_some();
        // No integer type has a negative zero.
        let is_usual = whole > 0 && !(has_zero && whole > 1) && !(is_negative && digits == 0);
        let places = (bytes.len() - whole).saturating_sub(1) as u8;
        let whole_digits = (whole as u8).saturating_sub(u8::from(has_zero));
        is_usual.then_some(Self { is_negative, digits, whole_digits, places })
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let magnitude = self.digits.cast_signed();
        (self.places == 0).then_some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// The nearest double. Both operands are exact, so the division rounds only once.
    #[inline(always)]
    pub fn double(self) -> f64 {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        let magnitude = self.digits.cast_signed() as f64 / POWERS[usize::from(self.places % 16)];
        if self.is_negative { -magnitude } else { magnitude }
    }

    /// The places without the zeros at their end.
    #[inline]
    pub fn significant_places(self) -> u8 {
        let mut digits = self.digits;
        let mut places = self.places;
        while places > 0 && digits.is_multiple_of(10) {
            digits /= 10;
            places -= 1;
        }
        places
    }

    /// As [`Number::may_have_thousands`].
    #[inline(always)]
    pub fn may_have_thousands(self) -> bool {
        self.places == 3 && (1..=3).contains(&self.whole_digits)
    }
}

/// `[+-] whole [. fraction] [e exponent]`
pub struct Number<'a> {
    text: &'a str,
    whole: &'a str,
    fraction: Option<&'a str>,
    exponent: Option<i32>,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = match rest.strip_prefix('.').map(split_digits) {
            Some(("", _)) => return None,
            Some((fraction, rest)) => (Some(fraction), rest),
            None if whole.is_empty() => return None,
            None => (None, rest),
        };
        let exponent = match rest {
            "" => None,
            _ => Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        Some(Self { text, whole, fraction, exponent })
    }

    /// Whether it has a plus sign or leading zeros, as telephone numbers and postcodes do.
    pub fn is_code(&self) -> bool {
        self.text.starts_with('+') || (self.whole.len() > 1 && self.whole.starts_with('0'))
    }

    /// Whether it is like the part number `41E0207`. A program writes a point, a sign after the `E`,
    /// or one digit before it and no zero after it.
    pub fn is_code_with_e(&self) -> bool {
        let exponent = self.exponent.and_then(|_| self.text.split_once(['e', 'E']));
        exponent.is_some_and(|(mantissa, exponent)| {
            is_digits(mantissa)
                && is_digits(exponent)
                && (mantissa.len() > 1 || (exponent.len() > 1 && exponent.starts_with('0')))
        })
    }

    pub fn has_signed_exponent(&self) -> bool {
        self.exponent.is_some() && self.text[1..].contains(['-', '+'])
    }

    /// Whether it is more likely a code than a value of this numeric type. In an integer, an
    /// exponent is also what a spreadsheet leaves of a long one: `4.00638E+12`.
    pub fn is_code_in(&self, data_type: &DataType) -> bool {
        let has_exponent = self.exponent.is_some() && data_type.is_integer();
        let is_signed_fraction = self.text.starts_with('+') && self.has_point();
        (self.is_code() && !is_signed_fraction) || self.is_code_with_e() || has_exponent
    }

    /// Whether it is an integer that this float type would round.
    pub fn is_rounded_by(&self, data_type: &DataType) -> bool {
        let bits = match data_type {
            DataType::Float16 => 11,
            DataType::Float32 => f32::MANTISSA_DIGITS,
            DataType::Float64 => f64::MANTISSA_DIGITS,
            _ => return false,
        };
        let is_too_long = |value: u128| value.checked_shr(value.trailing_zeros() + bits) > Some(0);
        self.is_integer() && self.whole.parse().is_ok_and(is_too_long)
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Whether it is written as an integer. No integer type has a negative zero.
    pub fn is_integer(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_none() && self.text != "-0"
    }

    pub fn has_point(&self) -> bool {
        self.fraction.is_some()
    }

    /// Whether it is like `1.234`, which in much of the world is over a thousand.
    pub fn may_have_thousands(&self) -> bool {
        let has_three_places = self.fraction.is_some_and(|fraction| fraction.len() == 3);
        has_three_places && self.exponent.is_none() && starts_thousands(self.whole)
    }

    /// How many digits its value has before the point, and how many after it.
    pub fn extent(&self) -> (u64, u64) {
        let (count, point) = self.significance();
        (point.max(0) as u64, (count as i64 - point).max(0) as u64)
    }

    /// Whether the nearest double gives these digits back.
    pub fn survives_as_double(&self) -> bool {
        if self.is_integer() {
            return self.whole.parse().is_ok_and(|value: u64| value <= INTEGERS_OF_A_DOUBLE);
        }
        let (count, point) = self.significance();
        if count <= DIGITS_OF_A_DOUBLE && point.abs() < 300 {
            return true;
        }
        let is_in_range = |double: &f64| double.is_normal() || double.is_subnormal();
        let Some(double) = self.text.parse().ok().filter(is_in_range) else { return false };
        let is_same = |printed: &str| {
            Number::parse(printed).is_some_and(|other| {
                other.significance() == (count, point) && other.digits().eq(self.digits())
            })
        };
        // NumPy and C print more digits than the shortest, which are the double's own all the same.
        is_same(zmij::Buffer::new().format_finite(double))
            || (self.exponent.is_some()
                && count < 40
                && is_same(&format!("{double:.*e}", count - 1)))
    }

    /// The value times 10^`scale`, if that is a whole number.
    pub fn scaled(&self, scale: i8) -> Option<i256> {
        let (count, point) = self.significance();
        if count == 0 {
            return Some(i256::ZERO);
        }
        let zeros = u32::try_from(point + i64::from(scale) - count as i64).ok()?;
        let ten = i256::from(10);
        let digits = self.digits().try_fold(i256::ZERO, |value, digit| {
            value.checked_mul(ten)?.checked_add(i256::from(i32::from(digit - b'0')))
        })?;
        let magnitude = digits.checked_mul(ten.checked_pow(zeros)?)?;
        Some(if self.text.starts_with('-') { -magnitude } else { magnitude })
    }

    fn written_digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.unwrap_or_default().bytes())
    }

    /// The significant digits: those without the zeros at either end.
    fn digits(&self) -> impl Iterator<Item = u8> {
        self.written_digits().skip_while(|&digit| digit == b'0').take(self.significance().0)
    }

    /// The count of significant digits, and the `point` with which the value is 0.digits × 10^point.
    fn significance(&self) -> (usize, i64) {
        let Some(leading) = self.written_digits().position(|digit| digit != b'0') else {
            return (0, 0);
        };
        let trailing = self.written_digits().rev().take_while(|&digit| digit == b'0').count();
        let written = self.whole.len() + self.fraction.map_or(0, str::len);
        let point = self.whole.len() as i64 - leading as i64;
        (written - leading - trailing, point + i64::from(self.exponent.unwrap_or(0)))
    }
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}
