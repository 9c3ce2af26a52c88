//! A trained index model: the IVF centroids, and the quantizer.
//!
//! Product codes are of a vector less its partition's centroid, except under the dot product.
//! Scalar codes are of the vector itself, and a flat code is the bytes of its floats.

use std::borrow::Cow;

use colfmt_common::random::Random;
use colfmt_common::threads::for_each_parallel;

use crate::centroids::{Panels, ROWS_PER_TASK, k_means};
use crate::origin::Origin;
use crate::product::ProductQuantizer;
use crate::scalar::ScalarQuantizer;
use crate::{InvalidIndex, Metric};

/// Enough vectors to place the few centroids of a sub-vector.
const CODEBOOK_ROWS: usize = 4096;

/// How vectors become codes.
#[derive(Clone)]
pub enum Quantizer {
    /// They stay as they are.
    Flat,
    /// Four or eight bits for several components.
    Product(ProductQuantizer),
    /// A byte for each component.
    Scalar(ScalarQuantizer),
}

/// The kinds of [`Quantizer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codes {
    /// [`Quantizer::Flat`]
    Flat,
    /// [`Quantizer::Product`]
    Product,
    /// [`Quantizer::Scalar`]
    Scalar,
}

/// The centroids and the quantizer. All vectors that it is given are `prepare`d.
#[derive(Clone)]
pub struct Model {
    pub(crate) metric: Metric,
    pub(crate) dimension: usize,
    pub(crate) centroids: Vec<f32>,
    pub(crate) quantizer: Quantizer,
    pub(crate) has_graphs: bool,
    pub(crate) origin: Option<Origin>,
}

impl Model {
    /// A model that was stored. Its quantizer is for the same dimension.
    pub fn new(
        metric: Metric,
        dimension: usize,
        centroids: Vec<f32>,
        quantizer: Quantizer,
        has_graphs: bool,
    ) -> Result<Self, InvalidIndex> {
        let is_whole = !centroids.is_empty() && centroids.len().is_multiple_of(dimension);
        if !is_whole || !centroids.iter().all(|value| value.is_finite()) {
            return Err("its centroids have the wrong size, or a value that is not finite");
        }
        let model = Self { metric, dimension, centroids, quantizer, has_graphs, origin: None };
        Ok(Self { origin: Origin::of(&model), ..model })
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

    /// The kind of its quantizer.
    pub fn codes(&self) -> Codes {
        match self.quantizer {
            Quantizer::Flat => Codes::Flat,
            Quantizer::Product(_) => Codes::Product,
            Quantizer::Scalar(_) => Codes::Scalar,
        }
    }

    /// Whether each partition has a graph, or else is scanned.
    pub fn has_graphs(&self) -> bool {
        self.has_graphs
    }

    /// Scalar codes for one partition's `codes`, since graphs are built of those; and their step.
    pub fn scalar_codes<'a>(&self, codes: &'a [u8]) -> (Cow<'a, [u8]>, f32) {
        let product = match &self.quantizer {
            Quantizer::Scalar(scalar) => return (codes.into(), scalar.step()),
            Quantizer::Product(product) => Some(product),
            Quantizer::Flat => None,
        };
        let decode = |code: &[u8]| product.map_or_else(|| floats(code), |it| it.decode(code));
        let each = codes.chunks_exact(self.code_bytes());
        let some = each.clone().step_by(each.len() / CODEBOOK_ROWS + 1);
        let scalar = ScalarQuantizer::train(&Vec::from_iter(some.flat_map(decode)), self.dimension);
        let mut encoded = vec![0; each.len() * self.dimension];
        for (code, to) in each.zip(encoded.chunks_exact_mut(self.dimension)) {
            scalar.encode(&decode(code), to);
        }
        (encoded.into(), scalar.step())
    }

    /// The size of one vector's code.
    pub fn code_bytes(&self) -> usize {
        match &self.quantizer {
            Quantizer::Product(product) => product.code_bytes(),
            Quantizer::Scalar(_) => self.dimension,
            Quantizer::Flat => size_of::<f32>() * self.dimension,
        }
    }

    /// Readies it for encoding.
    pub fn encoder(&self) -> Encoder<'_> {
        let sub_vectors = match &self.quantizer {
            Quantizer::Product(product) => product.sub_vector_panels(),
            Quantizer::Flat | Quantizer::Scalar(_) => Vec::new(),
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

/// The floats of flat `codes`.
pub fn floats(codes: &[u8]) -> Vec<f32> {
    codes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

/// What kind of [`Model`] to learn.
pub struct TrainingParams {
    /// The metric that it is for.
    pub metric: Metric,
    /// The length of a vector.
    pub dimension: usize,
    /// How many centroids it has.
    pub partitions: usize,
    /// What its vectors become.
    pub codes: Codes,
    /// Whether partitions will have graphs.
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
        let Self { metric, dimension, partitions, codes, for_graphs } = *self;
        let centroids = k_means(sample, dimension, partitions, threads, proceed);
        let quantizer = Quantizer::Flat;
        let mut model =
            Model { metric, dimension, centroids, quantizer, has_graphs: for_graphs, origin: None };
        if codes == Codes::Scalar {
            model.quantizer = Quantizer::Scalar(ScalarQuantizer::train(sample, dimension));
        } else if codes == Codes::Product {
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
        Model { origin: Origin::of(&model), ..model }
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
                Quantizer::Flat => codes.copy_from_slice(bytemuck::cast_slice(vectors)),
            }
        });
        (owners, codes)
    }
}
