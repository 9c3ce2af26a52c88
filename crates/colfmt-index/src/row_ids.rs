//! Between the row ids that an index's files hold and the rows of a version.
//!
//! An id is a row's address, `fragment << 32 | offset`, or its stable id. A row is a number among
//! the version's live rows, as scans count them.

use std::sync::Arc;

use colfmt_common::Result;
use colfmt_scan::fragment::Fragment;
use colfmt_table::versioned::{RowIdMap, TableFragment, TableVersion};

use crate::listing::ListedSegment;

/// The ids of the rows that a segment answers for.
pub(crate) struct RowIds {
    /// Ascending by id, each with the version's number for its first row.
    fragments: Vec<(Arc<TableFragment>, u64)>,
    map: RowIdMap,
}

impl RowIds {
    pub fn new(version: &TableVersion, segment: &ListedSegment) -> Result<Self> {
        let fragment = |&at: &usize| {
            (version.fragments()[at].clone(), version.snapshot().fragments[at].first_row as u64)
        };
        let fragments = segment.fragments.iter().map(fragment).collect();
        Ok(Self { fragments, map: version.row_id_map(&segment.entry)? })
    }

    /// The row with that id, unless it is deleted or in none of the fragments.
    pub fn row(&self, id: u64) -> Result<Option<u64>> {
        let Some(address) = self.map.address(id) else { return Ok(None) };
        let wanted = (address >> 32) as u32;
        let Ok(at) = self.fragments.binary_search_by_key(&wanted, |(it, _)| it.id()) else {
            return Ok(None);
        };
        let (fragment, first_row) = &self.fragments[at];
        Ok(fragment.live_rank(address as u32)?.map(|rank| first_row + rank))
    }

    pub fn is_remote(&self) -> bool {
        self.fragments.iter().any(|(fragment, _)| fragment.is_remote())
    }
}

/// The ids of the live rows of the fragment at `position`, in the order of the rows.
pub(crate) fn live_ids(version: &TableVersion, position: usize) -> Result<Vec<u64>> {
    let all = version.fragments()[position].row_ids()?;
    let live = version.snapshot().fragments[position].fragment.live()?;
    let mut ids = Vec::with_capacity(live.count());
    live.ranges().for_each(|range| ids.extend(range.map(|offset| all.get(offset as u32))));
    Ok(ids)
}
