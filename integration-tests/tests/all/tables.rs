//! Lance tables behind `Dataset`, on a disk and on an S3 server.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{Int64Array, LargeBinaryArray, RecordBatch, RecordBatchIterator};
use arrow_schema::{DataType, Field, Schema};
use colfmt::scan::ScanReader;
use colfmt::table::Blob;
use colfmt::{Dataset, ErrorKind, OpenOptions, Scan, Table, WriteOptions, Writer, col};
use colfmt_integration_tests::S3Bucket;
use tempfile::TempDir;

use crate::shards::*;

fn rows(ids: Range<i64>) -> ScanReader {
    Dataset::open(numbered(ids, 1000)).unwrap().scan().batches().unwrap()
}

fn sorted_ids(dataset: &Dataset) -> Vec<i64> {
    let mut found = ids(&dataset.scan());
    found.sort_unstable();
    found
}

/// Two fragments with the ids 0 to 99, of which those in the thirties and sixties are deleted.
fn with_gaps() -> (TempDir, Table, Vec<i64>) {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(folder.path().join("t.lance"), rows(0..50)).unwrap();
    table.append(rows(50..100)).unwrap();
    table.delete("id BETWEEN 30 AND 39 OR text LIKE '%row 6_'".parse().unwrap()).unwrap();
    (folder, table, (0..100).filter(|id| ![3, 6].contains(&(id / 10))).collect())
}

