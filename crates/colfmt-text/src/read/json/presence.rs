//! Which keys each object has, since Arrow's arrays show an absent key as a null.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Fields};
use colfmt_common::presence::{mark, marks_of_file};
use colfmt_common::{Error, Result};
use colfmt_variant::is_storage;

use super::decode::{Decoder, LeafFormats, parse_cells};
use super::tape::ABSENT;
use crate::read::options::TextOptions;

impl Decoder<'_> {
    /// The marks of `fields`, for objects or nulls that have been decoded as such.
    pub fn marks(&self, fields: &Fields, positions: &[u32]) -> Result<Vec<ArrayRef>> {
        // A Variant is one value, which replaces another whole.
        if is_storage(fields) {
            return marks_of_file(fields, fields, positions.len());
        }
        let members = self.members(fields, positions).map_err(|it| Error::invalid(it.cause))?;
        let marks = fields.iter().zip(members).map(|(field, positions)| {
            let inner = match field.data_type() {
                DataType::Struct(fields) => self.marks(fields, &positions)?,
                _ => Vec::new(),
            };
            mark(field.data_type(), positions.iter().map(|&at| at != ABSENT).collect(), inner)
        });
        marks.collect()
    }
}

/// [`Decoder::marks`] for CSV fields that hold JSON.
pub fn marks_of_cells(
    cells: &[Option<&str>],
    fields: &Fields,
    options: &TextOptions,
) -> Result<Vec<ArrayRef>> {
    if is_storage(fields) {
        return marks_of_file(fields, fields, cells.len());
    }
    let tape = &parse_cells(cells, options).map_err(|(_, cause)| Error::invalid(cause))?;
    Decoder { tape, value_formats: &LeafFormats::default(), options }.marks(fields, &tape.records)
}
