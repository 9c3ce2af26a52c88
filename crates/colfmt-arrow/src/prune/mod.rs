//! What a Parquet file's metadata says of a filter's conditions.
//!
//! Metadata only ever saves work, so whatever is missing, damaged or not to be trusted leaves the
//! rows in doubt, and they are read.

mod bloom;
mod bounds;
mod dictionary;
mod extent;
mod faults;
mod file_stats;
mod geometry;
mod page_index;
#[cfg(test)]
mod tests;
mod trust;
mod variant;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use colfmt_common::Result;
use colfmt_core::metadata::{ColumnChunk, Leaf};
use colfmt_expr::{Condition, Match};
use colfmt_scan::PruningStage;
use colfmt_scan::fragment::{PruneResult, RangeStats};
use colfmt_scan::selection::Selection;
pub(crate) use extent::group_bounds;
pub use file_stats::FieldStats;
pub(crate) use trust::Trust;

use crate::read::{ParquetFile, ParquetPart};
use crate::schema::{Column, ColumnShape};

/// A condition, and the chunks of its leaf in the row groups that are still of interest.
struct LeafCondition<'a> {
    condition: &'a Condition,
    leaf: Leaf,
    /// Whether the leaf holds the operand's values. If not, the operand is a struct or a list.
    is_operand: bool,
    /// Whether the schema rules out that the operand is null.
    required: bool,
    trust: Trust,
    chunks: Vec<Chunk>,
}

struct Chunk {
    metadata: Arc<ColumnChunk>,
    /// Counted from the part's first row.
    rows: Range<usize>,
}

impl Chunk {
    /// Tells it from the other chunks of its file.
    fn id(&self) -> u64 {
        self.metadata.byte_range().start
    }
}

pub(crate) fn prune(
    part: &ParquetPart,
    stage: PruningStage,
    conditions: &[&Condition],
    rows: &Selection,
) -> Result<Vec<PruneResult>> {
    let plain = conditions.iter().filter(|condition| condition.path_test().is_none());
    let subjects = plain.map(|condition| LeafCondition::new(part, condition, rows));
    let subjects: Vec<LeafCondition> = subjects.collect::<Option<_>>().unwrap_or_default();
    let mut answers = judge(part, stage, &subjects, rows)?.into_iter();
    let answer = |condition: &&Condition| match condition.path_test() {
        Some(test) => variant::prune(part, stage, condition, test, rows),
        None => Ok(answers.next().unwrap_or(PruneResult::Whole(Match::Some))),
    };
    conditions.iter().map(answer).collect()
}

fn judge(
    part: &ParquetPart,
    stage: PruningStage,
    subjects: &[LeafCondition],
    rows: &Selection,
) -> Result<Vec<PruneResult>> {
    let mut prune = match stage {
        PruningStage::Statistics => subjects.iter().map(bounds::judge_chunks).collect(),
        PruningStage::BloomFilter => bloom::judge(part, subjects)?,
        PruningStage::Dictionary => dictionary::judge(part, subjects)?,
        PruningStage::PageIndex => page_index::judge(part, subjects)?,
        _ => Vec::new(),
    };
    for (prune, subject) in prune.iter_mut().zip(subjects) {
        if let Some(boxes) = geometry::judge(part, stage, subject, rows)? {
            *prune = boxes;
        }
    }
    let unproven = prune.iter_mut().zip(subjects).filter(|(_, subject)| !subject.trust.may_prove);
    unproven.for_each(|(prune, _)| withdraw_proofs(prune));
    Ok(prune)
}

/// Leaves the rows that were said to match to be tested.
fn withdraw_proofs(prune: &mut PruneResult) {
    match prune {
        PruneResult::Ranges(row_ranges) => row_ranges.retain(|(_, verdict)| *verdict != Match::All),
        PruneResult::Whole(verdict @ Match::All) => *verdict = Match::Some,
        PruneResult::Stats { may_prove, .. } => *may_prove = false,
        _ => {}
    }
}

impl<'a> LeafCondition<'a> {
    fn new(part: &ParquetPart, condition: &'a Condition, rows: &Selection) -> Option<Self> {
        let positions = condition.operand().positions();
        Some(Self::at(part, condition, column_at(&part.file, positions)?, positions, rows))
    }

    /// For the `column` at these `positions` of the stored schema.
    fn at(
        part: &ParquetPart,
        condition: &'a Condition,
        column: &Column,
        positions: &[usize],
        rows: &Selection,
    ) -> Self {
        let file = &*part.file;
        let index = column.leaves.start;
        let wanted = part.groups.iter().filter(|group| {
            rows.next_from(group.rows.start).is_some_and(|row| row < group.rows.end)
        });
        let chunks = wanted.filter_map(|group| {
            Some(Chunk { metadata: part.chunk(group.index, index).ok()?, rows: group.rows.clone() })
        });
        Self {
            condition,
            leaf: file.footer.schema.leaves()[index],
            is_operand: matches!(column.shape, ColumnShape::Leaf),
            required: column.defined_at == 0,
            trust: Trust::new(&file.footer, positions, column),
            chunks: chunks.collect(),
        }
    }

    /// What a count of the leaf's nulls in that many `rows` says of the operand: whether no row is
    /// null, and whether all are.
    fn nulls(&self, count: Option<u64>, rows: usize) -> (bool, bool) {
        match count.filter(|_| self.trust.counts_null_parents && self.leaf.max_repetition == 0) {
            _ if self.required => (true, false),
            Some(count) => (count == 0, self.is_operand && count == rows as u64),
            None => (false, false),
        }
    }

    fn has_no_nulls(&self, chunk: &Chunk) -> bool {
        self.nulls(self.trust.chunk_nulls(&chunk.metadata), chunk.rows.len()).0
    }

    /// The answer to its condition from what is known of some stretches of rows, or why none is.
    fn answer(&self, missing: &'static str, ranges: Vec<RangeStats>) -> PruneResult {
        if self.condition.is_probe() && !ranges.is_empty() {
            return PruneResult::Stats { ranges, may_prove: true };
        }
        let verdict = |RangeStats { rows, stats, values }| match values {
            Some(values) => {
                Some((rows, self.condition.judge_values(&values, stats.no_nulls).ok()?))
            }
            None => Some((rows, self.condition.judge(&stats))),
        };
        row_ranges(missing, ranges.into_iter().filter_map(verdict))
    }

    /// The verdicts of the chunks, or why not one of them has any.
    fn by_chunk(
        &self,
        missing: &'static str,
        verdicts: impl IntoIterator<Item = Option<Match>>,
    ) -> PruneResult {
        let pairs = self.chunks.iter().zip(verdicts);
        row_ranges(
            missing,
            pairs.filter_map(|(chunk, verdict)| Some((chunk.rows.clone(), verdict?))),
        )
    }
}

fn row_ranges(
    missing: &'static str,
    found: impl Iterator<Item = (Range<usize>, Match)>,
) -> PruneResult {
    let found: Vec<_> = found.collect();
    if found.is_empty() { PruneResult::Missing(missing) } else { PruneResult::Ranges(found) }
}

pub(crate) fn column_at<'a>(file: &'a ParquetFile, positions: &[usize]) -> Option<&'a Column> {
    let (&first, deeper) = positions.split_first()?;
    deeper.iter().try_fold(file.columns.get(first)?, |column, &position| match &column.shape {
        ColumnShape::Struct(fields) => fields.get(position),
        _ => None,
    })
}
