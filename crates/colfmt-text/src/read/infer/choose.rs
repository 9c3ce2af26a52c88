//! The type that holds all of a column's values exactly, or the reason why it stays text.

use arrow_schema::{DataType, TimeUnit};
use colfmt_common::{Error, Hint, Result};

use super::{Example, ValueKind, ValueStats};
use crate::read::datetime::ticks;
use crate::read::number::DecimalMark;
use crate::read::number_stats::MarkConflict;
use crate::read::place::{Notes, Place, shown};
use crate::read::written_date::WrittenDate;

/// What the rest of the input leaves open.
#[derive(Clone, Copy, Default)]
pub struct InputTraits {
    /// Whether the input may come from a place where points mark thousands.
    pub may_group_with_points: bool,
    /// Whether rows may be titles or totals, and words may stand for nulls, as in CSV.
    pub may_have_other_rows: bool,
}

/// What keeps a column from the type that a user might expect.
struct TextReason<'a> {
    example: &'a Example,
    reason: String,
    hints: Vec<Hint>,
}

impl Example {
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

impl ValueStats {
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
