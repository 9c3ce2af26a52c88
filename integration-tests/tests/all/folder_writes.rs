//! Adding to a folder and replacing it, on a disk and in a store.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use arrow_array::{RecordBatch, record_batch};
use colfmt::write::{Mode, WriteSummary};
use colfmt::{Dataset, ErrorKind, OpenOptions, Result, Session, WriteOptions, Writer};
use colfmt_integration_tests::S3Bucket;
use colfmt_io::storage::{IfExists, Location};
use tempfile::TempDir;

use crate::shards::*;

/// A dataset's place, which does not exist yet.
struct Folder {
    url: String,
    storage: BTreeMap<String, String>,
    _home: Option<TempDir>,
}

impl Folder {
    fn on_disk() -> Self {
        let home = tempfile::tempdir().unwrap();
        let url = format!("{}/lake/events", home.path().display());
        Self { url, storage: BTreeMap::new(), _home: Some(home) }
    }

    fn everywhere() -> [Self; 2] {
        let bucket = S3Bucket::create();
        [
            Self::on_disk(),
            Self { url: bucket.url("lake/events"), storage: bucket.options(), _home: None },
        ]
    }

    fn at(&self, name: &str) -> Location {
        Session::new().storage_options(&self.storage).locate(&self.url).unwrap().join(name)
    }

    fn put(&self, name: &str, content: &[u8]) {
        self.at(name).create_parent().unwrap();
        self.at(name).write(content, IfExists::Replace).unwrap();
    }

    fn options(&self, mode: Mode) -> WriteOptions {
        WriteOptions::new().storage_options(self.storage.clone()).partition_by(["day"]).mode(mode)
    }

    /// A write whose first files exist, but do not count yet.
    fn start(&self, rows: &RecordBatch, mode: Mode) -> Result<Writer> {
        let mut writer =
            Writer::create(&self.url, rows.schema(), self.options(mode).max_file_size(1))?;
        writer.write(rows)?;
        // So many batches are dealt out to their partitions at once.
        (0..64).try_for_each(|_| writer.write(&rows.slice(0, 0)))?;
        Ok(writer)
    }

    fn write(&self, rows: &RecordBatch, mode: Mode) -> Result<WriteSummary> {
        self.start(rows, mode)?.finish()
    }

    fn open(&self, within: &str) -> Dataset {
        let options = OpenOptions::new().storage_options(self.storage.clone());
        options.open(format!("{}/{within}", self.url)).unwrap()
    }

    fn ids(&self) -> Vec<i64> {
        let mut all = ids(&self.open("").scan());
        all.sort_unstable();
        all
    }

    /// Hidden ones too.
    fn files(&self) -> Vec<String> {
        self.at("").list_files(|_| true).unwrap().into_iter().map(|file| file.name).collect()
    }
}

/// Each row's day is the tens of its id.
fn rows(ids: &[i64]) -> RecordBatch {
    let days: Vec<_> = ids.iter().map(|id| id / 10).collect();
    record_batch!(("id", Int64, ids.to_vec()), ("day", Int64, days)).unwrap()
}

fn typed(kind: &str, json: &str) -> RecordBatch {
    let file = from_json(&[("id", "Int64"), ("x", kind), ("day", "Int64")], json);
    Dataset::open(file).unwrap().take(&[0]).unwrap()
}

#[test]
fn days_are_added_run_again_and_replaced() {
    for folder in Folder::everywhere() {
        let steps: [(_, &[i64], &[i64], _); 8] = [
            (Mode::Create, &[], &[], 0),
            (Mode::Append, &[10, 20], &[10, 20], 1),
            (Mode::Append, &[21, 30], &[10, 20, 21, 30], 0),
            (Mode::OverwritePartitions, &[22], &[10, 22, 30], 2),
            (Mode::OverwritePartitions, &[], &[10, 22, 30], 0),
            (Mode::OverwritePartitions, &[11, 31, 40], &[11, 22, 31, 40], 2),
            (Mode::Append, &[], &[11, 22, 31, 40], 0),
            (Mode::Overwrite, &[50], &[50], 4),
        ];
        for (mode, new, all, removed) in steps {
            assert_eq!(folder.write(&rows(new), mode).unwrap().removed_files, removed, "{new:?}");
            assert_eq!(folder.ids(), all);
            assert_eq!(folder.files().len(), all.len().max(1), "{:?}", folder.files());
        }
        let refusal = folder.write(&rows(&[60]), Mode::Create).unwrap_err();
        assert_mentions(
            &refusal,
            &["`mode(\"append\")`", "overwrite-partitions", "`overwrite(true)`"],
        );
    }
}