#[test]
fn row_numbers_leave_out_deleted_rows() {
    let (_folder, table, live) = with_gaps();
    let dataset = table.dataset().unwrap();
    assert_eq!((dataset.num_rows().unwrap(), dataset.version()), (80, Some(3)));
    assert_eq!(ids(&dataset.scan()), live);
    assert_eq!(ids_of(dataset.scan().take(&[79, 30, 0, 50, 30]).unwrap()), [99, 40, 0, 70, 40]);
    assert_eq!(ids(&dataset.scan().filter(col("id").gt(28)).limit(3)), [29, 40, 41]);
    assert_eq!(dataset.take(&[80]).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn the_saved_parts_of_a_scan_stay_on_their_version() {
    let (folder, table, live) = with_gaps();
    let parts = table.dataset().unwrap().scan().split(3).unwrap();
    let saved: Vec<_> = parts.iter().map(|part| part.serialize().unwrap()).collect();
    table.delete(col("id").lt(90)).unwrap();
    let read = saved.iter().flat_map(|part| ids(&Scan::deserialize(part).unwrap()));
    assert_eq!(read.collect::<Vec<_>>(), live);

    let path = folder.path().join("t.lance");
    std::fs::remove_dir_all(&path).unwrap();
    let other = Table::create(&path, rows(0..40)).unwrap();
    (0..2).for_each(|_| _ = other.append(rows(0..20)).unwrap());
    assert!(Scan::deserialize(&saved[0]).unwrap_err().to_string().contains("has changed"));
}

#[test]
fn tables_and_files_make_one_dataset() {
    let (folder, _, live) = with_gaps();
    save(folder.path(), "more.parquet", numbered(100..102, 10));
    let empty = Table::create(folder.path().join("empty"), rows(0..0)).unwrap().dataset().unwrap();
    assert_eq!((empty.num_rows().unwrap(), empty.schema().unwrap().fields().len()), (0, 2));
    let paths = ["more.parquet", "empty", "t.lance"].map(|name| folder.path().join(name));
    let dataset = Dataset::open(paths).unwrap();
    let restored = Dataset::deserialize(&dataset.serialize().unwrap()).unwrap();
    assert_eq!(
        (ids(&restored.scan()), dataset.version()),
        ([&[100, 101], &live[..]].concat(), None)
    );
}

#[test]
fn a_writer_makes_a_table_only_when_it_finishes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.lance");
    let start = |ids, options| {
        let batches = rows(ids);
        let mut writer = Writer::create(&path, batches.schema(), options)?;
        batches.into_iter().try_for_each(|batch| writer.write(&batch?)).map(|()| writer)
    };
    drop(start(0..5, WriteOptions::new()).unwrap());
    assert!(!path.exists());
    assert_eq!(start(0..5, WriteOptions::new()).unwrap().finish().unwrap().rows, 5);
    assert_eq!(start(5..7, WriteOptions::new()).unwrap_err().kind(), ErrorKind::AlreadyExists);
    start(5..7, WriteOptions::new().overwrite(true)).unwrap().finish().unwrap();
    assert_eq!(ids(&Dataset::open(&path).unwrap().scan()), [5, 6]);
    assert_eq!(OpenOptions::new().version(1).open(&path).unwrap().num_rows().unwrap(), 5);
}

#[test]
fn blobs_come_by_row_number_and_read_what_is_asked() {
    let blob = |id: u8| (id != 2).then(|| vec![id; 1000 * usize::from(id)]);
    let marked = [("lance-encoding:blob", "true")];
    let schema = Arc::new(Schema::new(vec![
        Field::new("id", DataType::Int64, false),
        Field::new("video", DataType::LargeBinary, true).with_metadata(marked),
    ]));
    let videos = |ids: Range<u8>| {
        let numbers = Arc::new(Int64Array::from_iter_values(ids.clone().map(i64::from)));
        let videos = Arc::new(LargeBinaryArray::from_iter(ids.map(blob)));
        RecordBatchIterator::new(
            [RecordBatch::try_new(schema.clone(), vec![numbers, videos])],
            schema.clone(),
        )
    };
    let folder = tempfile::tempdir().unwrap();
    let table = Table::create(folder.path().join("t.lance"), videos(0..3)).unwrap();
    table.append(videos(3..6)).unwrap();
    table.delete(col("id").eq(0)).unwrap();
    let dataset = table.dataset().unwrap();
    let blobs = dataset.blobs("video", &[4, 1, 0, 4]).unwrap();
    let glance = |blob: &Blob| (blob.size(), blob.read_range(998..1000).unwrap().to_vec());
    let found: Vec<_> = blobs.iter().map(|blob| blob.as_ref().map(glance)).collect();
    let [one, five] = [1, 5].map(|id| Some((1000 * u64::from(id), vec![id; 2])));
    assert_eq!(found, [five.clone(), None, one, five]);
    assert_eq!(dataset.blobs("id", &[0]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(dataset.blobs("video", &[5]).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn writers_that_race_on_s3_lose_nothing() {
    let bucket = S3Bucket::create();
    let (options, url) = (OpenOptions::new().storage_options(bucket.options()), bucket.url("t"));
    let table = options.create_table(&url, rows(0..10)).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let table = options.open_table(&url).unwrap();
            scope.spawn(move || {
                table.append(rows(10 + writer..11 + writer)).unwrap();
                table.delete(col("id").eq(writer)).unwrap();
                table.upsert(rows(14..16), ["id"]).unwrap();
            });
        }
    });
    let expected: Vec<i64> = (4..16).collect();
    assert_eq!(
        (sorted_ids(&table.dataset().unwrap()), table.log().unwrap().len()),
        (expected.clone(), 13)
    );

    table.tag("first", 1).unwrap();
    table.compact().unwrap();
    assert_eq!(table.cleanup(Duration::ZERO).unwrap().versions_removed, 12);
    assert_eq!(sorted_ids(&options.open(&url).unwrap()), expected);
    assert_eq!(options.version("first").open(&url).unwrap().num_rows().unwrap(), 10);
}

#[test]
fn a_catalog_on_s3_lists_and_drops_its_tables() {
    let bucket = S3Bucket::create();
    let options = OpenOptions::new().storage_options(bucket.options());
    let catalog = options.open_catalog(bucket.url("lake")).unwrap();
    ["b", "a"].into_iter().for_each(|name| _ = catalog.create_table(name, rows(0..3)).unwrap());
    assert_eq!(catalog.create_table("a", rows(0..1)).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(catalog.open_table("../a").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(catalog.table_names().unwrap(), ["a", "b"]);
    catalog.drop_table("a").unwrap();
    assert_eq!(catalog.table_names().unwrap(), ["b"]);
    assert_eq!(ids(&options.open(bucket.url("lake/b.lance")).unwrap().scan()), [0, 1, 2]);
}
