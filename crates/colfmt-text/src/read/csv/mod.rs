//! CSV and TSV files into batches.

mod blocks;
mod chunk;
mod cut;
mod header;
mod layout;
mod marks;
mod record;
mod regular;
mod rows;
mod stats;

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use colfmt_common::presence::{add_presence, mark, marks_of_file};
use colfmt_common::{Error, Result};

use self::blocks::{Block, Blocks};
use self::chunk::Chunk;
use self::layout::CsvLayout;
use self::rows::Rows;
use self::stats::value_stats;
use super::column::{TextColumn, conversion_error};
use super::file::TextFile;
use super::infer::{InputTraits, ValueFormat, ValueStats};
use super::json;
use super::options::TextOptions;
use super::pass::{Batches, FirstPass, OpenFile, rows_in_a_batch, until_error};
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
    /// How much of the text below the header the first pass has seen.
    bytes: u64,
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
    let open = move |file, _, is_marked| {
        let file = files[&file].clone();
        file.reader(own_schema.clone(), formats.clone(), options.clone(), is_marked)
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
        let rows = Rows::new(&mut window, layout, options.clone(), &mut pass.notes)?;
        let mut seen = rows.no_rows();
        let names = &rows.header.names[..seen.width];
        let mut columns: Vec<_> = names.iter().map(|name| self.position(name)).collect();
        let mut bytes = 0;
        let mut blocks = Blocks::new(window, rows, max_rows, u64::MAX);
        let examine = |rows: &Rows, Block { chunk, seen, bytes }: Block| {
            let names = rows.header.names[..seen.width].iter().enumerate();
            let values = names.map(|(at, name)| value_stats(chunk, at, name, file.name(), options));
            Ok((values.collect::<Result<Vec<_>>>()?, chunk.lines.len(), seen, bytes))
        };
        while !pass.is_cut
            && let outcomes = blocks.map(examine)
            && !outcomes.is_empty()
        {
            for outcome in outcomes {
                let (values, count, block_seen, block_bytes) = outcome?;
                if count > 0 && !pass.take(count, file.name())? {
                    break;
                }
                seen.merge(block_seen);
                bytes += block_bytes;
                for name in &blocks.rows.header.names[columns.len()..seen.width] {
                    columns.push(self.position(name));
                }
                for (&column, values) in columns.iter().zip(values) {
                    self.columns[column].1.merge(values);
                }
            }
        }
        blocks.rows.report(&seen, &mut pass.notes);
        let quotes_tell_empty_from_null = seen.has_unquoted;
        let file = CsvFile { file, layout, columns, quotes_tell_empty_from_null, bytes };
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
        is_marked: bool,
    ) -> Result<Batches> {
        let mut window = self.file.open(&options)?;
        window.skip_to(self.layout.line)?;
        let rows = Rows::new(&mut window, self.layout, options.clone(), &mut Notes::default())?;
        let max_rows = rows_in_a_batch(fixed_size_of_all(schema.fields()).max(self.layout.width));
        let mut sources = vec![None; schema.fields().len()];
        self.columns.iter().enumerate().for_each(|(index, &column)| sources[column] = Some(index));
        let mut blocks = Blocks::new(window, rows, max_rows, self.bytes);
        let convert = move |_: &Rows, Block { chunk, .. }: Block| {
            let columns = || schema.fields().iter().zip(&sources);
            let array = |((field, &source), &format)| match source {
                Some(index) => self.array(chunk, index, field, format, &options),
                None => Ok(new_null_array(Field::data_type(field), chunk.lines.len())),
            };
            let arrays = columns().zip(&value_formats).map(array).collect::<Result<_>>()?;
            let batch = RecordBatch::try_new(schema.clone(), arrays)?;
            if !is_marked {
                return Ok(batch);
            }
            let marks = columns().map(|(field, &source)| marks(chunk, source, field, &options));
            add_presence(&batch, marks.collect::<Result<_>>()?)
        };
        let rounds = iter::repeat_with(move || blocks.map(&convert));
        let batches = rounds.take_while(|round| !round.is_empty()).flatten();
        Ok(until_error(batches.filter(|batch| !matches!(batch, Ok(it) if it.num_rows() == 0))))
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
        let cells = chunk.column(index);
        let values: Vec<_> = if can_be_empty {
            let string = |(text, is_quoted)| match text {
                "" if !(is_quoted && self.quotes_tell_empty_from_null) => None,
                _ if null_words.is_empty() => Some(text),
                _ => Some(text).filter(|text| !null_words.contains(&text.trim())),
            };
            cells.map(string).collect()
        } else {
            cells.map(|(text, _)| value(text, &null_words)).collect()
        };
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
