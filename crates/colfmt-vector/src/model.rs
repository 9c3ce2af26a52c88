//! A trained index model: the IVF centroids, and the quantizer.
//!
//! Product codes are of a vector less its partition's centroid, except under the dot product.
//! Scalar codes are of the vector itself.

use std::borrow::Cow;

use colfmt_common::random::Random;
use colfmt_common::threads::for_each_parallel;

use crate::centroids::{Panels, ROWS_PER_TASK, k_means};
use crate::product::ProductQuantizer;
use crate::scalar::ScalarQuantizer;
use crate::{InvalidIndex, Metric};

/// Enough vectors to place the few centroids of a sub-vector.
const CODEBOOK_ROWS: usize = 4096;

/// How vectors become codes.
#[derive(Clone)]
pub enum Quantizer {
    /// For partitions that are scanned.
    Product(ProductQuantizer),
    /// For partitions that have a graph.
    Scalar(ScalarQuantizer),
}

/// The centroids and the quantizer. All vectors that it is given are `prepare`d.
#[derive(Clone)]
pub struct Model {
    pub(crate) metric: Metric,
    pub(crate) dimension: usize,
    pub(crate) centroids: Vec<f32>,
    pub(crate) quantizer: Quantizer,
}

impl Model {
    /// A model that was stored. Its quantizer is for the same dimension.
    pub fn new(
        metric: Metric,
        dimension: usize,
        centroids: Vec<f32>,
        quantizer: Quantizer,
    ) -> Result<Self, InvalidIndex> {
        let is_whole = !centroids.is_empty() && centroids.len().is_multiple_of(dimension);
        if !is_whole || !centroids.iter().all(|value| value.is_finite()) {
            return Err("its centroids have the wrong size, or a value that is not finite");
        }
        Ok(Self { metric, dimension, centroids, quantizer })
    }

    /// The metric that it was made for.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The length of a vector.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// One for each partition, end to end.
    pub fn centroids(&self) -> &[f32] {
        &self.centroids
    }

    /// How many partitions there are.
    pub fn partitions(&self) -> usize {
        self.centroids.len() / self.dimension
    }

    /// Its quantizer.
    pub fn quantizer(&self) -> &Quantizer {
        &self.quantizer
    }

    /// The size of one vector's code.
    pub fn code_bytes(&self) -> usize {
        match &self.quantizer {
            Quantizer::Product(product) => product.code_bytes(),
            Quantizer::Scalar(_) => self.dimension,
        }
    }

    /// Readies it for encoding.
    pub fn encoder(&self) -> Encoder<'_> {
        let sub_vectors = match &self.quantizer {
            Quantizer::Product(product) => product.sub_vector_panels(),
            Quantizer::Scalar(_) => Vec::new(),
        };
        let partitions = Panels::new(&self.centroids, self.dimension);
        Encoder { model: self, partitions, sub_vectors }
    }

    /// What product codes stand for, of vectors in those partitions.
    pub(crate) fn residuals<'a>(&self, vectors: &'a [f32], owners: &[u32]) -> Cow<'a, [f32]> {
        if self.metric == Metric::Dot {
            return vectors.into();
        }
        let mut residuals = Vec::with_capacity(vectors.len());
        for (vector, &owner) in vectors.chunks_exact(self.dimension).zip(owners) {
            let centroid = &self.centroids[owner as usize * self.dimension..];
            residuals.extend(vector.iter().zip(centroid).map(|(value, centre)| value - centre));
        }
        residuals.into()
    }
}

/// What kind of [`Model`] to learn.
pub struct TrainingParams {
    /// The metric that it is for.
    pub metric: Metric,
    /// The length of a vector.
    pub dimension: usize,
    /// How many centroids it has.
    pub partitions: usize,
    /// Whether partitions will have graphs, and so scalar codes.
    pub for_graphs: bool,
}

impl TrainingParams {
    /// Learns from a `sample` of at least one vector. `proceed` is told how many of how many steps
    /// are done, and may cut that short.
    pub fn run(
        &self,
        sample: &[f32],
        threads: usize,
        proceed: impl FnMut(usize, usize) -> bool,
    ) -> Model {
        let Self { metric, dimension, partitions, for_graphs } = *self;
        let centroids = k_means(sample, dimension, partitions, threads, proceed);
        let quantizer = Quantizer::Scalar(ScalarQuantizer::train(sample, dimension));
        let mut model = Model { metric, dimension, centroids, quantizer };
        if !for_graphs {
            let rows = sample.len() / dimension;
            let rows = Random::default().spread(rows.min(CODEBOOK_ROWS), rows).into_iter();
            let some: Vec<f32> =
                rows.flat_map(|row| &sample[row * dimension..][..dimension]).copied().collect();
            let mut owners = vec![0; some.len() / dimension];
            Panels::new(&model.centroids, dimension).assign(&some, dimension, &mut owners);
            let residuals = model.residuals(&some, &owners);
            model.quantizer =
                Quantizer::Product(ProductQuantizer::train(&residuals, dimension, threads));
        }
        model
    }
}

/// Gives vectors their partitions and their codes.
pub struct Encoder<'a> {
    model: &'a Model,
    partitions: Panels,
    sub_vectors: Vec<Panels>,
}

impl Encoder<'_> {
    /// The partition of each vector, and their codes end to end.
    pub fn encode(&self, vectors: &[f32], threads: usize) -> (Vec<u32>, Vec<u8>) {
        let model = self.model;
        let rows = vectors.len() / self.model.dimension;
        let mut owners = vec![0; rows];
        let mut codes = vec![0; rows * model.code_bytes()];
        let tasks = (vectors.chunks(ROWS_PER_TASK * model.dimension))
            .zip(owners.chunks_mut(ROWS_PER_TASK))
            .zip(codes.chunks_mut(ROWS_PER_TASK * model.code_bytes()));
        for_each_parallel(tasks, threads, |((vectors, owners), codes)| {
            self.partitions.assign(vectors, model.dimension, owners);
            match &model.quantizer {
                Quantizer::Product(product) => {
                    product.encode(&self.sub_vectors, &model.residuals(vectors, owners), codes);
                }
                Quantizer::Scalar(scalar) => scalar.encode(vectors, codes),
            }
        });
        (owners, codes)
    }
}
