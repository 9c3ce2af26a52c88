//! The kernels for AVX2 with FMA. Memory is only reached through arrays of a register's size.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{
    BLOCK_ROWS, Estimates, LANES, Lanes, NARROW_MAX, NarrowTable, TABLES_AT_ONCE, TableShape,
};

#[inline(always)]
fn floats(values: &[f32; 8]) -> __m256 {
    cast(*values)
}

#[inline(always)]
fn halves(lanes: &Lanes) -> [__m256; 2] {
    cast(*lanes)
}

#[inline(always)]
fn joined(halves: [__m256; 2]) -> Lanes {
    cast(halves)
}

#[inline(always)]
fn bytes(values: &[u8; 32]) -> __m256i {
    cast(*values)
}

#[inline(always)]
fn half_bytes(values: &[u8; 16]) -> __m128i {
    cast(*values)
}

#[inline(always)]
fn words(register: __m256i) -> [u32; 8] {
    cast(register)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn widen(code: &[u8; 8]) -> __m256 {
    _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(*code))))
}

/// Combines the eight numbers, and puts the outcome in each place.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn reduce(values: __m256, combine: impl Fn(__m256, __m256) -> __m256) -> __m256 {
    let values = combine(values, _mm256_permute2f128_ps::<1>(values, values));
    let values = combine(values, _mm256_permute_ps::<0b01_00_11_10>(values));
    combine(values, _mm256_permute_ps::<0b10_11_00_01>(values))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn total(values: __m256) -> f32 {
    _mm256_cvtss_f32(reduce(values, |a, b| _mm256_add_ps(a, b)))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn minimum(values: __m256) -> __m256 {
    reduce(values, |a, b| _mm256_min_ps(a, b))
}

/// Adds the product of `a` and `b`, or their squared difference, to `sum`.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn add_term<const DOT: bool>(a: __m256, b: __m256, sum: __m256) -> __m256 {
    let difference = _mm256_sub_ps(a, b);
    if DOT { _mm256_fmadd_ps(a, b, sum) } else { _mm256_fmadd_ps(difference, difference, sum) }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn sum<const DOT: bool, T>(a: &[f32], b: &[T], load: impl Fn(&[T; 8]) -> __m256) -> f32
where
    T: Copy + Into<f32>,
{
    let ((a, a_last), (b, b_last)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    // Four sums, so that no addition waits for the one before.
    let mut sums = [_mm256_setzero_ps(); 4];
    for (a, b) in a.iter().zip(b) {
        for at in 0..4 {
            sums[at] = add_term::<DOT>(floats(&a[at]), load(&b[at]), sums[at]);
        }
    }
    let mut sum = _mm256_add_ps(_mm256_add_ps(sums[0], sums[1]), _mm256_add_ps(sums[2], sums[3]));
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum = add_term::<DOT>(floats(a), load(b), sum);
    }
    let term = |(&a, &b): (&f32, &T)| if DOT { a * b.into() } else { (a - b.into()).powi(2) };
    a_last.iter().zip(b_last).map(term).fold(total(sum), |sum, term| sum + term)
}

#[target_feature(enable = "avx2,fma")]
pub fn squared_l2(a: &[f32], b: &[f32]) -> f32 {
    sum::<false, _>(a, b, floats)
}

#[target_feature(enable = "avx2,fma")]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum::<true, _>(a, b, floats)
}

#[target_feature(enable = "avx2,fma")]
pub fn squared_l2_to_code(a: &[f32], code: &[u8]) -> f32 {
    sum::<false, _>(a, code, |code| widen(code))
}

#[target_feature(enable = "avx2,fma")]
pub fn dot_with_code(a: &[f32], code: &[u8]) -> f32 {
    sum::<true, _>(a, code, |code| widen(code))
}

