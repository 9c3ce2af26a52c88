//! `DELTA_LENGTH_BYTE_ARRAY`: all the lengths, then all the bytes.
//!
//! ```text
//! values   "Hello" "World" "Foobar"
//! page     DELTA_BINARY_PACKED(5, 5, 6) | HelloWorldFoobar
//! ```

mod decode;
mod encode;

pub use decode::Decoder;
pub use encode::encode;
