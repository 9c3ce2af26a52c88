//! The actions of a log. Fields and actions that are not known here are passed over.

use std::collections::BTreeMap;

use colfmt_common::url::percent_decode;
use colfmt_common::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::deletion_vector::DeletionVector;
use super::protocol::Protocol;

pub(super) type Texts = BTreeMap<String, Option<String>>;

/// One line of a commit, or one row of a checkpoint.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Action<'a> {
    CommitInfo(&'a Value),
    Protocol(&'a Protocol),
    MetaData(&'a Metadata),
    Add(&'a Add),
    Remove(&'a Remove),
    Txn(&'a Txn),
    DomainMetadata(&'a DomainMetadata),
}

/// The actions of one file of the log.
#[derive(Default)]
pub(super) struct Actions {
    pub commit_info: Option<Value>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub adds: Vec<Add>,
    pub removes: Vec<Remove>,
    pub txns: Vec<Txn>,
    pub domains: Vec<DomainMetadata>,
    pub sidecars: Vec<Sidecar>,
}

impl Actions {
    /// Adds the actions in some JSON objects.
    pub fn parse(&mut self, json: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line {
            commit_info: Option<Value>,
            protocol: Option<Protocol>,
            meta_data: Option<Metadata>,
            add: Option<Add>,
            remove: Option<Remove>,
            txn: Option<Txn>,
            domain_metadata: Option<DomainMetadata>,
            sidecar: Option<Sidecar>,
        }
        for line in serde_json::Deserializer::from_slice(json).into_iter::<Line>() {
            let line = line.map_err(|cause| Error::corrupt(cause).context("a wrong action"))?;
            self.commit_info = line.commit_info.or(self.commit_info.take());
            self.protocol = line.protocol.or(self.protocol.take());
            self.metadata = line.meta_data.or(self.metadata.take());
            self.adds.extend(line.add);
            self.removes.extend(line.remove);
            self.txns.extend(line.txn);
            self.domains.extend(line.domain_metadata);
            self.sidecars.extend(line.sidecar);
        }
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub format: FileFormat,
    /// Spark can make a table that gets its schema only with its first rows.
    #[serde(default, deserialize_with = "or_default")]
    pub schema_string: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_columns: Vec<String>,
    pub created_time: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub configuration: Texts,
}

impl Metadata {
    pub fn property(&self, name: &str) -> Option<&str> {
        self.configuration.get(name)?.as_deref()
    }

    /// Whether a property is set to this word, in any case.
    pub fn property_is(&self, name: &str, word: &str) -> bool {
        self.property(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FileFormat {
    pub provider: String,
    #[serde(default, deserialize_with = "or_default")]
    pub options: Texts,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Add {
    pub path: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: Texts,
    pub size: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub modification_time: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<Texts>,
    pub size: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
}

impl Remove {
    pub fn of(add: &Add, time: i64) -> Self {
        Self {
            path: add.path.clone(),
            deletion_timestamp: Some(time),
            data_change: true,
            extended_file_metadata: Some(true),
            partition_values: Some(add.partition_values.clone()),
            size: i64::try_from(add.size).ok(),
            deletion_vector: add.deletion_vector.clone(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Txn {
    pub app_id: String,
    pub version: i64,
    pub last_updated: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct DomainMetadata {
    pub domain: String,
    pub configuration: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub removed: bool,
}

#[derive(Deserialize)]
pub(super) struct Sidecar {
    pub path: String,
}

/// The same text for all spellings of one URI.
pub(super) fn path_key(uri: &str) -> String {
    percent_decode(["file://", "file:"].iter().find_map(|it| uri.strip_prefix(it)).unwrap_or(uri))
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}
