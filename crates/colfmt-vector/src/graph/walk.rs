//! The best-first walk over one level, for searching and for building.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::kernels::prefetch;
use crate::nearest::{TopK, flip};

/// A distance above a node's number, in one word that sorts as the distance does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScoredNode(i64);

impl ScoredNode {
    #[inline]
    pub fn new(distance: f32, id: u32) -> Self {
        Self(i64::from(flip(distance.to_bits() as i32)) << 32 | i64::from(id))
    }

    #[inline]
    pub fn id(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub fn distance(self) -> f32 {
        f32::from_bits(flip((self.0 >> 32) as i32) as u32)
    }
}

/// When a walk ends.
#[derive(Clone, Copy)]
pub struct SearchBounds {
    /// It follows the links of at least the nearest so many nodes that count…
    pub ef: usize,
    /// …and takes at least so many times the steps that led to the last [`Visit::InTopK`].
    pub search_margin: f32,
}

/// What the caller made of a node.
#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    /// It is only a way to others.
    Rejected,
    Accepted,
    /// It is among the very best so far.
    InTopK,
}

/// Some codes, and the memory for walks among them.
pub struct BeamSearch<'a> {
    codes: &'a [u8],
    width: usize,
    /// The nodes that this walk has come to, in order and as a bitmap.
    visited: Vec<u32>,
    visited_bits: Vec<u64>,
    frontier: BinaryHeap<Reverse<ScoredNode>>,
    /// A node that no walk is to pass through.
    pub avoided: Option<u32>,
}

impl<'a> BeamSearch<'a> {
    pub fn new(codes: &'a [u8], width: usize) -> Self {
        let visited_bits = vec![0; (codes.len() / width).div_ceil(64)];
        let visited = Vec::with_capacity(2048);
        let frontier = BinaryHeap::with_capacity(2048);
        Self { codes, width, visited, visited_bits, frontier, avoided: None }
    }

    #[inline]
    pub fn code(&self, node: u32) -> &'a [u8] {
        &self.codes[node as usize * self.width..][..self.width]
    }

    /// Whether the last walk has come to the node.
    pub fn has_visited(&self, node: usize) -> bool {
        self.visited_bits[node / 64] >> (node % 64) & 1 == 1
    }

    /// Follows the best link for as long as that leads nearer.
    pub(super) fn descend<'g>(
        &mut self,
        start: ScoredNode,
        links: impl Fn(u32) -> &'g [u32],
        distance: impl Fn(&[u8]) -> f32,
    ) -> ScoredNode {
        let greedy = SearchBounds { ef: 1, search_margin: 0.0 };
        self.walk(start, links, distance, greedy, |_| Visit::Accepted).last().unwrap_or(start)
    }

    /// The nearest nodes that count. No node is visited twice, so it ends in any graph.
    pub(super) fn walk<'g>(
        &mut self,
        start: ScoredNode,
        links: impl Fn(u32) -> &'g [u32],
        distance: impl Fn(&[u8]) -> f32,
        bounds: SearchBounds,
        mut visit: impl FnMut(ScoredNode) -> Visit,
    ) -> TopK<ScoredNode> {
        self.visited.drain(..).for_each(|node| self.visited_bits[node as usize / 64] = 0);
        self.frontier.clear();
        self.mark_visited(self.avoided.filter(|&node| node != start.id()).as_slice());
        let mut first_new = self.mark_visited(&[start.id()]);
        let mut nearest = TopK::new(bounds.ef);
        let mut steps = 0;
        let mut min_steps = 0;
        let is_beyond =
            |nearest: &TopK<ScoredNode>, node| nearest.last().is_some_and(|at| node > at);
        loop {
            for &id in &self.visited[first_new..] {
                let node = ScoredNode::new(distance(self.code(id)), id);
                let outcome = visit(node);
                if outcome == Visit::InTopK {
                    min_steps = (steps as f32 * bounds.search_margin) as usize;
                }
                let is_near = !is_beyond(&nearest, node);
                if is_near && outcome != Visit::Rejected {
                    nearest.offer(node);
                }
                if is_near || bounds.search_margin > 0.0 {
                    self.frontier.push(Reverse(node));
                }
            }
            match self.frontier.pop() {
                Some(Reverse(next)) if steps < min_steps || !is_beyond(&nearest, next) => {
                    first_new = self.mark_visited(links(next.id()));
                }
                _ => return nearest,
            }
            steps += 1;
        }
    }

    /// Adds the new ones among `nodes` to the trail, starts to fetch their codes, and says where
    /// they begin.
    #[inline]
    fn mark_visited(&mut self, nodes: &[u32]) -> usize {
        let first = self.visited.len();
        let mut end = self.visited.len();
        self.visited.resize(first + nodes.len(), 0);
        // Without a branch, which would be mispredicted for every other node.
        for &node in nodes {
            let word = &mut self.visited_bits[node as usize / 64];
            let bit = 1 << (node % 64);
            self.visited[end] = node;
            end += usize::from(*word & bit == 0);
            *word |= bit;
        }
        self.visited.truncate(end);
        self.visited[first..].iter().for_each(|&node| prefetch(self.code(node)));
        first
    }
}
