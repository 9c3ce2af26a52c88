//! Literals from the values of Arrow arrays.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, IntervalMonthDayNanoType};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};

use super::domain::{DAY_NANOS, Domain, OrderKey, keys};
use super::local_time::zone_of;
use crate::syntax::literal::{Literal, LiteralType, Value};

impl Literal {
    /// The value at `row` of an Arrow array of any type that a filter can compare.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if row >= array.len() {
            return Err(Error::invalid(format_args!("the array has no row {row}")));
        }
        let mut array = array.slice(row, 1);
        if let DataType::Dictionary(_, values) = array.data_type() {
            array = arrow_cast::cast(&array, values)?;
        }
        if array.logical_null_count() > 0 {
            return Ok(Self::NULL);
        }
        if let Some(spans) = array.as_primitive_opt::<IntervalMonthDayNanoType>() {
            let span = spans.value(0);
            let (months, days, nanos) = (span.months, span.days, span.nanoseconds);
            return Ok(Self::interval(format!("{months} months {days} days {nanos} nanoseconds")));
        }
        let unsupported =
            || Error::unsupported(format_args!("a literal cannot hold this {}", array.data_type()));
        let key = keys(&array).pop().flatten().ok_or_else(unsupported)?;
        Ok(match (Domain::of(array.data_type()), key) {
            (Domain::Text, OrderKey::Bytes(bytes)) => {
                String::from_utf8_lossy(&bytes).as_ref().into()
            }
            (_, OrderKey::Bytes(bytes)) => bytes.into(),
            (Domain::Bool, _) => array.as_boolean().value(0).into(),
            (Domain::Float, _) => {
                let wide = arrow_cast::cast(&array, &DataType::Float64)?;
                let digits = Self::from(wide.as_primitive::<Float64Type>().value(0));
                match digits.0 {
                    // In arithmetic, bare digits would be a decimal.
                    Value::Number(digits) => Self(Value::Typed(LiteralType::Double, digits)),
                    _ => digits,
                }
            }
            (Domain::Number { scale }, OrderKey::Number(digits)) => {
                Self(Value::Number(match scale {
                    0 => digits.to_string(),
                    1.. => array_value_to_string(&array, 0)?,
                    _ => format!("{digits}{}", "0".repeat(scale.unsigned_abs().into())),
                }))
            }
            (Domain::Duration { nanos }, OrderKey::Number(count)) => {
                Self::duration(count.as_i128() * i128::from(nanos))
            }
            (Domain::Time { .. }, _) => Self::time(array_value_to_string(&array, 0)?),
            (Domain::Instant { nanos }, OrderKey::Number(count)) => {
                Self::instant(count.as_i128() * i128::from(nanos), array.data_type())
                    .ok_or_else(unsupported)?
            }
            _ => return Err(unsupported()),
        })
    }

    fn duration(nanos: i128) -> Self {
        const DAY: i128 = DAY_NANOS as i128;
        let text = format!("{} days {} nanoseconds", nanos / DAY, nanos % DAY);
        Self::interval(text)
    }

    /// `None` outside the years that have four digits.
    fn instant(nanos: i128, data_type: &DataType) -> Option<Self> {
        let seconds = nanos.div_euclid(1_000_000_000).try_into().ok()?;
        let whole = arrow_array::temporal_conversions::timestamp_s_to_datetime(seconds)?;
        let text = match nanos.rem_euclid(1_000_000_000) {
            0 => whole.to_string(),
            fraction => format!("{whole}.{fraction:09}"),
        };
        if *data_type == DataType::Date32 {
            return Some(Self::date(whole.date().to_string()))
                .filter(|day| day.instant_in(data_type).is_ok_and(|at| at.is_some()));
        }
        let offset = if zone_of(data_type).is_some() { "+00:00" } else { "" };
        let literal = Self::timestamp(text + offset);
        (literal.instant_in(data_type).ok()? == Some(nanos)).then_some(literal)
    }
}
