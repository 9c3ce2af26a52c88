//! Moves values by index or by mask.

#![allow(unsafe_code)]

use bytemuck::Pod;

use super::{Isa, prefetch};
use crate::Result;
use crate::bits::{Bits, ones};
use crate::error::ensure;

const PREFETCH_BYTES: usize = 2048;

/// Checks that all `indices` lie within a dictionary of that many `entries`.
pub fn check_indices(indices: &[u32], entries: usize) -> Result<()> {
    let largest = Isa::detect().run(
        #[inline(always)]
        |_| indices.iter().fold(0, |a, &b| a.max(b)),
    );
    ensure!(
        indices.is_empty() || (largest as usize) < entries,
        "the index {largest} lies outside a dictionary of {entries} values"
    );
    Ok(())
}

/// Sets `out[i]` to `dictionary[indices[i]]`.
// Scalar on purpose: since the Downfall mitigation, gather instructions are slower than loads.
pub fn gather<T: Copy>(dictionary: &[T], indices: &[u32], out: &mut [T]) -> Result<()> {
    check_indices(indices, dictionary.len())?;
    for (values, indices) in out.chunks_mut(8).zip(indices.chunks(8)) {
        // A result that is kept goes to cold memory, whose pages no prefetcher crosses.
        for line in 0..size_of::<T>().div_ceil(8) {
            prefetch(values, (PREFETCH_BYTES + 64 * line) / size_of::<T>());
        }
        for (value, &index) in values.iter_mut().zip(indices) {
            // SAFETY: every index was checked above.
            *value = unsafe { *dictionary.get_unchecked(index as usize) };
        }
    }
    Ok(())
}

/// Moves the `values` at which `mask` is set to the front, and returns how many they are.
pub fn compress<T: Pod>(values: &mut [T], mask: Bits) -> usize {
    compress_with(Isa::detect(), values, mask)
}

pub(super) fn compress_with<T: Pod>(isa: Isa, values: &mut [T], mask: Bits) -> usize {
    isa.run(
        #[inline(always)]
        |_isa| {
            let mut kept = 0;
            for start in (0..mask.len()).step_by(64) {
                let word = mask.word_at(start);
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                if let Some(proof) = _isa.simd()
                    && matches!(size_of::<T>(), 4 | 8)
                    && let Some(front) = values.get_mut(..start + 64)
                {
                    kept = simd::compress_word(proof, front, kept, word);
                    continue;
                }
                for bit in ones(word) {
                    values[kept] = values[start + bit];
                    kept += 1;
                }
            }
            kept
        },
    )
}

/// Spreads the values at the front of `slots` over the positions at which `validity` is set, and
/// zeroes the others. `validity` has a bit for each slot, and zeros after them.
pub fn expand<T: Pod>(slots: &mut [T], validity: &[u64]) {
    expand_with(Isa::detect(), slots, validity);
}

pub(super) fn expand_with<T: Pod>(isa: Isa, slots: &mut [T], validity: &[u64]) {
    isa.run(
        #[inline(always)]
        |isa| {
            let mut dense: usize = validity.iter().map(|word| word.count_ones() as usize).sum();
            let mut staging = [T::zeroed(); 64];
            // Backwards, so that no value is overwritten before it has moved.
            for (index, &word) in validity.iter().enumerate().rev() {
                let start = index * 64;
                let count = word.count_ones() as usize;
                let end = slots.len().min(start + 64);
                if dense == end {
                    return;
                }
                dense -= count;
                if word == u64::MAX {
                    slots.copy_within(dense..dense + 64, start);
                    continue;
                }
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                if let Some(proof) = isa.simd()
                    && matches!(size_of::<T>(), 4 | 8)
                    && end == start + 64
                {
                    simd::expand_word(proof, &mut slots[..end], dense + count, word);
                    continue;
                }
                staging[..count].copy_from_slice(&slots[dense..dense + count]);
                let window = &mut slots[start..end];
                window.fill(T::zeroed());
                ones(word).zip(&staging).for_each(|(bit, value)| window[bit] = *value);
            }
        },
    );
}

/// Evaluates `$typed` with the constant `$WIDTH` where `$width` is that of an Arrow primitive, and
/// `$otherwise` where it is not.
macro_rules! by_width {
    ($width:expr, $WIDTH:ident => $typed:expr, $otherwise:expr) => {
        by_width!($width, $WIDTH => $typed, $otherwise, 1 2 4 8 16 32)
    };
    ($width:expr, $WIDTH:ident => $typed:expr, $otherwise:expr, $($known:literal)+) => {
        match $width {
            $($known => {
                const $WIDTH: usize = $known;
                $typed
            })+
            _ => $otherwise,
        }
    };
}

/// [`gather`] for values of any `width` in bytes above zero.
pub fn gather_bytes(
    dictionary: &[u8],
    width: usize,
    indices: &[u32],
    out: &mut [u8],
) -> Result<()> {
    by_width!(width, WIDTH => gather(dictionary.as_chunks::<WIDTH>().0, indices, out.as_chunks_mut().0), {
        check_indices(indices, dictionary.len() / width)?;
        for (value, &index) in out.chunks_exact_mut(width).zip(indices) {
            value.copy_from_slice(&dictionary[index as usize * width..][..width]);
        }
        Ok(())
    })
}

/// [`compress`] for values of any `width` in bytes.
pub fn compress_bytes(values: &mut [u8], width: usize, mask: Bits) -> usize {
    by_width!(width, WIDTH => compress(values.as_chunks_mut::<WIDTH>().0, mask), {
        mask.ones().fold(0, |kept, from| {
            values.copy_within(from * width..(from + 1) * width, kept * width);
            kept + 1
        })
    })
}

