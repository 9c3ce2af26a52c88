//! Random numbers that never change, so that the same rows always make the same index.

/// The SplitMix64 generator.
#[derive(Default)]
pub struct Random(u64);

impl Random {
    /// The sequence for `seed`.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A number in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ mixed >> 31) * bound as u128) >> 64) as usize
    }

    /// One number from each of `count` equal stretches of `0..total`, ascending. They repeat only
    /// if there are too few.
    pub fn spread(&mut self, count: usize, total: usize) -> Vec<usize> {
        let start = |stretch: usize| (stretch as u128 * total as u128 / count as u128) as usize;
        (0..count).map(|at| start(at) + self.below(start(at + 1) - start(at))).collect()
    }
}
