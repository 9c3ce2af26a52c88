//! Builds a graph in waves. The nodes of a wave look for their neighbours at the same time, in the
//! graph as it was before, so the outcome is the same on any number of threads.
//!
//! Links are chosen by L2 whatever the metric: a walk by dot product finds its way along those too,
//! and they reach the short vectors that links by dot product would leave out.

use colfmt_common::random::Random;
use colfmt_common::threads::for_each_parallel;

use super::Graph;
use super::walk::{BeamSearch, ScoredNode, SearchBounds, Visit};
use crate::kernels::{prefetch, squared_l2_of_codes};

/// The most links that a new node makes on a level. On the lowest it may gain as many again.
pub const LINKS_PER_NODE: usize = 16;
/// How many near nodes those links are chosen from.
pub const BUILD_EF: usize = 48;
/// The most levels of a graph.
pub const MAX_LEVELS: usize = 7;

/// A wave's nodes cannot link to each other, so it adds only one for so many that are there.
const WAVE_RATIO: usize = 32;
const MAX_WAVE_NODES: usize = 4096;
/// A thread takes this many nodes at a time.
const NODES_PER_TASK: usize = 32;

/// The links of some nodes.
type Lists = Vec<Vec<u32>>;

/// Builds the graph of some scalar codes.
pub struct GraphBuilder<'a> {
    codes: &'a [u8],
    width: usize,
    /// The nodes in the order in which they are added. That is random, but for the tallest going
    /// first: so the first is the entry, and each level has a prefix of them.
    order: Vec<u32>,
    /// The inverse of `order`.
    ranks: Vec<u32>,
    /// The lowest level's lists by node, and the others' by rank.
    levels: Vec<Lists>,
    added: usize,
}

impl<'a> GraphBuilder<'a> {
    /// A builder for `codes` that are each `width` long.
    pub fn new(codes: &'a [u8], width: usize) -> Self {
        let nodes = codes.len() / width;
        let mut random = Random::default();
        let mut order: Vec<u32> = (0..nodes as u32).collect();
        (1..nodes).for_each(|last| order.swap(last, random.below(last + 1)));
        let mut ranks = vec![0; nodes];
        order.iter().zip(0..).for_each(|(&node, rank)| ranks[node as usize] = rank);
        let sizes = std::iter::successors(Some(nodes), |size| Some(size / LINKS_PER_NODE));
        let sizes = sizes.take_while(|&size| size > 0).take(MAX_LEVELS);
        let levels = sizes.map(|size| vec![Vec::new(); size]).collect();
        Self { codes, width, order, ranks, levels, added: nodes.min(1) }
    }

    /// Adds the next wave, and says how many nodes that has. None means that all are there.
    pub fn add_wave(&mut self, threads: usize) -> usize {
        let size = (self.added / WAVE_RATIO).clamp(1, MAX_WAVE_NODES);
        let wave = self.order[self.added..self.order.len().min(self.added + size)].to_vec();
        let mut chosen = vec![Lists::new(); wave.len()];
        let tasks = wave.chunks(NODES_PER_TASK).zip(chosen.chunks_mut(NODES_PER_TASK));
        for_each_parallel(tasks, threads, |(nodes, chosen)| {
            let mut beam = BeamSearch::new(self.codes, self.width);
            nodes.iter().zip(chosen).for_each(|(&node, to)| *to = self.choose(node, &mut beam));
        });
        for level in 0..self.levels.len() {
            let mut touched = Vec::new();
            for (&node, chosen) in wave.iter().zip(&mut chosen) {
                let Some(links) = chosen.get_mut(level).map(std::mem::take) else { continue };
                links.iter().for_each(|&other| self.links_mut(level, other).push(node));
                touched.extend(&links);
                *self.links_mut(level, node) = links;
            }
            self.prune(level, touched, threads);
        }
        self.added += wave.len();
        wave.len()
    }