#[test]
fn new_rows_unite_with_the_folder_or_nothing_is_written() {
    let folder = Folder::on_disk();
    let append = |kind, json| folder.write(&typed(kind, json), Mode::Append);
    append("Utf8", r#"{"id":1,"day":1}"#).unwrap();
    append("Int64", r#"{"id":2,"x":9007199254740993,"day":2}"#).unwrap();
    append("Utf8", r#"{"id":3,"day":3}"#).unwrap();
    let before = folder.files();
    assert_mentions(&append("Utf8", r#"{"x":"a","day":4}"#).unwrap_err(), &["column x", "Int64"]);
    assert_mentions(&append("Float64", r#"{"x":0.5,"day":4}"#).unwrap_err(), &["9007199254740993"]);
    let other_keys = WriteOptions::new().mode(Mode::Append).partition_by(["id"]);
    assert_mentions(
        &Writer::create(&folder.url, rows(&[]).schema(), other_keys).unwrap_err(),
        &["day"],
    );
    let text_key = record_batch!(("id", Int64, [4]), ("day", Utf8, ["x"])).unwrap();
    assert_mentions(&folder.write(&text_key, Mode::Append).unwrap_err(), &["column day"]);
    assert_eq!(folder.files(), before);

    // Each new file has the folder's columns and keys, for tools that go by one file.
    let mut writer =
        Writer::create(&folder.url, rows(&[]).schema(), WriteOptions::new().mode(Mode::Append))
            .unwrap();
    writer.write(&rows(&[40])).unwrap();
    writer.finish().unwrap();
    assert_eq!(types(&folder.open("day=4").scan()), ["Int64", "Int64"]);
}

#[test]
fn a_partition_is_found_however_another_tool_spelt_it() {
    for folder in Folder::everywhere() {
        folder.put("day=01/a.parquet", &numbered(10..11, 1));
        folder.put("day=02/a.parquet", &numbered(20..21, 1));
        folder.put("_metadata", b"stale");
        folder.write(&rows(&[11]), Mode::OverwritePartitions).unwrap();
        assert_eq!((ids(&folder.open("day=01").scan()), folder.files().len()), (vec![11], 2));
    }
}

#[test]
fn a_replacement_spares_what_is_not_its_own() {
    for folder in Folder::everywhere() {
        folder.write(&rows(&[10, 20]), Mode::Create).unwrap();
        ["README.md", "_notes/plan.txt"].iter().for_each(|name| folder.put(name, b"mine"));
        let writer = folder.start(&rows(&[30, 31]), Mode::Overwrite).unwrap();
        folder.put("day=1/late.parquet", &numbered(11..12, 1));
        folder.write(&rows(&[40]), Mode::Append).unwrap();
        assert_eq!(folder.ids(), [10, 11, 20, 40]);
        assert_eq!(writer.finish().unwrap().removed_files, 2);
        assert_eq!(folder.ids(), [11, 30, 31, 40]);
        assert!(folder.at("README.md").is_file().unwrap() && folder.files().len() == 6);
    }
}

#[test]
fn a_folder_with_other_data_is_refused() {
    let customers = from_json(&[("name", "Utf8")], "{}");
    let cases: [(&[&str], _); 8] = [
        (&["customers_2025.parquet"], "customers"),
        (&["partners.parquet"], "partners"),
        (&["orders/day=1/part-0.parquet"], "orders"),
        (&["day=1/part-0.parquet", "user=1/part-0.parquet"], "partitioned"),
        (&["customers.parquet"], "customers"),
        (&["../_delta_log/0.json", "day=1/part-0.parquet"], "Delta"),
        (&["metadata/v1.metadata.json"], "Iceberg"),
        (&["../_versions/1.manifest"], "Lance"),
    ];
    for (names, named) in cases {
        let folder = Folder::on_disk();
        fs::create_dir_all(&folder.url).unwrap();
        names.iter().for_each(|name| folder.put(name, &customers));
        let before = folder.files();
        assert_mentions(&folder.write(&rows(&[10]), Mode::Overwrite).unwrap_err(), &[named]);
        assert_eq!(folder.files(), before);
    }
}

#[test]
fn a_part_of_a_folder_does_not_replace_the_whole() {
    for folder in Folder::everywhere() {
        folder.write(&rows(&[10, 20]), Mode::Create).unwrap();
        let from = |source| {
            let options = folder.options(Mode::Overwrite).source(&folder.open(source));
            Writer::create(&folder.url, rows(&[]).schema(), options)
        };
        assert_mentions(&from("day=1").unwrap_err(), &["day=2"]);
        from("").unwrap();
    }
}

#[test]
fn of_two_writers_both_count_only_if_they_do_not_overlap() {
    use Mode::{Append, Overwrite, OverwritePartitions};
    let cases: [(_, &[i64], _, &[i64], _, &[i64]); 4] = [
        (Overwrite, &[11, 12], Overwrite, &[21], false, &[21]),
        (OverwritePartitions, &[11, 12], OverwritePartitions, &[13], false, &[13, 20]),
        (OverwritePartitions, &[11, 12], OverwritePartitions, &[21], true, &[11, 12, 21]),
        (Append, &[11, 12], Append, &[13], true, &[10, 11, 12, 13, 20]),
    ];
    for (slow_mode, slow, quick_mode, quick, both_count, expected) in cases {
        for folder in Folder::everywhere() {
            folder.write(&rows(&[10, 20]), Mode::Create).unwrap();
            let writer = folder.start(&rows(slow), slow_mode).unwrap();
            folder.write(&rows(quick), quick_mode).unwrap();
            let refusal = writer.finish().err().map(|error| error.kind());
            assert_eq!(refusal, (!both_count).then_some(ErrorKind::Conflict), "{}", folder.url);
            assert_eq!((&folder.ids()[..], folder.files().len()), (expected, expected.len()));
        }
    }
}

#[test]
fn new_files_and_folders_are_as_private_as_the_old() {
    let folder = Folder::on_disk();
    folder.write(&rows(&[10]), Mode::Create).unwrap();
    let root = Path::new(&folder.url);
    for (path, mode) in [("day=1/part-000000.parquet", 0o640), ("day=1", 0o2750), ("", 0o710)] {
        fs::set_permissions(root.join(path), Permissions::from_mode(mode)).unwrap();
    }
    for (id, mode) in [(20, Mode::Append), (21, Mode::OverwritePartitions), (30, Mode::Overwrite)] {
        folder.write(&rows(&[id]), mode).unwrap();
        let file = root.join(folder.files().pop().unwrap());
        let modes: Vec<_> =
            file.ancestors().take(3).map(|p| p.metadata().unwrap().mode() & 0o7777).collect();
        assert_eq!(modes, [0o640, 0o2750, 0o710], "{mode:?}");
    }
}

#[test]
fn unfinished_files_on_a_disk_are_not_named_as_parquet() {
    let folder = Folder::on_disk();
    folder.write(&rows(&[10]), Mode::Create).unwrap();
    let _writer = folder.start(&rows(&[20, 21, 22]), Mode::Overwrite).unwrap();
    assert_eq!(folder.files().len(), 1);
    let files =
        Vec::from_iter(folder.at("..").list_files(|_| true).unwrap().into_iter().map(|f| f.name));
    assert!(files.len() > 3 && files.iter().filter(|name| name.ends_with(".parquet")).count() == 1);
}

/// Two writes were killed: one before its commit, with the id 30, and one after, with 11 for 10.
#[test]
fn stored_markers_are_honoured_and_then_settled() {
    let stored =
        Location::local(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/0.2.0/interrupted"));
    let folder = Folder::on_disk();
    for file in stored.list_files(|_| true).unwrap() {
        folder.put(&file.name, &file.location.read().unwrap());
        let copy = File::options().append(true).open(Path::new(&folder.url).join(&file.name));
        copy.unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1_767_225_600)).unwrap();
    }
    assert_eq!(folder.ids(), [11, 20]);
    assert_eq!(types(&folder.open("").scan()), ["Int64", "Int8"]);
    assert_eq!(ids(&folder.open("day=1").scan()), [11]);
    folder.write(&rows(&[40]), Mode::Append).unwrap();
    assert_eq!((folder.ids(), folder.files().len()), (vec![11, 20, 40], 3));
}

#[test]
fn the_next_write_removes_a_dead_writers_files_from_a_store() {
    let [_, folder] = Folder::everywhere();
    folder.write(&rows(&[10]), Mode::Create).unwrap();
    let dead = "10000000000000abcdef01a";
    folder.put(&format!(".colfmt-{dead}.pending"), b"");
    folder.put(&format!("day=1/part-{dead}-000000.parquet"), &numbered(11..12, 1));
    assert_eq!((folder.ids(), ids(&folder.open("day=1").scan())), (vec![10], vec![10]));
    folder.write(&rows(&[20]), Mode::Append).unwrap();
    assert_eq!(folder.files().iter().filter(|name| name.ends_with(".parquet")).count(), 2);
    assert_eq!(folder.ids(), [10, 20]);
}

#[test]
fn a_reader_beside_a_writer_gets_one_writes_rows_or_an_error() {
    let round = |round: i64| rows(&Vec::from_iter((0..8).map(|day| day * 10 + round % 10)));
    for mode in [Mode::Overwrite, Mode::OverwritePartitions] {
        let folder = Folder::on_disk();
        folder.write(&round(0), Mode::Create).unwrap();
        std::thread::scope(|scope| {
            let writer =
                scope.spawn(|| (1..25).try_for_each(|n| folder.write(&round(n), mode).map(drop)));
            while !writer.is_finished() {
                let Ok(dataset) = Dataset::open(&folder.url) else { continue };
                if let Err(error) = dataset.schema() {
                    assert_mentions(&error, &["changed since it was opened"]);
                    continue;
                }
                let rounds: Vec<_> = ids(&dataset.scan()).iter().map(|id| id % 10).collect();
                assert_eq!(rounds, [rounds[0]; 8]);
            }
            writer.join().unwrap().unwrap();
        });
    }
}

#[test]
fn a_write_fails_if_another_has_added_files_that_it_would_not_unite_with() {
    for mode in [Mode::Append, Mode::Overwrite] {
        for folder in Folder::everywhere() {
            folder.write(&rows(&[10]), Mode::Create).unwrap();
            let slow =
                Writer::create(&folder.url, typed("Float64", "{}").schema(), folder.options(mode));
            let mut slow = slow.unwrap();
            slow.write(&typed("Float64", r#"{"id":20,"x":0.5,"day":2}"#)).unwrap();
            let large = typed("Int64", r#"{"id":30,"x":9007199254740993,"day":3}"#);
            assert_eq!(folder.write(&large, Mode::Append).unwrap().changed_columns, ["x"]);
            assert_eq!(slow.finish().unwrap_err().kind(), ErrorKind::Conflict);
            assert_eq!(folder.ids(), [10, 30]);
        }
    }
}

#[test]
fn rows_from_a_private_partition_stay_private_in_another_layout() {
    let folder = Folder::on_disk();
    folder.write(&rows(&[10, 20]), Mode::Create).unwrap();
    let root = Path::new(&folder.url);
    fs::set_permissions(root.join("day=1"), Permissions::from_mode(0o700)).unwrap();
    let flat = WriteOptions::new().max_file_size(1 << 20).overwrite(true);
    let mut writer = Writer::create(root, rows(&[]).schema(), flat).unwrap();
    writer.write(&rows(&[10, 20])).unwrap();
    writer.finish().unwrap();
    assert_eq!(root.join(&folder.files()[0]).metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn a_partition_takes_only_its_own_rows_and_a_tables_file_is_not_replaced() {
    let folder = Folder::on_disk();
    folder.write(&rows(&[10]), Mode::Create).unwrap();
    let create = |name, mode| {
        Writer::create(
            format!("{}/{name}", folder.url),
            rows(&[]).schema(),
            WriteOptions::new().mode(mode),
        )
    };
    let mut writer = create("day=1", Mode::Append).unwrap();
    writer.write(&rows(&[11])).unwrap();
    assert_mentions(&writer.write(&rows(&[20])).unwrap_err(), &["column day"]);
    folder.put("_delta_log/0.json", b"{}");
    assert_mentions(&create("day=1/part-000000.parquet", Mode::Overwrite).unwrap_err(), &["Delta"]);
}

#[test]
fn a_write_to_a_partition_and_one_to_its_dataset_do_not_both_replace_it() {
    let [_, folder] = Folder::everywhere();
    folder.write(&rows(&[10, 20]), Mode::Create).unwrap();
    let whole = folder.start(&rows(&[11, 12]), Mode::OverwritePartitions).unwrap();
    let options = WriteOptions::new().storage_options(folder.storage.clone()).overwrite(true);
    let (place, one) = (format!("{}/day=1", folder.url), rows(&[13]).project(&[0]).unwrap());
    let mut part = Writer::create(place, one.schema(), options.max_file_size(1 << 20)).unwrap();
    part.write(&one).unwrap();
    part.finish().unwrap();
    assert!(folder.files().iter().any(|name| name.ends_with(".outcome")), "it is not aborted");
    assert_eq!(whole.finish().unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(folder.ids(), [13, 20]);
}
