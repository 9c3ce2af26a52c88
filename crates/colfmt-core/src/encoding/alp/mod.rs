//! `ALP`: floats that are short decimals, as bit-packed integers, and the others as exceptions.
//!
//! ```text
//! page     0 | 0 | log2(vector size) | count (i32) | each vector's offset (u32) | vector …
//! vector   exponent | factor | exceptions (u16) | base (i32 or i64) | bit width
//!          | packed deltas | the exceptions' positions (u16) | their values
//! value    (base + delta) × 10^factor × 10^-exponent
//! ```

mod decode;
mod encode;

pub use decode::{Decoder, Float};
pub use encode::{encode_f32, encode_f64};