#[target_feature(enable = "avx2,fma")]
pub fn squared_l2_of_codes(a: &[u8], b: &[u8]) -> f32 {
    // Longer codes could overflow the sums.
    if a.len() > 1 << 18 {
        return super::plain::squared_l2_of_codes(a, b);
    }
    let ((a, a_last), (b, b_last)) = (a.as_chunks(), b.as_chunks());
    let mut sums = _mm256_setzero_si256();
    for (a, b) in a.iter().zip(b) {
        let (a, b) = (bytes(a), bytes(b));
        let gaps = _mm256_or_si256(_mm256_subs_epu8(a, b), _mm256_subs_epu8(b, a));
        let even = _mm256_and_si256(gaps, _mm256_set1_epi16(0xff));
        let odd = _mm256_srli_epi16::<8>(gaps);
        let squares = _mm256_add_epi32(_mm256_madd_epi16(even, even), _mm256_madd_epi16(odd, odd));
        sums = _mm256_add_epi32(sums, squares);
    }
    let last = a_last.iter().zip(b_last).map(|(&a, &b)| u32::from(a.abs_diff(b)).pow(2));
    total(_mm256_cvtepi32_ps(sums)) + last.sum::<u32>() as f32
}

/// Six rows by sixteen lanes take twelve of the sixteen registers.
const TILE_ROWS: usize = 6;
/// A panel stays in L1 while this many tiles pass it.
const TILES: usize = 16;

#[target_feature(enable = "avx2,fma")]
pub fn argmin_lanes(panels: &[Lanes], width: usize, rows: &[f32], stride: usize, out: &mut [u32]) {
    let band = TILES * TILE_ROWS;
    for (rows, out) in rows.chunks(band * stride).zip(out.chunks_mut(band)) {
        // For each row and place in a register: the least score, and the lane that had it.
        let mut best = [[(_mm256_set1_ps(f32::INFINITY), _mm256_setzero_ps()); TILE_ROWS]; TILES];
        let mut lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        for panel in panels.chunks_exact(width + 1) {
            let numbers = [lanes, _mm256_add_epi32(lanes, _mm256_set1_epi32(8))];
            for (first, best) in (0..out.len()).step_by(TILE_ROWS).zip(&mut best) {
                let tile = score_tile(panel, &rows[first * stride..], stride, out.len() - first);
                for ((score, lane), scores) in best.iter_mut().zip(tile) {
                    for (scores, numbers) in scores.into_iter().zip(numbers) {
                        let is_less = _mm256_cmp_ps::<_CMP_LT_OQ>(scores, *score);
                        *lane = _mm256_blendv_ps(*lane, _mm256_castsi256_ps(numbers), is_less);
                        *score = _mm256_min_ps(scores, *score);
                    }
                }
            }
            lanes = _mm256_add_epi32(lanes, _mm256_set1_epi32(LANES as i32));
        }
        for (out, &(scores, lanes)) in out.iter_mut().zip(best.as_flattened()) {
            let places = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_EQ_OQ>(scores, minimum(scores)));
            *out = words(_mm256_castps_si256(lanes))[places.trailing_zeros() as usize % 8];
        }
    }
}

#[target_feature(enable = "avx2,fma")]
pub fn score_rows(panel: &[Lanes], rows: &[f32], out: &mut [Lanes]) {
    let width = panel.len() - 1;
    for (rows, out) in rows.chunks(TILE_ROWS * width).zip(out.chunks_mut(TILE_ROWS)) {
        let tile = score_tile(panel, rows, width, out.len());
        out.iter_mut().zip(tile).for_each(|(out, scores)| *out = joined(scores));
    }
}

/// The scores of the first six of `count` rows. If there are fewer, it repeats the last.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn score_tile(
    panel: &[Lanes],
    rows: &[f32],
    stride: usize,
    count: usize,
) -> [[__m256; 2]; TILE_ROWS] {
    let weights = &panel[1..];
    let row = |at: usize| &rows[at.min(count - 1) * stride..][..weights.len()];
    // Named sums stay in registers, where those of an array would be stored at every step.
    let [mut a, mut b, mut c, mut d, mut e, mut f] = [halves(&panel[0]); TILE_ROWS];
    let rows = [row(0), row(1), row(2), row(3), row(4), row(5)];
    for (component, weights) in (0..weights.len()).zip(weights) {
        let [low, high] = halves(weights);
        let add = |row: usize, sums: [__m256; 2]| {
            let value = _mm256_set1_ps(rows[row][component]);
            [_mm256_fmadd_ps(value, low, sums[0]), _mm256_fmadd_ps(value, high, sums[1])]
        };
        (a, b, c, d, e, f) = (add(0, a), add(1, b), add(2, c), add(3, d), add(4, e), add(5, f));
    }
    [a, b, c, d, e, f]
}

