//! Bit-packing in blocks of 1,024 words, in FastLanes order.
//!
//! A block is rows of 128 bytes, and a lane is the words at one place in every row. Each lane is a
//! bit stream of its own, low bits first, so that one shift of a row moves all lanes alike.
//!
//! ```text
//! packed     `width` rows
//! unpacked   step r of lane n is value 16 × ORDER[r / 8] + 128 × (r % 8) + n
//! inline     width (one word) | block
//! ```
//!
//! With the width out of line, a last block that is not full is stored plain where that is no longer.

use std::ops::{BitAnd, BitOr, Range, Shl, Shr};

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};
use colfmt_common::{Result, ensure};
use colfmt_core::kernels::Isa;

use super::{take_bytes, take_number};
use crate::layers::bits_for;

pub const BLOCK: usize = 1024;
pub const ROW_BYTES: usize = 128;
/// It is its own inverse.
const ORDER: [usize; 8] = [0, 4, 2, 6, 1, 5, 3, 7];
/// Up to this many values are picked out one by one, rather than by unpacking their block.
const MAX_PICKED_VALUES: usize = 48;

/// An unsigned integer.
pub trait Word:
    Pod
    + Eq
    + Into<u64>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
{
    const BITS: usize = size_of::<Self>() * 8;
    const LANES: usize = BLOCK / Self::BITS;
    const ONES: Self;

    /// The word at `index` of `bytes`, which need not be aligned.
    #[inline(always)]
    fn at(bytes: &[u8], index: usize) -> Self {
        pod_read_unaligned(&bytes[index * size_of::<Self>()..][..size_of::<Self>()])
    }
}

macro_rules! words {
    ($($word:ty),*) => { $(impl Word for $word { const ONES: Self = Self::MAX; })* };
}
words!(u8, u16, u32, u64);

/// The position of the value that lane 0 holds at `step`.
#[inline(always)]
pub fn step_start(step: usize) -> usize {
    16 * ORDER[step / 8] + 128 * (step % 8)
}

/// The full blocks, a last one included if it is packed; the plain rest; and the width.
pub fn split<T: Word>(
    mut bytes: &[u8],
    width: Option<usize>,
    count: usize,
) -> Result<(&[u8], &[u8], usize)> {
    let inline = width.is_none();
    let width = width.map_or_else(|| take_number(&mut bytes, size_of::<T>()), Ok)?;
    ensure!(width <= T::BITS, "{width} bits are packed out of {}", T::BITS);
    ensure!(!inline || count <= BLOCK, "a bit-packed block claims {count} values");
    let full = (count / BLOCK).saturating_mul(width * ROW_BYTES);
    let rest = count % BLOCK;
    if !inline && bytes.len().checked_sub(full) == Some(rest * size_of::<T>()) {
        return Ok((&bytes[..full], &bytes[full..], width));
    }
    let packed = full.saturating_add(if rest > 0 { width * ROW_BYTES } else { 0 });
    Ok((take_bytes(&mut bytes, packed)?, &[], width))
}

/// Fills `out`, which is aligned, with the `wanted` of the `count` values in `bytes`.
pub fn decode<T: Word>(
    bytes: &[u8],
    width: Option<usize>,
    count: usize,
    wanted: Range<usize>,
    out: &mut [u8],
) -> Result<()> {
    let (blocks, plain, width) = split::<T>(bytes, width, count)?;
    let (mut out, mut at): (&mut [T], _) = (cast_slice_mut(out), wanted.start);
    while at < wanted.end {
        let (index, first) = (at / BLOCK, at % BLOCK);
        let part;
        (part, out) = out.split_at_mut((BLOCK - first).min(wanted.end - at));
        at += part.len();
        if index == count / BLOCK && !plain.is_empty() {
            (first..).zip(part).for_each(|(position, value)| *value = T::at(plain, position));
        } else {
            unpack_part(&blocks[index * width * ROW_BYTES..][..width * ROW_BYTES], first, part);
        }
    }
    Ok(())
}

