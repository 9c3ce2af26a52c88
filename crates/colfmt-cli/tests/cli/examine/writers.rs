//! Filters over the false statistics that real writers have left.

use colfmt::Bytes;

use super::forge::*;
use super::*;

fn count(mut file: Forgery, writer: &str, filter: &str) -> usize {
    let folder = Folder::new();
    file.footer.created_by = writer.to_owned();
    fs::write(folder.path().join("t.parquet"), file.bytes()).unwrap();
    folder.run(&["cat", "t.parquet", "--format", "jsonl", "--where", filter]).lines().count()
}

/// The `faulty` writers' files give the right `rows`. The `fixed` one is believed, and so misleads.
fn assert_ignored(lie: fn(&mut Forgery), faulty: &[&str], fixed: &str, filter: &str, rows: usize) {
    let mut file = Forgery::new();
    lie(&mut file);
    for writer in faulty {
        assert_eq!(count(file.clone(), writer, filter), rows, "{writer}");
    }
    assert_ne!(count(file, fixed, filter), rows, "{fixed}");
}

fn set_max(file: &mut Forgery, leaf: usize, max: &[u8]) {
    let statistics = &mut file.chunk(leaf).statistics;
    (statistics.max, statistics.legacy_max) = (Some(Bytes::copy_from_slice(max)), None);
}

const ARROW2: &str = "Arrow2 - Native Rust implementation of Arrow";
const POLARS_2_0: &str = "Polars (python) version 2.0.0 (build 22a147d)";
const POLARS_2_1: &str = "Polars (python) version 2.1.0 (build 7f902bd)";
const PYARROW_10: &str = "parquet-cpp-arrow version 10.0.1";
const PYARROW_11: &str = "parquet-cpp-arrow version 11.0.0";

#[test]
fn bounds_that_cover_only_some_pages_lose_no_row() {
    let floats = |file: &mut Forgery| set_max(file, SCORE, &1.0_f64.to_le_bytes());
    assert_ignored(floats, &["Polars", POLARS_2_0, ""], POLARS_2_1, "score = 2", 100);
    let unsigned = |file: &mut Forgery| set_max(file, BIG, &i64::MAX.to_le_bytes());
    assert_ignored(unsigned, &[POLARS_2_0], POLARS_2_1, "big >= 9223372036854775808", 150);
    let integers = |file: &mut Forgery| set_max(file, ID, &99_i64.to_le_bytes());
    assert_ignored(integers, &[ARROW2], "Polars", "id = 150", 1);
    let texts = |file: &mut Forgery| set_max(file, TEXT, b"row 1");
    assert_ignored(texts, &[PYARROW_10, "Polars"], PYARROW_11, "text > 'row 1' AND id < 7", 5);
}

#[test]
fn false_null_counts_lose_no_row() {
    let none = |file: &mut Forgery| file.chunk(TEXT).statistics.null_count = Some(0);
    let faulty = ["parquet-cpp version 1.5.1-SNAPSHOT", PYARROW_10, "Polars", ARROW2];
    assert_ignored(none, &faulty, PYARROW_11, "text IS NULL", 30);
    let all = |file: &mut Forgery| file.chunk(TEXT).statistics.null_count = Some(300);
    let fixed = "DuckDB version v1.1.3 (build 1986445)";
    assert_ignored(all, &["DuckDB", "Polars"], fixed, "text IS NOT NULL", 270);
}

#[test]
fn page_bounds_that_were_cut_lose_no_row() {
    let cut = |file: &mut Forgery| {
        file.edit_column_index(TEXT, |index| {
            index.min_values.iter_mut().chain(&mut index.max_values).for_each(|b| b.truncate(3));
        });
    };
    let faulty = ["github.com/segmentio/parquet-go", "hyparquet"];
    let fixed = "github.com/parquet-go/parquet-go version 0.25.1(build )";
    assert_ignored(cut, &faulty, fixed, "text = 'row 3' AND id < 7", 1);
}

#[test]
fn only_writers_without_faults_may_prove_that_rows_match() {
    let low = |file: &mut Forgery| set_max(file, ID, &99_i64.to_le_bytes());
    assert_ignored(low, &["unheard of", "DuckDB", PYARROW_10], PYARROW_11, "id < 100", 100);
}
