//! The places other than data files in which a deleted value can last: indexes, the text of a
//! filter, and the versions that tags and branches keep.

use std::collections::BTreeMap;

use colfmt_common::Result;
use foldhash::HashSet;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::change::CompactionSummary;
use super::commit::PendingCommit;
use super::deletions::encode_bitmap;
use super::index::IndexMetadata;
use super::messages::{self, CreateIndex, DataFile, Fragment, IndexId, Operation};
use super::row_ids::holds_stable_ids;
use super::store::{TableStore, if_found};
use super::table_version::TableVersion;

/// Whether the version was made by a delete that recorded its filter, as pylance's do.
pub(super) fn has_filter_text(version: &TableVersion) -> Result<bool> {
    let made = version.file.transaction(version.store())?.and_then(|made| made.operation);
    Ok(matches!(made, Some(Operation::Delete(delete)) if !delete.predicate.is_empty()))
}

/// The names of the indexes that may have entries for rows that are gone.
fn stale_indexes(version: &TableVersion) -> Result<HashSet<String>> {
    let live: RoaringBitmap = version.fragments().iter().map(|fragment| fragment.id()).collect();
    let manifest = version.manifest();
    // An index of stable ids follows a compaction, which leaves no trace of the rows that it dropped.
    let may_have_lost_rows = manifest.has_stable_row_ids()
        && (manifest.next_row_id > manifest.live_rows()
            || manifest.fragments.iter().any(|it| it.created_at != it.updated_at));
    let is_stale = |index: &IndexMetadata| {
        !index.fragments.is_subset(&live)
            || may_have_lost_rows
                && !index.fragments.is_empty()
                && holds_stable_ids(&index.details_type, index.format_version)
    };
    Ok(version.indexes()?.into_iter().filter(is_stale).map(|index| index.name).collect())
}

/// Makes a version without the files of stale indexes. A vector index stays, covering no rows,
/// and so keeps its metric and can be extended. pylance cannot open any other without its files.
pub(super) fn clear_indexes(
    base: TableVersion,
    done: &mut CompactionSummary,
) -> Result<TableVersion> {
    let mut cleared = BTreeMap::new();
    let version = PendingCommit::new(&base)?.commit(base, |latest, _| {
        let stale = stale_indexes(latest)?;
        let mut removed = latest.file.indexes()?;
        removed.retain(|index| stale.contains(&index.name));
        cleared.clear();
        for old in &removed {
            cleared.insert(old.name.clone(), emptied(latest, old)?);
        }
        let added = cleared.values().flatten().cloned().collect();
        Ok((!removed.is_empty()).then_some(Operation::CreateIndex(CreateIndex { added, removed })))
    })?;
    done.outdated_indexes.retain(|name| !cleared.contains_key(name));
    for (name, empty) in cleared {
        match empty {
            Some(_) => done.outdated_indexes.push(name),
            None => done.dropped_indexes.push(name),
        }
    }
    Ok(version)
}

/// The index without rows or files, if its entry alone says what kind of vector index it is.
fn emptied(table: &TableVersion, old: &messages::Index) -> Result<Option<messages::Index>> {
    let empty = messages::Index {
        id: Some(IndexId { uuid: Uuid::new_v4().into_bytes().into() }),
        fragments: encode_bitmap(&RoaringBitmap::new())?,
        files: Vec::new(),
        base: None,
        ..old.clone()
    };
    let details = table.vector_details(&IndexMetadata::from_message(empty.clone())?)?;
    Ok(details.is_some_and(|details| !details.kind.is_empty()).then_some(empty))
}

/// Notes the tags and branches whose versions have anything that `base`, the version before the
/// purge, had deleted or no longer had.
pub(super) fn find_keepers(
    base: &TableVersion,
    with_dead_categories: &HashSet<u64>,
    done: &mut CompactionSummary,
) -> Result<()> {
    let store = base.store();
    let fields: HashSet<i32> = base.manifest().fields.iter().map(|field| field.id).collect();
    let is_clean = |then: &Fragment| {
        let is_whole = |now: &Fragment| {
            let is_kept = |file: &DataFile| {
                now.files.iter().any(|it| (&it.path, &it.fields) == (&file.path, &file.fields))
            };
            now.live_rows() == now.stored_rows && then.files.iter().all(is_kept)
        };
        base.manifest().fragment(then.id).is_some_and(is_whole)
            && !has_dropped_columns(then, &fields)
            && !with_dead_categories.contains(&then.id)
    };
    let keeps_rows = |store: &TableStore, number: u64| -> Result<bool> {
        let Some(kept) = if_found(store.snapshot(&number.into()))? else { return Ok(false) };
        Ok(!kept.manifest().fragments.iter().all(is_clean)
            || !stale_indexes(&kept)?.is_empty()
            || has_filter_text(&kept)?)
    };
    for (claims, keepers) in [
        (store.tags()?.into_iter().collect(), &mut done.kept_by_tags),
        (store.descendants()?, &mut done.kept_by_branches),
    ] {
        for (name, number) in claims {
            keepers.extend(keeps_rows(store, number)?.then_some(name));
        }
    }
    if let Some(own) = store.branches()?.into_iter().find(|it| Some(&*it.name) == store.branch())
        && keeps_rows(&store.on_branch(&own.parent)?, own.parent_version)?
    {
        done.kept_by_branches.push(own.parent);
    }
    Ok(())
}

/// Whether its files hold any other than these `fields`.
pub(super) fn has_dropped_columns(fragment: &Fragment, fields: &HashSet<i32>) -> bool {
    fragment.files.iter().flat_map(|file| &file.fields).any(|id| !fields.contains(id))
}
