//! Kernels over bitmaps.

use super::Isa;
use crate::bits::{Bitmap, Bits, low_bits};

/// How many bits are set.
pub fn count_ones(bits: Bits) -> usize {
    Isa::detect().run(
        #[inline(always)]
        |_| bits.words().map(|word| word.count_ones() as usize).sum(),
    )
}

/// Appends to `out` the `bits` at which `mask` is set.
pub fn extract_bits(bits: Bits, mask: Bits, out: &mut Bitmap) {
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            for (word, mask) in bits.words().zip(mask.words()) {
                out.push_word(isa.extract(word, mask), mask.count_ones() as usize);
            }
        },
    );
}

/// Replaces the set bits of `masks`, in order, by `bits`.
pub fn deposit_bits(bits: Bits, masks: &mut [u64]) {
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            let mut used = 0;
            for mask in masks {
                let count = mask.count_ones() as usize;
                *mask = isa.deposit(bits.word_at(used) & low_bits(count), *mask);
                used += count;
            }
        },
    );
}
