//! JSON Lines files into batches.

mod decode;
mod fields;
mod presence;
mod records;
mod tape;

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::{NullArray, RecordBatch};
use arrow_json::reader::TapeElement;
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef};
use colfmt_common::presence::add_presence;
use colfmt_common::sync::lock;
use colfmt_common::{Error, Result};
pub use decode::decode_cells;
pub use presence::marks_of_cells;

use self::decode::{DecodeError, LeafFormats, Visitor};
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
    let columns = Arc::new(Mutex::new(Columns::default()));
    for file in &files {
        if !pass.begin_file() {
            continue;
        }
        let mut records = Records::open(file, &options)?;
        while let Some(chunk) = records.next(BATCH_ROWS, BATCH_BYTES)?
            && pass.take(chunk.lines.len(), file.name())?
        {
            infer_chunk(columns.clone(), &chunk, file.name(), options.clone())?;
        }
        if pass.file_rows.last() == Some(&0) && !pass.is_cut {
            pass.notes.add(file.name(), "it is empty", []);
        }
    }
    let columns = lock(&columns);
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
            add_presence(&batch, presence::marks(&chunk, batch.schema_ref().fields())?).map(Some)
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

/// Adds a chunk's records to what is known of the `columns`.
fn infer_chunk(
    columns: Arc<Mutex<Columns>>,
    chunk: &Chunk,
    file: &str,
    options: Arc<TextOptions>,
) -> Result<()> {
    let name = file.to_owned();
    let lines = chunk.lines.clone();
    let infer = Visitor::new(move |tape, records| {
        let Columns { members, width } = &mut *lock(&columns);
        for (&start, &line) in records.iter().zip(&lines) {
            if let TapeElement::StartObject(end) = tape.get(start) {
                let place = Place { file: &name, line };
                let record = RecordContext { tape, options: &options, place, width };
                members.add(&record, start, end, None)?;
            }
        }
        Ok(Arc::new(NullArray::new(records.len())))
    });
    let nulls = decode::run(chunk, 0..chunk.lines.len(), &unnamed(DataType::Null), Arc::new(infer));
    nulls.map(drop).map_err(|failure| placed(failure, chunk, file))
}
