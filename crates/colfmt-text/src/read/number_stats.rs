//! What a column's numbers have been so far, under either decimal mark.
//!
//! ```text
//!            point    comma
//! 1,234.5    1234.5   -        one reading
//! 1234,5     -        1234.5   one reading
//! 1,234      1234     1.234    two, unless another value rules one out
//! ```

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType};

use super::number::{DecimalMark, Number, ShortNumber};

#[derive(Debug, Default, PartialEq)]
pub struct NumberStats {
    /// The numbers without any mark, which read alike under both.
    plain: NumberRange,
    /// The others, by [`DecimalMark`], until one rules the mark out.
    marked: [NumberRange; 2],
    is_ruled_out: [bool; 2],
    /// Whether some number is not as programs write it, and whether its readings differ.
    is_formatted: bool,
    do_readings_differ: bool,
    /// Whether some formatted number could be nothing else; see [`Self::may_be_labels`].
    is_convincing: bool,
    /// Whether some number has a point that can only be a decimal point, or one that may not be.
    pub has_decimal_point: bool,
    pub has_doubtful_point: bool,
    has_code_with_e: bool,
    has_signed_exponent: bool,
}

/// What a type must hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct NumberRange {
    /// These three are of the integers.
    has_negative: bool,
    outgrows_signed: bool,
    outgrows_unsigned: bool,
    has_fraction: bool,
    outgrows_double: bool,
    whole_digits: u64,
    places: u64,
}

/// What a field turns out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NumberStyle {
    Plain,
    /// It has a decimal comma, marks between its thousands, or another minus.
    Formatted,
    /// It has a plus sign or leading zeros.
    Code,
}

/// Why a column's numbers cannot be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MarkConflict {
    BothMarks,
    NeitherMark,
}

impl NumberStats {
    /// Adds a CSV field, if it is a number under the `stated` mark, or else under any.
    pub fn add_field(&mut self, text: &str, stated: Option<DecimalMark>) -> Option<NumberStyle> {
        if stated.is_some() {
            let plain = DecimalMark::normalize(stated, text)?;
            let number = Number::parse(&plain)?;
            return Some(self.add_plain(&number, |numbers| numbers.plain.add(&number)));
        }
        match Number::parse(text) {
            Some(number) if !number.has_point() => {
                Some(self.add_plain(&number, |numbers| numbers.plain.add(&number)))
            }
            Some(number) => Some(self.add_plain(&number, |numbers| numbers.add_point(&number))),
            None if may_be_formatted(text) => self.add_formatted(text),
            None => None,
        }
    }

    /// Does what [`Self::add_field`] does without a stated mark, unless it returns false.
    #[inline(always)]
    pub fn add_short_field(&mut self, number: ShortNumber) -> bool {
        const COMMA: usize = DecimalMark::Comma as usize;
        if number.places == 0 {
            self.plain.add_short(number);
            return true;
        }
        if !number.may_have_thousands() {
            self.has_decimal_point = true;
            self.is_ruled_out[COMMA] = true;
        } else if self.is_ruled_out[COMMA] {
            self.has_doubtful_point = true;
            self.do_readings_differ = true;
        } else {
            return false;
        }
        self.marked[DecimalMark::Point as usize].add_short(number);
        true
    }

    pub fn add_json(&mut self, number: &Number) {
        self.plain.add(number);
    }

    #[inline(always)]
    pub fn add_short_json(&mut self, number: ShortNumber) {
        self.plain.add_short(number);
    }

    fn add_plain(&mut self, number: &Number, measure: impl FnOnce(&mut Self)) -> NumberStyle {
        if number.is_code() {
            return NumberStyle::Code;
        }
        self.has_code_with_e |= number.is_code_with_e();
        self.has_signed_exponent |= number.has_signed_exponent();
        measure(self);
        NumberStyle::Plain
    }

    fn add_point(&mut self, number: &Number) {
        const COMMA: usize = DecimalMark::Comma as usize;
        self.marked[DecimalMark::Point as usize].add(number);
        if !number.may_have_thousands() {
            self.has_decimal_point = true;
            self.is_ruled_out[COMMA] = true;
            return;
        }
        self.has_doubtful_point = true;
        self.do_readings_differ = true;
        if !self.is_ruled_out[COMMA] {
            let digits = number.text().replace('.', "");
            Number::parse(&digits).iter().for_each(|number| self.marked[COMMA].add(number));
        }
    }

    fn add_formatted(&mut self, text: &str) -> Option<NumberStyle> {
        let texts = MARKS.map(|mark| DecimalMark::normalize(Some(mark), text));
        let readings = texts.each_ref().map(|text| Number::parse(text.as_deref()?));
        if readings.iter().flatten().next()?.is_code() {
            return Some(NumberStyle::Code);
        }
        for (mark, reading) in readings.iter().enumerate() {
            match reading {
                Some(number) => self.marked[mark].add(number),
                None => self.is_ruled_out[mark] = true,
            }
        }
        let may_be_label =
            text.bytes().all(|byte| byte.is_ascii_digit() || b" ()-".contains(&byte));
        self.is_convincing |= !may_be_label && text.parse::<std::net::Ipv4Addr>().is_err();
        self.do_readings_differ |= texts[0] != texts[1];
        self.is_formatted = true;
        Some(NumberStyle::Formatted)
    }

