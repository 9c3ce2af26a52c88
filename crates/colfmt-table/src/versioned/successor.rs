//! The manifest that an operation makes of the one before.
//!
//! An index's bitmap keeps the ids of fragments that are gone, by deletion or by compaction alike:
//! that is how a reader knows to pass over its entries for them. New fragments are in no bitmap,
//! and so are searched without the index. Only an index of stable row ids can follow a compaction.

use std::time::SystemTime;

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_lance::FileVersion;
use foldhash::HashSet;
use roaring::RoaringBitmap;

use super::deletions::{decode_bitmap, encode_bitmap};
use super::index::IndexMetadata;
use super::manifest::ManifestFile;
use super::messages::{
    DataFormat, Fragment, Index, Manifest, Operation, Rewrite, RewriteGroup, Timestamp, Update,
    Writer,
};
use super::row_ids::{holds_stable_ids, lineage};
use super::support::{
    ADDRESS_INDEXES, BASE_PATHS, CONFIG, DELETIONS, INLINE_DELETIONS, LINKED_FILES,
    MIXED_FILE_VERSIONS, UNIQUE_FIELD_IDS,
};
use super::table_schema::check_column_name;
use super::table_version::TableVersion;
use super::{compact, metrics};

/// The next version's manifest and indexes.
pub(super) fn build(base: &TableVersion, operation: &Operation) -> Result<(Manifest, Vec<Index>)> {
    let (mut next, mut indexes) = (base.manifest().clone(), base.file.indexes()?);
    let mut added = Vec::new();
    match operation {
        Operation::Append(append) => added.clone_from(&append.fragments),
        Operation::Delete(delete) => replace(&mut next, &delete.changed, &delete.removed),
        Operation::Update(update) => {
            replace(&mut next, &update.changed, &update.removed);
            added.clone_from(&update.added);
            uncover(&mut next, &mut indexes, update)?;
        }
        Operation::Rewrite(rewrite) => {
            for group in &rewrite.groups {
                let old: Vec<u64> = group.old.iter().map(|fragment| fragment.id).collect();
                replace(&mut next, &[], &old);
                added.extend_from_slice(&group.new);
            }
        }
        Operation::Overwrite(overwrite) => {
            next.fields.clone_from(&overwrite.fields);
            next.schema_metadata.clone_from(&overwrite.schema_metadata);
            next.data_format = Some(default_format());
            next.fragments.clear();
            next.link = None;
            indexes.clear();
            added.clone_from(&overwrite.fragments);
        }
        Operation::Merge(merge) => {
            next.fields.clone_from(&merge.fields);
            next.fragments.clone_from(&merge.fragments);
        }
        Operation::Relink(relink) => {
            if next.version == 0 {
                next.schema_metadata.clone_from(&relink.schema_metadata);
                next.data_format = Some(default_format());
            }
            next.fields.clone_from(&relink.fields);
            next.fragments.clone_from(&relink.fragments);
            next.link.clone_from(&relink.link);
        }
        Operation::Project(project) => next.fields.clone_from(&project.fields),
        Operation::CreateIndex(change) => {
            indexes.retain(|index| !change.removed.iter().any(|removed| removed.id == index.id));
            indexes.extend_from_slice(&change.added);
        }
        Operation::Restore(restore) => (next, indexes) = restored(base, restore.version)?,
        Operation::ReserveFragments(_)
        | Operation::UpdateConfig(_)
        | Operation::ReplaceData(_)
        | Operation::Branch(_) => {
            return Err(Error::unsupported(format_args!("colfmt does not {}", operation.name())));
        }
    }
    number_fragments(base.manifest(), &mut next, added)?;
    lineage::complete(base.manifest(), &mut next, operation)?;
    if let Operation::Rewrite(rewrite) = operation {
        follow_rows(&mut indexes, &next, rewrite)?;
    }
    forget_dropped_fields(&mut next, &mut indexes);
    if !matches!(operation, Operation::Restore(_)) {
        let keeps_ids = !matches!(operation, Operation::Overwrite(_));
        metrics::carry_over(base, &mut next, &indexes, keeps_ids);
    }
    super::link::carry_over(base, &mut next, operation)?;
    super::enums::update(base, &mut next, operation)?;
    super::schema_metadata::update(base, &mut next, operation)?;
    stamp(base.manifest(), &mut next, &indexes)?;
    Ok((next, indexes))
}

fn default_format() -> DataFormat {
    DataFormat { name: "lance".into(), version: FileVersion::default().to_string() }
}

fn replace(manifest: &mut Manifest, changed: &[Fragment], removed: &[u64]) {
    let fragments = &mut manifest.fragments;
    for fragment in changed {
        if let Ok(position) = fragments.binary_search_by_key(&fragment.id, |found| found.id) {
            fragments[position].clone_from(fragment);
        }
    }
    let removed: HashSet<u64> = removed.iter().copied().collect();
    fragments.retain(|fragment| !removed.contains(&fragment.id));
}

/// Takes the fragments that have new values for an index out of its bitmap. Its files still hold
/// their old values, so it gets the id of a fragment that never was, which a purge takes for gone.
fn uncover(next: &mut Manifest, indexes: &mut [Index], update: &Update) -> Result<()> {
    let is_modified = |id: &i32| update.fields_modified.contains(&(*id as u32));
    for index in indexes.iter_mut().filter(|index| index.fields.iter().any(is_modified)) {
        let changed: RoaringBitmap = update.changed.iter().map(|it| it.id as u32).collect();
        let mut covered = decode_bitmap(&index.fragments)?;
        if !covered.is_disjoint(&changed) {
            covered -= changed;
            covered.insert(reserve_fragment_id(next)?);
            index.fragments = encode_bitmap(&covered)?;
        }
    }
    Ok(())
}

