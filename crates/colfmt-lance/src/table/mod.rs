//! Versioned tables: manifests over immutable data files, and the operations that add versions.
//!
//! ```text
//! Folder     where a table is; every operation starts from its latest version
//! Snapshot   one version: a schema, and fragments that the scan pipeline can read
//! Draft      the new files of a change, until a manifest refers to them
//! ```

mod absent;
mod add_columns;
mod alter;
mod cast;
mod categories;
mod change;
mod cleanup;
mod column_file;
mod commit;
mod compact;
mod conform;
mod data_files;
mod declared;
mod deletions;
mod described;
mod edit;
mod enums;
mod evolve;
mod examine;
mod folder;
mod fragment;
mod history;
mod index;
mod keys;
mod layout;
mod manifest;
mod messages;
mod metrics;
mod ownership;
mod patch;
mod paths;
mod purge;
mod replace;
mod restore;
mod rivals;
mod rows;
mod snapshot;
mod successor;
mod support;
mod tags;
#[cfg(test)]
mod tests;
mod upsert;
mod version;
mod write;

pub use change::CommitSummary;
pub use cleanup::CleanupSummary;
pub use compact::{CompactOptions, CompactionSummary};
pub use folder::Folder;
pub(crate) use folder::NewFile;
pub use fragment::TableFragment;
pub use history::VersionInfo;
pub use index::Index;
pub(crate) use index::IndexDraft;
pub use snapshot::Snapshot;
pub use version::Version;
pub use write::{TableWriter, WriteMode};
