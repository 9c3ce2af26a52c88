//! Repetition or definition levels, as one bitmap for each of their bits.
//!
//! ```text
//! levels    3 0 2 3 1
//! plane 0   1 0 0 1 1
//! plane 1   1 0 1 1 0
//! level ≥ 2 1 0 1 1 0
//! ```
//!
//! Every question that assembly asks ("at least 2?") is then a few word operations for 64 levels,
//! a run is a fill, and the one plane of a flat column is its validity as it stands.

use crate::bits::{Bitmap, Bits, load_word, low_bits};
use crate::encoding::hybrid::{self, RunSlice};
use crate::error::ensure;
use crate::kernels::{self, Isa};
use crate::{Error, ErrorKind, Result};

/// A sequence of levels up to some maximum.
#[derive(Clone, Debug, Default)]
pub struct Levels {
    max: u8,
    len: usize,
    /// One for each bit of `max`, or none at all while every level is `max`.
    planes: Vec<Bitmap>,
}

/// The bits that a level up to `max` takes.
pub(crate) fn bit_width(max: u8) -> usize {
    (u8::BITS - max.leading_zeros()) as usize
}

impl Levels {
    /// `len` levels that are all `max`.
    pub fn full(max: u8, len: usize) -> Self {
        Self { max, len, planes: Vec::new() }
    }

    /// Decodes `len` levels from the hybrid encoding.
    pub fn from_runs(bytes: &[u8], max: u8, len: usize) -> Result<Self> {
        let width = bit_width(max);
        if width == 0 || len == 0 {
            return Ok(Self::full(max, len));
        }
        let runs = hybrid::Decoder::new(width, 0)?;
        if let RunSlice::Repeated { value, count } = { runs }.next_run(bytes, len)?
            && (value, count) == (max.into(), len)
        {
            return Ok(Self::full(max, len));
        }
        // A count that is only claimed takes no memory.
        if len > 1 << 24 {
            { runs }.skip(bytes, len)?;
        }
        let mut planes = (0..width).map(|_| zeroed_plane(len)).collect::<Result<Vec<_>>>()?;
        Isa::detect().run(
            #[inline(always)]
            |isa| match &mut planes[..] {
                // The common widths get loops of their own, unrolled over the planes.
                [a] => fill_planes(isa, runs, bytes, len, &mut [&mut a[..]]),
                [a, b] => fill_planes(isa, runs, bytes, len, &mut [&mut a[..], b]),
                [a, b, c] => fill_planes(isa, runs, bytes, len, &mut [&mut a[..], b, c]),
                many => {
                    let mut planes: Vec<&mut [u64]> = many.iter_mut().map(|p| &mut p[..]).collect();
                    fill_planes(isa, runs, bytes, len, &mut planes)
                }
            },
        )?;
        Self::from_planes(max, len, planes)
    }

    /// Decodes `len` levels from the deprecated `BIT_PACKED`, which puts the high bits first.
    pub fn from_bit_packed(bytes: &[u8], max: u8, len: usize) -> Result<Self> {
        let width = bit_width(max);
        ensure!(len * width <= bytes.len() * 8, "the levels are cut short");
        let bit = |at: usize| bytes[at / 8] >> (7 - at % 8) & 1 == 1;
        let plane = |plane| (0..len).map(|level| bit(level * width + width - 1 - plane)).collect();
        Self { max, len, planes: (0..width).map(plane).collect() }.checked()
    }

    /// The first `len` levels of `planes`: one for each bit of `max`, the lowest first.
    pub fn from_planes(max: u8, len: usize, planes: Vec<Vec<u64>>) -> Result<Self> {
        debug_assert_eq!(planes.len(), bit_width(max));
        let planes = planes.into_iter().map(|words| Bitmap::from_words(words, len)).collect();
        Self { max, len, planes }.checked()
    }

    fn checked(self) -> Result<Self> {
        let max = self.max;
        let too_high = max.count_ones() as usize != bit_width(max)
            && self.compare(max + 1).words().iter().any(|&word| word != 0);
        ensure!(!too_high, "a level is above the column's maximum of {max}");
        Ok(self)
    }

    /// The highest that a level may be.
    pub fn max(&self) -> u8 {
        self.max
    }

    /// How many levels there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no levels.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Which levels are at least `level`; `None` if it is plain that all are.
    pub fn at_least(&self, level: u8) -> Option<Bitmap> {
        if level > self.max {
            return Some(Bitmap::from_words(vec![0; self.len.div_ceil(64)], self.len));
        }
        (level > 0 && !self.planes.is_empty()).then(|| self.compare(level))
    }

