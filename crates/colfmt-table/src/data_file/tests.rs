use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt_arrow::schema::FIELD_ID_KEY;
use colfmt_arrow::write::{ParquetOptions, ParquetWriter};
use colfmt_common::{Limits, Result};
use colfmt_io::Session;
use colfmt_io::storage::Location;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::{Metrics, PruningStage};

use super::*;
use crate::format::TableFormat;

fn with_id(name: &str, data_type: DataType, id: i32) -> Field {
    Field::new(name, data_type, true).with_metadata([(FIELD_ID_KEY, id.to_string())])
}

fn batch_of(schema: Schema, json: &str) -> RecordBatch {
    let reader = arrow_json::ReaderBuilder::new(Arc::new(schema)).build(json.as_bytes());
    reader.unwrap().next().unwrap().unwrap()
}

fn store(path: &Path, batch: &RecordBatch) -> DataFile {
    let file = std::fs::File::create(path).unwrap();
    let options = ParquetOptions { row_group_rows: 10, ..ParquetOptions::default() };
    let mut writer = ParquetWriter::new(file, batch.schema(), &options).unwrap();
    writer.write(batch).unwrap();
    writer.finish().unwrap();
    DataFile {
        location: Location::local(path),
        size: path.metadata().unwrap().len(),
        rows: batch.num_rows(),
        constants: Vec::new(),
        stats: None,
        fingerprint: None,
    }
}

fn reader_of(schema: Schema) -> DataFileReader {
    DataFileReader::new(Arc::new(schema), &Session::new(), Limits::default())
}

fn table_of(reader: DataFileReader, files: Vec<(DataFile, Option<DeletedRows>)>) -> FileTable {
    let identity = TableIdentity {
        id: String::new(),
        format: TableFormat::Delta,
        name: "t".into(),
        place: "t".into(),
        version: 0,
        stamp: String::new(),
        writer: None,
    };
    let listed = |(file, deleted)| ListedFile { file, deleted };
    FileTable::new(identity, Arc::new(reader), files.into_iter().map(listed).collect()).unwrap()
}

fn scan(table: &FileTable, filter: &str) -> Result<(RecordBatch, Metrics)> {
    let options = ScanOptions { filter: Some(filter.parse()?), ..ScanOptions::default() };
    let plan = Plan::new(table.snapshot(), &options)?;
    let schema: SchemaRef = plan.schema.clone();
    let context = plan.context();
    let batches = plan.pipeline(&context).collect::<Result<Vec<_>>>()?;
    Ok((arrow_select::concat::concat_batches(&schema, &batches)?, context.metrics()))
}

fn numbers(name: &str, values: std::ops::Range<i64>) -> RecordBatch {
    RecordBatch::try_from_iter([(name, Arc::new(Int64Array::from_iter_values(values)) as _)])
        .unwrap()
}

#[test]
fn fields_are_found_by_id_at_every_depth() {
    let folder = tempfile::tempdir().unwrap();
    let old = DataType::Struct(
        vec![with_id("a", DataType::Int32, 3), with_id("b", DataType::Utf8, 4)].into(),
    );
    let stored = Schema::new(vec![
        with_id("text", DataType::Utf8, 1),
        with_id("items", DataType::new_list(old, true), 2),
    ]);
    let rows = r#"{"text": "x", "items": [{"a": 1, "b": "gone"}, null]} {"text": "y"}"#;
    let file = store(&folder.path().join("a.parquet"), &batch_of(stored, rows));

    let fields = [("a", DataType::Utf8), ("b", DataType::Int64)];
    let new = DataType::Struct(fields.map(|(name, it)| Field::new(name, it, true)).to_vec().into());
    let schema = Schema::new(vec![
        Field::new("parts", DataType::new_list(new, true), true),
        Field::new("text", DataType::Utf8, true),
        Field::new("body", DataType::Utf8, true),
    ]);
    let mut reader = reader_of(schema.clone());
    reader.columns.iter_mut().zip([2, 9, 1]).for_each(|(column, id)| column.id = Some(id));
    let [added, renamed] = &mut reader.columns[0].children[0].children[..] else { unreachable!() };
    added.id = Some(8);
    added.default = Some(Arc::new(StringArray::from(vec!["new"])));
    renamed.id = Some(3);

    let table = table_of(reader, vec![(file, None)]);
    let rows = r#"{"body": "x", "parts": [{"a": "new", "b": 1}, null]} {"body": "y"}"#;
    let expected = batch_of(schema, rows);
    assert_eq!(scan(&table, "text IS NULL").unwrap().0, expected);
    assert_eq!(scan(&table, "body = 'y'").unwrap().0, expected.slice(1, 1));
}

