//! Delta Lake tables whose logs are written out here, as the specification words them.

use std::fs;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{RecordBatch, record_batch};
use colfmt::format::Format;
use colfmt::inspect::InspectOptions;
use colfmt::write::Mode;
use colfmt::{Dataset, ErrorKind, OpenOptions, Result, Scan, WriteOptions, Writer};
use colfmt_integration_tests::S3Bucket;
use serde_json::{Value, json};
use tempfile::TempDir;

fn numbers(ids: std::ops::Range<i64>) -> RecordBatch {
    let ids = std::sync::Arc::new(arrow_array::Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([("id", ids as _)]).unwrap()
}

fn write(path: impl AsRef<Path>, rows: &RecordBatch, options: WriteOptions) -> Result<()> {
    let mut writer = Writer::create(path, rows.schema(), options)?;
    writer.write(rows)?;
    writer.finish().map(drop)
}

fn ids(scan: Scan) -> Result<Vec<i64>> {
    let mut ids = Vec::new();
    for batch in scan.batches()? {
        ids.extend(batch?["id"].as_primitive::<Int64Type>().values());
    }
    Ok(ids)
}

fn field(name: &str, data_type: impl Into<Value>, metadata: Value) -> Value {
    json!({"name": name, "type": data_type.into(), "nullable": true, "metadata": metadata})
}

fn protocol(readers: &[&str], writers: &[&str]) -> Value {
    json!({"protocol": {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": readers,
        "writerFeatures": ([readers, writers].concat()),
    }})
}

fn metadata(fields: &[Value], configuration: Value) -> Value {
    json!({"metaData": {
        "id": "t",
        "format": {"provider": "parquet"},
        "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
        "partitionColumns": [],
        "configuration": configuration,
    }})
}

fn only_ids() -> Value {
    metadata(&[field("id", "long", json!({}))], json!({}))
}

struct Table(TempDir);

impl Table {
    fn new(first: &[Value]) -> Self {
        let table = Self(tempfile::tempdir().unwrap());
        fs::create_dir(table.path().join("_delta_log")).unwrap();
        table.log(0, "json", first);
        table
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn in_log(&self, version: u64, ending: &str) -> std::path::PathBuf {
        self.path().join(format!("_delta_log/{version:020}.{ending}"))
    }

    fn log(&self, version: u64, ending: &str, actions: &[Value]) {
        let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
        fs::write(self.in_log(version, ending), lines).unwrap();
    }

    /// Stores a file, and gives the action that adds it, without statistics.
    fn add(&self, name: &str, rows: &RecordBatch) -> Value {
        let path = self.path().join(name);
        write(&path, rows, WriteOptions::new()).unwrap();
        let size = path.metadata().unwrap().len();
        json!({"add": {"path": name, "partitionValues": {}, "size": size, "dataChange": true}})
    }

    fn ids(&self) -> Result<Vec<i64>> {
        ids(Dataset::open(self.path())?.scan())
    }

    fn append(&self, rows: &RecordBatch) -> Result<()> {
        write(self.path(), rows, WriteOptions::new().mode(Mode::Append))
    }
}

#[test]
fn deletion_vectors_are_read_from_the_log_and_from_files() {
    let table = Table::new(&[protocol(&["deletionVectors"], &[]), only_ids()]);
    let mut add = table.add("a.parquet", &numbers(0..30));
    let but = |deleted: &[i64]| Vec::from_iter((0..30).filter(|id| !deleted.contains(id)));
    let inline = json!({
        "storageType": "i",
        "pathOrInlineDv": "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L",
        "sizeInBytes": 40,
        "cardinality": 6,
    });
    add["add"]["deletionVector"] = inline.clone();
    table.log(1, "json", &[add.clone()]);
    assert_eq!(table.ids().unwrap(), but(&[3, 4, 7, 11, 18, 29]));
    let dataset = Dataset::open(table.path()).unwrap();
    let found = dataset.inspect(InspectOptions::new()).unwrap();
    assert_eq!((found.rows, found.deleted_rows), (24, 6));
    assert_eq!(dataset.take(&[3]).unwrap().columns(), numbers(5..6).columns());

    // One bucket, with one array container that holds 2 and 5.
    let bitmap = b"\xd1\xd3\x39\x64\x01\0\0\0\0\0\0\0\0\0\0\0\
        \x3a\x30\0\0\x01\0\0\0\0\0\x01\0\x10\0\0\0\x02\0\x05\0";
    let mut stored =
        [b"\x01\0\0\0\x24", &bitmap[..], &crc32fast::hash(bitmap).to_be_bytes()].concat();
    let file = table.path().join("ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin");
    fs::create_dir(table.path().join("ab")).unwrap();
    fs::write(&file, &stored).unwrap();
    let places =
        [("u", "ab^-aqEH.-t@S}K{vb[*k^".into()), ("p", format!("file:{}", file.display()))];
    for (version, (kind, place)) in (2..).zip(places) {
        let remove = json!({"remove": add["add"]});
        add["add"]["deletionVector"] = json!({
            "storageType": kind, "pathOrInlineDv": place, "offset": 1, "sizeInBytes": 36, "cardinality": 2,
        });
        table.log(version, "json", &[add.clone(), remove]);
        assert_eq!(table.ids().unwrap(), but(&[2, 5]));
    }
    stored[39] = 6;
    fs::write(&file, &stored).unwrap();
    assert!(table.ids().unwrap_err().message().contains("checksum"));
    assert_eq!(OpenOptions::new().verify(table.path()).unwrap().problem_count, 1);

    write(table.path(), &numbers(50..51), WriteOptions::new().overwrite(true)).unwrap();
    assert_eq!(table.ids().unwrap(), [50]);
}

#[test]
fn mapped_columns_are_read_and_written_under_their_physical_names_and_ids() {
    for mode in ["name", "id"] {
        let mapped = |id: u32| json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": format!("c{id}")});
        let configuration = json!({"delta.columnMapping.mode": mode});
        let before = [field("old", "integer", mapped(1)), field("id", "long", mapped(2))];
        let features = protocol(&["columnMapping", "typeWidening"], &[]);
        let table = Table::new(&[features, metadata(&before, configuration.clone())]);
        table.append(&record_batch!(("id", Int64, [7]), ("old", Int32, [1])).unwrap()).unwrap();
        table.log(2, "json", &[metadata(&[field("id", "long", mapped(1))], configuration)]);
        table.append(&numbers(2..3)).unwrap();
        assert_eq!(table.ids().unwrap(), [1, 2]);
        let dataset = Dataset::open(table.path()).unwrap();
        let scan = dataset.scan().filter(colfmt::col("id").eq(2));
        assert_eq!((ids(scan.clone()).unwrap(), scan.count().unwrap()), (vec![2], 1));
        let file = Dataset::open(dataset.files().last().unwrap()).unwrap().schema().unwrap();
        assert_eq!(file.field_with_name("c1").unwrap().metadata()["PARQUET:field_id"], "1");
    }
}

#[test]
fn every_kind_of_checkpoint_stands_for_the_log_before_it() {
    let table = Table::new(&[protocol(&["v2Checkpoint"], &[]), only_ids()]);
    (0..10).for_each(|id| table.append(&numbers(id..id + 1)).unwrap());
    let expected = Vec::from_iter(0..10);
    let classic = table.in_log(10, "checkpoint.parquet");
    let actions = Dataset::open(&classic).unwrap().take(&Vec::from_iter(0..12)).unwrap();

    fs::write(&classic, "damaged").unwrap();
    assert_eq!(table.ids().unwrap(), expected);
    fs::remove_file(classic).unwrap();
    (0..10).for_each(|version| fs::remove_file(table.in_log(version, "json")).unwrap());

    let part =
        |number: u64| table.in_log(10, &format!("checkpoint.{number:010}.{:010}.parquet", 2));
    write(part(1), &actions.project(&[4]).unwrap(), WriteOptions::new()).unwrap();
    assert!(table.ids().unwrap_err().message().contains("lacks commit 0"));
    write(part(2), &actions, WriteOptions::new()).unwrap();
    assert_eq!(table.ids().unwrap(), expected);
    fs::remove_file(part(2)).unwrap();

    let sidecar = table.path().join("_delta_log/_sidecars/a b.parquet");
    write(sidecar, &actions.slice(2, 10), WriteOptions::new()).unwrap();
    let own = [
        protocol(&["v2Checkpoint"], &[]),
        only_ids(),
        json!({"sidecar": {"path": "a%20b.parquet"}}),
    ];
    table.log(10, "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json", &own);
    assert_eq!(table.ids().unwrap(), expected);
}

#[test]
fn rounded_and_shortened_bounds_rule_out_no_row() {
    let fields = [("id", "long"), ("s", "string"), ("x", "double"), ("t", "timestamp_ntz")];
    let schema = metadata(&fields.map(|(name, kind)| field(name, kind, json!({}))), json!({}));
    let table = Table::new(&[protocol(&["timestampNtz"], &[]), schema]);
    let time = arrow_array::TimestampMicrosecondArray::from(vec![1_800_000_000_000_999]);
    let rows =
        record_batch!(("id", Int64, [1]), ("s", Utf8, ["ab😀"]), ("x", Float32, [0.7])).unwrap();
    let columns = rows.columns().iter().cloned().chain([std::sync::Arc::new(time) as _]);
    let rows = RecordBatch::try_from_iter(fields.map(|it| it.0).into_iter().zip(columns)).unwrap();
    let mut add = table.add("a.parquet", &rows);
    let bounds = |text| json!({"s": text, "x": 0.7, "t": "2027-01-15T08:00:00.000"});
    let stats =
        json!({"maxValues": bounds("ab\u{fffd}"), "minValues": bounds("ab"), "numRecords": 1});
    add["add"]["stats"] = stats.to_string().into();
    table.log(1, "json", &[add]);
    let dataset = Dataset::open(table.path()).unwrap();
    let count = |sql: &str| {
        let mut batches = dataset
            .scan()
            .filter(sql.parse::<colfmt::filter::Filter>().unwrap())
            .batches()
            .unwrap();
        (batches.by_ref().count(), batches.metrics().files_pruned())
    };
    for sql in ["s = 'ab😀'", "x < 0.7", "t = '2027-01-15 08:00:00.000999'"] {
        assert_eq!(count(sql), (1, 0), "{sql}");
    }
    for sql in ["s > 'ad'", "x < 0.69", "t >= '2027-01-15 08:00:00.001'"] {
        assert_eq!(count(sql), (0, 1), "{sql}");
    }
}

#[test]
fn what_colfmt_lacks_is_refused_by_name() {
    let unreadable =
        Table::new(&[protocol(&["catalogManaged"], &[]), only_ids()]).ids().unwrap_err();
    assert_eq!(unreadable.kind(), ErrorKind::Unsupported);
    assert!(unreadable.message().contains("catalogManaged"));
    for (feature, rule, named) in [
        ("rowTracking", "", "rowTracking"),
        ("generatedColumns", "delta.generationExpression", "generated column \"id\""),
        ("identityColumns", "delta.identity.start", "identity column \"id\""),
        ("invariants", "delta.invariants", "invariant on \"id\""),
    ] {
        let schema = metadata(&[field("id", "long", json!({rule: "1"}))], json!({}));
        let table = Table::new(&[protocol(&[], &[feature]), schema]);
        assert_eq!(table.ids().unwrap(), [0; 0]);
        let error = table.append(&numbers(0..1)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains(named),
            "{error}"
        );
    }
}

#[test]
fn a_commits_own_timestamp_follows_the_one_before() {
    let enabled = json!({"delta.enableInCommitTimestamps": "true"});
    let table = Table::new(&[
        json!({"commitInfo": {"inCommitTimestamp": 9_000_000_000_000_i64}}),
        protocol(&[], &["inCommitTimestamp"]),
        metadata(&[field("id", "long", json!({}))], enabled),
    ]);
    table.append(&numbers(0..1)).unwrap();
    let commit = fs::read_to_string(table.in_log(1, "json")).unwrap();
    let first: Value = commit.lines().next().unwrap().parse().unwrap();
    assert_eq!(first["commitInfo"]["inCommitTimestamp"], 9_000_000_000_001_i64);
}

#[test]
fn a_table_in_a_store_is_written_beside_others_and_names_no_local_file() {
    let bucket = S3Bucket::create();
    let url = bucket.url("t");
    let options = || WriteOptions::new().storage_options(bucket.options()).mode(Mode::Append);
    let start = |id| {
        let rows = numbers(id..id + 1);
        let mut writer =
            Writer::create(&url, rows.schema(), options().format(Format::Delta)).unwrap();
        writer.write(&rows).map(|()| writer).unwrap()
    };
    for writer in [start(0), start(1)] {
        writer.finish().unwrap();
    }
    write(&url, &numbers(2..3), options()).unwrap();
    let open = || OpenOptions::new().storage_options(bucket.options()).open(&url);
    assert_eq!(ids(open().unwrap().scan()).unwrap(), [0, 1, 2]);

    let session = colfmt::Session::new().storage_options(bucket.options());
    let commit = session.locate(format!("{url}/_delta_log/{:020}.json", 3)).unwrap();
    let local = tempfile::NamedTempFile::new().unwrap();
    let local = local.path().display();
    for path in [format!("{local}"), format!("file://{local}"), "http://127.0.0.1:9/a".into()] {
        let add = json!({"add": {"path": path, "size": 1}}).to_string();
        commit.write(add.as_bytes(), colfmt_io::storage::IfExists::Replace).unwrap();
        assert!(open().unwrap_err().message().contains("a table in a store may"), "{path}");
    }
}

#[test]
fn a_table_that_0_2_0_wrote_keeps_its_rows() {
    let path = crate::fixtures::root().join("0.2.0/events.delta");
    for (version, expected) in
        [(0, &[0, 1][..]), (9, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]), (11, &[1, 3, 5, 7, 9, 11, 12])]
    {
        let mut found =
            ids(OpenOptions::new().version(version).open(&path).unwrap().scan()).unwrap();
        found.sort_unstable();
        assert_eq!(found, expected);
    }
}
