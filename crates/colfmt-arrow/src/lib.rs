//! Parquet column chunks into Arrow buffers, and back.
//!
//! A [`Reader`] reads one whole file, and a [`Writer`] writes one. Most programs want the `colfmt` crate,
//! which adds datasets, filters and object storage.

mod examine;
mod fragment;
mod geometry;
mod part;
mod prune;
pub mod read;
pub mod schema;
pub mod write;

pub use bytes::Bytes;
pub use colfmt_common::{Error, ErrorKind, Limits, Result};
pub use colfmt_io::Source;
pub use prune::FieldStats;
pub use read::{ReadOptions, Reader};
pub use write::{Compression, Encoding, PageVersion, Profile, WriteOptions, Writer};
pub use {arrow_array, arrow_schema};
