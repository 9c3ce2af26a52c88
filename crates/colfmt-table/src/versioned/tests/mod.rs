//! Tables of integer columns, the first of which is a unique `id`.

mod branches;
mod categories;
mod changes;
mod conflicts;
mod damage;
mod failures;
mod linked;
mod linked_model;
mod model;
mod ownership;
mod row_ids;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_expr::Filter;
use colfmt_io::storage::Location;
use tempfile::TempDir;

use super::manifest::ManifestFile;
use super::messages::{Manifest, Transaction};
use super::*;
use crate::Version;

/// Each row's values by column name, under its id.
type Content = BTreeMap<i64, BTreeMap<String, Option<i64>>>;

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

fn scratch() -> (TempDir, TableStore) {
    // Memory, where there is such a file system: a commit syncs several times.
    let temporary = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let root = Location::local(temporary.path().join("t.lance"));
    let store = TableStore::new(root, <_>::default(), <_>::default());
    (temporary, store)
}

fn root(store: &TableStore) -> &Path {
    store.root().as_path().unwrap()
}

fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    let columns = columns.into_iter().map(|(name, values)| (name, values, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Rows whose `score` is ten times their `id`.
fn scored(ids: Range<i64>) -> RecordBatch {
    batch([("id", integers(ids.clone())), ("score", integers(ids.map(|id| id * 10)))])
}

/// The rows in batches of seven, so that batches and fragments never line up.
fn stream(rows: RecordBatch) -> impl RecordBatchReader {
    let (schema, count) = (rows.schema(), rows.num_rows());
    let batches = (0..count).step_by(7).map(move |at| Ok(rows.slice(at, 7.min(count - at))));
    RecordBatchIterator::new(batches, schema)
}

fn write(store: &TableStore, rows: RecordBatch, mode: WriteMode) -> Result<CommitSummary> {
    let mut writer = store.writer(&rows.schema(), mode)?;
    stream(rows).try_for_each(|batch| writer.write(&batch?))?;
    writer.commit()
}

/// Two versions, which added the ids 0 to 9 and 10 to 19.
fn two_fragments() -> (TempDir, TableStore) {
    let (temporary, store) = scratch();
    write(&store, scored(0..10), WriteMode::Create).unwrap();
    write(&store, scored(10..20), WriteMode::Append).unwrap();
    (temporary, store)
}

fn filter(text: &str) -> Filter {
    text.parse().unwrap()
}

fn latest(store: &TableStore) -> TableVersion {
    store.snapshot(&Version::Latest).unwrap()
}

fn batches(version: &TableVersion) -> Result<Vec<RecordBatch>> {
    let live = |f: &Arc<TableFragment>| Ok((f.clone(), f.live_selection()?));
    let rows = version.fragments().iter().map(live).collect::<Result<_>>()?;
    let columns: Vec<usize> = (0..version.schema().fields.len()).collect();
    version.table_schema.scan(rows, &columns)?.collect()
}

/// The values of a column, in the table's order.
fn column(version: &TableVersion, name: &str) -> Vec<Option<i64>> {
    let values = |batch: &RecordBatch| batch[name].as_primitive::<Int64Type>().iter().collect();
    batches(version).unwrap().iter().flat_map::<Vec<_>, _>(values).collect()
}

fn content_of(batches: &[RecordBatch]) -> Content {
    let mut content = Content::new();
    for batch in batches {
        for row in 0..batch.num_rows() {
            let cell = |name: &String| {
                (name.clone(), batch[name].as_primitive::<Int64Type>().iter().nth(row).unwrap())
            };
            let cells: BTreeMap<_, _> =
                batch.schema().fields().iter().map(|f| cell(f.name())).collect();
            let id = cells["id"].unwrap();
            assert!(content.insert(id, cells).is_none(), "the id {id} is there twice");
        }
    }
    content
}

fn content(version: &TableVersion) -> Content {
    let content = content_of(&batches(version).unwrap());
    assert_eq!(content.len() as u64, version.rows());
    content
}

/// Every file under `parent`, by its path from the table's root.
fn files(store: &TableStore, parent: &str) -> BTreeSet<String> {
    let found = store.root().join(parent).list_files(|_| true).unwrap().into_iter();
    found.map(|file| format!("{parent}/{}", file.name).trim_start_matches('/').to_owned()).collect()
}

/// Changes the latest manifest in place, as if another program had written it.
fn edit_manifest(store: &TableStore, edit: impl FnOnce(&mut Manifest)) {
    let version = latest(store);
    let mut manifest = version.manifest().clone();
    edit(&mut manifest);
    let indexes = version.file.indexes().unwrap();
    let path = store.versions().unwrap().path(manifest.version);
    let file = ManifestFile::new(store, &path, manifest, indexes, &Transaction::default(), false);
    std::fs::write(root(store).join(path), file.unwrap().bytes).unwrap();
}

/// Commits an index of the last column that covers every fragment of `version`, and has one file.
fn add_index(version: &TableVersion, name: &str) -> Result<TableVersion> {
    let mut pending = version.begin_index()?;
    let mut file = pending.create_file("index.idx")?;
    file.write_all(name.as_bytes())?;
    file.commit()?;
    let index = IndexMetadata {
        name: name.to_owned(),
        fields: vec![version.schema().fields.last().unwrap().id],
        fragments: version.fragments().iter().map(|fragment| fragment.id()).collect(),
        files: vec![("index.idx".to_owned(), name.len() as u64)],
        ..IndexMetadata::default()
    };
    pending.commit(index, &[])
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error: Error = outcome.err().expect("it succeeded");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn set(assignments: &str) -> Vec<(colfmt_expr::Column, colfmt_expr::Expr)> {
    colfmt_expr::parse_assignments(assignments).unwrap()
}
