//! `DELTA_BYTE_ARRAY`: each value as the length of the prefix that it shares with the one before,
//! and the rest.
//!
//! ```text
//! values   "axis" "axle" "babble"
//! page     DELTA_BINARY_PACKED(0, 2, 0) | DELTA_LENGTH_BYTE_ARRAY("axis", "le", "babble")
//! ```

mod decode;
mod encode;

pub use decode::Decoder;
pub use encode::encode;
