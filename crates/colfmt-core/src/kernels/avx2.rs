//! The steps of the kernels that need AVX2. `neon.rs` has the same ones.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Simd;

/// One bit for each of 64 bytes that are 0 or 1.
#[inline(always)]
pub fn flag_bits(_: Simd, flags: &[u8; 64]) -> u64 {
    // SAFETY: the caller holds the proof of AVX2, and each load is half of `flags`.
    let [low, high] = unsafe {
        let halves = flags.as_ptr().cast::<__m256i>();
        let low = _mm256_slli_epi16::<7>(_mm256_loadu_si256(halves));
        let high = _mm256_slli_epi16::<7>(_mm256_loadu_si256(halves.add(1)));
        [_mm256_movemask_epi8(low), _mm256_movemask_epi8(high)]
    };
    u64::from(low.cast_unsigned()) | u64::from(high.cast_unsigned()) << 32
}

/// Gives each of eight lanes of four bytes the lane that `sources` names. With `NULLS`, -1 gives 0.
#[inline(always)]
pub fn permute<const NULLS: bool>(_: Simd, lanes: [u8; 32], sources: &[i8; 8]) -> [u8; 32] {
    // SAFETY: the caller holds the proof of AVX2, and the load is of `sources`.
    unsafe {
        let sources = _mm256_cvtepi8_epi32(_mm_loadl_epi64(sources.as_ptr().cast()));
        let placed = _mm256_permutevar8x32_epi32(bytemuck::cast(lanes), sources);
        let zeroed = _mm256_andnot_si256(_mm256_srai_epi32::<31>(sources), placed);
        bytemuck::cast(if NULLS { zeroed } else { placed })
    }
}

/// Eight numbers, of which each takes four bytes of its half by `shuffle`, is shifted right by its
/// `shifts`, and keeps the bits of `mask`.
#[inline(always)]
pub fn unpack_group(
    _: Simd,
    halves: [&[u8; 16]; 2],
    shuffle: &[u8; 32],
    shifts: &[u32; 8],
    mask: u32,
) -> [u32; 8] {
    // SAFETY: the caller holds the proof of AVX2, and each load is of one of `halves`.
    unsafe {
        let halves = _mm256_loadu2_m128i(halves[1].as_ptr().cast(), halves[0].as_ptr().cast());
        let lanes = _mm256_shuffle_epi8(halves, bytemuck::cast(*shuffle));
        let lanes = _mm256_srlv_epi32(lanes, bytemuck::cast(*shifts));
        bytemuck::cast(_mm256_and_si256(lanes, _mm256_set1_epi32(mask.cast_signed())))
    }
}
