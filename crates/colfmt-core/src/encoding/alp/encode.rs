//! Finds the powers of ten that turn most of a page into small integers.

use super::Float;
use crate::kernels::{Packable, bits_for};

const LOG_VECTOR_VALUES: u8 = 10;
const VECTOR_VALUES: usize = 1 << LOG_VECTOR_VALUES;
/// How many values of a vector, or of a page, the powers are tried on.
const SAMPLE_VALUES: usize = 32;
/// How many of the page's best powers are tried on each vector.
const CANDIDATE_POWERS: usize = 5;

#[derive(Clone, Copy)]
struct Powers {
    exponent: usize,
    factor: usize,
}

trait Decimal: Float + std::ops::Mul<Output = Self> + Into<f64> {
    /// The integer that decodes to exactly this value, if these powers give one.
    #[inline]
    fn to_integer(self, Powers { exponent, factor }: Powers) -> Option<i64> {
        let scaled: f64 = (self * Self::POWERS[exponent] * Self::INVERSE_POWERS[factor]).into();
        let integer = scaled.round() as i64;
        let decoded =
            Self::restore(integer as u64, Self::POWERS[factor], Self::INVERSE_POWERS[exponent]);
        let fits = size_of::<Self>() == 8 || i32::try_from(integer).is_ok();
        (fits && bytemuck::bytes_of(&decoded) == bytemuck::bytes_of(&self)).then_some(integer)
    }
}

impl Decimal for f32 {}
impl Decimal for f64 {}

/// Appends `FLOAT` values.
pub fn encode_f32(values: &[f32], out: &mut Vec<u8>) {
    encode(values, out);
}

/// Appends `DOUBLE` values.
pub fn encode_f64(values: &[f64], out: &mut Vec<u8>) {
    encode(values, out);
}

fn encode<F: Decimal>(values: &[F], out: &mut Vec<u8>) {
    out.extend_from_slice(&[0, 0, LOG_VECTOR_VALUES]);
    out.extend_from_slice(&(values.len() as u32).to_le_bytes());
    let offsets = out.len();
    out.resize(offsets + 4 * values.len().div_ceil(VECTOR_VALUES), 0);
    let mut candidates: Vec<Powers> = (0..F::POWERS.len())
        .flat_map(|exponent| (0..=exponent).map(move |factor| Powers { exponent, factor }))
        .collect();
    candidates.sort_by_cached_key(|&powers| sample_bits(values, powers));
    candidates.truncate(CANDIDATE_POWERS);
    for (index, vector) in values.chunks(VECTOR_VALUES).enumerate() {
        let offset = (out.len() - offsets) as u32;
        out[offsets + 4 * index..][..4].copy_from_slice(&offset.to_le_bytes());
        let best = candidates.iter().min_by_key(|&&powers| sample_bits(vector, powers));
        encode_vector(vector, *best.unwrap_or(&candidates[0]), out);
    }
}

/// What a sample of `values` takes with these powers.
fn sample_bits<F: Decimal>(values: &[F], powers: Powers) -> usize {
    let sample = values.iter().step_by(values.len().div_ceil(SAMPLE_VALUES).max(1));
    let integers: Vec<i64> = sample.clone().filter_map(|value| value.to_integer(powers)).collect();
    let exceptions = sample.len() - integers.len();
    sample.len() * frame(&integers).1 as usize + exceptions * 8 * (2 + size_of::<F>())
}

/// The smallest integer, and the bits that the others take above it.
fn frame(integers: &[i64]) -> (i64, u32) {
    let [lowest, highest] =
        [integers.iter().min(), integers.iter().max()].map(|n| *n.unwrap_or(&0));
    (lowest, bits_for(highest.abs_diff(lowest)))
}

fn encode_vector<F: Decimal>(values: &[F], powers: Powers, out: &mut Vec<u8>) {
    let placeholder = values.iter().find_map(|value| value.to_integer(powers)).unwrap_or(0);
    let mut integers = Vec::with_capacity(values.len());
    let mut exceptions = Vec::new();
    for (value, position) in values.iter().zip(0_u16..) {
        integers.push(value.to_integer(powers).unwrap_or_else(|| {
            exceptions.push(position);
            placeholder
        }));
    }
    let (reference, width) = frame(&integers);
    out.extend_from_slice(&[powers.exponent as u8, powers.factor as u8]);
    out.extend_from_slice(&(exceptions.len() as u16).to_le_bytes());
    out.extend_from_slice(&reference.to_le_bytes()[..size_of::<F>()]);
    out.push(width as u8);
    let end = out.len() + (values.len() * width as usize).div_ceil(8);
    let deltas: Vec<u64> = integers.iter().map(|integer| integer.abs_diff(reference)).collect();
    u64::pack(&deltas, width, out);
    out.truncate(end);
    out.extend_from_slice(bytemuck::cast_slice(&exceptions));
    for position in exceptions {
        out.extend_from_slice(bytemuck::bytes_of(&values[usize::from(position)]));
    }
}
