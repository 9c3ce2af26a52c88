//! Lets one table of 4-bit distances serve a query in every partition.
//!
//! A code stands for `r`, a vector less its partition's centroid `c`. So the distances from a query
//! `q` to the codes' centroids differ in each partition. But for any point `o`,
//!
//! ```text
//! |q - c - r|²  =  |q - c|²  +  |r|² + 2 (c - o)·r  -  2 (q - o)·r
//!                  the probe's  the row's offset       the query's table
//! ```
//!
//! The table is rounded in steps that grow with `q - o`, so `o` must be near all centroids.

use crate::Metric;
use crate::kernels::{LANES, Lanes, NarrowTable, dot, score_rows, squared_l2};
use crate::model::{Model, Quantizer};
use crate::product::{DistanceTable, ProductQuantizer};

/// Within so many times the usual `|r|`, rounding adds little to the error of the codes.
const MAX_CENTROID_DISTANCE: f32 = 4.0;

/// The mean of a model's centroids.
#[derive(Clone)]
pub(crate) struct Origin {
    mean: Vec<f32>,
    /// For sixteen centroids at a time: `|c - o|²`, and then each component of `-2 (c - o)`.
    panels: Vec<Lanes>,
}

/// The table of a query.
pub(crate) struct QueryTable {
    pub narrow: NarrowTable,
    base: f32,
}

impl Origin {
    /// That of `model`, if it can do with one table for each query.
    pub fn of(model: &Model) -> Option<Self> {
        let Quantizer::Product(product) = &model.quantizer else { return None };
        if model.metric == Metric::Dot || model.has_graphs || !product.narrows_evenly() {
            return None;
        }
        let mut centroids = model.centroids.chunks_exact(model.dimension);
        let count = centroids.len() as f32;
        let mut mean = vec![0.0; model.dimension];
        for centroid in centroids.clone() {
            mean.iter_mut().zip(centroid).for_each(|(mean, value)| *mean += value / count);
        }
        let usual = dot(product.codebook(), product.codebook()) / (1 << product.bits()) as f32;
        let reach = MAX_CENTROID_DISTANCE.powi(2) * usual;
        let is_near = centroids.all(|centroid| squared_l2(centroid, &mean) < reach);
        is_near.then(|| Self::new(mean, &model.centroids))
    }

    fn new(mean: Vec<f32>, centroids: &[f32]) -> Self {
        let mut panels = Vec::new();
        for centroids in centroids.chunks(LANES * mean.len()) {
            let mut panel = vec![[0.0; LANES]; 1 + mean.len()];
            for (lane, centroid) in centroids.chunks_exact(mean.len()).enumerate() {
                panel[0][lane] = squared_l2(centroid, &mean);
                for ((line, c), o) in panel[1..].iter_mut().zip(centroid).zip(&mean) {
                    line[lane] = -2.0 * (c - o);
                }
            }
            panels.append(&mut panel);
        }
        Self { mean, panels }
    }

    /// For each query, `|q - c|²` of every centroid, and then some numbers that mean nothing. It is
    /// a product of matrices, which is precise enough because the centroids are near.
    pub fn distances(&self, queries: &[&[f32]]) -> Vec<Vec<f32>> {
        let dimension = self.mean.len();
        let mut shifted = Vec::with_capacity(queries.len() * dimension);
        for query in queries {
            shifted.extend(query.iter().zip(&self.mean).map(|(q, o)| q - o));
        }
        let own: Vec<f32> = shifted.chunks_exact(dimension).map(|it| dot(it, it)).collect();
        let panels = self.panels.chunks_exact(1 + dimension);
        let mut all: Vec<_> =
            own.iter().map(|_| Vec::with_capacity(panels.len() * LANES)).collect();
        let mut scores = vec![[0.0; LANES]; queries.len()];
        for panel in panels {
            score_rows(panel, &shifted, &mut scores);
            for ((distances, scores), own) in all.iter_mut().zip(&scores).zip(&own) {
                distances.extend(scores.map(|score| own + score));
            }
        }
        all
    }

    /// The offset of each of the `codes` of a partition that has this `centroid`.
    pub fn offsets(&self, product: &ProductQuantizer, centroid: &[f32], codes: &[u8]) -> Vec<f32> {
        // It is `|(o - c) - r|² - |o - c|²`.
        let from_centroid: Vec<f32> = self.mean.iter().zip(centroid).map(|(o, c)| o - c).collect();
        let own = dot(&from_centroid, &from_centroid);
        let mut distances = product.distances(&from_centroid, codes);
        distances.iter_mut().for_each(|distance| *distance -= own);
        distances
    }

    /// `spare` lends its memory.
    pub fn table(
        &self,
        product: &ProductQuantizer,
        query: &[f32],
        spare: &mut DistanceTable,
    ) -> QueryTable {
        let twice: Vec<f32> = query.iter().zip(&self.mean).map(|(q, o)| 2.0 * (q - o)).collect();
        product.fill(spare, &twice, true);
        let narrow = std::mem::take(&mut spare.narrow);
        QueryTable { base: narrow.base, narrow }
    }
}

impl QueryTable {
    /// Makes it the table for a partition whose centroid is at this `distance`.
    pub fn move_to(&mut self, distance: f32) {
        self.narrow.base = self.base + distance;
    }
}

#[cfg(test)]
mod tests {
    use colfmt_common::random::Random;

    use super::*;
    use crate::kernels::sum_nibbles;
    use crate::model::{Codes, TrainingParams};

    const DIMENSION: usize = 16;

    /// Vectors far from zero, in four clusters that are so far `apart`.
    fn model_of(apart: f32) -> (Model, Vec<f32>) {
        let mut random = Random::new(1);
        let value =
            |at| 1000.0 + apart * (at / DIMENSION % 4) as f32 + random.below(1000) as f32 / 1000.0;
        let vectors: Vec<f32> = (0..320 * DIMENSION).map(value).collect();
        let params = TrainingParams {
            metric: Metric::L2,
            dimension: DIMENSION,
            partitions: 8,
            codes: Codes::Product,
            for_graphs: false,
        };
        (params.run(&vectors, 1, |_, _| true), vectors)
    }

    #[test]
    fn one_table_gives_the_distances_of_every_partition() {
        let (model, vectors) = model_of(0.3);
        let (Some(origin), Quantizer::Product(product)) = (&model.origin, &model.quantizer) else {
            panic!("it has no origin");
        };
        let codes = model.encoder().encode(&vectors[..32 * DIMENSION], 1).1;
        let block = product.to_blocks(&codes);
        let query = &vectors[100 * DIMENSION..][..DIMENSION];
        let mut table = origin.table(product, query, &mut DistanceTable::default());
        let distances = origin.distances(&[query]).remove(0);
        for (centroid, number) in model.centroids.chunks(DIMENSION).zip(0..) {
            let offsets = origin.offsets(product, centroid, &codes).try_into().unwrap();
            table.move_to(distances[number as usize]);
            let mut estimates = [[0.0; 32]];
            sum_nibbles(block.as_chunks().0, &[&table.narrow], &[offsets], &mut estimates);
            let [estimates] = estimates;
            let residual = model.residuals(query, &[number]);
            for (estimate, code) in estimates.iter().zip(codes.chunks(product.code_bytes())) {
                let exact = squared_l2(&residual, &product.decode(code));
                assert!((estimate - exact).abs() < 0.1, "{estimate} for {exact}");
            }
        }
    }

    #[test]
    fn clusters_that_lie_far_apart_get_a_table_each() {
        assert!(model_of(100.0).0.origin.is_none());
    }
}