#[target_feature(enable = "avx2,fma")]
pub fn fill_table(panels: &[Lanes], shape: TableShape, query: &[f32], out: &mut [Lanes]) {
    match shape {
        // What colfmt builds for most vectors. With constants, its loops are unrolled.
        TableShape { width: 2, repeats: 1, is_dot: false } => {
            fill_lines(panels, TableShape { width: 2, repeats: 1, is_dot: false }, query, out);
        }
        _ => fill_lines(panels, shape, query, out),
    }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn fill_lines(panels: &[Lanes], shape: TableShape, query: &[f32], out: &mut [Lanes]) {
    let mut lines = panels.chunks_exact(shape.width).zip(out);
    for sub_vector in query.chunks_exact(shape.width) {
        for (panel, out) in lines.by_ref().take(shape.repeats) {
            let mut sums = [_mm256_setzero_ps(); 2];
            for (centroids, &value) in panel.iter().zip(sub_vector) {
                for (sum, centroids) in sums.iter_mut().zip(halves(centroids)) {
                    *sum = match shape.is_dot {
                        true => add_term::<true>(_mm256_set1_ps(-value), centroids, *sum),
                        false => add_term::<false>(_mm256_set1_ps(value), centroids, *sum),
                    };
                }
            }
            *out = joined(sums);
        }
    }
}

#[target_feature(enable = "avx2,fma")]
pub fn narrow_table(table: &mut [Lanes], out: &mut [[u8; LANES]]) -> (f32, f32) {
    let mut base = _mm256_setzero_ps();
    let mut span = _mm256_setzero_ps();
    for line in &mut *table {
        let [low, high] = halves(line);
        let minimum = minimum(_mm256_min_ps(low, high));
        let lowered = [_mm256_sub_ps(low, minimum), _mm256_sub_ps(high, minimum)];
        *line = joined(lowered);
        base = _mm256_add_ps(base, minimum);
        span = _mm256_max_ps(span, _mm256_max_ps(lowered[0], lowered[1]));
    }
    let span = _mm256_cvtss_f32(reduce(span, |a, b| _mm256_max_ps(a, b)));
    let step = (span / NARROW_MAX).max(f32::MIN_POSITIVE);
    let round = |entries| _mm256_cvtps_epi32(_mm256_mul_ps(entries, _mm256_set1_ps(step.recip())));
    let (pairs, last) = table.as_chunks::<2>();
    let (out_pairs, out_last) = out.as_chunks_mut::<2>();
    for (lines, out) in pairs.iter().zip(out_pairs) {
        let [a, b, c, d]: [__m256; 4] = cast(*lines);
        let shorts =
            [_mm256_packs_epi32(round(a), round(b)), _mm256_packs_epi32(round(c), round(d))];
        let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        *out = cast(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(shorts[0], shorts[1]), order));
    }
    for (line, out) in last.iter().zip(out_last) {
        let [low, high] = halves(line);
        let shorts = _mm256_packs_epi32(round(low), round(high));
        let shorts = _mm256_permute4x64_epi64::<0b11_01_10_00>(shorts);
        let packed =
            _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256::<1>(shorts));
        *out = cast(packed);
    }
    (_mm256_cvtss_f32(base), step)
}

#[target_feature(enable = "avx2,fma")]
pub fn sum_nibbles(
    blocks: &[[u8; BLOCK_ROWS]],
    tables: &[&NarrowTable],
    offsets: &[Estimates],
    out: &mut [Estimates],
) {
    let outs = out.chunks_mut(TABLES_AT_ONCE * offsets.len());
    for (tables, out) in tables.chunks(TABLES_AT_ONCE).zip(outs) {
        match *tables {
            [a] => sum_with(blocks, [a], offsets, out),
            [a, b] => sum_with(blocks, [a, b], offsets, out),
            [a, b, c] => sum_with(blocks, [a, b, c], offsets, out),
            [a, b, c, d] => sum_with(blocks, [a, b, c, d], offsets, out),
            _ => unreachable!("a chunk has one to four tables"),
        }
    }
}

