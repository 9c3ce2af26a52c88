//! `DELTA_BYTE_ARRAY`: each value as the length of the prefix that it shares with the one before,
//! and the rest.
//!
//! ```text
//! values   "axis" "axle" "babble"
//! page     DELTA_BINARY_PACKED(0, 2, 0) | DELTA_LENGTH_BYTE_ARRAY("axis", "le", "babble")
//! ```

use super::{BLOCK, ByteArrays, delta_binary_packed, delta_length_byte_array};
use crate::Result;
use crate::error::ensure;
use crate::kernels::Span;

/// The values of one call may take this much, or as much as the page.
const BUILT_BYTES: usize = 16 << 20;

/// Builds the byte arrays of a page.
#[derive(Clone, Debug)]
pub struct Decoder {
    prefixes: delta_binary_packed::Decoder,
    suffixes: delta_length_byte_array::Decoder,
    /// The values of the last call.
    built: Vec<u8>,
    previous: Span,
}

impl Decoder {
    /// A decoder for all of `page`.
    pub fn new(page: &[u8]) -> Result<Self> {
        let prefixes = delta_binary_packed::Decoder::new(page, 0)?;
        let suffixes = delta_length_byte_array::Decoder::new(page, prefixes.end(page)?)?;
        Ok(Self { prefixes, suffixes, built: Vec::new(), previous: Span::default() })
    }

    /// Builds the next values, and fills the front of `out` with their places in [`Self::built`].
    /// Returns how many: at least one, but fewer than asked for if they might be huge.
    pub fn decode(&mut self, page: &[u8], out: &mut [Span]) -> Result<usize> {
        // No value is longer than all the suffixes together.
        let count = out.len().min(BLOCK).min((BUILT_BYTES / page.len().max(1)).max(1));
        let mut prefixes = [0_u32; BLOCK];
        self.prefixes.decode(page, &mut prefixes[..count])?;
        self.suffixes.decode(page, &mut out[..count])?;
        self.built.drain(..self.previous.start as usize);
        self.previous.start = 0;
        for (span, &prefix) in out[..count].iter_mut().zip(&prefixes) {
            ensure!(prefix <= self.previous.len, "a prefix is longer than the value before it");
            let start = self.built.len() as u32;
            self.built.extend_from_within(
                self.previous.start as usize..(self.previous.start + prefix) as usize,
            );
            self.built.extend_from_slice(span.of(page));
            self.previous = Span { start, len: prefix + span.len };
            *span = self.previous;
        }
        Ok(count)
    }

    /// The buffer that holds the values of the last call.
    pub fn built(&self) -> &[u8] {
        &self.built
    }

    /// Passes over `count` values. They have to be built all the same.
    pub fn skip(&mut self, page: &[u8], mut count: usize) -> Result<()> {
        let mut unused = [Span::default(); 256];
        while count > 0 {
            count -= self.decode(page, &mut unused[..count.min(256)])?;
        }
        Ok(())
    }
}

/// Appends `values`.
pub fn encode(values: ByteArrays, out: &mut Vec<u8>) {
    let previous = std::iter::once(&[][..]).chain(values.iter());
    let prefixes: Vec<i32> =
        values.iter().zip(previous).map(|(a, b)| shared(a, b) as i32).collect();
    let suffixes = values.iter().zip(&prefixes).map(|(value, &prefix)| &value[prefix as usize..]);
    let lengths: Vec<i32> = suffixes.clone().map(|suffix| suffix.len() as i32).collect();
    delta_binary_packed::encode_i32(&prefixes, out);
    delta_binary_packed::encode_i32(&lengths, out);
    suffixes.for_each(|suffix| out.extend_from_slice(suffix));
}

fn shared(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = words.take_while(|(a, b)| a == b).count() * 8;
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
