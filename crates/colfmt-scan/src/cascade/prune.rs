//! What one kind of metadata makes of a filter.

use std::borrow::Cow;
use std::ops::Range;

use colfmt_expr::bound::{Computed, FilterNode, Junction};
use colfmt_expr::{Condition, Match, ValueStats};

use crate::fragment::{PruneResult, RangeStats};
use crate::metrics::PruningStage;
use crate::selection::Selection;

/// What a part is asked about `node`, from left to right.
pub(super) fn questions(node: &FilterNode, stage: PruningStage) -> Vec<Cow<'_, Condition>> {
    let mut conditions = Vec::new();
    for leaf in node.leaves() {
        match leaf {
            FilterNode::Condition(condition) => conditions.push(Cow::Borrowed(condition)),
            FilterNode::Computed(computed) => {
                conditions.extend(probes(computed, stage).map(Cow::Owned))
            }
            _ => {}
        }
    }
    conditions
}

fn probes(computed: &Computed, stage: PruningStage) -> impl Iterator<Item = Condition> {
    computed.probes().filter(move |probe| match stage {
        PruningStage::BloomFilter => false,
        PruningStage::Dictionary => probe.is_search(),
        // A page index costs a read.
        PruningStage::PageIndex => computed.has_bounds(),
        _ => true,
    })
}

/// What is left of a node.
pub(super) struct PrunedNode {
    /// Without what was decided for all rows.
    pub node: FilterNode,
    pub possible: Selection,
    pub proven: Selection,
}

/// Applies a part's answers to the [`questions`] of a node.
pub(super) struct NodePruner<'a> {
    pub stage: PruningStage,
    /// The rows that are still of interest.
    pub rows: &'a Selection,
    pub results: &'a mut dyn Iterator<Item = PruneResult>,
    /// Why metadata could not help, by column.
    pub misses: &'a mut Vec<(String, &'static str)>,
}

impl NodePruner<'_> {
    pub fn prune(&mut self, node: &FilterNode) -> PrunedNode {
        let result = match node {
            FilterNode::Chain(junction, links) => return self.prune_chain(*junction, links),
            FilterNode::Constant(_) => return self.whole(node.clone()),
            FilterNode::Condition(condition) => self.answer(condition),
            FilterNode::Computed(computed) => PruneResult::Ranges(self.judge(computed)),
        };
        match result {
            PruneResult::Whole(Match::All) => self.whole(FilterNode::Constant(true)),
            PruneResult::Whole(Match::None) => self.whole(FilterNode::Constant(false)),
            PruneResult::Ranges(ranges) if !ranges.is_empty() => {
                let rows = |wanted| {
                    let found = ranges.iter().filter(|(_, verdict)| *verdict == wanted);
                    Selection::from_ranges(self.rows.total(), found.map(|(rows, _)| rows.clone()))
                };
                let possible = rows(Match::None).complement();
                let proven = rows(Match::All);
                let is_decided = possible.is_none() || proven.is_all();
                let node =
                    if is_decided { FilterNode::Constant(proven.is_all()) } else { node.clone() };
                PrunedNode { node, possible, proven }
            }
            _ => self.whole(node.clone()),
        }
    }

    fn answer(&mut self, condition: &Condition) -> PruneResult {
        let result = self.results.next().unwrap_or(PruneResult::Whole(Match::Some));
        if let PruneResult::Missing(reason) = result {
            self.misses.push((condition.operand().name(), reason));
        }
        result
    }

    /// A verdict for each stretch of rows in which the statistics of all its columns stay the same.
    fn judge(&mut self, computed: &Computed) -> Vec<(Range<usize>, Match)> {
        let mut is_trusted = true;
        let mut columns: Vec<Vec<RangeStats>> = Vec::new();
        for probe in probes(computed, self.stage) {
            columns.push(match self.answer(&probe) {
                PruneResult::Stats { ranges, may_prove } => {
                    is_trusted &= may_prove;
                    ranges
                }
                _ => Vec::new(),
            });
        }
        let mut edges: Vec<usize> =
            columns.iter().flatten().flat_map(|it| [it.rows.start, it.rows.end]).collect();
        edges.sort_unstable();
        edges.dedup();
        let unknown = ValueStats::default();
        let verdict = |row: usize| {
            let found: Vec<Option<&RangeStats>> =
                columns.iter().map(|ranges| stats_at(ranges, row)).collect();
            match found[..] {
                [Some(RangeStats { values: Some(values), stats, .. })] => {
                    computed.judge_values(values, stats.no_nulls)
                }
                _ => computed.judge(&Vec::from_iter(
                    found.iter().map(|it| it.map_or(&unknown, |it| &it.stats)),
                )),
            }
        };
        let wanted = edges
            .array_windows()
            .filter(|[start, end]| self.rows.next_from(*start).is_some_and(|row| row < *end));
        let verdicts = wanted.map(|&[start, end]| (start..end, verdict(start)));
        verdicts.filter(|(_, verdict)| is_trusted || *verdict != Match::All).collect()
    }

    fn whole(&self, node: FilterNode) -> PrunedNode {
        let total = self.rows.total();
        let rows = |all| if all { Selection::all(total) } else { Selection::none(total) };
        let possible = rows(!matches!(node, FilterNode::Constant(false)));
        PrunedNode { possible, proven: rows(matches!(node, FilterNode::Constant(true))), node }
    }

    fn prune_chain(&mut self, junction: Junction, links: &[FilterNode]) -> PrunedNode {
        let join = if junction == Junction::And { Selection::intersect } else { Selection::union };
        let mut chain = self.whole(FilterNode::Constant(!junction.decisive()));
        let mut nodes = Vec::with_capacity(links.len());
        for link in links {
            let link = self.prune(link);
            chain.possible = join(&chain.possible, &link.possible);
            chain.proven = join(&chain.proven, &link.proven);
            nodes.push(link.node);
        }
        PrunedNode { node: FilterNode::chain(junction, nodes), ..chain }
    }
}

fn stats_at(ranges: &[RangeStats], row: usize) -> Option<&RangeStats> {
    ranges.get(ranges.partition_point(|it| it.rows.end <= row)).filter(|it| it.rows.contains(&row))
}
