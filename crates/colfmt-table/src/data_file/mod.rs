//! Parquet files that a table's metadata lists: those of Delta Lake, Iceberg and linked tables.
//!
//! ```text
//! DataFile         what the metadata says of one file
//! MappedField      where a table's field is found in its files
//! DataFileReader   makes a fragment of a file, which reads no footer until rows are needed
//! FileTable        one version of a table that consists of such files
//! resolve_path     the place that a path in the metadata names, if the table may name it
//! ```

mod defaults;
mod fingerprint;
mod fit;
mod footer;
mod fragment;
mod mapping;
mod part;
mod place;
mod stats;
mod table;
mod tail;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::FieldRef;
use colfmt_io::storage::Location;
pub use fingerprint::Fingerprint;
pub use fragment::DataFileReader;
pub use mapping::MappedField;
pub use place::resolve_path;
pub use stats::{ColumnStats, FileStats};
pub use table::{DeletedRows, FileTable, ListedFile, TableIdentity};

/// A Parquet file, as a table's metadata describes it.
#[derive(Clone)]
pub struct DataFile {
    /// Where it is.
    pub location: Location,
    /// Its size in bytes.
    pub size: u64,
    /// Its rows, deleted ones included. A file that has another number is not read.
    pub rows: usize,
    /// Top-level columns of the table, by name, that have one value in all rows. Each array has
    /// one row of its column's type. It goes before a column that the file itself has.
    pub constants: Vec<(FieldRef, ArrayRef)>,
    /// What is known of its values.
    pub stats: Option<Arc<dyn FileStats>>,
    /// If this is known, a file with other hashes or another size is not read.
    pub fingerprint: Option<Fingerprint>,
}
