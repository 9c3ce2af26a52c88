//! Parquet column chunks into Arrow buffers, and back.
//!
//! Most programs want the `colfmt` crate, which adds datasets, filters and object storage.

mod examine;
mod prune;
mod read;
mod schema;
mod write;

pub use colfmt_scan::{Error, ErrorKind, Limits, Result, Source};
pub use read::{ReadOptions, Reader};
pub use write::{Compression, Encoding, PageVersion, ParquetOptions, ParquetWriter, Profile};

/// What the other colfmt crates need. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::read::{PageTable, ParquetFile};
    pub use crate::schema::{Column, Shape};
    pub use crate::write::check_columns;
}
