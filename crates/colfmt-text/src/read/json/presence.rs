//! Which keys each object has, since Arrow's arrays show an absent key as a null.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use arrow_json::reader::{Tape, TapeElement};
use arrow_schema::{DataType, Field, Fields};
use colfmt_common::Result;
use colfmt_common::presence::{mark, shape};

use super::decode::{self, Visitor};
use super::records::Chunk;
use super::tape;

/// The marks of `fields`, for a chunk of objects or nulls that has been decoded as such.
pub fn marks(chunk: &Chunk, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let field = Field::new_struct("", shape(fields), true);
    let record = DataType::Struct(fields.clone());
    let marker = Visitor::new(move |tape, records| {
        let records: Vec<_> = records.iter().copied().map(Some).collect();
        Ok(marks_at(tape, &records, &record)?)
    });
    let marked = decode::run(chunk, 0..chunk.lines.len(), &field, Arc::new(marker));
    Ok(marked.map_err(|failure| failure.error)?.as_struct().columns().to_vec())
}

/// [`marks`] for CSV fields that hold JSON.
pub fn marks_of_cells(cells: &[Option<&str>], fields: &Fields) -> Result<Vec<ArrayRef>> {
    let mut chunk = Chunk::default();
    cells.iter().for_each(|cell| chunk.push(cell.unwrap_or("null"), 0));
    marks(&chunk, fields)
}

/// The marks of a field whose values are at these `positions`, in the rows that have it.
fn marks_at(tape: &Tape, positions: &[Option<u32>], data_type: &DataType) -> Result<ArrayRef> {
    let present: BooleanBuffer = positions.iter().map(Option::is_some).collect();
    let DataType::Struct(fields) = data_type else { return mark(data_type, present, Vec::new()) };
    let numbers: HashMap<_, usize> = fields.iter().map(|it| it.name().as_str()).zip(0..).collect();
    let mut members = vec![vec![None; positions.len()]; fields.len()];
    for (row, &position) in positions.iter().enumerate() {
        if let Some(start) = position
            && let TapeElement::StartObject(end) = tape.get(start)
        {
            let known = tape::members(tape, start, end)
                .filter_map(|(key, at)| Some((numbers.get(key)?, at)));
            known.for_each(|(&number, at)| members[number][row] = Some(at));
        }
    }
    let inner =
        fields.iter().zip(members).map(|(field, at)| marks_at(tape, &at, field.data_type()));
    mark(data_type, present, inner.collect::<Result<_>>()?)
}
