//! What the planner is told about a scan's rows, from metadata alone.
//!
//! Row counts are exact, so that `count(*)` reads nothing. Bounds are only ever estimates: writers
//! may widen them, and the row that had one may be deleted.

use std::sync::OnceLock;

use colfmt::Scan;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision::{self, Absent, Exact, Inexact};
use datafusion::common::{ColumnStatistics, Result, ScalarValue, Statistics};

use crate::external;

/// The statistics of a table's columns, each gathered when a query first uses it.
#[derive(Debug)]
pub(crate) struct Profiles {
    scan: Scan,
    schema: SchemaRef,
    rows: usize,
    columns: Vec<OnceLock<ColumnStatistics>>,
}

impl Profiles {
    pub fn new(scan: Scan, schema: SchemaRef, rows: u64) -> Self {
        let columns = vec![OnceLock::new(); schema.fields().len()];
        Self { scan, schema, rows: rows as usize, columns }
    }

    /// The number of rows, and nothing that takes work.
    pub fn row_count(&self) -> Statistics {
        Statistics::new_unknown(&self.schema).with_num_rows(Exact(self.rows))
    }

    /// Of all rows of the columns at `positions`.
    pub fn statistics(&self, positions: &[usize]) -> Result<Statistics> {
        let columns = positions.iter().map(|&position| self.column(position));
        Ok(totalled(Exact(self.rows), columns.collect::<Result<_>>()?))
    }

    fn column(&self, position: usize) -> Result<ColumnStatistics> {
        if let Some(known) = self.columns[position].get() {
            return Ok(known.clone());
        }
        let profile = self.scan.column_profile(position).map_err(external)?;
        let field = self.schema.field(position);
        let bytes = match field.data_type().primitive_width() {
            Some(width) => self.rows.saturating_mul(width),
            None => usize::try_from(profile.bytes).unwrap_or(usize::MAX),
        };
        let extremes = profile.bounds.as_deref().and_then(extremes);
        let [min_value, max_value] = extremes.map_or([Absent, Absent], |both| both.map(Inexact));
        let statistics = ColumnStatistics {
            null_count: if field.is_nullable() { Absent } else { Exact(0) },
            min_value,
            max_value,
            byte_size: Inexact(bytes),
            ..ColumnStatistics::new_unknown()
        };
        Ok(self.columns[position].get_or_init(|| statistics).clone())
    }
}

/// The least and the greatest of pairs of bounds, unless a pair makes no sense.
fn extremes(files: &[ArrayRef]) -> Option<[ScalarValue; 2]> {
    let mut extremes: Option<[ScalarValue; 2]> = None;
    for pairs in files {
        for first in (0..pairs.len() / 2).map(|pair| pair * 2) {
            let bound = |at| ScalarValue::try_from_array(pairs, at).ok().filter(|b| !b.is_null());
            let (low, high) =
                bound(first).zip(bound(first + 1)).filter(|(low, high)| low <= high)?;
            extremes = Some(match extremes {
                None => [low, high],
                Some([min, max]) => {
                    [if low < min { low } else { min }, if high > max { high } else { max }]
                }
            });
        }
    }
    extremes
}

pub(crate) fn of_first_columns(mut statistics: Statistics, count: usize) -> Statistics {
    statistics.column_statistics.truncate(count);
    totalled(statistics.num_rows, statistics.column_statistics)
}

/// Of one in so many `partitions`.
pub(crate) fn of_partition(whole: Statistics, partitions: usize) -> Statistics {
    if partitions == 1 {
        return whole;
    }
    let (mut whole, part) = (whole.to_inexact(), |all: usize| all.div_ceil(partitions));
    for column in &mut whole.column_statistics {
        column.byte_size = column.byte_size.map(part);
    }
    totalled(whole.num_rows.map(part), whole.column_statistics)
}

fn totalled(num_rows: Precision<usize>, column_statistics: Vec<ColumnStatistics>) -> Statistics {
    let sizes = column_statistics.iter().map(|column| column.byte_size);
    let total_byte_size = sizes.fold(Inexact(0), |sum, bytes| sum.add(&bytes));
    Statistics { num_rows, total_byte_size, column_statistics }
}
