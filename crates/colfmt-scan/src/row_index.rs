//! Indexes that find the rows of a filter without reading its columns.
//!
//! Each test of one column is put to that column's indexes. What they answer is joined as the
//! filter joins the tests, into the rows that may match and those that are known to.

use std::sync::Arc;

use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::nesting::value_type;
use colfmt_expr::Predicate;
use colfmt_expr::bound::{FilterNode, Junction, Operand};
use colfmt_io::traffic::IoCounter;

use crate::context::ScanContext;
use crate::selection::Selection;
use crate::snapshot::Snapshot;

/// Jumping to a row takes about as long as reading so many in order.
pub const JUMP_ROWS: usize = 100;

/// Gives the segments of a snapshot's indexes, those for selective tests first.
pub type IndexLister = Arc<dyn Fn() -> Result<Arc<[IndexSegment]>> + Send + Sync>;

/// Finds rows by the values of one column.
pub trait RowIndex: Send + Sync {
    /// The rows that pass `test`, which reads only that column and cannot fail, unless the
    /// `alternative` is cheaper. What it reads goes to `counter`.
    fn look_up(
        &self,
        test: &FilterNode,
        alternative: Alternative,
        counter: &IoCounter,
    ) -> Result<Answer>;
}

/// What a scan does without an index.
#[derive(Clone, Copy)]
pub struct Alternative {
    /// It reads and tests about so many values of the column.
    pub rows: usize,
    /// It ends when so many rows have matched.
    pub limit: Option<usize>,
}

/// What an index says to a test. Its rows are out of the snapshot's, and among those it covers.
pub enum Answer {
    /// These rows pass, and no others.
    Exactly(Selection),
    /// No others pass, but these still have to be tested.
    AtMost(Selection),
    /// Why it does not say.
    PassedOver(&'static str),
}

/// An index, or one of several parts that share its name and cover different rows.
pub struct IndexSegment {
    /// What users call the index.
    pub name: String,
    /// The names from the top-level column down to the indexed field.
    pub path: Vec<String>,
    /// The type that the field has in its table.
    pub data_type: DataType,
    /// The rows that it covers, out of the snapshot's.
    pub rows: Selection,
    /// Its content.
    pub index: Box<dyn RowIndex>,
}

impl IndexSegment {
    /// A dataset may give a column another type than its table does.
    fn serves(&self, operand: &Operand) -> bool {
        self.path == operand.path() && value_type(&self.data_type) == operand.stored_type()
    }
}

/// What indexes have made of a predicate.
pub struct IndexedRows {
    /// No other of the wanted rows matches.
    pub possible: Selection,
    /// For each conjunct, the rows that are known to pass it.
    pub proven: Vec<Selection>,
}

impl IndexedRows {
    /// Asks the indexes of `snapshot`, unless it has none of the columns of `predicate`. `wanted`
    /// gives the rows that would be tested.
    pub fn find(
        snapshot: &Snapshot,
        predicate: &Predicate,
        wanted: impl FnOnce() -> Selection,
        limit: Option<usize>,
        context: &ScanContext,
    ) -> Result<Option<Self>> {
        let Some(list) = snapshot.indexes.get() else { return Ok(None) };
        let all = list()?;
        let conjuncts = predicate.conjuncts();
        let operands: Vec<_> = conjuncts.iter().flat_map(|it| it.node.operands()).collect();
        let is_tested = |it: &&IndexSegment| operands.iter().any(|read| read.path() == it.path);
        let segments: Vec<_> = all.iter().filter(is_tested).collect();
        if segments.is_empty() {
            return Ok(None);
        }
        // Other tests decide how soon a limit is met.
        let limit = limit.filter(|_| conjuncts.len() == 1);
        let search = Search { segments, limit, context };
        let mut possible = wanted();
        let mut proven = vec![Selection::none(possible.total()); conjuncts.len()];
        let mut order: Vec<usize> = (0..conjuncts.len()).collect();
        order.retain(|&at| !conjuncts[at].node.can_fail());
        order.sort_by_cached_key(|&at| search.priority(&conjuncts[at].node));
        for at in order {
            let found = search.node(&conjuncts[at].node, &possible)?;
            possible = found.possible;
            proven[at] = found.proven;
        }
        for segment in &search.segments {
            let reason = match operands.iter().any(|operand| segment.serves(operand)) {
                true => "the test of its column can fail, or depends on a column without an index",
                false => "the dataset gives its column another type",
            };
            context.pruning.passed_over(&segment.name, reason);
        }
        Ok(Some(Self { possible, proven }))
    }
}

struct Search<'a> {
    segments: Vec<&'a IndexSegment>,
    limit: Option<usize>,
    context: &'a ScanContext,
}