    /// Adds what other numbers were like.
    pub fn merge(&mut self, other: &Self) {
        self.plain = self.plain.with(other.plain);
        for mark in 0..MARKS.len() {
            self.marked[mark] = self.marked[mark].with(other.marked[mark]);
            self.is_ruled_out[mark] |= other.is_ruled_out[mark];
        }
        self.is_formatted |= other.is_formatted;
        self.do_readings_differ |= other.do_readings_differ;
        self.is_convincing |= other.is_convincing;
        self.has_decimal_point |= other.has_decimal_point;
        self.has_doubtful_point |= other.has_doubtful_point;
        self.has_code_with_e |= other.has_code_with_e;
        self.has_signed_exponent |= other.has_signed_exponent;
    }

    /// The mark under which the numbers have their one reading; `None` if they are all plain.
    pub fn mark(&self) -> Result<Option<DecimalMark>, MarkConflict> {
        match self.is_ruled_out {
            _ if !self.is_formatted => Ok(None),
            [false, false] if self.do_readings_differ => Err(MarkConflict::BothMarks),
            [false, _] => Ok(Some(DecimalMark::Point)),
            [true, false] => Ok(Some(DecimalMark::Comma)),
            [true, true] => Err(MarkConflict::NeitherMark),
        }
    }

    /// Whether they are like `612 345 678`, `192.168.100.200`, `(1)` or `2-`, and nothing shows them
    /// to be numbers.
    pub fn may_be_labels(&self) -> bool {
        self.is_formatted && !self.is_convincing && !self.has_decimal_point
    }

    /// Whether some are like `41E0207`, and none is clearly a float.
    pub fn are_codes(&self) -> bool {
        let has_fraction = self.has_decimal_point || self.has_doubtful_point || self.is_convincing;
        self.has_code_with_e && !has_fraction && !self.has_signed_exponent
    }

    /// The first type that holds them all exactly, and NaN too if the column `has_words`.
    pub fn exact_type(&self, mark: Option<DecimalMark>, has_words: bool) -> Option<DataType> {
        let all = self.plain.with(self.marked[mark.unwrap_or(DecimalMark::Point) as usize]);
        let are_integers = !all.has_fraction && !has_words;
        if are_integers && !all.outgrows_signed {
            Some(DataType::Int64)
        } else if are_integers && !all.has_negative && !all.outgrows_unsigned {
            Some(DataType::UInt64)
        } else if !all.outgrows_double {
            Some(DataType::Float64)
        } else {
            let fits =
                !has_words && all.whole_digits + all.places <= DECIMAL128_MAX_PRECISION.into();
            fits.then_some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, all.places as i8))
        }
    }
}

/// A quick test, which dates and times fail.
fn may_be_formatted(text: &str) -> bool {
    let is_of_date = |pair: &[u8]| matches!(pair, [b'0'..=b'9', b'-' | b'/' | b':']);
    let bytes = text.as_bytes();
    !bytes[..bytes.len().saturating_sub(1)].windows(2).any(is_of_date)
        && text.trim_start_matches(['-', '−', '－', '(']).starts_with(char::is_numeric)
}

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

impl NumberRange {
    fn add(&mut self, number: &Number) {
        if number.is_integer() {
            // One beyond 128 bits has too many digits for a decimal too.
            let integer = number.text().parse().unwrap_or(i128::MAX);
            self.has_negative |= integer < 0;
            self.outgrows_signed |= i64::try_from(integer).is_err();
            self.outgrows_unsigned |= integer > u64::MAX.into();
        } else {
            self.has_fraction = true;
        }
        let (whole_digits, places) = number.extent();
        self.whole_digits = self.whole_digits.max(whole_digits);
        self.places = self.places.max(places);
        self.outgrows_double = self.outgrows_double || !number.survives_as_double();
    }

    #[inline(always)]
    fn add_short(&mut self, number: ShortNumber) {
        if number.places > 0 {
            self.has_fraction = true;
        } else if number.is_negative {
            self.has_negative = true;
        }
        if u64::from(number.whole_digits) > self.whole_digits {
            self.whole_digits = number.whole_digits.into();
        }
        if u64::from(number.places) > self.places {
            self.places = self.places.max(number.significant_places().into());
        }
    }

    fn with(self, other: Self) -> Self {
        Self {
            has_negative: self.has_negative || other.has_negative,
            outgrows_signed: self.outgrows_signed || other.outgrows_signed,
            outgrows_unsigned: self.outgrows_unsigned || other.outgrows_unsigned,
            has_fraction: self.has_fraction || other.has_fraction,
            outgrows_double: self.outgrows_double || other.outgrows_double,
            whole_digits: self.whole_digits.max(other.whole_digits),
            places: self.places.max(other.places),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_short_number_counts_and_converts_as_any_other() {
        let mut random = StdRng::seed_from_u64(1);
        let mut compared = 0;
        for _ in 0..10_000 {
            let [mut quick, mut general] = <[NumberStats; 2]>::default();
            for _ in 0..3 {
                let length = random.random_range(0..9) * random.random_range(1..3);
                let characters = b"-..0000123456789".choose_iter(&mut random).unwrap();
                let text: String = characters.take(length).map(|&byte| char::from(byte)).collect();
                let Some(number) = ShortNumber::parse(&text) else { continue };
                assert_eq!(number.integer(), text.parse().ok(), "{text}");
                assert_eq!(number.double().to_bits(), text.parse::<f64>().unwrap().to_bits());
                if !quick.add_short_field(number) {
                    quick.add_field(&text, None);
                }
                assert!(general.add_field(&text, None) == Some(NumberStyle::Plain), "{text}");
                assert_eq!(quick, general, "{text}");
                compared += 1;
            }
        }
        assert!(compared > 5000, "{compared}");
    }
}
