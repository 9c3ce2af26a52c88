//! HNSW: levels of links between near codes, each level with fewer nodes than the one below.

mod build;
mod walk;

pub use build::{BUILD_EF, GraphBuilder, LINKS_PER_NODE, MAX_LEVELS};
pub(crate) use walk::ScoredNode;
pub use walk::{BeamSearch, SearchBounds, Visit};

use colfmt_common::buffer::in_huge_pages;

use crate::InvalidIndex;

/// The lists of links of all levels, the lowest first. Nodes are positions among the codes.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Where a search starts.
    pub entry: u32,
    /// Where each level's lists start, and the last level's end.
    pub level_offsets: Vec<usize>,
    /// Whose each list is, ascending within a level. The lowest level has every node.
    pub owners: Vec<u32>,
    /// Where each list starts among the links, and the last one ends.
    pub offsets: Vec<u32>,
    /// The nodes that are linked to.
    pub links: Vec<u32>,
}

impl Graph {
    /// Checks all that a search of so many `nodes` relies on.
    pub(crate) fn check(&self, nodes: usize) -> Result<(), InvalidIndex> {
        let Self { entry, level_offsets, owners, offsets, links } = self;
        let levels_fit = level_offsets.starts_with(&[0, nodes])
            && level_offsets.len() <= 256
            && level_offsets.is_sorted()
            && level_offsets.last() <= Some(&owners.len());
        if !levels_fit || !owners[..nodes].iter().zip(0..).all(|(&owner, node)| owner == node) {
            return Err("the levels of a graph do not fit its rows");
        }
        let lists_fit = offsets.len() == owners.len() + 1
            && offsets.is_sorted()
            && offsets[owners.len()] as usize <= links.len();
        if !lists_fit || links.iter().fold(entry, Ord::max) >= &(nodes as u32) {
            return Err("a graph has a link that leads outside it");
        }
        Ok(())
    }

    /// The same graph, in memory that suits a walk.
    pub(crate) fn for_walking(self) -> Self {
        Self { links: in_huge_pages(self.links), ..self }
    }

    pub(crate) fn bytes(&self) -> usize {
        4 * (self.owners.len() + self.offsets.len() + self.links.len())
    }

    #[inline]
    fn links_of(&self, level: usize, node: u32) -> &[u32] {
        let (first, end) = (self.level_offsets[level], self.level_offsets[level + 1]);
        let list = match level {
            0 => Ok(node as usize),
            _ => self.owners[first..end].binary_search(&node).map(|rank| first + rank),
        };
        list.map_or(&[], |list| {
            &self.links[self.offsets[list] as usize..self.offsets[list + 1] as usize]
        })
    }

    /// Walks towards the least `distance`, and calls `visit` with each node that it measures.
    pub(crate) fn search(
        &self,
        beam: &mut BeamSearch,
        distance: impl Fn(&[u8]) -> f32,
        bounds: SearchBounds,
        mut visit: impl FnMut(u32, f32) -> Visit,
    ) {
        let mut start = ScoredNode::new(distance(beam.code(self.entry)), self.entry);
        for level in (1..self.level_offsets.len() - 1).rev() {
            start = beam.descend(start, |node| self.links_of(level, node), &distance);
        }
        let visit = |node: ScoredNode| visit(node.id(), node.distance());
        beam.walk(start, |node| self.links_of(0, node), &distance, bounds, visit);
    }
}