/// Both are among the rows that were wanted.
struct Found {
    possible: Selection,
    proven: Selection,
}

impl Found {
    fn nothing_about(wanted: &Selection) -> Self {
        Self { possible: wanted.clone(), proven: Selection::none(wanted.total()) }
    }
}

impl Search<'_> {
    /// The position of the first segment that `node` can use, if indexes can rule out any row.
    fn priority(&self, node: &FilterNode) -> Option<usize> {
        match (node, &node.operands()[..]) {
            (FilterNode::Chain(Junction::And, links), _) => {
                links.iter().filter_map(|link| self.priority(link)).min()
            }
            (FilterNode::Chain(_, links), _) => {
                links.iter().try_fold(0, |last, link| Some(last.max(self.priority(link)?)))
            }
            (_, [operand]) => self.segments.iter().position(|segment| segment.serves(operand)),
            _ => None,
        }
    }

    fn node(&self, node: &FilterNode, wanted: &Selection) -> Result<Found> {
        match node {
            _ if self.priority(node).is_none() => Ok(Found::nothing_about(wanted)),
            FilterNode::Chain(junction, links) => self.chain(*junction, links, wanted),
            leaf => self.leaf(leaf, wanted),
        }
    }

    /// By halves, so that no row is copied once for each of many links.
    fn chain(&self, junction: Junction, links: &[FilterNode], wanted: &Selection) -> Result<Found> {
        if let [link] = links {
            return self.node(link, wanted);
        }
        let (first, second) = links.split_at(links.len() / 2);
        let first = self.chain(junction, first, wanted)?;
        Ok(match junction {
            Junction::And => {
                let second = self.chain(junction, second, &first.possible)?;
                Found { proven: first.proven.intersect(&second.proven), ..second }
            }
            Junction::Or => {
                let second = self.chain(junction, second, wanted)?;
                let possible = first.possible.union(&second.possible);
                Found { possible, proven: first.proven.union(&second.proven) }
            }
        })
    }

    fn leaf(&self, test: &FilterNode, wanted: &Selection) -> Result<Found> {
        check_interrupt()?;
        let log = &self.context.pruning;
        let operand = test.operands()[0];
        let mut found = Found::nothing_about(wanted);
        let mut unanswered = wanted.clone();
        for segment in self.segments.iter().filter(|segment| segment.serves(operand)) {
            let own = unanswered.intersect(&segment.rows);
            if own.is_none() {
                log.passed_over(&segment.name, "none of the rows that it covers is left to test");
                continue;
            }
            let covered = segment.rows.count();
            let jumps = own.ranges().take(covered / JUMP_ROWS).count();
            let rows = covered.min(own.count() + jumps * JUMP_ROWS);
            let alternative = Alternative { rows, limit: self.limit };
            let answer = segment.index.look_up(test, alternative, &self.context.traffic.metadata);
            let name = format_args!("the index {:?} (drop it, or create it again)", segment.name);
            let (rows, is_exact) = match answer.map_err(|error| error.context(name))? {
                Answer::Exactly(rows) => (rows.intersect(&own), true),
                Answer::AtMost(rows) => (rows.intersect(&own), false),
                Answer::PassedOver(reason) => {
                    log.passed_over(&segment.name, reason);
                    continue;
                }
            };
            log.used_index(&segment.name, rows.count());
            let others = own.complement();
            unanswered = unanswered.intersect(&others);
            found.possible = found.possible.intersect(&others).union(&rows);
            if is_exact {
                found.proven = found.proven.union(&rows);
            }
        }
        Ok(found)
    }
}
