//! The `pandas` key, as pyarrow's `pandas_compat.py` reads it.
//!
//! ```text
//! index_columns    each level of the rows' labels: a column's name, or a range that is not stored
//! columns          for each column: its field_name, its label (name) and its dtype (numpy_type)
//! column_indexes   each level of the columns' labels, which are parsed from their names
//! ```
//!
//! A column needs no entry, unless it is an index.

use arrow_schema::{DataType, Field, Metadata, SchemaRef, TimeUnit};
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FieldsByName, JsonKey, NewNames, by_name, have_same_values};
use crate::nesting::value_type;

pub(super) const KEY: JsonKey = JsonKey { name: "pandas", required: "columns" };

/// The levels of the rows' labels. It is far quicker than reading all of the key.
pub(super) fn index_levels(metadata: &Metadata) -> Option<Vec<Value>> {
    #[derive(Deserialize)]
    struct Index {
        index_columns: Vec<Value>,
    }
    Some(serde_json::from_str::<Index>(metadata.get(KEY.name)?).ok()?.index_columns)
}

pub(super) fn drop_range_index(pandas: &mut Value) -> Option<()> {
    list(pandas, "index_columns")?.retain(Value::is_string);
    Some(())
}

/// Makes the new column `field` the index called `name`, in place of a range.
pub(super) fn set_index(pandas: &mut Value, name: &str, field: &Field) -> Option<()> {
    *list(pandas, "index_columns")? = vec![field.name().as_str().into()];
    let mut entry = json!({"name": name, "field_name": field.name()});
    describe(&mut entry, field.data_type());
    list(pandas, "columns")?.push(entry);
    Some(())
}

pub(super) fn fit(pandas: &mut Value, old: &FieldsByName, new: &FieldsByName) -> Option<()> {
    list(pandas, "columns")?.retain_mut(|entry| fit_entry(entry, old, new));
    let described = described_columns(pandas)?;
    let is_kept = |level: &Value| level.as_str().is_none_or(|name| described.contains(name));
    list(pandas, "index_columns")?.retain(is_kept);
    if new.keys().any(|&name| !described.contains(name)) {
        use_names_as_labels(pandas);
    }
    Some(())
}

pub(super) fn rename(pandas: &mut Value, names: &NewNames) -> Option<()> {
    let mut renamed_levels = 0;
    for level in list(pandas, "index_columns")? {
        if let Some(&new) = level.as_str().and_then(|name| names.get(name)) {
            *level = new.into();
            renamed_levels += 1;
        }
    }
    for entry in list(pandas, "columns")? {
        if let Some(&new) = field_name(entry).and_then(|name| names.get(name)) {
            entry["name"] = new.into();
            entry["field_name"] = new.into();
        }
    }
    if renamed_levels < names.len() {
        use_names_as_labels(pandas);
    }
    Some(())
}

/// fastparquet looks up all keys of a `categorical` in the last dictionary that it reads. Where that
/// would be wrong, the entry names the type of the values, and only `num_categories` tells the rest.
/// Other readers go by the Arrow schema.
pub(super) fn count_categories(
    pandas: &mut Value,
    counts: &[(&str, Option<usize>)],
    fields: &FieldsByName,
) -> Option<()> {
    let counts: HashMap<_, _> = counts.iter().copied().collect();
    for entry in list(pandas, "columns")? {
        let Some(name) = field_name(entry) else { continue };
        let Some((&count, field)) = counts.get(name).zip(fields.get(name)) else { continue };
        if entry["pandas_type"] != "categorical" {
            continue;
        }
        let stated = entry["metadata"]["num_categories"].as_u64().unwrap_or(0) as usize;
        let mut details = entry["metadata"].as_object().cloned().unwrap_or_default();
        details.insert("num_categories".into(), stated.max(count.unwrap_or(0)).into());
        let values = value_type(field.data_type());
        // It also drops the zone of categories that are times.
        if count.is_none() || matches!(values, DataType::Timestamp(_, Some(_))) {
            describe(entry, values);
            // NumPy's integers and booleans could not hold a null.
            if !values.is_temporal() {
                entry["numpy_type"] = "object".into();
            }
            details.extend(entry["metadata"].as_object().cloned().unwrap_or_default());
        }
        entry["metadata"] = details.into();
    }
    Some(())
}

