//! What a column's values have been so far, and the type that holds all of them exactly.

use arrow_schema::{DataType, TimeUnit};
use colfmt_common::names::shortened;
use colfmt_common::{Error, Hint, Result};

use super::datetime::{ParsedDateTime, plain_date, ticks, time_of_day};
use super::number::{DecimalMark, Number, ShortNumber, is_amount, is_float_word, parse_boolean};
use super::number_stats::{MarkConflict, NumberStats, NumberStyle};
use super::options::TextOptions;
use super::place::{Notes, Place, shown};
use super::written_date::{DayOrder, DayOrders, WrittenDate, may_be_date};

/// More than any date has.
const EXAMPLE_CHARACTERS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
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
    #[cold]
    fn new(text: &str, Place { file, line }: Place) -> Self {
        Self { text: shortened(text, EXAMPLE_CHARACTERS), file: file.to_owned(), line }
    }

    fn place(&self) -> Place<'_> {
        Place { file: &self.file, line: self.line }
    }

    fn blamed(&self, remark: &str, hints: impl IntoIterator<Item = Hint>) -> TextReason<'_> {
        let reason = format!("because of {}{remark}", shown(&self.text));
        TextReason { example: self, reason, hints: hints.into_iter().collect() }
    }

    /// Blames a date, with each format that reads it.
    fn blamed_date(&self) -> TextReason<'_> {
        let formats = WrittenDate::parse(&self.text).map(|date| date.formats()).unwrap_or_default();
        let hint = |format| Hint::new("to read it as a date, pass", "date_format").value(format);
        self.blamed("", formats.into_iter().map(hint))
    }
}

struct KindCount {
    kind: ValueKind,
    count: u64,
    first: Example,
}

/// What keeps a column from the type that a user might expect.
struct TextReason<'a> {
    example: &'a Example,
    reason: String,
    hints: Vec<Hint>,
}

/// How a column's numbers and dates are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct ValueFormat {
    pub decimal_mark: Option<DecimalMark>,
    pub day_order: Option<DayOrder>,
}

/// What the rest of the input leaves open.
#[derive(Clone, Copy, Default)]
pub struct InputTraits {
    /// Whether the input may come from a place where points mark thousands.
    pub may_group_with_points: bool,
    /// Whether rows may be titles or totals, and words may stand for nulls, as in CSV.
    pub may_have_other_rows: bool,
}

#[derive(Default)]
pub struct ValueStats {
    /// In the order in which they first came.
    kinds: Vec<KindCount>,
    pub numbers: NumberStats,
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

impl ValueStats {
    /// Adds a CSV field, which may be of any kind.
    #[inline(always)]
    pub fn add_field(&mut self, text: &str, options: &TextOptions, place: Place) {
        let kind = if let Some(kind) = self.classify_usual_string(text, options) {
            kind
        } else if options.decimal_mark.is_none()
            && ShortNumber::parse(text).is_some_and(|number| self.numbers.add_short_field(number))
        {
            ValueKind::Number
        } else {
            return self.add_any_field(text, options, place);
        };
        self.count(kind, text, place);
    }

    /// Tells most words and dates at a glance. They are the same in CSV and in JSON.
    #[inline(always)]
    fn classify_usual_string(&mut self, text: &str, options: &TextOptions) -> Option<ValueKind> {
        if !options.date_formats.is_empty() {
            None
        } else if text.as_bytes().first()?.is_ascii_alphabetic() {
            let is_word = is_float_word(text) || parse_boolean(text).is_some();
            (!is_word && !may_be_date(text)).then_some(ValueKind::Text)
        } else {
            let day = ParsedDateTime::new(plain_date(text)?.into(), None, None).nanoseconds;
            self.earliest = self.earliest.min(day);
            self.latest = self.latest.max(day);
            Some(ValueKind::Date)
        }
    }

    fn add_any_field(&mut self, text: &str, options: &TextOptions, place: Place) {
        if text.as_bytes().first().is_some_and(u8::is_ascii_alphabetic) {
            return match parse_boolean(text) {
                Some(_) => self.count(ValueKind::Boolean, text, place),
                None => self.add_string(text, options, place),
            };
        }
        let kind = match self.numbers.add_field(text, options.decimal_mark) {
            Some(NumberStyle::Plain) => ValueKind::Number,
            Some(NumberStyle::Formatted) => {
                self.first_formatted_number.get_or_insert_with(|| Example::new(text, place));
                ValueKind::Number
            }
            Some(NumberStyle::Code) => ValueKind::Code,
            None => match self.classify_string(text, options, place) {
                ValueKind::Text if is_amount(text) => ValueKind::Amount,
                kind => kind,
            },
        };
        self.count(kind, text, place);
    }

    /// Adds a JSON string, which is never taken for a number.
    pub fn add_string(&mut self, text: &str, options: &TextOptions, place: Place) {
        let kind = self.classify_usual_string(text, options);
        let kind = kind.unwrap_or_else(|| self.classify_string(text, options, place));
        self.count(kind, text, place);
    }

