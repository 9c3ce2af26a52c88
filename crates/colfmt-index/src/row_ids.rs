//! Between the row ids that an index's files hold and the rows of a version.
//!
//! An id is a row's address, `fragment << 32 | offset`. A row is a number among the version's
//! live rows, as scans count them.

use std::sync::Arc;

use colfmt_common::Result;
use colfmt_scan::fragment::Fragment;
use colfmt_table::versioned::{TableFragment, TableVersion};

/// The ids of the rows in some fragments of a version.
pub(crate) struct RowIds {
    /// Ascending by id, each with the version's number for its first row.
    fragments: Vec<(Arc<TableFragment>, u64)>,
}

impl RowIds {
    /// Those of the fragments at these ascending positions.
    pub fn new(version: &TableVersion, fragments: &[usize]) -> Self {
        let fragment = |&at: &usize| {
            (version.fragments()[at].clone(), version.snapshot().fragments[at].first_row as u64)
        };
        Self { fragments: fragments.iter().map(fragment).collect() }
    }

    /// The row with that id, unless it is deleted or in none of the fragments.
    pub fn row(&self, id: u64) -> Result<Option<u64>> {
        let wanted = (id >> 32) as u32;
        let Ok(at) = self.fragments.binary_search_by_key(&wanted, |(it, _)| it.id()) else {
            return Ok(None);
        };
        let (fragment, first_row) = &self.fragments[at];
        Ok(fragment.live_rank(id as u32)?.map(|rank| first_row + rank))
    }

    pub fn is_remote(&self) -> bool {
        self.fragments.iter().any(|(fragment, _)| fragment.is_remote())
    }
}

/// The ids of the live rows of the fragment at `position`, in the order of the rows.
pub(crate) fn live_ids(version: &TableVersion, position: usize) -> Result<Vec<u64>> {
    let first = u64::from(version.fragments()[position].id()) << 32;
    let live = version.snapshot().fragments[position].fragment.live()?;
    let mut ids = Vec::with_capacity(live.count());
    live.ranges().for_each(|range| ids.extend(range.map(|offset| first | offset as u64)));
    Ok(ids)
}
