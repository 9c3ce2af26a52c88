//! ULEB128 and zigzag numbers, as Thrift and several encodings store them.

use crate::{Error, Result};

/// Reads one unsigned number off the front of `bytes`.
#[inline]
pub fn read(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(Error::corrupt("a variable-length number has no end"))
}

/// Reads one signed number off the front of `bytes`.
#[inline]
pub fn read_signed(bytes: &mut &[u8]) -> Result<i64> {
    read(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Appends an unsigned number.
#[inline]
pub fn write(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends a signed number.
#[inline]
pub fn write_signed(value: i64, out: &mut Vec<u8>) {
    write(((value << 1) ^ (value >> 63)) as u64, out);
}
