//! CSV or JSON Lines.
//!
//! ```text
//! input   which flags are given (u8) | text
//! ```
//!
//! An inferred type must hold every value, and the rows must come back once written as JSON Lines.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt::Result;
use colfmt_text::{
    DecimalMark, Import, Quotes, TextFile, TextFormat, TextOptions, TextWriter, parse_type,
};

use crate::reading::{limits, validate};

/// For the column `x`.
const TYPES: [&str; 8] = [
    "f16",
    "decimal(9, 2)",
    "timestamp(s, Europe/Berlin)",
    "duration(ms)",
    "uuid",
    "json",
    "i8[2]",
    "struct<a: bool, b: map<string, list<binary>>>",
];

/// Whether all of its rows were read.
pub fn run(input: &[u8]) -> bool {
    let (flags, text) = match input {
        // gzip and zstd are not parsed here, and can stand for more text than there is time for.
        [] | [_, 0x1f, 0x8b, ..] | [_, 0x28, 0xb5, ..] | [_, _, 0x2a, 0x4d, 0x18, ..] => {
            return false;
        }
        [flags, text @ ..] => (*flags, text),
    };
    let options = options(flags);
    let is_inferred = flags % 16 < 8;
    let Ok(import) = open(text, options) else { return false };
    let schema = import.schema();
    // What is kept as JSON is checked only in the second pass, and keeps its own spelling.
    let is_typed = !format!("{schema:?}").contains("arrow.json");
    match as_json_lines(import) {
        Ok(written) if !written.is_empty() && is_typed => assert_comes_back(&written, &schema),
        Ok(_) => {}
        Err(error) if is_inferred && is_typed => panic!("{error}"),
        Err(_) => return false,
    }
    true
}

fn options(flags: u8) -> TextOptions {
    let options = TextOptions::new().limits(limits());
    match usize::from(flags % 16) {
        0 => options,
        1 => options.quotes(Quotes::Backslash),
        2 => options.quotes(Quotes::None),
        3 => options.header(false).keep_empty_rows(true),
        4 => options.decimal_mark(DecimalMark::Comma),
        5 => options.decimal_mark(DecimalMark::Point),
        6 => options.date_format("%d/%m/%Y").date_format("%d %b %Y %H:%M"),
        7 => options.skip_lines(1).null("NA"),
        other => options.column_type("x", parse_type(TYPES[other - 8]).unwrap()),
    }
}

fn open(text: &[u8], options: TextOptions) -> Result<Import> {
    let file = std::sync::Arc::new(colfmt::Bytes::copy_from_slice(text));
    Import::open(vec![TextFile::detect(file, &options)?], options)
}

fn as_json_lines(import: Import) -> Result<String> {
    let batches: Vec<RecordBatch> = import.batches(0).collect::<Result<_>>()?;
    assert_eq!(Some(batches.iter().map(|batch| batch.num_rows() as u64).sum()), import.num_rows());
    let mut writer = TextWriter::new(Vec::new(), &import.schema(), TextFormat::JsonLines).unwrap();
    for batch in &batches {
        validate(batch);
        writer.write(batch).unwrap();
    }
    Ok(String::from_utf8(writer.into_sink()).unwrap())
}

fn assert_comes_back(written: &str, schema: &SchemaRef) {
    let options = TextOptions::new().expect_types(schema.fields());
    assert_eq!(open(written.as_bytes(), options).and_then(as_json_lines).unwrap(), written);
}
