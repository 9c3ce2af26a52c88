//! What a column's values have been so far.

mod choose;

pub use choose::InputTraits;
use colfmt_common::names::shortened;

use super::datetime::{ParsedDateTime, plain_date, time_of_day};
use super::number::{DecimalMark, Number, ShortNumber, is_amount, is_float_word, parse_boolean};
use super::number_stats::{NumberStats, NumberStyle};
use super::options::TextOptions;
use super::place::Place;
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
}

struct KindCount {
    kind: ValueKind,
    count: u64,
    first: Example,
}

/// How a column's numbers and dates are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct ValueFormat {
    pub decimal_mark: Option<DecimalMark>,
    pub day_order: Option<DayOrder>,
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

/// How many of `fields` pass the `test`, and the first that does not.
#[inline(always)]
fn count_while<'a, T>(
    fields: &mut impl Iterator<Item = (&'a str, T)>,
    mut test: impl FnMut(&str) -> bool,
) -> (u64, Option<(&'a str, T)>) {
    let mut count = 0;
    for field in fields {
        if !test(field.0) {
            return (count, Some(field));
        }
        count += 1;
    }
    (count, None)
}

impl ValueStats {
    /// Adds a CSV field, which may be of any kind, and returns that.
    pub fn add_field(&mut self, text: &str, options: &TextOptions, place: Place) -> ValueKind {
        let kind = self.classify_usual_string(text, options);
        let kind = kind.unwrap_or_else(|| self.classify_field(text, options, place));
        self.count(kind, text, place);
        kind
    }

    /// After a field of this `kind`, adds those that are plainly so too, and returns the first
    /// that is not. No option may say how values are written.
    #[inline(always)]
    pub fn add_run<'a, T>(
        &mut self,
        kind: ValueKind,
        fields: &mut impl Iterator<Item = (&'a str, T)>,
    ) -> Option<(&'a str, T)> {
        let (count, other) = match kind {
            ValueKind::Number => count_while(fields, |text| {
                ShortNumber::parse(text).is_some_and(|number| self.numbers.add_short_field(number))
            }),
            ValueKind::Date => {
                let mut days = [0; 2];
                let mut widen = |day| days = [days[0].min(day), days[1].max(day)];
                let run = count_while(fields, |text| plain_date(text).map(&mut widen).is_some());
                days.into_iter().for_each(|day| self.add_day(day));
                run
            }
            _ => return fields.next(),
        };
        self.count_more(kind, count);
        other
    }

    /// Counts further values of a `kind` that it has seen.
    pub fn count_more(&mut self, kind: ValueKind, count: u64) {
        self.kinds.iter_mut().filter(|seen| seen.kind == kind).for_each(|seen| seen.count += count);
    }

    fn add_day(&mut self, day: i32) {
        let moment = ParsedDateTime::new(day.into(), None, None).nanoseconds;
        self.earliest = self.earliest.min(moment);
        self.latest = self.latest.max(moment);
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
            self.add_day(plain_date(text)?);
            Some(ValueKind::Date)
        }
    }

    fn classify_field(&mut self, text: &str, options: &TextOptions, place: Place) -> ValueKind {
        if text.as_bytes().first().is_some_and(u8::is_ascii_alphabetic) {
            return match parse_boolean(text) {
                Some(_) => ValueKind::Boolean,
                None => self.classify_string(text, options, place),
            };
        }
        if options.decimal_mark.is_none()
            && ShortNumber::parse(text).is_some_and(|number| self.numbers.add_short_field(number))
        {
            return ValueKind::Number;
        }
        match self.numbers.add_field(text, options.decimal_mark) {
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
        }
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

    /// Adds what the values that follow were like.
    pub fn merge(&mut self, later: Self) {
        for other in later.kinds {
            match self.kinds.iter_mut().find(|seen| seen.kind == other.kind) {
                Some(seen) => seen.count += other.count,
                None => self.kinds.push(other),
            }
        }
        self.numbers.merge(&later.numbers);
        self.day_orders.merge(later.day_orders);
        self.first_formatted_number =
            self.first_formatted_number.take().or(later.first_formatted_number);
        self.first_date_with_order =
            self.first_date_with_order.take().or(later.first_date_with_order);
        self.has_bare_word |= later.has_bare_word;
        self.earliest = self.earliest.min(later.earliest);
        self.latest = self.latest.max(later.latest);
        self.needs_nanoseconds |= later.needs_nanoseconds;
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

    fn usual(&self) -> Option<&KindCount> {
        self.kinds.iter().max_by_key(|seen| (seen.count, seen.kind != ValueKind::Text))
    }
}
