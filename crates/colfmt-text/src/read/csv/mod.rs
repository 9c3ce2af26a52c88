//! CSV and TSV files into batches.

mod chunk;
mod header;
mod layout;
mod record;
mod rows;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt_common::given::{add_given, mark, marks_of_file};
use colfmt_common::{Error, Result};

use self::chunk::Chunk;
use self::layout::Layout;
use self::rows::Rows;
use super::column::{Texts, check_kept};
use super::evidence::{Doubts, Evidence, Spelling};
use super::place::{Notes, Place};
use super::types::{fixed_size_of_all, is_text, unnamed};
use super::window::Window;
use super::{Import, ImportOptions, TextFile, in_turn, json, rows_in_a_batch};

/// What the first pass has found in all files so far.
#[derive(Default)]
struct Survey {
    columns: Vec<(String, Evidence)>,
    positions: HashMap<String, usize>,
    files: Vec<Surveyed>,
    rows: u64,
    notes: Notes,
}

struct Surveyed {
    file: TextFile,
    layout: Layout,
    /// Which column of the schema each of the file's is.
    columns: Vec<usize>,
    /// Where every field is quoted, `""` is the only way to write a null.
    quotes_tell_empty_from_null: bool,
}

pub fn import(files: Vec<TextFile>, options: Arc<ImportOptions>) -> Result<Import> {
    let (mut survey, first) = (Survey::default(), files[0].name.clone());
    let add = |file| survey.add(file, &options).map(|()| survey.rows);
    let file_ends = files.into_iter().map(add).collect::<Result<_>>()?;
    if survey.files.is_empty() {
        return Err(Error::invalid("it is empty, so it has no columns").with_file(first));
    }
    let schema = survey.schema(&options)?;
    let spellings: Vec<_> =
        survey.columns.iter().map(|(_, seen)| seen.spelling(options.decimal_mark)).collect();
    let batches = in_turn(survey.files, {
        let schema = schema.clone();
        move |surveyed| surveyed.reader(schema.clone(), spellings.clone(), options.clone())
    });
    Ok(Import::new(schema, file_ends, survey.notes, batches))
}

/// The text without the spaces around it, unless it stands for no value.
fn value<'a>(text: &'a str, null_words: &[&str]) -> Option<&'a str> {
    Some(text.trim()).filter(|text| !text.is_empty() && !null_words.contains(text))
}

/// What the rows give of `field`, which is the file's column `source`. An empty field gives a null.
fn marks(
    chunk: &Chunk,
    source: Option<usize>,
    field: &Field,
    options: &ImportOptions,
) -> Result<ArrayRef> {
    let rows = chunk.lines.len();
    let inner = match (field.data_type(), source) {
        (DataType::Struct(fields), Some(index)) => {
            let null_words = options.null_words(field.name());
            let cells = chunk.column(index).map(|(text, _)| value(text, &null_words));
            json::marks_of_cells(&cells.collect::<Vec<_>>(), fields)?
        }
        (DataType::Struct(fields), None) => marks_of_file(fields, fields, rows)?,
        _ => Vec::new(),
    };
    mark(
        field.data_type(),
        BooleanBuffer::collect_bool(rows, |row| {
            source.is_some_and(|index| index < chunk.widths[row])
        }),
        inner,
    )
}

impl Survey {
    fn add(&mut self, file: TextFile, options: &Arc<ImportOptions>) -> Result<()> {
        let mut window = Window::open(&file, options)?;
        let Some(layout) = Layout::find(&mut window, file.syntax, options, &mut self.notes)? else {
            self.notes.add(&file.name, "it is empty");
            return Ok(());
        };
        let place = Place { file: &file.name, line: layout.line };
        options.check_width(layout.width, 0).map_err(|error| error.with_file(place))?;
        let mut rows = Rows::new(window, layout, options.clone(), &mut self.notes)?;
        let mut columns = Vec::new();
        loop {
            let chunk = rows.next(rows_in_a_batch(layout.width))?;
            for name in &rows.header.names[columns.len()..rows.seen.width] {
                columns.push(self.position(name));
            }
            let Some(chunk) = chunk else { break };
            for (index, &column) in columns.iter().enumerate() {
                let (name, seen) = &mut self.columns[column];
                let null_words = options.null_words(name);
                let adopted = options.adopted_type(name).map(Field::data_type);
                let adopted_number = adopted.filter(|data_type| data_type.is_numeric());
                for ((text, _), &line) in chunk.column(index).zip(&chunk.lines) {
                    let Some(text) = value(text, &null_words) else { continue };
                    let place = Place { file: &file.name, line };
                    seen.add_field(text, options, place);
                    if let Some(data_type) = adopted_number {
                        let checked = check_kept(text, true, data_type);
                        checked.map_err(|cause| place.error(cause).with_column(&*name))?;
                    }
                }
            }
        }
        rows.report(&mut self.notes);
        self.rows += rows.seen.rows;
        let quotes_tell_empty_from_null = rows.seen.has_unquoted;
        self.files.push(Surveyed { file, layout, columns, quotes_tell_empty_from_null });
        Ok(())
    }

