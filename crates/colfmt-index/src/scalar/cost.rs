//! Whether a look-up is cheaper than a scan. The unit is the work of reading and testing a number.

use arrow_schema::DataType;
use colfmt_scan::row_index::{Alternative, Answer, JUMP_ROWS};
use colfmt_scan::selection::Selection;

/// Putting a row that was found into a selection.
const FOUND_ROW: u64 = 6;
/// Reading such a row to test it again.
const RETEST: u64 = 2 * JUMP_ROWS as u64;
/// So little takes some tens of microseconds, and is not worth weighing.
const TRIVIAL: u64 = 50_000;

pub(super) const TOO_MANY_ROWS: Answer =
    Answer::PassedOver("so many rows may match that testing the column is quicker");

/// What a look-up may cost.
pub(super) struct Budget {
    scan: u64,
    limit: Option<usize>,
    /// Whether the index has checksums.
    is_trusted: bool,
}

/// Of reading and testing one value.
pub(super) fn value_cost(data_type: &DataType) -> u64 {
    match data_type {
        DataType::Boolean | DataType::Dictionary(..) => 1,
        other if other.is_primitive() => 1,
        other if other.is_nested() => 40,
        _ => 4,
    }
}

impl Budget {
    pub fn new(alternative: Alternative, column_type: &DataType, is_trusted: bool) -> Self {
        let scan = (alternative.rows as u64).saturating_mul(value_cost(column_type));
        Self { scan, limit: alternative.limit, is_trusted }
    }

    /// Whether it is worth so much `work` in the index to find so many `rows`.
    pub fn allows(&self, work: u64, rows: u64) -> bool {
        let each = FOUND_ROW + if self.is_trusted { 0 } else { RETEST };
        // The more rows match, the sooner a scan meets its limit.
        let share = self.limit.map_or(1.0, |limit| (limit as f64 / rows.max(1) as f64).min(1.0));
        let scan = (self.scan as f64 * share) as u64;
        rows.saturating_mul(each).saturating_add(work) <= scan.max(TRIVIAL)
    }

    pub fn answer(&self, rows: Selection) -> Answer {
        if self.is_trusted { Answer::Exactly(rows) } else { Answer::AtMost(rows) }
    }
}
