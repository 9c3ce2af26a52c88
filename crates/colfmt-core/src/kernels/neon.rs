//! The steps of `avx2.rs` for 64-bit Arm, where two registers stand for one of AVX2.

#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

use super::Simd;

#[inline(always)]
pub fn flag_bits(_: Simd, flags: &[u8; 64]) -> u64 {
    // SAFETY: the caller holds the proof of NEON, and the load is of `flags`.
    unsafe {
        // The load deals the flags out to four registers, so a lane has four neighbours' flags.
        let uint8x16x4_t(a, b, c, d) = vld4q_u8(flags.as_ptr());
        let fours = vsliq_n_u8::<2>(vsliq_n_u8::<1>(a, b), vsliq_n_u8::<1>(c, d));
        let pairs = vreinterpretq_u16_u8(fours);
        cast(vmovn_u16(vsraq_n_u16::<4>(pairs, pairs)))
    }
}

#[inline(always)]
pub fn permute<const NULLS: bool>(_: Simd, lanes: [u8; 32], sources: &[i8; 8]) -> [u8; 32] {
    // SAFETY: the caller holds the proof of NEON.
    unsafe {
        // Lane `n` is bytes `4n` to `4n + 3`. For -1 these lie outside the table, which gives 0.
        let starts = vmovl_u8(vshl_n_u8::<2>(cast(*sources)));
        let halves = [vmovl_u16(vget_low_u16(starts)), vmovl_high_u16(starts)];
        cast(halves.map(|starts| {
            let places = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), starts, 0x0101_0101);
            vqtbl2q_u8(cast(lanes), cast(places))
        }))
    }
}

#[inline(always)]
pub fn unpack_group(
    _: Simd,
    halves: [&[u8; 16]; 2],
    shuffle: &[u8; 32],
    shifts: &[u32; 8],
    mask: u32,
) -> [u32; 8] {
    let shuffle: [uint8x16_t; 2] = cast(*shuffle);
    let shifts: [int32x4_t; 2] = cast(*shifts);
    // SAFETY: the caller holds the proof of NEON.
    cast::<[_; 2], _>(from_fn(|half| unsafe {
        let lanes = cast(vqtbl1q_u8(cast(*halves[half]), shuffle[half]));
        vandq_u32(vshlq_u32(lanes, vnegq_s32(shifts[half])), vdupq_n_u32(mask))
    }))
}
