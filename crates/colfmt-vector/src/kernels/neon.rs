//! The kernels for 64-bit Arm. From the plain ones, the compiler makes no fused multiply-add, no
//! table look-up and no comparison of whole registers.

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

pub use super::plain::squared_l2_of_codes;
use super::{
    BLOCK_ROWS, Estimates, LANES, Lanes, NARROW_MAX, NarrowTable, TableShape, for_each_block,
};

/// [`Lanes`] in registers.
type Quarters = [float32x4_t; 4];

#[inline(always)]
fn quarters(lanes: &Lanes) -> Quarters {
    cast(*lanes)
}

#[inline]
#[target_feature(enable = "neon")]
fn widen(code: &[u8; LANES]) -> Quarters {
    let bytes = cast(*code);
    let [low, high] = [vmovl_u8(vget_low_u8(bytes)), vmovl_high_u8(bytes)]
        .map(|half| [vmovl_u16(vget_low_u16(half)), vmovl_high_u16(half)]);
    [low[0], low[1], high[0], high[1]].map(|words| vcvtq_f32_u32(words))
}

/// Adds the products of `a` and `b`, or their squared differences, to `sums`.
#[inline]
#[target_feature(enable = "neon")]
fn add_terms<const DOT: bool>(a: Quarters, b: Quarters, sums: Quarters) -> Quarters {
    from_fn(|at| {
        let gap = vsubq_f32(a[at], b[at]);
        if DOT { vfmaq_f32(sums[at], a[at], b[at]) } else { vfmaq_f32(sums[at], gap, gap) }
    })
}

#[inline]
#[target_feature(enable = "neon")]
fn sum<const DOT: bool, T>(a: &[f32], b: &[T], load: impl Fn(&[T; LANES]) -> Quarters) -> f32
where
    T: Copy + Into<f32>,
{
    let ((a, a_last), (b, b_last)) = (a.as_chunks(), b.as_chunks());
    let mut sums = [vdupq_n_f32(0.0); 4];
    for (a, b) in a.iter().zip(b) {
        sums = add_terms::<DOT>(quarters(a), load(b), sums);
    }
    let total = vaddvq_f32(vaddq_f32(vaddq_f32(sums[0], sums[1]), vaddq_f32(sums[2], sums[3])));
    let term = |(&a, &b): (&f32, &T)| if DOT { a * b.into() } else { (a - b.into()).powi(2) };
    a_last.iter().zip(b_last).map(term).fold(total, |sum, term| sum + term)
}

#[target_feature(enable = "neon")]
pub fn squared_l2(a: &[f32], b: &[f32]) -> f32 {
    sum::<false, _>(a, b, quarters)
}

#[target_feature(enable = "neon")]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum::<true, _>(a, b, quarters)
}

#[target_feature(enable = "neon")]
pub fn squared_l2_to_code(a: &[f32], code: &[u8]) -> f32 {
    sum::<false, _>(a, code, |code| widen(code))
}

#[target_feature(enable = "neon")]
pub fn dot_with_code(a: &[f32], code: &[u8]) -> f32 {
    sum::<true, _>(a, code, |code| widen(code))
}

/// Four rows by sixteen lanes take half of the registers.
const TILE_ROWS: usize = 4;

/// The scores of the first four of `count` rows. If there are fewer, it repeats the last.
#[inline]
#[target_feature(enable = "neon")]
fn score_tile(panel: &[Lanes], rows: &[f32], stride: usize, count: usize) -> [Quarters; TILE_ROWS] {
    let weights = &panel[1..];
    let row = |at: usize| &rows[at.min(count - 1) * stride..][..weights.len()];
    let rows = [row(0), row(1), row(2), row(3)];
    let [mut a, mut b, mut c, mut d] = [quarters(&panel[0]); TILE_ROWS];
    for (component, weights) in (0..weights.len()).zip(weights) {
        let add = |row: usize, sums| {
            add_terms::<true>(quarters(weights), [vdupq_n_f32(rows[row][component]); 4], sums)
        };
        [a, b, c, d] = [add(0, a), add(1, b), add(2, c), add(3, d)];
    }
    [a, b, c, d]
}

#[target_feature(enable = "neon")]
pub fn score_rows(panel: &[Lanes], rows: &[f32], out: &mut [Lanes]) {
    let width = panel.len() - 1;
    for (rows, out) in rows.chunks(TILE_ROWS * width).zip(out.chunks_mut(TILE_ROWS)) {
        let tile = score_tile(panel, rows, width, out.len());
        out.iter_mut().zip(tile).for_each(|(out, scores)| *out = cast(scores));
    }
}

/// The least of the numbers. It is NaN only if all are.
#[inline]
#[target_feature(enable = "neon")]
fn minimum([a, b, c, d]: Quarters) -> f32 {
    vminnmvq_f32(vminnmq_f32(vminnmq_f32(a, b), vminnmq_f32(c, d)))
}

