//! A table's history, and getting back the time and space that changes cost.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CleanupSummary, CompactOptions, CompactionSummary, Table, Version, VersionInfo};
use crate::Result;

/// No write is expected to take longer.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl Table {
    /// Every version that has not been cleaned up, the oldest first.
    pub fn log(&self) -> Result<Vec<VersionInfo>> {
        self.store.log()
    }

    /// Makes a new version that equals an older one, and returns its number. That also recovers a
    /// table whose latest manifest is damaged.
    pub fn restore(&self, version: impl Into<Version>) -> Result<u64> {
        self.run("restore", |store| store.restore(&version.into()))
    }

    /// Gives a version a new tag, which keeps it from being cleaned up, and returns its number.
    pub fn tag(&self, name: &str, version: impl Into<Version>) -> Result<u64> {
        self.store.tag(name, &version.into())
    }

    /// The tags on this branch, with their versions.
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        self.store.tags()
    }

    /// Removes a tag.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        self.store.delete_tag(name)
    }

    /// Merges small fragments, and writes again those that have many deleted rows or a dropped
    /// column. Their rows keep their order, but come after all others. Linked files stay as they are.
    ///
    /// With the `vector` feature, each index that covered some of them is then extended,
    /// in a version of its own.
    pub fn compact(&self) -> Result<CompactionSummary> {
        self.compact_with(CompactOptions::new())
    }

    /// [`Self::compact`] with another size for the fragments, or to purge every deleted row.
    pub fn compact_with(&self, options: CompactOptions) -> Result<CompactionSummary> {
        #[cfg(feature = "vector")]
        let compact = Self::compact_with_indexes;
        #[cfg(not(feature = "vector"))]
        let compact = |table: &Self, options| table.run("compact", |store| store.compact(options));
        compact(self, &options)
    }

    /// Removes the versions that were made longer ago than `older_than`, and the files that only they
    /// need. The latest stays, as do those with a tag or a branch. A dataset on a removed one fails.
    ///
    /// Files that belong to no version may be of a write in progress, and stay for seven days.
    pub fn cleanup(&self, older_than: Duration) -> Result<CleanupSummary> {
        self.cleanup_with_grace(older_than, ABANDONED_AFTER)
    }

    /// [`Self::cleanup`] with another time than seven days. A write that has been running for
    /// longer than `grace` loses its files, and fails with a conflict.
    pub fn cleanup_with_grace(
        &self,
        older_than: Duration,
        grace: Duration,
    ) -> Result<CleanupSummary> {
        self.run("cleanup", |store| store.cleanup(older_than, grace))
    }
}
