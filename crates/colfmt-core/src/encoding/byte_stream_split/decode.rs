//! Reads `BYTE_STREAM_SPLIT` values.

use crate::error::ensure;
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
