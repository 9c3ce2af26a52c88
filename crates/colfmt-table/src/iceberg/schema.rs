//! Iceberg's types as Arrow's, each field with its id, its names in files without ids, and its
//! initial default.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use colfmt_arrow::schema::geoarrow_metadata;
use colfmt_common::{Error, Result};
use serde::Deserialize;
use serde_json::Value as Json;

use super::metadata::{TableMetadata, from_json};
use super::value::from_default;
use crate::data_file::MappedField;

/// A larger `fixed[L]` would make even its nulls too large to allocate.
const MAX_FIXED_BYTES: i32 = 1 << 20;

/// A schema, or a struct within one.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StructType {
    #[serde(default)]
    pub schema_id: i32,
    pub fields: Vec<NestedField>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct NestedField {
    pub id: i32,
    name: String,
    required: bool,
    #[serde(rename = "type")]
    kind: Type,
    initial_default: Option<Json>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "Json")]
enum Type {
    /// Its name is only looked at if the field is read.
    Named(String),
    Struct(Vec<NestedField>),
    List(Box<NestedField>),
    Map(Box<[NestedField; 2]>),
}

impl TryFrom<Json> for Type {
    type Error = serde_json::Error;

    fn try_from(mut json: Json) -> Result<Self, Self::Error> {
        use serde_json::from_value;
        if !json.is_object() {
            return from_value(json).map(Self::Named);
        }
        let kind: String = from_value(json["type"].take())?;
        let mut member = |name: &str| -> Result<NestedField, Self::Error> {
            Ok(NestedField {
                id: from_value(json[format!("{name}-id")].take())?,
                name: name.to_owned(),
                required: name == "key" || from_value(json[format!("{name}-required")].take())?,
                kind: json[name].take().try_into()?,
                initial_default: None,
            })
        };
        Ok(match kind.as_str() {
            "list" => Self::List(Box::new(member("element")?)),
            "map" => Self::Map(Box::new([member("key")?, member("value")?])),
            "struct" => Self::Struct(from_value(json["fields"].take())?),
            _ => Self::Named(kind),
        })
    }
}

impl NestedField {
    fn children(&self) -> &[NestedField] {
        match &self.kind {
            Type::Named(_) => &[],
            Type::Struct(fields) => fields,
            Type::List(element) => std::slice::from_ref(element),
            Type::Map(pair) => &pair[..],
        }
    }

    pub fn is_decimal(&self) -> bool {
        matches!(&self.kind, Type::Named(name) if name.starts_with("decimal"))
    }
}

/// The primitive field with this `id`, among `fields` or within their structs.
pub(super) fn find_primitive(fields: &[NestedField], id: i32) -> Option<&NestedField> {
    fields.iter().find_map(|field| match &field.kind {
        Type::Named(_) => (field.id == id).then_some(field),
        Type::Struct(fields) => find_primitive(fields, id),
        _ => None,
    })
}