    /// Adds a JSON number, or returns false if `text` is none.
    #[inline]
    pub fn add_number(&mut self, text: &str, place: Place) -> bool {
        if let Some(number) = ShortNumber::parse(text) {
            self.numbers.add_short_json(number);
            self.count(ValueKind::Number, text, place);
            return true;
        }
        match Number::parse(text) {
            Some(number) if !number.is_code() => self.numbers.add_json(&number),
            _ if is_float_word(text) => self.has_bare_word = true,
            _ => return false,
        }
        self.count(ValueKind::Number, text, place);
        true
    }

    #[inline(always)]
    pub fn count(&mut self, kind: ValueKind, text: &str, place: Place) {
        match self.kinds.iter_mut().find(|seen| seen.kind == kind) {
            Some(seen) => seen.count += 1,
            None => self.kinds.push(KindCount { kind, count: 1, first: Example::new(text, place) }),
        }
    }

    fn classify_string(&mut self, text: &str, options: &TextOptions, place: Place) -> ValueKind {
        if let Some(datetime) = ParsedDateTime::parse(text, &options.date_formats) {
            return self.add_datetime(datetime);
        }
        // Without seconds, 12:30 may as well be a score, or minutes and seconds.
        if let Some(time) = time_of_day(text).filter(|_| text.len() > "12:30".len()) {
            self.needs_nanoseconds |= time % 1000 != 0;
            return ValueKind::TimeOfDay;
        }
        let Some(date) = WrittenDate::parse(text) else {
            return if is_float_word(text) { ValueKind::FloatWord } else { ValueKind::Text };
        };
        // Beside a format that was given, another order would read the column in two ways.
        let datetime = match date.needs_order() && options.date_formats.is_empty() {
            true => self.day_orders.add(&date).inspect(|_| {
                self.first_date_with_order.get_or_insert_with(|| Example::new(text, place));
            }),
            false => date.datetime(None),
        };
        match datetime {
            Some(datetime) => self.add_datetime(datetime),
            None if date.formats().is_empty() => ValueKind::Text,
            None => ValueKind::OtherDate,
        }
    }

    fn add_datetime(&mut self, datetime: ParsedDateTime) -> ValueKind {
        self.earliest = self.earliest.min(datetime.nanoseconds);
        self.latest = self.latest.max(datetime.nanoseconds);
        self.needs_nanoseconds |= !datetime.nanoseconds.unsigned_abs().is_multiple_of(1000);
        match datetime {
            ParsedDateTime { has_offset: true, .. } => ValueKind::TimestampWithOffset,
            ParsedDateTime { has_time: false, .. } if datetime.days().is_some() => ValueKind::Date,
            _ => ValueKind::LocalTimestamp,
        }
    }

    pub fn has(&self, kind: ValueKind) -> bool {
        self.kinds.iter().any(|seen| seen.kind == kind)
    }

    pub fn is_only(&self, kinds: &[ValueKind]) -> bool {
        self.kinds.iter().all(|seen| kinds.contains(&seen.kind))
    }

    /// Whether it is a column of numbers with a decimal comma.
    pub fn has_decimal_commas(&self) -> bool {
        self.numbers.mark() == Ok(Some(DecimalMark::Comma))
            && !self.numbers.may_be_labels()
            && self.usual().is_some_and(|usual| usual.kind == ValueKind::Number)
    }

    pub fn value_format(&self, stated_mark: Option<DecimalMark>) -> ValueFormat {
        ValueFormat {
            decimal_mark: stated_mark.or(self.numbers.mark().unwrap_or(None)),
            day_order: self.first_date_with_order.as_ref().and(self.day_orders.only()),
        }
    }

    /// The type of the column. If that is text where a user might expect more, a note says why.
    pub fn infer_type(&self, column: &str, traits: InputTraits, notes: &mut Notes) -> DataType {
        match self.exact_type(traits) {
            Ok(data_type) => data_type,
            Err(TextReason { example, reason, hints }) => {
                let place = format_args!("{}, column {column}", example.place());
                notes.add(place, format_args!("kept as text, {reason}"), hints);
                DataType::Utf8
            }
        }
    }

    /// Fails if the values have several readings as the `stated` type.
    pub fn check_readings(
        &self,
        column: &str,
        stated: &DataType,
        traits: InputTraits,
    ) -> Result<()> {
        let checked = match stated {
            _ if stated.is_numeric() => self.decimal_mark(traits).map(drop),
            _ if stated.is_temporal() => self.check_day_order(),
            _ => Ok(()),
        };
        checked.map_err(|TextReason { example, reason, hints }| {
            let error = example.place().error(format_args!("it cannot be read, {reason}"));
            hints.into_iter().fold(error.with_column(column), Error::with_hint)
        })
    }

