//! Finds a part's matching rows, asking the cheapest sources first.
//!
//! Each kind of metadata may rule rows out, and may prove a conjunct for others. The conjuncts that
//! are left read their columns one after the other, each only in the rows that are still in doubt.

mod conjunct;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use colfmt_common::Result;
use colfmt_expr::bound::{FilterNode, Junction, Operand, Selectivity};
use colfmt_expr::{Condition, Match, Predicate};
use foldhash::HashSet;

use self::conjunct::ConjunctReader;
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Part};
use crate::metrics::PruningStage;
use crate::selection::{SPARSE_IF_CHEAP, Selection};

/// What one kind of metadata says of a condition in a part.
#[derive(Clone, Debug)]
pub enum PruneResult {
    /// One verdict for all rows.
    Whole(Match),
    /// A verdict for each stretch of rows, in order. Rows that are left out are in doubt.
    Ranges(Vec<(Range<usize>, Match)>),
    /// Nothing, for a reason such as "no page index".
    Missing(&'static str),
}

/// A conjunct that is not settled yet.
struct PendingConjunct {
    node: FilterNode,
    selectivity: Arc<Selectivity>,
    /// The rows that are known to pass it.
    proven: Selection,
    /// Why metadata could not help, by column.
    misses: Vec<(String, &'static str)>,
}

struct Cascade<'a> {
    part: &'a Arc<dyn Part>,
    context: &'a ScanContext,
    remote: bool,
    rows: Selection,
    pending: Vec<PendingConjunct>,
}

/// Those of a part's `rows` that match, or at least the first `limit` of them. `outputs` are
/// the columns that will be read next.
pub(crate) fn select(
    predicate: &Predicate,
    part: &Arc<dyn Part>,
    remote: bool,
    rows: Selection,
    outputs: &[ColumnRequest],
    limit: Option<usize>,
    context: &ScanContext,
) -> Result<Selection> {
    let pending = predicate.conjuncts().iter().map(|conjunct| PendingConjunct {
        node: conjunct.node.clone(),
        selectivity: conjunct.selectivity.clone(),
        proven: Selection::none(rows.total()),
        misses: Vec::new(),
    });
    let mut cascade = Cascade { part, context, remote, pending: pending.collect(), rows };
    for stage in [
        PruningStage::Statistics,
        PruningStage::BloomFilter,
        PruningStage::Dictionary,
        PruningStage::PageIndex,
    ] {
        if !cascade.pending.is_empty() && !cascade.rows.is_none() {
            cascade.prune_by(stage)?;
        }
    }
    cascade.order();
    let read_later = cascade.read_twice(outputs);
    while !cascade.rows.is_none()
        && let Some(pending) = cascade.pending.pop()
    {
        let limit = limit.filter(|_| cascade.pending.is_empty());
        cascade.test_values(&pending, &read_later, limit)?;
    }
    context.pruning.matched(cascade.rows.count());
    Ok(cascade.rows)
}

impl Cascade<'_> {
    fn keep(&mut self, stage: PruningStage, rows: Selection) {
        self.context.pruning.pruned(stage, self.rows.count() - rows.count(), rows.is_none());
        self.rows = rows;
    }

    fn prune_by(&mut self, stage: PruningStage) -> Result<()> {
        let conditions: Vec<&Condition> =
            self.pending.iter().flat_map(|pending| pending.node.conditions()).collect();
        let mut prune = self.part.prune(stage, &conditions, &self.rows)?.into_iter();
        let mut rows = self.rows.clone();
        for pending in &mut self.pending {
            let mut next_result = |condition: &Condition| {
                let next = prune.next().unwrap_or(PruneResult::Whole(Match::Some));
                if let PruneResult::Missing(reason) = next {
                    pending.misses.push((condition.operand().name(), reason));
                }
                next
            };
            let pruned = PrunedNode::of(&pending.node, rows.total(), &mut next_result);
            rows = rows.intersect(&pruned.possible);
            (pending.node, pending.proven) = (pruned.node, pending.proven.union(&pruned.proven));
        }
        self.pending.retain(|pending| rows.intersect(&pending.proven).count() < rows.count());
        self.keep(stage, rows);
        Ok(())
    }

    /// Puts last the conjunct that rejects the most rows for its cost.
    fn order(&mut self) {
        /// What skipping a row saves, beside only not testing it.
        const SKIPPING_GAIN: f64 = 3.0;
        if self.pending.len() < 2 {
            return;
        }
        self.pending.sort_by_cached_key(|pending| {
            let cost = ConjunctReader::new(&pending.node, self.part, |_| false).cost();
            // Until there is a history, a search for a few values is taken to be selective.
            let guess = if pending.node.conditions().any(Condition::is_search) { 0.1 } else { 0.5 };
            let passed = pending.selectivity.passed.load(Relaxed) as f64 + guess;
            let share = passed / (pending.selectivity.tested.load(Relaxed) as f64 + 1.0);
            // The next column is still unpacked whole, unless so few rows are left that it skips.
            let saved = (1.0 - share).max(0.0)
                + SKIPPING_GAIN * (1.0 - share * SPARSE_IF_CHEAP as f64).max(0.0);
            // Floats that are not negative sort as their bits do.
            (saved / cost.max(1.0)).to_bits()
        });
    }

