//! Reads `ALP` values.

use crate::encoding::too_few_values;
use crate::error::ensure;
use crate::kernels::{self, Isa};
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
