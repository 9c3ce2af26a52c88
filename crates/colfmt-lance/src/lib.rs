//! Lance files and versioned tables.
//!
//! Use it through the `colfmt` crate, which re-exports what is public here.

pub mod file;
pub mod table;
pub mod vector;

pub use file::Blob;
pub use table::{
    CleanupSummary, CommitSummary, CompactOptions, CompactionSummary, Version, VersionInfo,
};
