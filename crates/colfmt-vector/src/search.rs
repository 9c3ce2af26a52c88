//! Queries through an index.
//!
//! Each makes three searches, through things that are ever less likely to matter: partitions by
//! their centroids, a graph's nodes by their links, and candidates by their codes. Unless it is
//! told how far to go, each ends at `search_margin` times the depth at which it last found one of
//! the nearest rows. So the effort follows the data, the query and the filter.
//!
//! A filter may leave only rows that are far from the query, in a few places with nothing allowed
//! between them. Then a long stretch without a find says little. So a filtered search also probes
//! every partition that could hold a nearer row, judging by how much nearer than their centroids
//! the rows of the probed ones were.

use std::sync::Arc;

use bytemuck::cast_slice;

use crate::Metric;
use crate::exact::ExactSearch;
use crate::graph::SearchBounds;
use crate::kernels::TABLES_AT_ONCE;
use crate::model::{Model, Quantizer};
use crate::nearest::{Neighbor, Shortlist};
use crate::partition::{Allowed, Partition};
use crate::probes::{Probe, ProbeOrder, estimated_distance};
use crate::product::DistanceTable;

/// Fewer rows than this would say too little about when to stop.
const MIN_K: usize = 10;
/// Each unit of the margin keeps at least so many more of a graph's nodes in view.
const EF_STEP: usize = 32;
/// Codes tell distant rows apart less well, so a filtered search measures so many times more.
const FILTERED_REFINE_FACTOR: f32 = 2.0;
/// The most partitions without graphs, which are small, that are asked for at once.
const MAX_PARTITIONS_PER_LOAD: usize = 16;

/// How hard a search tries.
#[derive(Clone, Copy, Debug, Default)]
pub struct SearchParams {
    /// How many partitions of each segment it searches, or more if those have too few rows.
    pub probes: Option<usize>,
    /// How many candidates it measures exactly, for each row that is wanted.
    pub refine: Option<usize>,
    /// How many nodes of a graph it keeps in view.
    pub ef: Option<usize>,
    /// Above 1. It stands in for each of the others that is not set.
    pub search_margin: f32,
}

type Load<'a, E> = dyn Fn(usize, &[usize]) -> Result<Vec<Arc<Partition>>, E> + Sync + 'a;
type Measure<'a, E> = dyn Fn(&mut [Candidates]) -> Result<(), E> + Sync + 'a;

/// The rows that are to be measured next for one query.
pub struct Candidates<'a> {
    /// They ascend.
    pub rows: Vec<u64>,
    /// It is to be offered their vectors.
    pub exact: ExactSearch<'a>,
    /// Which of the queries it is for.
    query: usize,
    /// So many of its shortlist are among `rows` or `measured`.
    depth: usize,
    measured: Vec<u64>,
}

/// An index, and what is wanted of it.
pub struct IndexSearch<'a, E> {
    /// The model of each segment, the largest first. They have one metric and one dimension.
    pub models: &'a [&'a Model],
    /// Gives the partitions with these numbers, of that segment.
    pub load: &'a Load<'a, E>,
    /// Offers each search the vectors of its rows.
    pub measure: &'a Measure<'a, E>,
    /// Which rows may be returned, if not all.
    pub allowed: Allowed<'a>,
    /// How many rows are wanted.
    pub k: usize,
    /// How hard it tries.
    pub params: SearchParams,
}

impl Candidates<'_> {
    /// Makes `rows` those that are new within its depth.
    fn choose_rows(&mut self, shortlist: &mut Shortlist) {
        self.measured.append(&mut self.rows);
        self.measured.sort_unstable();
        self.rows.extend(shortlist.best(self.depth).iter().map(|candidate| candidate.row));
        self.rows.sort_unstable();
        self.rows.dedup();
        self.rows.retain(|row| self.measured.binary_search(row).is_err());
    }
}

