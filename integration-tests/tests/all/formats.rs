//! CSV, JSON Lines and Arrow IPC through `Dataset` and `Writer`.

use std::fs;
use std::path::Path;

use colfmt::arrow_array::{RecordBatch, record_batch};
use colfmt::arrow_schema::DataType;
use colfmt::format::{DecimalMark, Format, TextOptions, parse_type};
use colfmt::inspect::InspectOptions;
use colfmt::write::parse_sort_key;
use colfmt::{Dataset, ErrorKind, OpenOptions, Scan, Table, WriteOptions, Writer, col};
use colfmt_integration_tests::S3Bucket;

fn write(path: impl AsRef<Path>, batch: &RecordBatch, options: WriteOptions) {
    let mut writer = Writer::create(path, batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    assert!(writer.finish().unwrap().bytes > 0);
}

fn csv(scan: &Scan) -> String {
    let mut text = Vec::new();
    let options = WriteOptions::new().format(Format::Csv);
    let mut writer = Writer::new(&mut text, scan.schema().unwrap(), options).unwrap();
    scan.batches().unwrap().for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    writer.finish().unwrap();
    String::from_utf8(text).unwrap()
}

fn orders() -> RecordBatch {
    record_batch!(("id", Int64, [2, 3, 1]), ("zip", Utf8, ["01067", "80331", "10115"])).unwrap()
}

#[test]
fn every_format_comes_back_by_its_name_on_a_disk_and_in_a_store() {
    let folder = tempfile::tempdir().unwrap();
    let bucket = S3Bucket::create();
    let open = OpenOptions::new().storage_options(bucket.options());
    for (name, format) in [
        ("csv.gz", Format::Csv),
        ("tsv", Format::Tsv),
        ("jsonl.zst", Format::JsonLines),
        ("arrow", Format::ArrowFile),
        ("arrows", Format::ArrowStream),
    ] {
        for root in [folder.path().join(name).display().to_string(), bucket.url(name)] {
            let root = format!("{root}-files");
            let options = WriteOptions::new().storage_options(bucket.options());
            write(format!("{root}/day=1/a.{name}"), &orders(), options.clone());
            write(format!("{root}/day=2/a.{name}"), &orders().slice(0, 1), options);
            let dataset = open.open(&root).unwrap();
            assert_eq!((dataset.format(), dataset.num_rows().unwrap()), (format, 4), "{root}");
            let scan = dataset.scan().filter(col("id").eq(2));
            assert_eq!(csv(&scan), "id,zip,day\n2,01067,1\n2,01067,2\n");
            assert_eq!(&dataset.take(&[1, 2]).unwrap()["id"], &orders()["id"].slice(1, 2));
        }
    }
}

#[test]
fn a_note_names_the_option_that_settles_it() {
    let text = || colfmt::Bytes::from("price\n\"1,234\"\n");
    let options = OpenOptions::new().format(Format::Csv);
    let dataset = options.open(text()).unwrap();
    let [note] = dataset.notes() else { panic!("{:?}", dataset.notes()) };
    let hint = &note.hints[1];
    assert_eq!((hint.option, hint.value.as_deref()), ("decimal_mark", Some("comma")));
    let settled = options.text(TextOptions::new().decimal_mark(DecimalMark::Comma)).open(text());
    assert_eq!(csv(&settled.unwrap().scan()), "price\n1.234\n");
}

#[test]
fn stated_types_hold_in_every_format_and_in_another_process() {
    let folder = tempfile::tempdir().unwrap();
    let types = ["string", "i8"].map(|name| parse_type(name).unwrap());
    let batch = record_batch!(("x", Float64, [1e21]), ("n", Int64, [7])).unwrap();
    let options = OpenOptions::new().types(["x", "n"].into_iter().zip(types));
    for name in ["t.csv", "t.arrow", "t.lance", "t.parquet"] {
        write(folder.path().join(name), &batch, WriteOptions::new());
        let dataset = options.open(folder.path().join(name)).unwrap();
        assert_eq!(dataset.schema().unwrap().field(1).data_type(), &DataType::Int8);
        let plain = csv(&Dataset::open(folder.path().join(name)).unwrap().scan());
        assert_eq!(csv(&dataset.scan()), plain, "{name}");
        match dataset.serialize() {
            Ok(saved) => assert_eq!(csv(&Dataset::deserialize(&saved).unwrap().scan()), plain),
            Err(error) => {
                assert!(!matches!(dataset.format(), Format::Parquet | Format::Lance), "{error}")
            }
        }
    }
}

#[test]
fn a_writer_renames_sorts_and_then_counts() {
    let folder = tempfile::tempdir().unwrap();
    let (column, order) = parse_sort_key("key:desc");
    let options = WriteOptions::new().rename("id", "key").sort_by(column, order).limit(2);
    for name in ["t.parquet", "t.lance", "t.arrow", "t.jsonl"] {
        write(folder.path().join(name), &orders(), options.clone());
        let written = Dataset::open(folder.path().join(name)).unwrap();
        assert_eq!(csv(&written.scan()), "key,zip\n3,80331\n2,01067\n", "{name}");
    }
}

#[test]
fn an_upsert_keeps_what_a_record_of_text_leaves_out() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path().join("t.lance"), &orders(), WriteOptions::new());
    let table = Table::open(folder.path().join("t.lance")).unwrap();
    let records = r#"{"id":1,"x":0} {"id":2,"zip":null} {"id":3,"zip":5} {"id":9}"#;
    fs::write(folder.path().join("new.jsonl"), records).unwrap();
    let options = OpenOptions::new().types_of(&table.dataset().unwrap(), &[]).unwrap();
    let scan = options.open(folder.path().join("new.jsonl")).unwrap().scan();
    table.upsert_scan(&scan.columns(["zip", "id"]).filter(col("id").lt(9)), ["id"]).unwrap();
    let text = csv(&table.dataset().unwrap().scan());
    let mut rows: Vec<_> = text.lines().skip(1).collect();
    rows.sort_unstable();
    assert_eq!(rows, ["1,10115", "2,", "3,5"]);
}

#[test]
fn a_dataset_examines_its_own_version_and_options_examine_what_does_not_open() {
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("t.lance");
    write(&table, &orders(), WriteOptions::new());
    let firsts = [Dataset::open(&table), Table::open(&table).unwrap().dataset()];
    write(&table, &orders().slice(0, 1), WriteOptions::new().overwrite(true));
    for first in firsts.map(Result::unwrap) {
        assert_eq!(first.inspect(InspectOptions::new()).unwrap().rows, 3);
        assert_eq!(first.verify().unwrap().rows, 3);
    }
    let cut = folder.path().join("cut.parquet");
    fs::write(&cut, "PAR1, and no more than that").unwrap();
    assert_eq!(Dataset::open(&cut).unwrap_err().kind(), ErrorKind::Corrupt);
    let found = OpenOptions::new().verify(&cut).unwrap().to_json();
    assert_eq!((&found["ok"], &found["problems"][0]["kind"]), (&false.into(), &"file".into()));
}
