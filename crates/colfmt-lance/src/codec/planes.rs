//! Turns 64 words of 16 bits into 16 bitmaps of 64 bits.

#![allow(unsafe_code)]

use colfmt_core::kernels::Isa;

use super::bitpack::ROW_BYTES;

/// Bit `n` of plane `b` is bit `b` of word `n`.
#[inline]
pub fn transpose(isa: Isa, row: &[u8; ROW_BYTES]) -> [u64; 16] {
    #[cfg(target_arch = "x86_64")]
    if isa.simd().is_some() {
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(row) };
    }
    let _ = isa;
    let mut planes = [0; 16];
    for (index, &four) in row.as_chunks().0.iter().enumerate() {
        let four = u64::from_le_bytes(four);
        for (bit, plane) in planes.iter_mut().enumerate() {
            // The product moves bits 0, 16, 32 and 48 to 60, 61, 62 and 63.
            let lowest = four >> bit & 0x0001_0001_0001_0001;
            *plane |= lowest.wrapping_mul(0x1000_2000_4000_8000) >> 60 << (index * 4);
        }
    }
    planes
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2(row: &[u8; ROW_BYTES]) -> [u64; 16] {
    use std::arch::x86_64::*;
    let [a, b, c, d]: [__m256i; 4] = bytemuck::cast(*row);
    let narrow = |x, y| _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi16(x, y));
    let low = |words| _mm256_and_si256(words, _mm256_set1_epi16(0xff));
    let high = |words| _mm256_srli_epi16::<8>(words);
    let low_bytes = [narrow(low(a), low(b)), narrow(low(c), low(d))];
    let high_bytes = [narrow(high(a), high(b)), narrow(high(c), high(d))];
    let top_bits = |bytes| u64::from(_mm256_movemask_epi8(bytes) as u32);
    let mut planes = [0; 16];
    for (eight, [mut front, mut back]) in planes.chunks_exact_mut(8).zip([low_bytes, high_bytes]) {
        for plane in eight.iter_mut().rev() {
            *plane = top_bits(front) | top_bits(back) << 32;
            (front, back) = (_mm256_add_epi8(front, front), _mm256_add_epi8(back, back));
        }
    }
    planes
}
