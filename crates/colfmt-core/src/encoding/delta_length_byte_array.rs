//! `DELTA_LENGTH_BYTE_ARRAY`: all the lengths, then all the bytes.
//!
//! ```text
//! values   "Hello" "World" "Foobar"
//! page     DELTA_BINARY_PACKED(5, 5, 6) | HelloWorldFoobar
//! ```

use super::{ByteArrays, delta_binary_packed, too_few_values};
use crate::Result;
use crate::kernels::Span;

const BATCH_VALUES: usize = 512;

/// Finds the byte arrays of a page.
#[derive(Clone, Debug)]
pub struct Decoder {
    lengths: delta_binary_packed::Decoder,
    position: usize,
}

impl Decoder {
    /// A decoder for the values that start at byte `start`.
    pub fn new(page: &[u8], start: usize) -> Result<Self> {
        let lengths = delta_binary_packed::Decoder::new(page, start)?;
        Ok(Self { position: lengths.end(page)?, lengths })
    }

    /// Fills `out` with the places of the next values.
    pub fn decode(&mut self, page: &[u8], out: &mut [Span]) -> Result<()> {
        let mut lengths = [0_u32; BATCH_VALUES];
        for spans in out.chunks_mut(BATCH_VALUES) {
            self.lengths.decode(page, &mut lengths[..spans.len()])?;
            let mut at = self.position;
            for (span, &len) in spans.iter_mut().zip(&lengths) {
                *span = Span { start: at as u32, len };
                at += len as usize;
            }
            if at > page.len() {
                return Err(too_few_values());
            }
            self.position = at;
        }
        Ok(())
    }

    /// Passes over `count` values.
    pub fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        let mut unused = [Span::default(); BATCH_VALUES];
        (0..count)
            .step_by(BATCH_VALUES)
            .try_for_each(|done| self.decode(page, &mut unused[..BATCH_VALUES.min(count - done)]))
    }
}

/// Appends `values`.
pub fn encode(values: ByteArrays, out: &mut Vec<u8>) {
    let lengths: Vec<i32> = values.offsets.windows(2).map(|w| (w[1] - w[0]) as i32).collect();
    delta_binary_packed::encode_i32(&lengths, out);
    out.extend_from_slice(values.joined());
}
