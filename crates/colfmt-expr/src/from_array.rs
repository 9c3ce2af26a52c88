//! Literals from the values of Arrow arrays.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};

use super::domain::{Domain, OrderKey, keys};
use super::literal::{Literal, LiteralType, Value};
use super::local_time::zone_of;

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
        let unsupported =
            || Error::unsupported(format_args!("a filter cannot hold this {}", array.data_type()));
        let key = keys(&array).pop().flatten().ok_or_else(unsupported)?;
        Ok(match (Domain::of(array.data_type()), key) {
            (Domain::Text, OrderKey::Bytes(bytes)) => {
                String::from_utf8_lossy(&bytes).as_ref().into()
            }
            (_, OrderKey::Bytes(bytes)) => bytes.into(),
            (Domain::Bool, _) => array.as_boolean().value(0).into(),
            (Domain::Float, _) => {
                let wide = arrow_cast::cast(&array, &DataType::Float64)?;
                wide.as_primitive::<Float64Type>().value(0).into()
            }
            (Domain::Number { scale }, OrderKey::Number(digits)) => {
                Self(Value::Number(match scale {
                    0 => digits.to_string(),
                    _ => format!("{digits}e{}", -i32::from(scale)),
                }))
            }
            (Domain::Duration { nanos }, OrderKey::Number(count)) => {
                Self::interval(count.as_i128() * i128::from(nanos))
            }
            (Domain::Time { .. }, _) => Self::time(array_value_to_string(&array, 0)?),
            (Domain::Instant { nanos }, OrderKey::Number(count)) => {
                Self::instant(count.as_i128() * i128::from(nanos), array.data_type())
                    .ok_or_else(unsupported)?
            }
            _ => return Err(unsupported()),
        })
    }

    fn interval(nanos: i128) -> Self {
        const DAY: i128 = 86_400_000_000_000;
        let text = format!("{} days {} nanoseconds", nanos / DAY, nanos % DAY);
        Self(Value::Typed(LiteralType::Interval, text))
    }

    /// `None` outside the years that have four digits.
    fn instant(nanos: i128, data_type: &DataType) -> Option<Self> {
        let seconds = nanos.div_euclid(1_000_000_000).try_into().ok()?;
        let whole = arrow_array::temporal_conversions::timestamp_s_to_datetime(seconds)?;
        let text = match nanos.rem_euclid(1_000_000_000) {
            0 => whole.to_string(),
            fraction => format!("{whole}.{fraction:09}"),
        };
        let offset = if zone_of(data_type).is_some() { "+00:00" } else { "" };
        let literal = Self::timestamp(text + offset);
        (literal.instant_in(data_type).ok()? == Some(nanos)).then_some(literal)
    }
}
