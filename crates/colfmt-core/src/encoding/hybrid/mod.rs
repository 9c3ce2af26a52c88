//! `RLE`: a hybrid of runs and bit-packing, for levels, booleans and dictionary indices.
//!
//! ```text
//! repeated   count << 1 (varint) | the value, in whole bytes
//! packed     groups << 1 | 1 (varint) | 8 values for each group, low bits first
//! ```

mod decode;
mod encode;

pub use decode::{Decoder, RunSlice};
pub use encode::{encode, encode_repeat};
