//! A file's statistics, which stay text until a filter asks about a column.
//!
//! ```text
//! {"numRecords": 2, "minValues": {"a": {"b": 1}}, "maxValues": {…}, "nullCount": {…}}
//! ```
//!
//! Writers round and cut bounds, so each is moved outwards by as much as it may have lost.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use arrow_schema::DataType::{self, *};
use colfmt_common::cast::cast_strict;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use crate::data_file::{ColumnStats, FileStats, MappedField};

/// Before 1900, Spark's old calendar and Parquet's differ.
const FIRST_TRUSTED_DAY: i64 = -25_567;
/// Until 1972, some zones had offsets with seconds, which Spark left out of its text.
const FIRST_EXACT_DAY: i64 = 1_096;
const DAY_MICROS: i64 = 86_400_000_000;

/// The rows of the file, deleted ones included.
pub(super) fn rows(json: &str) -> Option<usize> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: usize,
    }
    // Most writers put it first, which spares a pass over the rest.
    let first = json.strip_prefix(r#"{"numRecords":"#).and_then(|rest| rest.split_once([',', '}']));
    let quick = first.and_then(|(digits, _)| digits.parse().ok());
    quick.or_else(|| Some(serde_json::from_str::<Count>(json).ok()?.num_records))
}

pub(super) struct JsonStats(pub String);

impl FileStats for JsonStats {
    fn column(&self, path: &[&MappedField]) -> ColumnStats {
        // Of a list, some writers count the null items.
        let Some(data_type) =
            path.last().map(|it| it.field.data_type()).filter(|it| !it.is_nested())
        else {
            return ColumnStats::default();
        };
        let mut json = serde_json::Deserializer::from_str(&self.0);
        let [min, max, nulls] = json.deserialize_map(Sections(path)).unwrap_or_default();
        ColumnStats {
            min: bound(&min, data_type, Side::Lower),
            max: bound(&max, data_type, Side::Upper),
            nulls: nulls.as_u64(),
            nans: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Lower = -1,
    Upper = 1,
}

fn bound(json: &Value, data_type: &DataType, side: Side) -> Option<ArrayRef> {
    let outwards = f64::from(side as i8);
    let parsed = || cast_strict(&StringArray::from(vec![json.as_str()?]), data_type).ok();
    let array: ArrayRef = match data_type {
        Boolean => Arc::new(BooleanArray::from(vec![json.as_bool()?])),
        Int8 | Int16 | Int32 | Int64 => Arc::new(Int64Array::from(vec![json.as_i64()?])),
        Float32 | Float64 => {
            // Its digits may be those of a float, in a column that has been widened since.
            let value = json.as_f64()?;
            let is_exact = value.fract() == 0.0 && value.abs() < f64::from(1 << 24);
            let error = value.abs().max(f32::MIN_POSITIVE.into()) * 2.0 * f64::from(f32::EPSILON);
            let moved = if is_exact { value } else { value + outwards * error };
            Arc::new(Float64Array::from(vec![moved]))
        }
        Decimal128(_, scale) => {
            // It has been a double, in delta-rs or here.
            let digits = json.as_f64()? * 10_f64.powi((*scale).into());
            let digits = (digits + outwards * digits.abs() * 1e-14).round() as i128;
            Arc::new(Decimal128Array::from(vec![digits]).with_data_type(data_type.clone()))
        }
        Utf8 if side == Side::Lower => parsed()?,
        Utf8 => Arc::new(StringArray::from(vec![above_all_that_start_with(json.as_str()?)?])),
        Date32 => parsed().filter(|day| {
            i64::from(day.as_primitive::<Date32Type>().value(0)) >= FIRST_TRUSTED_DAY
        })?,
        Timestamp(_, zone) => {
            let micros = parsed()?.as_primitive::<TimestampMicrosecondType>().value(0);
            let error = match micros.div_euclid(DAY_MICROS) {
                ..FIRST_TRUSTED_DAY => return None,
                FIRST_TRUSTED_DAY..FIRST_EXACT_DAY => 60_000_000,
                // It is cut to milliseconds.
                _ if side == Side::Upper => 999,
                _ => 0,
            };
            let moved = TimestampMicrosecondArray::from(vec![micros + error * side as i64]);
            Arc::new(moved.with_timezone_opt(zone.clone()))
        }
        _ => return None,
    };
    cast_strict(&array, data_type).ok()
}

/// A writer may cut a greatest string short without saying so. Older versions of Spark then add
/// U+FFFD, which is below some characters.
fn above_all_that_start_with(prefix: &str) -> Option<String> {
    let prefix = prefix.trim_end_matches([char::REPLACEMENT_CHARACTER, char::MAX]);
    let (position, last) = prefix.char_indices().next_back()?;
    Some(format!("{}{}", &prefix[..position], (last..=char::MAX).nth(1)?))
}

/// Finds a field's least value, greatest value and count of nulls, and builds nothing else.
struct Sections<'a>(&'a [&'a MappedField]);

impl<'de> Visitor<'de> for Sections<'_> {
    type Value = [Value; 3];

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("statistics")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = Self::Value::default();
        while let Some(section) =
            map.next_key_seed(Among(&["minValues", "maxValues", "nullCount"]))?
        {
            match section {
                Some(section) => found[section] = map.next_value_seed(AtPath(self.0))?,
                None => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(found)
    }
}

/// The value that these fields' physical names lead to, or null.
struct AtPath<'a>(&'a [&'a MappedField]);

impl<'de> DeserializeSeed<'de> for AtPath<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        if self.0.is_empty() { Value::deserialize(json) } else { json.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for AtPath<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut found = Value::Null;
        while let Some(key) = map.next_key_seed(Among(&[&self.0[0].names[0]]))? {
            match key {
                Some(_) => found = map.next_value_seed(AtPath(&self.0[1..]))?,
                None => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(found)
    }
}

/// The position of a key among these, without a copy of it.
struct Among<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Among<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for Among<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().position(|known| *known == key))
    }
}
