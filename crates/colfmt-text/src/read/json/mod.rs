//! JSON Lines files into batches.

mod chunks;
mod decode;
mod fields;
mod parse;
mod presence;
mod records;
mod tape;
mod variant;

use std::iter;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Fields, Schema, SchemaRef};
use colfmt_common::presence::add_presence;
use colfmt_common::{Error, Result};
pub use decode::decode_cells;
pub use presence::marks_of_cells;

use self::chunks::Chunks;
use self::decode::{DecodeError, Decoder, LeafFormats};
use self::fields::{FieldCount, Members, RecordContext, SchemaParts};
use self::records::Records;
use self::tape::Tape;
use super::column::conversion_error;
use super::file::TextFile;
use super::options::TextOptions;
use super::pass::{BATCH_BYTES, BATCH_ROWS, FirstPass, OpenFile, rows_in_a_batch, until_error};
use super::place::Place;
use super::types::{fixed_size_of_all, widest_item};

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
        let mut chunks = Chunks::new(Records::open(file, &options, BATCH_BYTES)?, BATCH_ROWS);
        while let rows @ 1.. = chunks.rows()?
            && pass.take(rows, file.name())?
        {
            chunks.map(BATCH_ROWS, |tape| columns.add(tape, file.name(), &options))?;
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
    let max_rows = rows_in_a_batch(fixed_size_of_all(fields));
    let widest = widest_item(&DataType::Struct(fields.clone()));
    let max_bytes = (BATCH_BYTES_BY_FIELDS / widest).clamp(1, BATCH_BYTES);
    let shared = Arc::new((fields.clone(), formats));
    Box::new(move |file, mut rows, is_marked| {
        let records = Records::open(&files[file], &options, max_bytes)?;
        let name = files[file].name().to_owned();
        let shared = shared.clone();
        let options = options.clone();
        let convert = move |tape: &Tape| {
            let (fields, value_formats) = &*shared;
            let decoder = Decoder { tape, value_formats, options: &options };
            let array = decoder.structs(fields, &tape.records);
            let batch = RecordBatch::from(array.map_err(|error| placed(error, tape, &name))?);
            if is_marked {
                add_presence(&batch, decoder.marks(fields, &tape.records)?)
            } else {
                Ok(batch)
            }
        };
        let mut chunks = Chunks::new(records, max_rows.min(rows));
        let mut next = move || {
            let count = chunks.rows()?;
            rows -= count;
            (count > 0).then(|| chunks.map(max_rows.min(rows), &convert)).transpose()
        };
        Ok(until_error(iter::from_fn(move || next().transpose())))
    })
}

fn placed(DecodeError { row, path, cause }: DecodeError, tape: &Tape, file: &str) -> Error {
    let error = conversion_error(&cause).with_file(Place { file, line: tape.lines[row] });
    if path.is_empty() { error } else { error.with_column(path) }
}

/// What is known of the records so far.
#[derive(Default)]
struct Columns {
    members: Members,
    width: FieldCount,
}

impl Columns {
    fn add(&mut self, tape: &Tape, file: &str, options: &TextOptions) -> Result<()> {
        tape.records.iter().zip(&tape.lines).try_for_each(|(&at, &line)| {
            let place = Place { file, line };
            self.members.add(&RecordContext { tape, options, place, width: &self.width }, at, None)
        })
    }
}
