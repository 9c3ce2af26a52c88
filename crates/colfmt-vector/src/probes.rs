//! Which partitions a query searches, and in what order.

use crate::Metric;
use crate::graph::ScoredNode;
use crate::kernels::{dot, squared_l2};
use crate::model::Model;
use crate::nearest::Shortlist;
use crate::search::SearchParams;

/// So many queries stay in the fastest cache while the centroids pass them.
const TILE_QUERIES: usize = 18;
/// Few queries probe more partitions, so the others are not sorted until they are wanted.
const FIRST_SORTED: usize = 64;

/// The distance between prepared vectors, on the scale that codes give it.
#[inline]
pub fn estimated_distance(query: &[f32], vector: &[f32], is_dot: bool) -> f32 {
    if is_dot { -dot(query, vector) } else { squared_l2(query, vector) }
}

/// A partition that a query is to search, and how many are nearer to that query.
pub struct Probe {
    pub partition: u32,
    pub query: usize,
    pub rank: usize,
}

/// The partitions of a segment, in the order in which one query searches them.
pub struct ProbeOrder {
    /// With the distances to their centroids. The first `sorted` are the nearest, in order.
    partitions: Vec<ScoredNode>,
    sorted: usize,
    probed: usize,
    /// Under a filter, the least that a row's estimate less its centroid's distance has been.
    min_offset: Option<f32>,
}

impl ProbeOrder {
    pub fn of_each(model: &Model, queries: &[&[f32]]) -> Vec<Self> {
        let distances = queries.chunks(TILE_QUERIES).flat_map(|tile| match &model.origin {
            Some(origin) => origin.distances(tile),
            None => centroid_distances(model, tile),
        });
        distances.map(|distances| Self::new(&distances[..model.partitions()])).collect()
    }

    fn new(distances: &[f32]) -> Self {
        let scored = |(number, &distance)| ScoredNode::new(distance, number as u32);
        let partitions = distances.iter().enumerate().map(scored).collect();
        let mut order = Self { partitions, sorted: 0, probed: 0, min_offset: None };
        // Now, while they are in the cache.
        order.sort_more();
        order
    }

    fn sort_more(&mut self) {
        let rest = &mut self.partitions[self.sorted..];
        let count = self.sorted.max(FIRST_SORTED).min(rest.len());
        if count < rest.len() {
            rest.select_nth_unstable(count);
        }
        rest[..count].sort_unstable();
        self.sorted += count;
    }

    /// The nearest partition that has not been probed.
    fn peek(&mut self) -> Option<ScoredNode> {
        if self.probed == self.sorted {
            self.sort_more();
        }
        self.partitions.get(self.probed).copied()
    }

    /// That to the centroid of the partition of this `rank`, which has been probed.
    pub fn distance(&self, rank: usize) -> f32 {
        self.partitions[rank].distance()
    }

    /// Takes note of the `minimum` estimate in the partition of that `rank`.
    pub fn record_min(&mut self, rank: usize, minimum: Option<f32>) {
        let offset = minimum.map(|minimum| minimum - self.distance(rank));
        self.min_offset = self.min_offset.into_iter().chain(offset).reduce(f32::min);
    }

    /// Adds the probes that are still wanted, given what has been found. Leaders from earlier
    /// segments count too, since a small segment shows too little of where the nearest rows lie.
    pub fn advance(
        &mut self,
        params: SearchParams,
        found: &Shortlist,
        query: usize,
        out: &mut Vec<Probe>,
    ) {
        let with_margin = |rank: usize| ((rank + 2) as f32 * params.search_margin).ceil() as usize;
        let mut wanted =
            params.probes.or_else(|| found.deepest_probe().map(with_margin)).unwrap_or(1);
        // The leaders improve, so the search looks again before it has gone twice as far.
        let twice = 2 * self.probed;
        let kth_distance = found.kth_distance();
        if kth_distance.is_none() {
            wanted = wanted.max(twice);
        }
        let offset = self.min_offset.filter(|_| params.probes.is_none());
        let horizon = kth_distance.zip(offset).map_or(f32::MIN, |(last, offset)| last - offset);
        while let Some(next) = self.peek()
            && let rank = self.probed
            && (rank < wanted || rank < twice && next.distance() < horizon)
        {
            out.push(Probe { partition: next.id(), query, rank });
            self.probed += 1;
        }
    }
}

fn centroid_distances(model: &Model, queries: &[&[f32]]) -> Vec<Vec<f32>> {
    let mut all: Vec<_> = queries.iter().map(|_| Vec::with_capacity(model.partitions())).collect();
    for centroid in model.centroids.chunks_exact(model.dimension) {
        for (distances, query) in all.iter_mut().zip(queries) {
            distances.push(estimated_distance(query, centroid, model.metric == Metric::Dot));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_partition_comes_in_the_order_of_its_distance() {
        let distances = Vec::from_iter((0..300).map(|number| (number * 7 % 300) as f32));
        let params = SearchParams { probes: Some(1000), ..SearchParams::default() };
        let mut probes = Vec::new();
        ProbeOrder::new(&distances).advance(params, &Shortlist::new(1, 1, None), 0, &mut probes);
        let found = probes.iter().map(|probe| distances[probe.partition as usize] as usize);
        assert!(found.eq(0..300));
    }
}
