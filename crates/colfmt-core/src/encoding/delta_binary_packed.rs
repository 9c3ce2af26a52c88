//! `DELTA_BINARY_PACKED`: the differences between neighbours, less their block's smallest.
//!
//! ```text
//! page    values per block | miniblocks per block | count | first value | block …   (varints)
//! block   smallest delta (zigzag) | each miniblock's bit width | bit-packed miniblocks
//! ```

use super::too_few_values;
use crate::error::ensure;
use crate::kernels::{self, Isa, Packable, bits_for};
use crate::{Result, varint};

/// Deltas that are unpacked at a time.
const BATCH_VALUES: usize = 256;

/// What a decoded value can be stored as.
pub trait Integer: Copy {
    /// The low bits of `value`.
    fn truncate(value: u64) -> Self;
}

impl Integer for u32 {
    #[inline(always)]
    fn truncate(value: u64) -> Self {
        value as u32
    }
}

impl<const WIDTH: usize> Integer for [u8; WIDTH] {
    #[inline(always)]
    fn truncate(value: u64) -> Self {
        let mut low = [0; WIDTH];
        low.copy_from_slice(&value.to_le_bytes()[..WIDTH]);
        low
    }
}

/// A position in delta-encoded values. The sums are always 64 bits wide and are cut to size at
/// the end, because DuckDB computes the deltas of `INT32` in 64 bits and packs up to 33.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    miniblocks: usize,
    miniblock_values: usize,
    /// The values not yet decoded, the first one included.
    left: usize,
    first_is_pending: bool,
    last: u64,
    min_delta: u64,
    /// The places of the widths of the block's remaining miniblocks.
    widths: (usize, usize),
    width: usize,
    miniblock_start: usize,
    /// The deltas used of the current miniblock.
    used: usize,
    /// Where the current miniblock ends.
    next: usize,
}

impl Decoder {
    /// Reads the header at byte `start`.
    pub fn new(page: &[u8], start: usize) -> Result<Self> {
        let mut rest = page.get(start..).ok_or_else(too_few_values)?;
        let block = varint::read(&mut rest)?;
        let miniblocks = varint::read(&mut rest)?;
        let count = varint::read(&mut rest)?;
        let first = varint::read_signed(&mut rest)?;
        ensure!(
            (1..=u64::from(u32::MAX)).contains(&block)
                && miniblocks.checked_mul(8).is_some_and(|unit| block.is_multiple_of(unit)),
            "a delta block of {block} values cannot have {miniblocks} miniblocks"
        );
        ensure!(count <= u64::from(u32::MAX), "a delta page cannot have {count} values");
        let miniblock_values = (block / miniblocks) as usize;
        Ok(Self {
            miniblocks: miniblocks as usize,
            miniblock_values,
            left: count as usize,
            first_is_pending: true,
            last: first as u64,
            min_delta: 0,
            widths: (0, 0),
            width: 0,
            miniblock_start: 0,
            used: miniblock_values,
            next: page.len() - rest.len(),
        })
    }

    /// Where the encoded values end, found without unpacking them.
    pub fn end(mut self, page: &[u8]) -> Result<usize> {
        let mut deltas = self.left.saturating_sub(1);
        while deltas > 0 {
            self.start_miniblock(page, deltas)?;
            deltas = deltas.saturating_sub(self.miniblock_values);
        }
        Ok(self.next.min(page.len()))
    }

    #[inline(always)]
    fn start_miniblock(&mut self, page: &[u8], deltas_left: usize) -> Result<()> {
        if self.widths.0 == self.widths.1 {
            let mut rest = page.get(self.next..).ok_or_else(too_few_values)?;
            self.min_delta = varint::read_signed(&mut rest)? as u64;
            let start = page.len() - rest.len();
            self.next = start + self.miniblocks;
            self.widths = (start, self.next);
        }
        // The widths of miniblocks that are not needed may be junk, so each is checked in turn.
        let width = usize::from(*page.get(self.widths.0).ok_or_else(too_few_values)?);
        ensure!(width <= 64, "a delta miniblock has a width of {width} bits");
        // The padding of the last miniblock is not insisted on.
        let needed = (deltas_left.min(self.miniblock_values) * width).div_ceil(8);
        if self.next + needed > page.len() {
            return Err(too_few_values());
        }
        (self.width, self.miniblock_start, self.used) = (width, self.next, 0);
        self.widths.0 += 1;
        self.next += self.miniblock_values / 8 * width;
        Ok(())
    }

