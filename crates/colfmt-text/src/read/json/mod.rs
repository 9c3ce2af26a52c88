//! JSON Lines files into batches.

mod decode;
mod given;
mod record;
mod shape;
mod tape;

use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, NullArray, RecordBatch};
use arrow_json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, Tape, TapeElement};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema};
use colfmt_common::given::add_given;
use colfmt_common::sync::lock;
use colfmt_common::{Error, Result};
pub use decode::decode_cells;
pub use given::marks_of_cells;

use self::decode::{Failure, Spellings};
use self::record::{Chunk, Records};
use self::shape::{Conclusion, Members, Visit, Width};
use super::place::{Notes, Place};
use super::types::{fixed_size_of_all, unnamed, widest_item};
use super::{
    BATCH_BYTES, BATCH_ROWS, Batches, Import, ImportOptions, TextFile, in_turn, rows_in_a_batch,
};

/// An item of a few bytes takes room in every field of its struct, so a list of wide structs gets
/// less text in a batch: so much, divided by the count of their fields.
const BATCH_BYTES_BY_FIELDS: usize = 64 << 20;

pub fn import(files: Vec<TextFile>, options: Arc<ImportOptions>) -> Result<Import> {
    let (mut columns, mut rows, mut notes) = (Columns::default(), 0, Notes::default());
    let mut file_ends = Vec::new();
    for file in &files {
        let (mut records, before) = (Records::open(file, &options)?, rows);
        while let Some(chunk) = records.next(BATCH_ROWS, BATCH_BYTES)? {
            rows += chunk.lines.len() as u64;
            columns = survey(columns, &chunk, &file.name, &options)?;
        }
        if rows == before {
            notes.add(&file.name, "it is empty");
        }
        file_ends.push(rows);
    }
    let paths = columns.members.paths();
    if paths.is_empty() {
        let cause = if rows == 0 { "it is empty" } else { "its records are empty" };
        let error = Error::invalid(format_args!("{cause}, so it has no columns"));
        return Err(error.with_file(&files[0].name));
    }
    options.check_types(&paths)?;
    let mut conclusion = Conclusion { notes, spellings: Spellings::default() };
    let fields = columns.members.conclude(&mut conclusion)?;
    let Conclusion { notes, spellings } = conclusion;
    let batches = batches(files, &fields, spellings, options);
    Ok(Import::new(Arc::new(Schema::new(fields)), file_ends, notes, batches))
}

fn batches(
    files: Vec<TextFile>,
    fields: &Fields,
    spellings: Spellings,
    options: Arc<ImportOptions>,
) -> Batches {
    let record = Field::new_struct("", fields.clone(), false);
    let most_rows = rows_in_a_batch(fixed_size_of_all(fields));
    let most_bytes =
        (BATCH_BYTES_BY_FIELDS / widest_item(record.data_type())).clamp(1, BATCH_BYTES);
    in_turn(files, move |file| {
        let mut records = Records::open(&file, &options)?;
        let (record, spellings, options) = (record.clone(), spellings.clone(), options.clone());
        Ok(move || {
            let Some(chunk) = records.next(most_rows, most_bytes)? else { return Ok(None) };
            let array = decode::decode(&chunk, &record, &spellings, &options);
            let array = array.map_err(|failure| placed(failure, &chunk, &file.name))?;
            let batch = RecordBatch::from(array.as_struct());
            match options.marks_given {
                true => {
                    add_given(&batch, given::marks(&chunk, batch.schema_ref().fields())?).map(Some)
                }
                false => Ok(Some(batch)),
            }
        })
    })
}

fn placed(failure: Failure, chunk: &Chunk, file: &str) -> Error {
    if let ArrowError::ExternalError(_) = failure.error {
        return failure.error.into();
    }
    let (path, cause) = failure.explain();
    let error = Place { file, line: chunk.lines[failure.row] }.error(cause);
    if path.is_empty() { error } else { error.with_column(path) }
}

/// What is known of the records so far.
#[derive(Default)]
struct Columns {
    members: Members,
    width: Width,
}

/// Adds a chunk's records to what is known of the columns.
fn survey(
    columns: Columns,
    chunk: &Chunk,
    file: &str,
    options: &Arc<ImportOptions>,
) -> Result<Columns> {
    let columns = Arc::new(Mutex::new(columns));
    let surveyor = Surveyor {
        columns: columns.clone(),
        file: file.to_owned(),
        lines: chunk.lines.clone(),
        options: options.clone(),
    };
    decode::run(chunk, 0..chunk.lines.len(), &unnamed(DataType::Null), Arc::new(surveyor))
        .map_err(|failure| placed(failure, chunk, file))?;
    Ok(mem::take(&mut *lock(&columns)))
}

/// arrow-json shows its parsed values only to a decoder, so this is one that builds nothing.
#[derive(Clone)]
struct Surveyor {
    columns: Arc<Mutex<Columns>>,
    file: String,
    lines: Vec<u64>,
    options: Arc<ImportOptions>,
}

impl fmt::Debug for Surveyor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Surveyor").field(&self.file).finish()
    }
}

impl DecoderFactory for Surveyor {
    fn make_default_decoder(
        &self,
        _: &DecoderContext,
        _: &FieldRef,
        _: bool,
    ) -> Result<Option<Box<dyn ArrayDecoder>>, ArrowError> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl ArrayDecoder for Surveyor {
    fn decode(&mut self, tape: &Tape<'_>, records: &[u32]) -> Result<ArrayRef, ArrowError> {
        let Columns { members, width } = &mut *lock(&self.columns);
        for (&start, &line) in records.iter().zip(&self.lines) {
            if let TapeElement::StartObject(end) = tape.get(start) {
                let place = Place { file: &self.file, line };
                members.add(
                    &Visit { tape, options: &self.options, place, width },
                    start,
                    end,
                    None,
                )?;
            }
        }
        Ok(Arc::new(NullArray::new(records.len())))
    }
}
