//! The Arrow type of a Variant column.

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Fields};
use colfmt_common::nesting::{item, value_type};

/// The name of the extension type.
pub const EXTENSION_NAME: &str = "arrow.parquet.variant";
/// The field that holds the names of a value's keys.
pub const METADATA: &str = "metadata";
/// The field that holds encoded values.
pub const VALUE: &str = "value";
/// The field that holds shredded values.
pub const TYPED_VALUE: &str = "typed_value";

/// The fields of a Variant that is not shredded.
pub fn storage() -> Fields {
    [METADATA, VALUE].map(|name| Field::new(name, DataType::Binary, false)).to_vec().into()
}

/// Whether these are the fields of a Variant that is not shredded, for where its own is not at hand.
pub fn is_storage(fields: &Fields) -> bool {
    let is_bytes =
        |field: &Field| !field.is_nullable() && value_type(field.data_type()).is_binary();
    fields.iter().map(|field| field.name()).eq([METADATA, VALUE])
        && fields.iter().all(|field| is_bytes(field))
}

/// A Variant field that is not shredded.
pub fn variant_field(name: &str, nullable: bool) -> Field {
    let metadata = [(EXTENSION_TYPE_NAME_KEY, EXTENSION_NAME), (EXTENSION_TYPE_METADATA_KEY, "")];
    Field::new_struct(name, storage(), nullable).with_metadata(metadata)
}

/// Whether the field is declared a Variant, and has the parts of one.
pub fn is_variant(field: &Field) -> bool {
    has_variant_parts(field.data_type()) && field.extension_type_name() == Some(EXTENSION_NAME)
}

/// Whether the type is one in which a Variant can be stored, shredded or not.
pub fn has_variant_parts(data_type: &DataType) -> bool {
    let DataType::Struct(parts) = data_type else { return false };
    let is_binary =
        |name| parts.find(name).map(|(_, part)| value_type(part.data_type()).is_binary());
    parts.len() <= 3
        && is_binary(METADATA) == Some(true)
        && is_binary(VALUE).unwrap_or(parts.find(TYPED_VALUE).is_some())
        && parts.iter().all(|part| [METADATA, VALUE, TYPED_VALUE].contains(&part.name().as_str()))
}

/// Whether the field is a Variant, or has one in its structs, lists or maps.
pub fn has_variant(field: &Field) -> bool {
    match field.data_type() {
        DataType::Struct(fields) => is_variant(field) || fields.iter().any(|it| has_variant(it)),
        other => item(other).is_some_and(|item| has_variant(item)),
    }
}
