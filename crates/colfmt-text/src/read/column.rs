//! The texts of values into an array. A value that its type would change is an error, except that
//! a float type that the user chose takes the nearest float.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::timezone::Tz;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, i256};
use arrow_schema::{DataType, Field, TimeUnit};
use colfmt_common::{Error, Hint};
use serde::de::IgnoredAny;

use super::datetime::{ParsedDateTime, duration, plain_date, ticks, time_of_day};
use super::infer::ValueFormat;
use super::number::{DecimalMark, Number, ShortNumber, is_float_word, parse_boolean};
use super::place::shown;
use super::types::{JSON, UUID};
use super::written_date::WrittenDate;

const IN_ISO_FORM: &str = "as in ISO 8601 (2024-01-31)";

/// The row whose value does not fit, and why.
pub type BadValue = (usize, String);
type BuildResult = Result<ArrayRef, BadValue>;

/// The error for the message of a [`BadValue`].
pub fn conversion_error(message: &str) -> Error {
    match message.ends_with(IN_ISO_FORM) {
        true => {
            Error::invalid(message).with_hint(Hint::new("for other forms, pass", "date_format"))
        }
        false => Error::invalid(message),
    }
}

/// The values of one column, and how they are spelled.
pub struct TextColumn<'a> {
    pub values: &'a [Option<&'a str>],
    pub value_format: ValueFormat,
    pub date_formats: &'a [String],
}

impl<'a> TextColumn<'a> {
    /// The values as an array of `field`'s type, which is not nested.
    pub fn build(&self, field: &Field) -> BuildResult {
        use DataType::*;
        match field.data_type() {
            text if text.is_string() => self.strings(field),
            Boolean => self.each::<BooleanArray, _>("true or false", truth).map(shared),
            Int8 => self.integers::<Int8Type>(),
            Int16 => self.integers::<Int16Type>(),
            Int32 => self.integers::<Int32Type>(),
            Int64 => self.integers::<Int64Type>(),
            UInt8 => self.integers::<UInt8Type>(),
            UInt16 => self.integers::<UInt16Type>(),
            UInt32 => self.integers::<UInt32Type>(),
            UInt64 => self.integers::<UInt64Type>(),
            Float16 => self.floats::<Float16Type>(|value| value.is_finite()),
            Float32 => self.floats::<Float32Type>(f32::is_finite),
            Float64 => self.numbers::<Float64Type>(
                Float64,
                |it| Some(it.double()),
                |text| float(text, f64::is_finite),
            ),
            &Decimal32(digits, scale) => self.decimals::<Decimal32Type>(digits, scale, narrow),
            &Decimal64(digits, scale) => self.decimals::<Decimal64Type>(digits, scale, narrow),
            &Decimal128(digits, scale) => self.decimals::<Decimal128Type>(digits, scale, narrow),
            &Decimal256(digits, scale) => self.decimals::<Decimal256Type>(digits, scale, Some),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => self.bytes(field),
            other => self.temporal(other),
        }
    }

