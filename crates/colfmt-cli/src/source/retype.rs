//! `--type` for columns of Parquet and Lance, which can become text or bytes without loss.

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use colfmt::internal::retype;
use colfmt::{Dataset, Error, OpenOptions, Result};

use super::Sequence;
use crate::text::{Cell, Cells, push_text};

pub fn options(options: OpenOptions, types: &[(String, Field)]) -> Result<OpenOptions> {
    let checked = |(path, field): &(String, Field)| match field.data_type() {
        to @ (DataType::Utf8 | DataType::Binary) if field.extension_type_name().is_none() => {
            Ok((path.clone(), to.clone()))
        }
        _ => Err(Error::invalid("--type can make a Parquet or Lance column only string or binary")
            .in_column(path)),
    };
    Ok(retype(options, types.iter().map(checked).collect::<Result<_>>()?, convert))
}

/// The files' statistics and indexes are not of the new types, so a query must see every row.
pub fn sequence(dataset: &Dataset) -> Result<Sequence> {
    let files: Vec<String> = dataset.files().map(String::from).collect();
    Ok(Sequence {
        name: Sequence::name_of(&files),
        files,
        rows: Some(dataset.num_rows()),
        schema: dataset.schema(),
        batches: Box::new(dataset.scan().batches()?.map(|batch| Ok(batch?))),
    })
}

/// Values become the text that CSV has for them, except that bytes stay as they are in bytes.
fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    if !matches!(to, DataType::Utf8 | DataType::Binary) {
        return Ok(cast_with_options(array, to, &exactly)?);
    }
    let field = Field::new("", array.data_type().clone(), true);
    let (cells, mut text) = (Cells::new(&field, array)?, Vec::new());
    // Offsets that are too large are then an error of the cast.
    let mut values = LargeBinaryBuilder::new();
    for row in 0..array.len() {
        match cells.get(row) {
            Cell::Null => values.append_null(),
            Cell::Bytes(bytes) if *to == DataType::Binary => values.append_value(bytes),
            other => {
                text.clear();
                push_text(other, &mut text);
                values.append_value(&text);
            }
        }
    }
    Ok(cast_with_options(&values.finish(), to, &exactly)?)
}
