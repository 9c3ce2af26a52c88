//! `BYTE_STREAM_SPLIT`: one stream for each byte of the type, so that alike bytes are neighbours.
//!
//! ```text
//! values   [a0 a1] [b0 b1] [c0 c1]
//! page     a0 b0 c0 | a1 b1 c1
//! ```

use crate::error::ensure;
use crate::kernels::Isa;
use crate::{Result, kernels};

/// Fills `out` with values of `width` bytes, from position `first` on, of the `count` in `page`.
pub fn decode(page: &[u8], width: usize, count: usize, first: usize, out: &mut [u8]) -> Result<()> {
    // Only the size tells where the streams start, so here no padding can be allowed.
    let size = page.len();
    ensure!(
        count.checked_mul(width) == Some(size) && first * width + out.len() <= size,
        "{size} bytes are not {count} split values of {width} bytes"
    );
    kernels::interleave(page, count, width, first, out);
    Ok(())
}

/// Appends `values`, which lie one after the other and have `width` bytes each.
pub fn encode(values: &[u8], width: usize, out: &mut Vec<u8>) {
    out.reserve(values.len());
    Isa::detect().run(
        #[inline(always)]
        |_| {
            for stream in 0..width {
                // As shifts of whole words, the two common widths vectorise.
                let shift = 8 * stream;
                match width {
                    4 => out.extend(
                        (values.as_chunks().0.iter())
                            .map(|&v| (u32::from_le_bytes(v) >> shift) as u8),
                    ),
                    8 => out.extend(
                        (values.as_chunks().0.iter())
                            .map(|&v| (u64::from_le_bytes(v) >> shift) as u8),
                    ),
                    _ => out.extend(values.chunks_exact(width).map(|value| value[stream])),
                }
            }
        },
    );
}
