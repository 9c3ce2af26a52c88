//! What a change of rows reports.

use super::snapshot::Snapshot;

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
}

impl CommitSummary {
    pub(super) fn to(version: &Snapshot) -> Self {
        Self { version: version.version(), ..Self::default() }
    }
}
