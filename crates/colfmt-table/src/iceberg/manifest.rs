//! Manifest lists and manifests. The numbers are the specification's field ids.

use std::collections::BTreeMap;
use std::sync::Arc;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, Result, ensure};

use super::avro::{AvroFile, Datum, Layout, Record, missing};
use super::encrypted;
use super::metadata::{TableMetadata, from_json};
use super::partition::{BoundSpec, Partition, PartitionField};
use super::stats::{EntryStats, Metrics};

pub(super) const STATUS_ADDED: u8 = 1;
pub(super) const STATUS_DELETED: u8 = 2;

/// A manifest, as its list describes it.
pub(super) struct ManifestFile {
    pub path: String,
    /// The snapshot that wrote it.
    pub snapshot_id: Option<i64>,
    spec_id: Option<i32>,
    sequence_number: i64,
    live_files: Option<i64>,
}

/// A live file of a snapshot.
pub(super) struct Entry {
    pub content: Content,
    /// As it is recorded, which is how deletes refer to it.
    pub path: String,
    pub format: String,
    pub partition: Arc<Partition>,
    pub sequence_number: i64,
    /// For a deletion vector, the rows that it deletes.
    pub rows: usize,
    pub size: u64,
    pub stats: Arc<EntryStats>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Content {
    Data,
    PositionDeletes { data_file: Option<String> },
    DeletionVector { data_file: String, offset: u64, length: usize },
    EqualityDeletes { field_ids: Vec<i32> },
}

pub(super) fn read_list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let file = AvroFile::open(bytes)?;
    let layout = file.layout();
    let manifest = |datum: Result<Datum>| {
        let mut record = Record::new(&layout, datum?);
        check_plain(record.take(519, "key_metadata"))?;
        let added = record.take(504, "added_files_count").long();
        let existing = record.take(505, "existing_files_count").long();
        Ok(ManifestFile {
            path: record.string(500, "manifest_path")?,
            snapshot_id: record.take(503, "added_snapshot_id").long(),
            spec_id: Some(record.number(502, "partition_spec_id")?),
            sequence_number: record.take(515, "sequence_number").long().unwrap_or(0),
            live_files: added.zip(existing).map(|(added, existing)| added.saturating_add(existing)),
        })
    };
    file.records().map(manifest).collect()
}

fn check_plain(key_metadata: Datum) -> Result<()> {
    if key_metadata.into_bytes().is_some_and(|key| !key.is_empty()) {
        Err(encrypted())
    } else {
        Ok(())
    }
}

impl ManifestFile {
    /// One that a snapshot of version 1 names itself.
    pub fn unlisted(path: String) -> Self {
        Self { path, snapshot_id: None, spec_id: None, sequence_number: 0, live_files: None }
    }

    /// The live files that its `bytes` list.
    pub fn entries(&self, bytes: &[u8], table: &TableMetadata) -> Result<Vec<Entry>> {
        let file = AvroFile::open(bytes)?;
        let layout = file.layout();
        let file_layout = layout.child("data_file")?;
        let spec = self.spec(&file, file_layout.child("partition")?, table)?;
        let mut entries = Vec::new();
        for datum in file.records() {
            check_interrupt()?;
            let mut record = Record::new(&layout, datum?);
            let status: u8 = record.number(0, "status")?;
            ensure!(status <= STATUS_DELETED, "an entry has the unknown status {status}");
            if status != STATUS_DELETED {
                let own = record.take(3, "sequence_number").long();
                let file = Record::new(file_layout, record.take(2, "data_file"));
                entries.push(entry(file, own.unwrap_or(self.sequence_number), &spec)?);
            }
        }
        // Avro has no end mark, so a file that is cut between two blocks looks whole.
        let found = entries.len() as i64;
        let listed = self.live_files.unwrap_or(0);
        ensure!(found >= listed, "it has {found} files, but the manifest list says {listed}");
        Ok(entries)
    }

    fn spec(
        &self,
        file: &AvroFile,
        tuple: &Layout,
        table: &TableMetadata,
    ) -> Result<Arc<BoundSpec>> {
        let own_id = file.property("partition-spec-id").map(|id| from_json("its spec id", id));
        let id = self.spec_id.map(Ok).or(own_id).transpose()?.unwrap_or(0);
        let fields: Vec<PartitionField> =
            match (table.partition_spec(id), file.property("partition-spec")) {
                (Some(fields), _) => fields.to_vec(),
                (None, Some(json)) => from_json("its partition spec", json)?,
                (None, None) => {
                    return Err(Error::corrupt(format_args!("there is no partition spec {id}")));
                }
            };
        BoundSpec::new(id, &fields, tuple, table).map(Arc::new)
    }
}

fn entry(mut file: Record, sequence_number: i64, spec: &Arc<BoundSpec>) -> Result<Entry> {
    check_plain(file.take(131, "key_metadata"))?;
    let format = file.string(101, "file_format")?;
    let data_file = file.take(143, "referenced_data_file").into_string();
    let content = match file.take(134, "content").long().unwrap_or(0) {
        0 => Content::Data,
        1 if format.eq_ignore_ascii_case("puffin") => Content::DeletionVector {
            data_file: data_file.ok_or_else(|| missing("referenced_data_file"))?,
            offset: file.number(144, "content_offset")?,
            length: file.number(145, "content_size_in_bytes")?,
        },
        1 => Content::PositionDeletes { data_file },
        2 => {
            let ids = file.take(135, "equality_ids").into_items();
            let ids: Option<Vec<i32>> = ids.iter().map(|id| id.long()?.try_into().ok()).collect();
            let mut field_ids =
                ids.filter(|it| !it.is_empty()).ok_or_else(|| missing("equality_ids"))?;
            field_ids.sort_unstable();
            field_ids.dedup();
            Content::EqualityDeletes { field_ids }
        }
        other => {
            return Err(Error::unsupported(format_args!("a file has the content type {other}")));
        }
    };
    let partition = Arc::new(Partition::new(spec, &file.take(102, "partition").into_items()));
    Ok(Entry {
        content,
        path: file.string(100, "file_path")?,
        format,
        sequence_number,
        rows: file.number(103, "record_count")?,
        size: file.number(104, "file_size_in_bytes")?,
        stats: Arc::new(EntryStats { partition: partition.clone(), columns: metrics(&mut file) }),
        partition,
    })
}

/// Ascending by field id.
fn metrics(file: &mut Record) -> Vec<(i64, Metrics)> {
    let mut columns = BTreeMap::<i64, Metrics>::new();
    // Avro's maps have only strings as keys, so these are arrays of pairs.
    let mut collect = |id, name, set: fn(&mut Metrics, Datum)| {
        for pair in file.take(id, name).into_items() {
            if let Ok([Datum::Long(field_id), value]) = <[Datum; 2]>::try_from(pair.into_items()) {
                set(columns.entry(field_id).or_default(), value);
            }
        }
    };
    collect(110, "null_value_counts", |it, count| it.nulls = count.long());
    collect(137, "nan_value_counts", |it, count| it.nans = count.long());
    collect(125, "lower_bounds", |it, bound| it.lower = bound.into_bytes());
    collect(128, "upper_bounds", |it, bound| it.upper = bound.into_bytes());
    columns.into_iter().collect()
}