/// A column is an index if it is one in every file, and has a nullable dtype if it has in any.
pub(super) fn merge(files: &[(String, SchemaRef)], united: &FieldsByName) -> Option<Value> {
    let mut merged = files.iter().find_map(|(_, schema)| KEY.read(schema.metadata()))?;
    let mut levels = list(&mut merged, "index_columns")?.clone();
    levels.retain(Value::is_string);
    let mut entries: Vec<Value> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::default();
    let mut previous = None;
    for (_, schema) in files {
        let own_levels = index_levels(schema.metadata());
        levels.retain(|level| match &own_levels {
            Some(own) => own.contains(level),
            None => level.as_str().is_some_and(|name| schema.index_of(name).is_ok()),
        });
        // Most files differ only in their range, which comes before the columns.
        let text = schema.metadata().get(KEY.name);
        let columns = (schema.fields(), text.and_then(|text| text.split_once("\"columns\"")));
        let columns = Some((columns.0, columns.1.map(|(_, rest)| rest)));
        if std::mem::replace(&mut previous, columns) == columns {
            continue;
        }
        let Some(mut own) = KEY.read(schema.metadata()) else { continue };
        if own["column_indexes"] != merged["column_indexes"] {
            use_names_as_labels(&mut merged);
        }
        let stored = by_name(schema.fields());
        for mut entry in list(&mut own, "columns")?.drain(..) {
            if !fit_entry(&mut entry, &stored, united) {
                continue;
            }
            match *positions.entry(field_name(&entry)?.to_owned()).or_insert(entries.len()) {
                position if position == entries.len() => entries.push(entry),
                position if is_nullable_dtype(&entry) => entries[position] = entry,
                _ => {}
            }
        }
    }
    // An index that is now a plain column may have no name, or that of another column.
    let is_spare = |name: &str| name.starts_with("__index_level_");
    for entry in entries.iter_mut().filter(|entry| field_name(entry).is_some_and(is_spare)) {
        if entry["field_name"].is_string() && !levels.contains(&entry["field_name"]) {
            entry["name"] = entry["field_name"].clone();
            use_names_as_labels(&mut merged);
        }
    }
    *list(&mut merged, "index_columns")? = levels;
    *list(&mut merged, "columns")? = entries;
    fit(&mut merged, united, united).map(|()| merged)
}

fn list<'a>(pandas: &'a mut Value, member: &str) -> Option<&'a mut Vec<Value>> {
    pandas.get_mut(member)?.as_array_mut()
}

/// Before pyarrow 0.8 an entry had only a `name`.
fn field_name(entry: &Value) -> Option<&str> {
    entry["field_name"].as_str().or(entry["name"].as_str())
}

fn described_columns(pandas: &Value) -> Option<HashSet<String>> {
    Some(pandas["columns"].as_array()?.iter().filter_map(field_name).map(String::from).collect())
}

/// Whether the entry's column is still there.
fn fit_entry(entry: &mut Value, old: &FieldsByName, new: &FieldsByName) -> bool {
    let Some(field) = field_name(entry).and_then(|name| new.get(name)) else { return false };
    let before = old.get(field.name().as_str());
    if !before.is_some_and(|before| have_same_values(before.data_type(), field.data_type())) {
        describe(entry, field.data_type());
    }
    true
}

/// pandas would raise on a new name where the labels were numbers, dates or tuples.
fn use_names_as_labels(pandas: &mut Value) {
    let is_text = |level: &Value| {
        matches!(level["pandas_type"].as_str(), Some("unicode" | "string" | "mixed-integer"))
    };
    if let Some(levels) = list(pandas, "column_indexes")
        && !matches!(&levels[..], [only] if is_text(only))
    {
        levels.clear();
    }
}

/// Whether it is a dtype such as `Int64`, which holds nulls without becoming `float64`.
fn is_nullable_dtype(entry: &Value) -> bool {
    entry["numpy_type"].as_str().is_some_and(|dtype| {
        ["Int", "UInt", "Float", "boolean"].iter().any(|start| dtype.starts_with(start))
            || dtype.ends_with("[pyarrow]")
    })
}

/// Gives `entry` the dtype for `data_type`, and a nullable one if it had such.
fn describe(entry: &mut Value, data_type: &DataType) {
    use DataType::*;
    let is_nullable = is_nullable_dtype(entry);
    let in_unit = |dtype: &str, unit: &TimeUnit| match unit {
        TimeUnit::Second => format!("{dtype}[s]"),
        TimeUnit::Millisecond => format!("{dtype}[ms]"),
        TimeUnit::Microsecond => format!("{dtype}[us]"),
        TimeUnit::Nanosecond => format!("{dtype}[ns]"),
    };
    let number = data_type.to_string().to_lowercase();
    let (pandas_type, numpy_type) = match data_type {
        Boolean => ("bool", if is_nullable { "boolean" } else { "bool" }.to_owned()),
        Float16 => (&*number, number.clone()),
        // Arrow's names are those of the nullable dtypes.
        _ if data_type.is_integer() || data_type.is_floating() => {
            (&*number, if is_nullable { data_type.to_string() } else { number.clone() })
        }
        Timestamp(unit, None) => ("datetime", in_unit("datetime64", unit)),
        Timestamp(unit, Some(_)) => ("datetimetz", in_unit("datetime64", unit)),
        Duration(unit) => ("object", in_unit("timedelta64", unit)),
        Date32 | Date64 => ("date", "object".to_owned()),
        _ if data_type.is_string() => ("unicode", "object".to_owned()),
        _ if data_type.is_binary() => ("bytes", "object".to_owned()),
        _ => ("object", "object".to_owned()),
    };
    entry["pandas_type"] = pandas_type.into();
    entry["numpy_type"] = numpy_type.into();
    entry["metadata"] = match data_type {
        Timestamp(_, Some(zone)) => json!({"timezone": &**zone}),
        _ => Value::Null,
    };
}
