//! Parquet's footer, pages, encodings and codecs, as functions over byte slices.
//!
//! There is no Arrow here, no I/O and no thread.

#[cfg(target_endian = "big")]
compile_error!("colfmt reads little-endian values in place");

mod bits;
mod error;
mod kernels;
mod limits;
mod metadata;
mod thrift;
mod varint;

pub use error::{Error, ErrorKind, Result};
pub use limits::Limits;

/// What the other colfmt crates need. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::bits::{Bitmap, Bits, low_bits, ones};
    pub use crate::limits::check_limit;
    pub use crate::metadata::*;

    /// The inner loops.
    pub mod kernels {
        pub use crate::kernels::*;
    }

    /// ULEB128 and zigzag numbers.
    pub mod varint {
        pub use crate::varint::*;
    }
}
