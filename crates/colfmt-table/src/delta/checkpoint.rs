//! Checkpoints and their sidecars: actions as the rows of a Parquet file, with a column for each kind.
//!
//! Rows go to and from actions by way of JSON, so that each action has one definition. Only the
//! statistics, which are most of the bytes, are taken straight from their column.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_json::ReaderBuilder;
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::DataType::{self, Boolean, Int32, Int64, Struct, Utf8};
use arrow_schema::{Field, FieldRef, Schema, TimeUnit};
use colfmt_arrow::ReadOptions;
use colfmt_arrow::read::ParquetFile;
use colfmt_arrow::write::{ParquetOptions, ParquetWriter};
use colfmt_common::conform::{conform, readable};
use colfmt_common::{Error, Result};
use colfmt_io::storage::{IfExists, Location};
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment, Purpose};
use colfmt_scan::pipeline::{DEFAULT_BATCH_ROWS, Output, Pipeline, Task};
use colfmt_scan::selection::Selection;

use super::DeltaStore;
use super::actions::{Action, Actions, Add};
use super::log::{LOG, file_of};
use super::state::{Detail, State};

const DEFAULT_RETENTION: &str = "interval 1 week";
/// Each row of a batch may have kilobytes of statistics.
const WRITTEN_BATCH_ROWS: usize = 1024;

fn members<const N: usize>(fields: [(&str, DataType); N]) -> DataType {
    Struct(fields.into_iter().map(|(name, it)| Field::new(name, it, true)).collect())
}

