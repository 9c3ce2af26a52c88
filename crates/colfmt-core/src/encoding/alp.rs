//! `ALP`: floats that are short decimals, as bit-packed integers, and the others as exceptions.
//!
//! ```text
//! page     0 | 0 | log2(vector size) | count (i32) | each vector's offset (u32) | vector …
//! vector   exponent | factor | exceptions (u16) | base (i32 or i64) | bit width
//!          | packed deltas | the exceptions' positions (u16) | their values
//! value    (base + delta) × 10^factor × 10^-exponent
//! ```

use super::too_few_values;
use crate::error::ensure;
use crate::kernels::{self, Isa, Packable, bits_for};
use crate::{Error, Result};

const HEADER_BYTES: usize = 7;

/// `f32` or `f64`.
pub trait Float: bytemuck::Pod {
    /// `10^n` for each exponent allowed. These must be the literals, not the results of `powi`.
    const POWERS: &[Self];
    /// `10^-n`, likewise.
    const INVERSE_POWERS: &[Self];

    /// The value that the low bits of `encoded` stand for, multiplied in the specified order.
    fn restore(encoded: u64, power: Self, inverse_power: Self) -> Self;
}

impl Float for f32 {
    const POWERS: &[Self] = &[1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10];
    const INVERSE_POWERS: &[Self] =
        &[1e0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10];

    #[inline(always)]
    fn restore(encoded: u64, power: Self, inverse_power: Self) -> Self {
        encoded as i32 as Self * power * inverse_power
    }
}

impl Float for f64 {
    const POWERS: &[Self] = &[
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
        1e17, 1e18,
    ];
    const INVERSE_POWERS: &[Self] = &[
        1e0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12, 1e-13,
        1e-14, 1e-15, 1e-16, 1e-17, 1e-18,
    ];

    #[inline(always)]
    fn restore(encoded: u64, power: Self, inverse_power: Self) -> Self {
        encoded as i64 as Self * power * inverse_power
    }
}

/// A page's header. Any value can be reached without decoding those before it.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    vector_size: usize,
    count: usize,
}

impl Decoder {
    /// Reads the header.
    pub fn new(page: &[u8]) -> Result<Self> {
        let &[mode, packing, log_size, count @ ..] =
            page.first_chunk::<HEADER_BYTES>().ok_or_else(too_few_values)?;
        if (mode, packing) != (0, 0) {
            let cause = format_args!("colfmt cannot read ALP of mode {mode} and packing {packing}");
            return Err(Error::unsupported(cause));
        }
        ensure!((3..=15).contains(&log_size), "an ALP vector cannot have 2^{log_size} values");
        Ok(Self { vector_size: 1 << log_size, count: u32::from_le_bytes(count) as usize })
    }

    /// Fills `out` with the bytes of the values from position `first` on.
    pub fn decode<F: Float>(
        &self,
        page: &[u8],
        mut first: usize,
        mut out: &mut [u8],
    ) -> Result<()> {
        if first + out.len() / size_of::<F>() > self.count {
            return Err(too_few_values());
        }
        let body = &page[HEADER_BYTES..];
        while !out.is_empty() {
            let (index, within) = (first / self.vector_size, first % self.vector_size);
            let size = self.vector_size.min(self.count - index * self.vector_size);
            let offset = body.get(index * 4..).and_then(<[u8]>::first_chunk);
            let vector = offset.and_then(|&offset| body.get(u32::from_le_bytes(offset) as usize..));
            let values;
            (values, out) = out.split_at_mut(out.len().min((size - within) * size_of::<F>()));
            decode_vector::<F>(vector.ok_or_else(too_few_values)?, size, within, values)?;
            first += size - within;
        }
        Ok(())
    }
}

fn decode_vector<F: Float>(
    mut vector: &[u8],
    size: usize,
    first: usize,
    out: &mut [u8],
) -> Result<()> {
    let bytes = size_of::<F>();
    let mut take = |count: usize| vector.split_off(..count).ok_or_else(too_few_values);
    let info = take(4)?;
    let (exponent, factor) = (usize::from(info[0]), usize::from(info[1]));
    let exceptions = usize::from(u16::from_le_bytes([info[2], info[3]]));
    let base = kernels::unpack_one(take(bytes)?, bytes * 8, 0);
    let width = usize::from(take(1)?[0]);
    ensure!(
        factor <= exponent && exponent < F::POWERS.len() && width <= bytes * 8,
        "an ALP vector has the exponent {exponent}, the factor {factor} and the width {width}"
    );
    let packed = take((size * width).div_ceil(8))?;
    let positions = take(exceptions * 2)?;
    let values = take(exceptions * bytes)?;

    let (power, inverse_power) = (F::POWERS[factor], F::INVERSE_POWERS[exponent]);
    Isa::detect().run(
        #[inline(always)]
        |isa| {
            let mut deltas = [0; 256];
            for (block, first) in out.chunks_mut(256 * bytes).zip((first..).step_by(256)) {
                let slots = block.chunks_exact_mut(size_of::<F>());
                let store = |slot: &mut [u8], delta: u64| {
                    let value = F::restore(base.wrapping_add(delta), power, inverse_power);
                    slot.copy_from_slice(bytemuck::bytes_of(&value));
                };
                if width <= 32 {
                    kernels::unpack(isa, packed, width, first, &mut deltas[..slots.len()]);
                    slots.zip(&deltas).for_each(|(slot, &delta)| store(slot, delta.into()));
                } else {
                    slots
                        .zip(first..)
                        .for_each(|(slot, i)| store(slot, kernels::unpack_one(packed, width, i)));
                }
            }
        },
    );
    for (&position, value) in positions.as_chunks().0.iter().zip(values.chunks_exact(bytes)) {
        let position = usize::from(u16::from_le_bytes(position));
        ensure!(position < size, "an ALP exception lies outside its vector");
        if let Some(slot) = position.checked_sub(first).and_then(|at| out.chunks_mut(bytes).nth(at))
        {
            slot.copy_from_slice(value);
        }
    }
    Ok(())
}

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

/// Finds the powers of ten that turn most of the page into small integers.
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
