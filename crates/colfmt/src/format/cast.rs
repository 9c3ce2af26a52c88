//! Casts for the types that a user states, among them to the text that CSV has for any value.

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::{DataType, Field};
use colfmt_common::cast::cast_exact;
use colfmt_text::{Cell, Cells, push_text};

use crate::{Error, Result};

pub fn cast_with_text(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    match to {
        DataType::FixedSizeBinary(16) if array.data_type().is_string() => parse_uuids(array, to),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => print(array, to),
        _ if to.is_string() => print(array, to),
        _ => cast_exact(array, to),
    }
}

/// Values become the text that CSV has for them, except that bytes stay as they are in bytes.
fn print(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let field = Field::new("", array.data_type().clone(), true);
    let cells = Cells::new(&field, array)?;
    let mut text = Vec::new();
    // Offsets that are too large are then an error of the cast.
    let mut values = LargeBinaryBuilder::new();
    for row in 0..array.len() {
        match cells.get(row) {
            Cell::Null => values.append_null(),
            Cell::Bytes(bytes) if !to.is_string() => values.append_value(bytes),
            other => {
                text.clear();
                push_text(other, &mut text);
                values.append_value(&text);
            }
        }
    }
    cast_exact(&values.finish(), to)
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
