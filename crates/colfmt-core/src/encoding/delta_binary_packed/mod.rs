//! `DELTA_BINARY_PACKED`: the differences between neighbours, less their block's smallest.
//!
//! ```text
//! page    values per block | miniblocks per block | count | first value | block …   (varints)
//! block   smallest delta (zigzag) | each miniblock's bit width | bit-packed miniblocks
//! ```

mod decode;
mod encode;

pub use decode::{Decoder, Integer};
pub use encode::{encode_i32, encode_i64};
