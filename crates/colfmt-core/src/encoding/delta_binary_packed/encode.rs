//! Stores each block's differences less the smallest of them, bit-packed.

use crate::kernels::{Isa, Packable, bits_for};
use crate::varint;

const MINIBLOCKS: usize = 4;
const MINIBLOCK_VALUES: usize = 64;
const BLOCK: usize = MINIBLOCKS * MINIBLOCK_VALUES;

macro_rules! encoder {
    ($(#[$doc:meta])* $name:ident, $signed:ty, $unsigned:ty) => {
        $(#[$doc])*
        pub fn $name(values: &[$signed], out: &mut Vec<u8>) {
            for number in [BLOCK, MINIBLOCKS, values.len()] {
                varint::write(number as u64, out);
            }
            varint::write_signed(values.first().copied().unwrap_or(0).into(), out);
            let blocks = values.chunks(BLOCK).zip(values.get(1..).unwrap_or(&[]).chunks(BLOCK));
            let mut deltas = [0; BLOCK];
            Isa::detect().run(
                #[inline(always)]
                |_| {
                    for (before, after) in blocks {
                        let (used, padding) = deltas.split_at_mut(after.len());
                        let mut min_delta = <$signed>::MAX;
                        for ((delta, before), after) in used.iter_mut().zip(before).zip(after) {
                            *delta = after.wrapping_sub(*before) as $unsigned;
                            min_delta = min_delta.min(*delta as $signed);
                        }
                        for delta in used {
                            *delta = delta.wrapping_sub(min_delta as $unsigned);
                        }
                        padding.fill(0);
                        varint::write_signed(min_delta.into(), out);
                        pack_miniblocks::<$unsigned>(&deltas, out);
                    }
                },
            );
        }
    };
}

encoder!(
    /// Appends `INT32` values. Differences wrap around, so none needs more than 32 bits.
    encode_i32, i32, u32
);
encoder!(
    /// Appends `INT64` values.
    encode_i64, i64, u64
);

/// An unused miniblock is all zeros, so it gets width 0 and no bytes, as the format wants.
#[inline(always)]
fn pack_miniblocks<T>(deltas: &[T; BLOCK], out: &mut Vec<u8>)
where
    T: Packable + std::ops::BitOr<Output = T>,
{
    let widths = out.len();
    out.extend_from_slice(&[0; MINIBLOCKS]);
    for (index, miniblock) in deltas.as_chunks::<MINIBLOCK_VALUES>().0.iter().enumerate() {
        let width = bits_for(miniblock.iter().fold(T::default(), |all, &one| all | one).into());
        out[widths + index] = width as u8;
        T::pack(miniblock, width, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_are_stored_above_their_minimum() {
        let mut out = Vec::new();
        // The specification's second example: minimum -2, then 0 0 0 3 3 3 3 in two bits.
        encode_i64(&[7, 5, 3, 1, 2, 3, 4, 5], &mut out);
        assert_eq!(out[..12], [0x80, 2, 4, 8, 14, 3, 2, 0, 0, 0, 0xc0, 0x3f]);
        assert_eq!(out[12..], [0; 14]);
    }
}
