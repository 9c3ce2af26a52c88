//! Finding a dataset's files, and their Hive partitions.

use colfmt::dataset::DatasetInput;
use colfmt::{Dataset, ErrorKind, Filter, col};

use crate::shards::*;

fn ids_at(input: impl Into<DatasetInput>) -> Vec<i64> {
    ids(&Dataset::open(input).unwrap().scan())
}

#[test]
fn folders_and_globs_give_visible_files_in_name_order_and_lists_stay_as_given() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    for (id, name) in (0..).zip(["a.parquet", "b/1.parquet", "b/2", "c[1].parquet", "d1.parquet"]) {
        save(folder.path(), name, numbered(id..id + 1, 10));
    }
    for name in ["_SUCCESS", ".a.parquet.crc", "_temporary/x.parquet", "b/.hidden/x.parquet"] {
        save(folder.path(), name, "not Parquet");
    }
    assert_eq!(ids_at(folder.path()), [0, 1, 2, 3, 4]);
    assert_eq!(ids_at(at("*.parquet")), [0, 3, 4]);
    assert_eq!(ids_at(at("**/*1.parquet")), [1, 4]);
    assert_eq!(ids_at(at("c[1].parquet")), [3]);
    assert_eq!(ids_at(at("d[1].parquet")), [4]);
    assert_eq!(ids_at([at("d1.parquet"), at("b"), at("d1.parquet")]), [4, 1, 2, 4]);
    assert_eq!(ids_at([DatasetInput::from(numbered(9..10, 10)), at("a.parquet").into()]), [9, 0]);
}

#[test]
fn nothing_to_read_is_an_error_that_names_the_place() {
    let folder = tempfile::tempdir().unwrap();
    for place in ["", "missing.parquet", "*.parquet"].map(|name| folder.path().join(name)) {
        let error = Dataset::open(&place).unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::NotFound, place.to_str()));
    }
    assert_eq!(Dataset::open("").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(Dataset::open(Vec::<String>::new()).unwrap_err().kind(), ErrorKind::InvalidInput);
    save(folder.path(), "notes.txt", "some notes about the data");
    assert_mentions(&Dataset::open(folder.path()).unwrap_err(), &["notes.txt"]);
}

#[test]
fn partitions_become_typed_columns_and_rule_out_files() {
    let folder = tempfile::tempdir().unwrap();
    let partitions = [
        "day=2024-01-31/n=-1/s=007",
        "day=2024-02-01/n=__HIVE_DEFAULT_PARTITION__/s=a%2Fb",
        "other",
    ];
    for (id, partition) in (0..).zip(partitions) {
        save(folder.path(), &format!("{partition}/f.parquet"), numbered(id..id + 1, 10));
    }
    let dataset = Dataset::open(folder.path()).unwrap();
    assert_eq!(types(&dataset.scan()), ["Int64", "Utf8", "Date32", "Int64", "Utf8"]);
    let keys = dataset.scan().columns(["s", "n", "day"]).dictionaries(["s"]);
    let expected = r#"{"s":"007","n":-1,"day":"2024-01-31"} {"s":"a/b","day":"2024-02-01"} {}"#;
    assert_eq!(json(keys.batches().unwrap()), expected);
    let cases: [(_, &[i64], _); 4] = [
        ("day > DATE '2024-01-31'", &[1], 2),
        ("n IS NULL", &[1, 2], 1),
        ("s = 'a/b' OR id = 0", &[0, 1], 0),
        ("n < id", &[0], 2),
    ];
    for (sql, expected, skipped) in cases {
        let scan = dataset.scan().filter(Filter::parse(sql).unwrap());
        assert_eq!((&ids(&scan)[..], scan.metrics().files_pruned()), (expected, skipped), "{sql}");
    }
}

#[test]
fn a_stored_column_goes_before_a_partition_of_its_name() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "k=1/a", from_json(&[("id", "Int64"), ("k", "Int8")], r#"{"id":0,"k":5}"#));
    save(folder.path(), "k=2/a", from_json(&[("id", "Int64")], r#"{"id":1}"#));
    let scan = Dataset::open(folder.path()).unwrap().scan();
    assert_eq!(types(&scan), ["Int64", "Int8"]);
    assert_eq!(json(scan.batches().unwrap()), r#"{"id":0,"k":5} {"id":1,"k":2}"#);
    assert_eq!(ids(&scan.filter(col("k").is_in([1, 2]))), [1]);
}

#[test]
fn a_file_that_is_overwritten_after_opening_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "a.parquet", numbered(0..10, 10));
    let dataset = Dataset::open(folder.path()).unwrap();
    save(folder.path(), "a.parquet", numbered(10..30, 10));
    assert_mentions(&failure(&dataset.scan()), &["a.parquet", "has changed"]);
}