    /// The top-level columns that are output, or that several conjuncts read.
    fn read_twice(&self, outputs: &[ColumnRequest]) -> HashSet<usize> {
        let mut seen = HashSet::default();
        let operands = self.pending.iter().flat_map(|pending| pending.node.operands());
        let shared = operands.filter(|operand| !seen.insert(Arc::as_ptr(operand)));
        let shared = shared.filter_map(|operand| operand.positions().first().copied());
        shared.chain(outputs.iter().map(|output| output.index)).collect()
    }

    /// Reads and tests the columns of `pending`.
    fn test_values(
        &mut self,
        pending: &PendingConjunct,
        read_later: &HashSet<usize>,
        limit: Option<usize>,
    ) -> Result<()> {
        let unproven = self.rows.intersect(&pending.proven.complement());
        if unproven.is_none() {
            return Ok(());
        }
        // Kept pages stand in for all that the next reader needs, so none may be left out.
        let again = |operand: &Operand| {
            unproven.count() == self.rows.count()
                && operand.positions().first().is_some_and(|column| read_later.contains(column))
        };
        let reader = ConjunctReader::new(&pending.node, self.part, again);
        let passed = match limit {
            // Without an offset index, each thread would fetch the column from its start.
            None if !self.remote => reader.run_shared(&unproven, self.context)?,
            _ => reader.run(&unproven, limit, self.context)?,
        };
        let tested = passed.total();
        pending.selectivity.tested.fetch_add(tested as u64, Relaxed);
        pending.selectivity.passed.fetch_add(passed.count() as u64, Relaxed);
        if passed.count() < tested {
            self.explain(pending, &passed);
        }
        let rows =
            unproven.window(0..tested).narrow(&passed).union(&self.rows.intersect(&pending.proven));
        self.context.pruning.pruned(PruningStage::Values, tested - passed.count(), rows.is_none());
        self.rows = rows;
        Ok(())
    }

    /// Notes why rows had to be read only to be rejected.
    fn explain(&self, pending: &PendingConjunct, passed: &Selection) {
        let log = &self.context.pruning;
        if let FilterNode::Condition(condition) = &pending.node
            && let Some(max_runs) = condition.max_sorted_runs()
            && passed.ranges().nth(max_runs).is_some()
        {
            let name = condition.operand().name();
            log.record_miss(&name, &format!("not sorted by {name}"));
        }
        for leaf in pending.node.leaves() {
            if let FilterNode::Comparison(pair) = leaf {
                log.record_miss(&pair.operands[0].name(), "compared with another column");
            }
        }
        pending.misses.iter().for_each(|(column, reason)| log.record_miss(column, reason));
    }
}

/// What evidence makes of a node.
struct PrunedNode {
    /// Without what was decided for all rows.
    node: FilterNode,
    possible: Selection,
    proven: Selection,
}

impl PrunedNode {
    fn of(
        node: &FilterNode,
        total: usize,
        next_result: &mut dyn FnMut(&Condition) -> PruneResult,
    ) -> Self {
        let condition = match node {
            FilterNode::Chain(junction, links) => {
                return Self::of_chain(*junction, links, total, next_result);
            }
            FilterNode::Condition(condition) => condition,
            other => return Self::whole(other.clone(), total),
        };
        match next_result(condition) {
            PruneResult::Whole(Match::Some) | PruneResult::Missing(_) => {
                Self::whole(node.clone(), total)
            }
            PruneResult::Whole(verdict) => {
                Self::whole(FilterNode::Constant(verdict == Match::All), total)
            }
            PruneResult::Ranges(ranges) => {
                let rows = |wanted| {
                    let found = ranges.iter().filter(|(_, verdict)| *verdict == wanted);
                    Selection::from_ranges(total, found.map(|(rows, _)| rows.clone()))
                };
                let (possible, proven) = (rows(Match::None).complement(), rows(Match::All));
                let decided = possible.is_none() || proven.is_all();
                let node =
                    if decided { FilterNode::Constant(proven.is_all()) } else { node.clone() };
                Self { node, possible, proven }
            }
        }
    }

    fn whole(node: FilterNode, total: usize) -> Self {
        let rows = |all| if all { Selection::all(total) } else { Selection::none(total) };
        let possible = rows(!matches!(node, FilterNode::Constant(false)));
        Self { possible, proven: rows(matches!(node, FilterNode::Constant(true))), node }
    }

    fn of_chain(
        junction: Junction,
        links: &[FilterNode],
        total: usize,
        next_result: &mut dyn FnMut(&Condition) -> PruneResult,
    ) -> Self {
        let join = if junction == Junction::And { Selection::intersect } else { Selection::union };
        let mut chain = Self::whole(FilterNode::Constant(!junction.decisive()), total);
        let mut nodes = Vec::with_capacity(links.len());
        for link in links {
            let link = Self::of(link, total, next_result);
            chain.possible = join(&chain.possible, &link.possible);
            chain.proven = join(&chain.proven, &link.proven);
            nodes.push(link.node);
        }
        Self { node: FilterNode::chain(junction, nodes), ..chain }
    }
}
