//! Product quantization: a vector is cut into sub-vectors, and each is named by its nearest centroid.
//!
//! ```text
//! codebook   for each sub-vector, for each of its 16 or 256 centroids, the components
//! code       a byte for each sub-vector, or with 4 bits a nibble, the earlier sub-vector in the low one
//! block      byte 0 of 32 rows' codes, then byte 1 of them, and so on
//! ```

use colfmt_common::threads::for_each_parallel;

use crate::InvalidIndex;
use crate::centroids::{Panels, k_means};
use crate::kernels::{
    BLOCK_ROWS, LANES, Lanes, NarrowTable, TableShape, fill_table, narrow_table, sum_nibbles,
};

/// Positions in a sorted line.
const QUARTILES: [usize; 2] = [LANES / 4, LANES * 3 / 4 - 1];
const OUTLIER_RATIO: f32 = 8.0;

/// The centroids of each sub-vector.
#[derive(Clone)]
pub struct ProductQuantizer {
    bits: u32,
    sub_vectors: usize,
    width: usize,
    codebook: Vec<f32>,
    /// The codebook, with each component of sixteen centroids side by side.
    panels: Vec<Lanes>,
    /// Whether a few centroids lie so far out that narrow tables would not tell the others apart.
    has_outliers: bool,
}

/// The distances from the sub-vectors of a query to their centroids.
#[derive(Default)]
pub struct DistanceTable {
    lines: Vec<Lanes>,
    pub(crate) narrow: NarrowTable,
}

impl ProductQuantizer {
    /// The quantizer with a stored codebook.
    pub fn new(
        dimension: usize,
        bits: u32,
        sub_vectors: usize,
        codebook: Vec<f32>,
    ) -> Result<Self, InvalidIndex> {
        if !(bits == 8 || bits == 4 && sub_vectors.is_multiple_of(2)) {
            return Err("its product codes are not whole bytes of 4 or 8 bits a sub-vector");
        }
        if dimension == 0 || !dimension.is_multiple_of(sub_vectors) {
            return Err("its vectors cannot be cut into that many sub-vectors");
        }
        if codebook.len() != dimension << bits || !codebook.iter().all(|value| value.is_finite()) {
            return Err("its codebook has the wrong size, or a value that is not finite");
        }
        Ok(Self::arrange(bits, sub_vectors, dimension / sub_vectors, codebook))
    }

    fn arrange(bits: u32, sub_vectors: usize, width: usize, codebook: Vec<f32>) -> Self {
        let mut panels = Vec::with_capacity(codebook.len() / LANES);
        for centroids in codebook.chunks_exact(LANES * width) {
            let line = |at| std::array::from_fn(|lane| centroids[lane * width + at]);
            panels.extend((0..width).map(line));
        }
        // A single component's centroids are usually within a few times their middle half's range.
        let lines = || panels.iter().map(sorted);
        let widest =
            |[low, high]: [usize; 2]| lines().map(|it| it[high] - it[low]).fold(0.0, f32::max);
        let has_outliers = widest([0, LANES - 1]) > OUTLIER_RATIO * widest(QUARTILES);
        Self { bits, sub_vectors, width, codebook, panels, has_outliers }
    }

    /// Learns codes of two bits a component, or as near as the dimension's divisors allow. It
    /// prefers 4-bit sub-vectors, whose tables fit a register.
    pub(crate) fn train(vectors: &[f32], dimension: usize, threads: usize) -> Self {
        let (bits, width) = match dimension {
            _ if dimension.is_multiple_of(4) => (4, 2),
            _ if dimension.is_multiple_of(2) => (4, 1),
            _ => {
                (8, [3, 5].into_iter().find(|&width| dimension.is_multiple_of(width)).unwrap_or(1))
            }
        };
        let mut codebook = vec![0.0; dimension << bits];
        let sub_vectors = codebook.chunks_exact_mut(width << bits).enumerate();
        for_each_parallel(sub_vectors, threads, |(sub_vector, centroids)| {
            let rows = vectors.chunks_exact(dimension);
            let cut: Vec<_> =
                rows.flat_map(|row| &row[sub_vector * width..][..width]).copied().collect();
            centroids.copy_from_slice(&k_means(&cut, width, 1 << bits, 1, |_, _| true));
        });
        Self::arrange(bits, dimension / width, width, codebook)
    }