/// The columns, those that a reader needs first. An action's first field is never null.
fn columns() -> [Field; 7] {
    let pair = [Field::new("key", Utf8, false), Field::new("value", Utf8, true)];
    let texts = DataType::Map(Field::new_struct("key_value", pair.to_vec(), false).into(), false);
    let names = DataType::List(Field::new("element", Utf8, true).into());
    let vector = members([
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ]);
    let add = members([
        ("path", Utf8),
        ("partitionValues", texts.clone()),
        ("size", Int64),
        ("modificationTime", Int64),
        ("dataChange", Boolean),
        ("stats", Utf8),
        ("tags", texts.clone()),
        ("deletionVector", vector.clone()),
        ("clusteringProvider", Utf8),
    ]);
    let remove = members([
        ("path", Utf8),
        ("deletionTimestamp", Int64),
        ("dataChange", Boolean),
        ("extendedFileMetadata", Boolean),
        ("partitionValues", texts.clone()),
        ("size", Int64),
        ("deletionVector", vector),
    ]);
    let metadata = members([
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", members([("provider", Utf8), ("options", texts.clone())])),
        ("schemaString", Utf8),
        ("partitionColumns", names.clone()),
        ("createdTime", Int64),
        ("configuration", texts),
    ]);
    let protocol = members([
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", names.clone()),
        ("writerFeatures", names),
    ]);
    let txn = members([("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)]);
    let domain = members([("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)]);
    [
        ("sidecar", members([("path", Utf8)])),
        ("protocol", protocol),
        ("metaData", metadata),
        ("add", add),
        ("remove", remove),
        ("txn", txn),
        ("domainMetadata", domain),
    ]
    .map(|(name, data_type)| Field::new(name, data_type, true))
}

pub(super) fn read(store: &DeltaStore, location: &Location, detail: Detail) -> Result<Actions> {
    let options = ReadOptions::new().limits(store.limits).int96_unit(TimeUnit::Microsecond);
    let file =
        ParquetFile::open(location.open()?, &options, Arc::default(), &IoCounter::default())?;
    let columns = columns();
    let is_action =
        |name: &String| name == "checkpointMetadata" || columns.iter().any(|it| it.name() == name);
    if !file.schema().fields().iter().any(|field| is_action(field.name())) {
        return Err(Error::corrupt("it has no column of actions").with_file(location));
    }
    let wanted = if detail == Detail::Files { &columns[..4] } else { &columns };
    read_actions(&Arc::new(file), wanted).map_err(|error| error.with_file(location))
}

fn read_actions(file: &Arc<ParquetFile>, wanted: &[Field]) -> Result<Actions> {
    let mut actions = Actions::default();
    let mut add_rows = Vec::new();
    for_each_array(file, wanted, |name, first_row, array| {
        let firsts = array.column(0);
        let rows = (0..array.len()).filter(|&row| array.is_valid(row) && firsts.is_valid(row));
        let rows: Vec<usize> = rows.collect();
        let mut rest = array.clone();
        let stats = array.fields().find("stats").map(|(position, _)| position);
        let stats = stats.map(|position| remove_field(&mut rest, position));
        let mut lines = Vec::new();
        encode(&rest, rows.iter().copied(), |json| {
            lines.extend([b"{\"", name.as_bytes(), b"\":", json, b"}"].into_iter().flatten());
        })?;
        let known = actions.adds.len();
        actions.parse(&lines)?;
        if let Some(stats) = stats.as_ref().map(|stats| stats.as_string::<i32>()) {
            for (add, &row) in actions.adds[known..].iter_mut().zip(&rows) {
                add.stats = stats.is_valid(row).then(|| stats.value(row).to_owned());
                add_rows.push(first_row + row);
            }
        }
        Ok(())
    })?;
    let lacking = add_rows.into_iter().zip(&mut actions.adds).filter(|it| it.1.stats.is_none());
    read_struct_stats(file, lacking.collect())?;
    Ok(actions)
}

fn remove_field(array: &mut StructArray, position: usize) -> ArrayRef {
    let (fields, mut columns, nulls) = array.clone().into_parts();
    let mut fields = fields.to_vec();
    fields.remove(position);
    let removed = columns.remove(position);
    *array = StructArray::new(fields.into(), columns, nulls);
    removed
}

/// Gives the `adds`, each of which comes with its row, the statistics in `stats_parsed`.
fn read_struct_stats(file: &Arc<ParquetFile>, adds: Vec<(usize, &mut Add)>) -> Result<()> {
    const PARSED: &str = "stats_parsed";
    let stored = match file.schema().field_with_name("add").map(Field::data_type) {
        Ok(Struct(fields)) if !adds.is_empty() => fields.find(PARSED),
        _ => None,
    };
    let Some((_, stored)) = stored else { return Ok(()) };
    let wanted = Field::new("add", members([(PARSED, stored.data_type().clone())]), true);
    let mut adds = adds.into_iter().peekable();
    for_each_array(file, &[wanted], |_, first_row, array| {
        let stats = array.column(0);
        let within = std::iter::from_fn(|| adds.next_if(|(row, _)| *row < first_row + array.len()));
        let within = within.map(|(row, add)| (row - first_row, add));
        let (rows, adds): (Vec<_>, Vec<_>) = within.filter(|it| stats.is_valid(it.0)).unzip();
        let mut adds = adds.into_iter();
        encode(stats, rows, |json| {
            adds.next().into_iter().for_each(|add| add.stats = String::from_utf8(json.into()).ok());
        })
    })
}

/// Calls `take` with the name, the first row and the values of each batch of each of the `wanted`
/// columns that the file has.
fn for_each_array(
    file: &Arc<ParquetFile>,
    wanted: &[Field],
    mut take: impl FnMut(&str, usize, &StructArray) -> Result<()>,
) -> Result<()> {
    let request = |wanted: &Field| {
        let (index, stored) = file.schema().fields().find(wanted.name())?;
        let field = readable(stored, wanted.data_type());
        Some((ColumnRequest { index, field, purpose: Purpose::Output }, wanted.clone()))
    };
    let (requests, wanted): (Vec<_>, Vec<_>) = wanted.iter().filter_map(request).unzip();
    if requests.is_empty() {
        return Ok(());
    }
    let schema = Arc::new(Schema::new(Vec::from_iter(requests.iter().map(|it| it.field.clone()))));
    let task = Task::new(file.clone(), Selection::all(file.stored_rows()), requests.into());
    let output = Output { schema, batch_rows: DEFAULT_BATCH_ROWS, limit: None };
    let mut first_row = 0;
    for batch in Pipeline::new(std::iter::once(Ok(task)), output, ScanContext::new(None)) {
        let batch = batch?;
        for (array, field) in batch.columns().iter().zip(&wanted) {
            let array = conform(array, field.data_type());
            let array =
                array.map_err(|it| Error::corrupt(it.message()).with_column(field.name()))?;
            take(field.name(), first_row, array.as_struct())?;
        }
        first_row += batch.num_rows();
    }
    Ok(())
}

fn encode(
    array: &dyn Array,
    rows: impl IntoIterator<Item = usize>,
    mut take: impl FnMut(&[u8]),
) -> Result<()> {
    let field = FieldRef::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, array, &options)?;
    let mut json = Vec::new();
    for row in rows {
        json.clear();
        encoder.encode(row, &mut json);
        take(&json);
    }
    Ok(())
}

/// Writes a classic checkpoint of a `state` that has everything, and points `_last_checkpoint` to it.
pub(super) fn write(store: &DeltaStore, state: &State, now: i64) -> Result<()> {
    let State { version, protocol, metadata, files, history, .. } = state;
    let retention = metadata.property("delta.deletedFileRetentionDuration");
    let oldest = parse_interval(retention.unwrap_or(DEFAULT_RETENTION))
        .and_then(|retention| now.checked_sub(retention.as_millis().try_into().ok()?));
    let tombstones = history.tombstones.values();
    let tombstones = tombstones.filter(|it| oldest.is_none() || it.deletion_timestamp > oldest);
    let mut adds: Vec<&Add> = files.values().collect();
    adds.sort_unstable_by_key(|add| &add.path);

    let mut actions = vec![Action::Protocol(protocol), Action::MetaData(metadata)];
    actions.extend(history.txns.values().map(Action::Txn));
    actions.extend(history.domains.values().filter(|it| !it.removed).map(Action::DomainMetadata));
    actions.extend(adds.into_iter().map(Action::Add));
    actions.extend(tombstones.map(Action::Remove));

    let schema = Arc::new(Schema::new(columns()[1..].to_vec()));
    let output = file_of(&store.root, *version, "checkpoint.parquet").create(IfExists::Fail)?;
    let mut writer = ParquetWriter::new(output, schema.clone(), &ParquetOptions::default())?;
    let mut decoder = ReaderBuilder::new(schema).build_decoder()?;
    for batch in actions.chunks(WRITTEN_BATCH_ROWS) {
        decoder.serialize(batch)?;
        decoder.flush()?.map_or(Ok(()), |batch| writer.write(&batch))?;
    }
    writer.finish()?.commit()?;
    let last = serde_json::json!({"version": version, "size": actions.len()}).to_string();
    store.root.join(LOG).join("_last_checkpoint").write(last.as_bytes(), IfExists::Replace)
}

/// Such as `interval 30 days`.
fn parse_interval(text: &str) -> Option<Duration> {
    humantime::parse_duration(text.to_lowercase().trim().trim_start_matches("interval").trim()).ok()
}