impl<E> IndexSearch<'_, E> {
    /// The rows nearest to each of the prepared `queries`, with their exact distances. A query's
    /// rows do not depend on the others, but they share the reading of partitions and of vectors.
    ///
    /// Queries that are the index's own rows would find their neighbours too easily. So each that
    /// has a row in `held_out` searches as if that were not there.
    pub fn run(&self, queries: &[f32], held_out: &[u64]) -> Result<Vec<Vec<Neighbor>>, E> {
        let Some(model) = self.models.first() else { return Ok(Vec::new()) };
        let depth = self.first_depth();
        let mut shortlists = self.shortlists(queries, held_out, self.room_for(depth))?;
        let queries: Vec<_> = queries.chunks_exact(model.dimension).collect();
        let start = |(query, values)| {
            let exact = ExactSearch::new(model.metric, model.dimension, values, self.top_k());
            Candidates { rows: Vec::new(), exact, query, depth, measured: Vec::new() }
        };
        let mut pending: Vec<_> = queries.iter().copied().enumerate().map(start).collect();
        let mut found = vec![Vec::new(); queries.len()];
        // Candidates are measured exactly, for as long as they may be among the nearest.
        while !pending.is_empty() {
            pending.iter_mut().for_each(|it| it.choose_rows(&mut shortlists[it.query]));
            (self.measure)(&mut pending)?;
            for mut it in std::mem::take(&mut pending) {
                let (shortlist, nearest) = (&mut shortlists[it.query], &mut found[it.query]);
                *nearest = it.exact.nearest(0);
                let Some(depth) = self.next_depth(shortlist, nearest, it.depth) else {
                    nearest.truncate(self.k);
                    continue;
                };
                if shortlist.lacks_room_for(depth) {
                    let (query, held_out) = (queries[it.query], shortlist.held_out.as_slice());
                    *shortlist = self.shortlists(query, held_out, self.room_for(depth))?.remove(0);
                }
                it.depth = depth;
                pending.push(it);
            }
        }
        Ok(found)
    }

    fn top_k(&self) -> usize {
        if self.params.refine.is_some() { self.k } else { self.k.max(MIN_K) }
    }

    /// How many candidates to measure, if a leader was found so many places past the leaders' own.
    fn depth_for(&self, places: usize) -> usize {
        let factor = if self.allowed.is_some() { FILTERED_REFINE_FACTOR } else { 1.0 };
        let beyond = places as f32 * self.params.search_margin * factor;
        self.top_k().saturating_add(beyond.ceil() as usize)
    }

    fn first_depth(&self) -> usize {
        let set = self.params.refine.map(|refine| self.k.saturating_mul(refine));
        set.unwrap_or_else(|| self.depth_for(self.top_k() / 3))
    }

    /// How many candidates to gather, so that going deeper seldom needs another pass.
    fn room_for(&self, depth: usize) -> usize {
        if self.params.refine.is_some() { depth } else { depth.saturating_mul(6) }
    }

    /// How deep to measure, unless the `nearest` within this `depth` show that it was enough.
    fn next_depth(
        &self,
        shortlist: &Shortlist,
        nearest: &[Neighbor],
        depth: usize,
    ) -> Option<usize> {
        let mut found: Vec<u64> = nearest.iter().map(|neighbor| neighbor.row).collect();
        found.sort_unstable();
        let measured = shortlist.first(depth);
        let deepest = measured.iter().rposition(|it| found.binary_search(&it.row).is_ok());
        let wanted = self.depth_for(deepest.map_or(0, |at| (at + 1).saturating_sub(found.len())));
        // A little more than is wanted often spares another round of reads.
        (self.params.refine.is_none() && wanted > depth).then(|| wanted.saturating_add(wanted / 4))
    }

    fn bounds(&self, room: usize) -> SearchBounds {
        let (SearchParams { refine, ef, search_margin, .. }, k) = (self.params, self.top_k());
        let chosen = k.saturating_add((k.max(EF_STEP) as f32 * (search_margin - 1.0)) as usize);
        match ef {
            Some(ef) => SearchBounds { ef: ef.max(k), search_margin: 0.0 },
            None => SearchBounds {
                ef: if refine.is_some() { chosen.max(room) } else { chosen },
                search_margin,
            },
        }
    }

    /// For each query, the best `room` rows by their codes.
    fn shortlists(
        &self,
        queries: &[f32],
        held_out: &[u64],
        room: usize,
    ) -> Result<Vec<Shortlist>, E> {
        let queries: Vec<_> = queries.chunks_exact(self.models[0].dimension).collect();
        let empty = |query| Shortlist::new(self.top_k(), room, held_out.get(query).copied());
        let mut shortlists: Vec<_> = (0..queries.len()).map(empty).collect();
        for segment in 0..self.models.len() {
            self.search_segment(segment, &queries, self.bounds(room), &mut shortlists)?;
        }
        Ok(shortlists)
    }

    fn search_segment(
        &self,
        segment: usize,
        queries: &[&[f32]],
        bounds: SearchBounds,
        shortlists: &mut [Shortlist],
    ) -> Result<(), E> {
        let model = self.models[segment];
        let mut orders = ProbeOrder::of_each(model, queries);
        let (mut table, mut own_tables, mut estimates) = (<_>::default(), Vec::new(), Vec::new());
        if let (Some(origin), Quantizer::Product(product)) = (&model.origin, &model.quantizer) {
            own_tables.extend(queries.iter().map(|it| origin.table(product, it, &mut table)));
        }
        loop {
            let mut probes = Vec::new();
            for (query, (order, shortlist)) in orders.iter_mut().zip(&*shortlists).enumerate() {
                order.advance(self.params, shortlist, query, &mut probes);
            }
            if probes.is_empty() {
                return Ok(());
            }
            self.for_each_partition(segment, probes, |partition, probes| {
                if own_tables.is_empty() {
                    for &Probe { partition: number, query, rank } in probes {
                        let place = (model, number as usize, partition);
                        let found = shortlists[query].for_probe(rank);
                        let minimum = self.probe(place, queries[query], bounds, &mut table, found);
                        orders[query].record_min(rank, minimum);
                    }
                    return;
                }
                for probes in probes.chunks(TABLES_AT_ONCE) {
                    for it in probes {
                        own_tables[it.query].move_to(orders[it.query].distance(it.rank));
                    }
                    let tables =
                        Vec::from_iter(probes.iter().map(|it| &own_tables[it.query].narrow));
                    let each = partition.estimate_from_origin(&tables, &mut estimates);
                    for (&Probe { query, rank, .. }, estimates) in probes.iter().zip(each) {
                        let found = shortlists[query].for_probe(rank);
                        let minimum = partition.offer(estimates, self.allowed, found);
                        orders[query].record_min(rank, minimum);
                    }
                }
            })?;
        }
    }

    /// Loads each partition of the `probes` once, and gives it to `search` if it has rows.
    fn for_each_partition(
        &self,
        segment: usize,
        mut probes: Vec<Probe>,
        mut search: impl FnMut(&Partition, &[Probe]),
    ) -> Result<(), E> {
        let at_once = if self.models[segment].has_graphs { 1 } else { MAX_PARTITIONS_PER_LOAD };
        probes.sort_unstable_by_key(|probe| probe.partition);
        let groups: Vec<_> = probes.chunk_by(|a, b| a.partition == b.partition).collect();
        for groups in groups.chunks(at_once) {
            let numbers: Vec<_> = groups.iter().map(|group| group[0].partition as usize).collect();
            for (partition, group) in (self.load)(segment, &numbers)?.iter().zip(groups) {
                if !partition.is_empty() {
                    search(partition, group);
                }
            }
        }
        Ok(())
    }

    /// Under a filter, it gives the least estimate that it met, of any row.
    fn probe(
        &self,
        (model, number, partition): (&Model, usize, &Partition),
        query: &[f32],
        bounds: SearchBounds,
        table: &mut DistanceTable,
        shortlist: &mut Shortlist,
    ) -> Option<f32> {
        let is_dot = model.metric == Metric::Dot;
        match &model.quantizer {
            Quantizer::Product(product) => {
                product.fill(table, &model.residuals(query, &[number as u32]), is_dot);
                if !model.has_graphs {
                    return partition.scan((product, table), self.allowed, shortlist);
                }
                let estimate = |code: &[u8]| product.estimate_one(table, code);
                partition.walk(estimate, bounds, self.allowed, shortlist)
            }
            Quantizer::Flat => {
                let estimate = |code: &[u8]| estimated_distance(query, cast_slice(code), is_dot);
                partition.walk(estimate, bounds, self.allowed, shortlist)
            }
            Quantizer::Scalar(scalar) => {
                partition.walk(scalar.estimator(query, is_dot), bounds, self.allowed, shortlist)
            }
        }
    }
}
