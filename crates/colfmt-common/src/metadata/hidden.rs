//! A schema that tells nothing of the values of some columns.

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use serde_json::Value;

use crate::enums::ENUM_KEYS;
use crate::nesting::{item, with_item};

/// `schema` without what its metadata says of the values in the columns at these `positions`:
/// the categories of a Polars `Enum`, and GeoParquet's box and types.
pub fn without_values_of(schema: &Schema, positions: &[usize]) -> Schema {
    let field = |(position, field): (usize, &FieldRef)| match positions.binary_search(&position) {
        Ok(_) => without_categories(field),
        Err(_) => field.clone(),
    };
    let fields: Fields = schema.fields().iter().enumerate().map(field).collect();
    let mut metadata = schema.metadata().clone();
    if let Some(mut geo) = metadata.get("geo").and_then(|it| serde_json::from_str::<Value>(it).ok())
    {
        for &position in positions {
            let entry = geo.get_mut("columns").and_then(|all| all.get_mut(fields[position].name()));
            if let Some(Value::Object(entry)) = entry {
                entry.remove("bbox");
                entry.insert("geometry_types".to_owned(), Value::Array(Vec::new()));
            }
        }
        metadata.insert("geo", geo.to_string());
    }
    Schema::new_with_metadata(fields, metadata)
}

fn without_categories(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(without_categories).collect())
        }
        list if let Some(item) = item(list) => with_item(list, without_categories(item)),
        other => other.clone(),
    };
    let mut metadata = field.metadata().clone();
    ENUM_KEYS.iter().for_each(|key| drop(metadata.remove(key)));
    Field::clone(field).with_data_type(data_type).with_metadata(metadata).into()
}
