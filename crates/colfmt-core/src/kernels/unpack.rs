//! Unpacks numbers of any bit width, least significant bit first.
//!
//! Eight values take exactly `width` bytes. With SIMD, a byte shuffle puts the four bytes around
//! each value into its lane, and a shift and a mask finish it. Both come from a table by width.

#![allow(unsafe_code)]

use super::Isa;
use crate::bits::{load_word, low_bits};

/// The value at `index`, for a `width` up to 64. Bits past the end of `bytes` read as zero.
#[inline(always)]
pub fn unpack_one(bytes: &[u8], width: usize, index: usize) -> u64 {
    let (byte, shift) = (index * width / 8, index * width % 8);
    let mut word = load_word(bytes, byte) >> shift;
    if width > 57 {
        word |= load_word(bytes, byte + 8) << 1 << (63 - shift);
    }
    word & low_bits(width)
}

/// Fills `out` with the values from `first` on, for a `width` up to 32. It is fastest where
/// `bytes` goes on for 32 bytes after them. Call it inside [`Isa::run`].
#[inline(always)]
pub fn unpack(isa: Isa, bytes: &[u8], width: usize, first: usize, out: &mut [u32]) {
    let one_by_one = |first: usize, out: &mut [u32]| {
        for (index, value) in (first..).zip(out) {
            *value = unpack_one(bytes, width, index) as u32;
        }
    };
    let (head, body) = out.split_at_mut((first.wrapping_neg() % 8).min(out.len()));
    one_by_one(first, head);
    let first = first + head.len();
    let done = match isa.simd() {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        Some(proof) if width <= simd::MAX_WIDTH => {
            let bytes = bytes.get(first / 8 * width..).unwrap_or_default();
            simd::unpack_groups(proof, bytes, width, body.as_chunks_mut().0) * 8
        }
        _ => 0,
    };
    one_by_one(first + done, &mut body[done..]);
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod simd {
    use crate::kernels::Simd;
    use crate::kernels::arch::unpack_group;

    /// A wider value may straddle five bytes.
    pub const MAX_WIDTH: usize = 25;

    /// By width: which bytes each lane takes from its half's 16, and how far it shifts them.
    static LAYOUTS: [([u8; 32], [u32; 8]); MAX_WIDTH + 1] = {
        let mut layouts = [([0; 32], [0; 8]); MAX_WIDTH + 1];
        let mut cell = 0;
        while cell < (MAX_WIDTH + 1) * 32 {
            let (width, lane, byte) = (cell / 32, cell % 32 / 4, cell % 4);
            let half_start = if lane < 4 { 0 } else { width / 2 };
            layouts[width].0[cell % 32] = (lane * width / 8 - half_start + byte) as u8;
            layouts[width].1[lane] = (lane * width % 8) as u32;
            cell += 1;
        }
        layouts
    };

    /// Unpacks groups of eight for as long as whole loads stay within `bytes`; returns how many.
    #[inline(always)]
    pub fn unpack_groups(proof: Simd, bytes: &[u8], width: usize, out: &mut [[u32; 8]]) -> usize {
        let (shuffle, shifts) = &LAYOUTS[width];
        let mut groups = out.len();
        if groups * width + 32 > bytes.len() {
            groups = bytes.len().saturating_sub(32) / width.max(1);
        }
        for (index, group) in out[..groups].iter_mut().enumerate() {
            // SAFETY: both halves end within 32 bytes of the group's start, which `groups` keeps
            // inside `bytes`.
            let halves = unsafe {
                let low = bytes.as_ptr().add(index * width);
                [&*low.cast(), &*low.add(width / 2).cast()]
            };
            *group = unpack_group(proof, halves, shuffle, shifts, (1 << width) - 1);
        }
        groups
    }
}
