//! The distances between vectors.

use std::fmt;

use crate::kernels::{dot, squared_l2};

/// How far apart two vectors are. Under each, less is nearer.
///
/// ```
/// # use colfmt_vector::Metric;
/// assert_eq!(Metric::Cosine.to_string(), "cosine");
/// assert_eq!(Metric::default(), Metric::L2);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

/// `l2`, `cosine` or `dot`, in any case.
impl std::str::FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let all = [Self::L2, Self::Cosine, Self::Dot];
        let found = all.into_iter().find(|metric| metric.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("the metric is l2, cosine or dot, not {name:?}"))
    }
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

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::L2 => "l2",
            Self::Cosine => "cosine",
            Self::Dot => "dot",
        })
    }
}