#[test]
fn row_groups_are_pruned_under_another_name_and_a_wider_type() {
    let folder = tempfile::tempdir().unwrap();
    let file = store(&folder.path().join("a.parquet"), &numbers("old", 0..100));
    let mut reader = reader_of(Schema::new(vec![Field::new("new", DataType::Float64, true)]));
    reader.columns[0].names = vec!["older".into(), "old".into()];
    let (found, metrics) = scan(&table_of(reader, vec![(file, None)]), "new > 94.5").unwrap();
    let expected = Float64Array::from(vec![95.0, 96.0, 97.0, 98.0, 99.0]);
    assert_eq!(**found.column(0), expected);
    assert_eq!(metrics.rows_pruned(PruningStage::Statistics), 90);
}

impl FileStats for ColumnStats {
    fn column(&self, _: &[&MappedField]) -> ColumnStats {
        self.clone()
    }
}

#[test]
fn a_file_is_opened_only_if_its_constants_and_bounds_leave_it() {
    let float = |value| Some(Arc::new(Float64Array::from(vec![value])) as ArrayRef);
    let key = Arc::new(Field::new("key", DataType::Utf8, true));
    let schema = Schema::new(vec![Field::new("x", DataType::Float64, true).into(), key.clone()]);
    let stats = ColumnStats { min: float(1.0), max: float(2.0), nulls: Some(0), nans: None };
    let file = DataFile {
        location: Location::local("no-such-file.parquet"),
        size: 100,
        rows: 5,
        constants: vec![(key, Arc::new(StringArray::from(vec!["a"])))],
        stats: Some(Arc::new(stats)),
        fingerprint: None,
    };
    let table = table_of(reader_of(schema), vec![(file, None)]);
    for filter in ["upper(key) = 'B'", "x < 1", "x IS NULL", "x = 3 OR key = 'b'", "x + 1 < 0"] {
        assert_eq!(scan(&table, filter).unwrap().1.files_pruned(), 1, "{filter}");
    }
    // NaN is above every number, and outside the bounds.
    for filter in ["x > 2", "x <= 1", "key = 'a'"] {
        let error = scan(&table, filter).unwrap_err().to_string();
        assert!(error.starts_with("no-such-file.parquet: the file is gone"), "{filter}: {error}");
    }
}

#[test]
fn another_file_of_the_same_size_is_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.parquet");
    let mut file = store(&path, &numbers("id", 0..5));
    let reader = reader_of(Schema::clone(&numbers("id", 0..0).schema()));
    let (_, fingerprint) = reader.identify(&file.location, None, &IoCounter::default()).unwrap();
    file.fingerprint = Some(fingerprint);
    assert_eq!(store(&path, &numbers("id", 1..6)).size, file.size);
    let error = scan(&table_of(reader, vec![(file, None)]), "true").unwrap_err();
    assert!(error.message().starts_with("the file has changed: it has another footer"), "{error}");
}

#[test]
fn deleted_rows_are_left_out_and_must_be_as_many_as_the_table_says() {
    let folder = tempfile::tempdir().unwrap();
    let batch = numbers("id", 0..30);
    let file = store(&folder.path().join("a.parquet"), &batch);
    let rows_with = |count| {
        let read = Arc::new(|| Ok((3..30).collect()));
        let deleted = DeletedRows { count, identity: String::new(), read };
        let reader = reader_of(Schema::clone(&batch.schema()));
        scan(&table_of(reader, vec![(file.clone(), Some(deleted))]), "id > 0").map(|it| it.0)
    };
    assert_eq!(rows_with(None).unwrap(), batch.slice(1, 2));
    assert_eq!(rows_with(Some(27)).unwrap(), batch.slice(1, 2));
    assert!(rows_with(Some(26)).unwrap_err().message().contains("the table says 26"));
}

#[test]
fn a_file_that_lacks_a_required_column_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let file = store(&folder.path().join("a.parquet"), &numbers("id", 0..5));
    let reader = reader_of(Schema::new(vec![Field::new("other", DataType::Int64, false)]));
    let error = scan(&table_of(reader, vec![(file, None)]), "true").unwrap_err();
    assert!(error.file().unwrap().ends_with("a.parquet") && error.column() == Some("other"));
}

#[test]
fn a_table_on_disk_names_files_by_path_or_url() {
    let root = Location::local("/data/t");
    for (path, place) in [
        ("a=%20/b", "/data/t/a=%20/b"),
        ("../b", "/data/t/../b"),
        ("/a/b", "/a/b"),
        ("file:/a/b", "/a/b"),
        ("file:///a/%20", "/a/%20"),
        ("file://localhost/a", "/a"),
    ] {
        let found = resolve_path(&root, path, &Session::new()).unwrap();
        assert_eq!(found.as_path(), Some(Path::new(place)));
    }
    let foreign = "abfss://box@theirs.dfs.core.windows.net/a";
    let session = Session::new().storage_options([("account_name", "ours")]);
    assert!(resolve_path(&root, foreign, &session).unwrap_err().message().contains("account"));
}