    /// Which levels are at most `level`; `None` if it is plain that all are.
    pub fn at_most(&self, level: u8) -> Option<Bitmap> {
        (level < self.max).then(|| {
            let above = self.at_least(level + 1).map(Bitmap::into_words);
            let mut words = above.unwrap_or_else(|| vec![u64::MAX; self.len.div_ceil(64)]);
            words.iter_mut().for_each(|word| *word = !*word);
            Bitmap::from_words(words, self.len)
        })
    }

    /// Compares from the low bit up: where `level` has a 1 ours must too, and where it has a 0 a
    /// 1 of ours settles the matter. Bits below its lowest 1 play no part.
    fn compare(&self, level: u8) -> Bitmap {
        let lowest = level.trailing_zeros() as usize;
        let mut reached = self.planes[lowest].clone();
        for (bit, plane) in self.planes.iter().enumerate().skip(lowest + 1) {
            reached = match level >> bit & 1 {
                1 => reached.combine(plane, |a, b| a & b),
                _ => reached.combine(plane, |a, b| a | b),
            };
        }
        reached
    }

    /// Appends the `len` levels of `other` from `start` on, or those of them at which `mask` is set.
    pub fn extend(&mut self, other: &Self, start: usize, len: usize, mask: Option<Bits>) {
        let max = self.max;
        let added = mask.map_or(len, kernels::count_ones);
        if self.planes.is_empty() && !other.planes.is_empty() {
            self.planes = vec![Bitmap::default(); bit_width(max)];
            for (bit, plane) in self.planes.iter_mut().enumerate() {
                plane.push_run(max >> bit & 1 == 1, self.len);
            }
        }
        for (bit, plane) in self.planes.iter_mut().enumerate() {
            match (other.planes.get(bit).map(|from| from.bits().slice(start, len)), mask) {
                (None, _) => plane.push_run(max >> bit & 1 == 1, added),
                (Some(bits), None) => plane.extend(bits),
                (Some(bits), Some(mask)) => kernels::extract_bits(bits, mask, plane),
            }
        }
        self.len += added;
    }

    /// The levels one by one.
    pub fn iter(&self) -> impl Iterator<Item = u8> {
        (0..self.len).map(|at| {
            let bits =
                self.planes.iter().rev().map(|plane| plane.words()[at / 64] >> (at % 64) & 1);
            bits.map(|bit| bit as u8).reduce(|high, low| high << 1 | low).unwrap_or(self.max)
        })
    }
}

/// With a word to spare, so that [`set_bits`] needs no branch.
fn zeroed_plane(len: usize) -> Result<Vec<u64>> {
    let mut words = Vec::new();
    let no_memory = |_| Error::new(ErrorKind::Limit, "there is no memory for the page's levels");
    words.try_reserve_exact(len / 64 + 2).map_err(no_memory)?;
    words.resize(len / 64 + 2, 0);
    Ok(words)
}

#[inline(always)]
fn set_bits(plane: &mut [u64], at: usize, bits: u64) {
    let pair = &mut plane[at / 64..at / 64 + 2];
    pair[0] |= bits << (at % 64);
    pair[1] |= bits >> 1 >> (63 - at % 64);
}

#[inline(always)]
fn set_run(plane: &mut [u64], at: usize, count: usize) {
    set_bits(plane, at, low_bits(count));
    if count > 64 {
        let end = at + count;
        plane[at / 64 + 1..end / 64].fill(u64::MAX);
        plane[end / 64] |= low_bits(end % 64);
    }
}

/// By width: the lowest bit of each level in a word.
const LOWEST_BITS: [u64; 9] = {
    let mut masks = [0; 9];
    let mut cell = 64;
    while cell < 9 * 64 {
        masks[cell / 64] |= ((cell % 64 % (cell / 64) == 0) as u64) << (cell % 64);
        cell += 1;
    }
    masks
};

