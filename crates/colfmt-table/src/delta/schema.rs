//! A table's `schemaString` as Arrow fields, with the names and ids that they have in files.
//!
//! ```text
//! {"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": true, "metadata": {}}]}
//! ```

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, Fields, Schema, SchemaRef, TimeUnit};
use colfmt_arrow::schema::FIELD_ID_KEY;
use colfmt_common::unite::widens_to;
use colfmt_common::{Error, Result, ensure};
use colfmt_variant::variant_field;
use serde_json::Value;

use super::actions::Metadata;
use super::protocol::{Protocol, cannot};
use crate::data_file::MappedField;

/// The keys of a field's metadata that bind a writer, with what they make the field.
const RULES: [(&str, &str); 3] = [
    ("delta.invariants", "an invariant on"),
    ("delta.generationExpression", "the generated column"),
    ("delta.identity.start", "the identity column"),
];

/// Delta's types that have no parameters, by their names.
pub(super) fn primitives() -> [(&'static str, DataType); 13] {
    [
        ("string", Utf8),
        ("long", Int64),
        ("integer", Int32),
        ("short", Int16),
        ("byte", Int8),
        ("float", Float32),
        ("double", Float64),
        ("boolean", Boolean),
        ("binary", Binary),
        ("date", Date32),
        ("timestamp", Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        ("timestamp_ntz", Timestamp(TimeUnit::Microsecond, None)),
        ("void", Null),
    ]
}

pub(super) struct TableSchema {
    pub arrow: SchemaRef,
    /// The first of a field's names is its physical one.
    pub columns: Vec<MappedField>,
    /// The same where each field has its id, as a writer needs it.
    pub with_ids: Vec<MappedField>,
    /// The positions of the partition columns, the outermost first.
    pub keys: Vec<usize>,
    /// The first thing that a writer would have to enforce or compute.
    pub rule: Option<String>,
    /// The columns whose values a writer has to compute if it is given none.
    pub defaulted: Vec<String>,
}

impl TableSchema {
    pub fn new(metadata: &Metadata, protocol: &Protocol) -> Result<Self> {
        ensure!(!metadata.schema_string.is_empty(), "this version of the table has no schema");
        let json: Value = serde_json::from_str(&metadata.schema_string)
            .map_err(|cause| Error::corrupt(cause).context("the table's schema"))?;
        let mode = metadata.property("delta.columnMapping.mode");
        let mode = mode.filter(|_| protocol.has_column_mapping()).unwrap_or("none").to_lowercase();
        if !["none", "name", "id"].contains(&&*mode) {
            return Err(cannot("read", format_args!("has the column mapping {mode:?}")));
        }
        let mut parser = Parser { is_mapped: mode != "none", rule: None, defaulted: Vec::new() };
        let with_ids = parser.members(&json)?;
        let mut columns = with_ids.clone();
        if mode != "id" {
            forget_ids(&mut columns);
        }
        let key = |name: &String| {
            let is_named = |it: &MappedField| it.field.name().to_lowercase() == name.to_lowercase();
            let missing = || Error::corrupt("the table is partitioned by it, but lacks it");
            columns.iter().position(is_named).ok_or_else(|| missing().with_column(name))
        };
        let keys = metadata.partition_columns.iter().map(key).collect::<Result<_>>()?;
        let arrow = Arc::new(Schema::new(fields_of(&columns)));
        Ok(Self { arrow, columns, with_ids, keys, rule: parser.rule, defaulted: parser.defaulted })
    }
}

fn forget_ids(fields: &mut [MappedField]) {
    for field in fields {
        field.id = None;
        forget_ids(&mut field.children);
    }
}

fn fields_of(members: &[MappedField]) -> Fields {
    members.iter().map(|member| member.field.clone()).collect()
}

struct Parser {
    is_mapped: bool,
    rule: Option<String>,
    defaulted: Vec<String>,
}

impl Parser {
    fn members(&mut self, json: &Value) -> Result<Vec<MappedField>> {
        let fields = json["fields"].as_array();
        let fields =
            fields.ok_or_else(|| Error::corrupt("a struct in the schema has no fields"))?;
        let member = |json: &Value| {
            let name = json["name"].as_str();
            let name = name.ok_or_else(|| Error::corrupt("a field in the schema has no name"))?;
            self.member(name, json).map_err(|error| error.with_column(name))
        };
        fields.iter().map(member).collect()
    }

    fn member(&mut self, name: &str, json: &Value) -> Result<MappedField> {
        let metadata = &json["metadata"];
        check_type_changes(&metadata["delta.typeChanges"])?;
        if let Some((_, rule)) = RULES.iter().find(|(key, _)| !metadata[key].is_null()) {
            self.rule.get_or_insert_with(|| format!("{rule} {name:?}"));
        }
        self.defaulted.extend(metadata.get("CURRENT_DEFAULT").map(|_| name.to_owned()));
        let mut mapped = self.field(name, &json["type"], &json["nullable"])?;
        let field = Arc::make_mut(&mut mapped.field);
        for (key, value) in metadata.as_object().into_iter().flatten() {
            if let Some(value) = value.as_str().filter(|_| is_users_key(key)) {
                field.metadata_mut().insert(key, value);
            }
        }
        if self.is_mapped {
            let physical = metadata["delta.columnMapping.physicalName"].as_str();
            mapped.id =
                metadata["delta.columnMapping.id"].as_i64().and_then(|id| id.try_into().ok());
            ensure!(physical.is_some() && mapped.id.is_some(), "it has no physical name or no id");
            mapped.names = Vec::from_iter(physical.map(String::from));
        }
        Ok(mapped)
    }

    fn field(&mut self, name: &str, json: &Value, nullable: &Value) -> Result<MappedField> {
        let is_nullable = nullable.as_bool().unwrap_or(true);
        let (data_type, children) = match (json.as_str(), json["type"].as_str()) {
            (Some("variant"), _) => {
                return Ok(MappedField::by_name(&variant_field(name, is_nullable).into()));
            }
            (Some(primitive_name), _) => (primitive(primitive_name)?, Vec::new()),
            (_, Some("struct")) => {
                let members = self.members(json)?;
                (Struct(fields_of(&members)), members)
            }
            (_, Some("array")) => {
                let item = self.field("element", &json["elementType"], &json["containsNull"])?;
                (List(item.field.clone()), vec![item])
            }
            (_, Some("map")) => {
                let key = self.field("key", &json["keyType"], &false.into())?;
                let value = self.field("value", &json["valueType"], &json["valueContainsNull"])?;
                ensure!(!key.field.is_nullable(), "a map's keys are void");
                let pair = vec![key, value];
                (Map(Field::new("key_value", Struct(fields_of(&pair)), false).into(), false), pair)
            }
            // Spark stores a user-defined type, such as a vector, as another.
            (_, Some("udt")) => return self.field(name, &json["sqlType"], nullable),
            (_, other) => return Err(unknown_type(other.unwrap_or_default())),
        };
        let is_nullable = is_nullable || data_type.is_null();
        let field = Arc::new(Field::new(name, data_type, is_nullable));
        Ok(MappedField { field, id: None, names: vec![name.to_owned()], default: None, children })
    }
}

/// Whether this key of a field's metadata still means the same in another table.
pub(super) fn is_users_key(key: &str) -> bool {
    !key.starts_with("delta.") && ![FIELD_ID_KEY, "CURRENT_DEFAULT"].contains(&key)
}

fn primitive(name: &str) -> Result<DataType> {
    let decimal = || {
        let (precision, scale) =
            name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let precision = precision.trim().parse().ok().filter(|it| (1..=38).contains(it))?;
        let scale: u8 = scale.trim().parse().ok().filter(|&scale| scale <= precision)?;
        Some(Decimal128(precision, scale.cast_signed()))
    };
    let named = primitives().into_iter().find(|(known, _)| *known == name);
    named.map(|(_, data_type)| data_type).or_else(decimal).ok_or_else(|| unknown_type(name))
}

fn unknown_type(name: &str) -> Error {
    cannot("read", format_args!("has the type {name:?}"))
}

fn check_type_changes(changes: &Value) -> Result<()> {
    for change in changes.as_array().into_iter().flatten() {
        let [old, new] = ["fromType", "toType"].map(|key| change[key].as_str().unwrap_or_default());
        match (primitive(old)?, primitive(new)?) {
            (Date32, Timestamp(_, None)) => {}
            (narrow, wide) if widens_to(&narrow, &wide) => {}
            _ => return Err(cannot("read", format_args!("has changed a {old} to a {new}"))),
        }
    }
    Ok(())
}
