//! `BYTE_STREAM_SPLIT`: one stream for each byte of the type, so that alike bytes are neighbours.
//!
//! ```text
//! values   [a0 a1] [b0 b1] [c0 c1]
//! page     a0 b0 c0 | a1 b1 c1
//! ```

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;
