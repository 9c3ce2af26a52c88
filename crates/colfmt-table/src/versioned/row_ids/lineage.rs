//! Keeps each row's id and versions through a change. Without stable row ids, nothing happens.
//!
//! ```text
//!                          id     created   updated
//! a new row                next   now       now
//! an updated row           same   same      now
//! a row with a new column  same   same      now
//! a compacted row          same   same      same
//! ```

use std::ops::Range;

use colfmt_common::{Error, ErrorKind, Result};
use roaring::RoaringBitmap;

use super::runs::{
    RowIds, RowVersions, encode_id_range, encode_ids, encode_version_runs, encode_versions,
};
use crate::versioned::edit::FragmentRows;
use crate::versioned::messages::{Fragment, Manifest, Operation};
use crate::versioned::rows::Address;
use crate::versioned::table_version::TableVersion;

/// Why rows are written again.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::versioned) enum Move {
    Update,
    Compaction,
}

/// All that a fragment's entry says of its rows.
pub(super) struct Lineage {
    pub ids: RowIds,
    pub created: RowVersions,
    pub updated: RowVersions,
}

impl Lineage {
    pub fn of(fragment: &Fragment) -> Result<Self> {
        Ok(Self {
            ids: RowIds::decode(fragment)?,
            created: RowVersions::decode(fragment, fragment.created_at.as_ref())?,
            updated: RowVersions::decode(fragment, fragment.updated_at.as_ref())?,
        })
    }
}

/// The places of `rows` among themselves, in order.
pub(in crate::versioned) fn in_order(
    rows: &[FragmentRows],
) -> impl Iterator<Item = Option<Address>> {
    let each = rows.iter().enumerate();
    each.flat_map(|(at, rows)| rows.offsets.iter().map(move |offset| Some((at, offset as usize))))
}

/// Gives the rows of the `added` fragments what their `origins` among `rows` had. A row without an
/// origin is new.
pub(in crate::versioned) fn inherit(
    table: &TableVersion,
    added: &mut [Fragment],
    rows: &[FragmentRows],
    mut origins: impl Iterator<Item = Option<Address>>,
    why: Move,
) -> Result<()> {
    if !table.has_stable_row_ids() {
        return Ok(());
    }
    let old = rows.iter().map(|rows| Lineage::of(&rows.fragment.entry));
    let old: Vec<_> = table.file.placed(old.collect())?;
    let now = table.version() + 1;
    let mut next_id = table.manifest().next_row_id;
    for fragment in added {
        let (mut ids, mut created, mut updated) = <(Vec<u64>, Vec<u64>, Vec<u64>)>::default();
        for origin in origins.by_ref().take(fragment.stored_rows as usize) {
            let Some((old, offset)) = origin.map(|(at, offset)| (&old[at], offset as u32)) else {
                ids.extend(allocate(&mut next_id, 1)?);
                created.push(now);
                updated.push(now);
                continue;
            };
            ids.push(old.ids.get(offset));
            created.push(old.created.get(offset));
            updated.push(if why == Move::Update { now } else { old.updated.get(offset) });
        }
        fragment.row_ids = Some(encode_ids(&ids));
        fragment.created_at = Some(encode_versions(&created));
        fragment.updated_at = Some(encode_versions(&updated));
    }
    Ok(())
}

/// Records that the rows at `offsets` get new values where they are.
pub(in crate::versioned) fn mark_updated(
    table: &TableVersion,
    fragment: &mut Fragment,
    offsets: &RoaringBitmap,
) -> Result<()> {
    if table.has_stable_row_ids() {
        let old = table.file.placed(Lineage::of(fragment))?.updated;
        let version = |offset| match offsets.contains(offset) {
            true => table.version() + 1,
            false => old.get(offset),
        };
        let versions: Vec<_> = (0..fragment.stored_rows as u32).map(version).collect();
        fragment.updated_at = Some(encode_versions(&versions));
    }
    Ok(())
}

/// Gives ids to the rows of `next` that have none yet, and marks those that have a new column.
pub(in crate::versioned) fn complete(
    base: &Manifest,
    next: &mut Manifest,
    operation: &Operation,
) -> Result<()> {
    if !base.has_stable_row_ids() || matches!(operation, Operation::Restore(_)) {
        return Ok(());
    }
    let now = |fragment: &Fragment| encode_version_runs([(base.version + 1, fragment.stored_rows)]);
    let last_old = base.fragments.last().map(|last| last.id);
    let first_added = next.fragments.partition_point(|fragment| Some(fragment.id) <= last_old);
    let (old, added) = next.fragments.split_at_mut(first_added);
    if matches!(operation, Operation::Merge(_)) {
        let has_new_file = |it: &&mut Fragment| {
            base.fragment(it.id).is_some_and(|before| before.files != it.files)
        };
        old.iter_mut().filter(has_new_file).for_each(|it| it.updated_at = Some(now(it)));
    }
    for fragment in added {
        if fragment.row_ids.is_some() {
            next.next_row_id = next.next_row_id.max(RowIds::decode(fragment)?.end());
        } else {
            let ids = allocate(&mut next.next_row_id, fragment.stored_rows)?;
            fragment.row_ids = Some(encode_id_range(ids));
            fragment.created_at = Some(now(fragment));
            fragment.updated_at = Some(now(fragment));
        }
    }
    Ok(())
}

/// What is wrong with the ids and the versions of the rows of `table`.
pub(in crate::versioned) fn check(table: &TableVersion) -> Result<()> {
    if !table.has_stable_row_ids() || table.has_row_ids_in_files() {
        return Ok(());
    }
    for fragment in &table.manifest().fragments {
        if table.file.placed(Lineage::of(fragment))?.ids.end() > table.manifest().next_row_id {
            let cause = format!("fragment {} has a row id that is still to be given", fragment.id);
            return table.file.placed(Err(Error::corrupt(cause)));
        }
    }
    table.live_rows_by_id().map(drop)
}

fn allocate(next: &mut u64, count: u64) -> Result<Range<u64>> {
    let end = next.checked_add(count);
    let end = end.ok_or_else(|| Error::new(ErrorKind::Limit, "no row id is left"))?;
    Ok(std::mem::replace(next, end)..end)
}
