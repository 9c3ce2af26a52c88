//! An ascending array, delta-encoded and bit-packed.
//!
//! Each block of elements keeps its first one and the steps between them, less the smallest step,
//! bit-packed. Pages of one size, or of one number of rows, take no bits beyond the block's.

use colfmt_core::bits::Bitmap;
use colfmt_core::kernels::{self, Isa};

const BLOCK: usize = 128;

struct Block {
    first: u64,
    min_delta: u32,
    /// Where its steps start in `packed`, which is also where the block before has its end.
    word: u32,
}

pub(super) struct DeltaArray {
    blocks: Box<[Block]>,
    packed: Box<[u64]>,
    len: usize,
}

impl DeltaArray {
    /// `None` unless every step is at least 1 and fits 32 bits.
    pub fn new(values: &[u64]) -> Option<Self> {
        let step =
            |[a, b]: &[u64; 2]| u32::try_from(b.checked_sub(*a)?).ok().filter(|&step| step > 0);
        let steps: Vec<u32> = values.array_windows().map(step).collect::<Option<_>>()?;
        let mut blocks = Vec::new();
        let mut packed = Bitmap::default();
        for start in (0..values.len()).step_by(BLOCK) {
            let steps = &steps[start..steps.len().min(start + BLOCK - 1)];
            let min_delta = steps.iter().copied().min().unwrap_or(1);
            let spread = steps.iter().map(|step| step - min_delta).max().unwrap_or(0);
            let width = (u32::BITS - spread.leading_zeros()) as usize;
            let word = u32::try_from(packed.words().len()).ok()?;
            blocks.push(Block { first: values[start], min_delta, word });
            steps.iter().for_each(|step| packed.push_word((step - min_delta).into(), width));
            packed.push_run(false, (BLOCK - steps.len()) * width);
        }
        Some(Self { blocks: blocks.into(), packed: packed.into_words().into(), len: values.len() })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.blocks) + size_of_val(&*self.packed)
    }

    /// Runs `visit` on the first `count` steps of a block, less its smallest; `None` if all are zero.
    fn excess<R>(&self, block: usize, count: usize, visit: impl FnOnce(&[u32]) -> R) -> Option<R> {
        let start = self.blocks[block].word as usize;
        let end = self.blocks.get(block + 1).map_or(self.packed.len(), |next| next.word as usize);
        (start < end).then(|| {
            let bytes = bytemuck::cast_slice(&self.packed[start..]);
            let mut excess = [0; BLOCK];
            let (width, whole) = ((end - start) * 64 / BLOCK, count.next_multiple_of(8));
            Isa::detect().run(
                #[inline(always)]
                |isa| {
                    kernels::unpack(isa, bytes, width, 0, &mut excess[..whole]);
                    visit(&excess[..count])
                },
            )
        })
    }

    pub fn get(&self, index: usize) -> u64 {
        let block = &self.blocks[index / BLOCK];
        let within = index % BLOCK;
        let excess =
            self.excess(index / BLOCK, within, |all| all.iter().map(|&e| u64::from(e)).sum());
        block.first + within as u64 * u64::from(block.min_delta) + excess.unwrap_or(0)
    }

    /// The elements at `index` and after it, in the time of one.
    pub fn get_pair(&self, index: usize) -> [u64; 2] {
        let block = &self.blocks[index / BLOCK];
        let within = index % BLOCK;
        if within == BLOCK - 1 {
            return [self.get(index), self.get(index + 1)];
        }
        let split = |all: &[u32]| (all[..within].iter().map(|&e| u64::from(e)).sum(), all[within]);
        let (before, step) = self.excess(index / BLOCK, within + 1, split).unwrap_or((0, 0));
        let first = block.first + within as u64 * u64::from(block.min_delta) + before;
        [first, first + u64::from(block.min_delta) + u64::from(step)]
    }

    /// The position of the last element that is at most `value`, or 0.
    pub fn position(&self, value: u64) -> usize {
        let index = self.blocks.partition_point(|block| block.first <= value).saturating_sub(1);
        let block = &self.blocks[index];
        let steps = (self.len - index * BLOCK).min(BLOCK) - 1;
        let mut rest = value.saturating_sub(block.first);
        let smallest = u64::from(block.min_delta);
        let max_count = steps.min((rest / smallest) as usize);
        let counted = self.excess(index, max_count, |all| {
            let fits = |&&e: &&u32| {
                rest.checked_sub(smallest + u64::from(e)).map(|left| rest = left).is_some()
            };
            all.iter().take_while(fits).count()
        });
        index * BLOCK + counted.unwrap_or(max_count)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn lookups_agree_with_a_plain_list() {
        let mut rng = StdRng::seed_from_u64(1);
        for spread in [1, 2, 50, 1 << 31].into_iter().cycle().take(40) {
            let mut values = vec![rng.random_range(0..1000_u64)];
            for _ in 0..rng.random_range(0..600) {
                values.push(values[values.len() - 1] + 7 + rng.random_range(0..spread));
            }
            let steps = DeltaArray::new(&values).unwrap();
            for (index, &value) in values.iter().enumerate() {
                assert_eq!(steps.get(index), value);
                if let Some(&next) = values.get(index + 1) {
                    assert_eq!(steps.get_pair(index), [value, next]);
                }
                assert_eq!([steps.position(value), steps.position(value + 6)], [index; 2]);
                assert_eq!(steps.position(value.saturating_sub(1)), index.saturating_sub(1));
            }
        }
    }

    #[test]
    fn a_sequence_that_does_not_rise_is_refused() {
        assert!(DeltaArray::new(&[1, 5, 5]).is_none() && DeltaArray::new(&[5, 1]).is_none());
    }
}
