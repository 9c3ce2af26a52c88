//! What each version of a table did.

use std::time::SystemTime;

use colfmt_common::Result;

use super::commit::LABEL;
use super::manifest::ManifestFile;
use super::messages::Operation;
use super::store::{TableStore, if_found};

/// The report of one version. Later releases may add fields to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionInfo {
    /// Its number.
    pub version: u64,
    /// When it was committed.
    pub time: SystemTime,
    /// What made it, such as `create`, `append` or `delete`; or `unknown`.
    pub operation: String,
    /// How many rows it has.
    pub rows: u64,
    /// How many more those are than the version before had, unless that has been cleaned up.
    pub row_change: Option<i64>,
    /// Its tags.
    pub tags: Vec<String>,
}

impl TableStore {
    /// Every version that has not been cleaned up, the oldest first.
    pub fn log(&self) -> Result<Vec<VersionInfo>> {
        let (versions, mut log) = (self.versions()?, Vec::<VersionInfo>::new());
        for &version in &versions.numbers {
            let Some(file) = if_found(ManifestFile::read(self, &versions, version))? else {
                continue;
            };
            let made = file.transaction(self)?.unwrap_or_default();
            let operation = match made.operation {
                _ if let Some(label) = made.properties.get(LABEL) => label,
                Some(Operation::Overwrite(_)) if version == 1 => "create",
                known => known.as_ref().map_or("unknown", Operation::name),
            };
            let before = log.last().filter(|before| before.version + 1 == version);
            let before = before.map(|before| before.rows).or((version == 1).then_some(0));
            let rows = file.manifest.live_rows();
            log.push(VersionInfo {
                version,
                time: file.time(),
                operation: operation.to_owned(),
                rows,
                row_change: before.and_then(|before| rows.checked_signed_diff(before)),
                tags: Vec::new(),
            });
        }
        for (tag, version) in self.tags()? {
            if let Ok(position) = log.binary_search_by_key(&version, |entry| entry.version) {
                log[position].tags.push(tag);
            }
        }
        if log.is_empty() { Err(self.not_a_table()) } else { Ok(log) }
    }
}
