//! What a column's values have been so far, and the type that holds all of them exactly.

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use super::ImportOptions;
use super::column::parse_boolean;
use super::moment::{Moment, looks_like_a_date, ticks, time_of_day};
use super::number::{DecimalMark, Number, is_float_word};
use super::place::{Notes, Place, shown};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Number,
    /// NaN or an infinity.
    FloatWord,
    Date,
    LocalTimestamp,
    TimestampWithOffset,
    TimeOfDay,
    /// A number with a plus sign or leading zeros.
    Code,
    /// A number only if the comma is its decimal mark: `12,5`.
    DecimalComma,
    /// A number once the decimal mark is known: `1,234` or `1 234.5`.
    Grouped,
    /// A date once its format is known.
    OtherDate,
    Text,
}

struct Sighting {
    kind: Kind,
    count: u64,
    /// The first such value, ready to be shown, and where it was.
    example: String,
    file: String,
    line: u64,
}

#[derive(Default)]
pub struct Evidence {
    /// In the order in which they first came.
    sightings: Vec<Sighting>,
    /// Of the integers, or of the moments in nanoseconds, and zero.
    least: i128,
    greatest: i128,
    needs_nanoseconds: bool,
    has_fraction: bool,
    /// Whether a JSON number was NaN or an infinity, as Python writes them.
    has_bare_word: bool,
    outgrows_double: bool,
    whole_digits: u64,
    places: u64,
    /// Whether some number has a point that can only be a decimal point, or one that may not be.
    pub has_decimal_point: bool,
    has_doubtful_point: bool,
}

impl Evidence {
    /// Adds a CSV field, which may be of any kind.
    pub fn add_field(&mut self, text: &str, options: &ImportOptions, place: Place) {
        let plain = DecimalMark::normalize(options.decimal_mark, text);
        let kind = match plain.as_deref().and_then(Number::parse) {
            Some(number) if number.is_code() => Kind::Code,
            Some(number) => self.measure(&number, plain.as_deref().unwrap_or(text)),
            None if parse_boolean(text).is_some() => Kind::Boolean,
            None => match self.classify_string(text, options) {
                Kind::Text if options.decimal_mark.is_none() => classify_marked(text),
                kind => kind,
            },
        };
        self.count(kind, text, place);
    }

    /// Adds a JSON string, which is never taken for a number.
    pub fn add_string(&mut self, text: &str, options: &ImportOptions, place: Place) {
        let kind = self.classify_string(text, options);
        self.count(kind, text, place);
    }

    /// Adds a JSON number, or returns false if `text` is none.
    pub fn add_number(&mut self, text: &str, place: Place) -> bool {
        let kind = match Number::parse(text) {
            Some(number) if !number.is_code() => self.measure(&number, text),
            _ if is_float_word(text) => {
                self.has_bare_word = true;
                Kind::Number
            }
            _ => return false,
        };
        self.count(kind, text, place);
        true
    }

    pub fn count(&mut self, kind: Kind, text: &str, Place { file, line }: Place) {
        match self.sightings.iter_mut().find(|seen| seen.kind == kind) {
            Some(seen) => seen.count += 1,
            None => {
                let (example, file) = (shown(text), file.to_owned());
                self.sightings.push(Sighting { kind, count: 1, example, file, line });
            }
        }
    }

    fn measure(&mut self, number: &Number, text: &str) -> Kind {
        if number.is_integer() {
            // One beyond 128 bits has too many digits for a decimal too.
            self.reach(text.parse().unwrap_or(i128::MAX));
        }
        let (whole_digits, places) = number.extent();
        self.whole_digits = self.whole_digits.max(whole_digits);
        self.places = self.places.max(places);
        self.has_fraction |= !number.is_integer();
        self.outgrows_double = self.outgrows_double || !number.survives_as_double();
        self.has_doubtful_point |= number.may_have_thousands();
        self.has_decimal_point |= number.has_point() && !number.may_have_thousands();
        Kind::Number
    }

    fn classify_string(&mut self, text: &str, options: &ImportOptions) -> Kind {
        if let Some(moment) = Moment::parse(text, &options.date_formats) {
            self.reach(moment.nanoseconds);
            self.needs_nanoseconds |= moment.nanoseconds % 1000 != 0;
            return match moment {
                Moment { has_offset: true, .. } => Kind::TimestampWithOffset,
                Moment { has_time: false, .. } if moment.days().is_some() => Kind::Date,
                _ => Kind::LocalTimestamp,
            };
        }
        // Without seconds, 12:30 may as well be a score, or minutes and seconds.
        if let Some(time) = time_of_day(text).filter(|_| text.len() > "12:30".len()) {
            self.needs_nanoseconds |= time % 1000 != 0;
            return Kind::TimeOfDay;
        }
        match text {
            _ if is_float_word(text) => Kind::FloatWord,
            _ if looks_like_a_date(text) => Kind::OtherDate,
            _ => Kind::Text,
        }
    }

