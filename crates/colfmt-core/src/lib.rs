//! Parquet's footer, pages, encodings and codecs, as functions over byte slices.
//!
//! There is no Arrow here, no I/O and no thread. [`Metadata`] reads a footer; for rows, see the
//! `colfmt` crate.

#[cfg(target_endian = "big")]
compile_error!("colfmt reads little-endian values in place");

mod bits;
mod bloom;
mod compression;
mod encoding;
mod error;
mod kernels;
mod levels;
mod limits;
mod metadata;
mod page;
mod summary;
mod thrift;
mod varint;

pub use bytes::Bytes;
pub use error::{Error, ErrorKind, Result};
pub use limits::Limits;
pub use summary::Metadata;

/// What the other colfmt crates need. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::bits::{Bitmap, Bits, low_bits, ones};
    pub use crate::bloom::{BloomFilter, BloomHeader};
    pub use crate::compression::*;
    pub use crate::levels::Levels;
    pub use crate::limits::*;
    pub use crate::metadata::*;
    pub use crate::page::{DataPage, decompress_page, decompress_rows};

    /// Parquet's encodings of values.
    pub mod encoding {
        pub use crate::encoding::*;
    }

    /// The inner loops.
    pub mod kernels {
        pub use crate::kernels::*;
    }

    /// ULEB128 and zigzag numbers.
    pub mod varint {
        pub use crate::varint::*;
    }
}
