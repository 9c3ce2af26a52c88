//! Joins byte streams into values.

use super::Isa;

/// Fills `out` with values of `width` bytes, from position `first` on. Byte `k` of every value
/// lies in the stream that starts at `k * stride` of `streams`.
pub fn interleave(streams: &[u8], stride: usize, width: usize, first: usize, out: &mut [u8]) {
    interleave_with(Isa::detect(), streams, stride, width, first, out);
}

pub(super) fn interleave_with(
    isa: Isa,
    streams: &[u8],
    stride: usize,
    width: usize,
    first: usize,
    out: &mut [u8],
) {
    let count = out.len().checked_div(width).unwrap_or(0);
    let stream = |byte: usize| &streams[byte * stride + first..][..count];
    isa.run(
        #[inline(always)]
        |_| match width {
            2 => join::<2>(std::array::from_fn(stream), out.as_chunks_mut().0),
            4 => join::<4>(std::array::from_fn(stream), out.as_chunks_mut().0),
            8 => join_halves(std::array::from_fn(stream), out.as_chunks_mut().0),
            _ => {
                for byte in 0..width {
                    let values = out.chunks_exact_mut(width);
                    values.zip(stream(byte)).for_each(|(value, &from)| value[byte] = from);
                }
            }
        },
    );
}

#[inline(always)]
fn join<const WIDTH: usize>(streams: [&[u8]; WIDTH], out: &mut [[u8; WIDTH]]) {
    let streams = streams.map(|stream| &stream[..out.len()]);
    for (index, value) in out.iter_mut().enumerate() {
        for byte in 0..WIDTH {
            value[byte] = streams[byte][index];
        }
    }
}

/// The compiler vectorises four streams well and eight badly, so eight are joined as two fours.
#[inline(always)]
fn join_halves(streams: [&[u8]; 8], out: &mut [[u8; 8]]) {
    const BLOCK: usize = 512;
    let (mut low, mut high) = ([[0; 4]; BLOCK], [[0; 4]; BLOCK]);
    for (block, out) in out.chunks_mut(BLOCK).enumerate() {
        let [a, b, c, d, e, f, g, h] = streams.map(|stream| &stream[block * BLOCK..]);
        join([a, b, c, d], &mut low[..out.len()]);
        join([e, f, g, h], &mut high[..out.len()]);
        for ((value, low), high) in out.iter_mut().zip(&low).zip(&high) {
            let (low, high) = (u32::from_le_bytes(*low), u32::from_le_bytes(*high));
            *value = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
        }
    }
}
