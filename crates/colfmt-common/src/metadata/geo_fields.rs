//! Says in the `geo` key what only GeoArrow's extension types say, and the reverse.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use serde_json::{Value, json};

use super::geo::{DEFAULT_CRS, Entry, KEY};
use super::geo_columns::GeoMetadata;
use crate::geometry::GeometryEncoding;
use crate::nesting::{item, value_type};

/// Whether `field` has one of GeoArrow's extension types.
pub fn is_geoarrow(field: &Field) -> bool {
    field.extension_type_name().is_some_and(|name| name.starts_with("geoarrow."))
}

/// The fields of `schema`, for a format that has no place for its `geo` key.
pub fn geoarrow_fields(schema: &Schema) -> Fields {
    let geo = GeoMetadata::of(schema.metadata());
    let described = |field: &FieldRef| {
        geo.column(Some(field.name()), field)?;
        Some(with_extension(field, geo.entry(field.name())?))
    };
    schema.fields().iter().map(|field| described(field).unwrap_or_else(|| field.clone())).collect()
}

/// `field` with the extension type that agrees with its `entry` in the key.
pub(super) fn with_extension(field: &Field, entry: &Entry) -> FieldRef {
    let mut own = extension_metadata(field);
    own.entry("crs").or_insert(entry.get("crs").cloned().unwrap_or(DEFAULT_CRS.into()));
    for member in ["edges", "epoch"] {
        if let Some(value) = entry.get(member).filter(|&value| value != "planar") {
            own.entry(member).or_insert(value.clone());
        }
    }
    own.retain(|_, value| !value.is_null());
    let encoding = entry.get("encoding").and_then(Value::as_str).unwrap_or_default().to_lowercase();
    let mut field = field.clone();
    field.metadata_mut().insert(EXTENSION_TYPE_NAME_KEY, format!("geoarrow.{encoding}"));
    field.metadata_mut().insert(EXTENSION_TYPE_METADATA_KEY, Value::from(own).to_string());
    Arc::new(field)
}

/// `schema` with a `geo` key for its GeoArrow columns, if it has none. GeoPandas needs one.
pub fn with_geo_key(schema: SchemaRef) -> SchemaRef {
    let described = |field: &FieldRef| Some((field.name().clone(), Value::from(entry_of(field)?)));
    let columns: Vec<_> = schema.fields().iter().filter_map(described).collect();
    let Some((primary, _)) = columns.first().filter(|_| !schema.metadata().contains_key(KEY.name))
    else {
        return schema;
    };
    let mut geo = json!({"version": "1.1.0", "primary_column": primary});
    geo["columns"] = Value::from_iter(columns);
    let mut metadata = schema.metadata().clone();
    metadata.insert(KEY.name, geo.to_string());
    Arc::new(Schema::new_with_metadata(schema.fields().clone(), metadata))
}

/// `None` unless GeoParquet 1.1 can say all that the extension type does.
fn entry_of(field: &Field) -> Option<Entry> {
    let encoding = match GeoMetadata::parse(None).column(None, field)?.encoding {
        GeometryEncoding::Wkb => "WKB".to_owned(),
        GeometryEncoding::Native(kind) => {
            has_separate_axes(field.data_type()).then(|| kind.name().to_lowercase())?
        }
    };
    let mut entry = extension_metadata(field);
    entry.retain(|member, _| ["crs", "edges", "epoch"].contains(&member.as_str()));
    if entry.get("edges").is_some_and(|edges| edges != "planar" && edges != "spherical") {
        return None;
    }
    match entry.remove("crs").unwrap_or_default() {
        Value::String(code) if code == DEFAULT_CRS || code == "EPSG:4326" => None,
        // The key takes PROJJSON, which a code cannot be turned into without a database.
        Value::String(text) => {
            entry.insert("crs".to_owned(), Value::Object(serde_json::from_str(&text).ok()?))
        }
        definition => entry.insert("crs".to_owned(), definition),
    };
    entry.insert("encoding".to_owned(), encoding.into());
    entry.insert("geometry_types".to_owned(), json!([]));
    Some(entry)
}

fn has_separate_axes(data_type: &DataType) -> bool {
    match value_type(data_type) {
        DataType::Struct(axes) => axes.find("m").is_none(),
        other => item(other).is_some_and(|item| has_separate_axes(item.data_type())),
    }
}

/// Without the members that are null.
fn extension_metadata(field: &Field) -> Entry {
    let parsed = field.extension_type_metadata().and_then(|text| serde_json::from_str(text).ok());
    let mut members: Entry = parsed.unwrap_or_default();
    members.retain(|_, value| !value.is_null());
    members
}
