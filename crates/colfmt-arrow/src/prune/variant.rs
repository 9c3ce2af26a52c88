//! What the columns of a shredded path say of a test of it.
//!
//! The `typed_value` speaks only for rows that have nothing in the `value` beside it. JSON's null is
//! as good as nothing, and is the one encoded value that sorts first: a zero byte.

use arrow_schema::{DataType, Field, Schema};
use colfmt_common::{Limits, Result};
use colfmt_core::metadata::ColumnChunk;
use colfmt_expr::bound::{Computed, FilterNode, PathTest};
use colfmt_expr::{Condition, Match, Predicate};
use colfmt_scan::PruningStage;
use colfmt_scan::fragment::{PruneResult, RangeStats};
use colfmt_scan::selection::Selection;

use super::{LeafCondition, Trust, column_at, judge};
use crate::read::ParquetPart;
use crate::read::variant::Occupancy;
use crate::schema::variant::PlacedLeaf;
use crate::schema::{Column, ColumnShape};

const ENCODED_NULL: [u8; 1] = [0];

impl ParquetPart {
    /// What a Variant's `value` leaf has in all row groups.
    pub(crate) fn occupancy(&self, value: &Column) -> Occupancy {
        let all = self.occupancies(value).into_iter();
        all.max().unwrap_or(Occupancy::Values)
    }

    /// The same for each row group.
    fn occupancies(&self, value: &Column) -> Vec<Occupancy> {
        let trust = Trust::of_leaf(&self.file.footer, value, None, true);
        let of_chunk = |chunk: &ColumnChunk| match trust.chunk_bounds(chunk) {
            _ if !matches!(value.shape, ColumnShape::Leaf) => Occupancy::Values,
            Some([_, max]) if max == ENCODED_NULL => Occupancy::Nulls,
            None if trust.chunk_nulls(chunk) == Some(chunk.levels) => Occupancy::Empty,
            _ => Occupancy::Values,
        };
        let chunks = self.groups.iter().map(|group| self.chunk(group.index, value.leaves.start));
        chunks.map(|chunk| chunk.map_or(Occupancy::Values, |chunk| of_chunk(&chunk))).collect()
    }
}

/// One stage of pruning, in one Variant column.
struct Pruner<'a> {
    part: &'a ParquetPart,
    stage: PruningStage,
    variant: &'a Condition,
}

pub(super) fn prune(
    part: &ParquetPart,
    stage: PruningStage,
    variant: &Condition,
    test: &PathTest,
    rows: &Selection,
) -> Result<PruneResult> {
    let column = column_at(&part.file, variant.operand().positions());
    let Some(ColumnShape::Variant(stored)) = column.map(|column| &column.shape) else {
        return Ok(PruneResult::Missing("it is not shredded"));
    };
    let Some(leaves) = stored.leaves_at(test.steps()) else {
        return Ok(PruneResult::Missing("the path is in an array, or ends at an object"));
    };
    let pruner = Pruner { part, stage, variant };
    let typed_rows = match &leaves.value {
        Some(value) => rows.intersect(&pruner.rows_without(value, rows)?),
        None => rows.clone(),
    };
    if typed_rows.is_none() {
        return Ok(PruneResult::Missing("the path has values that are not shredded"));
    }
    let node = match &leaves.typed {
        Some(typed) => test.for_type(typed.column.field.data_type()),
        None => FilterNode::Constant(test.matches_null()),
    };
    let may_prove = Trust::of_leaf(&part.file.footer, stored, None, true).may_prove;
    let result = match (&node, &leaves.typed) {
        (FilterNode::Constant(false), _) => PruneResult::Whole(Match::None),
        (FilterNode::Constant(true), _) if may_prove => PruneResult::Whole(Match::All),
        (FilterNode::Condition(condition), Some(typed)) => {
            pruner.ask(condition, typed, &typed_rows)?
        }
        (FilterNode::Computed(computed), Some(typed)) => {
            pruner.ask_computed(computed, typed, &typed_rows)?
        }
        _ => PruneResult::Whole(Match::Some),
    };
    Ok(within(result, &typed_rows))
}

impl Pruner<'_> {
    fn ask(&self, test: &Condition, leaf: &PlacedLeaf, rows: &Selection) -> Result<PruneResult> {
        let positions = [self.variant.operand().positions(), &leaf.positions].concat();
        let subject = LeafCondition::at(self.part, test, leaf.column, &positions, rows);
        let result = judge(self.part, self.stage, &[subject], rows)?.pop();
        Ok(result.unwrap_or(PruneResult::Whole(Match::Some)))
    }

    fn ask_computed(
        &self,
        computed: &Computed,
        leaf: &PlacedLeaf,
        rows: &Selection,
    ) -> Result<PruneResult> {
        let probe = computed.probes().next().filter(|_| computed.has_bounds());
        let probe = probe.filter(|_| self.stage != PruningStage::BloomFilter);
        let answer = probe.map(|probe| self.ask(&probe, leaf, rows)).transpose()?;
        let Some(PruneResult::Stats { ranges, may_prove }) = answer else {
            return Ok(PruneResult::Whole(Match::Some));
        };
        let verdicts = ranges.into_iter().map(|RangeStats { rows, stats, values }| match values {
            Some(values) => (rows, computed.judge_values(&values, stats.no_nulls)),
            None => (rows, computed.judge(&[&stats])),
        });
        Ok(PruneResult::Ranges(verdicts.filter(|it| may_prove || it.1 != Match::All).collect()))
    }

    /// Rows that are known to have nothing in `value`, or JSON's null.
    fn rows_without(&self, value: &PlacedLeaf, rows: &Selection) -> Result<Selection> {
        let groups = self.part.groups.iter().zip(self.part.occupancies(value.column));
        let blank = groups.filter(|(_, occupancy)| *occupancy < Occupancy::Values);
        let blank = Selection::from_ranges(rows.total(), blank.map(|it| it.0.rows.clone()));
        let others = rows.intersect(&blank.complement());
        if self.stage != PruningStage::PageIndex || others.is_none() {
            return Ok(blank);
        }
        let name = &self.variant.operand().path()[0];
        let schema = Schema::new(vec![Field::new(name, DataType::Binary, true)]);
        let has_value = colfmt_expr::Column::named(name).gt(ENCODED_NULL.to_vec());
        let has_value = Predicate::bind(&has_value, &schema, &Limits::default())?;
        let condition = has_value.conjuncts().iter().find_map(|it| it.node.conditions().next());
        let answer = condition.map(|it| self.ask(it, value, &others)).transpose()?;
        let Some(PruneResult::Ranges(pages)) = answer else { return Ok(blank) };
        let pages = pages.into_iter().filter(|(_, verdict)| *verdict == Match::None);
        Ok(blank.union(&Selection::from_ranges(rows.total(), pages.map(|(rows, _)| rows))))
    }
}

/// `result`, for only these `rows`.
fn within(result: PruneResult, rows: &Selection) -> PruneResult {
    let verdicts = match result {
        _ if rows.is_all() => return result,
        PruneResult::Whole(verdict) => vec![(0..rows.total(), verdict)],
        PruneResult::Ranges(verdicts) => verdicts,
        other => return other,
    };
    let mut kept = Vec::new();
    for (range, verdict) in verdicts.into_iter().filter(|(_, verdict)| *verdict != Match::Some) {
        let own = rows.slice(range.clone());
        kept.extend(own.ranges().map(|it| (range.start + it.start..range.start + it.end, verdict)));
    }
    PruneResult::Ranges(kept)
}
