//! What a column's values have been so far, and the type that holds all of them exactly.

use arrow_schema::{DataType, TimeUnit};
use colfmt_common::Result;

use super::ImportOptions;
use super::column::parse_boolean;
use super::moment::{Moment, ticks, time_of_day};
use super::number::{DecimalMark, Number, is_amount, is_float_word};
use super::numbers::{Found, Numbers, Undecided};
use super::place::{Notes, Place, shortened, shown};
use super::written_date::{DayOrder, DayOrders, WrittenDate};

/// More than any date has.
const EXAMPLE_CHARACTERS: usize = 64;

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
    /// A number with a currency sign.
    Amount,
    /// A date once its format is given.
    OtherDate,
    Text,
}

/// A value, and where it was.
struct Example {
    text: String,
    file: String,
    line: u64,
}

impl Example {
    fn new(text: &str, Place { file, line }: Place) -> Self {
        Self { text: shortened(text, EXAMPLE_CHARACTERS), file: file.to_owned(), line }
    }

    fn place(&self) -> Place<'_> {
        Place { file: &self.file, line: self.line }
    }

    fn obstacle(&self, advice: &str) -> Obstacle<'_> {
        Obstacle { example: self, reason: format!("because of {}; {advice}", shown(&self.text)) }
    }
}

struct Sighting {
    kind: Kind,
    count: u64,
    first: Example,
}

/// What keeps a column from the type that a user might expect.
struct Obstacle<'a> {
    example: &'a Example,
    reason: String,
}

/// How a column's numbers and dates are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spelling {
    pub decimal_mark: Option<DecimalMark>,
    pub day_order: Option<DayOrder>,
}

/// What the rest of the input leaves open.
#[derive(Clone, Copy, Default)]
pub struct Doubts {
    /// Whether the input may come from a place where points mark thousands.
    pub about_points: bool,
    /// Whether rows may be titles or totals, and words may stand for nulls, as in CSV.
    pub about_rows: bool,
}

#[derive(Default)]
pub struct Evidence {
    /// In the order in which they first came.
    sightings: Vec<Sighting>,
    pub numbers: Numbers,
    first_formatted_number: Option<Example>,
    /// Whether a JSON number was NaN or an infinity, as Python writes them.
    has_bare_word: bool,
    day_orders: DayOrders,
    first_date_with_order: Option<Example>,
    /// Of the moments in nanoseconds, and zero.
    earliest: i128,
    latest: i128,
    needs_nanoseconds: bool,
}

impl Evidence {
    /// Adds a CSV field, which may be of any kind.
    pub fn add_field(&mut self, text: &str, options: &ImportOptions, place: Place) {
        if text.as_bytes().first().is_some_and(u8::is_ascii_alphabetic) {
            return match parse_boolean(text) {
                Some(_) => self.count(Kind::Boolean, text, place),
                None => self.add_string(text, options, place),
            };
        }
        let kind = match self.numbers.add_field(text, options.decimal_mark) {
            Some(Found::Plain) => Kind::Number,
            Some(Found::Formatted) => {
                self.first_formatted_number.get_or_insert_with(|| Example::new(text, place));
                Kind::Number
            }
            Some(Found::Code) => Kind::Code,
            None => match self.classify_string(text, options, place) {
                Kind::Text if is_amount(text) => Kind::Amount,
                kind => kind,
            },
        };
        self.count(kind, text, place);
    }

    /// Adds a JSON string, which is never taken for a number.
    pub fn add_string(&mut self, text: &str, options: &ImportOptions, place: Place) {
        let kind = self.classify_string(text, options, place);
        self.count(kind, text, place);
    }

    /// Adds a JSON number, or returns false if `text` is none.
    pub fn add_number(&mut self, text: &str, place: Place) -> bool {
        match Number::parse(text) {
            Some(number) if !number.is_code() => self.numbers.add_json(&number),
            _ if is_float_word(text) => self.has_bare_word = true,
            _ => return false,
        }
        self.count(Kind::Number, text, place);
        true
    }

    pub fn count(&mut self, kind: Kind, text: &str, place: Place) {
        match self.sightings.iter_mut().find(|seen| seen.kind == kind) {
            Some(seen) => seen.count += 1,
            None => {
                self.sightings.push(Sighting { kind, count: 1, first: Example::new(text, place) })
            }
        }
    }

