//! What earlier versions of colfmt wrote must open for good, with the same values.
//!
//! `fixtures/` has a folder for each release, which the ignored tests here write once:
//!
//! ```text
//! cargo test -p colfmt-integration-tests write_the_fixtures -- --ignored
//! cargo test -p colfmt-integration-tests write_the_loaders_states -- --ignored
//! cargo test -p colfmt-integration-tests write_the_linked_fixture -- --ignored
//! cargo test -p colfmt-integration-tests write_the_cache_fixture -- --ignored
//! ```
//!
//! So what `rows` gives must never change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int32Type, Int64Type};
use arrow_array::*;
use arrow_select::concat::concat_batches;
use colfmt::loader::LoaderBuilder;
use colfmt::scan::ScanReader;
use colfmt::write::{Compression, Encoding, Profile};
use colfmt::{Dataset, OpenOptions, Table, WriteOptions, Writer, col};

const ROWS: i64 = 300;
const LINKED: &str = "0.2.0/linked";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

pub fn releases() -> Vec<PathBuf> {
    let folders = root().read_dir().unwrap().map(|found| found.unwrap().path());
    // The others hold only the formats that their release brought.
    let releases: Vec<_> =
        folders.filter(|folder| folder.join("default.parquet").exists()).collect();
    assert!(releases.contains(&root().join("0.1.0")));
    releases
}

fn rows(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    fn array(values: impl Array + 'static) -> ArrayRef {
        Arc::new(values)
    }
    let ids: Vec<i64> = ids.into_iter().collect();
    let all = || ids.iter().copied();
    let most = || all().map(|id| (id % 7 != 3).then_some(id));
    let lang = StringArray::from_iter_values(all().map(|id| ["en", "ko", "de"][id as usize % 3]));
    let text = most().map(|id| Some(format!("the café of row {} is open", id? * 7919)));
    let time = TimestampMicrosecondArray::from_iter_values(all().map(|id| id * 1_000_000_007));
    let price = Decimal128Array::from_iter(most().map(|id| Some(i128::from(id?) * 101 - 999)));
    let list = most().map(|id| Some((0..id? as i32 % 4).map(|item| (item != 1).then_some(item))));
    let vector = all().map(|id| Some((0..64).map(move |at| Some((id * at % 5) as f32 / 4.0))));
    let day = Date32Array::from_iter(most().map(|id| Some(id? as i32 / 50)));
    let meta = batch([("lang", array(lang)), ("day", array(day))]);
    batch([
        ("id", array(Int64Array::from(ids.clone()))),
        ("flag", array(BooleanArray::from_iter(most().map(|id| Some(id? % 2 == 0))))),
        ("score", array(Float64Array::from_iter(most().map(|id| Some(id? as f64 / 8.0))))),
        ("text", array(StringArray::from_iter(text))),
        (
            "bytes",
            array(BinaryArray::from_iter_values(all().map(|id| vec![id as u8; id as usize]))),
        ),
        ("time", array(time.with_timezone("UTC"))),
        ("price", array(price.with_precision_and_scale(12, 2).unwrap())),
        ("list", array(ListArray::from_iter_primitive::<Int32Type, _, _>(list))),
        ("vector", array(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vector, 64))),
        ("meta", array(StructArray::from(meta))),
    ])
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    let nullable = columns.map(|(name, values)| (name, values, true));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

fn stream(batch: RecordBatch) -> impl RecordBatchReader {
    let schema = batch.schema();
    RecordBatchIterator::new([Ok(batch)], schema)
}

