//! Finds a part's matching rows, asking the cheapest sources first.
//!
//! Each kind of metadata may rule rows out, and may prove a conjunct for others. The conjuncts that
//! are left read their columns one after the other, each only in the rows that are still in doubt.

mod conjunct;
mod prune;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use colfmt_common::Result;
use colfmt_expr::bound::{FilterNode, Operand, Selectivity};
use colfmt_expr::{Condition, Predicate};
use foldhash::HashSet;

use self::conjunct::ConjunctReader;
use self::prune::{NodePruner, questions};
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Fragment, Part};
use crate::metrics::PruningStage;
use crate::selection::{SPARSE_IF_CHEAP, Selection};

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

/// Whether what is known of `fragment` without I/O leaves it no matching row.
pub(crate) fn rules_out(predicate: &Predicate, fragment: &dyn Fragment) -> bool {
    let stage = PruningStage::FileStatistics;
    predicate.conjuncts().iter().any(|conjunct| {
        let asked = questions(&conjunct.node, stage);
        let results = fragment.prune(&Vec::from_iter(asked.iter().map(AsRef::as_ref)));
        if results.is_empty() {
            return false;
        }
        let mut pruner = NodePruner {
            stage,
            rows: &Selection::all(fragment.stored_rows()),
            results: &mut results.into_iter(),
            misses: &mut Vec::new(),
        };
        pruner.prune(&conjunct.node).possible.is_none()
    })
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
        let asked: Vec<_> =
            self.pending.iter().flat_map(|pending| questions(&pending.node, stage)).collect();
        let asked: Vec<&Condition> = asked.iter().map(AsRef::as_ref).collect();
        let mut results = self.part.prune(stage, &asked, &self.rows)?.into_iter();
        let mut rows = self.rows.clone();
        for pending in &mut self.pending {
            let mut pruner = NodePruner {
                stage,
                rows: &self.rows,
                results: &mut results,
                misses: &mut pending.misses,
            };
            let pruned = pruner.prune(&pending.node);
            rows = rows.intersect(&pruned.possible);
            (pending.node, pending.proven) = (pruned.node, pending.proven.union(&pruned.proven));
        }
        self.pending.retain(|pending| rows.intersect(&pending.proven).count() < rows.count());
        self.keep(stage, rows);
        Ok(())
    }

    /// Puts last the conjunct that rejects the most rows for its cost, and first those that can fail.
    fn order(&mut self) {
        /// What skipping a row saves, beside only not testing it.
        const SKIPPING_GAIN: f64 = 3.0;
        if self.pending.len() < 2 {
            return;
        }
        self.pending.reverse();
        self.pending.sort_by_cached_key(|pending| {
            // Equal keys keep the order in which these were written.
            if pending.node.can_fail() {
                return None;
            }
            let cost = ConjunctReader::new(&pending.node, self.part, |_| false).cost();
            // Until there is a history, a search for a few values is taken to be selective.
            let guess = if pending.node.conditions().any(Condition::is_search) { 0.1 } else { 0.5 };
            let passed = pending.selectivity.passed.load(Relaxed) as f64 + guess;
            let share = passed / (pending.selectivity.tested.load(Relaxed) as f64 + 1.0);
            // The next column is still unpacked whole, unless so few rows are left that it skips.
            let saved = (1.0 - share).max(0.0)
                + SKIPPING_GAIN * (1.0 - share * SPARSE_IF_CHEAP as f64).max(0.0);
            // Floats that are not negative sort as their bits do.
            Some((saved / cost.max(1.0)).to_bits())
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
            if let FilterNode::Computed(computed) = leaf {
                let reason = match computed.has_bounds() {
                    true => "the bounds of its columns are too wide",
                    false => "statistics say nothing of its value",
                };
                log.record_miss(&format!("{:.60}", computed.sql()), reason);
            }
        }
        pending.misses.iter().for_each(|(column, reason)| log.record_miss(column, reason));
    }
}
