//! The first bytes of a manifest that colfmt wrote: all that a log or a cleanup needs of most.
//!
//! A manifest lists every fragment, so reading all of a long history takes quadratic time.
//!
//! ```text
//! "colfmt\0\1"   the length and the bytes of a `Header`, then zeros   XXH64 of all that
//! ```
//!
//! Other readers find a manifest's sections by their positions, and so never see it.

use std::time::SystemTime;

use colfmt_common::Result;
use prost::Message;
use twox_hash::XxHash64;

use super::commit::LABEL;
use super::manifest::ManifestFile;
use super::messages::{Manifest, Operation, Timestamp, Transaction};
use super::store::TableStore;
use super::versions::Versions;

pub(super) const HEADER_BYTES: usize = 160;
const MAGIC: &[u8] = b"colfmt\0\x01";

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(message, required, tag = "2")]
    pub timestamp: Timestamp,
    #[prost(uint64, tag = "3")]
    pub rows: u64,
    /// What the log calls it.
    #[prost(string, tag = "4")]
    pub operation: String,
    #[prost(string, tag = "5")]
    pub transaction_file: String,
    /// Whether it needs every file that the version before needs, but for that one's transaction.
    #[prost(bool, tag = "6")]
    pub keeps_files: bool,
}

impl Header {
    pub fn of(manifest: &Manifest, made: &Transaction) -> Self {
        let operation = match &made.operation {
            _ if let Some(label) = made.properties.get(LABEL) => label,
            Some(Operation::Overwrite(_)) if manifest.version == 1 => "create",
            known => known.as_ref().map_or("unknown", Operation::name),
        };
        Self {
            version: manifest.version,
            timestamp: manifest.timestamp.unwrap_or_default(),
            rows: manifest.live_rows(),
            operation: operation.to_owned(),
            transaction_file: manifest.transaction_file.clone(),
            keeps_files: false,
        }
    }

    pub fn time(&self) -> SystemTime {
        self.timestamp.into()
    }

    /// Its stored form, or nothing if it is too long for that.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &self.encode_length_delimited_to_vec()].concat();
        if bytes.len() > HEADER_BYTES - 8 {
            return Vec::new();
        }
        bytes.resize(HEADER_BYTES - 8, 0);
        bytes.extend(XxHash64::oneshot(0, &bytes).to_le_bytes());
        bytes
    }

    /// The header at the start of a manifest, if it has a sound one.
    pub fn parse(start: &[u8]) -> Option<Self> {
        let (hashed, hash) = start.get(..HEADER_BYTES)?.split_last_chunk()?;
        let message = hashed.strip_prefix(MAGIC)?;
        let is_sound = XxHash64::oneshot(0, hashed) == u64::from_le_bytes(*hash);
        is_sound.then(|| Self::decode_length_delimited(message).ok())?
    }

    /// The stored header of a version, if it has one.
    pub fn read(store: &TableStore, versions: &Versions, version: u64) -> Result<Option<Self>> {
        let start = store.read_start(&versions.path(version), HEADER_BYTES)?;
        Ok(Self::parse(&start).filter(|header| header.version == version))
    }

    /// That of a version, from its whole manifest if need be.
    pub fn read_or_derive(store: &TableStore, versions: &Versions, version: u64) -> Result<Self> {
        if let Some(stored) = Self::read(store, versions, version)? {
            return Ok(stored);
        }
        let file = ManifestFile::read(store, versions, version)?;
        Ok(Self::of(&file.manifest, &file.transaction(store)?.unwrap_or_default()))
    }
}
