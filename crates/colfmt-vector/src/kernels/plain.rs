//! The kernels for any processor, in shapes that the compiler can vectorize.

use std::array::from_fn;

use super::{
    BLOCK_ROWS, Estimates, LANES, Lanes, NARROW_MAX, NarrowTable, TableShape, for_each_block,
};

#[inline(always)]
fn sum<T: Copy + Into<f32>>(a: &[f32], b: &[T], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        (0..LANES).for_each(|lane| sums[lane] += term(a[lane], b[lane].into()));
    }
    a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b.into())).chain(sums).sum()
}

pub fn squared_l2(a: &[f32], b: &[f32]) -> f32 {
    sum(a, b, |a, b| (a - b) * (a - b))
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum(a, b, |a, b| a * b)
}

pub fn squared_l2_to_code(a: &[f32], code: &[u8]) -> f32 {
    sum(a, code, |a, b| (a - b) * (a - b))
}

pub fn dot_with_code(a: &[f32], code: &[u8]) -> f32 {
    sum(a, code, |a, b| a * b)
}

pub fn squared_l2_of_codes(a: &[u8], b: &[u8]) -> f32 {
    let square = |(&a, &b): (&u8, &u8)| u32::from(a.abs_diff(b)).pow(2);
    let pieces = a.chunks(1 << 16).zip(b.chunks(1 << 16));
    pieces.map(|(a, b)| a.iter().zip(b).map(square).sum::<u32>() as f32).sum()
}

#[inline(always)]
fn score(panel: &[Lanes], row: &[f32]) -> Lanes {
    let mut scores = panel[0];
    for (weights, value) in panel[1..].iter().zip(row) {
        (0..LANES).for_each(|lane| scores[lane] += weights[lane] * value);
    }
    scores
}

pub fn score_rows(panel: &[Lanes], rows: &[f32], out: &mut [Lanes]) {
    rows.chunks(panel.len() - 1).zip(out).for_each(|(row, out)| *out = score(panel, row));
}

pub fn argmin_lanes(panels: &[Lanes], width: usize, rows: &[f32], stride: usize, out: &mut [u32]) {
    for (row, out) in rows.chunks(stride).zip(out) {
        let mut minimum = (f32::INFINITY, 0);
        for (panel, first) in panels.chunks_exact(width + 1).zip((0..).step_by(LANES)) {
            let lanes = score(panel, row).into_iter().zip(first..);
            minimum = lanes
                .fold(minimum, |minimum, lane| if lane.0 < minimum.0 { lane } else { minimum });
        }
        *out = minimum.1;
    }
}

pub fn fill_table(panels: &[Lanes], shape: TableShape, query: &[f32], out: &mut [Lanes]) {
    let term = |a: f32, b: f32| if shape.is_dot { -a * b } else { (a - b) * (a - b) };
    for (index, (panel, out)) in panels.chunks_exact(shape.width).zip(out).enumerate() {
        let components = panel.iter().zip(&query[index / shape.repeats * shape.width..]);
        *out = components.fold([0.0; LANES], |sums, (centroids, &value)| {
            from_fn(|lane| sums[lane] + term(value, centroids[lane]))
        });
    }
}

pub fn narrow_table(table: &mut [Lanes], out: &mut [[u8; LANES]]) -> (f32, f32) {
    let minimum = |line: &Lanes| line.iter().copied().fold(f32::INFINITY, f32::min);
    let maximum = |line: &Lanes| line.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let span = table.iter().map(|line| maximum(line) - minimum(line)).fold(0.0, f32::max);
    let mut base = 0.0;
    let step = (span / NARROW_MAX).max(f32::MIN_POSITIVE);
    for (line, out) in table.iter().zip(out) {
        let minimum = minimum(line);
        base += minimum;
        *out = line.map(|entry| ((entry - minimum) / step + 0.5) as u8);
    }
    (base, step)
}

pub fn sum_nibbles(
    blocks: &[[u8; BLOCK_ROWS]],
    tables: &[&NarrowTable],
    offsets: &[Estimates],
    out: &mut [Estimates],
) {
    for_each_block(blocks, tables, offsets, out, |block, table| {
        let mut sums = [0; BLOCK_ROWS];
        for (codes, [low, high]) in block.iter().zip(table.lines.as_chunks().0) {
            for (sum, code) in sums.iter_mut().zip(codes.map(usize::from)) {
                *sum += u32::from(low[code & 15]) + u32::from(high[code >> 4]);
            }
        }
        sums
    });
}

pub fn at_most(estimates: &[f32; BLOCK_ROWS], bound: f32) -> u32 {
    estimates.iter().rfold(0, |bits, &estimate| bits << 1 | u32::from(estimate <= bound))
}

pub fn prefetch(_: &[u8]) {}
