//! Scalar quantization: each component is a byte, `(x - low) * 255 / (high - low)` rounded down.

use crate::kernels::{dot_with_code, squared_l2_to_code};

/// One in so many vectors may reach past the bounds, so that an outlier does not blur the rest.
const VECTORS_PER_OUTLIER: usize = 500;

/// The bounds, which all components share.
#[derive(Clone, Copy)]
pub struct ScalarQuantizer {
    /// The value of the code 0.
    pub low: f64,
    /// The value of the code 255.
    pub high: f64,
}

impl ScalarQuantizer {
    pub(crate) fn train(vectors: &[f32], dimension: usize) -> Self {
        let extreme = |sign: f32| {
            let maximum =
                |row: &[f32]| row.iter().map(|value| sign * value).fold(f32::MIN, f32::max);
            let mut each: Vec<f32> = vectors.chunks_exact(dimension).map(maximum).collect();
            let rank = each.len() / VECTORS_PER_OUTLIER;
            f64::from(sign * *each.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1)
        };
        Self { low: extreme(-1.0), high: extreme(1.0) }
    }

    /// The distance between one code and the next.
    pub fn step(&self) -> f32 {
        if self.high > self.low { ((self.high - self.low) / 255.0) as f32 } else { 1.0 }
    }

    pub(crate) fn encode(&self, vectors: &[f32], codes: &mut [u8]) {
        let low = self.low as f32;
        let scale = self.step().recip();
        codes
            .iter_mut()
            .zip(vectors)
            .for_each(|(code, value)| *code = ((value - low) * scale) as u8);
    }

    /// Estimates the distance from `query` to a code: squared, or else as the negated dot product.
    pub(crate) fn estimator(&self, query: &[f32], is_dot: bool) -> impl Fn(&[u8]) -> f32 + use<> {
        let step = self.step();
        let zero = self.low as f32 + step / 2.0;
        let base = zero * query.iter().sum::<f32>();
        let scaled = |value: &f32| if is_dot { value * step } else { (value - zero) / step };
        let scaled: Vec<f32> = query.iter().map(scaled).collect();
        move |code| match is_dot {
            true => -base - dot_with_code(&scaled, code),
            false => squared_l2_to_code(&scaled, code) * step * step,
        }
    }
}
