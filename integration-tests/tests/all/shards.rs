//! Small Parquet files by another writer, and what a scan makes of them.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use colfmt::Scan;
use colfmt::scan::ScanReader;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

pub fn parquet(batch: &RecordBatch, group_rows: usize) -> Bytes {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let properties = properties.set_data_page_row_count_limit(500).set_write_batch_size(100);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

/// A file with these `id`s, and a `text` for each.
pub fn numbered(ids: Range<i64>, group_rows: usize) -> Bytes {
    let text = StringArray::from_iter_values(ids.clone().map(|id| format!("the text of row {id}")));
    let columns: [(_, ArrayRef); 2] =
        [("id", Arc::new(Int64Array::from_iter_values(ids))), ("text", Arc::new(text))];
    parquet(&RecordBatch::try_from_iter(columns).unwrap(), group_rows)
}

/// A file of rows given as JSON, and types given as Arrow prints them.
pub fn from_json(columns: &[(&str, &str)], rows: &str) -> Bytes {
    let field = |(name, kind): &(&str, &str)| Field::new(*name, kind.parse().unwrap(), true);
    let schema = Schema::new(columns.iter().map(field).collect::<Vec<_>>());
    let mut reader =
        arrow_json::ReaderBuilder::new(Arc::new(schema)).build(rows.as_bytes()).unwrap();
    parquet(&reader.next().unwrap().unwrap(), 1000)
}

pub fn save(folder: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn ids_of(batches: ScanReader) -> Vec<i64> {
    let ids = |batch: RecordBatch| batch["id"].as_primitive::<Int64Type>().values().to_vec();
    batches.flat_map(|batch| ids(batch.unwrap())).collect()
}

pub fn ids(scan: &Scan) -> Vec<i64> {
    ids_of(scan.batches().unwrap())
}

/// The rows as JSON objects between spaces, without their nulls.
pub fn json(batches: ScanReader) -> String {
    let mut writer = arrow_json::LineDelimitedWriter::new(Vec::new());
    for batch in batches.map(Result::unwrap) {
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        writer.write(&batch).unwrap();
    }
    String::from_utf8(writer.into_inner()).unwrap().trim_end().replace('\n', " ")
}

pub fn types(scan: &Scan) -> Vec<String> {
    scan.schema().unwrap().fields().iter().map(|field| field.data_type().to_string()).collect()
}

/// The error that running `scan` ends in.
pub fn failure(scan: &Scan) -> colfmt::Error {
    scan.batches()
        .and_then(|mut batches| batches.try_for_each(|batch| batch.map(drop).map_err(Into::into)))
        .unwrap_err()
}

#[track_caller]
pub fn assert_mentions(error: &colfmt::Error, words: &[&str]) {
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}
