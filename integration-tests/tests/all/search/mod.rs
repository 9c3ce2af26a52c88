//! Vector search, against distances that are worked out here.

pub mod damage;
mod exact;
mod fixtures;
mod indexes;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::*;
use colfmt::search::Metric;
use colfmt::table::{IndexOptions, IndexType};
use colfmt::{Dataset, ErrorKind, Search, Table, col};
use tempfile::{TempDir, tempdir};

const KINDS: [IndexType; 2] = [IndexType::IvfPq, IndexType::Hnsw];
const METRICS: [Metric; 3] = [Metric::L2, Metric::Cosine, Metric::Dot];

/// The vector of the row `id`, which halves hold exactly. Fixtures have these, so they stay.
fn vector(id: i64) -> Vec<f32> {
    let mixed = (id as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed.to_le_bytes()[2..].iter().map(|&byte| (f32::from(byte) - 127.5) / 128.0).collect()
}

fn has_vector(id: i64) -> bool {
    id % 11 != 5
}

fn rows(ids: Range<i64>) -> RecordBatch {
    let vectors = ids.clone().map(|id| has_vector(id).then(|| vector(id).into_iter().map(Some)));
    let vectors = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 6);
    let ids = Arc::new(Int64Array::from_iter_values(ids));
    let columns = [("id", ids as ArrayRef, false), ("vector", Arc::new(vectors), true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub fn stream(batch: RecordBatch) -> impl RecordBatchReader {
    RecordBatchIterator::new([Ok(batch.clone())], batch.schema())
}

pub fn table(batch: RecordBatch) -> (TempDir, Table) {
    let folder = tempdir().unwrap();
    let table = Table::create(folder.path(), stream(batch)).unwrap();
    (folder, table)
}

fn distance(metric: Metric, a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    match metric {
        Metric::L2 => dot(a, a) + dot(b, b) - 2.0 * dot(a, b),
        Metric::Cosine => 1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        _ => 1.0 - dot(a, b),
    }
}

/// The `k` of `ids` that are nearest to `query`.
fn nearest(metric: Metric, query: &[f32], ids: impl Iterator<Item = i64>, k: usize) -> Vec<i64> {
    let ids = ids.filter(|&id| has_vector(id));
    let mut all: Vec<_> = ids.map(|id| (distance(metric, query, &vector(id)), id)).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all.into_iter().take(k).map(|(_, id)| id).collect()
}

pub fn ids(search: Search) -> Vec<i64> {
    search.run().unwrap()["id"].as_primitive::<Int64Type>().values().to_vec()
}

/// Searches by `ask` give ten of the `allowed` rows with their true distances, and 95% of the best.
#[track_caller]
fn assert_finds(
    dataset: &Dataset,
    ask: impl Fn(Search) -> Search,
    metric: Metric,
    allowed: impl Iterator<Item = i64>,
) {
    let (queries, allowed): (Vec<_>, Vec<_>) = ((-12..-2).map(vector).collect(), allowed.collect());
    let found = ask(dataset.search_batch("vector", &queries)).run().unwrap();
    assert_eq!(found.num_rows(), 100);
    let ids = found["id"].as_primitive::<Int64Type>().values().chunks(10);
    let distances = found["_distance"].as_primitive::<Float32Type>().values().chunks(10);
    let mut hits = 0;
    for ((query, ids), distances) in queries.iter().zip(ids).zip(distances) {
        assert!(distances.is_sorted());
        for (&id, &found) in ids.iter().zip(distances) {
            assert!(allowed.contains(&id) && has_vector(id), "row {id}");
            assert!((f64::from(found) - distance(metric, query, &vector(id))).abs() < 1e-5);
        }
        let best = nearest(metric, query, allowed.iter().copied(), 10);
        hits += best.iter().filter(|id| ids.contains(id)).count();
    }
    assert!(hits >= 95, "{hits} of the 100 nearest rows by {metric}");
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(
    outcome: colfmt::Result<T>,
    kind: ErrorKind,
    cause: &str,
) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

/// A file of the table's only index.
fn index_file(table: &Path, name: &str) -> std::path::PathBuf {
    let mut folders = table.join("_indices").read_dir().unwrap();
    folders.next().unwrap().unwrap().path().join(name)
}