    /// Fills `out` with the next values.
    pub fn decode<T: Integer>(&mut self, page: &[u8], out: &mut [T]) -> Result<()> {
        if out.len() > self.left {
            return Err(too_few_values());
        }
        let mut this = *self;
        Isa::detect().run(
            #[inline(always)]
            |isa| {
                let mut out = out;
                let mut deltas = [0; BATCH_VALUES];
                if this.first_is_pending
                    && let Some(first) = out.split_off_first_mut()
                {
                    (*first, this.first_is_pending) = (T::truncate(this.last), false);
                    this.left -= 1;
                }
                while !out.is_empty() {
                    if this.used == this.miniblock_values {
                        this.start_miniblock(page, this.left)?;
                    }
                    let count = out.len().min(this.miniblock_values - this.used).min(BATCH_VALUES);
                    let bytes = &page[this.miniblock_start..];
                    let values = &mut out[..count];
                    let mut add = |delta: u64| {
                        this.last = this.last.wrapping_add(delta.wrapping_add(this.min_delta));
                        T::truncate(this.last)
                    };
                    if this.width == 0 {
                        values.iter_mut().for_each(|value| *value = add(0));
                    } else if this.width <= 25 {
                        kernels::unpack(isa, bytes, this.width, this.used, &mut deltas[..count]);
                        values
                            .iter_mut()
                            .zip(&deltas)
                            .for_each(|(value, &d)| *value = add(d.into()));
                    } else {
                        for (value, index) in values.iter_mut().zip(this.used..) {
                            *value = add(kernels::unpack_one(bytes, this.width, index));
                        }
                    }
                    this.used += count;
                    this.left -= count;
                    out = &mut out[count..];
                }
                *self = this;
                Ok(())
            },
        )
    }

    /// Passes over `count` values. Only the sum of their deltas matters, so none waits for another.
    pub fn skip(&mut self, page: &[u8], mut count: usize) -> Result<()> {
        if count > self.left {
            return Err(too_few_values());
        }
        if count > 0 && std::mem::take(&mut self.first_is_pending) {
            (count, self.left) = (count - 1, self.left - 1);
        }
        Isa::detect().run(
            #[inline(always)]
            |isa| {
                let mut deltas = [0; BATCH_VALUES];
                while count > 0 {
                    if self.used == self.miniblock_values {
                        self.start_miniblock(page, self.left)?;
                    }
                    let run = count.min(self.miniblock_values - self.used).min(BATCH_VALUES);
                    let bytes = &page[self.miniblock_start..];
                    let sum = match self.width {
                        0 => 0,
                        width @ ..=25 => {
                            kernels::unpack(isa, bytes, width, self.used, &mut deltas[..run]);
                            deltas[..run].iter().map(|&delta| u64::from(delta)).sum()
                        }
                        width => (self.used..self.used + run)
                            .map(|index| kernels::unpack_one(bytes, width, index))
                            .fold(0, u64::wrapping_add),
                    };
                    let least = self.min_delta.wrapping_mul(run as u64);
                    self.last = self.last.wrapping_add(least).wrapping_add(sum);
                    (self.used, self.left, count) = (self.used + run, self.left - run, count - run);
                }
                Ok(())
            },
        )
    }
}

const MINIBLOCKS: usize = 4;
const MINIBLOCK_VALUES: usize = 64;
const BLOCK_VALUES: usize = MINIBLOCKS * MINIBLOCK_VALUES;

macro_rules! encoder {
    ($(#[$doc:meta])* $name:ident, $signed:ty, $unsigned:ty) => {
        $(#[$doc])*
        pub fn $name(values: &[$signed], out: &mut Vec<u8>) {
            for number in [BLOCK_VALUES, MINIBLOCKS, values.len()] {
                varint::write(number as u64, out);
            }
            varint::write_signed(values.first().copied().unwrap_or(0).into(), out);
            let blocks = values.chunks(BLOCK_VALUES).zip(values.get(1..).unwrap_or(&[]).chunks(BLOCK_VALUES));
            let mut deltas = [0; BLOCK_VALUES];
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
fn pack_miniblocks<T>(deltas: &[T; BLOCK_VALUES], out: &mut Vec<u8>)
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
    fn skipping_leads_to_the_same_values_at_every_width() {
        for width in 0..=64 {
            let value = |at: i64| at.wrapping_pow(11).unbounded_shr(64 - width).wrapping_add(at);
            let values = Vec::from_iter((0..700).map(value));
            let mut page = Vec::new();
            encode_i64(&values, &mut page);
            let (mut decoder, mut at) = (Decoder::new(&page, 0).unwrap(), 0);
            for count in [width as usize % 2, 0, 63, 64, 300, 5] {
                let mut next = [[0; 8]];
                decoder.skip(&page, count).unwrap();
                decoder.decode(&page, &mut next).unwrap();
                assert_eq!(i64::from_le_bytes(next[0]), values[at + count]);
                at += count + 1;
            }
            assert!({ decoder }.skip(&page, 701 - at).is_err());
            decoder.skip(&page, 700 - at).unwrap();
        }
    }

    #[test]
    fn differences_are_stored_above_their_minimum() {
        let mut out = Vec::new();
        // The specification's second example: minimum -2, then 0 0 0 3 3 3 3 in two bits.
        encode_i64(&[7, 5, 3, 1, 2, 3, 4, 5], &mut out);
        assert_eq!(out[..12], [0x80, 2, 4, 8, 14, 3, 2, 0, 0, 0, 0xc0, 0x3f]);
        assert_eq!(out[12..], [0; 14]);
    }
}
