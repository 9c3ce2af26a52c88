//! Keeps a schema's metadata true when its columns or rows change.
//!
//! Three keys describe the data, and their readers believe them rather than the data:
//!
//! | Key | Says | If it is false |
//! | --- | --- | --- |
//! | Spark's row metadata | the columns and their types | Spark hides columns |
//! | `pandas` | the dtypes, and the rows' labels | pandas raises, or labels other rows |
//! | `geo` | each geometry column's CRS, types and box | shapes are misplaced or skipped |
//!
//! What still holds is kept, and a key that needs no change keeps its very text. Other keys are
//! passed on as they are.

mod geo;
mod geo_columns;
mod geo_fields;
mod hidden;
mod pandas;
mod range_index;
mod spark;
#[cfg(test)]
mod tests;

use arrow_schema::{DataType, Field, Fields, Metadata, Schema, SchemaRef};
use foldhash::HashMap;
pub use geo::check_crs;
pub use geo_columns::{GeoMetadata, GeometryColumn, Lineage, with_geometries_seen, with_lineage};
pub use geo_fields::{geoarrow_fields, is_geoarrow, with_geo_key};
pub use hidden::without_values_of;
pub use range_index::{Labeller, RangeIndex, is_unnamed_index};
use serde_json::Value;

use crate::Result;

/// What has happened to the rows that the metadata was written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowChange {
    /// They are the same rows, in another order.
    Reordered,
    /// They are some of those rows, in any order.
    Subset,
    /// There are other rows among them, or other values.
    Added,
}

/// Whether `metadata` has any of the keys that describe the data.
pub fn describes_data(metadata: &Metadata) -> bool {
    [spark::KEY, pandas::KEY, geo::KEY].iter().any(|key| metadata.contains_key(key.name))
}

/// The schema of `fields`, which are some of the columns of `before`, perhaps cast, and new ones.
/// With the fields of `before` itself, it fixes what another program's projection left behind.
pub fn with_fields(before: &Schema, fields: impl Into<Fields>) -> Schema {
    let fields = fields.into();
    let mut metadata = before.metadata().clone();
    if describes_data(&metadata) {
        if fields != *before.fields() {
            drop_unreadable(&mut metadata);
        }
        let old = by_name(before.fields());
        let new = by_name(&fields);
        spark::KEY.edit(&mut metadata, |spark| spark::fit(spark, &fields));
        pandas::KEY.edit(&mut metadata, |pandas| pandas::fit(pandas, &old, &new));
        geo::KEY.edit(&mut metadata, |geo| geo::fit(geo, &old, &new));
    }
    Schema::new_with_metadata(fields, metadata)
}

/// The schema of `fields`, which are those of `before` in their order, some under other names.
pub fn with_names(before: &Schema, fields: impl Into<Fields>) -> Schema {
    let fields = fields.into();
    let mut metadata = before.metadata().clone();
    let pairs = before.fields().iter().zip(&fields).filter(|(old, new)| old.name() != new.name());
    let names: NewNames = pairs.map(|(old, new)| (&**old.name(), &**new.name())).collect();
    if !names.is_empty() {
        drop_unreadable(&mut metadata);
        spark::KEY.edit(&mut metadata, |spark| spark::rename(spark, &names));
        pandas::KEY.edit(&mut metadata, |pandas| pandas::rename(pandas, &names));
        geo::KEY.edit(&mut metadata, |geo| geo::rename(geo, &names));
    }
    Schema::new_with_metadata(fields, metadata)
}

/// `schema` after a `change` to its rows. To keep a named range index, use a [`Labeller`] first.
pub fn with_rows(schema: &Schema, change: RowChange) -> Schema {
    let mut metadata = schema.metadata().clone();
    drop_unreadable(&mut metadata);
    pandas::KEY.edit(&mut metadata, pandas::drop_range_index);
    geo::KEY.edit(&mut metadata, |geo| geo::change_rows(geo, change));
    Schema::new_with_metadata(schema.fields().clone(), metadata)
}

