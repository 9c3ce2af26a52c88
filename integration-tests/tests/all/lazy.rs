//! A filter on partition keys opens only the files that it leaves.

use std::fs::File;
use std::time::{Duration, SystemTime};

use colfmt::{Dataset, ErrorKind, OpenOptions, Scan, Session, WriteOptions, Writer};
use colfmt_integration_tests::S3Bucket;
use colfmt_io::storage::IfExists;

use crate::shards::*;

fn filtered(folder: &tempfile::TempDir, filter: &str) -> Scan {
    Dataset::open(folder.path()).unwrap().scan().filter(filter.parse().unwrap())
}

#[test]
fn one_day_of_many_on_s3_takes_few_requests() {
    let bucket = S3Bucket::create();
    let root =
        Session::new().storage_options(bucket.options()).locate(bucket.url("lake/events")).unwrap();
    for day in 0..40 {
        let file = root.join(&format!("day={day}/part.parquet"));
        file.write(&numbered(day..day + 1, 1), IfExists::Fail).unwrap();
    }
    let before = bucket.requests();
    let options = OpenOptions::new().storage_options(bucket.options());
    let dataset = options.open(bucket.url("lake/events")).unwrap();
    let scan = dataset.scan().filter("day = 17 AND id > 3".parse().unwrap());
    assert_eq!(ids(&scan), [17]);
    assert_eq!(scan.metrics().files_pruned(), 39);
    assert!(bucket.requests() - before <= 10, "{} requests", bucket.requests() - before);
    assert_eq!(dataset.num_rows().unwrap(), 40);
}

#[test]
fn files_that_are_ruled_out_are_not_opened() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "day=1/a.parquet", "not Parquet");
    save(folder.path(), "day=2/a.parquet", numbered(2..3, 1));
    save(folder.path(), "day=3/a.parquet", numbered(3..4, 1));
    assert_eq!(ids(&filtered(&folder, "day > 1")), [2, 3]);
    assert_eq!(filtered(&folder, "day = 2 AND id = 3").count().unwrap(), 0);
    for filter in ["day < 3", "day = 2 OR id = 3"] {
        assert_eq!(failure(&filtered(&folder, filter)).kind(), ErrorKind::Corrupt);
    }
    let dataset = Dataset::open(folder.path()).unwrap();
    assert_eq!((dataset.files().len(), dataset.known_num_rows()), (3, None));
    assert_mentions(&dataset.schema().unwrap_err(), &["day=1/a.parquet"]);
}