/// Lets each index of stable row ids cover the new fragments, if it covered all their rows.
fn follow_rows(indexes: &mut [Index], next: &Manifest, rewrite: &Rewrite) -> Result<()> {
    let [RewriteGroup { old, new }] = &rewrite.groups[..] else { return Ok(()) };
    let new = &next.fragments[next.fragments.len() - new.len()..];
    for index in indexes.iter_mut().filter(|index| !index.fields.is_empty()) {
        let mut listed = IndexMetadata::from_message(index.clone())?;
        if compact::follows(next, &listed, old) {
            listed.fragments -= old.iter().map(|it| it.id as u32).collect::<RoaringBitmap>();
            listed.fragments.extend(new.iter().map(|it| it.id as u32));
            index.fragments = encode_bitmap(&listed.fragments)?;
        }
    }
    Ok(())
}

fn restored(base: &TableVersion, version: u64) -> Result<(Manifest, Vec<Index>)> {
    let store = base.store();
    let versions = store.confirm_claim(version)?;
    let old = TableVersion::new(store, ManifestFile::read(store, &versions, version)?)?;
    old.file.check_writable()?;
    if base.has_stable_row_ids() && !old.has_stable_row_ids() {
        let cause = format!("version {version} is from before the table had stable row ids");
        return Err(Error::unsupported(cause));
    }
    if base.manifest().max_field_id.is_some() && old.manifest().max_field_id.is_none() {
        let cause = format!("version {version} is from before the table stopped reusing field ids");
        return Err(Error::unsupported(cause));
    }
    Ok((old.manifest().clone(), old.file.indexes()?))
}

/// Adds fragments under ids that no version has used, not even one that was rolled back.
pub(super) fn number_fragments(
    base: &Manifest,
    next: &mut Manifest,
    added: Vec<Fragment>,
) -> Result<()> {
    next.max_fragment_id = highest_fragment_id(base).max(highest_fragment_id(next));
    for fragment in added {
        let id = reserve_fragment_id(next)?;
        next.fragments.push(Fragment { id: id.into(), ..fragment });
    }
    Ok(())
}

fn highest_fragment_id(manifest: &Manifest) -> Option<u32> {
    manifest.max_fragment_id.max(manifest.fragments.last().map(|last| last.id as u32))
}

fn reserve_fragment_id(next: &mut Manifest) -> Result<u32> {
    let id = highest_fragment_id(next).map_or(Some(0), |highest| highest.checked_add(1));
    let id = id.ok_or_else(|| Error::new(ErrorKind::Limit, "no fragment id is left"))?;
    next.max_fragment_id = Some(id);
    Ok(id)
}

fn forget_dropped_fields(manifest: &mut Manifest, indexes: &mut Vec<Index>) {
    let ids: HashSet<i32> = manifest.fields.iter().map(|field| field.id).collect();
    indexes.retain(|index| index.fields.iter().all(|id| ids.contains(id)));
    for fragment in &mut manifest.fragments {
        fragment.files.retain(|file| file.fields.iter().any(|id| ids.contains(id)));
    }
}

/// Sets what belongs to the new version alone, and what must never go back.
pub(super) fn stamp(base: &Manifest, next: &mut Manifest, indexes: &[Index]) -> Result<()> {
    // The numbers from 2^63 on are those of detached versions.
    let version = base.version.checked_add(1).filter(|&version| version < 1 << 63);
    next.version = version.ok_or_else(|| Error::new(ErrorKind::Limit, "no version is left"))?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    next.timestamp =
        Some(Timestamp { seconds: now.as_secs() as i64, nanos: now.subsec_nanos() as i32 });
    let version = env!("CARGO_PKG_VERSION").into();
    next.writer = Some(Writer { library: "colfmt".into(), version });
    next.next_row_id = next.next_row_id.max(base.next_row_id);
    if base.max_field_id.is_some() {
        next.max_field_id = Some(base.next_field_id().max(next.next_field_id()) - 1);
    }
    let holds_addresses = |index: &Index| {
        let kind = index.details.as_ref().map_or("", |details| &details.type_url);
        !index.fields.is_empty() && !holds_stable_ids(kind, index.index_version.unwrap_or(0))
    };
    let has_address_indexes = next.has_stable_row_ids() && indexes.iter().any(holds_addresses);
    next.writer_flags &= !(CONFIG | ADDRESS_INDEXES);
    next.writer_flags |= if has_address_indexes { ADDRESS_INDEXES } else { 0 };
    next.writer_flags |= if next.config.is_empty() { 0 } else { CONFIG };
    let mut deletions = next.fragments.iter().flat_map(|fragment| &fragment.deletions);
    let has_deletions = deletions.clone().next().is_some();
    let has_inline_deletions = deletions.any(|file| file.inline.is_some());
    // Only a link brings in such a name, and pylance panics on some.
    let mut columns = next.fields.iter().filter(|field| field.parent_id == -1);
    let has_links = next.linked_fragments().next().is_some()
        || next.link.is_some() && columns.any(|column| check_column_name(&column.name).is_err());
    for (flags, before) in
        [(&mut next.reader_flags, base.reader_flags), (&mut next.writer_flags, base.writer_flags)]
    {
        *flags &= !(DELETIONS | INLINE_DELETIONS | LINKED_FILES);
        *flags |= if next.bases.is_empty() { 0 } else { BASE_PATHS };
        *flags |= if has_inline_deletions { INLINE_DELETIONS } else { 0 };
        *flags |= if has_links { LINKED_FILES } else { 0 };
        *flags |= if has_deletions { DELETIONS } else { 0 };
        *flags |= before & (MIXED_FILE_VERSIONS | UNIQUE_FIELD_IDS);
    }
    Ok(())
}
