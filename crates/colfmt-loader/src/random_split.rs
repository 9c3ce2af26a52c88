//! Sets of row numbers, as for training and validation.

use colfmt_common::random::Random;
use colfmt_common::{Error, Result};

use super::permutation::Permutation;

/// No epoch has this number, so a split has nothing in common with a loader's order.
const BRANCH: u64 = u64::MAX;
const MAX_ROUNDING: f64 = 1e-6;

/// Divides the numbers of so many `rows` at random into ascending sets of these `fractions`.
pub fn random_split(rows: usize, fractions: &[f64], seed: u64) -> Result<Vec<Vec<u64>>> {
    let total: f64 = fractions.iter().sum();
    if !fractions.iter().all(|fraction| *fraction >= 0.0) || (total - 1.0).abs() > MAX_ROUNDING {
        let cause =
            format_args!("the fractions must be from 0 and add up to 1, unlike {fractions:?}");
        return Err(Error::invalid(cause));
    }
    let end_of = |sum: &mut f64, fraction: &f64| {
        *sum += fraction;
        Some((*sum / total * rows as f64).round() as usize)
    };
    let ends: Vec<usize> = fractions.iter().scan(0.0, end_of).collect();
    let permutation = Permutation::new(rows, Random::new(seed).branch(BRANCH));
    let mut sets = vec![Vec::new(); fractions.len()];
    for row in 0..rows {
        let place = permutation.row_at(row);
        sets[ends.partition_point(|&end| end <= place)].push(row as u64);
    }
    Ok(sets)
}
