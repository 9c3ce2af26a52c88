//! An IVF partition: the row ids and codes that belong to one centroid.

use std::borrow::Borrow;
use std::ops::Deref;

use colfmt_common::buffer::in_huge_pages;

use crate::InvalidIndex;
use crate::graph::{BeamSearch, Graph, SearchBounds, Visit};
use crate::kernels::{BLOCK_ROWS, Estimates, NarrowTable, at_most, sum_nibbles};
use crate::model::{Model, Quantizer, floats};
use crate::nearest::Shortlist;
use crate::product::{DistanceTable, ProductQuantizer};

/// In place of a row that is no longer in the table.
pub const DELETED_ROW: u64 = u64::MAX;

/// A walk measures about this many nodes for each that it is to keep.
const NODES_VISITED_PER_EF: usize = 8;

/// A filter goes against a query if it rejects so many times more near rows than chance would.
const FILTER_CORRELATION_FACTOR: usize = 3;

/// Says whether a row may be returned.
pub type Allowed<'a> = Option<&'a (dyn Fn(u64) -> bool + Sync)>;

/// Rows and their codes.
pub struct Partition {
    rows: Vec<u64>,
    /// How many of them are not [`DELETED_ROW`].
    live: usize,
    codes: Storage,
    /// For each row of each block, if the model has an origin.
    offsets: Vec<f32>,
    graph: Option<Graph>,
}

enum Storage {
    /// Product codes that are scanned lie in blocks, and all others row after row.
    Bytes(Vec<u8>),
    /// Flat codes, which must be aligned.
    Floats(Vec<f32>),
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Floats(floats) => bytemuck::cast_slice(floats),
        }
    }
}

impl Partition {
    /// The partition of this `number`, with `codes` row after row.
    pub fn new(
        model: &Model,
        number: usize,
        rows: Vec<u64>,
        codes: Vec<u8>,
        graph: Option<Graph>,
    ) -> Result<Self, InvalidIndex> {
        if rows.len().checked_mul(model.code_bytes()) != Some(codes.len()) {
            return Err("its codes do not have the size that its quantizer gives them");
        }
        let graph = graph.filter(|_| !rows.is_empty());
        graph.iter().try_for_each(|graph| graph.check(rows.len()))?;
        let mut offsets = Vec::new();
        if let (Some(origin), Quantizer::Product(product)) = (&model.origin, &model.quantizer) {
            let centroid = model.centroids.chunks_exact(model.dimension).nth(number);
            offsets = origin.offsets(product, centroid.ok_or("it has no centroid")?, &codes);
            offsets.resize(rows.len().next_multiple_of(BLOCK_ROWS), 0.0);
        }
        let codes = match &model.quantizer {
            Quantizer::Flat => Storage::Floats(floats(&codes)),
            Quantizer::Product(product) if !model.has_graphs => {
                Storage::Bytes(product.to_blocks(&codes))
            }
            _ => Storage::Bytes(in_huge_pages(codes)),
        };
        let live = rows.iter().filter(|&&row| row != DELETED_ROW).count();
        Ok(Self { rows, live, codes, offsets, graph: graph.map(Graph::for_walking) })
    }

    /// Its rows, without those that are [`DELETED_ROW`].
    pub fn live_rows(&self) -> impl Iterator<Item = u64> {
        self.rows.iter().copied().filter(|&row| row != DELETED_ROW)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_rows = size_of_val(&self.rows[..]) + size_of_val(&self.offsets[..]);
        of_rows + self.codes.len() + self.graph.as_ref().map_or(0, Graph::bytes)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.live == 0
    }

    /// Estimates the distance to every row. Under a filter, it gives the least of all.
    pub(crate) fn scan(
        &self,
        (product, table): (&ProductQuantizer, &DistanceTable),
        allowed: Allowed,
        shortlist: &mut Shortlist,
    ) -> Option<f32> {
        self.offer(self.blocks().map(|block| product.estimate(table, block)), allowed, shortlist)
    }