    /// The bits for each sub-vector.
    pub fn bits(&self) -> u32 {
        self.bits
    }

    /// How many sub-vectors a vector is cut into.
    pub fn sub_vectors(&self) -> usize {
        self.sub_vectors
    }

    /// The centroids of every sub-vector.
    pub fn codebook(&self) -> &[f32] {
        &self.codebook
    }

    pub(crate) fn code_bytes(&self) -> usize {
        self.sub_vectors * self.bits as usize / 8
    }

    /// What [`Self::encode`] needs.
    pub(crate) fn sub_vector_panels(&self) -> Vec<Panels> {
        let sub_vectors = self.codebook.chunks_exact(self.width << self.bits);
        sub_vectors.map(|centroids| Panels::new(centroids, self.width)).collect()
    }

    /// Sets the bits of `codes`, which start as zeros.
    pub(crate) fn encode(&self, panels: &[Panels], vectors: &[f32], codes: &mut [u8]) {
        let dimension = self.sub_vectors * self.width;
        let mut nearest = vec![0; codes.len() / self.code_bytes()];
        for (sub_vector, panels) in panels.iter().enumerate() {
            panels.assign(&vectors[sub_vector * self.width..], dimension, &mut nearest);
            let bit = sub_vector * self.bits as usize;
            for (code, nearest) in codes.chunks_exact_mut(self.code_bytes()).zip(&nearest) {
                code[bit / 8] |= (nearest << (bit % 8)) as u8;
            }
        }
    }

    /// The centroid of each sub-vector, by its number, that one `code` names.
    fn centroids_of(&self, code: &[u8]) -> impl Iterator<Item = usize> {
        let bits = self.bits as usize;
        (0..self.sub_vectors).map(move |sub_vector| {
            let bit = sub_vector * bits;
            sub_vector << bits | usize::from(code[bit / 8] >> (bit % 8)) & ((1 << bits) - 1)
        })
    }

    /// The vector that one `code` stands for.
    pub(crate) fn decode(&self, code: &[u8]) -> Vec<f32> {
        let centroid = |number: usize| &self.codebook[number * self.width..][..self.width];
        self.centroids_of(code).flat_map(centroid).copied().collect()
    }

    /// The estimated distance to one `code`.
    #[inline]
    pub(crate) fn estimate_one(&self, table: &DistanceTable, code: &[u8]) -> f32 {
        if self.bits == 4 {
            let entries = table.narrow.lines.as_flattened();
            let sum: u32 = self.centroids_of(code).map(|at| u32::from(entries[at])).sum();
            return table.narrow.distance(sum);
        }
        let lines = table.lines.as_flattened().as_chunks::<256>().0;
        code.iter().zip(lines).map(|(&code, line)| line[usize::from(code)]).sum()
    }

    /// Whether its tables are narrowed, and without any distance being lowered.
    pub(crate) fn narrows_evenly(&self) -> bool {
        self.bits == 4 && !self.has_outliers
    }

    /// The squared distances from `point` to what 4-bit `codes` stand for, unrounded.
    pub(crate) fn distances(&self, point: &[f32], codes: &[u8]) -> Vec<f32> {
        let mut lines = vec![[0.0; LANES]; self.sub_vectors];
        let shape = TableShape { width: self.width, repeats: 1, is_dot: false };
        fill_table(&self.panels, shape, point, &mut lines);
        let of_byte = |(&byte, [low, high]): (&u8, &[Lanes; 2])| {
            low[usize::from(byte & 15)] + high[usize::from(byte >> 4)]
        };
        let distance = |code: &[u8]| code.iter().zip(lines.as_chunks().0).map(of_byte).sum();
        codes.chunks_exact(self.code_bytes()).map(distance).collect()
    }

