//! The types of partition keys, and their values as the text of a folder's name.
//!
//! A name has no type, so colfmt's writer records the keys' types in each footer, under
//! [`TYPES_KEY`]: a JSON object from a key to its type as Arrow prints it.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray, new_null_array};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, Schema, TimeUnit};
use colfmt_common::cast::{cast_exact, check_plain_numbers};
use colfmt_common::nesting::value_type;
use colfmt_common::unite::unite_types;
use colfmt_common::{Error, Result};
use colfmt_expr::NUMERIC_TEXT;

use super::hive::Partition;

/// The key of a footer's record of the keys' types.
pub const TYPES_KEY: &str = "colfmt:partition_types";
/// In the one file of a dataset without rows, the names of the keys, as a JSON list.
pub const NAMES_KEY: &str = "colfmt:partition_by";
/// DuckDB up to 1.3 names a null so.
const NULL_WORD: &str = "NULL";

/// The value of [`TYPES_KEY`] for these keys.
pub fn record<'a>(keys: impl Iterator<Item = &'a Field>) -> String {
    let entry = |key: &Field| (key.name().clone(), value_type(key.data_type()).to_string().into());
    serde_json::Value::Object(keys.map(entry).collect()).to_string()
}

/// The types that these files record, united. A key whose records clash is text.
pub fn recorded<'a>(files: impl Iterator<Item = &'a Schema>) -> BTreeMap<String, DataType> {
    let records: BTreeSet<_> = files.filter_map(|file| file.metadata().get(TYPES_KEY)).collect();
    let parse = |record| serde_json::from_str::<BTreeMap<String, String>>(record).ok();
    let mut types = BTreeMap::<String, DataType>::new();
    for (key, name) in records.into_iter().filter_map(|record| parse(record)).flatten() {
        let Ok(new) = name.parse() else { continue };
        let known = types.entry(key).or_insert(Null);
        *known = unite_types(known, &new, "").unwrap_or(Utf8);
    }
    types
}

/// A key, and the distinct values that its folders have.
pub struct PartitionKey {
    /// Its name.
    pub name: String,
    texts: StringArray,
}

impl PartitionKey {
    /// The keys of these files, in the order of first appearance.
    pub fn all<'a>(partitions: impl Iterator<Item = &'a Partition>) -> Vec<Self> {
        let mut keys: Vec<(&str, BTreeSet<&str>)> = Vec::new();
        for (name, text) in partitions.flatten() {
            let position = keys.iter().position(|(known, _)| known == name).unwrap_or(keys.len());
            if position == keys.len() {
                keys.push((name, BTreeSet::new()));
            }
            keys[position].1.extend(text.as_deref());
        }
        let key = |(name, texts): (&str, BTreeSet<&str>)| Self {
            name: name.to_owned(),
            texts: StringArray::from_iter_values(texts),
        };
        keys.into_iter().map(key).collect()
    }

    /// Fails, and shows a value, unless all are of this type.
    pub fn check(&self, data_type: &DataType) -> Result<()> {
        parse(&self.texts, data_type).map(drop).map_err(|error| error.with_column(&self.name))
    }

    /// Its column: of the `likely` type if that holds every value, and otherwise of the type that
    /// every value plainly is.
    pub fn field(&self, likely: Option<&DataType>) -> Field {
        let likely = likely.filter(|likely| self.check(likely).is_ok());
        Field::new(&self.name, likely.cloned().unwrap_or_else(|| self.infer()), true)
    }

    /// Whether this type would drop the padding or the plus sign of a value.
    pub fn loses_spelling_in(&self, data_type: &DataType) -> bool {
        check_plain_numbers(&self.texts, data_type).is_err()
    }

    /// Whether every value is a number, however it is padded.
    pub fn is_numeric(&self) -> bool {
        cast_exact(&self.texts, &NUMERIC_TEXT).is_ok()
    }

    fn infer(&self) -> DataType {
        let types = self.texts.iter().flatten().filter(|text| *text != NULL_WORD).map(plain_type);
        let united = types.reduce(|a, b| unite_types(&a, &b, "").unwrap_or(Utf8));
        united.filter(|united| self.check(united).is_ok()).unwrap_or(Utf8)
    }
}

