//! `PLAIN`: values back to back, little-endian. Booleans take one bit each.
//!
//! ```text
//! fixed width   value | value | …
//! BYTE_ARRAY    length (u32) | bytes | length | bytes | …
//! ```

mod decode;
mod encode;

pub use decode::{ByteArrayDecoder, values};
pub use encode::{encode_booleans, encode_byte_arrays};