    /// Rearranges codes that lie row after row.
    pub(crate) fn to_blocks(&self, codes: &[u8]) -> Vec<u8> {
        let block_bytes = self.code_bytes() * BLOCK_ROWS;
        let mut blocks = vec![0; codes.len().next_multiple_of(block_bytes)];
        for (block, codes) in blocks.chunks_exact_mut(block_bytes).zip(codes.chunks(block_bytes)) {
            for (row, code) in codes.chunks_exact(self.code_bytes()).enumerate() {
                let lines = block.as_chunks_mut::<BLOCK_ROWS>().0.iter_mut();
                lines.zip(code).for_each(|(line, &byte)| line[row] = byte);
            }
        }
        blocks
    }

    pub(crate) fn fill(&self, table: &mut DistanceTable, query: &[f32], is_dot: bool) {
        let shape = TableShape { width: self.width, repeats: (1 << self.bits) / LANES, is_dot };
        table.lines.resize(self.sub_vectors * shape.repeats, [0.0; LANES]);
        fill_table(&self.panels, shape, query, &mut table.lines);
        if self.bits == 4 {
            if self.has_outliers {
                clip(&mut table.lines);
            }
            let NarrowTable { lines, base, step } = &mut table.narrow;
            lines.resize(self.sub_vectors, [0; LANES]);
            (*base, *step) = narrow_table(&mut table.lines, lines);
        }
    }

    /// The estimated distances to the rows of a block.
    #[inline]
    pub(crate) fn estimate(&self, table: &DistanceTable, block: &[u8]) -> [f32; BLOCK_ROWS] {
        let block = block.as_chunks().0;
        let mut sums = [0.0; BLOCK_ROWS];
        if self.bits == 4 {
            sum_nibbles(block, &[&table.narrow], &[sums], std::slice::from_mut(&mut sums));
            return sums;
        }
        for (codes, line) in block.iter().zip(table.lines.as_flattened().as_chunks::<256>().0) {
            sums.iter_mut().zip(codes).for_each(|(sum, &code)| *sum += line[usize::from(code)]);
        }
        sums
    }
}

fn sorted(line: &Lanes) -> Lanes {
    let mut line = *line;
    line.sort_unstable_by(f32::total_cmp);
    line
}

/// Lowers the distances that are far above most. Their rows still rank last, or are measured.
fn clip(lines: &mut [Lanes]) {
    let spread = |line: Lanes| line[QUARTILES[1]] - line[0];
    let reach = OUTLIER_RATIO * lines.iter().map(sorted).map(spread).fold(0.0, f32::max);
    for line in lines.iter_mut().filter(|_| reach > 0.0) {
        let ceiling = line.iter().copied().fold(f32::MAX, f32::min) + reach;
        line.iter_mut().for_each(|distance| *distance = distance.min(ceiling));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_far_centroid_does_not_make_the_others_tie() {
        let line = (0..15).map(|at| at as f32).chain([1e4]);
        let quantizer = ProductQuantizer::new(2, 4, 2, line.clone().chain(line).collect()).unwrap();
        let block = quantizer.to_blocks(&Vec::from_iter((0..16).map(|code| code * 0x11)));
        let mut table = DistanceTable::default();
        for (query, order) in [(0.0, [0, 3, 8, 15]), (1e4, [15, 15, 15, 0])] {
            quantizer.fill(&mut table, &[query; 2], false);
            let estimates = quantizer.estimate(&table, &block);
            let is_nearer = |&a: &usize, &b: &usize| a == b || estimates[a] < estimates[b];
            assert!(order.is_sorted_by(is_nearer), "{estimates:?}");
        }
    }
}
