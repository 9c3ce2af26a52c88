//! Exact search: every vector is measured against every query.

use colfmt_common::threads::for_each_parallel;

use crate::Metric;
use crate::kernels::{LANES, Lanes, dot, prefetch, score_rows};
use crate::nearest::{Neighbor, TopK};

/// Fewer queries than this are not worth a panel.
const MIN_PANEL_QUERIES: usize = 4;
/// So many vectors are multiplied with a panel at a time.
const PANEL_ROWS: usize = 24;

/// The nearest rows so far, for each of some queries.
pub struct ExactSearch<'a> {
    metric: Metric,
    dimension: usize,
    queries: &'a [f32],
    found: Vec<TopK<Neighbor>>,
}

impl<'a> ExactSearch<'a> {
    /// A search for the `k` nearest to each of the prepared `queries`, which lie end to end.
    pub fn new(metric: Metric, dimension: usize, queries: &'a [f32], k: usize) -> Self {
        Self { metric, dimension, queries, found: vec![TopK::new(k); queries.len() / dimension] }
    }

    /// The length of a vector.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// Measures the `vectors` of `rows`. Those at no finite distance are passed over.
    pub fn offer(&mut self, vectors: &[f32], rows: &[u64], threads: usize) {
        let Self { metric, dimension, .. } = *self;
        let groups = self.queries.chunks(LANES * dimension).zip(self.found.chunks_mut(LANES));
        for_each_parallel(groups, threads, |(queries, found)| {
            let mut group = QueryGroup { metric, dimension, queries, found };
            if group.found.len() >= MIN_PANEL_QUERIES {
                return group.screen(vectors, rows);
            }
            for (vector, &row) in vectors.chunks_exact(dimension).zip(rows) {
                (0..group.found.len()).for_each(|query| group.measure(query, vector, row));
            }
        });
    }

    /// As [`Self::offer`], for a few rows whose vectors lie apart.
    pub fn offer_each<'v>(&mut self, rows: impl Iterator<Item = (u64, &'v [f32])> + Clone) {
        rows.clone().for_each(|(_, vector)| prefetch(bytemuck::cast_slice(vector)));
        let Self { metric, dimension, queries, .. } = *self;
        let mut group = QueryGroup { metric, dimension, queries, found: &mut self.found };
        for (row, vector) in rows {
            (0..group.found.len()).for_each(|query| group.measure(query, vector, row));
        }
    }

    /// Adds rows whose distances from that query were measured elsewhere.
    pub fn merge(&mut self, query: usize, neighbors: &[Neighbor]) {
        for &neighbor in neighbors {
            self.found[query].offer(neighbor);
        }
    }

    /// The rows for that query, nearest first.
    pub fn nearest(&self, query: usize) -> Vec<Neighbor> {
        self.found[query].sorted()
    }
}

/// Up to sixteen queries.
struct QueryGroup<'a> {
    metric: Metric,
    dimension: usize,
    queries: &'a [f32],
    found: &'a mut [TopK<Neighbor>],
}

impl QueryGroup<'_> {
    #[inline]
    fn measure(&mut self, query: usize, vector: &[f32], row: u64) {
        let values = &self.queries[query * self.dimension..][..self.dimension];
        let distance = self.metric.distance(values, vector);
        if distance.is_finite() {
            self.found[query].offer(Neighbor { distance, row });
        }
    }

    /// The distance that a row must not exceed to be kept for that query.
    fn bound(&self, query: usize) -> f32 {
        let last = |found: &TopK<Neighbor>| found.last().map_or(f32::MAX, |last| last.distance);
        self.found.get(query).map_or(f32::NEG_INFINITY, last)
    }

    /// A product of matrices is several times faster than measuring each pair, but less precise.
    /// So it only rules pairs out, with a margin for its rounding, and the rest are measured.
    fn screen(&mut self, vectors: &[f32], rows: &[u64]) {
        let dimension = self.dimension;
        let margin = (self.dimension + 8) as f32 * 2.0 * f32::EPSILON;
        let mut panel = vec![[0.0; LANES]; 1 + dimension];
        let mut squares = [0.0; LANES];
        for (lane, query) in self.queries.chunks_exact(dimension).enumerate() {
            panel[1..].iter_mut().zip(query).for_each(|(line, &value)| line[lane] = value);
            squares[lane] = dot(query, query);
        }
        let mut bounds: Lanes = std::array::from_fn(|lane| self.bound(lane));
        let mut products = [[0.0; LANES]; PANEL_ROWS];
        for (vectors, rows) in vectors.chunks(PANEL_ROWS * dimension).zip(rows.chunks(PANEL_ROWS)) {
            score_rows(&panel, vectors, &mut products[..rows.len()]);
            for ((vector, &row), products) in vectors.chunks(dimension).zip(rows).zip(&products) {
                // No distance is below `own + weight * squares - scale * products`.
                let square = dot(vector, vector);
                let (own, weight, scale) = match self.metric {
                    Metric::L2 => (square * (1.0 - margin), 1.0 - margin, 2.0),
                    Metric::Cosine => (1.0 - 2.0 * margin, 0.0, square.sqrt().recip()),
                    Metric::Dot => (1.0 - margin * (1.0 + square), -margin, 1.0),
                };
                let is_out: [bool; LANES] = std::array::from_fn(|lane| {
                    let minimum = own + weight * squares[lane] - scale * products[lane];
                    (minimum > bounds[lane]) & (minimum < f32::INFINITY)
                });
                if is_out != [true; LANES] {
                    for lane in (0..self.found.len()).filter(|&lane| !is_out[lane]) {
                        self.measure(lane, vector, row);
                        bounds[lane] = self.bound(lane);
                    }
                }
            }
        }
    }
}
