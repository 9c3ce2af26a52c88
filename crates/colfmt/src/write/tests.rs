use std::fs;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int8Array, Int64Array, StringArray, StringViewArray,
    record_batch,
};
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat_batches;
use rand::prelude::*;

use super::*;
use crate::{Dataset, ErrorKind};

fn write(path: &Path, batches: &[RecordBatch], options: WriteOptions) -> Result<WriteSummary> {
    let mut writer = Writer::create(path, batches[0].schema(), options)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish()
}

fn read(path: &Path) -> RecordBatch {
    let dataset = Dataset::open(path).unwrap();
    let batches: Vec<_> = dataset.scan().batches().unwrap().map(Result::unwrap).collect();
    concat_batches(&dataset.schema().unwrap(), &batches).unwrap()
}

/// Hidden files too.
fn files(folder: &Path) -> Vec<String> {
    let files = Location::local(folder).list_files(|_| true).unwrap();
    files.into_iter().map(|file| file.name).collect()
}

fn ids(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    let ids = Arc::new(Int64Array::from_iter_values(values)) as ArrayRef;
    RecordBatch::try_from_iter([("id", ids)]).unwrap()
}

#[test]
fn an_output_appears_only_when_finished_and_replaces_only_when_asked() {
    for options in [WriteOptions::new(), WriteOptions::new().max_file_size(1 << 20)] {
        let folder = tempfile::tempdir().unwrap();
        let (path, old, new) = (folder.path().join("t.parquet"), ids([1, 2]), ids([3]));
        write(&path, std::slice::from_ref(&old), options.clone()).unwrap();
        let before = files(folder.path());
        let refused = Writer::create(&path, new.schema(), options.clone()).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::AlreadyExists);

        let options = options.overwrite(true).row_group_rows(1);
        let mut dropped = Writer::create(&path, new.schema(), options.clone()).unwrap();
        dropped.write(&new).unwrap();
        assert_eq!(read(&path), old);
        drop(dropped);
        assert_eq!((read(&path), files(folder.path())), (old, before.clone()));

        write(&path, std::slice::from_ref(&new), options).unwrap();
        assert_eq!((read(&path), files(folder.path()).len()), (new, before.len()));
    }
}

#[test]
fn partitions_are_escaped_folders_that_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let batch = record_batch!(
        ("lang", Utf8, [Some("zh/TW"), None, Some("en"), Some("zh/TW")]),
        ("id", Int64, [0, 1, 2, 3]),
        ("year", Int64, [2024, 2024, -1, 2024])
    );
    let options = WriteOptions::new().partition_by(["lang", "year"]).bloom(["lang"]);
    let written = write(folder.path(), &[batch.unwrap()], options).unwrap();
    let expected =
        ["lang=__HIVE_DEFAULT_PARTITION__/year=2024", "lang=en/year=-1", "lang=zh%2FTW/year=2024"];
    assert_eq!(files(folder.path()), expected.map(|name| format!("{name}/part-000000.parquet")));
    assert_eq!((written.rows, written.files), (4, 3));
    let expected = record_batch!(
        ("id", Int64, [1, 2, 0, 3]),
        ("lang", Utf8, [None, Some("en"), Some("zh/TW"), Some("zh/TW")]),
        ("year", Int64, [2024, -1, 2024, 2024])
    );
    assert_eq!(read(folder.path()), expected.unwrap());
}