#[test]
fn a_scan_has_the_columns_of_the_files_that_it_opens_until_all_are_known() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "day=1/a.parquet", from_json(&[("id", "Int32")], r#"{"id":1}"#));
    let later = from_json(&[("id", "Int64"), ("new", "Utf8")], r#"{"id":2,"new":"x"}"#);
    save(folder.path(), "day=2/a.parquet", later);
    assert_eq!(types(&filtered(&folder, "day = 1").columns(["new"])), ["Utf8"]);
    assert_eq!(filtered(&folder, "day = 1 AND new IS NULL").count().unwrap(), 1);
    assert_eq!(json(filtered(&folder, "day = 3").batches().unwrap()), "");

    let early = filtered(&folder, "day = 1");
    assert_eq!(types(&early), ["Int32", "Int64"]);
    assert_eq!(early.dataset().schema().unwrap().fields().len(), 3);
    assert_eq!(types(&early), ["Int32", "Int64"], "a scan keeps its schema");
    let late = early.dataset().scan().filter("day = 1".parse().unwrap());
    assert_eq!(types(&late), ["Int64", "Utf8", "Int64"]);
}

#[test]
fn rows_and_columns_keep_their_numbers() {
    let folder = tempfile::tempdir().unwrap();
    for day in 0..3 {
        save(folder.path(), &format!("day={day}/a.parquet"), numbered(day * 2..day * 2 + 2, 9));
    }
    let day = || filtered(&folder, "day = 1");
    assert_eq!(ids_of(day().take(&[3, 0, 2]).unwrap()), [3, 2]);
    assert_eq!(ids(&day().row_ranges([0..1, 3..6])), [3]);
    let shares = day().split(2).unwrap();
    assert_eq!(shares.iter().map(ids).collect::<Vec<_>>(), [[2], [3]]);
    assert_eq!(ids(&Scan::deserialize(&day().serialize().unwrap()).unwrap()), [2, 3]);
}

#[test]
fn shares_copies_and_takes_have_the_columns_of_their_scan() {
    let folder = with_a_later_column();
    let scan = filtered(&folder, "day = 1");
    let schema = scan.schema().unwrap();
    assert_eq!(schema.fields().len(), 2);
    let mut copies = scan.split(1).unwrap();
    copies.push(Scan::deserialize(&scan.serialize().unwrap()).unwrap());
    for copy in copies {
        assert_eq!((copy.schema().unwrap(), ids(&copy)), (schema.clone(), vec![1]));
    }
    let taken = scan.take_batch(&[0, 1, 2]).unwrap();
    assert_eq!((taken.schema().fields(), taken.num_rows()), (schema.fields(), 1));
}

fn with_a_later_column() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let later = from_json(&[("id", "Int64"), ("new", "Int32")], r#"{"id":2,"new":5}"#);
    save(folder.path(), "day=0/a.parquet", from_json(&[("id", "Int64")], r#"{"id":0}"#));
    save(folder.path(), "day=1/a.parquet", from_json(&[("id", "Int64")], r#"{"id":1}"#));
    save(folder.path(), "day=2/a.parquet", later);
    folder
}

#[test]
fn options_may_name_a_column_that_only_other_files_have() {
    let folder = with_a_later_column();
    let typed = OpenOptions::new().types([("new", colfmt::format::parse_type("f64").unwrap())]);
    let scan = typed.open(folder.path()).unwrap().scan().filter("day = 1".parse().unwrap());
    assert_eq!(types(&scan), ["Int64", "Float64", "Int64"]);

    let sorted = WriteOptions::new().sort_by("new", Default::default());
    for mut options in [sorted, WriteOptions::new().rename("new", "old")] {
        let scan = options.fit_scan(filtered(&folder, "day = 1")).unwrap();
        assert_eq!(types(&scan), ["Int64", "Int32", "Int64"]);
    }
}

#[test]
fn a_file_whose_path_lacks_the_key_is_not_ruled_out() {
    let folder = tempfile::tempdir().unwrap();
    let rows = r#"{"id":1,"day":1} {"id":2,"day":2}"#;
    save(folder.path(), "history.parquet", from_json(&[("id", "Int64"), ("day", "Int64")], rows));
    save(folder.path(), "day=2/a.parquet", from_json(&[("id", "Int64")], r#"{"id":3}"#));
    save(folder.path(), "day=3/a.parquet", "not Parquet");
    assert_eq!(ids(&filtered(&folder, "day = 1")), [1]);
    assert_eq!(ids(&filtered(&folder, "day = 2")), [3, 2]);
}

#[test]
fn a_key_has_its_recorded_type_though_its_values_look_like_another() {
    let folder = tempfile::tempdir().unwrap();
    let rows = r#"{"id":1,"zip":"9"} {"id":2,"zip":"10"} {"id":3,"zip":"80"}"#;
    let rows = Dataset::open(from_json(&[("id", "Int64"), ("zip", "Utf8")], rows)).unwrap();
    let rows = rows.take(&[0, 1, 2]).unwrap();
    let options = WriteOptions::new().partition_by(["zip"]).overwrite(true);
    let mut writer = Writer::create(folder.path(), rows.schema(), options).unwrap();
    writer.write(&rows).unwrap();
    writer.finish().unwrap();
    assert_eq!(ids(&filtered(&folder, "zip > '50'")), [3, 1]);
}

#[test]
fn a_stored_column_prunes_by_its_folder_only_if_the_two_agree() {
    let file = |id: i64, day: i64| {
        from_json(&[("id", "Int64"), ("day", "Int32")], &format!(r#"{{"id":{id},"day":{day}}}"#))
    };
    let alike = tempfile::tempdir().unwrap();
    save(alike.path(), "day=1/00000000.parquet", "not Parquet");
    save(alike.path(), "day=2/00000000.parquet", file(2, 2));
    assert_eq!(ids(&filtered(&alike, "day = 2")), [2]);

    let shifted = tempfile::tempdir().unwrap();
    save(shifted.path(), "day=1/00000000.parquet", file(1, 2));
    save(shifted.path(), "day=2/00000000.parquet", file(2, 3));
    assert_eq!(ids(&filtered(&shifted, "day = 2")), [1]);
    assert_eq!(ids(&filtered(&shifted, "day = 3")), [2]);

    let late_rows = tempfile::tempdir().unwrap();
    save(late_rows.path(), "day=1/20260101.parquet", file(1, 1));
    save(late_rows.path(), "day=2/20260102.parquet", file(2, 1));
    assert_eq!(ids(&filtered(&late_rows, "day = 1")), [1, 2]);
}

#[test]
fn a_file_that_changes_after_the_listing_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for day in 1..=3 {
        save(folder.path(), &format!("day={day}/a.parquet"), numbered(0..1, 1));
    }
    let dataset = Dataset::open(folder.path()).unwrap();
    std::fs::remove_file(folder.path().join("day=1/a.parquet")).unwrap();
    let touched = File::open(folder.path().join("day=2/a.parquet")).unwrap();
    touched.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    for day in ["day=1", "day=2"] {
        let error = failure(&dataset.scan().filter(day.parse().unwrap()));
        assert_mentions(&error, &[day, "changed since it was opened"]);
    }
    assert_eq!(ids(&dataset.scan().filter("day = 3".parse().unwrap())), [0]);
}