fn parquet_files() -> [(&'static str, WriteOptions); 4] {
    let options = WriteOptions::new;
    let snappy = options().compression(Compression::Snappy).bloom(["id"]);
    [
        ("default.parquet", options()),
        ("random-access.parquet", options().profile(Profile::RandomAccess)),
        ("compatible.parquet", options().profile(Profile::Compatible)),
        ("snappy.parquet", snappy.row_group_rows(200)),
    ]
}

/// The encodings and codecs that the writer uses seldom, or only when they are named.
fn encodings_file() -> (&'static str, WriteOptions) {
    let columns = [
        ("id", Encoding::DeltaBinaryPacked, Compression::None),
        ("flag", Encoding::Rle, Compression::Snappy),
        ("score", Encoding::Alp, Compression::Zstd(9)),
        ("text", Encoding::DeltaByteArray, Compression::Brotli(5)),
        ("bytes", Encoding::DeltaLengthByteArray, Compression::Lz4),
        ("vector", Encoding::ByteStreamSplit, Compression::Gzip(6)),
    ];
    let options =
        columns.into_iter().fold(WriteOptions::new(), |options, (name, encoding, codec)| {
            options.column_encoding(name, encoding).column_compression(name, codec)
        });
    ("encodings.parquet", options)
}

fn write_parquet((name, options): (&str, WriteOptions)) {
    let folder = root().join(env!("CARGO_PKG_VERSION"));
    std::fs::create_dir_all(&folder).unwrap();
    let mut writer = Writer::create(folder.join(name), rows([0]).schema(), options).unwrap();
    writer.write(&rows(0..ROWS)).unwrap();
    writer.finish().unwrap();
}

#[test]
#[ignore = "run once for each release"]
fn write_the_fixtures_of_every_encoding() {
    write_parquet(encodings_file());
}

#[test]
#[ignore = "run once for each release"]
fn write_the_fixtures() {
    let folder = root().join(env!("CARGO_PKG_VERSION"));
    parquet_files().into_iter().for_each(write_parquet);
    let table = Table::create(folder.join("history.lance"), stream(rows(0..200))).unwrap();
    table.tag("first", 1).unwrap();
    table.append(stream(rows(200..220))).unwrap();
    table.delete(col("id").lt(10)).unwrap();
    table.upsert(stream(rows([10, 220])), ["id"]).unwrap();
    table.drop_columns(["text"]).unwrap();
    let id_and_text = rows(0..ROWS).project(&[0, 3]).unwrap();
    table.add_columns_on(stream(id_and_text), ["id"]).unwrap();
    table.restore(2).unwrap();
}

/// Each loader's file of state, and its settings. Both take several windows.
fn loaders(release: &Path) -> [(PathBuf, LoaderBuilder); 2] {
    let parquet = Dataset::open(parquet_files().map(|(name, _)| release.join(name))).unwrap();
    let table = OpenOptions::new().version(6).open(release.join("history.lance")).unwrap();
    [("parquet-loader.json", parquet), ("lance-loader.json", table)].map(|(name, dataset)| {
        let settings = dataset.loader().batch_size(4).filter(col("id").ne(99)).seed(11).rank(1, 2);
        (release.join(name), settings.memory_limit(60_000))
    })
}

/// The ids of the next batches, a line for each.
fn batch_ids(batches: ScanReader) -> String {
    let line = |batch: RecordBatch| {
        format!("{:?}\n", &batch["id"].as_primitive::<Int64Type>().values()[..])
    };
    batches.map(|batch| line(batch.unwrap())).collect()
}

#[test]
#[ignore = "run once for each release, after the files are written"]
fn write_the_loaders_states() {
    for (path, settings) in loaders(&root().join(env!("CARGO_PKG_VERSION"))) {
        let mut loader = settings.build().unwrap();
        loader.set_epoch(3);
        let mut batches = loader.batches().unwrap();
        batches.nth(loader.len() - 13).unwrap().unwrap();
        std::fs::write(&path, loader.state().unwrap() + "\n").unwrap();
        std::fs::write(path.with_extension("txt"), batch_ids(batches)).unwrap();
    }
}

#[test]
fn a_loaders_state_of_every_release_resumes_with_the_batches_that_followed_it() {
    for (path, settings) in releases().iter().flat_map(|release| loaders(release)) {
        let mut loader = settings.build().unwrap();
        // A checkout gives the files new times.
        loader.load_state_allowing_copies(&std::fs::read_to_string(&path).unwrap()).unwrap();
        let expected = std::fs::read_to_string(path.with_extension("txt")).unwrap();
        assert_eq!(expected.lines().count(), 12);
        assert_eq!(batch_ids(loader.batches().unwrap()), expected);
    }
}

#[track_caller]
fn assert_holds(dataset: &Dataset, expected: &RecordBatch) {
    let batches: Vec<_> = dataset.scan().batches().unwrap().map(Result::unwrap).collect();
    let found = concat_batches(&dataset.schema().unwrap(), &batches).unwrap();
    assert_eq!(found.schema().fields(), expected.schema().fields(), "{dataset:?}");
    assert_eq!(found.columns(), expected.columns(), "{dataset:?}");
    assert_eq!(dataset.take(&[150]).unwrap().columns(), expected.slice(150, 1).columns());
}

#[test]
fn the_parquet_files_of_every_release_hold_their_values() {
    for release in releases() {
        for (name, _) in parquet_files().into_iter().chain([encodings_file()]) {
            let dataset = Dataset::open(release.join(name)).unwrap();
            assert_holds(&dataset, &rows(0..ROWS));
            assert_eq!(dataset.scan().filter(col("id").eq(250)).count().unwrap(), 1);
        }
    }
}

#[test]
fn the_table_of_every_release_holds_each_of_its_versions() {
    let upserted = rows((11..220).chain([10, 220]));
    let versions = [
        ("create", rows(0..200)),
        ("append", rows(0..220)),
        ("delete", rows(10..220)),
        ("update", upserted.clone()),
        ("alter columns", upserted.project(&[0, 1, 2, 4, 5, 6, 7, 8, 9]).unwrap()),
        ("add columns", upserted.project(&[0, 1, 2, 4, 5, 6, 7, 8, 9, 3]).unwrap()),
        ("restore", rows(0..220)),
    ];
    for release in releases() {
        let path = release.join("history.lance");
        let (table, tagged) = (Table::open(&path).unwrap(), OpenOptions::new().version("first"));
        let log = table.log().unwrap();
        assert_eq!(log.len(), versions.len());
        for (entry, (operation, expected)) in log.iter().zip(&versions) {
            assert_eq!(entry.operation, *operation);
            assert_holds(&table.dataset_at(entry.version).unwrap(), expected);
        }
        assert_holds(&tagged.open(&path).unwrap(), &rows(0..200));
    }
}

#[test]
fn the_table_of_every_release_can_be_changed() {
    for release in releases() {
        let folder = tempfile::tempdir().unwrap();
        let mut copy = std::process::Command::new("cp");
        assert!(
            copy.arg("-R")
                .arg(release.join("history.lance"))
                .arg(folder.path())
                .status()
                .unwrap()
                .success()
        );
        let table = Table::open(folder.path().join("history.lance")).unwrap();
        table.append(stream(rows(220..ROWS))).unwrap();
        table.delete(col("id").lt(5)).unwrap();
        table.compact().unwrap();
        assert_holds(&table.dataset().unwrap(), &rows(5..ROWS));
    }
}

/// The rows of one file of the linked table, whose partition is its `number`.
fn linked_rows(number: i64) -> RecordBatch {
    rows(number * 20..number * 20 + 20).project(&[0, 2, 3, 5, 6, 9]).unwrap()
}

#[test]
#[ignore = "run once, for the release that brought the format"]
fn write_the_linked_fixture() {
    let folder = root().join(LINKED);
    for number in 0..3 {
        let (path, rows) = (format!("shards/part={number}/a.parquet"), linked_rows(number));
        let mut writer = Writer::create(folder.join(path), rows.schema(), <_>::default()).unwrap();
        writer.write(&rows).unwrap();
        writer.finish().unwrap();
    }
    let table = Table::link(folder.join("t.lance"), folder.join("shards")).unwrap();
    table.delete(col("id").lt(25)).unwrap();
    table.rename_column("meta.day", "date").unwrap();
    table.drop_columns(["text"]).unwrap();
    table.add_expression_columns([("text", colfmt::Expr::parse("id * 2").unwrap())]).unwrap();
}

#[test]
fn a_linked_table_holds_its_values_its_bounds_and_its_memory() {
    let (fixture, copy) = (root().join(LINKED), tempfile::tempdir().unwrap());
    for file in colfmt_io::storage::Location::local(&fixture).list_files(|_| true).unwrap() {
        crate::shards::save(copy.path(), &file.name, file.location.read().unwrap());
    }
    let table = Table::open(copy.path().join("t.lance")).unwrap();
    let read = |scan: colfmt::Scan| crate::shards::json(scan.batches().unwrap());
    let shards = Dataset::open(copy.path().join("shards")).unwrap();
    assert_eq!(read(table.dataset_at(1).unwrap().scan()), read(shards.scan()));
    assert_eq!(table.refresh().unwrap().rows_added, 0);
    let latest = table.dataset().unwrap();
    assert_eq!(crate::shards::ids(&latest.scan()), Vec::from_iter(25..60));

    std::fs::remove_dir_all(copy.path().join("shards/part=1")).unwrap();
    for (filter, rows) in [
        ("id > 57", 2),
        ("price > 48", 1),
        ("meta.date > '1970-01-01'", 8),
        ("part = 2 AND text = 118", 1),
    ] {
        let scan = table.dataset().unwrap().scan().filter(filter.parse().unwrap());
        assert_eq!(scan.count().unwrap(), rows, "{filter}");
    }
}