    fn position(&mut self, name: &str) -> usize {
        *self.positions.entry(name.to_owned()).or_insert_with(|| {
            self.columns.push((name.to_owned(), Evidence::default()));
            self.columns.len() - 1
        })
    }

    fn schema(&mut self, options: &ImportOptions) -> Result<SchemaRef> {
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        options.check_types(&names)?;
        options.check_nulls(&names)?;
        let any = |test: fn(&Evidence) -> bool| self.columns.iter().any(|(_, seen)| test(seen));
        // Spreadsheets write semicolons where the comma is the decimal mark.
        let has_semicolons = self.files.iter().any(|file| file.layout.dialect.delimiter == b';');
        let about_points = any(Evidence::has_decimal_commas)
            || (has_semicolons && !any(|seen| seen.numbers.has_decimal_point));
        let doubts = Doubts { about_points, about_rows: true };
        let fields = self.columns.iter().map(|(name, seen)| {
            let field = match options.stated_type(name, true) {
                Some(stated) => {
                    seen.check_readings(name, stated.data_type(), doubts).map(|()| stated)?
                }
                None => unnamed(seen.conclude(name, doubts, &mut self.notes)),
            };
            Ok(field.with_name(name))
        });
        Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
    }
}

impl Surveyed {
    fn reader(
        self,
        schema: SchemaRef,
        spellings: Vec<Spelling>,
        options: Arc<ImportOptions>,
    ) -> Result<impl FnMut() -> Result<Option<RecordBatch>>> {
        let mut window = Window::open(&self.file, &options)?;
        window.skip_to(self.layout.line)?;
        let mut rows = Rows::new(window, self.layout, options.clone(), &mut Notes::default())?;
        let most_rows = rows_in_a_batch(fixed_size_of_all(schema.fields()).max(self.layout.width));
        let mut sources = vec![None; schema.fields().len()];
        self.columns.iter().enumerate().for_each(|(index, &column)| sources[column] = Some(index));
        Ok(move || {
            let Some(chunk) = rows.next(most_rows)? else { return Ok(None) };
            let arrays =
                schema.fields().iter().zip(&sources).map(|(field, source)| match *source {
                    Some(index) => {
                        self.array(&chunk, index, field, spellings[self.columns[index]], &options)
                    }
                    None => Ok(new_null_array(field.data_type(), chunk.lines.len())),
                });
            let batch = RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?;
            if !options.marks_given {
                return Ok(Some(batch));
            }
            let columns = schema.fields().iter().zip(&sources);
            let marks = columns.map(|(field, &source)| marks(&chunk, source, field, &options));
            add_given(&batch, marks.collect::<Result<_>>()?).map(Some)
        })
    }

    fn array(
        &self,
        chunk: &Chunk,
        index: usize,
        field: &Field,
        spelling: Spelling,
        options: &Arc<ImportOptions>,
    ) -> Result<ArrayRef> {
        let null_words = options.null_words(field.name());
        let data_type = field.data_type();
        let can_be_empty =
            (is_text(data_type) || data_type.is_binary()) && field.extension_type_name().is_none();
        let values = chunk.column(index).map(|(text, is_quoted)| match text {
            _ if !can_be_empty => value(text, &null_words),
            "" if !(is_quoted && self.quotes_tell_empty_from_null) => None,
            _ => Some(text).filter(|text| !null_words.contains(&text.trim())),
        });
        let values: Vec<_> = values.collect();
        let built = if data_type.is_nested() {
            json::decode_cells(&values, field, options)
        } else {
            Texts { values: &values, spelling, date_formats: &options.date_formats }.build(field)
        };
        built.map_err(|(row, message)| {
            let place = Place { file: &self.file.name, line: chunk.lines[row] };
            place.error(message).with_column(field.name())
        })
    }
}
