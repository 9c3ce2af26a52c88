//! Which keys each object has, since Arrow's arrays show an absent key as a null.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use arrow_json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, Tape, TapeElement};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use colfmt_common::Result;
use colfmt_common::given::{mark, shape};

use super::records::Chunk;
use super::{decode, tape};

/// The marks of `fields`, for a chunk of objects or nulls that has been decoded as such.
pub fn marks(chunk: &Chunk, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let field = Field::new_struct("", shape(fields), true);
    let marked = decode::run(chunk, 0..chunk.lines.len(), &field, Arc::new(Marker(fields.clone())));
    Ok(marked.map_err(|failure| failure.error)?.as_struct().columns().to_vec())
}

/// [`marks`] for CSV fields that hold JSON.
pub fn marks_of_cells(cells: &[Option<&str>], fields: &Fields) -> Result<Vec<ArrayRef>> {
    let mut chunk = Chunk::default();
    cells.iter().for_each(|cell| chunk.push(cell.unwrap_or("null"), 0));
    marks(&chunk, fields)
}

#[derive(Clone, Debug)]
struct Marker(Fields);

impl DecoderFactory for Marker {
    fn make_default_decoder(
        &self,
        _: &DecoderContext,
        _: &FieldRef,
        _: bool,
    ) -> Result<Option<Box<dyn ArrayDecoder>>, ArrowError> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl ArrayDecoder for Marker {
    fn decode(&mut self, tape: &Tape<'_>, records: &[u32]) -> Result<ArrayRef, ArrowError> {
        let records: Vec<_> = records.iter().copied().map(Some).collect();
        Ok(marks_at(tape, &records, &DataType::Struct(self.0.clone()))?)
    }
}

/// The marks of a field whose values are at these `positions`, in the rows that have it.
fn marks_at(tape: &Tape, positions: &[Option<u32>], data_type: &DataType) -> Result<ArrayRef> {
    let give: BooleanBuffer = positions.iter().map(Option::is_some).collect();
    let DataType::Struct(fields) = data_type else { return mark(data_type, give, Vec::new()) };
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
    mark(data_type, give, inner.collect::<Result<_>>()?)
}
