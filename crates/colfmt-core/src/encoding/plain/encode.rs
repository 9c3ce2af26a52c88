//! Booleans and byte arrays. Other values are stored just as they lie in memory.

use crate::encoding::ByteArrays;
use crate::kernels::Packable;

/// Appends booleans, given as 0 or 1.
pub fn encode_booleans(values: &[u8], out: &mut Vec<u8>) {
    u8::pack(values, 1, out);
}

/// Appends each value behind its length.
pub fn encode_byte_arrays(values: ByteArrays, out: &mut Vec<u8>) {
    out.reserve(values.joined().len() + 4 * values.offsets.len());
    for value in values.iter() {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
        out.extend_from_slice(value);
    }
}