/// A bit for each of the numbers, which is set if that is no greater than `bound`.
#[inline]
#[target_feature(enable = "neon")]
fn lanes_at_most(numbers: Quarters, bound: f32) -> u32 {
    let bits: [uint32x4_t; 4] = cast(from_fn::<u32, LANES, _>(|lane| 1 << lane));
    let [a, b, c, d] =
        from_fn(|at| vandq_u32(vcleq_f32(numbers[at], vdupq_n_f32(bound)), bits[at]));
    vaddvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d)))
}

#[target_feature(enable = "neon")]
pub fn argmin_lanes(panels: &[Lanes], width: usize, rows: &[f32], stride: usize, out: &mut [u32]) {
    for (rows, out) in rows.chunks(TILE_ROWS * stride).zip(out.chunks_mut(TILE_ROWS)) {
        let mut best = [(f32::INFINITY, 0); TILE_ROWS];
        for (panel, first) in panels.chunks_exact(width + 1).zip((0..).step_by(LANES)) {
            for (best, scores) in best.iter_mut().zip(score_tile(panel, rows, stride, out.len())) {
                let least = minimum(scores);
                if least < best.0 {
                    *best = (least, first + lanes_at_most(scores, least).trailing_zeros());
                }
            }
        }
        out.iter_mut().zip(best).for_each(|(out, (_, lane))| *out = lane);
    }
}

#[target_feature(enable = "neon")]
pub fn fill_table(panels: &[Lanes], shape: TableShape, query: &[f32], out: &mut [Lanes]) {
    let add = |sums, (centroids, &value): (&Lanes, &f32)| match shape.is_dot {
        true => add_terms::<true>([vdupq_n_f32(-value); 4], quarters(centroids), sums),
        false => add_terms::<false>([vdupq_n_f32(value); 4], quarters(centroids), sums),
    };
    let mut lines = panels.chunks_exact(shape.width).zip(out);
    for sub_vector in query.chunks_exact(shape.width) {
        for (panel, out) in lines.by_ref().take(shape.repeats) {
            *out = cast(panel.iter().zip(sub_vector).fold([vdupq_n_f32(0.0); 4], add));
        }
    }
}

#[target_feature(enable = "neon")]
pub fn narrow_table(table: &mut [Lanes], out: &mut [[u8; LANES]]) -> (f32, f32) {
    let mut base = 0.0;
    let mut spans = vdupq_n_f32(0.0);
    for line in &mut *table {
        let least = minimum(quarters(line));
        let lowered @ [a, b, c, d] = quarters(line).map(|it| vsubq_f32(it, vdupq_n_f32(least)));
        *line = cast(lowered);
        base += least;
        spans = vmaxnmq_f32(spans, vmaxnmq_f32(vmaxnmq_f32(a, b), vmaxnmq_f32(c, d)));
    }
    let step = (vmaxnmvq_f32(spans) / NARROW_MAX).max(f32::MIN_POSITIVE);
    let round = |entries| vqmovn_u32(vcvtnq_u32_f32(vmulq_n_f32(entries, step.recip())));
    for (line, out) in table.iter().zip(out) {
        let [a, b, c, d] = quarters(line).map(round);
        *out = cast(vqmovn_high_u16(vqmovn_u16(vcombine_u16(a, b)), vcombine_u16(c, d)));
    }
    (base, step)
}

#[target_feature(enable = "neon")]
pub fn sum_nibbles(
    blocks: &[[u8; BLOCK_ROWS]],
    tables: &[&NarrowTable],
    offsets: &[Estimates],
    out: &mut [Estimates],
) {
    for_each_block(blocks, tables, offsets, out, |block, table| {
        let mut sums = [0; BLOCK_ROWS];
        // So many bytes add up within sixteen bits.
        for (block, table) in block.chunks(256).zip(table.lines.as_chunks().0.chunks(256)) {
            let mut shorts = [[vdupq_n_u16(0); 2]; 2];
            for (&codes, &[low, high]) in block.iter().zip(table) {
                for ([front, back], codes) in
                    shorts.iter_mut().zip(cast::<_, [uint8x16_t; 2]>(codes))
                {
                    let entries = vaddq_u8(
                        vqtbl1q_u8(cast(low), vandq_u8(codes, vdupq_n_u8(15))),
                        vqtbl1q_u8(cast(high), vshrq_n_u8::<4>(codes)),
                    );
                    *front = vaddw_u8(*front, vget_low_u8(entries));
                    *back = vaddw_high_u8(*back, entries);
                }
            }
            let shorts: [u16; BLOCK_ROWS] = cast(shorts);
            sums.iter_mut().zip(shorts).for_each(|(sum, short)| *sum += u32::from(short));
        }
        sums
    });
}

#[target_feature(enable = "neon")]
pub fn at_most(estimates: &[f32; BLOCK_ROWS], bound: f32) -> u32 {
    let [front, back] = cast(*estimates);
    lanes_at_most(front, bound) | lanes_at_most(back, bound) << LANES
}

#[inline]
pub fn prefetch(bytes: &[u8]) {
    for byte in bytes.iter().step_by(64).chain(bytes.last()) {
        // SAFETY: a prefetch changes nothing.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) byte, options(nostack, readonly, preserves_flags));
        }
    }
}
