//! The loops that turn values into bits, 64 at a time and without a branch.

use arrow_buffer::BooleanBuffer;
use colfmt_core::kernels::Isa;

/// Up to here, comparing with every cut in vectors beats a search.
pub(crate) const FEW_CUTS: usize = 12;

/// One bit for each value, from the bytes (0 or 1) that `test` sets for a block of values.
#[inline(always)]
fn by_blocks<T: Copy>(values: &[T], test: impl Fn(&[T; 64], &mut [u8; 64])) -> BooleanBuffer {
    let (blocks, rest) = values.as_chunks();
    let last = rest.first().map(|&first| std::array::from_fn(|i| *rest.get(i).unwrap_or(&first)));
    let mut words = vec![0_u64; values.len().div_ceil(64)];
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            for (index, word) in words.iter_mut().enumerate() {
                let Some(block) = blocks.get(index).or(last.as_ref()) else { break };
                let mut flags = [0; 64];
                test(block, &mut flags);
                *word = isa.flag_bits(&flags);
            }
        },
    );
    BooleanBuffer::new(words.into(), 0, values.len())
}

/// Which values pass `test`.
#[inline(always)]
pub(crate) fn each<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    by_blocks(
        values,
        #[inline(always)]
        |block, flags| {
            for index in 0..64 {
                flags[index] = test(block[index]).into();
            }
        },
    )
}

/// A [`KeySet`](super::set::KeySet) in the type of the values that it is to test.
pub(crate) struct NativeSet<K> {
    pub starts_inside: bool,
    pub cuts: Vec<K>,
}

impl<K: Copy + Ord> NativeSet<K> {
    /// Which values have their `key` in the set.
    pub fn test<T: Copy>(&self, values: &[T], key: impl Fn(T) -> K) -> BooleanBuffer {
        let inside = self.starts_inside;
        match self.cuts[..] {
            [] => uniform(inside, values.len()),
            [cut] => each(values, |value| (key(value) >= cut) ^ inside),
            [low, end] => each(values, |value| (key(value) >= low) ^ (key(value) >= end) ^ inside),
            ref cuts if cuts.len() <= FEW_CUTS => by_blocks(
                values,
                #[inline(always)]
                |block, flags| {
                    *flags = [inside.into(); 64];
                    let keys: [K; 64] = std::array::from_fn(
                        #[inline(always)]
                        |index| key(block[index]),
                    );
                    for &cut in cuts {
                        for index in 0..64 {
                            flags[index] ^= u8::from(keys[index] >= cut);
                        }
                    }
                },
            ),
            ref cuts => by_blocks(
                values,
                #[inline(always)]
                |block, flags| search(cuts, &block.map(&key), inside, flags),
            ),
        }
    }
}

/// 64 binary searches in step, so that their cache misses overlap.
#[inline(always)]
fn search<K: Copy + Ord>(cuts: &[K], keys: &[K; 64], inside: bool, flags: &mut [u8; 64]) {
    let (mut positions, mut span) = ([0_usize; 64], cuts.len());
    while span > 1 {
        let half = span / 2;
        for (position, key) in positions.iter_mut().zip(keys) {
            let middle = *position + half;
            *position = std::hint::select_unpredictable(cuts[middle] <= *key, middle, *position);
        }
        span -= half;
    }
    for ((flag, position), key) in flags.iter_mut().zip(positions).zip(keys) {
        let passed = position + usize::from(cuts[position] <= *key);
        *flag = u8::from(inside) ^ (passed % 2) as u8;
    }
}

pub(crate) fn uniform(bit: bool, rows: usize) -> BooleanBuffer {
    if bit { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}
