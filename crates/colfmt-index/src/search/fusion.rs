//! Reciprocal rank fusion: one ranking out of two whose scores cannot be compared.

use std::collections::HashMap;

use super::Hit;

/// The usual constant, which keeps a first place from outweighing two good ones.
const RANK_OFFSET: f32 = 60.0;

/// With equal weights, a row that both rankings have below this depth cannot be among the `k` best.
pub(super) fn default_candidates(k: usize) -> usize {
    k.saturating_mul(2).saturating_add(RANK_OFFSET as usize)
}

/// The rows of both rankings, best first. `weight` is the vector's share, by default a half, with
/// which a row gets `1 / (60 + rank)` from each.
pub(super) fn fuse(
    by_vector: impl Iterator<Item = u64>,
    by_text: impl Iterator<Item = u64>,
    weight: Option<f32>,
) -> Vec<Hit> {
    let weight = weight.unwrap_or(0.5);
    let mut scores = HashMap::<u64, f32>::new();
    let by_vector = by_vector.enumerate().map(|ranked| (ranked, weight));
    let by_text = by_text.enumerate().map(|ranked| (ranked, 1.0 - weight));
    for ((place, row), share) in by_vector.chain(by_text).filter(|&(_, share)| share > 0.0) {
        *scores.entry(row).or_default() += 2.0 * share / (RANK_OFFSET + (place + 1) as f32);
    }
    let mut hits: Vec<_> = scores.into_iter().map(|(row, score)| Hit { row, score }).collect();
    hits.sort_by(Hit::by_rank);
    hits
}