#[test]
fn many_partitions_keep_their_rows_in_order_when_memory_runs_short() {
    let folder = tempfile::tempdir().unwrap();
    let batch = |rows: Vec<i64>| {
        let text = StringViewArray::from_iter_values(rows.iter().map(|n| format!("{n:20}")));
        let keys = Int64Array::from_iter_values(rows.iter().map(|n| 10 + n % 30));
        let columns = [("text", Arc::new(text) as ArrayRef, false), ("key", Arc::new(keys), true)];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    let batches: Vec<_> = (0..150).map(|n| batch((n * 20..n * 20 + 20).collect())).collect();
    let options = WriteOptions::new().partition_by(["key"]).row_group_bytes(10_000);
    assert_eq!(write(folder.path(), &batches, options).unwrap().files, 30);
    assert_eq!(read(folder.path()), batch((0..30).flat_map(|n| (n..3000).step_by(30)).collect()));
}

#[test]
fn files_roll_just_under_their_limit() {
    const LIMIT: u64 = 60_000;
    let mut rng = StdRng::seed_from_u64(0);
    for (spread, bloom) in [(i64::MAX, None), (1000, None), (i64::MAX, Some("id"))] {
        let folder = tempfile::tempdir().unwrap();
        let batch = ids((0..100_000).map(|_| rng.random_range(0..spread)));
        let options = WriteOptions::new().max_file_size(LIMIT).bloom(bloom);
        let written = write(folder.path(), std::slice::from_ref(&batch), options).unwrap();
        let size = |name: &String| fs::metadata(folder.path().join(name)).unwrap().len();
        let sizes: Vec<u64> = files(folder.path()).iter().map(size).collect();
        assert_eq!((sizes.len() as u64, sizes.iter().sum()), (written.files, written.bytes));
        assert!(sizes.iter().all(|&size| size <= LIMIT), "{sizes:?}");
        assert!(bloom.is_some() || sizes.iter().rev().skip(1).all(|&size| size > LIMIT * 3 / 4));
        assert_eq!(read(folder.path()), batch);
    }
}

#[test]
fn a_folder_without_rows_still_has_the_schema() {
    let folder = tempfile::tempdir().unwrap();
    let empty = record_batch!(("id", Int64, [1]), ("key", Utf8, ["a"])).unwrap().slice(0, 0);
    write(folder.path(), std::slice::from_ref(&empty), WriteOptions::new().partition_by(["key"]))
        .unwrap();
    assert_eq!(read(folder.path()), empty);
}

#[test]
fn a_folder_with_other_files_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    let options = WriteOptions::new().max_file_size(1000).overwrite(true);
    let error = write(folder.path(), &[ids([1])], options).unwrap_err();
    assert!(error.to_string().contains("notes.txt"), "{error}");
    assert_eq!(files(folder.path()), ["notes.txt"]);
}

#[test]
fn ordered_categories_keep_their_order_through_small_batches_and_partitions() {
    const GRADES: [&str; 4] = ["low", "middle", "high", "unused"];
    let row = |row: i8| {
        let names = Arc::new(StringArray::from(GRADES.to_vec()));
        let grade = DictionaryArray::new(Int8Array::from(vec![2 - row % 3]), names);
        let ordered = Field::new("grade", grade.data_type().clone(), false);
        let fields = [ids([0]).schema().field(0).clone(), ordered.with_dict_is_ordered(true)];
        let columns = vec![ids([i64::from(row % 2)]).column(0).clone(), Arc::new(grade)];
        RecordBatch::try_new(Arc::new(Schema::new(fields.to_vec())), columns).unwrap()
    };
    let batches: Vec<_> = (0..100).map(row).collect();
    for options in [WriteOptions::new(), WriteOptions::new().partition_by(["id"])] {
        let folder = tempfile::tempdir().unwrap();
        write(&folder.path().join("t"), &batches, options).unwrap();
        let back = Dataset::open(folder.path().join("t")).unwrap().take(&[0]).unwrap();
        let names = back["grade"].as_any_dictionary().values().as_string::<i32>();
        assert_eq!(names, &StringArray::from(GRADES.to_vec()));
    }
}

#[test]
fn partition_keys_come_back_in_their_types() {
    let cases = [
        ("Utf8", "10115", "10115"),
        ("Boolean", "true", "true"),
        ("UInt8", "7", "7"),
        ("Float32", "0.1", "0.1"),
        ("Decimal128(5, 2)", "9.5", "9.50"),
        ("Date64", "2026-01-01", "2026-01-01"),
        ("Time64(us)", "08:30:00", "08%3A30%3A00"),
        ("Timestamp(s)", "2026-01-01T08:00:00", "2026-01-01%2008%3A00%3A00"),
        (
            r#"Timestamp(ns, "Asia/Seoul")"#,
            "2026-01-01T09:00:00.25",
            "2026-01-01%2000%3A00%3A00.250%2B00%3A00",
        ),
    ];
    for (data_type, value, name) in cases {
        let folder = tempfile::tempdir().unwrap();
        let texts = StringArray::from(vec![Some(value), None]);
        let key = arrow_cast::cast(&texts, &data_type.parse().unwrap()).unwrap();
        let columns = [("id", ids([1, 2]).column(0).clone(), false), ("A key", key, true)];
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let options = WriteOptions::new().partition_by(["A key"]);
        write(folder.path(), std::slice::from_ref(&batch), options).unwrap();
        assert!(folder.path().join(format!("A key={name}")).is_dir(), "{:?}", files(folder.path()));
        let rows = Dataset::open(folder.path()).unwrap().scan().filter(crate::col("id").eq(1));
        assert_eq!(rows.batches().unwrap().next().unwrap().unwrap(), batch.slice(0, 1));
    }
}