    fn code(&self, node: u32) -> &'a [u8] {
        &self.codes[node as usize * self.width..][..self.width]
    }

    fn measure(&self, from: u32, to: u32) -> ScoredNode {
        ScoredNode::new(squared_l2_of_codes(self.code(from), self.code(to)), to)
    }

    fn list_index(&self, level: usize, node: u32) -> usize {
        (if level == 0 { node } else { self.ranks[node as usize] }) as usize
    }

    fn links(&self, level: usize, node: u32) -> &[u32] {
        &self.levels[level][self.list_index(level, node)]
    }

    fn links_mut(&mut self, level: usize, node: u32) -> &mut Vec<u32> {
        let list_index = self.list_index(level, node);
        &mut self.levels[level][list_index]
    }

    /// The links of a new node, for each level that it is on.
    fn choose(&self, node: u32, beam: &mut BeamSearch) -> Lists {
        let code = self.code(node);
        let mut chosen = Lists::new();
        let distance = |other: &[u8]| squared_l2_of_codes(code, other);
        let mut start = self.measure(node, self.order[0]);
        for (level, lists) in self.levels.iter().enumerate().rev() {
            let links = |node| self.links(level, node);
            if self.list_index(level, node) >= lists.len() {
                start = beam.descend(start, links, distance);
                continue;
            }
            let bounds = SearchBounds { ef: BUILD_EF, search_margin: 0.0 };
            let near = beam.walk(start, links, distance, bounds, |_| Visit::Accepted).sorted();
            start = near[0];
            chosen.insert(0, self.select_neighbors(&near, LINKS_PER_NODE));
        }
        chosen
    }

    /// The nearest of the sorted `candidates`, but none that is better reached through another.
    fn select_neighbors(&self, candidates: &[ScoredNode], max_links: usize) -> Vec<u32> {
        let mut chosen = Vec::with_capacity(2 * LINKS_PER_NODE + 2);
        for candidate in candidates {
            let occludes = |&other: &u32| {
                let between = self.measure(candidate.id(), other).distance();
                between < candidate.distance() || between == 0.0
            };
            if chosen.len() < max_links && !chosen.iter().any(occludes) {
                chosen.push(candidate.id());
            }
        }
        chosen
    }

    /// Shortens the lists of those `nodes` that have too many links.
    fn prune(&mut self, level: usize, mut nodes: Vec<u32>, threads: usize) {
        let max_links = if level == 0 { 2 * LINKS_PER_NODE } else { LINKS_PER_NODE };
        nodes.retain(|&node| self.links(level, node).len() > max_links);
        nodes.sort_unstable();
        nodes.dedup();
        let mut kept = vec![Vec::new(); nodes.len()];
        let tasks = nodes.chunks(NODES_PER_TASK).zip(kept.chunks_mut(NODES_PER_TASK));
        for_each_parallel(tasks, threads, |(nodes, kept)| {
            for (&node, kept) in nodes.iter().zip(kept) {
                let links = self.links(level, node);
                links.iter().for_each(|&to| prefetch(self.code(to)));
                let mut near: Vec<_> = links.iter().map(|&to| self.measure(node, to)).collect();
                near.sort_unstable();
                // Leaving some room spares the next few links this work.
                *kept = self.select_neighbors(&near, max_links * 7 / 8);
            }
        });
        nodes.into_iter().zip(kept).for_each(|(node, kept)| *self.links_mut(level, node) = kept);
    }

    /// Links to each node that pruning has cut off, as it does most copies of one vector.
    fn connect(&mut self, entry: u32) {
        let lists = &mut self.levels[0];
        let mut reached = vec![false; self.order.len()];
        for &node in &self.order {
            if node != entry && !reached[node as usize] {
                let from = lists[node as usize].iter().find(|&&to| reached[to as usize]);
                let from = from.copied().unwrap_or(entry);
                lists[from as usize].push(node);
            }
            let mut pending = vec![node];
            while let Some(next) = pending.pop() {
                if !std::mem::replace(&mut reached[next as usize], true) {
                    pending.extend(&lists[next as usize]);
                }
            }
        }
    }

    /// Adds any nodes that are left. It gives the graph, and each link's squared length in codes.
    pub fn finish(mut self) -> (Graph, Vec<f32>) {
        while self.add_wave(1) > 0 {}
        let (level_offsets, offsets, mut lengths) = (vec![0], vec![0], Vec::new());
        let mut graph = Graph { level_offsets, offsets, ..Graph::default() };
        if let Some(&entry) = self.order.first() {
            self.connect(entry);
            graph.entry = entry;
        }
        for (level, lists) in self.levels.iter().enumerate() {
            let mut owners = self.order[..lists.len()].to_vec();
            owners.sort_unstable();
            for &owner in &owners {
                let links = self.links(level, owner);
                links.iter().for_each(|&to| prefetch(self.code(to)));
                lengths.extend(links.iter().map(|&to| self.measure(owner, to).distance()));
                graph.links.extend(links);
                graph.offsets.push(graph.links.len() as u32);
            }
            graph.owners.extend(owners);
            graph.level_offsets.push(graph.owners.len());
        }
        (graph, lengths)
    }
}
