//! The schema of a new table: for each Arrow type, the Delta type that holds all of its values.

use std::collections::{BTreeSet, HashSet};

use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, Fields, TimeUnit};
use colfmt_common::metadata::is_geoarrow;
use colfmt_common::nesting::{list_item, value_type};
use colfmt_common::{Error, Result};
use serde_json::{Value, json};

use crate::delta::schema::{is_users_key, primitives};

/// The `schemaString` of a table with these `columns`, and the features that it needs.
pub(super) fn schema_string(columns: &Fields) -> Result<(String, Vec<String>)> {
    let mut features = BTreeSet::new();
    let schema = struct_type(columns, &mut features)?;
    Ok((schema.to_string(), features.into_iter().map(String::from).collect()))
}

fn struct_type(fields: &Fields, features: &mut BTreeSet<&str>) -> Result<Value> {
    if fields.is_empty() {
        return Err(Error::unsupported("a Delta Lake table, and each struct in it, needs a field"));
    }
    let mut names = HashSet::new();
    let mut member = |field: &Field| {
        if !names.insert(field.name().to_lowercase()) {
            return Err(Error::invalid("Delta Lake needs names that differ in more than case"));
        }
        let is_geometry = is_geoarrow(field);
        if is_geometry && has_interleaved_axes(field.data_type()) {
            return Err(Error::unsupported(
                "Delta Lake has no type for interleaved coordinates; encode the geometries as WKB",
            ));
        }
        // Other tools would apply an extension type to values whose type has changed. That of a
        // geometry still fits, and has its CRS.
        let is_kept = |key: &str| is_users_key(key) && (is_geometry || !key.starts_with("ARROW:"));
        let metadata = field.metadata().iter().filter(|(key, _)| is_kept(key));
        let metadata = metadata.map(|(key, value)| (key.clone(), Value::from(value.as_str())));
        Ok(json!({
            "name": field.name(),
            "type": delta_type(field, features)?,
            "nullable": field.is_nullable(),
            "metadata": Value::Object(metadata.collect()),
        }))
    };
    let members = fields.iter().map(|it| member(it).map_err(|error| error.with_column(it.name())));
    Ok(json!({"type": "struct", "fields": members.collect::<Result<Vec<_>>>()?}))
}

fn has_interleaved_axes(data_type: &DataType) -> bool {
    matches!(data_type, FixedSizeList(..))
        || list_item(data_type).is_some_and(|item| has_interleaved_axes(item.data_type()))
}

fn delta_type(field: &Field, features: &mut BTreeSet<&str>) -> Result<Value> {
    Ok(match value_type(field.data_type()) {
        Struct(parts) if colfmt_variant::is_variant(field) && parts.len() == 2 => {
            features.insert("variantType");
            "variant".into()
        }
        Struct(fields) => struct_type(fields, features)?,
        Map(entries, _)
            if let Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            json!({
                "type": "map",
                "keyType": delta_type(key, features)?,
                "valueType": delta_type(value, features)?,
                "valueContainsNull": value.is_nullable(),
            })
        }
        list if let Some(item) = list_item(list) => json!({
            "type": "array",
            "elementType": delta_type(item, features)?,
            "containsNull": item.is_nullable(),
        }),
        leaf => {
            features.extend(matches!(leaf, Timestamp(_, None)).then_some("timestampNtz"));
            leaf_name(leaf)?.into()
        }
    })
}

fn leaf_name(leaf: &DataType) -> Result<String> {
    let stored = match leaf {
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => return Ok("decimal(20,0)".to_owned()),
        Float16 => Float32,
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        &(Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale))
            if precision <= 38 && (0..=precision.cast_signed()).contains(&scale) =>
        {
            return Ok(format!("decimal({precision},{scale})"));
        }
        // Few readers know Delta's `void`, and no later row could have a value in it.
        Null => return Err(Error::unsupported("it has only nulls; Delta Lake needs its type")),
        other => other.clone(),
    };
    let named = primitives().into_iter().find(|(_, data_type)| *data_type == stored);
    named.map(|(name, _)| name.to_owned()).ok_or_else(|| {
        Error::unsupported(format_args!("Delta Lake has no type for {leaf}; cast it to another"))
    })
}
