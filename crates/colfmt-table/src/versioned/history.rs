//! What each version of a table did.

use std::time::SystemTime;

use colfmt_common::Result;

use super::header::Header;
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
        let versions = self.versions()?;
        let read = |version| if_found(Header::read_or_derive(self, &versions, version));
        let mut log = Vec::<VersionInfo>::new();
        for header in self.for_each(versions.numbers.clone(), read)?.into_iter().flatten() {
            let Header { version, rows, .. } = header;
            let before = log.last().filter(|before| before.version + 1 == version);
            let is_first = version == 1 && self.branch().is_none();
            let before = before.map(|before| before.rows).or(is_first.then_some(0));
            log.push(VersionInfo {
                version,
                time: header.time(),
                operation: header.operation,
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
