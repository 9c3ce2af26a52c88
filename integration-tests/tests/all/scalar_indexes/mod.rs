//! Scalar indexes, against the same rows without any.

mod damage;
mod fixtures;
mod histories;
mod planning;
mod upkeep;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::*;
use arrow_schema::{DataType, Field};
use colfmt::scan::{IndexUse, Metrics};
use colfmt::table::{CompactOptions, IndexOptions, IndexType};
use colfmt::{Dataset, ErrorKind, Filter, Scan, Table};
use rand::prelude::*;
use tempfile::{TempDir, tempdir};

use self::IndexType::{BTree, Bitmap, LabelList};

const FLOATS: [f64; 8] = [-f64::NAN, f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, 1e300, f64::NAN];
const WORDS: [&str; 6] = ["", "a", "ab", "B", "ko", "é"];

/// Each value follows from its row's id. Fixtures have these, so they stay.
fn rows(ids: Range<i64>) -> RecordBatch {
    let pick = |id: i64, salt: u64, count: usize| {
        let mixed = (id as u64 + 1 + (salt << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32;
        (mixed as usize % (count + 1)).checked_sub(1)
    };
    let picks = |salt, count| ids.clone().map(move |id| pick(id, salt, count));
    let numbers =
        |salt, count| Int32Array::from_iter(picks(salt, count).map(|it| Some(it? as i32)));
    let mut tags = ListBuilder::new(StringBuilder::new());
    for id in ids.clone() {
        let item = |at: usize| Some(WORDS[pick(id, 10 + at as u64, WORDS.len())?]);
        tags.append_option(pick(id, 4, 4).map(|count| (0..count).map(item)));
    }
    let members =
        vec![Field::new("x", DataType::Int32, true), Field::new("y", DataType::Int32, true)];
    let values: Vec<ArrayRef> = vec![Arc::new(numbers(5, 6)), Arc::new(numbers(6, 6))];
    let point = StructArray::new(members.into(), values, numbers(7, 6).nulls().cloned());
    let floats: Float64Array = picks(2, FLOATS.len()).map(|at| Some(FLOATS[at?])).collect();
    let words: StringArray = picks(3, WORDS.len()).map(|at| Some(WORDS[at?])).collect();
    let columns: [(&str, ArrayRef); 6] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("n", Arc::new(numbers(1, 20))),
        ("f", Arc::new(floats)),
        ("word", Arc::new(words)),
        ("tags", Arc::new(tags.finish())),
        ("point", Arc::new(point)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true))).unwrap()
}

fn stream(batch: RecordBatch) -> impl RecordBatchReader + Send + 'static {
    RecordBatchIterator::new([Ok(batch.clone())], batch.schema())
}

fn table(batch: RecordBatch) -> (TempDir, Table) {
    let folder = tempdir().unwrap();
    let table = Table::create(folder.path(), stream(batch)).unwrap();
    (folder, table)
}

fn index(table: &Table, column: &str, kind: IndexType) {
    table.create_index(column, IndexOptions::new().index_type(kind)).unwrap();
}

fn filter(sql: &str) -> Filter {
    sql.parse().unwrap()
}

fn try_ids(scan: &Scan) -> colfmt::Result<Vec<i64>> {
    let mut ids = Vec::new();
    for batch in scan.batches()? {
        ids.extend(batch?["id"].as_primitive::<Int64Type>().values());
    }
    ids.sort_unstable();
    Ok(ids)
}

/// The ids that match, ascending, and what the scan says of itself.
fn find(dataset: &Dataset, sql: &str) -> (Vec<i64>, Metrics) {
    let scan = dataset.scan().columns(["id"]).filter(filter(sql));
    (try_ids(&scan).unwrap_or_else(|error| panic!("{sql}: {error}")), scan.metrics())
}

fn uses_index(metrics: &Metrics) -> bool {
    metrics.indexes().any(|(_, used)| matches!(used, IndexUse::Used(_)))
}

/// `indexed` finds the rows that `plain` does, through an index.
#[track_caller]
fn assert_finds(indexed: &Dataset, plain: &Dataset, sql: &str) {
    let (found, metrics) = find(indexed, sql);
    assert_eq!(found, find(plain, sql).0, "{sql}");
    assert!(uses_index(&metrics), "{sql}: {metrics}");
}

fn problems(table: &Path) -> Vec<colfmt::inspect::Problem> {
    colfmt::OpenOptions::new().verify(table).unwrap().problems
}

fn index_files(table: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries(table.join("_indices")).flat_map(entries).collect();
    files.sort();
    files
}
