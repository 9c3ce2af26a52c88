//! CSV and TSV files into batches.

mod chunk;
mod header;
mod layout;
mod record;
mod regular;
mod rows;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use colfmt_common::presence::{add_presence, mark, marks_of_file};
use colfmt_common::{Error, Result};

use self::chunk::Chunk;
use self::layout::CsvLayout;
use self::rows::Rows;
use super::chunks::Chunks;
use super::column::{TextColumn, check_kept, conversion_error};
use super::file::TextFile;
use super::infer::{InputTraits, ValueFormat, ValueStats};
use super::json;
use super::options::TextOptions;
use super::pass::{Batches, FirstPass, OpenFile, read_batches, rows_in_a_batch};
use super::place::{Notes, Place};
use super::types::{fixed_size_of_all, unnamed};

/// What the first pass has found in all files so far.
#[derive(Default)]
struct CsvInference {
    columns: Vec<(String, ValueStats)>,
    positions: HashMap<String, usize>,
    /// By their positions; an empty one is left out.
    files: HashMap<usize, Arc<CsvFile>>,
}

struct CsvFile {
    file: TextFile,
    layout: CsvLayout,
    /// Which column of the schema each of the file's is.
    columns: Vec<usize>,
    /// Where every field is quoted, `""` is the only way to write a null.
    quotes_tell_empty_from_null: bool,
}

pub fn import(
    files: Vec<TextFile>,
    options: Arc<TextOptions>,
    pass: &mut FirstPass,
) -> Result<(SchemaRef, OpenFile)> {
    let mut inference = CsvInference::default();
    for file in &files {
        if pass.begin_file() {
            inference.add(file.clone(), &options, pass)?;
        }
    }
    if inference.files.is_empty() {
        return Err(Error::invalid("it is empty, so it has no columns").with_file(files[0].name()));
    }
    let schema = inference.schema(&options, &mut pass.notes)?;
    let CsvInference { columns, files, .. } = inference;
    let formats: Vec<_> =
        columns.iter().map(|(_, seen)| seen.value_format(options.decimal_mark)).collect();
    let own_schema = schema.clone();
    let open = move |file, rows, is_marked| {
        let file = files[&file].clone();
        file.reader(own_schema.clone(), formats.clone(), options.clone(), rows, is_marked)
    };
    Ok((schema, Box::new(open)))
}

/// The text without the spaces around it, unless it stands for no value.
#[inline(always)]
fn value<'a>(text: &'a str, null_words: &[&str]) -> Option<&'a str> {
    let ends = [text.bytes().next(), text.bytes().next_back()];
    let is_bare = ends.iter().all(|end| end.is_some_and(|byte| byte.is_ascii_graphic()));
    Some(if is_bare { text } else { text.trim() })
        .filter(|text| !text.is_empty() && !null_words.contains(text))
}

/// What the rows give of `field`, which is the file's column `source`. An empty field gives a null.
fn marks(
    chunk: &Chunk,
    source: Option<usize>,
    field: &Field,
    options: &TextOptions,
) -> Result<ArrayRef> {
    let rows = chunk.lines.len();
    let inner = match (field.data_type(), source) {
        (DataType::Struct(fields), Some(index)) => {
            let null_words = options.null_words(field.name());
            let cells = chunk.column(index).map(|(text, _)| value(text, &null_words));
            json::marks_of_cells(&cells.collect::<Vec<_>>(), fields, options)?
        }
        (DataType::Struct(fields), None) => marks_of_file(fields, fields, rows)?,
        _ => Vec::new(),
    };
    let is_present = |row: usize| source.is_some_and(|index| index < chunk.widths[row]);
    mark(field.data_type(), BooleanBuffer::collect_bool(rows, is_present), inner)
}

/// Adds the values of the file's column at `index` to those that were `seen` under its `name`.
fn add_values(
    seen: &mut ValueStats,
    chunk: &Chunk,
    index: usize,
    name: &str,
    file: &str,
    options: &TextOptions,
) -> Result<()> {
    let null_words = options.null_words(name);
    let adopted = options.adopted_type(name).map(Field::data_type);
    let adopted_number = adopted.filter(|data_type| data_type.is_numeric());
    for ((text, _), &line) in chunk.column(index).zip(&chunk.lines) {
        let Some(text) = value(text, &null_words) else { continue };
        let place = Place { file, line };
        seen.add_field(text, options, place);
        if let Some(data_type) = adopted_number {
            let checked = check_kept(text, true, data_type);
            checked.map_err(|error| error.with_file(place).with_column(name))?;
        }
    }
    Ok(())
}

