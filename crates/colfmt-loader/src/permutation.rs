//! The order of a full shuffle: the row at any position, without a list of all. It never changes.
//!
//! A position is two digits, `high * side + low`, where `side` is the square root of the rows,
//! rounded up. Each round of a Feistel network adds a keyed hash of one digit to the other, which
//! can be undone, so the whole is a permutation. A result past the last row goes through it again.

use colfmt_common::random::Random;

/// With few rows a digit has too few values to mix well, and a list of them is small.
const MAX_LISTED_ROWS: usize = 1 << 16;
const ROUNDS: usize = 8;

pub(crate) enum Permutation {
    Listed(Vec<u16>),
    Computed { rows: u64, side: u64, keys: [u64; ROUNDS] },
}

impl Permutation {
    pub fn new(rows: usize, mut random: Random) -> Self {
        if rows <= MAX_LISTED_ROWS {
            let mut order: Vec<u16> = (0..=u16::MAX).take(rows).collect();
            random.shuffle(&mut order);
            return Self::Listed(order);
        }
        let rows = rows as u64;
        let keys = [0; ROUNDS].map(|_| random.below(usize::MAX) as u64);
        Self::Computed { rows, side: (rows - 1).isqrt() + 1, keys }
    }

    pub fn row_at(&self, position: usize) -> usize {
        let (rows, side, keys) = match self {
            Self::Listed(order) => return order[position].into(),
            Self::Computed { rows, side, keys } => (*rows, *side, keys),
        };
        let mut high = position as u64 / side;
        let mut low = position as u64 % side;
        loop {
            for key in keys {
                let sum = high + Random::new(key ^ low).below(side as usize) as u64;
                (high, low) = (low, if sum < side { sum } else { sum - side });
            }
            if high * side + low < rows {
                return (high * side + low) as usize;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(rows: usize, seed: u64) -> Vec<usize> {
        let permutation = Permutation::new(rows, Random::new(seed));
        (0..rows).map(|position| permutation.row_at(position)).collect()
    }

    #[test]
    fn every_row_comes_once() {
        for rows in [0, 1, 2, 1000, MAX_LISTED_ROWS, MAX_LISTED_ROWS + 1, 300 * 300, 300 * 300 + 1]
        {
            let mut sorted = order(rows, 3);
            sorted.sort_unstable();
            assert!(sorted.into_iter().eq(0..rows), "{rows}");
        }
    }

    /// Pearson's statistic of pairs in a square of 32 by 32 cells. With 961 degrees of freedom, a
    /// uniform permutation stays within 780 to 1,160, four standard deviations.
    fn chi_squared(rows: usize, pairs: impl Iterator<Item = (usize, usize)>) -> f64 {
        let mut counts = [0.0; 1024];
        pairs.for_each(|(a, b)| counts[a * 32 / rows * 32 + b * 32 / rows] += 1.0);
        let expected = counts.iter().sum::<f64>() / 1024.0;
        counts.iter().map(|count| (count - expected) * (count - expected) / expected).sum()
    }

    #[test]
    fn neither_its_position_nor_its_neighbour_nor_another_seed_tells_a_row() {
        const ROWS: usize = 96_000;
        let (first, second) = (order(ROWS, 1), order(ROWS, 2));
        let rows = || first.iter().copied();
        let statistics = [
            chi_squared(ROWS, rows().enumerate()),
            chi_squared(ROWS, rows().zip(rows().skip(1))),
            chi_squared(ROWS, rows().zip(rows().skip(310))),
            chi_squared(ROWS, rows().zip(second)),
            chi_squared(32, rows().zip(rows().skip(1)).map(|(a, b)| (a % 32, b % 32))),
        ];
        assert!(statistics.iter().all(|found| (780.0..1160.0).contains(found)), "{statistics:?}");
    }
}