/// Copies the values of `width` bytes at which `mask` is set to the front of `out`, which has room
/// for all `values`. Returns how many they are.
pub fn pick_bytes(values: &[u8], width: usize, mask: Bits, out: &mut [u8]) -> usize {
    // Where most are wanted, as between a table's deleted rows, moving them in vectors is faster.
    if matches!(width, 4 | 8)
        && let Some(all) = out.get_mut(..values.len())
        && super::count_ones(mask) > mask.len() / 2
    {
        all.copy_from_slice(values);
        return compress_bytes(all, width, mask);
    }
    let mut kept = 0;
    for from in mask.ones() {
        let (source, target) = (&values[from * width..], &mut out[kept * width..]);
        // The excess of a fixed copy is overwritten by the next value.
        match (source.first_chunk::<16>(), target.first_chunk_mut()) {
            (Some(source), Some(target)) if width <= 16 => *target = *source,
            _ => target[..width].copy_from_slice(&source[..width]),
        }
        kept += 1;
    }
    kept
}

/// [`expand`] for values of any `width` in bytes.
pub fn expand_bytes(slots: &mut [u8], width: usize, validity: &[u64]) {
    by_width!(width, WIDTH => expand(slots.as_chunks_mut::<WIDTH>().0, validity), {
        let mut dense: usize = validity.iter().map(|word| word.count_ones() as usize).sum();
        for slot in (0..slots.len().checked_div(width).unwrap_or(0)).rev() {
            if validity[slot / 64] >> (slot % 64) & 1 == 1 {
                dense -= 1;
                slots.copy_within(dense * width..(dense + 1) * width, slot * width);
            } else {
                slots[slot * width..][..width].fill(0);
            }
        }
    });
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod simd {
    use bytemuck::Pod;

    use crate::kernels::Simd;
    use crate::kernels::arch::permute;

    /// For each mask of `8 / SPAN` values that take `SPAN` lanes each: the lane that every lane
    /// comes from, or -1 for a null.
    const fn sources<const SPAN: usize>() -> [[i8; 8]; 256] {
        let mut table = [[-1; 8]; 256];
        let mut cell = 0;
        while cell < 256 * 8 {
            let (mask, lane, value) = (cell / 8, cell % 8, cell % 8 / SPAN);
            if mask >> value & 1 == 1 {
                let rank = (mask & ((1 << value) - 1)).count_ones() as usize;
                table[mask][lane] = (rank * SPAN + lane % SPAN) as i8;
            }
            cell += 1;
        }
        table
    }

    static SOURCES: [[[i8; 8]; 256]; 2] = [sources::<1>(), sources::<2>()];

    /// The inverse of [`sources`]: the lanes of the values that are kept, packed low.
    const fn kept_lanes<const SPAN: usize>() -> [[i8; 8]; 256] {
        let sources = sources::<SPAN>();
        let mut table = [[0; 8]; 256];
        let mut cell = 0;
        while cell < 256 * 8 {
            if let rank @ 0.. = sources[cell / 8][cell % 8] {
                table[cell / 8][rank as usize] = (cell % 8) as i8;
            }
            cell += 1;
        }
        table
    }

    static KEPT_LANES: [[[i8; 8]; 256]; 2] = [kept_lanes::<1>(), kept_lanes::<2>()];

    /// Moves those of the last 64 `values`, of 4 or 8 bytes, at which `word` is set to the position
    /// `kept`. Returns where they end.
    #[inline(always)]
    pub fn compress_word<T: Pod>(
        proof: Simd,
        values: &mut [T],
        mut kept: usize,
        word: u64,
    ) -> usize {
        let lanes = 32 / size_of::<T>();
        let table = &KEPT_LANES[size_of::<T>() / 8];
        assert!(matches!(size_of::<T>(), 4 | 8) && values.len() >= 64);
        let start = values.len() - 64;
        assert!(kept <= start);
        for group in 0..64 / lanes {
            let mask = (word >> (group * lanes)) as usize & ((1 << lanes) - 1);
            // SAFETY: by the assertion, a group is stored no later than where it was loaded, which
            // is within `values`.
            unsafe {
                let group = values.as_ptr().add(start + group * lanes).cast::<[u8; 32]>().read();
                let packed = permute::<false>(proof, group, &table[mask]);
                values.as_mut_ptr().add(kept).cast::<[u8; 32]>().write(packed);
            }
            kept += mask.count_ones() as usize;
        }
        kept
    }

    /// Fills the last 64 of `slots`, for a `T` of 4 or 8 bytes, from the values before `dense`.
    #[inline(always)]
    pub fn expand_word<T: Pod>(proof: Simd, slots: &mut [T], mut dense: usize, word: u64) {
        let lanes = 32 / size_of::<T>();
        let table = &SOURCES[size_of::<T>() / 8];
        assert!(matches!(size_of::<T>(), 4 | 8) && slots.len() >= 64);
        let start = slots.len() - 64;
        let count = word.count_ones() as usize;
        assert!(count <= dense && dense - count <= start);
        for group in (0..64 / lanes).rev() {
            let mask = (word >> (group * lanes)) as usize & ((1 << lanes) - 1);
            dense -= mask.count_ones() as usize;
            // SAFETY: by the assertion, a group's values start no later than its slots, and those
            // end within `slots`.
            unsafe {
                let values = slots.as_ptr().add(dense).cast::<[u8; 32]>().read();
                let placed = permute::<true>(proof, values, &table[mask]);
                slots.as_mut_ptr().add(start + group * lanes).cast::<[u8; 32]>().write(placed);
            }
        }
    }
}
