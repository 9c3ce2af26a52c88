//! Coalesces byte ranges into few requests of a good size.

use std::ops::Range;

/// A gap that takes about as long to transfer as a request takes to start.
const MAX_GAP_BYTES: u64 = 512 << 10;
/// The bytes that merging may waste are this, and a quarter of the wanted bytes.
const WASTE_ALLOWANCE_BYTES: u64 = 128 << 10;
/// Larger requests would delay the first batch and hold memory for longer.
pub(super) const MAX_REQUEST_BYTES: u64 = 4 << 20;

/// Ascending, disjoint requests that cover `wanted`. The smallest gaps are bridged first.
pub(super) fn coalesce(mut wanted: Vec<Range<u64>>) -> Vec<Range<u64>> {
    wanted.retain(|range| !range.is_empty());
    wanted.sort_unstable_by_key(|range| range.start);
    let wanted = bridge(wanted, |_| false);

    let mut gaps: Vec<u64> = wanted.windows(2).map(|pair| pair[1].start - pair[0].end).collect();
    gaps.sort_unstable();
    let mut spare = WASTE_ALLOWANCE_BYTES + wanted.iter().map(|r| r.end - r.start).sum::<u64>() / 4;
    let mut total = 0;
    let affordable = gaps.into_iter().take_while(|&gap| {
        total += gap;
        gap <= MAX_GAP_BYTES && total <= spare
    });
    let widest = affordable.last().unwrap_or(0);
    let merged = bridge(wanted, |gap| {
        let bridged = gap <= widest.min(spare);
        spare -= if bridged { gap } else { 0 };
        bridged
    });
    merged.into_iter().flat_map(split_evenly).collect()
}

fn bridge(sorted: Vec<Range<u64>>, mut may_bridge: impl FnMut(u64) -> bool) -> Vec<Range<u64>> {
    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in sorted {
        match merged.last_mut() {
            Some(last) if range.start <= last.end || may_bridge(range.start - last.end) => {
                last.end = last.end.max(range.end);
            }
            _ => merged.push(range),
        }
    }
    merged
}

fn split_evenly(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let length = range.end - range.start;
    let piece = length.div_ceil(length.div_ceil(MAX_REQUEST_BYTES));
    range.clone().step_by(piece as usize).map(move |start| start..range.end.min(start + piece))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn near_ranges_merge_and_far_ones_do_not() {
        let far = 10 << 20;
        assert_eq!(coalesce(vec![far..far + 5, 100..200, 0..50]), [0..200, far..far + 5]);
    }

    #[test]
    fn requests_cover_what_is_wanted_and_waste_a_bounded_share() {
        let mut rng = StdRng::seed_from_u64(3);
        for _ in 0..200 {
            let (mut end, scale) = (0, 1 << rng.random_range(4..24));
            let mut next = |_| {
                let start = end + rng.random_range(0..scale);
                end = start + rng.random_range(1..scale);
                start..end
            };
            let wanted: Vec<Range<u64>> = (0..40).map(&mut next).collect();
            let requests = coalesce(wanted.clone());
            let bytes = |ranges: &[Range<u64>]| ranges.iter().map(|r| r.end - r.start).sum::<u64>();
            assert!(bytes(&requests) <= bytes(&wanted) * 5 / 4 + WASTE_ALLOWANCE_BYTES);
            assert!(requests.iter().all(|r| r.end - r.start <= MAX_REQUEST_BYTES));
            for range in wanted {
                let shared =
                    |r: &Range<u64>| r.end.min(range.end).saturating_sub(r.start.max(range.start));
                assert_eq!(requests.iter().map(shared).sum::<u64>(), range.end - range.start);
            }
        }
    }
}
