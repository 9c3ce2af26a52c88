//! What a table's metadata says of the values in a file, and what that means for a filter.

use arrow_array::ArrayRef;
use colfmt_expr::{Condition, Match, OrderKey, ValueStats};
use colfmt_scan::fragment::{PruneResult, RangeStats};

use super::MappedField;

/// The statistics of one file. They are asked for only when something needs them.
///
/// A `path` leads from a top-level column through structs to a field.
pub trait FileStats: Send + Sync {
    /// What is known of the field at `path`.
    fn column(&self, path: &[&MappedField]) -> ColumnStats;

    /// False if the field has none of the `values`, which are keys of its type in the table.
    fn may_hold(&self, _path: &[&MappedField], _values: &[OrderKey]) -> bool {
        true
    }
}

/// What is known of one field in a file's live rows. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct ColumnStats {
    /// One row of the field's type in the table. No value is below it, and none need equal it.
    pub min: Option<ArrayRef>,
    /// The same from above, NaN aside. So a string that was cut short must have been raised.
    pub max: Option<ArrayRef>,
    /// The rows in which it, or a struct around it, is null.
    pub nulls: Option<u64>,
    /// The rows in which it is NaN.
    pub nans: Option<u64>,
}

impl ColumnStats {
    fn for_condition(&self, condition: &Condition, rows: usize) -> ValueStats {
        let key = |bound: &Option<ArrayRef>| condition.keys(bound.as_ref()?).pop().flatten();
        let is_float = condition.operand().stored_type().is_floating();
        let is_nan = |key: &OrderKey| is_float && *key == OrderKey::from_float(f64::NAN);
        let mut bounds = [key(&self.min), key(&self.max)];
        // A writer that let NaN into one bound compared with it, which spoils the other too.
        if bounds.iter().flatten().any(is_nan)
            || matches!(&bounds, [Some(min), Some(max)] if min > max)
        {
            bounds = [None, None];
        }
        // Bounds are of values, so they speak against a count that leaves none.
        let all_null = self.nulls == Some(rows as u64) && bounds == [None, None];
        let [min, max] = bounds;
        ValueStats {
            min,
            max,
            no_nulls: self.nulls == Some(0),
            no_values: all_null || is_float && self.nans == Some(rows as u64),
            no_nans: all_null || self.nans == Some(0),
            extent: None,
        }
    }
}

/// Whether `stats` rule out all `rows` of a file. They are never trusted to prove a match.
pub(super) fn judge(
    stats: &dyn FileStats,
    path: &[&MappedField],
    condition: &Condition,
    rows: usize,
) -> PruneResult {
    let known = stats.column(path).for_condition(condition, rows);
    if condition.is_probe() {
        let ranges = vec![RangeStats { rows: 0..rows, stats: known, values: None }];
        return PruneResult::Stats { ranges, may_prove: false };
    }
    let is_absent = || {
        condition.judge_absent(known.no_nulls) == Match::None
            && condition.wanted_keys().is_some_and(|values| !stats.may_hold(path, values))
    };
    let is_ruled_out = condition.judge(&known) == Match::None || is_absent();
    PruneResult::Whole(if is_ruled_out { Match::None } else { Match::Some })
}