    fn classify_string(&mut self, text: &str, options: &ImportOptions, place: Place) -> Kind {
        if let Some(moment) = Moment::parse(text, &options.date_formats) {
            return self.add_moment(moment);
        }
        // Without seconds, 12:30 may as well be a score, or minutes and seconds.
        if let Some(time) = time_of_day(text).filter(|_| text.len() > "12:30".len()) {
            self.needs_nanoseconds |= time % 1000 != 0;
            return Kind::TimeOfDay;
        }
        let Some(date) = WrittenDate::parse(text) else {
            return if is_float_word(text) { Kind::FloatWord } else { Kind::Text };
        };
        // Beside a format that was given, another order would read the column in two ways.
        let moment = match date.needs_order() && options.date_formats.is_empty() {
            true => self.day_orders.add(&date).inspect(|_| {
                self.first_date_with_order.get_or_insert_with(|| Example::new(text, place));
            }),
            false => date.moment(None),
        };
        match moment {
            Some(moment) => self.add_moment(moment),
            None if date.formats().is_empty() => Kind::Text,
            None => Kind::OtherDate,
        }
    }

    fn add_moment(&mut self, moment: Moment) -> Kind {
        self.earliest = self.earliest.min(moment.nanoseconds);
        self.latest = self.latest.max(moment.nanoseconds);
        self.needs_nanoseconds |= moment.nanoseconds % 1000 != 0;
        match moment {
            Moment { has_offset: true, .. } => Kind::TimestampWithOffset,
            Moment { has_time: false, .. } if moment.days().is_some() => Kind::Date,
            _ => Kind::LocalTimestamp,
        }
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.sightings.iter().any(|seen| seen.kind == kind)
    }

    pub fn is_only(&self, kinds: &[Kind]) -> bool {
        self.sightings.iter().all(|seen| kinds.contains(&seen.kind))
    }

    /// Whether it is a column of numbers with a decimal comma.
    pub fn has_decimal_commas(&self) -> bool {
        self.numbers.mark() == Ok(Some(DecimalMark::Comma))
            && !self.numbers.may_be_labels()
            && self.usual().is_some_and(|usual| usual.kind == Kind::Number)
    }

    pub fn spelling(&self, stated_mark: Option<DecimalMark>) -> Spelling {
        Spelling {
            decimal_mark: stated_mark.or(self.numbers.mark().unwrap_or(None)),
            day_order: self.first_date_with_order.as_ref().and(self.day_orders.only()),
        }
    }

    /// The type of the column. If that is text where a user might expect more, a note says why.
    pub fn conclude(&self, column: &str, doubts: Doubts, notes: &mut Notes) -> DataType {
        match self.exact_type(doubts) {
            Ok(data_type) => data_type,
            Err(Obstacle { example, reason }) => {
                let place = format_args!("{}, column {column}", example.place());
                notes.add(place, format_args!("kept as text, {reason}"));
                DataType::Utf8
            }
        }
    }

    /// Fails if the values have several readings as the `stated` type.
    pub fn check_readings(&self, column: &str, stated: &DataType, doubts: Doubts) -> Result<()> {
        let checked = match stated {
            _ if stated.is_numeric() => self.decimal_mark(doubts).map(drop),
            _ if stated.is_temporal() => self.check_day_order(),
            _ => Ok(()),
        };
        checked.map_err(|Obstacle { example, reason }| {
            example.place().error(format_args!("it cannot be read, {reason}")).with_column(column)
        })
    }

