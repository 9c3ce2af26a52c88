//! The rows that belong to one centroid, in the form in which they are searched.

use crate::Damage;
use crate::graph::{Graph, Reach, Visit, Walker};
use crate::kernels::BLOCK_ROWS;
use crate::model::{Model, Quantizer};
use crate::nearest::Shortlist;
use crate::product::{ProductQuantizer, Table};

/// In place of a row that is no longer in the table.
pub const GONE: u64 = u64::MAX;

/// A walk measures about this many nodes for each that it is to keep.
const WALK_COST: usize = 8;

/// Says whether a row may be returned.
pub type Allowed<'a> = Option<&'a (dyn Fn(u64) -> bool + Sync)>;

/// Rows and their codes.
pub struct Partition {
    rows: Vec<u64>,
    /// How many of them are not [`GONE`].
    live: usize,
    /// Blocks of product codes, or scalar codes row after row.
    codes: Vec<u8>,
    graph: Option<Graph>,
}

impl Partition {
    /// The partition with `codes` row after row.
    pub fn new(
        model: &Model,
        rows: Vec<u64>,
        codes: Vec<u8>,
        graph: Option<Graph>,
    ) -> Result<Self, Damage> {
        if rows.len().checked_mul(model.code_bytes()) != Some(codes.len()) {
            return Err("its codes do not have the size that its quantizer gives them");
        }
        let graph = graph.filter(|_| !rows.is_empty());
        graph.iter().try_for_each(|graph| graph.check(rows.len()))?;
        let codes = match &model.quantizer {
            Quantizer::Product(product) => product.to_blocks(&codes),
            Quantizer::Scalar(_) => codes,
        };
        Ok(Self { live: rows.iter().filter(|&&row| row != GONE).count(), rows, codes, graph })
    }

    /// Its rows, without those that are [`GONE`].
    pub fn live_rows(&self) -> impl Iterator<Item = u64> {
        self.rows.iter().copied().filter(|&row| row != GONE)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        8 * self.rows.len() + self.codes.len() + self.graph.as_ref().map_or(0, Graph::bytes)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.live == 0
    }

    /// Estimates the distance to every row.
    pub(crate) fn scan(
        &self,
        (product, table): (&ProductQuantizer, &Table),
        allowed: Allowed,
        shortlist: &mut Shortlist,
    ) {
        let blocks = self.codes.chunks_exact(product.code_bytes() * BLOCK_ROWS);
        for (block, rows) in blocks.zip(self.rows.chunks(BLOCK_ROWS)) {
            for (&estimate, row) in product.estimate(table, block).iter().zip(rows) {
                if estimate <= shortlist.bound && admits(allowed, *row) {
                    shortlist.offer(estimate, *row);
                }
            }
        }
    }

    /// Walks the graph, unless so few rows are allowed that measuring those is less work.
    pub(crate) fn walk(
        &self,
        estimate: impl Fn(&[u8]) -> f32,
        reach: Reach,
        allowed: Allowed,
        shortlist: &mut Shortlist,
    ) {
        let (rows, width) = (&self.rows, self.codes.len() / self.rows.len());
        let count = match allowed {
            Some(_) => rows.iter().filter(|&&row| admits(allowed, row)).count(),
            None => self.live,
        };
        let walk_cost = reach.ef.saturating_mul(WALK_COST * rows.len() / count.max(1));
        let Some(graph) = self.graph.as_ref().filter(|_| walk_cost < count) else {
            let all = self.codes.chunks_exact(width).zip(rows);
            for (code, &row) in all.filter(|&(_, &row)| admits(allowed, row)) {
                shortlist.offer(estimate(code), row);
            }
            return;
        };
        let is_whole = count == rows.len();
        let mut walker = Walker::new(&self.codes, width);
        let held_out = shortlist.held_out.and_then(|out| rows.iter().position(|&row| row == out));
        walker.avoided = held_out.map(|node| node as u32);
        graph.search(&mut walker, estimate, reach, |node, estimate| {
            // The row's number is seldom in the cache, so it is read only if it matters.
            let row = || rows[node as usize];
            if !is_whole && !admits(allowed, row()) {
                Visit::Passed
            } else if estimate <= shortlist.bound && shortlist.offer(estimate, row()) {
                Visit::Leads
            } else {
                Visit::Counts
            }
        });
    }
}

#[inline]
fn admits(allowed: Allowed, row: u64) -> bool {
    row != GONE && allowed.is_none_or(|allowed| allowed(row))
}