/// `fields`, with only the primitive ones that have these `ids`, and the structs around them. All
/// allow nulls, since a file may be from before they were added or after they were dropped.
pub(super) fn project(fields: &[NestedField], ids: &[i32]) -> Vec<NestedField> {
    let narrowed = |field: &NestedField| {
        let kind = match &field.kind {
            Type::Named(_) if ids.contains(&field.id) => field.kind.clone(),
            Type::Struct(fields) => {
                Type::Struct(Some(project(fields, ids)).filter(|it| !it.is_empty())?)
            }
            _ => return None,
        };
        Some(NestedField { kind, required: false, ..field.clone() })
    };
    fields.iter().filter_map(narrowed).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct NameMapping {
    field_id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<NameMapping>>,
}

pub(super) struct SchemaMapper {
    /// By field id, its names in files that have no ids.
    names: HashMap<i32, Vec<String>>,
}

impl SchemaMapper {
    pub fn new(metadata: &TableMetadata) -> Result<Self> {
        let mut names = HashMap::<_, Vec<_>>::new();
        if let Some(json) = metadata.property("schema.name-mapping.default") {
            let mut pending: Vec<NameMapping> = from_json("the name mapping", json.as_bytes())?;
            while let Some(mapping) = pending.pop() {
                names.extend(mapping.field_id.map(|id| (id, mapping.names)));
                pending.extend(mapping.fields.into_iter().flatten());
            }
            return Ok(Self { names });
        }
        // Without a mapping, a name is still clear if only one field has ever had it there.
        let mut owners = HashMap::<_, BTreeSet<i32>>::new();
        let mut pending: Vec<_> =
            metadata.schemas.iter().map(|it| (None, &it.fields[..])).collect();
        while let Some((parent, fields)) = pending.pop() {
            for field in fields {
                owners.entry((parent, &field.name)).or_default().insert(field.id);
                pending.push((Some(field.id), field.children()));
            }
        }
        for ((_, name), ids) in owners.into_iter().filter(|(_, ids)| ids.len() == 1) {
            ids.into_iter().for_each(|id| names.entry(id).or_default().push(name.clone()));
        }
        names.values_mut().for_each(|names| names.sort());
        Ok(Self { names })
    }

    pub fn columns(&self, fields: &[NestedField]) -> Result<Vec<MappedField>> {
        fields
            .iter()
            .map(|it| self.field(it).map_err(|error| error.with_column(&it.name)))
            .collect()
    }

    fn field(&self, source: &NestedField) -> Result<MappedField> {
        let is_variant = matches!(&source.kind, Type::Named(name) if name == "variant");
        let children = match is_variant {
            // Its parts have no ids.
            true => colfmt_variant::storage().iter().map(MappedField::by_name).collect(),
            false => self.columns(source.children())?,
        };
        let members: Fields = children.iter().map(|child| child.field.clone()).collect();
        let field = |data_type| Field::new(&source.name, data_type, !source.required);
        let field = match &source.kind {
            _ if is_variant => colfmt_variant::variant_field(&source.name, !source.required),
            Type::Named(name) => {
                let (data_type, extension) = primitive(name).ok_or_else(|| {
                    Error::unsupported(format_args!("colfmt does not read Iceberg's type {name:?}"))
                })?;
                let keys = [EXTENSION_TYPE_NAME_KEY, EXTENSION_TYPE_METADATA_KEY].map(String::from);
                let metadata = keys.into_iter().zip(extension.into_iter().flatten());
                field(data_type).with_metadata(metadata.collect::<HashMap<_, _>>())
            }
            Type::Struct(_) => field(DataType::Struct(members)),
            Type::List(_) => field(DataType::List(members[0].clone())),
            Type::Map(_) => {
                let entries = Field::new("key_value", DataType::Struct(members), false);
                field(DataType::Map(Arc::new(entries), false))
            }
        };
        // Whatever a file has for an `unknown` field is ignored.
        let id = Some(source.id).filter(|_| !field.data_type().is_null());
        let names = id.and_then(|id| self.names.get(&id)).cloned().unwrap_or_default();
        let mapped = MappedField { field: Arc::new(field), id, names, default: None, children };
        let default = source.initial_default.as_ref().map(|json| {
            from_default(json, &mapped).map_err(|error| error.context("its default is not valid"))
        });
        Ok(MappedField { default: default.transpose()?, ..mapped })
    }
}

/// The Arrow type of a primitive type, and the name and the metadata of any extension type.
fn primitive(name: &str) -> Option<(DataType, Option<[String; 2]>)> {
    use DataType::*;
    use TimeUnit::{Microsecond, Nanosecond};
    let (name, parameters) = match name.split_once(['(', '[']) {
        Some((name, rest)) => (name, rest.trim_end().strip_suffix([')', ']'])?),
        None => (name, ""),
    };
    let parameters: Vec<_> = parameters.split_terminator(',').map(str::trim).collect();
    let geo = |crs: Option<&&str>, edges| {
        let metadata = geoarrow_metadata(crs.copied(), edges);
        Some((Binary, Some(["geoarrow.wkb".into(), metadata])))
    };
    let data_type = match (name.trim(), &parameters[..]) {
        ("unknown", []) => Null,
        ("boolean", []) => Boolean,
        ("int", []) => Int32,
        ("long", []) => Int64,
        ("float", []) => Float32,
        ("double", []) => Float64,
        ("decimal", [precision, scale]) => {
            let precision = precision.parse().ok().filter(|it| (1..=38).contains(it))?;
            Decimal128(
                precision,
                scale.parse().ok().filter(|it| (0..=precision as i8).contains(it))?,
            )
        }
        ("date", []) => Date32,
        ("time", []) => Time64(Microsecond),
        ("timestamp", []) => Timestamp(Microsecond, None),
        ("timestamptz", []) => Timestamp(Microsecond, Some("UTC".into())),
        ("timestamp_ns", []) => Timestamp(Nanosecond, None),
        ("timestamptz_ns", []) => Timestamp(Nanosecond, Some("UTC".into())),
        ("string", []) => Utf8,
        ("binary", []) => Binary,
        ("fixed", [length]) => {
            FixedSizeBinary(length.parse().ok().filter(|it| (1..=MAX_FIXED_BYTES).contains(it))?)
        }
        ("uuid", []) => return Some((FixedSizeBinary(16), Some(["arrow.uuid".into(), "".into()]))),
        ("geometry", [] | [_]) => return geo(parameters.first(), None),
        ("geography", [] | [_]) => return geo(parameters.first(), Some("spherical")),
        ("geography", [crs, edges]) => return geo(Some(crs), Some(edges)),
        _ => return None,
    };
    Some((data_type, None))
}