    fn temporal(&self, data_type: &DataType) -> BuildResult {
        use {DataType::*, TimeUnit::*};
        let datetime = |text| {
            let as_written = || WrittenDate::parse(text)?.datetime(self.value_format.day_order);
            ParsedDateTime::parse(text, self.date_formats).or_else(as_written)
        };
        let counts = |expected: &str, count: &dyn Fn(&'a str) -> Option<i64>| {
            let counts = self.primitives::<Int64Type>(expected, count)?;
            let data = match data_type.primitive_width() {
                Some(4) => counts.unary::<_, Int32Type>(|count| count as i32).into_data(),
                _ => counts.into_data(),
            };
            let data = data.into_builder().data_type(data_type.clone()).build();
            data.map(make_array).map_err(|error| (0, error.to_string()))
        };
        let exact = |what: &str, unit: TimeUnit| {
            let unit = match unit {
                Second => "seconds",
                Millisecond => "milliseconds",
                Microsecond => "microseconds",
                Nanosecond => "nanoseconds",
            };
            format!("{what} in whole {unit}")
        };
        match data_type {
            Date32 => {
                let days = |text| {
                    let plain = plain_date(text).filter(|_| self.date_formats.is_empty());
                    plain.or_else(|| datetime(text)?.days())
                };
                self.primitives::<Date32Type>(&format!("a date {IN_ISO_FORM}"), days).map(shared)
            }
            Date64 => counts("a date", &|text| ticks(datetime(text)?.in_zone(None)?, Millisecond)),
            Timestamp(unit, zone) => {
                let (what, zone) = match zone {
                    Some(name) => (format!("one instant in {name},"), name.parse::<Tz>().ok()),
                    None => ("a timestamp without an offset,".to_owned(), None),
                };
                let expected = format!("{}, {IN_ISO_FORM}", exact(&what, *unit));
                counts(&expected, &|text| ticks(datetime(text)?.in_zone(zone)?, *unit))
            }
            Time32(unit) | Time64(unit) => {
                counts(&exact("a time of day", *unit), &|text| ticks(time_of_day(text)?, *unit))
            }
            Duration(unit) => counts(&exact("a duration like PT90S", *unit), &|text| {
                ticks(duration(text)?, *unit)
            }),
            other => Err((0, format!("{other} cannot be read from text"))),
        }
    }

