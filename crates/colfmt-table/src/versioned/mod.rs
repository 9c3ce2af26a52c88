//! Versioned tables: manifests over immutable data files, and the operations that add versions.
//!
//! ```text
//! TableStore      where a table is; every operation starts from its latest version
//! TableVersion    one version: a schema, and fragments that the scan pipeline can read
//! PendingCommit   the new files of a change, until a manifest refers to them
//! ```

mod add_columns;
mod alter;
mod backfill;
mod bases;
mod branches;
mod cast;
mod categories;
mod change;
mod cleanup;
mod column_file;
mod commit;
mod compact;
mod conflicts;
mod conform;
mod conformer;
mod data_files;
mod declared;
mod deletions;
mod edit;
mod enums;
mod evolve;
mod examine;
mod fragment;
mod header;
mod history;
mod index;
mod keys;
mod link;
mod link_messages;
mod manifest;
mod messages;
mod metrics;
mod notice;
mod omitted;
mod ownership;
mod patch;
mod paths;
mod pending_index;
mod purge;
mod replace;
mod restore;
mod row_ids;
mod rows;
mod schema_metadata;
mod store;
mod successor;
mod support;
mod table_schema;
mod table_version;
mod tags;
#[cfg(test)]
mod tests;
mod undo;
mod upsert;
pub mod vector_details;
mod versions;
mod write;

pub use backfill::{BackfillOptions, Resume};
pub use branches::BranchInfo;
pub use change::{CommitSummary, CompactionSummary};
pub use cleanup::CleanupSummary;
pub use compact::CompactOptions;
pub use fragment::TableFragment;
pub use history::VersionInfo;
pub use index::IndexMetadata;
pub use link::{MaterializeSummary, RefreshOptions, RefreshSummary};
pub use pending_index::PendingIndex;
pub use row_ids::{RowIdMap, RowIds};
pub use store::{NewFile, TableStore};
pub use table_version::TableVersion;
pub use write::{TableWriter, WriteMode};