    fn reach(&mut self, value: i128) {
        (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.sightings.iter().any(|seen| seen.kind == kind)
    }

    pub fn is_empty(&self) -> bool {
        self.sightings.is_empty()
    }

    pub fn is_only(&self, kinds: &[Kind]) -> bool {
        self.sightings.iter().all(|seen| kinds.contains(&seen.kind))
    }

    /// The type of the column. If that is text where a user might expect more, a note says why.
    pub fn conclude(&self, column: &str, doubts: Doubts, notes: &mut Notes) -> DataType {
        let (cause, reason) = match self.exact_type(doubts) {
            Some(Ok(data_type)) => return data_type,
            Some(Err(reason)) => (&self.sightings[0], reason.to_owned()),
            None => match self.obstacle(doubts) {
                Some(obstacle) => obstacle,
                None => return DataType::Utf8,
            },
        };
        let place = Place { file: &cause.file, line: cause.line };
        notes.add(format_args!("{place}, column {column}"), format_args!("kept as text, {reason}"));
        DataType::Utf8
    }

    /// `None` if the values are not of one family of types.
    fn exact_type(&self, doubts: Doubts) -> Option<Result<DataType, &'static str>> {
        let unit =
            if self.needs_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let timestamp = |zone: Option<&str>| {
            // Only the range is in question, so the ends are cut to whole microseconds.
            let fits = |end: i128| {
                ticks(if self.needs_nanoseconds { end } else { end / 1000 * 1000 }, unit)
            };
            (fits(self.least).and(fits(self.greatest)))
                .map(|_| DataType::Timestamp(unit, zone.map(Into::into)))
                .ok_or("because no timestamp has both the range and the precision of its values")
        };
        Some(match () {
            () if self.is_empty() => return None,
            () if self.is_only(&[Kind::Boolean]) => Ok(DataType::Boolean),
            () if self.is_only(&[Kind::Date]) => Ok(DataType::Date32),
            () if self.is_only(&[Kind::TimeOfDay]) => Ok(DataType::Time64(unit)),
            () if self.is_only(&[Kind::Date, Kind::LocalTimestamp]) => timestamp(None),
            () if self.is_only(&[Kind::TimestampWithOffset]) => timestamp(Some("UTC")),
            () if self.is_only(&[Kind::Number, Kind::FloatWord]) && self.has(Kind::Number) => {
                self.number_type(doubts)
            }
            () => return None,
        })
    }

    fn number_type(&self, doubts: Doubts) -> Result<DataType, &'static str> {
        let has_words = self.has_bare_word || self.has(Kind::FloatWord);
        let are_integers = !self.has_fraction && !has_words;
        if doubts.about_points && self.has_doubtful_point {
            Err("because a point before three digits may mark thousands; \
                 pass --decimal-mark point or --decimal-mark comma")
        } else if are_integers && self.least >= i64::MIN.into() && self.greatest <= i64::MAX.into()
        {
            Ok(DataType::Int64)
        } else if are_integers && self.least >= 0 && self.greatest <= u64::MAX.into() {
            Ok(DataType::UInt64)
        } else if !self.outgrows_double {
            Ok(DataType::Float64)
        } else if !has_words && self.whole_digits + self.places <= DECIMAL128_MAX_PRECISION.into() {
            Ok(DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.places as i8))
        } else {
            Err("because no type holds all of its numbers exactly; to round them, pass --type")
        }
    }

    /// What keeps a column that is mostly numbers or dates from being so.
    fn obstacle(&self, doubts: Doubts) -> Option<(&Sighting, String)> {
        let usual =
            self.sightings.iter().max_by_key(|seen| (seen.count, seen.kind != Kind::Text))?;
        if matches!(usual.kind, Kind::Text | Kind::FloatWord) || self.has(Kind::Code) {
            return None;
        }
        let first = |kinds: &[Kind]| self.sightings.iter().find(|seen| kinds.contains(&seen.kind));
        let odd = first(&[Kind::DecimalComma, Kind::Grouped, Kind::OtherDate])
            .or_else(|| first(&[Kind::Text]))
            .or_else(|| self.sightings.iter().find(|seen| seen.kind != usual.kind))?;
        let advice = match odd.kind {
            Kind::DecimalComma => "to read it as a number, pass --decimal-mark comma".to_owned(),
            Kind::Grouped => {
                "to read it as a number, pass --decimal-mark point or --decimal-mark comma".into()
            }
            Kind::OtherDate => {
                "to read it as a date, pass its format, as in --date-format %d/%m/%Y".into()
            }
            Kind::Text if doubts.about_rows => format!(
                "pass --null if that means no value, or --ignore-lines {} if the line is not data",
                odd.line
            ),
            _ => format!("it is not like {}; to give all one type, pass --type", usual.example),
        };
        Some((odd, format!("because of {}; {advice}", odd.example)))
    }
}

/// What the rest of the input leaves open.
#[derive(Clone, Copy, Default)]
pub struct Doubts {
    /// Whether the input may come from a place where points mark thousands.
    pub about_points: bool,
    /// Whether rows may be titles or totals, and words may stand for nulls, as in CSV.
    pub about_rows: bool,
}

fn classify_marked(text: &str) -> Kind {
    if !text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) {
        return Kind::Text;
    }
    let is_number = |mark| {
        DecimalMark::normalize(Some(mark), text)
            .is_some_and(|plain| Number::parse(&plain).is_some())
    };
    match (is_number(DecimalMark::Point), is_number(DecimalMark::Comma)) {
        (true, _) => Kind::Grouped,
        (false, true) => Kind::DecimalComma,
        (false, false) => Kind::Text,
    }
}