fn unpack_part<T: Word>(block: &[u8], first: usize, out: &mut [T]) {
    let rows = block.as_chunks().0;
    if rows.is_empty() {
        out.fill(T::zeroed());
    } else if let Ok(whole) = <&mut [T; BLOCK]>::try_from(&mut *out) {
        unpack(rows, whole);
    } else if out.len() <= MAX_PICKED_VALUES {
        (first..).zip(out).for_each(|(position, value)| *value = pick(rows, position));
    } else {
        let mut whole = [T::zeroed(); BLOCK];
        unpack(rows, &mut whole);
        out.copy_from_slice(&whole[first..][..out.len()]);
    }
}

/// What one lane holds at one step. Bits of the following row that are not its own are masked off,
/// so a value that straddles two rows needs no branch.
#[inline(always)]
fn extract<T: Word>(rows: &[[u8; ROW_BYTES]], step: usize) -> impl Fn(usize) -> T {
    let width = rows.len();
    let (row, shift) = (step * width / T::BITS, step * width % T::BITS);
    let (low, high) = (&rows[row], &rows[(row + 1).min(width - 1)]);
    let mask = T::ONES >> ((T::BITS - width) % T::BITS);
    #[inline(always)]
    move |lane| (T::at(low, lane) >> shift | T::at(high, lane) << 1 << (T::BITS - 1 - shift)) & mask
}

#[inline(never)]
fn unpack<T: Word>(rows: &[[u8; ROW_BYTES]], out: &mut [T; BLOCK]) {
    Isa::detect().run(
        #[inline(always)]
        |_| {
            for step in 0..T::BITS {
                let value = extract::<T>(rows, step);
                let mut row = [0_u64; ROW_BYTES / 8];
                // Going through a row of its own spares the loop any check for overlap.
                let lanes: &mut [T] = cast_slice_mut(&mut row);
                for (lane, slot) in lanes.iter_mut().enumerate() {
                    *slot = value(lane);
                }
                out[step_start(step)..][..T::LANES].copy_from_slice(lanes);
            }
        },
    );
}

#[inline]
fn pick<T: Word>(rows: &[[u8; ROW_BYTES]], position: usize) -> T {
    let lane = position % T::LANES;
    extract(rows, ORDER[(position % 128 - lane) / 16] * 8 + position / 128)(lane)
}

/// The bits that the widest of `values` takes.
pub fn width_of<T: Word>(values: &[T]) -> usize {
    bits_for(values.iter().fold(T::zeroed(), |all, &value| all | value).into())
}

/// Appends one block of `values`, which fit in `width` bits, padded with zeros.
pub fn pack<T: Word>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let mut whole = [T::zeroed(); BLOCK];
    let mut packed = [T::zeroed(); BLOCK];
    whole[..values.len()].copy_from_slice(values);
    for step in 0..T::BITS {
        let (row, shift) = (step * width / T::BITS, step * width % T::BITS);
        let lanes = &whole[step_start(step)..][..T::LANES];
        let low = packed[row * T::LANES..].iter_mut().zip(lanes);
        low.for_each(|(word, &value)| *word = *word | value << shift);
        if shift + width > T::BITS {
            let high = packed[(row + 1) * T::LANES..].iter_mut().zip(lanes);
            high.for_each(|(word, &value)| *word = value >> (T::BITS - shift));
        }
    }
    out.extend_from_slice(bytemuck::cast_slice(&packed[..width * T::LANES]));
}

/// Appends `values` for a width that is given out of line.
pub fn pack_all<T: Word>(values: &[T], width: usize, out: &mut Vec<u8>) {
    for block in values.chunks(BLOCK) {
        if block.len() < BLOCK && size_of_val(block) <= width * ROW_BYTES {
            out.extend_from_slice(bytemuck::cast_slice(block));
        } else {
            pack(block, width, out);
        }
    }
}
