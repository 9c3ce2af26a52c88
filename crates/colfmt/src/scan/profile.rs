//! What the metadata that is already in memory says of a column, for query planners.

use arrow_array::ArrayRef;
use colfmt_scan::internal::ScanContext;

use super::Scan;
use super::plan::Plan;
use crate::Result;
use crate::dataset::conform::conform;

/// A column's size and range, over all rows of a dataset.
#[derive(Debug)]
pub struct ColumnProfile {
    /// About how many bytes the files' values have once decoded.
    pub bytes: u64,
    /// For each file, pairs of a lower and an upper bound; every value lies within one pair.
    pub bounds: Option<Vec<ArrayRef>>,
}

impl ColumnProfile {
    /// Of the column at `position` of the dataset, in the type that `scan` gives it.
    pub fn new(scan: &Scan, position: usize) -> Result<Self> {
        let plan = Plan::new(&scan.clone().column_indices([position]))?;
        let (context, data_type) = (ScanContext::new(Some(1)), plan.schema.field(0).data_type());
        let (mut bytes, mut bounds) = (0_u64, Vec::new());
        for member in &plan.dataset.0.members {
            let (fragment, stored) = (&member.fragment, plan.columns_for(member)?.0.pop());
            let own = stored.as_ref().and_then(|column| fragment.bounds(column.index));
            bounds.push(own.and_then(|own| conform(&own, data_type).ok()));
            let Some(column) = stored else { continue };
            for rows in fragment.part_ranges() {
                let part = fragment.clone().part(rows, context.clone());
                bytes = bytes.saturating_add(part.decoded_bytes(&column));
            }
        }
        Ok(Self { bytes, bounds: bounds.into_iter().collect() })
    }
}
