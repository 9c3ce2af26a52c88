//! Runs arrow-json over a chunk. It assembles the lists and structs, and the leaves are made here.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_json::ReaderBuilder;
use arrow_json::reader::{ArrayDecoder, DecoderContext, DecoderFactory, Tape, TapeElement};
use arrow_schema::{ArrowError, Field, FieldRef};
use colfmt_common::names::shortened;

use super::records::{Chunk, nested_length};
use super::tape;
use crate::read::column::{BadValue, TextColumn};
use crate::read::infer::ValueFormat;
use crate::read::options::TextOptions;
use crate::read::place::shown;
use crate::read::types::JSON;

/// arrow-json's messages quote whole values.
const MESSAGE_CHARACTERS: usize = 200;

/// How the leaves of a record are written. arrow-json tells a decoder its field but not its path,
/// so they go by the addresses of the fields.
#[derive(Clone, Debug, Default)]
pub struct LeafFormats(HashMap<usize, ValueFormat>);

impl LeafFormats {
    pub fn insert(&mut self, field: &FieldRef, value_format: ValueFormat) {
        self.0.insert(Arc::as_ptr(field).addr(), value_format);
    }

    fn get(&self, field: &FieldRef) -> ValueFormat {
        self.0.get(&Arc::as_ptr(field).addr()).copied().unwrap_or_default()
    }
}

pub struct DecodeError {
    pub row: usize,
    pub error: ArrowError,
}

impl DecodeError {
    /// The dotted path of the field, which may be empty, and the cause.
    pub fn explain(&self) -> (String, String) {
        let ArrowError::JsonError(message) = &self.error else {
            return (String::new(), self.error.to_string());
        };
        let mut path = Vec::new();
        let mut cause = message.as_str();
        while let Some((name, rest)) =
            cause.strip_prefix("whilst decoding field '").and_then(|rest| rest.split_once("': "))
        {
            path.push(name);
            cause = rest;
        }
        (path.join("."), shortened(cause, MESSAGE_CHARACTERS))
    }
}

/// These rows as an array of `field`'s type. A failure that is not in the syntax has the first row.
pub fn run(
    chunk: &Chunk,
    rows: Range<usize>,
    field: &Field,
    factory: Arc<dyn DecoderFactory>,
) -> Result<ArrayRef, DecodeError> {
    let first = |error| DecodeError { row: rows.start, error };
    let mut decoder = ReaderBuilder::new_with_field(field.clone())
        .with_batch_size(rows.len())
        .with_strict_mode(true)
        .with_allow_non_finite_floats(true)
        .with_decoder_factory(factory)
        .build_decoder()
        .map_err(first)?;
    for row in rows.clone() {
        let error = match decoder.decode(chunk.value(row).as_bytes()) {
            Ok(_) if !decoder.has_partial_record() && decoder.len() == row - rows.start + 1 => {
                continue;
            }
            Ok(_) => ArrowError::JsonError("the brackets do not match".to_owned()),
            Err(error) => error,
        };
        return Err(DecodeError { row, error });
    }
    let batch = decoder.flush().map_err(first)?;
    Ok(batch
        .map_or_else(|| arrow_array::new_empty_array(field.data_type()), |b| b.column(0).clone()))
}

/// The chunk as an array of `field`'s type.
pub fn decode(
    chunk: &Chunk,
    field: &Field,
    value_formats: &LeafFormats,
    options: &Arc<TextOptions>,
) -> Result<ArrayRef, DecodeError> {
    let leaves =
        Arc::new(Leaves { value_formats: value_formats.clone(), options: options.clone() });
    let attempt = |rows| run(chunk, rows, field, leaves.clone());
    let count = chunk.lines.len();
    attempt(0..count).map_err(|failure| {
        // Arrays are built by column, so only rows on their own tell which is at fault.
        (0..count).find_map(|row| attempt(row..row + 1).err()).unwrap_or(failure)
    })
}

/// CSV fields that hold JSON, as an array of `field`'s nested type.
pub fn decode_cells(
    cells: &[Option<&str>],
    field: &Field,
    options: &Arc<TextOptions>,
) -> Result<ArrayRef, BadValue> {
    let mut chunk = Chunk::default();
    for (row, cell) in cells.iter().enumerate() {
        if let Some(text) = cell {
            let length = nested_length(text, options.limits.nesting_depth);
            let length = length.map_err(|fault| (row, fault.error.to_string()))?;
            if length != Some(text.len()) || !text.starts_with(['[', '{']) {
                return Err((row, format!("{} is not a JSON list or object", shown(text))));
            }
        }
        chunk.push(cell.unwrap_or("null"), 0);
    }
    decode(&chunk, field, &LeafFormats::default(), options).map_err(|failure| {
        match failure.explain() {
            (path, cause) if path.is_empty() => (failure.row, cause),
            (path, cause) => (failure.row, format!("field {path}: {cause}")),
        }
    })
}

#[derive(Debug)]
struct Leaves {
    value_formats: LeafFormats,
    options: Arc<TextOptions>,
}

impl DecoderFactory for Leaves {
    fn make_default_decoder(&self, _: &DecoderContext, field: &FieldRef, _: bool) -> MaybeDecoder {
        if field.data_type().is_nested() {
            return Ok(None);
        }
        let value_format = self.value_formats.get(field);
        let field = field.clone();
        let options = self.options.clone();
        Ok(Some(Box::new(Visitor::new(move |tape, positions| {
            let is_json = field.extension_type_name() == Some(JSON);
            let texts = positions.iter().map(|&at| match tape.get(at) {
                TapeElement::Null => None,
                _ if is_json => Some(tape::json(tape, at).into()),
                _ => Some(tape::text(tape, at)),
            });
            let texts: Vec<Option<Cow<str>>> = texts.collect();
            let values: Vec<_> = texts.iter().map(Option::as_deref).collect();
            let date_formats = &options.date_formats;
            let built = TextColumn { values: &values, value_format, date_formats }.build(&field);
            built.map_err(|(_, message)| ArrowError::JsonError(message))
        }))))
    }
}

type MaybeDecoder = Result<Option<Box<dyn ArrayDecoder>>, ArrowError>;
type Decoded = Result<ArrayRef, ArrowError>;
type Visit = dyn Fn(&Tape, &[u32]) -> Decoded + Send + Sync;

/// A function of the parsed values at some positions, which arrow-json shows only to a decoder.
/// As a factory, it takes the whole records.
#[derive(Clone)]
pub struct Visitor(Arc<Visit>);

impl Visitor {
    pub fn new(visit: impl Fn(&Tape, &[u32]) -> Decoded + Send + Sync + 'static) -> Self {
        Self(Arc::new(visit))
    }
}

impl ArrayDecoder for Visitor {
    fn decode(&mut self, tape: &Tape<'_>, positions: &[u32]) -> Decoded {
        self.0(tape, positions)
    }
}

impl DecoderFactory for Visitor {
    fn make_default_decoder(&self, _: &DecoderContext, _: &FieldRef, _: bool) -> MaybeDecoder {
        Ok(Some(Box::new(self.clone())))
    }
}

impl fmt::Debug for Visitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Visitor")
    }
}