    /// Every row's estimate by each of the `tables` that queries have for all partitions, to be
    /// [offered](Self::offer). It must have rows.
    pub(crate) fn estimate_from_origin<'a>(
        &self,
        tables: &[&NarrowTable],
        out: &'a mut Vec<Estimates>,
    ) -> impl Iterator<Item = &'a [Estimates]> + use<'a> {
        let offsets = self.offsets.as_chunks().0;
        let blocks = tables.len() * offsets.len();
        out.resize(out.len().max(blocks), [0.0; BLOCK_ROWS]);
        sum_nibbles(self.codes.as_chunks().0, tables, offsets, &mut out[..blocks]);
        out[..blocks].chunks_exact(offsets.len())
    }

    /// Those of its product codes. It must have rows.
    fn blocks(&self) -> impl Iterator<Item = &[u8]> {
        self.codes.chunks_exact(self.codes.len() / self.rows.len().div_ceil(BLOCK_ROWS))
    }

    /// Offers the rows of its `blocks`. Under a filter, it gives the least estimate of all.
    pub(crate) fn offer(
        &self,
        blocks: impl IntoIterator<Item = impl Borrow<Estimates>>,
        allowed: Allowed,
        shortlist: &mut Shortlist,
    ) -> Option<f32> {
        let mut minimum = allowed.map(|_| f32::MAX);
        for (estimates, rows) in blocks.into_iter().zip(self.rows.chunks(BLOCK_ROWS)) {
            let estimates = estimates.borrow();
            let mut near = at_most(estimates, shortlist.bound);
            while let Some(&row) = rows.get(near.trailing_zeros() as usize) {
                if is_allowed(allowed, row) {
                    shortlist.offer(estimates[near.trailing_zeros() as usize], row);
                }
                near &= near - 1;
            }
            minimum = minimum
                .map(|minimum| estimates[..rows.len()].iter().copied().fold(minimum, f32::min));
        }
        minimum
    }

    /// [`Self::scan`] of codes that lie row after row.
    fn scan_codes(
        &self,
        estimate: impl Fn(&[u8]) -> f32,
        allowed: Allowed,
        shortlist: &mut Shortlist,
    ) -> Option<f32> {
        let mut minimum = f32::MAX;
        for (code, &row) in
            self.codes.chunks_exact(self.codes.len() / self.rows.len()).zip(&self.rows)
        {
            let estimate = estimate(code);
            minimum = minimum.min(estimate);
            if estimate <= shortlist.bound && is_allowed(allowed, row) {
                shortlist.offer(estimate, row);
            }
        }
        allowed.map(|_| minimum)
    }

    /// Walks any graph, unless so few rows are allowed that measuring those is less work. Under a
    /// filter, it gives the least estimate that it met.
    pub(crate) fn walk(
        &self,
        estimate: impl Fn(&[u8]) -> f32,
        bounds: SearchBounds,
        allowed: Allowed,
        shortlist: &mut Shortlist,
    ) -> Option<f32> {
        let Some(graph) = &self.graph else {
            return self.scan_codes(estimate, allowed, shortlist);
        };
        let rows = &self.rows;
        let width = self.codes.len() / self.rows.len();
        let count = match allowed {
            Some(_) => rows.iter().filter(|&&row| is_allowed(allowed, row)).count(),
            None => self.live,
        };
        let walk_cost = bounds.ef.saturating_mul(NODES_VISITED_PER_EF * rows.len() / count.max(1));
        if walk_cost >= count {
            let minimum = self.measure(|_, row| is_allowed(allowed, row), &estimate, shortlist);
            return allowed.and(minimum);
        }
        let is_whole = count == rows.len();
        let mut beam = BeamSearch::new(&self.codes, width);
        let held_out = shortlist.held_out.and_then(|out| rows.iter().position(|&row| row == out));
        beam.avoided = held_out.map(|node| node as u32);
        let mut rejected = Vec::new();
        graph.search(&mut beam, &estimate, bounds, |node, estimate| {
            // The row's number is seldom in the cache, so it is read only if it matters.
            let row = || rows[node as usize];
            if !is_whole && !is_allowed(allowed, row()) {
                rejected.push(estimate);
                Visit::Rejected
            } else if estimate <= shortlist.bound && shortlist.offer(estimate, row()) {
                Visit::InTopK
            } else {
                Visit::Accepted
            }
        });
        // Links lead to a query's own neighbours. If the filter has rejected those, the nearest
        // rows that it allows may be anywhere.
        let kth_distance = shortlist.kth_distance().unwrap_or(f32::MAX);
        let nearer = rejected.iter().filter(|&&estimate| estimate < kth_distance).count();
        let by_chance = shortlist.top_k_len().saturating_mul(rows.len() - count) / count;
        let is_anticorrelated =
            nearer > FILTER_CORRELATION_FACTOR * by_chance + shortlist.top_k_len();
        if is_anticorrelated && bounds.search_margin > 0.0 {
            let is_left = |node, row| !beam.has_visited(node) && is_allowed(allowed, row);
            self.measure(is_left, &estimate, shortlist);
        }
        allowed.and(rejected.into_iter().reduce(f32::min))
    }

    /// Offers each row that `is_wanted`, by its node and its number, and gives the least estimate.
    fn measure(
        &self,
        is_wanted: impl Fn(usize, u64) -> bool,
        estimate: impl Fn(&[u8]) -> f32,
        shortlist: &mut Shortlist,
    ) -> Option<f32> {
        let all = self.codes.chunks_exact(self.codes.len() / self.rows.len()).zip(&self.rows);
        let wanted = all.enumerate().filter(|&(node, (_, &row))| is_wanted(node, row));
        let offer = |(_, (code, &row))| {
            let estimate = estimate(code);
            shortlist.offer(estimate, row);
            estimate
        };
        wanted.map(offer).reduce(f32::min)
    }
}

#[inline]
fn is_allowed(allowed: Allowed, row: u64) -> bool {
    row != DELETED_ROW && allowed.is_none_or(|allowed| allowed(row))
}