    fn each<A: FromIterator<Option<T>>, T>(
        &self,
        expected: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<A, BadValue> {
        let parsed = self.values.iter().enumerate().map(|(row, value)| {
            value.map(|text| parse(text).ok_or_else(|| bad_value(row, text, expected))).transpose()
        });
        Ok(parsed.collect::<Result<Vec<_>, _>>()?.into_iter().collect())
    }

    /// As [`Self::each`], but straight into the array's buffer.
    fn primitives<T: ArrowPrimitiveType>(
        &self,
        expected: &str,
        parse: impl Fn(&'a str) -> Option<T::Native>,
    ) -> Result<PrimitiveArray<T>, BadValue> {
        let mut parsed = vec![T::Native::default(); self.values.len()];
        for (row, (slot, value)) in parsed.iter_mut().zip(self.values).enumerate() {
            if let Some(text) = value {
                *slot = parse(text).ok_or_else(|| bad_value(row, text, expected))?;
            }
        }
        Ok(PrimitiveArray::new(parsed.into(), self.nulls()))
    }

    fn nulls(&self) -> Option<NullBuffer> {
        self.values.contains(&None).then(|| self.values.iter().map(Option::is_some).collect())
    }

    fn string_array<O: OffsetSizeTrait>(&self) -> BuildResult {
        let texts = self.values.iter().map(|value| value.unwrap_or_default());
        let offsets = OffsetBuffer::<O>::from_lengths(texts.clone().map(str::len));
        let mut bytes = Vec::with_capacity(offsets[self.values.len()].as_usize());
        texts.for_each(|text| bytes.extend_from_slice(text.as_bytes()));
        let array = GenericStringArray::try_new(offsets, Buffer::from_vec(bytes), self.nulls());
        array.map(shared).map_err(|error| (0, error.to_string()))
    }

    fn strings(&self, field: &Field) -> BuildResult {
        if field.extension_type_name() == Some(JSON) {
            self.each::<Vec<_>, _>("JSON", |text| serde_json::from_str::<IgnoredAny>(text).ok())?;
        }
        match field.data_type() {
            DataType::LargeUtf8 => self.string_array::<i64>(),
            DataType::Utf8View => {
                Ok(shared(StringViewArray::from_iter(self.values.iter().copied())))
            }
            _ => self.string_array::<i32>(),
        }
    }

    fn plain(&self, text: &'a str) -> Option<Cow<'a, str>> {
        DecimalMark::normalize(self.value_format.decimal_mark, text)
    }

    /// `parse` takes whatever `convert` gives nothing for.
    fn numbers<T: ArrowPrimitiveType>(
        &self,
        data_type: DataType,
        convert: impl Fn(ShortNumber) -> Option<T::Native>,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> BuildResult {
        let expected = format!("a number that {} holds", data_type.to_string().to_lowercase());
        let has_points = self.value_format.decimal_mark != Some(DecimalMark::Comma);
        let numbers = self.primitives::<T>(&expected, |text| {
            let short = ShortNumber::parse(text).filter(|it| has_points || it.places == 0);
            short.and_then(&convert).or_else(|| parse(&self.plain(text)?))
        })?;
        Ok(shared(numbers.with_data_type(data_type)))
    }

    fn integers<T: ArrowPrimitiveType<Native: FromStr + TryFrom<i128>>>(&self) -> BuildResult {
        let convert = |number: ShortNumber| i128::from(number.integer()?).try_into().ok();
        self.numbers::<T>(T::DATA_TYPE, convert, |text| {
            text.parse().ok().or_else(|| narrow(Number::parse(text)?.scaled(0)?))
        })
    }

    fn floats<T: ArrowPrimitiveType<Native: FromStr>>(
        &self,
        is_finite: fn(T::Native) -> bool,
    ) -> BuildResult {
        self.numbers::<T>(T::DATA_TYPE, |_| None, |text| float(text, is_finite))
    }

    fn decimals<T: DecimalType>(
        &self,
        digits: u8,
        scale: i8,
        narrow: fn(i256) -> Option<T::Native>,
    ) -> BuildResult {
        self.numbers::<T>(
            T::TYPE_CONSTRUCTOR(digits, scale),
            |_| None,
            |text| {
                let value = narrow(Number::parse(text)?.scaled(scale)?)?;
                T::is_valid_decimal_precision(value, digits).then_some(value)
            },
        )
    }

    fn bytes(&self, field: &Field) -> BuildResult {
        const HEX: &str = "bytes in hexadecimal";
        match *field.data_type() {
            DataType::FixedSizeBinary(size) => {
                let is_uuid = field.extension_type_name() == Some(UUID);
                let expected = if is_uuid { "a UUID".to_owned() } else { format!("{size} {HEX}") };
                let values: Vec<_> = self.each(&expected, |text| {
                    let bytes = if is_uuid { unhex(&text.replace('-', "")) } else { unhex(text) };
                    bytes.filter(|bytes| bytes.len() == size as usize)
                })?;
                let array =
                    FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), size);
                array.map(shared).map_err(|error| (0, error.to_string()))
            }
            DataType::LargeBinary => self.each::<LargeBinaryArray, _>(HEX, unhex).map(shared),
            DataType::BinaryView => self.each::<BinaryViewArray, _>(HEX, unhex).map(shared),
            _ => self.each::<BinaryArray, _>(HEX, unhex).map(shared),
        }
    }
}

/// Fails if a table's column of numbers would store `text` as something else. The text of a CSV
/// field or a JSON string `may_be_code`, and a JSON number may not.
pub fn check_kept(text: &str, may_be_code: bool, data_type: &DataType) -> Result<(), Error> {
    let Some(number) = Number::parse(text) else { return Ok(()) };
    let (cause, other) = match () {
        () if may_be_code && number.is_code_in(data_type) => ("looks like a code", "string"),
        () if number.is_rounded_by(data_type) => ("would be rounded", "a wider type"),
        () => return Ok(()),
    };
    let error = Error::invalid(format_args!(
        "{} {cause}, and the table's column is {}; it takes {other} to keep it",
        shown(text),
        data_type.to_string().to_lowercase(),
    ));
    Err(error.with_hint(Hint::new("to store it as a number anyway, state that type with", "types")))
}

/// In a column that is said to be of booleans, the other usual words count too.
fn truth(text: &str) -> Option<bool> {
    parse_boolean(text).or_else(|| match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "y" | "yes" => Some(true),
        "0" | "f" | "n" | "no" => Some(false),
        _ => None,
    })
}

fn float<T: FromStr + Copy>(text: &str, is_finite: fn(T) -> bool) -> Option<T> {
    text.parse().ok().filter(|&float| is_finite(float) || is_float_word(text))
}

#[cold]
fn bad_value(row: usize, text: &str, expected: &str) -> BadValue {
    (row, format!("{} is not {expected}", shown(text)))
}

fn shared(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn narrow<T: TryFrom<i128>>(value: i256) -> Option<T> {
    value.to_i128()?.try_into().ok()
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text).ok()
}