/// [`sum_nibbles`] for so few tables that their sums stay in registers.
#[target_feature(enable = "avx2,fma")]
fn sum_with<const N: usize>(
    blocks: &[[u8; BLOCK_ROWS]],
    tables: [&NarrowTable; N],
    offsets: &[Estimates],
    out: &mut [Estimates],
) {
    /// So many bytes add up within sixteen bits.
    const RUN: usize = 256;
    let look_up =
        |line, codes| _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(half_bytes(line)), codes);
    let (zero, nibble) = (_mm256_setzero_si256(), _mm256_set1_epi8(15));
    let blocks = blocks.chunks_exact(blocks.len() / offsets.len());
    for (number, (block, own_offsets)) in blocks.zip(offsets).enumerate() {
        let mut sums = [[zero; 4]; N];
        for (run, start) in block.chunks(RUN).zip((0..).step_by(RUN)) {
            let mut lines = [&[][..]; N];
            for at in 0..N {
                lines[at] = &tables[at].lines.as_chunks::<2>().0[start..][..run.len()];
            }
            let (mut both, mut odd) = ([zero; N], [zero; N]);
            for (byte, codes) in (0..run.len()).zip(run) {
                let low = _mm256_and_si256(bytes(codes), nibble);
                let high = _mm256_and_si256(_mm256_srli_epi16::<4>(bytes(codes)), nibble);
                for at in 0..N {
                    let [of_low, of_high] = &lines[at][byte];
                    let entries = _mm256_add_epi8(look_up(of_low, low), look_up(of_high, high));
                    both[at] = _mm256_add_epi16(both[at], entries);
                    odd[at] = _mm256_add_epi16(odd[at], _mm256_srli_epi16::<8>(entries));
                }
            }
            for at in 0..N {
                add_shorts(&mut sums[at], both[at], odd[at]);
            }
        }
        for (at, (table, sums)) in tables.iter().zip(sums).enumerate() {
            let (base, step) = (_mm256_set1_ps(table.base), _mm256_set1_ps(table.step));
            let mut distances: [__m256; 4] = cast(*own_offsets);
            for (distances, sums) in distances.iter_mut().zip(sums) {
                let scaled = _mm256_mul_ps(step, _mm256_cvtepi32_ps(sums));
                *distances = _mm256_add_ps(*distances, _mm256_add_ps(base, scaled));
            }
            out[at * offsets.len() + number] = cast(distances);
        }
    }
}

/// Adds to each row's sum. `odd` has the odd rows, and `both` the even ones plus 256 times those.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn add_shorts(sums: &mut [__m256i; 4], both: __m256i, odd: __m256i) {
    let even = _mm256_sub_epi16(both, _mm256_slli_epi16::<8>(odd));
    // These have the rows from 0 and 16 on, and those from 8 and 24 on.
    let [first, second]: [[__m128i; 2]; 2] =
        cast([_mm256_unpacklo_epi16(even, odd), _mm256_unpackhi_epi16(even, odd)]);
    for (sums, rows) in sums.iter_mut().zip([first[0], second[0], first[1], second[1]]) {
        *sums = _mm256_add_epi32(*sums, _mm256_cvtepu16_epi32(rows));
    }
}

#[target_feature(enable = "avx2,fma")]
pub fn at_most(estimates: &[f32; BLOCK_ROWS], bound: f32) -> u32 {
    let mut bits = 0;
    for eight in estimates.as_chunks().0.iter().rev() {
        let are_within = _mm256_cmp_ps::<_CMP_LE_OQ>(floats(eight), _mm256_set1_ps(bound));
        bits = bits << 8 | _mm256_movemask_ps(are_within).cast_unsigned();
    }
    bits
}

#[inline]
#[target_feature(enable = "avx2,fma")]
pub fn prefetch(bytes: &[u8]) {
    for byte in bytes.iter().step_by(64).chain(bytes.last()) {
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast());
    }
}
