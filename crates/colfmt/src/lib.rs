//! An Arrow-native reader and writer of Parquet and Lance.
//!
//! ```
//! use colfmt::{Dataset, col};
//!
//! let dataset = Dataset::open("samples/shards")?; // a file, folder, glob, URL or bytes
//! let scan = dataset.scan().columns(["text", "lang"]).filter(col("id").gt(6)).limit(1000);
//! for batch in scan.batches()? {
//!     println!("{:?}", batch?);
//! }
//! let rows = dataset.take(&[7, 3, 7])?;
//! # Ok::<(), colfmt::Error>(())
//! ```
//!
//! The cargo feature `object-store` adds `s3://`, `gs://`, `az://` and `http(s)://`, `lance`
//! adds Lance tables, and `vector` adds nearest-neighbour search.

mod dataset;
mod examine;
mod loader;
mod scan;
#[cfg(feature = "vector")]
mod search;
mod size;
mod sort;
#[cfg(feature = "lance")]
pub mod table;
mod threads;
mod write;

pub use bytes::Bytes;
pub use colfmt_arrow::{Compression, Encoding, PageVersion, Profile};
pub use colfmt_scan::{
    Column, Error, ErrorKind, Filter, Limits, Literal, Metrics, Result, Source, Stage, Term, col,
};
#[cfg(feature = "vector")]
pub use colfmt_vector::Metric;
pub use dataset::{Dataset, DatasetInput, OpenOptions};
pub use loader::{Loader, LoaderBuilder};
pub use scan::{BatchStream, Batches, Scan, Strings};
#[cfg(feature = "vector")]
pub use search::Search;
#[cfg(feature = "lance")]
pub use table::{Catalog, Table};
pub use write::{WriteOptions, Writer, Written};
pub use {arrow_array, arrow_buffer, arrow_schema};

/// What the other colfmt crates need. It changes without notice.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "lance")]
    pub use colfmt_lance::internal::WriteMode;
    pub use colfmt_scan::internal::{
        AtomicOutput, Bounds, ChunkOutline, Detail, GroupOutline, IfExists, Location, PageOutline,
        Problem, TableOutline, Usage, interrupt_with, without_secrets,
    };

    pub use crate::dataset::listing::expand;
    pub use crate::examine::{Drift, Finding, InspectedColumn, Inspection, Verification};
    pub use crate::scan::{ColumnProfile, Sieve};
    pub use crate::size::parse_size;
    pub use crate::sort::Sorter;
    pub use crate::write::StagedFolder;
}