    fn exact_type(&self, traits: InputTraits) -> Result<DataType, TextReason<'_>> {
        use ValueKind::*;
        let unit =
            if self.needs_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let data_type = match () {
            () if self.kinds.is_empty() || self.numbers.are_codes() => return Ok(DataType::Utf8),
            () if self.is_only(&[Boolean]) => DataType::Boolean,
            () if self.is_only(&[Date]) => DataType::Date32,
            () if self.is_only(&[TimeOfDay]) => DataType::Time64(unit),
            () if self.is_only(&[Date, LocalTimestamp]) => self.timestamp(unit, None)?,
            () if self.is_only(&[TimestampWithOffset]) => self.timestamp(unit, Some("UTC"))?,
            () if self.is_only(&[Number, FloatWord]) && self.has(Number) => {
                self.number_type(traits)?
            }
            () => return self.odd_value(traits).map_or(Ok(DataType::Utf8), Err),
        };
        self.check_day_order().map(|()| data_type)
    }

    /// A reason that no one value is to blame for.
    fn reason(&self, reason: &str, hints: &[Hint]) -> TextReason<'_> {
        TextReason { example: &self.kinds[0].first, reason: reason.to_owned(), hints: hints.into() }
    }

    fn timestamp(&self, unit: TimeUnit, zone: Option<&str>) -> Result<DataType, TextReason<'_>> {
        // Only the range is in question, so the ends are cut to whole microseconds.
        let fits =
            |end: i128| ticks(if self.needs_nanoseconds { end } else { end / 1000 * 1000 }, unit);
        let reason = "because no timestamp has both the range and the precision of its values";
        fits(self.earliest).and(fits(self.latest)).ok_or_else(|| self.reason(reason, &[]))?;
        Ok(DataType::Timestamp(unit, zone.map(Into::into)))
    }

    fn check_day_order(&self) -> Result<(), TextReason<'_>> {
        match &self.first_date_with_order {
            Some(date) if self.day_orders.fits_none() => Err(date.blamed(
                "; the dates are not all written alike",
                [Hint::new("for each form, pass a", "date_format")],
            )),
            Some(date) if self.day_orders.only().is_none() => Err(date.blamed_date()),
            _ => Ok(()),
        }
    }

    fn number_type(&self, traits: InputTraits) -> Result<DataType, TextReason<'_>> {
        let mark = self.decimal_mark(traits)?;
        if let Some(number) = &self.first_formatted_number
            && self.numbers.may_be_labels()
        {
            let mark = if mark == Some(DecimalMark::Comma) { "comma" } else { "point" };
            let hint = Hint::new("if it is a number, pass", "decimal_mark").value(mark);
            return Err(number.blamed("", [hint]));
        }
        let has_words = self.has_bare_word || self.has(ValueKind::FloatWord);
        self.numbers.exact_type(mark, has_words).ok_or_else(|| {
            let hint = Hint::new("to round them, pass", "types");
            self.reason("because no type holds all of its numbers exactly", &[hint])
        })
    }

    fn decimal_mark(&self, traits: InputTraits) -> Result<Option<DecimalMark>, TextReason<'_>> {
        let choose =
            |advice| ["point", "comma"].map(|it| Hint::new(advice, "decimal_mark").value(it));
        let may_be_thousands = self.numbers.has_doubtful_point && !self.numbers.has_decimal_point;
        match (self.numbers.mark(), &self.first_formatted_number) {
            (Ok(None), _) if traits.may_group_with_points && may_be_thousands => Err(self
                .reason("because a point before three digits may mark thousands", &choose("pass"))),
            (Err(MarkConflict::BothMarks), Some(number)) => {
                Err(number.blamed("", choose("to read it as a number, pass")))
            }
            (Err(MarkConflict::NeitherMark), Some(number)) => {
                Err(number
                    .blamed("", [Hint::new("the column's numbers fit no one", "decimal_mark")]))
            }
            (mark, _) => Ok(mark.unwrap_or(None)),
        }
    }

    fn usual(&self) -> Option<&KindCount> {
        self.kinds.iter().max_by_key(|seen| (seen.count, seen.kind != ValueKind::Text))
    }

    /// What keeps a column that is mostly numbers or dates from being so.
    fn odd_value(&self, traits: InputTraits) -> Option<TextReason<'_>> {
        let usual = self.usual()?;
        if matches!(usual.kind, ValueKind::Text | ValueKind::FloatWord) || self.has(ValueKind::Code)
        {
            return None;
        }
        let first = |kind| self.kinds.iter().find(|seen| seen.kind == kind);
        let odd =
            [ValueKind::OtherDate, ValueKind::Amount, ValueKind::Text].into_iter().find_map(first);
        let odd = odd.or_else(|| self.kinds.iter().find(|seen| seen.kind != usual.kind))?;
        let example = &odd.first;
        Some(match odd.kind {
            ValueKind::OtherDate => example.blamed_date(),
            ValueKind::Amount => example.blamed("; a number has no currency sign", []),
            ValueKind::Text if traits.may_have_other_rows => {
                let null = Hint::new("if that means no value, pass", "null");
                let ignore = Hint::new("if the line is not data, pass", "ignore_lines");
                example.blamed("", [null, ignore.value(example.line)])
            }
            _ => example.blamed(
                &format!("; it is not like {}", shown(&usual.first.text)),
                [Hint::new("to give all one type, pass", "types")],
            ),
        })
    }
}
