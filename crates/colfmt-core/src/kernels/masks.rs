//! Kernels over bitmaps.

use super::Isa;
use crate::bits::{Bitmap, Bits, low_bits};

/// How many bits are set.
pub fn count_ones(bits: Bits) -> usize {
    let (head, words, tail) = bits.split_words();
    Isa::detect().run(
        #[inline(always)]
        |_| {
            let mut count = (head.word_at(0).count_ones() + tail.word_at(0).count_ones()) as usize;
            for &word in words {
                count += u64::from_le_bytes(word).count_ones() as usize;
            }
            count
        },
    )
}

/// Appends to `out` the `bits` at which `mask` is set.
pub fn extract_bits(bits: Bits, mask: Bits, out: &mut Bitmap) {
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            for start in (0..bits.len().min(mask.len())).step_by(64) {
                let mask = mask.word_at(start);
                out.push_word(isa.extract(bits.word_at(start), mask), mask.count_ones() as usize);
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

/// The position of the set bit that has `rank` others before it. If there is none, the error is
/// how many bits are set.
pub fn select_one(bits: Bits, rank: usize) -> Result<usize, usize> {
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            let mut seen = 0;
            for index in 0..bits.len().div_ceil(64) {
                let word = bits.word_at(index * 64);
                let count = word.count_ones() as usize;
                if seen + count > rank {
                    let bit = isa.deposit(1 << (rank - seen), word);
                    return Ok(index * 64 + bit.trailing_zeros() as usize);
                }
                seen += count;
            }
            Err(seen)
        },
    )
}

/// Gives `out`, for each set bit of `marks` in turn, how many bits of `counted` are set before it,
/// as `convert` makes it. Returns how many are set in all. These are a list's offsets.
pub fn ranks<T>(
    marks: &[u64],
    counted: &[u64],
    out: &mut [T],
    convert: impl Fn(usize) -> T,
) -> usize {
    Isa::detect().run(
        #[inline(always)]
        |_| {
            let mut before = 0;
            let mut done = 0;
            for (&marks, &counted) in marks.iter().zip(counted) {
                let mut rest = marks;
                let count = marks.count_ones() as usize;
                let mut next = || {
                    let below = rest.wrapping_sub(1) & !rest;
                    rest &= rest.wrapping_sub(1);
                    convert(before + (counted & below).count_ones() as usize)
                };
                // Four at a time, whether or not there are four: the loop's end is then predictable,
                // and the next word overwrites the excess.
                match out.get_mut(done..done + count.next_multiple_of(4)) {
                    Some(room) => {
                        room.chunks_exact_mut(4).for_each(|four| four.fill_with(&mut next))
                    }
                    None => out[done..done + count].fill_with(next),
                }
                done += count;
                before += counted.count_ones() as usize;
            }
            before
        },
    )
}
