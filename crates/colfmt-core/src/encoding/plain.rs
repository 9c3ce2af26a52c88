//! `PLAIN`: values back to back, little-endian. Booleans take one bit each.
//!
//! ```text
//! fixed width   value | value | …
//! BYTE_ARRAY    length (u32) | bytes | length | bytes | …
//! ```

use super::{ByteArrays, too_few_values};
use crate::Result;
use crate::kernels::{Packable, Span, prefetch};

/// The `count` values of `width` bytes from position `first` on, where they lie.
#[inline]
pub fn values(page: &[u8], width: usize, first: usize, count: usize) -> Result<&[u8]> {
    let bytes = |values: usize| values.saturating_mul(width);
    page.get(bytes(first)..).and_then(|rest| rest.get(..bytes(count))).ok_or_else(too_few_values)
}

/// Finds the byte arrays of a page.
#[derive(Clone, Debug, Default)]
pub struct ByteArrayDecoder {
    position: usize,
}

impl ByteArrayDecoder {
    /// Fills `out` with the places of the next values.
    pub fn decode(&mut self, page: &[u8], out: &mut [Span]) -> Result<()> {
        self.walk(page, out.iter_mut(), |slot, span| *slot = span)
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        self.walk(page, 0..count, |_, _| ())
    }

    #[inline(always)]
    fn walk<T>(
        &mut self,
        page: &[u8],
        slots: impl Iterator<Item = T>,
        found: impl Fn(T, Span),
    ) -> Result<()> {
        let mut at = self.position;
        for slot in slots {
            // Each prefix waits for the one before it, so a cache miss would be paid in full.
            prefetch(page, at + 512);
            // A value that overruns the page is caught by the next prefix, or after the loop.
            let prefix = page.get(at..at + 4).and_then(|bytes| bytes.try_into().ok());
            let len = u32::from_le_bytes(prefix.ok_or_else(too_few_values)?);
            found(slot, Span { start: at as u32 + 4, len });
            at += 4 + len as usize;
        }
        self.position = at;
        if at > page.len() { Err(too_few_values()) } else { Ok(()) }
    }
}

/// Appends booleans, given as 0 or 1. Values of a fixed width are stored as they lie in memory.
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
