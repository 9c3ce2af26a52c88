//! What changes report.

use super::table_version::TableVersion;

/// The report of a change of rows. Later releases may add fields to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitSummary {
    /// The version that it made, or the latest one if there was nothing to change.
    pub version: u64,
    /// Rows that are new.
    pub rows_added: u64,
    /// Rows that were given other values.
    pub rows_updated: u64,
    /// Rows that are gone.
    pub rows_deleted: u64,
    /// Whether the table has so many small fragments that a compaction would speed it up.
    pub compaction_due: bool,
}

impl CommitSummary {
    pub(super) fn to(version: &TableVersion) -> Self {
        let compaction_due = super::compact::is_due(version.manifest());
        Self { version: version.version(), compaction_due, ..Self::default() }
    }
}

/// The report of a compaction. Later releases may add fields to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionSummary {
    /// The last version that it made, or the latest one if there was nothing to do.
    pub version: u64,
    /// The fragments that were replaced.
    pub fragments_removed: u64,
    /// The fragments that replace them.
    pub fragments_added: u64,
    /// The deleted rows that are still in the files of the latest version.
    pub deleted_rows_kept: u64,
    /// The indexes that no longer cover the moved rows. Searches find those rows without them.
    pub outdated_indexes: Vec<String>,
    /// After a purge: the indexes that held deleted values, and that colfmt cannot build again.
    pub dropped_indexes: Vec<String>,
    /// After a purge: the tags whose versions may have deleted rows, which a cleanup then spares.
    pub kept_by_tags: Vec<String>,
    /// After a purge: the same for other branches.
    pub kept_by_branches: Vec<String>,
    /// The linked files, which a compaction leaves as they are.
    pub linked_files: u64,
}
