//! Levels: 16-bit numbers that are stored flat, bit-packed or in runs, and read into bit planes.
//!
//! At each step the 64 lanes of a bit-packed block hold 64 levels in a row. So a bit of a packed
//! row, taken across its lanes, is a word of a plane as it stands, and no level is ever unpacked.

use colfmt_common::{Error, Result, ensure};
use colfmt_core::bits::low_bits;
use colfmt_core::kernels::Isa;
use colfmt_core::levels::Levels;
use colfmt_core::limits::check_limit;

use super::bitpack::{self, BLOCK, ROW_BYTES};
use super::planes::transpose;
use super::run_length::{self, Runs};
use super::{Codec, general, take_bytes};
use crate::layers::bits_for;

pub const FLAT: Codec = Codec::Flat { bits: 16 };
pub const RUNS: Codec = Codec::RunLength { word_bytes: 2 };

/// The `plain` levels, none of which may be above `max`.
pub fn from_plain(plain: &[u16], max: u8) -> Result<Levels> {
    decode(&FLAT, bytemuck::cast_slice(plain), plain.len(), max, usize::MAX)
}

/// The `count` levels in `bytes`, none of which may be above `max`. They may inflate to `limit` bytes.
pub fn decode(
    codec: &Codec,
    mut bytes: &[u8],
    count: usize,
    max: u8,
    limit: usize,
) -> Result<Levels> {
    check_limit("the size of the levels", count.saturating_mul(2), "page_bytes", limit)?;
    // pylance packs levels that are all zero into no bytes at all.
    let is_unbounded =
        matches!(codec, Codec::Compressed { .. } | Codec::Bitpacked { width: Some(0), .. });
    // No other codec makes more of a byte than a full run does.
    let is_possible = is_unbounded || count <= (bytes.len() + 8) * run_length::MAX_RUN_VALUES;
    ensure!(is_possible, "{} bytes cannot hold {count} levels", bytes.len());
    let planes = match codec {
        Codec::Compressed { scheme, inner } => {
            return decode(inner, &general::decompress(*scheme, bytes, limit)?, count, max, limit);
        }
        Codec::Flat { bits: 16 } => {
            let mut planes = Planes::new(count, max);
            planes.set_flat(0, take_bytes(&mut bytes, count * 2)?);
            planes
        }
        Codec::Bitpacked { word_bytes: 2, width } => {
            let (blocks, plain, width) = bitpack::split::<u16>(bytes, *width, count)?;
            let mut planes = Planes::new(count, max);
            planes.set_packed(blocks, width);
            planes.set_flat(count / BLOCK * BLOCK, plain);
            planes
        }
        Codec::RunLength { word_bytes: 2 } => {
            let mut planes = Planes::new(count, max);
            planes.set_runs(Runs::from_block(bytes)?, count)?;
            planes
        }
        _ => return Err(Error::unsupported("the levels have a codec that colfmt lacks")),
    };
    ensure!(planes.excess == 0, "a level is above the page's maximum of {max}");
    Ok(Levels::from_planes(max, count, planes.planes)?)
}

struct Planes {
    planes: Vec<Vec<u64>>,
    /// Not zero once a level had a bit for which there is no plane.
    excess: u64,
}

impl Planes {
    fn new(count: usize, max: u8) -> Self {
        let plane = |_| vec![0; count.next_multiple_of(BLOCK) / 64 + 1];
        Self { planes: (0..bits_for(max.into())).map(plane).collect(), excess: 0 }
    }

    #[inline]
    fn set_word(&mut self, bit: usize, index: usize, word: u64) {
        match self.planes.get_mut(bit) {
            Some(plane) => plane[index] = word,
            None => self.excess |= word,
        }
    }

    fn set_flat(&mut self, first: usize, bytes: &[u8]) {
        for (index, levels) in (first / 64..).zip(bytes.chunks(ROW_BYTES)) {
            let mut row = [0; ROW_BYTES];
            row[..levels.len()].copy_from_slice(levels);
            let words = transpose(Isa::detect(), &row).into_iter().enumerate();
            words.for_each(|(bit, word)| self.set_word(bit, index, word));
        }
    }

    fn set_packed(&mut self, blocks: &[u8], width: usize) {
        let isa = Isa::detect();
        let mut step = 0;
        let mut bit = 0;
        for row in blocks.as_chunks().0 {
            for word in transpose(isa, row) {
                self.set_word(bit, step / 16 * 16 + bitpack::step_start(step % 16) / 64, word);
                bit += 1;
                if bit == width {
                    (step, bit) = (step + 1, 0);
                }
            }
        }
    }

    /// Marks where each plane changes, and then sums the marks up: no branch depends on a run.
    fn set_runs(&mut self, runs: Runs, count: usize) -> Result<()> {
        runs.check::<u16>(count)?;
        let all_bits = runs.iter::<u16>().fold(0, |all, (level, _)| all | level);
        self.excess |= u64::from(all_bits) >> self.planes.len();
        for (bit, plane) in self.planes.iter_mut().enumerate() {
            let mut at = 0;
            let mut previous = 0;
            for (level, length) in runs.iter::<u16>() {
                plane[at / 64] ^= u64::from((level ^ previous) >> bit & 1) << (at % 64);
                (at, previous) = (at + length, level);
            }
            let mut carry = 0;
            for word in plane {
                let sums =
                    [1, 2, 4, 8, 16, 32].iter().fold(*word, |sums, step| sums ^ sums << step);
                *word = sums ^ carry;
                carry = low_bits(64) * (*word >> 63);
            }
        }
        Ok(())
    }
}

/// The smallest codec for `levels`, when they are cut into about that many chunks.
pub fn choose(levels: &[u8], chunks: usize, allow_runs: bool) -> Codec {
    let width = bitpack::width_of(levels).max(1);
    let each = levels.len().div_ceil(chunks.max(1));
    let packed = each / BLOCK * width * ROW_BYTES + (each % BLOCK * 2).min(width * ROW_BYTES);
    if allow_runs && run_length::count_runs(levels) * 3 + chunks * 12 < packed * chunks {
        return RUNS;
    }
    Codec::Bitpacked { word_bytes: 2, width: Some(width) }
}

/// `levels` in a codec that [`choose`] gave, or flat.
pub fn encode(codec: &Codec, levels: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let levels: Vec<u16> = levels.iter().map(|&level| level.into()).collect();
    match codec {
        Codec::Bitpacked { width: Some(width), .. } => bitpack::pack_all(&levels, *width, &mut out),
        Codec::RunLength { .. } => run_length::encode_block(&levels, &mut out),
        _ => out.extend_from_slice(bytemuck::cast_slice(&levels)),
    }
    out
}
