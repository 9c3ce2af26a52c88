//! Parquet's encodings of values, one to a file.
//!
//! A decoder holds only its position, and is given the page's values at every call. All have the
//! same verbs: `new`, `decode` into a slice, and `skip`. None reads past the page, and bytes left
//! over after the last value are ignored, because fastparquet pads its pages.

pub mod alp;
mod byte_arrays;
pub mod byte_stream_split;
mod decoder;
pub mod delta_binary_packed;
pub mod delta_byte_array;
pub mod delta_length_byte_array;
pub mod hybrid;
pub mod plain;
#[cfg(test)]
mod tests;

pub use byte_arrays::ByteArrays;
pub use decoder::{BooleanDecoder, ByteArrayDecoder, DecodedStrings, FixedDecoder};

use crate::Error;

/// Values are decoded in blocks of this many, which stay in the L1 cache between kernels.
pub const BLOCK: usize = 1024;

#[cold]
fn too_few_values() -> Error {
    Error::corrupt("the page has fewer values than its header and levels say")
}
