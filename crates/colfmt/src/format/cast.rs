//! Casts for the types that a user states, among them to the text that CSV has for any value.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::{DataType, Field};
use colfmt_common::cast::cast_exact;
use colfmt_common::nesting::value_type;
use colfmt_text::{Cell, Cells, push_text};
use colfmt_variant::{from_scalars, is_storage, json, variant_field};

use crate::{Error, Result};

pub fn cast_with_text(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    match to {
        DataType::FixedSizeBinary(16) if array.data_type().is_string() => parse_uuids(array, to),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => print(array, to),
        _ if to.is_string() => print(array, to),
        DataType::Struct(parts) if is_storage(parts) => parse_variants(array),
        _ => cast_exact(array, to),
    }
}

/// Values become the text that CSV has for them, except that bytes stay as they are in bytes.
fn print(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let field = match array.data_type() {
        DataType::Struct(parts) if is_storage(parts) => variant_field("", true),
        other => Field::new("", other.clone(), true),
    };
    let cells = Cells::new(&field, array)?;
    let mut text = Vec::new();
    // Offsets that are too large are then an error of the cast.
    let mut values = LargeBinaryBuilder::new();
    for row in 0..array.len() {
        match cells.get(row) {
            Cell::Null => values.append_null(),
            Cell::Bytes(bytes) | Cell::Geometry(bytes) if !to.is_string() => {
                values.append_value(bytes)
            }
            other => {
                text.clear();
                push_text(other, &mut text);
                values.append_value(&text);
            }
        }
    }
    cast_exact(&values.finish(), to)
}

/// Text, lists and maps are read as the JSON that CSV has for them.
fn parse_variants(array: &dyn Array) -> Result<ArrayRef> {
    let own = value_type(array.data_type());
    Ok(Arc::new(match own.is_string() || own.is_nested() {
        true => json::from_json(print(array, &DataType::Utf8View)?.as_string_view())?,
        false => from_scalars(array)?,
    }))
}

fn parse_uuids(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let parse = |text: &str| {
        let id = uuid::Uuid::try_parse(text);
        id.map(uuid::Uuid::into_bytes).map_err(|_| Error::invalid(format!("{text:?} is no UUID")))
    };
    let texts = cast_exact(array, &DataType::Utf8View)?;
    let ids = texts.as_string_view().iter().map(|text| text.map(parse).transpose());
    cast_exact(&ids.collect::<Result<BinaryArray>>()?, to)
}
