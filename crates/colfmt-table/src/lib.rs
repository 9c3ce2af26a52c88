//! From paths to snapshots, and the changes that make new versions of a table.
//!
//! ```text
//! format      which kind of table a folder is, and a version of one
//! directory   a plain folder: its files, its Hive partitions and the markers of its writes
//! data_file   a Parquet file that a table's metadata lists, and a table of such files
//! delta       a Delta Lake table: its log, and commits to it
//! iceberg     an Iceberg table, for reading
//! versioned   a Lance table: manifests, commits and edits
//! open        finds what some paths name, and unites it into one snapshot
//! ```
//!
//! Use it through the `colfmt` crate.

pub mod data_file;
#[cfg(feature = "delta")]
pub mod delta;
pub mod directory;
pub mod format;
#[cfg(feature = "iceberg")]
mod iceberg;
pub mod open;
mod version;
#[cfg(feature = "lance")]
pub mod versioned;

pub use version::Version;