    fn exact_type(&self, doubts: Doubts) -> Result<DataType, Obstacle<'_>> {
        let unit =
            if self.needs_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let data_type = match () {
            () if self.sightings.is_empty() || self.numbers.are_codes() => {
                return Ok(DataType::Utf8);
            }
            () if self.is_only(&[Kind::Boolean]) => DataType::Boolean,
            () if self.is_only(&[Kind::Date]) => DataType::Date32,
            () if self.is_only(&[Kind::TimeOfDay]) => DataType::Time64(unit),
            () if self.is_only(&[Kind::Date, Kind::LocalTimestamp]) => {
                self.timestamp(unit, None)?
            }
            () if self.is_only(&[Kind::TimestampWithOffset]) => {
                self.timestamp(unit, Some("UTC"))?
            }
            () if self.is_only(&[Kind::Number, Kind::FloatWord]) && self.has(Kind::Number) => {
                self.number_type(doubts)?
            }
            () => return self.odd_value(doubts).map_or(Ok(DataType::Utf8), Err),
        };
        self.check_day_order().map(|()| data_type)
    }

    fn obstacle(&self, reason: &str) -> Obstacle<'_> {
        Obstacle { example: &self.sightings[0].first, reason: reason.to_owned() }
    }

    fn timestamp(&self, unit: TimeUnit, zone: Option<&str>) -> Result<DataType, Obstacle<'_>> {
        // Only the range is in question, so the ends are cut to whole microseconds.
        let fits =
            |end: i128| ticks(if self.needs_nanoseconds { end } else { end / 1000 * 1000 }, unit);
        let reason = "because no timestamp has both the range and the precision of its values";
        fits(self.earliest).and(fits(self.latest)).ok_or_else(|| self.obstacle(reason))?;
        Ok(DataType::Timestamp(unit, zone.map(Into::into)))
    }

    fn check_day_order(&self) -> Result<(), Obstacle<'_>> {
        match &self.first_date_with_order {
            Some(date) if self.day_orders.fits_none() => Err(date.obstacle(
                "the dates are not all written alike; pass a --date-format for each form",
            )),
            Some(date) if self.day_orders.only().is_none() => {
                Err(date.obstacle(&date_advice(date)))
            }
            _ => Ok(()),
        }
    }

    fn number_type(&self, doubts: Doubts) -> Result<DataType, Obstacle<'_>> {
        let mark = self.decimal_mark(doubts)?;
        if let Some(number) = &self.first_formatted_number
            && self.numbers.may_be_labels()
        {
            let mark = if mark == Some(DecimalMark::Comma) { "comma" } else { "point" };
            return Err(number.obstacle(&format!("if it is a number, pass --decimal-mark {mark}")));
        }
        let has_words = self.has_bare_word || self.has(Kind::FloatWord);
        self.numbers.exact_type(mark, has_words).ok_or_else(|| {
            self.obstacle(
                "because no type holds all of its numbers exactly; to round them, pass --type",
            )
        })
    }

    fn decimal_mark(&self, doubts: Doubts) -> Result<Option<DecimalMark>, Obstacle<'_>> {
        const CHOOSE: &str = "pass --decimal-mark point or --decimal-mark comma";
        let may_be_thousands = self.numbers.has_doubtful_point && !self.numbers.has_decimal_point;
        match (self.numbers.mark(), &self.first_formatted_number) {
            (Ok(None), _) if doubts.about_points && may_be_thousands => Err(self.obstacle(
                &format!("because a point before three digits may mark thousands; {CHOOSE}"),
            )),
            (Err(Undecided::BothMarks), Some(number)) => {
                Err(number.obstacle(&format!("to read it as a number, {CHOOSE}")))
            }
            (Err(Undecided::NeitherMark), Some(number)) => {
                Err(number.obstacle("no one --decimal-mark fits all of the column's numbers"))
            }
            (mark, _) => Ok(mark.unwrap_or(None)),
        }
    }

    fn usual(&self) -> Option<&Sighting> {
        self.sightings.iter().max_by_key(|seen| (seen.count, seen.kind != Kind::Text))
    }

    /// What keeps a column that is mostly numbers or dates from being so.
    fn odd_value(&self, doubts: Doubts) -> Option<Obstacle<'_>> {
        let usual = self.usual()?;
        if matches!(usual.kind, Kind::Text | Kind::FloatWord) || self.has(Kind::Code) {
            return None;
        }
        let first = |kind| self.sightings.iter().find(|seen| seen.kind == kind);
        let odd = ([Kind::OtherDate, Kind::Amount, Kind::Text].into_iter().find_map(first))
            .or_else(|| self.sightings.iter().find(|seen| seen.kind != usual.kind))?;
        Some(odd.first.obstacle(&match odd.kind {
            Kind::OtherDate => date_advice(&odd.first),
            Kind::Amount => "a number has no currency sign".to_owned(),
            Kind::Text if doubts.about_rows => format!(
                "pass --null if that means no value, or --ignore-lines {} if the line is not data",
                odd.first.line
            ),
            _ => {
                let usual = shown(&usual.first.text);
                format!("it is not like {usual}; to give all one type, pass --type")
            }
        }))
    }
}

fn date_advice(date: &Example) -> String {
    let flag = |format: String| match format.contains([' ', '#']) {
        true => format!("--date-format '{format}'"),
        false => format!("--date-format {format}"),
    };
    let formats = WrittenDate::parse(&date.text).map(|date| date.formats()).unwrap_or_default();
    let flags: Vec<_> = formats.into_iter().map(flag).collect();
    format!("to read it as a date, pass {}", flags.join(" or "))
}
