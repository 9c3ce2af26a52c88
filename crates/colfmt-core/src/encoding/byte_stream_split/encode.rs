//! Deals the bytes of each value out to the streams.

use crate::kernels::Isa;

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
