//! JSON Lines files into batches.

mod decode;
mod fields;
mod given;
mod records;
mod tape;

use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, NullArray, RecordBatch};
use arrow_json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, Tape, TapeElement};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::given::add_given;
use colfmt_common::sync::lock;
use colfmt_common::{Error, Result};
pub use decode::decode_cells;
pub use given::marks_of_cells;

use self::decode::{DecodeError, LeafFormats};
use self::fields::{FieldCount, Members, RecordContext, SchemaParts};
use self::records::{Chunk, Records};
use super::column::conversion_error;
use super::file::TextFile;
use super::options::TextOptions;
use super::pass::{BATCH_BYTES, BATCH_ROWS, FirstPass, OpenFile, rows_in_a_batch};
use super::place::Place;
use super::types::{fixed_size_of_all, unnamed, widest_item};

/// An item of a few bytes takes room in every field of its struct, so a list of wide structs gets
/// less text in a batch: so much, divided by the count of their fields.
const BATCH_BYTES_BY_FIELDS: usize = 64 << 20;

pub fn import(
    files: Vec<TextFile>,
    options: Arc<TextOptions>,
    pass: &mut FirstPass,
) -> Result<(SchemaRef, OpenFile)> {
    let mut columns = Columns::default();
    for file in &files {
        if !pass.begin_file() {
            continue;
        }
        let mut records = Records::open(file, &options)?;
        while let Some(chunk) = records.next(BATCH_ROWS, BATCH_BYTES)?
            && pass.take(chunk.lines.len(), file.name())?
        {
            columns = infer_chunk(columns, &chunk, file.name(), &options)?;
        }
        if pass.file_rows.last() == Some(&0) && !pass.is_cut {
            pass.notes.add(file.name(), "it is empty", []);
        }
    }
    let paths = columns.members.paths();
    if paths.is_empty() {
        let cause = if pass.rows == 0 { "it is empty" } else { "its records are empty" };
        let error = Error::invalid(format_args!("{cause}, so it has no columns"));
        return Err(error.with_file(files[0].name()));
    }
    if !pass.is_cut {
        options.check_types(&paths)?;
    }
    let mut parts = SchemaParts { notes: &mut pass.notes, value_formats: LeafFormats::default() };
    let fields = columns.members.infer_type(&mut parts)?;
    let open = second_pass(files, &fields, parts.value_formats, options);
    Ok((Arc::new(Schema::new(fields)), open))
}

fn second_pass(
    files: Vec<TextFile>,
    fields: &Fields,
    formats: LeafFormats,
    options: Arc<TextOptions>,
) -> OpenFile {
    let record = Field::new_struct("", fields.clone(), false);
    let max_rows = rows_in_a_batch(fixed_size_of_all(fields));
    let max_bytes = (BATCH_BYTES_BY_FIELDS / widest_item(record.data_type())).clamp(1, BATCH_BYTES);
    Box::new(move |file, is_marked| {
        let mut records = Records::open(&files[file], &options)?;
        let name = files[file].name().to_owned();
        let record = record.clone();
        let formats = formats.clone();
        let options = options.clone();
        Ok(Box::new(move |rows_left| {
            let Some(chunk) = records.next(max_rows.min(rows_left), max_bytes)? else {
                return Ok(None);
            };
            let array = decode::decode(&chunk, &record, &formats, &options);
            let array = array.map_err(|failure| placed(failure, &chunk, &name))?;
            let batch = RecordBatch::from(array.as_struct());
            if !is_marked {
                return Ok(Some(batch));
            }
            add_given(&batch, given::marks(&chunk, batch.schema_ref().fields())?).map(Some)
        }))
    })
}

fn placed(failure: DecodeError, chunk: &Chunk, file: &str) -> Error {
    if let ArrowError::ExternalError(_) = failure.error {
        return failure.error.into();
    }
    let (path, cause) = failure.explain();
    let error = conversion_error(&cause).with_file(Place { file, line: chunk.lines[failure.row] });
    if path.is_empty() { error } else { error.with_column(path) }
}

/// What is known of the records so far.
#[derive(Default)]
struct Columns {
    members: Members,
    width: FieldCount,
}

/// Adds a chunk's records to what is known of the columns.
fn infer_chunk(
    columns: Columns,
    chunk: &Chunk,
    file: &str,
    options: &Arc<TextOptions>,
) -> Result<Columns> {
    let columns = Arc::new(Mutex::new(columns));
    let decoder = InferenceDecoder {
        columns: columns.clone(),
        file: file.to_owned(),
        lines: chunk.lines.clone(),
        options: options.clone(),
    };
    decode::run(chunk, 0..chunk.lines.len(), &unnamed(DataType::Null), Arc::new(decoder))
        .map_err(|failure| placed(failure, chunk, file))?;
    Ok(mem::take(&mut *lock(&columns)))
}

/// arrow-json shows its parsed values only to a decoder, so this is one that builds nothing.
#[derive(Clone)]
struct InferenceDecoder {
    columns: Arc<Mutex<Columns>>,
    file: String,
    lines: Vec<u64>,
    options: Arc<TextOptions>,
}

impl fmt::Debug for InferenceDecoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Surveyor").field(&self.file).finish()
    }
}

impl DecoderFactory for InferenceDecoder {
    fn make_default_decoder(
        &self,
        _: &DecoderContext,
        _: &FieldRef,
        _: bool,
    ) -> Result<Option<Box<dyn ArrayDecoder>>, ArrowError> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl ArrayDecoder for InferenceDecoder {
    fn decode(&mut self, tape: &Tape<'_>, records: &[u32]) -> Result<ArrayRef, ArrowError> {
        let Columns { members, width } = &mut *lock(&self.columns);
        for (&start, &line) in records.iter().zip(&self.lines) {
            if let TapeElement::StartObject(end) = tape.get(start) {
                let place = Place { file: &self.file, line };
                members.add(
                    &RecordContext { tape, options: &self.options, place, width },
                    start,
                    end,
                    None,
                )?;
            }
        }
        Ok(Arc::new(NullArray::new(records.len())))
    }
}