impl CsvInference {
    fn add(
        &mut self,
        file: TextFile,
        options: &Arc<TextOptions>,
        pass: &mut FirstPass,
    ) -> Result<()> {
        let mut window = file.open(options)?;
        let Some(layout) = CsvLayout::find(&mut window, file.format(), options, &mut pass.notes)?
        else {
            pass.notes.add(file.name(), "it is empty", []);
            return Ok(());
        };
        let place = Place { file: file.name(), line: layout.line };
        options.check_width(layout.width, 0).map_err(|error| error.with_file(place))?;
        let max_rows = rows_in_a_batch(layout.width);
        let rows = Rows::new(window, layout, options.clone(), &mut pass.notes)?;
        let mut chunks = Chunks::new(rows, max_rows);
        let mut columns = Vec::new();
        loop {
            let count = chunks.rows()?;
            for name in &chunks.source.header.names[columns.len()..chunks.source.seen.width] {
                columns.push(self.position(name));
            }
            if count == 0 || !pass.take(count, file.name())? {
                break;
            }
            let mut all: Vec<_> = self.columns.iter_mut().map(Some).collect();
            let jobs = columns.iter().filter_map(|&column| all[column].take()).enumerate();
            chunks.map(jobs, max_rows, |chunk, (index, (name, seen))| {
                add_values(seen, chunk, index, name, file.name(), options)
            })?;
        }
        let rows = chunks.source;
        rows.report(&mut pass.notes);
        let quotes_tell_empty_from_null = rows.seen.has_unquoted;
        let file = CsvFile { file, layout, columns, quotes_tell_empty_from_null };
        self.files.insert(pass.file_rows.len() - 1, Arc::new(file));
        Ok(())
    }

    fn position(&mut self, name: &str) -> usize {
        *self.positions.entry(name.to_owned()).or_insert_with(|| {
            self.columns.push((name.to_owned(), ValueStats::default()));
            self.columns.len() - 1
        })
    }

    fn schema(&self, options: &TextOptions, notes: &mut Notes) -> Result<SchemaRef> {
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        options.check_types(&names)?;
        options.check_nulls(&names)?;
        let any = |test: fn(&ValueStats) -> bool| self.columns.iter().any(|(_, seen)| test(seen));
        // Spreadsheets write semicolons where the comma is the decimal mark.
        let has_semicolons = self.files.values().any(|file| file.layout.dialect.delimiter == b';');
        let may_group_with_points = any(ValueStats::has_decimal_commas)
            || (has_semicolons && !any(|seen| seen.numbers.has_decimal_point));
        let traits = InputTraits { may_group_with_points, may_have_other_rows: true };
        let fields = self.columns.iter().map(|(name, seen)| {
            let field = match options.stated_type(name, true) {
                Some(stated) => {
                    seen.check_readings(name, stated.data_type(), traits).map(|()| stated)?
                }
                None => unnamed(seen.infer_type(name, traits, notes)),
            };
            Ok(field.with_name(name))
        });
        Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
    }
}

impl CsvFile {
    fn reader(
        self: Arc<Self>,
        schema: SchemaRef,
        value_formats: Vec<ValueFormat>,
        options: Arc<TextOptions>,
        row_count: usize,
        is_marked: bool,
    ) -> Result<Batches> {
        let mut window = self.file.open(&options)?;
        window.skip_to(self.layout.line)?;
        let rows = Rows::new(window, self.layout, options.clone(), &mut Notes::default())?;
        let max_rows = rows_in_a_batch(fixed_size_of_all(schema.fields()).max(self.layout.width));
        let mut sources = vec![None; schema.fields().len()];
        self.columns.iter().enumerate().for_each(|(index, &column)| sources[column] = Some(index));
        Ok(read_batches(rows, row_count, max_rows, move |chunks, next_rows| {
            let jobs = schema.fields().iter().zip(&sources).zip(&value_formats);
            let built = chunks.map(jobs, next_rows, |chunk, ((field, &source), &format)| {
                let array = match source {
                    Some(index) => self.array(chunk, index, field, format, &options)?,
                    None => new_null_array(field.data_type(), chunk.lines.len()),
                };
                Ok((array, is_marked.then(|| marks(chunk, source, field, &options)).transpose()?))
            });
            let (arrays, marks): (_, Vec<_>) = built?.into_iter().unzip();
            let batch = RecordBatch::try_new(schema.clone(), arrays)?;
            if is_marked {
                add_presence(&batch, marks.into_iter().flatten().collect())
            } else {
                Ok(batch)
            }
        }))
    }

    fn array(
        &self,
        chunk: &Chunk,
        index: usize,
        field: &FieldRef,
        value_format: ValueFormat,
        options: &TextOptions,
    ) -> Result<ArrayRef> {
        let null_words = options.null_words(field.name());
        let data_type = field.data_type();
        let can_be_empty = (data_type.is_string() || data_type.is_binary())
            && field.extension_type_name().is_none();
        let values = chunk.column(index).map(|(text, is_quoted)| match text {
            _ if !can_be_empty => value(text, &null_words),
            "" if !(is_quoted && self.quotes_tell_empty_from_null) => None,
            _ if null_words.is_empty() => Some(text),
            _ => Some(text).filter(|text| !null_words.contains(&text.trim())),
        });
        let values: Vec<_> = values.collect();
        let built = if data_type.is_nested() {
            json::decode_cells(&values, field, options)
        } else {
            TextColumn { values: &values, value_format, date_formats: &options.date_formats }
                .build(field)
        };
        built.map_err(|(row, message)| {
            let place = Place { file: self.file.name(), line: chunk.lines[row] };
            conversion_error(&message).with_file(place).with_column(field.name())
        })
    }
}