/// The type that a value looks like. A number must print as it was written, so `007` is text.
fn plain_type(text: &str) -> DataType {
    let shape: String = text.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let after_seconds = ["0000-00-00 00:00:00", "0000-00-00T00:00:00"]
        .iter()
        .find_map(|start| shape.strip_prefix(start));
    if let Some(rest) = after_seconds {
        let offset = rest.trim_start_matches(['.', '0']);
        let is_fine = rest.len() - offset.len() > ".000000".len();
        let unit = if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        return Timestamp(unit, (!offset.is_empty()).then(|| "UTC".into()));
    }
    match text {
        "true" | "false" | "True" | "False" | "TRUE" | "FALSE" => Boolean,
        _ if shape == "0000-00-00" => Date32,
        _ if text.parse::<i64>().is_ok_and(|number| number.to_string() == text) => Int64,
        _ => Utf8,
    }
}

fn parse(texts: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
    if value_type(data_type).is_string() {
        return cast_exact(texts, data_type);
    }
    let texts: StringArray = texts.iter().map(|text| text.filter(|t| *t != NULL_WORD)).collect();
    match data_type {
        Duration(_) => Ok(cast(&cast_exact(&texts, &Int64)?, data_type)?),
        _ => cast_exact(&texts, data_type),
    }
}

/// The value that `partition` has for `field`, as one row.
pub fn value(partition: &Partition, field: &Field) -> Result<ArrayRef> {
    let found = partition.iter().find(|(key, _)| key == field.name());
    match found.and_then(|(_, text)| text.as_deref()) {
        Some(text) => parse(&StringArray::from(vec![text]), field.data_type()),
        None => Ok(new_null_array(field.data_type(), 1)),
    }
    .map_err(|error| error.with_column(field.name()))
}

/// The one value in `row` as text that [`value`] reads back, unless it is null. A timestamp is
/// spelt as Spark, DuckDB and Polars spell it, and in UTC if it has a zone.
pub fn text(row: &dyn Array) -> Result<Option<String>> {
    let row = cast(row, value_type(row.data_type()))?;
    if row.logical_null_count() == 1 {
        return Ok(None);
    }
    let spelt = match row.data_type() {
        Timestamp(unit, Some(_)) => cast(&row, &Timestamp(*unit, Some("+00:00".into())))?,
        Duration(_) => cast(&row, &Int64)?,
        Date64 => cast_exact(&row, &Date32)?,
        _ => row.clone(),
    };
    let options = FormatOptions::new()
        .with_display_error(false)
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
        .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));
    let text = ArrayFormatter::try_new(&spelt, &options)?.value(0).try_to_string()?;
    // What could not be read back is refused now.
    let back = parse(&StringArray::from(vec![&*text]), row.data_type())?;
    if *back != *row && !row.data_type().is_floating() {
        let back = cast(&back, &Utf8)?;
        let back = back.as_string::<i32>().value(0);
        return Err(Error::invalid(format_args!("{text} would be read back as {back}")));
    }
    Ok(Some(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::hive;

    #[test]
    fn a_key_has_a_type_only_if_every_value_plainly_does() {
        let cases: [(&[&str], _); 14] = [
            (&["1", "__HIVE_DEFAULT_PARTITION__", "-20", "NULL"], "Int64"),
            (&["2024-02-29"], "Date32"),
            (&["true", "False"], "Boolean"),
            (&["2026-01-01 08%3A00%3A00", "2026-01-01T08:00:00.25"], "Timestamp(us)"),
            (&["2026-01-01 08:00:00.000000001"], "Timestamp(ns)"),
            (&["2026-01-01 08:00:00+00", "2026-01-01 08:00:00Z"], r#"Timestamp(us, "UTC")"#),
            (&["2026-01-01 08:00:00+00", "2026-01-01 08:00:00"], "Utf8"),
            (&["1", "007"], "Utf8"),
            (&["+1"], "Utf8"),
            (&["9223372036854775808"], "Utf8"),
            (&["2023-02-29"], "Utf8"),
            (&["2024-02-29", "1"], "Utf8"),
            (&["true", "1"], "Utf8"),
            (&["NULL"], "Utf8"),
        ];
        for (values, expected) in cases {
            let files: Vec<_> = values.iter().map(|v| hive::parse(&format!("k={v}/f"))).collect();
            let field = PartitionKey::all(files.iter())[0].field(None);
            assert_eq!(field.data_type(), &expected.parse().unwrap(), "{values:?}");
        }
    }
}