/// `schema` for parts that come one by one, of which it describes only the first. A range index
/// stays, because it may be that of all parts, and is known by its length to be false if not.
pub fn with_unseen_parts(schema: &Schema) -> Schema {
    let mut metadata = schema.metadata().clone();
    geo::KEY.edit(&mut metadata, |geo| geo::change_rows(geo, RowChange::Added));
    Schema::new_with_metadata(schema.fields().clone(), metadata)
}

/// `schema` for a Parquet file. Each categorical column comes with the number of its categories, or
/// with `None` unless one dictionary serves all row groups of all files.
pub fn with_category_counts(schema: &Schema, counts: &[(&str, Option<usize>)]) -> Schema {
    let mut metadata = schema.metadata().clone();
    let fields = by_name(schema.fields());
    pandas::KEY.edit(&mut metadata, |pandas| pandas::count_categories(pandas, counts, &fields));
    Schema::new_with_metadata(schema.fields().clone(), metadata)
}

/// The schema of the rows of all `files`, each given with its name, whose columns unite as
/// `fields`. Other keys are the first file's. It is an error if a column's CRS differs.
pub fn merge(files: &[(String, SchemaRef)], fields: impl Into<Fields>) -> Result<Schema> {
    let fields = fields.into();
    let mut metadata = match files {
        [] => return Ok(Schema::new(fields)),
        [(_, only)] => return Ok(with_fields(only, fields)),
        [(_, first), ..] => first.metadata().clone(),
    };
    drop_unreadable(&mut metadata);
    let united = by_name(&fields);
    spark::KEY.edit(&mut metadata, |spark| spark::fit(spark, &fields));
    pandas::KEY.replace(&mut metadata, pandas::merge(files, &united));
    geo::KEY.replace(&mut metadata, geo::merge(files, &united)?);
    Ok(Schema::new_with_metadata(fields, metadata))
}

type FieldsByName<'a> = HashMap<&'a str, &'a Field>;
/// By the old name.
type NewNames<'a> = HashMap<&'a str, &'a str>;

fn by_name(fields: &Fields) -> FieldsByName<'_> {
    fields.iter().rev().map(|field| (field.name().as_str(), field.as_ref())).collect()
}

/// Whether two types differ at most in their layout.
fn have_same_values(a: &DataType, b: &DataType) -> bool {
    match (a, b) {
        (DataType::Dictionary(_, a), DataType::Dictionary(_, b)) => have_same_values(a, b),
        _ => a == b || (a.is_string() && b.is_string()) || (a.is_binary() && b.is_binary()),
    }
}

/// A key whose value is a JSON object.
struct JsonKey {
    name: &'static str,
    /// The member without which the value is something else that goes by the same name.
    required: &'static str,
}

impl JsonKey {
    fn read(&self, metadata: &Metadata) -> Option<Value> {
        let document: Value = serde_json::from_str(metadata.get(self.name)?).ok()?;
        document.get(self.required).is_some().then_some(document)
    }

    /// Applies `change`, which returns `None` if nothing of the value is left.
    fn edit(&self, metadata: &mut Metadata, change: impl FnOnce(&mut Value) -> Option<()>) {
        if let Some(mut document) = self.read(metadata) {
            let kept = change(&mut document);
            self.replace(metadata, kept.map(|()| document));
        }
    }

    fn replace(&self, metadata: &mut Metadata, document: Option<Value>) {
        if self.read(metadata) != document {
            match document {
                Some(document) => metadata.insert(self.name, document.to_string()),
                None => metadata.remove(self.name),
            };
        }
    }
}

/// Python writes and reads NaN, which is not JSON. Such a value cannot be corrected.
fn drop_unreadable(metadata: &mut Metadata) {
    for key in [spark::KEY, pandas::KEY, geo::KEY] {
        let is_unreadable = |text: &String| {
            text.contains(&format!("\"{}\"", key.required))
                && serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
        };
        if metadata.get(key.name).is_some_and(is_unreadable) {
            metadata.remove(key.name);
        }
    }
}
