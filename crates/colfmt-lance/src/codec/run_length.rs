//! Runs of equal values.
//!
//! ```text
//! in a chunk   two buffers: the value of each run, and its length (u8)
//! as a block   size of the values (u64) | values | lengths
//! ```

use std::ops::Range;

use colfmt_common::{Result, ensure};

use super::bitpack::Word;
use super::{take_bytes, take_number};

pub const MAX_RUN_VALUES: usize = u8::MAX as usize;

#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub values: &'a [u8],
    pub lengths: &'a [u8],
}

impl<'a> Runs<'a> {
    pub fn from_block(mut block: &'a [u8]) -> Result<Self> {
        let size = take_number(&mut block, 8)?;
        Ok(Self { values: take_bytes(&mut block, size)?, lengths: block })
    }

    /// Checks that the runs have `count` values in all.
    pub fn check<T: Word>(self, count: usize) -> Result<()> {
        let paired = self.values.len() == self.lengths.len() * size_of::<T>();
        let total: usize = self.lengths.iter().map(|&length| usize::from(length)).sum();
        ensure!(paired && total == count, "the runs do not hold the {count} values claimed");
        Ok(())
    }

    #[inline]
    pub fn iter<T: Word>(self) -> impl Iterator<Item = (T, usize)> {
        let values = self.values.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
        values.zip(self.lengths.iter().map(|&length| length.into()))
    }
}

/// Fills `out`, which is aligned, with the `wanted` of `count` values.
pub fn decode<T: Word>(
    runs: Runs,
    count: usize,
    wanted: Range<usize>,
    out: &mut [u8],
) -> Result<()> {
    runs.check::<T>(count)?;
    let (out, mut start): (&mut [T], _) = (bytemuck::cast_slice_mut(out), 0);
    let place = |position: usize| position.clamp(wanted.start, wanted.end) - wanted.start;
    for (value, length) in runs.iter::<T>() {
        out[place(start)..place(start + length)].fill(value);
        start += length;
        if start >= wanted.end {
            break;
        }
    }
    Ok(())
}

/// At least as many runs as `values` need.
pub fn count_runs<T: Word>(values: &[T]) -> usize {
    let changes = values.iter().zip(values.iter().skip(1)).filter(|(a, b)| a != b).count();
    changes + 1 + values.len() / MAX_RUN_VALUES
}

/// The two buffers for `values`.
pub fn encode<T: Word>(values: &[T]) -> [Vec<u8>; 2] {
    let mut distinct = Vec::new();
    let mut lengths = Vec::new();
    for run in values.chunk_by(T::eq).flat_map(|run| run.chunks(MAX_RUN_VALUES)) {
        distinct.extend_from_slice(bytemuck::bytes_of(&run[0]));
        lengths.push(run.len() as u8);
    }
    [distinct, lengths]
}

pub fn encode_block<T: Word>(values: &[T], out: &mut Vec<u8>) {
    let [distinct, lengths] = encode(values);
    out.extend((distinct.len() as u64).to_le_bytes());
    out.extend(distinct);
    out.extend(lengths);
}
