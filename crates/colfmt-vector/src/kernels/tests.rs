//! Both forms of each kernel, against the definition in `f64`.

use std::array::from_fn;

use colfmt_common::random::Random;

use super::*;
use crate::tests::uniform;

fn assert_close(found: f32, expected: f64, scale: f64) {
    assert!((f64::from(found) - expected).abs() <= scale * 1e-5, "{found} is not {expected}");
}

fn lanes(random: &mut Random, count: usize) -> Vec<Lanes> {
    uniform(random, count * LANES).as_chunks().0.to_vec()
}

fn widened<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

fn true_l2(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

fn true_dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn distances_are_right_at_every_length() {
    let random = &mut Random::new(1);
    for length in (0..80).chain([256, 1000]) {
        let (a, b) = (uniform(random, length), uniform(random, length));
        let [c, d] = from_fn(|_| (0..length).map(|_| random.below(256) as u8).collect::<Vec<_>>());
        let (wide_a, wide_b, wide_c, wide_d) = (widened(&a), widened(&b), widened(&c), widened(&d));
        let cases = [
            ([squared_l2(&a, &b), plain::squared_l2(&a, &b)], true_l2(&wide_a, &wide_b), 1.0),
            ([dot(&a, &b), plain::dot(&a, &b)], true_dot(&wide_a, &wide_b), 1.0),
            (
                [squared_l2_to_code(&a, &c), plain::squared_l2_to_code(&a, &c)],
                true_l2(&wide_a, &wide_c),
                1e4,
            ),
            (
                [dot_with_code(&a, &c), plain::dot_with_code(&a, &c)],
                true_dot(&wide_a, &wide_c),
                1e2,
            ),
            (
                [squared_l2_of_codes(&c, &d), plain::squared_l2_of_codes(&c, &d)],
                true_l2(&wide_c, &wide_d),
                1e3,
            ),
        ];
        for (forms, expected, scale) in cases {
            forms
                .into_iter()
                .for_each(|found| assert_close(found, expected, scale * length as f64));
        }
    }
}

#[test]
fn the_longest_codes_do_not_overflow() {
    for length in [1 << 18, 1 << 19] {
        let expected = 255.0 * 255.0 * length as f64;
        assert_close(squared_l2_of_codes(&vec![0; length], &vec![255; length]), expected, expected);
    }
}

#[test]
fn the_least_lane_is_found_for_every_row() {
    let random = &mut Random::new(2);
    for (panel_count, width, stride, count) in [(1, 1, 1, 1), (1, 2, 8, 97), (3, 19, 19, 200)] {
        let panels = lanes(random, panel_count * (width + 1));
        let rows = uniform(random, (count - 1) * stride + width);
        for kernel in [argmin_lanes, plain::argmin_lanes] {
            let mut found = vec![u32::MAX; count];
            kernel(&panels, width, &rows, stride, &mut found);
            for (row, found) in rows.chunks(stride).zip(found) {
                let score = |lane: usize| -> f64 {
                    let panel = &panels[lane / LANES * (width + 1)..][..=width];
                    let terms = panel.iter().zip([1.0].iter().chain(row));
                    terms.map(|(line, value)| f64::from(line[lane % LANES] * value)).sum()
                };
                let minimum = (0..panel_count * LANES).map(score).fold(f64::INFINITY, f64::min);
                assert_close(score(found as usize) as f32, minimum, 10.0);
            }
        }
    }
}

#[test]
fn a_lane_that_is_not_a_number_is_never_the_least() {
    let mut biases = [1.0; LANES];
    (biases[2], biases[11]) = (f32::NAN, 0.5);
    let panels = [[2.0; LANES], [0.0; LANES], biases, [0.0; LANES]];
    for kernel in [argmin_lanes, plain::argmin_lanes] {
        let mut found = [u32::MAX; 2];
        kernel(&panels, 1, &[3.0, f32::NAN], 1, &mut found);
        assert_eq!(found, [LANES as u32 + 11, 0]);
    }
}

#[test]
fn rows_are_scored_in_every_lane() {
    let random = &mut Random::new(6);
    let (panel, rows) = (lanes(random, 1 + 5), uniform(random, 13 * 5));
    for kernel in [score_rows, plain::score_rows] {
        let mut scores = [[f32::NAN; LANES]; 13];
        kernel(&panel, &rows, &mut scores);
        for (entry, &found) in scores.as_flattened().iter().enumerate() {
            let lane: Vec<f64> = panel.iter().map(|line| line[entry % LANES].into()).collect();
            let row = widened(&rows[entry / LANES * 5..][..5]);
            assert_close(found, lane[0] + true_dot(&lane[1..], &row), 10.0);
        }
    }
}

#[test]
fn a_table_has_the_distance_to_each_centroid() {
    let random = &mut Random::new(3);
    for (width, repeats, is_dot) in [(1, 1, false), (2, 1, true), (5, 16, false), (3, 16, true)] {
        let (panels, query) = (lanes(random, 3 * repeats * width), uniform(random, 3 * width));
        for kernel in [fill_table, plain::fill_table] {
            let mut table = vec![[f32::NAN; LANES]; 3 * repeats];
            kernel(&panels, TableShape { width, repeats, is_dot }, &query, &mut table);
            for (entry, &found) in table.as_flattened().iter().enumerate() {
                let panel = &panels[entry / LANES * width..][..width];
                let centroid: Vec<f64> = panel.iter().map(|at| at[entry % LANES].into()).collect();
                let sub_vector = widened(&query[entry / LANES / repeats * width..][..width]);
                let expected = if is_dot {
                    -true_dot(&sub_vector, &centroid)
                } else {
                    true_l2(&sub_vector, &centroid)
                };
                assert_close(found, expected, 10.0);
            }
        }
    }
}

#[test]
fn a_narrowed_table_is_within_half_a_step() {
    let table = lanes(&mut Random::new(4), 9);
    let minimum = |line: &Lanes| line.iter().copied().fold(f32::INFINITY, f32::min);
    for kernel in [narrow_table, plain::narrow_table] {
        let mut narrow = vec![[0; LANES]; table.len()];
        let (base, step) = kernel(&mut table.clone(), &mut narrow);
        assert_close(base, table.iter().map(|line| f64::from(minimum(line))).sum(), 10.0);
        assert_eq!(narrow.as_flattened().iter().max(), Some(&127));
        for (line, narrow) in table.iter().zip(narrow) {
            for (entry, narrow) in line.iter().zip(narrow) {
                assert!((minimum(line) + step * f32::from(narrow) - entry).abs() < step * 0.501);
            }
        }
    }
}

#[test]
fn nibbles_add_up_past_sixteen_bits() {
    let random = &mut Random::new(5);
    for (length, lowest, count) in [(1, 0, 1), (7, 0, 2), (256, 127, 3), (700, 100, 5)] {
        let blocks: Vec<_> =
            (0..2 * length).map(|_| from_fn(|_| random.below(256) as u8)).collect();
        let table = |number| {
            let line = |_| from_fn(|_| (lowest + random.below(128 - lowest)) as u8);
            NarrowTable {
                lines: (0..2 * length).map(line).collect(),
                base: number as f32,
                step: 0.3,
            }
        };
        let tables: Vec<_> = (0..count).map(table).collect();
        let offsets = [7.0, -3.0].map(|divisor| from_fn(|row| row as f32 / divisor));
        let [ours, plain] = [sum_nibbles, plain::sum_nibbles].map(|kernel| {
            let mut out = vec![[0.0; BLOCK_ROWS]; 2 * count];
            kernel(&blocks, &Vec::from_iter(&tables), &offsets, &mut out);
            out
        });
        assert_eq!(ours, plain);
    }
    let lines = vec![from_fn(|code| code as u8), from_fn(|code| 2 * code as u8)];
    let table = NarrowTable { lines, base: 100.0, step: 0.5 };
    let mut out = [[0.0; BLOCK_ROWS]];
    sum_nibbles(&[[0x53; BLOCK_ROWS]], &[&table], &[[1.0; BLOCK_ROWS]], &mut out);
    assert_eq!(out, [[107.5; BLOCK_ROWS]]);
}

#[test]
fn estimates_within_a_bound_are_marked() {
    let mut estimates: [f32; BLOCK_ROWS] = std::array::from_fn(|row| (row % 3) as f32);
    estimates[1] = f32::NAN;
    for kernel in [at_most, plain::at_most] {
        assert_eq!(kernel(&estimates, 1.0), 0b11011011_01101101_10110110_11011001);
    }
    for estimates in uniform(&mut Random::new(7), 50 * BLOCK_ROWS).as_chunks().0 {
        assert_eq!(at_most(estimates, estimates[9]), plain::at_most(estimates, estimates[9]));
    }
}
