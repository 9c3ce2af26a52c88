//! Between the row ids that an index's files hold and the rows of a version.
//!
//! An id is a row's address, `fragment << 32 | offset`, or its stable id. A row is a number among
//! the version's live rows, as scans count them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter;
use colfmt_common::{Result, ensure};
use colfmt_scan::fragment::Fragment;
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::versioned::{RowIdMap, TableFragment, TableVersion};

use crate::listing::ListedSegment;

/// With more ids than one for so many rows, setting bits is quicker than sorting.
const DENSE: usize = 256;

/// The ids of the rows that a segment answers for.
pub(crate) struct RowIds {
    /// Ascending by id.
    fragments: Vec<Covered>,
    snapshot: Arc<Snapshot>,
    map: RowIdMap,
}

struct Covered {
    id: u32,
    stored_rows: usize,
    /// Among the version's fragments.
    position: usize,
    fragment: Arc<TableFragment>,
}

impl Covered {
    /// Sets the bits of `offsets` in `mask`, which is empty at first.
    fn mark(&self, offsets: impl Iterator<Item = u32>, mask: &mut Vec<u64>) -> Result<()> {
        let Self { id, stored_rows: rows, .. } = *self;
        mask.resize(rows.div_ceil(64), 0);
        let last = offsets.fold(0, |last, offset| {
            if let Some(word) = mask.get_mut(offset as usize / 64) {
                *word |= 1 << (offset % 64);
            }
            last.max(offset)
        });
        ensure!((last as usize) < rows, "it has row {last} of fragment {id}, which has {rows}");
        Ok(())
    }
}

/// The ids that have an upper half and each of some lower ones.
pub(crate) fn ids_of(
    (upper, lower): (u32, impl Iterator<Item = u32>),
) -> impl Iterator<Item = u64> {
    lower.map(move |lower| u64::from(upper) << 32 | u64::from(lower))
}

impl RowIds {
    pub fn new(version: &TableVersion, segment: &ListedSegment) -> Result<Self> {
        let covered = |&position: &usize| {
            let fragment = version.fragments()[position].clone();
            Covered { id: fragment.id(), stored_rows: fragment.stored_rows(), position, fragment }
        };
        Ok(Self {
            fragments: segment.fragments.iter().map(covered).collect(),
            snapshot: version.snapshot().clone(),
            map: version.row_id_map(&segment.entry)?,
        })
    }

    /// The row with that id, unless it is deleted or in none of the fragments.
    pub fn row(&self, id: u64) -> Result<Option<u64>> {
        let Some((at, offset)) = self.place(id) else { return Ok(None) };
        let Covered { fragment, position, .. } = &self.fragments[at];
        let first_row = self.snapshot.fragments[*position].first_row as u64;
        Ok(fragment.live_rank(offset)?.map(|rank| first_row + rank))
    }

    /// The [`Self::row`] of each of `count` ids, which come in any order and may repeat. Each of
    /// `groups` is an upper half and the lower halves that go with it.
    pub fn selection(
        &self,
        count: usize,
        groups: impl Iterator<Item = (u32, impl Iterator<Item = u32>)>,
    ) -> Result<Selection> {
        if count > self.snapshot.rows / DENSE {
            return self.dense_selection(groups);
        }
        let mut rows = Vec::with_capacity(count);
        for id in groups.flat_map(ids_of) {
            rows.extend(self.row(id)?.map(|row| row as usize));
        }
        rows.sort_unstable();
        Ok(Selection::from_rows(self.snapshot.rows, rows))
    }

    fn dense_selection(
        &self,
        groups: impl Iterator<Item = (u32, impl Iterator<Item = u32>)>,
    ) -> Result<Selection> {
        let mut masks = vec![Vec::new(); self.fragments.len()];
        for (upper, lower) in groups {
            if !self.map.is_identity() {
                for (at, offset) in ids_of((upper, lower)).filter_map(|id| self.place(id)) {
                    self.fragments[at].mark([offset].into_iter(), &mut masks[at])?;
                }
            } else if let Some((at, _)) = self.place(u64::from(upper) << 32) {
                self.fragments[at].mark(lower, &mut masks[at])?;
            }
        }
        let mut pieces = Vec::new();
        let mut end = 0;
        for (covered, mask) in self.fragments.iter().zip(masks).filter(|it| !it.1.is_empty()) {
            let mask = BooleanBuffer::new(mask.into(), 0, covered.stored_rows);
            let entry = &self.snapshot.fragments[covered.position];
            let live = BooleanArray::from(entry.fragment.live()?.to_mask());
            let found = filter(&BooleanArray::from(mask), &live)?;
            pieces.push(Selection::none(entry.first_row - end));
            pieces.push(Selection::from_mask(found.as_boolean().values().clone()));
            end = entry.rows().end;
        }
        pieces.push(Selection::none(self.snapshot.rows - end));
        Ok(Selection::concat(&pieces))
    }

    /// The position of a row's fragment among those that are covered, and its offset there.
    fn place(&self, id: u64) -> Option<(usize, u32)> {
        let address = if self.map.is_identity() { id } else { self.map.address(id)? };
        let at = self.fragments.binary_search_by_key(&((address >> 32) as u32), |it| it.id);
        Some((at.ok()?, address as u32))
    }

    pub fn is_remote(&self) -> bool {
        self.fragments.iter().any(|it| it.fragment.is_remote())
    }
}

/// What an index calls rows by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IdKind {
    /// Their stable ids if they have such, and otherwise their addresses.
    RowId,
    Address,
}

/// The ids of the live rows of the fragment at `position`, in the order of the rows.
pub(crate) fn live_ids(version: &TableVersion, position: usize) -> Result<Vec<u64>> {
    some_live_ids(version, position, 0..usize::MAX, IdKind::RowId)
}

/// The same for those live rows that have these `ranks` among the fragment's.
pub(crate) fn some_live_ids(
    version: &TableVersion,
    position: usize,
    ranks: Range<usize>,
    kind: IdKind,
) -> Result<Vec<u64>> {
    let fragment = &version.fragments()[position];
    let own = (kind == IdKind::RowId).then(|| fragment.row_ids()).transpose()?;
    let first = u64::from(fragment.id()) << 32;
    let id = |offset| own.as_ref().map_or(first | offset as u64, |own| own.get(offset as u32));
    let live = version.snapshot().fragments[position].fragment.live()?.window(ranks);
    let mut ids = Vec::with_capacity(live.count());
    live.ranges().for_each(|range| ids.extend(range.map(id)));
    Ok(ids)
}
