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
    assert_mentions(&Dataset::open(folder.path()).unwrap_err(), &["notes.txt", "glob"]);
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

#[test]
fn markers_and_a_readme_are_passed_over_but_an_empty_data_file_is_not() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "a.parquet", numbered(0..1, 10));
    for (name, content) in [("README.md", "# Data"), ("k=1/readme", "notes"), ("done.flag", "")] {
        save(folder.path(), name, content);
    }
    assert_eq!(ids_at(folder.path()), [0]);
    save(folder.path(), "b.parquet", "");
    assert_mentions(&Dataset::open(folder.path()).unwrap_err(), &["b.parquet", "empty"]);
}

#[test]
fn a_table_of_another_format_is_refused_from_above_and_from_within() {
    let formats = [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/00001-5f2c.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ];
    for (metadata, format) in formats {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        save(&at("t"), metadata, "{}");
        save(&at("t"), "data/k=1/a.parquet", numbered(0..1, 10));
        save(&at("u"), "b.parquet", numbered(1..2, 10));
        save(&at("u"), "metadata/_notes.metadata.json", "{}");
        std::os::unix::fs::symlink(at("t/data"), at("_link")).unwrap();
        for place in ["", "t", "t/data/k=1", "t/data/*/*.parquet", "*/data/**/*.parquet", "_link"] {
            let error = Dataset::open(at(place)).unwrap_err();
            let kind = match (format, place) {
                ("Iceberg", "t") => ErrorKind::InvalidInput,
                ("Delta", "t") => ErrorKind::Corrupt,
                _ => ErrorKind::Unsupported,
            };
            assert_eq!(error.kind(), kind, "{place}");
            assert_mentions(&error, &[format]);
        }
        assert_eq!(ids_at([at("t/data/k=1/a.parquet"), at("*/b.parquet"), at("u")]), [0, 1, 1]);
    }
}

#[test]
fn places_that_are_listed_one_by_one_keep_the_keys_in_which_they_differ() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join("env=test").join(name);
    save(&at("day=1"), "a.parquet", numbered(0..1, 10));
    save(&at("day=12"), "a.parquet", numbered(1..2, 10));
    for end in ["", "/a.parquet", "/*.parquet"] {
        let places = ["day=1", "day=1/../day=12"].map(|day| at(&format!("{day}{end}")));
        let scan = Dataset::open(places).unwrap().scan();
        assert_eq!(types(&scan), ["Int64", "Utf8", "Int64"]);
        assert_eq!(ids(&scan.filter(col("day").eq(12))), [1]);
    }
    assert_eq!(types(&Dataset::open(at("day=1/a.parquet")).unwrap().scan()).len(), 2);
}

#[test]
fn a_padded_key_stays_text_and_compares_with_numbers_by_value() {
    let folder = tempfile::tempdir().unwrap();
    for (id, month) in (0..).zip(["01", "02", "10", "__HIVE_DEFAULT_PARTITION__"]) {
        save(folder.path(), &format!("month={month}/a.parquet"), numbered(id..id + 1, 10));
    }
    let scan = Dataset::open(folder.path()).unwrap().scan();
    assert_eq!(types(&scan)[2], "Utf8");
    let cases: [(_, &[i64]); 5] = [
        ("month = 1", &[0]),
        ("month BETWEEN 2 AND 10", &[1, 2]),
        ("month NOT IN (1, 10)", &[1]),
        ("month = '1'", &[]),
        ("month > 1.5 AND month LIKE '0%'", &[1]),
    ];
    for (sql, expected) in cases {
        let scan = scan.clone().filter(Filter::parse(sql).unwrap());
        assert_eq!(ids(&scan), expected, "{sql}");
        assert_eq!(scan.metrics().files_pruned(), 4 - expected.len() as u64);
    }
}