#[inline(always)]
fn fill_planes(
    isa: Isa,
    mut runs: hybrid::Decoder,
    bytes: &[u8],
    len: usize,
    planes: &mut [&mut [u64]],
) -> Result<()> {
    let width = planes.len();
    let mut at = 0;
    // As many whole groups of eight as a word holds.
    let stride = if isa.has_fast_pext() || width == 1 { 8 / width * 8 } else { 8 };
    while at < len {
        match runs.next_run(bytes, len - at)? {
            RunSlice::Repeated { value, count } => {
                ensure!(value >> width == 0, "the level {value} is wider than {width} bits");
                for (bit, plane) in planes.iter_mut().enumerate() {
                    if value >> bit & 1 == 1 {
                        set_run(plane, at, count);
                    }
                }
                at += count;
            }
            RunSlice::Packed { bytes, count, .. } => {
                let mut done = 0;
                while done < count {
                    let word = load_word(bytes, done / 8 * width);
                    let wanted = low_bits((count - done).min(stride));
                    for (bit, plane) in planes.iter_mut().enumerate() {
                        set_bits(plane, at + done, every_nth_bit(isa, word >> bit, width) & wanted);
                    }
                    done += stride;
                }
                at += count;
            }
        }
    }
    Ok(())
}

/// Bits 0, `width`, 2 × `width` and so on, packed low: at least eight of them.
#[inline(always)]
fn every_nth_bit(isa: Isa, word: u64, width: usize) -> u64 {
    match width {
        1 => word,
        _ if isa.has_fast_pext() => isa.extract(word, LOWEST_BITS[width]),
        _ => (0..8).fold(0, |packed, level| packed | (word >> (level * width) & 1) << level),
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::varint;

    fn random_runs(rng: &mut StdRng, max: u8) -> (Vec<u8>, Vec<u8>) {
        let (mut bytes, mut levels, width) = (Vec::new(), Vec::new(), bit_width(max));
        for _ in 0..rng.random_range(1..8) {
            let count = rng.random_range(1..20);
            if rng.random() {
                let (level, count) = (rng.random_range(0..=max), count * rng.random_range(1..12));
                varint::write(count as u64 * 2, &mut bytes);
                bytes.push(level);
                levels.extend(vec![level; count]);
                continue;
            }
            bytes.push(count as u8 * 2 + 1);
            for _ in 0..count {
                let group: [u8; 8] = std::array::from_fn(|_| rng.random_range(0..=max));
                let word = group.iter().rev().fold(0, |word, &l| word << width | u64::from(l));
                bytes.extend(&word.to_le_bytes()[..width]);
                levels.extend(group);
            }
        }
        levels.truncate(levels.len().saturating_sub(rng.random_range(0..8)));
        (bytes, levels)
    }

    #[test]
    fn planes_answer_as_the_levels_would() {
        let mut rng = StdRng::seed_from_u64(1);
        for max in [1, 2, 3, 5, 7, 12, 31, 40, 100, 254].into_iter().cycle().take(400) {
            let (bytes, plain) = random_runs(&mut rng, max);
            let levels = Levels::from_runs(&bytes, max, plain.len()).unwrap();
            assert_eq!(levels.iter().collect::<Vec<_>>(), plain);

            let (bound, all) = (rng.random_range(0..=max), || plain.iter().map(|_| true).collect());
            let where_ =
                |test: fn(&u8, &u8) -> bool| plain.iter().map(|l| test(l, &bound)).collect();
            assert_eq!(levels.at_least(bound).unwrap_or_else(all), where_(u8::ge));
            assert_eq!(levels.at_most(bound).unwrap_or_else(all), where_(u8::le));

            let (mut joined, mask): (_, Bitmap) = (Levels::full(max, 3), where_(u8::ne));
            joined.extend(&levels, 0, plain.len(), Some(mask.bits()));
            let kept = plain.iter().copied().filter(|&level| level != bound);
            assert!(joined.iter().eq([max; 3].into_iter().chain(kept)));
        }
    }

    #[test]
    fn splitting_a_word_agrees_with_its_portable_twin() {
        let mut rng = StdRng::seed_from_u64(2);
        for width in (1..=8).cycle().take(400) {
            let word = rng.random();
            let split = |isa| every_nth_bit(isa, word, width) as u8;
            assert_eq!(split(Isa::detect()), split(Isa::PORTABLE));
        }
    }

    #[test]
    fn legacy_bit_packing_starts_at_the_high_bit() {
        let levels = Levels::from_bit_packed(&[0b0000_0101, 0b0011_1001, 0b0111_0111], 7, 8);
        assert!(levels.unwrap().iter().eq(0..8));
    }

    #[test]
    fn a_level_above_the_maximum_is_refused() {
        assert!(Levels::from_runs(&[3, 0b0011_0000, 0], 2, 8).is_err());
        assert!(Levels::from_runs(&[16, 2], 1, 8).is_err());
    }
}
