//! The distances between vectors.

use crate::kernels::{dot, squared_l2};

/// How far apart two vectors are. Under each, less is nearer. Its name parses in any case.
///
/// ```
/// # use colfmt_vector::Metric;
/// assert_eq!(Metric::Cosine.to_string(), "cosine");
/// assert_eq!(Metric::default(), Metric::L2);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_metric)]
#[non_exhaustive]
pub enum Metric {
    /// The square of the Euclidean distance.
    #[default]
    L2,
    /// One minus the cosine of their angle.
    Cosine,
    /// One minus their dot product.
    Dot,
}

fn unknown_metric(name: &str) -> String {
    format!("the metric is l2, cosine or dot, not {name:?}")
}

/// Puts a vector in the form that indexes and queries have: of length one, for the cosine.
/// It returns false if the vector has no finite distance to others.
pub fn prepare(metric: Metric, vector: &mut [f32]) -> bool {
    if metric != Metric::Cosine {
        return dot(vector, vector).is_finite();
    }
    let scale = inverse_length(vector);
    vector.iter_mut().for_each(|value| *value *= scale);
    scale.is_finite()
}

impl Metric {
    /// The distance from a prepared `query`.
    #[inline]
    pub(crate) fn distance(self, query: &[f32], vector: &[f32]) -> f32 {
        match self {
            Self::L2 => squared_l2(query, vector),
            Self::Cosine => 1.0 - dot(query, vector) * inverse_length(vector),
            Self::Dot => 1.0 - dot(query, vector),
        }
    }
}

/// NaN for a vector that has no direction.
fn inverse_length(vector: &[f32]) -> f32 {
    let squared = dot(vector, vector);
    if squared.is_normal() { squared.sqrt().recip() } else { f32::NAN }
}
