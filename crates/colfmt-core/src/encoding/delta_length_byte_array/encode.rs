//! Stores the lengths, then the bytes.

use crate::encoding::{ByteArrays, delta_binary_packed};

/// Appends `values`.
pub fn encode(values: ByteArrays, out: &mut Vec<u8>) {
    let lengths: Vec<i32> = values.offsets.windows(2).map(|w| (w[1] - w[0]) as i32).collect();
    delta_binary_packed::encode_i32(&lengths, out);
    out.extend_from_slice(values.joined());
}
