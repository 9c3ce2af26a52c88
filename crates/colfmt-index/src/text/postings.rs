//! The rows that have a term, in the form in which they are ranked.

use std::ops::Range;

/// The postings that share a bound.
pub(super) const BLOCK: usize = 64;

/// The live rows of a dataset that have one term, ascending.
#[derive(Default)]
pub(super) struct Postings {
    pub rows: Vec<u64>,
    /// The term's BM25 weight in each.
    pub weights: Vec<f32>,
    /// The greatest weight of each block.
    pub bounds: Vec<f32>,
    /// If they were asked for.
    pub positions: Positions,
}

/// The positions of a term in each of several rows.
#[derive(Default)]
pub(super) struct Positions {
    ends: Vec<usize>,
    values: Vec<u32>,
}

impl Postings {
    pub fn new(rows: Vec<u64>, weights: Vec<f32>) -> Self {
        let bounds = weights.chunks(BLOCK).map(greatest).collect();
        Self { rows, weights, bounds, positions: Positions::default() }
    }

    /// The same, of rows in any order.
    pub fn sorted(rows: Vec<u64>, weights: Vec<f32>, positions: Positions) -> Self {
        if rows.is_sorted() {
            return Self { positions, ..Self::new(rows, weights) };
        }
        let mut order: Vec<_> = (0..rows.len()).collect();
        // A stable sort merges the runs that ascend already.
        order.sort_by_key(|&at| rows[at]);
        let mut moved = Positions::default();
        if !positions.ends.is_empty() {
            order.iter().for_each(|&at| moved.push(positions.of(at)));
        }
        let weights = order.iter().map(|&at| weights[at]).collect();
        Self { positions: moved, ..Self::new(order.iter().map(|&at| rows[at]).collect(), weights) }
    }

    /// A weight that none of these postings exceeds.
    pub fn bound(&self, postings: Range<usize>) -> f32 {
        match postings.len() {
            ..=8 => greatest(&self.weights[postings]),
            _ => greatest(&self.bounds[postings.start / BLOCK..postings.end.div_ceil(BLOCK)]),
        }
    }

    /// The first posting from `start` on that is of `row` or a later one. A near one is found soon.
    pub fn seek(&self, mut start: usize, row: u64) -> usize {
        let mut step = 1;
        while self.rows.get(start + step - 1).is_some_and(|&other| other < row) {
            start += step;
            step *= 2;
        }
        let near = &self.rows[start..self.rows.len().min(start + step - 1)];
        start + near.partition_point(|&other| other < row)
    }

    pub fn bytes(&self) -> usize {
        let Positions { ends, values } = &self.positions;
        let words = self.weights.capacity() + self.bounds.capacity() + values.capacity();
        (self.rows.capacity() + ends.capacity()) * 8 + words * 4
    }
}

impl Positions {
    pub fn push(&mut self, positions: &[u32]) {
        self.values.extend_from_slice(positions);
        self.ends.push(self.values.len());
    }

    pub fn of(&self, posting: usize) -> &[u32] {
        let start = posting.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.values[start..self.ends[posting]]
    }
}

/// Positive floats are in the order of their bits, whose maximum the compiler vectorises.
fn greatest(weights: &[f32]) -> f32 {
    f32::from_bits(weights.iter().map(|weight| weight.to_bits()).max().unwrap_or(0))
}
