//! The filters that a join makes of its build side's keys, while the query runs.
//!
//! They are hints: the join drops the same rows itself. So one is used only where it is likely to
//! spare more than testing it costs.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, DynamicFilterPhysicalExpr, InListExpr, in_list, lit,
};
use datafusion::physical_plan::joins::HashTableLookupExpr;

use crate::value::constant;

/// A hint that leaves more than this share of the rows is passed over.
const MAX_SHARE: f64 = 0.25;

/// A longer list takes more time to make than it is likely to spare.
const MAX_LISTED_KEYS: usize = 4096;

/// A hint that leaves too many rows of a batch is tried again after so many more.
const SKIPPED_BATCHES: usize = 31;

/// Tests hints on decoded batches. A scan cannot take the probe of a join's hash table, and nothing
/// but trying it tells how many rows it leaves.
pub(crate) struct BatchFilter {
    /// Each with the number of batches that are still to pass untested.
    hints: Vec<(PhysicalExprRef, usize)>,
}

impl BatchFilter {
    pub fn new(hints: &[PhysicalExprRef]) -> Self {
        Self { hints: hints.iter().map(|hint| (hint.clone(), 0)).collect() }
    }

    pub fn apply(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        for (hint, to_skip) in &mut self.hints {
            let rows = batch.num_rows();
            if *to_skip > 0 || rows == 0 {
                *to_skip = to_skip.saturating_sub(1);
                continue;
            }
            let matches = hint.evaluate(&batch)?.into_array(rows)?;
            let matches = as_boolean_array(&matches)?;
            if matches.true_count() as f64 <= MAX_SHARE * rows as f64 {
                batch = filter_record_batch(&batch, matches)?;
            } else {
                *to_skip = SKIPPED_BATCHES;
            }
        }
        Ok(batch)
    }
}

/// What `hint` says by now, if that is worth testing on rows with these `statistics`.
pub(crate) fn selective(
    hint: &PhysicalExprRef,
    schema: &Schema,
    statistics: &Statistics,
) -> Option<PhysicalExprRef> {
    let current = hint.downcast_ref::<DynamicFilterPhysicalExpr>()?.current().ok()?;
    let current = with_lists(&current, schema);
    (share(&current, statistics) <= MAX_SHARE).then_some(current)
}

/// `expr`, with lists that keep no fewer rows in place of its probes of hash tables.
fn with_lists(expr: &PhysicalExprRef, schema: &Schema) -> PhysicalExprRef {
    match expr.downcast_ref::<BinaryExpr>() {
        Some(binary) if matches!(binary.op(), Operator::And | Operator::Or) => {
            let [left, right] = [binary.left(), binary.right()].map(|it| with_lists(it, schema));
            Arc::new(BinaryExpr::new(left, *binary.op(), right))
        }
        _ => as_list(expr, schema).unwrap_or_else(|| expr.clone()),
    }
}

/// The integers that a hash table may hold, if they are few. It tells only whether a range has any.
fn as_list(probe: &PhysicalExprRef, schema: &Schema) -> Option<PhysicalExprRef> {
    let bitmap = probe.downcast_ref::<HashTableLookupExpr>()?.pruning_bitmap()?;
    let bitmap = Some(bitmap).filter(|it| it.fill_stats().0 <= MAX_LISTED_KEYS)?;
    let [key] = probe.children()[..] else { return None };
    let data_type = key.data_type(schema).ok().filter(DataType::is_integer)?;
    let count = 1_i128 << (8 * data_type.primitive_width()?);
    let least = if data_type.is_signed_integer() { -count / 2 } else { 0 };
    let (mut ranges, mut keys) = (vec![(least, count)], Vec::new());
    while let Some((first, count)) = ranges.pop() {
        if keys.len() > MAX_LISTED_KEYS {
            return None;
        }
        match count {
            _ if !bitmap.may_contain_range(first as u64, (first + count - 1) as u64) => {}
            1 => keys.push(first),
            _ => ranges.extend([(first + count / 2, count / 2), (first, count / 2)]),
        }
    }
    let literal = |key: i128| match u64::try_from(key) {
        Ok(key) => ScalarValue::from(key).cast_to(&data_type).map(lit),
        Err(_) => ScalarValue::from(key as i64).cast_to(&data_type).map(lit),
    };
    let list = keys.into_iter().map(literal).collect::<Result<_>>().ok()?;
    in_list(key.clone(), list, &false, schema).ok()
}

/// The share of rows that pass, if values are spread evenly between their bounds.
fn share(expr: &PhysicalExprRef, statistics: &Statistics) -> f64 {
    let share = |expr| share(expr, statistics);
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        let (left, right) = (binary.left(), binary.right());
        let rank = || rank(constant(right)?, bounds(left, statistics)?);
        match binary.op() {
            // The two ends of a range cut off different rows.
            Operator::And => (share(left) + share(right) - 1.0).max(0.0),
            Operator::Or => (share(left) + share(right)).min(1.0),
            Operator::Lt | Operator::LtEq => rank().unwrap_or(1.0),
            Operator::Gt | Operator::GtEq => 1.0 - rank().unwrap_or(0.0),
            _ => 1.0,
        }
    } else if let Some(list) = expr.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
        // Keys without a known range, such as strings, are taken to be many.
        let span = bounds(list.expr(), statistics).and_then(|[min, max]| max.distance(min));
        span.map_or(0.0, |span| (list.len() as f64 / (span as f64 + 1.0)).min(1.0))
    } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
        let results = case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
        results.map(share).fold(0.0, f64::max)
    } else if constant(expr) == Some(&ScalarValue::Boolean(Some(false))) {
        0.0
    } else {
        1.0
    }
}

fn bounds<'a>(expr: &PhysicalExprRef, statistics: &'a Statistics) -> Option<[&'a ScalarValue; 2]> {
    let column = statistics.column_statistics.get(expr.downcast_ref::<Column>()?.index())?;
    Some([column.min_value.get_value()?, column.max_value.get_value()?])
}

/// Where `value` lies, from 0 at the lower bound to 1 at the upper.
fn rank(value: &ScalarValue, [min, max]: [&ScalarValue; 2]) -> Option<f64> {
    let above = if value > min { value.distance(min)? } else { 0 };
    Some((above as f64 / max.distance(min)?.max(1) as f64).min(1.0))
}
