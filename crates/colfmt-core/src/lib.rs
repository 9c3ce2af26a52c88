//! Parquet's footer, pages, encodings and codecs, as functions over byte slices.
//!
//! There is no Arrow here, no I/O and no thread. [`Metadata`] reads a footer; for rows, see the
//! `colfmt` crate.

#[cfg(target_endian = "big")]
compile_error!("colfmt reads little-endian values in place");

pub mod bits;
pub mod bloom;
pub mod compression;
pub mod encoding;
pub mod encryption;
mod error;
pub mod geometry;
pub mod kernels;
pub mod levels;
pub mod limits;
pub mod metadata;
pub mod page;
mod summary;
mod thrift;
pub mod varint;

pub use bytes::Bytes;
pub use error::{Error, ErrorKind, Result};
pub use limits::Limits;
pub use summary::Metadata;
