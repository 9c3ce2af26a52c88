//! Keyword and hybrid search, against scores that are worked out here.

mod damage;
mod fixtures;
mod histories;
mod hybrid;
mod queries;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::*;
use colfmt::search::{Match, Tokenizer};
use colfmt::table::{IndexOptions, IndexType};
use colfmt::{Dataset, ErrorKind, Search, Table, col};
use rand::prelude::*;
use tempfile::tempdir;

use crate::search::{assert_refused, ids, stream, table};

/// Each but the stop word `the` is its own stem. The earlier ones are commoner.
const WORDS: [&str; 8] = ["river", "the", "stone", "glacier", "moss", "fern", "owl", "yak"];
const MODES: [Match; 3] = [Match::Any, Match::All, Match::Phrase];

/// The text of the row `id`. A fixture has these, so they stay.
fn text(id: i64) -> Option<String> {
    let mut state = id as u64 + 1;
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 40) % bound
    };
    let words = (0..below(14)).map(|_| WORDS[below(8).min(below(9)) as usize].to_owned());
    let words: Vec<_> = words.chain((id % 3 == 0).then(|| format!("w{id}"))).collect();
    (id % 17 != 4).then(|| words.join(" "))
}

fn rows(ids: Range<i64>) -> RecordBatch {
    with_ids(ids.start, Arc::new(StringArray::from_iter(ids.map(text))))
}

fn with_ids(first: i64, texts: ArrayRef) -> RecordBatch {
    let ids = Arc::new(Int64Array::from_iter_values((first..).take(texts.len())));
    let columns = [("id", ids as ArrayRef, false), ("text", texts, true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn full_text() -> IndexOptions {
    IndexOptions::new().index_type(IndexType::FullText)
}

fn scored(rows: &RecordBatch, column: &str) -> Vec<(i64, f32)> {
    let ids = rows["id"].as_primitive::<Int64Type>().values().iter().copied();
    ids.zip(rows[column].as_primitive::<Float32Type>().values().iter().copied()).collect()
}

fn found(search: Search) -> Vec<(i64, f32)> {
    scored(&search.run().unwrap(), "_score")
}

/// The rows among `live` that match, with their scores, in the order of `live`.
fn model(live: &[i64], query: &str, mode: Match) -> Vec<(i64, f64)> {
    let terms = |text: &str| -> Vec<(usize, String)> {
        let words = text.split_whitespace().map(str::to_owned).enumerate();
        words.filter(|(_, word)| word != "the").collect()
    };
    let documents = live.iter().map(|&id| (id, terms(&text(id).unwrap_or_default())));
    let documents: Vec<_> = documents.filter(|(_, terms)| !terms.is_empty()).collect();
    let count = documents.len() as f64;
    let average = documents.iter().map(|(_, terms)| terms.len()).sum::<usize>() as f64 / count;
    let frequency = |terms: &[(usize, String)], word: &str| {
        terms.iter().filter(|(_, term)| term == word).count() as f64
    };
    let query = terms(query);
    let idf = |(_, word): &(usize, String)| {
        let with =
            documents.iter().filter(|(_, terms)| frequency(terms, word) > 0.0).count() as f64;
        ((count - with + 0.5) / (with + 0.5) + 1.0).ln()
    };
    let idfs: Vec<_> = query.iter().map(idf).collect();
    let matches = |terms: &[(usize, String)]| match mode {
        Match::Any => query.iter().any(|(_, word)| frequency(terms, word) > 0.0),
        Match::All => query.iter().all(|(_, word)| frequency(terms, word) > 0.0),
        _ => terms.iter().any(|(start, _)| {
            query.iter().all(|(at, word)| terms.contains(&(start + at - query[0].0, word.clone())))
        }),
    };
    let score = |terms: &[(usize, String)]| {
        let norm = 1.2 * (0.25 + 0.75 * terms.len() as f64 / average);
        let frequencies = query.iter().map(|(_, word)| frequency(terms, word));
        frequencies.zip(&idfs).map(|(it, idf)| idf * 2.2 * it / (it + norm)).sum()
    };
    let matching = documents.iter().filter(|(_, terms)| !query.is_empty() && matches(terms));
    matching.map(|(id, terms)| (*id, score(terms))).collect()
}

/// `found` are the `k` best of `expected`, with their scores.
#[track_caller]
fn assert_best(found: &[(i64, f32)], mut expected: Vec<(i64, f64)>, k: usize) {
    expected.sort_by(|a, b| b.1.total_cmp(&a.1));
    assert_eq!(found.len(), k.min(expected.len()));
    for (&(id, score), (_, best)) in found.iter().zip(&expected) {
        let own = expected.iter().find(|row| row.0 == id).unwrap_or_else(|| panic!("row {id}")).1;
        assert!([own, *best].iter().all(|it| (f64::from(score) - it).abs() < 1e-4), "row {id}");
    }
}

fn problems(table: &Path) -> Vec<String> {
    let problems = colfmt::OpenOptions::new().verify(table).unwrap().problems;
    problems.iter().map(|problem| problem.fault.to_string()).collect()
}

fn index_files(table: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries(table.join("_indices")).flat_map(entries).collect();
    files.sort();
    files
}
