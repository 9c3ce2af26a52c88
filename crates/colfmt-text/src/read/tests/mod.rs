mod csv;
mod files;
mod json;
mod round_trip;
mod values;

use arrow_array::RecordBatch;
use arrow_schema::DataType;

use colfmt_io::sequential::spool;

use super::*;
use crate::write::{CsvStyle, TextFormat, TextWriter};

const ORDERS: &str = include_str!("../../../../../samples/orders.csv");
const EVENTS: &str = include_str!("../../../../../samples/events.jsonl");

/// All that an import gave.
#[derive(Debug)]
struct Read {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    /// One to a line.
    notes: String,
}

impl Read {
    fn types(&self) -> Vec<DataType> {
        self.schema.fields().iter().map(|field| field.data_type().clone()).collect()
    }

    fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    /// Each row as JSON, with `'` for `"`.
    fn rows(&self) -> Vec<String> {
        let text = written(&self.schema, &self.batches, TextFormat::JsonLines);
        text.lines().map(|row| row.replace('"', "'")).collect()
    }

    /// The values of the only column, named `x`.
    fn values(&self) -> String {
        let value = |row: &String| row["{'x':".len()..row.len() - 1].to_owned();
        self.rows().iter().map(value).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert_noted(&self, part: &str) {
        assert!(self.notes.contains(part), "{part:?} is not in {:?}", self.notes);
    }
}

fn written(schema: &SchemaRef, batches: &[RecordBatch], format: TextFormat) -> String {
    let mut writer = TextWriter::new(Vec::new(), schema, format).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    String::from_utf8(writer.into_sink()).unwrap()
}

/// The files are named `a`, `b` and so on, and their content tells their format.
fn read_all(contents: &[&[u8]], options: TextOptions) -> Result<Read> {
    let file =
        |(content, name): (&&[u8], char)| TextFile::detect(spool(name.into(), *content)?, &options);
    let files = contents.iter().zip('a'..).map(file).collect::<Result<_>>()?;
    let import = Import::open(files, options)?;
    let batches = (0..contents.len()).flat_map(|file| import.batches(file));
    let batches: Vec<_> = batches.collect::<Result<_>>()?;
    let rows: u64 = batches.iter().map(|batch| batch.num_rows() as u64).sum();
    assert!(import.num_rows().is_none_or(|counted| counted == rows));
    let notes: Vec<_> = import.notes().iter().map(|note| note.describe(as_pair)).collect();
    Ok(Read { schema: import.schema(), batches, notes: notes.join("\n") })
}

/// As in `<quotes none>`.
fn as_pair(hint: &colfmt_common::Hint) -> String {
    format!("<{} {}>", hint.option, hint.value.as_deref().unwrap_or("?"))
}

fn attempt(content: impl AsRef<[u8]>, set: impl FnOnce(&mut TextOptions)) -> Result<Read> {
    let mut options = TextOptions::default();
    set(&mut options);
    read_all(&[content.as_ref()], options)
}

#[track_caller]
fn read(content: impl AsRef<[u8]>) -> Read {
    attempt(content, |_| {}).unwrap()
}

fn typed(path: &str, name: &str) -> impl FnOnce(&mut TextOptions) {
    move |options| drop(options.types.insert(path.to_owned(), parse_type(name).unwrap()))
}

#[track_caller]
fn assert_refused(outcome: Result<Read>, parts: &[&str]) {
    let message = outcome.unwrap_err().describe(as_pair);
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not in {message:?}");
}

#[track_caller]
fn assert_same(found: &Read, expected: &Read, case: &str) {
    assert_eq!((&found.schema, found.rows()), (&expected.schema, expected.rows()), "{case}");
}
