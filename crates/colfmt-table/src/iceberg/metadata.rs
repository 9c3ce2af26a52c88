//! A table's metadata file: JSON, which may be compressed with gzip.

use std::collections::BTreeMap;
use std::io::Read;

use colfmt_common::{Error, ErrorKind, Limits, Result, ensure};
use colfmt_core::limits::check_limit;
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::partition::PartitionField;
use super::schema::StructType;
use crate::Version;

const MAX_FORMAT_VERSION: u32 = 3;
/// A `long`, which some writers take for unsigned. As a version, it is its lowest 64 bits.
type SnapshotId = i128;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableMetadata {
    pub table_uuid: Option<String>,
    /// Ascending by id.
    #[serde(default)]
    pub schemas: Vec<StructType>,
    current_schema_id: Option<i32>,
    #[serde(default)]
    partition_specs: Vec<PartitionSpec>,
    /// Version 1 may have these two instead.
    schema: Option<StructType>,
    partition_spec: Option<Vec<PartitionField>>,
    properties: Option<BTreeMap<String, Json>>,
    current_snapshot_id: Option<SnapshotId>,
    pub snapshots: Option<Vec<Snapshot>>,
    refs: Option<BTreeMap<String, SnapshotRef>>,
    pub metadata_log: Option<Vec<MetadataLogEntry>>,
}

/// An earlier metadata file.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MetadataLogEntry {
    pub timestamp_ms: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PartitionSpec {
    spec_id: i32,
    fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub snapshot_id: SnapshotId,
    pub parent_snapshot_id: Option<SnapshotId>,
    pub timestamp_ms: Option<i64>,
    pub manifest_list: Option<String>,
    /// Version 1 may have these instead.
    pub manifests: Option<Vec<String>>,
    schema_id: Option<i32>,
    pub key_id: Option<String>,
    pub summary: Option<Summary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Summary {
    pub operation: Option<String>,
    engine_name: Option<String>,
    engine_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SnapshotRef {
    snapshot_id: SnapshotId,
    #[serde(rename = "type")]
    kind: String,
}

pub(super) fn from_json<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::corrupt(format_args!("{what} is not valid: {error}")))
}

impl TableMetadata {
    pub fn parse(stored: &[u8], limits: &Limits) -> Result<Self> {
        const WHAT: &str = "the Iceberg table's metadata";
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Header {
            format_version: u32,
        }

        let mut inflated = Vec::new();
        let mut json = stored;
        if stored.starts_with(GZIP_MAGIC) {
            let limit = (limits.footer_bytes as u64).saturating_add(1);
            let outcome = MultiGzDecoder::new(stored).take(limit).read_to_end(&mut inflated);
            outcome
                .map_err(|error| Error::corrupt(format_args!("its gzip is damaged: {error}")))?;
            json = &inflated;
        }
        check_limit("the metadata's size", json.len(), "footer_bytes", limits.footer_bytes)?;
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        // A later version is refused as such, whatever else it has changed.
        let Header { format_version } = from_json(WHAT, json)?;
        if !(1..=MAX_FORMAT_VERSION).contains(&format_version) {
            return Err(Error::unsupported(format_args!(
                "this is version {format_version} of Iceberg's format; colfmt reads 1 to \
                 {MAX_FORMAT_VERSION}"
            )));
        }
        let mut metadata: Self = from_json(WHAT, json)?;
        if let Some(schema) = metadata.schema.take() {
            metadata.current_schema_id.get_or_insert(schema.schema_id);
            metadata.schemas.extend(metadata.schemas.is_empty().then_some(schema));
        }
        if let (Some(fields), []) = (metadata.partition_spec.take(), &metadata.partition_specs[..])
        {
            metadata.partition_specs.push(PartitionSpec { spec_id: 0, fields });
        }
        metadata.schemas.sort_by_key(|schema| schema.schema_id);
        Ok(metadata)
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.as_ref()?.get(name)?.as_str()
    }

    pub fn partition_spec(&self, id: i32) -> Option<&[PartitionField]> {
        self.partition_specs.iter().find(|spec| spec.spec_id == id).map(|spec| &spec.fields[..])
    }

    pub fn snapshot(&self, id: SnapshotId) -> Option<&Snapshot> {
        self.snapshots.iter().flatten().find(|snapshot| snapshot.snapshot_id as u64 == id as u64)
    }

    /// The snapshot of `version`, unless nothing has been committed, and the schema to read it with.
    /// A branch has the table's schema. A tag or an id has the one that its snapshot was made with.
    pub fn resolve(&self, version: &Version) -> Result<(Option<&Snapshot>, &StructType)> {
        let current = self.current_snapshot_id.filter(|&id| id != -1);
        let (id, is_branch) = match version {
            Version::Latest => (current, true),
            Version::Number(id) => (Some((*id).into()), false),
            Version::Tag(name) => match self.refs.as_ref().and_then(|refs| refs.get(name)) {
                Some(found) => (Some(found.snapshot_id), found.kind == "branch"),
                None if name == "main" => (current, true),
                None => (Some(name.parse().map_err(|_| self.unknown_name(name))?), false),
            },
        };
        let snapshot = id.map(|id| self.snapshot(id).ok_or_else(|| self.unknown_id(id)));
        let snapshot = snapshot.transpose()?;
        let lists_files = |it: &Snapshot| it.manifest_list.is_some() || it.manifests.is_some();
        ensure!(snapshot.is_none_or(lists_files), "the snapshot has no manifest list");
        let own = snapshot.and_then(|snapshot| snapshot.schema_id).filter(|_| !is_branch);
        let schema_id = own.or(self.current_schema_id);
        let schema = self.schemas.iter().find(|schema| Some(schema.schema_id) == schema_id);
        Ok((
            snapshot,
            schema.ok_or_else(|| Error::corrupt("the metadata lacks the schema to use"))?,
        ))
    }

    fn unknown_name(&self, name: &str) -> Error {
        let names: Vec<_> = self.refs.iter().flat_map(BTreeMap::keys).take(20).collect();
        let cause = format_args!("the table has no tag or branch {name:?}; it has {names:?}");
        Error::new(ErrorKind::NotFound, cause)
    }

    fn unknown_id(&self, id: SnapshotId) -> Error {
        let latest = self.snapshots.iter().flatten().rev().take(3);
        let ids: Vec<_> = latest.map(|snapshot| snapshot.snapshot_id).collect();
        let cause = format_args!(
            "the table has no snapshot {id}; an Iceberg version is a snapshot id, such as {ids:?}"
        );
        Error::new(ErrorKind::NotFound, cause)
    }
}

impl Snapshot {
    pub fn writer(&self) -> Option<String> {
        let Summary { engine_name, engine_version, .. } = self.summary.as_ref()?;
        let writer =
            format!("{} {}", engine_name.as_ref()?, engine_version.as_deref().unwrap_or(""));
        Some(writer.trim_end().to_owned())
    }
}
