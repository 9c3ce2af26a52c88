//! Compaction: small fragments, and those that hold much that is dead, are written again as few.

use colfmt_scan::Result;
use colfmt_scan::internal::Selection;
use foldhash::HashSet;

use super::deletions::decode_bitmap;
use super::edit::{Copies, Search};
use super::folder::Folder;
use super::messages::{Fragment, Manifest, Operation, Rewrite, RewriteGroup};
use super::write::{FRAGMENT_BYTES, FRAGMENT_ROWS};

/// The report of a compaction. Later releases may add fields to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compaction {
    /// The last version that it made, or the latest one if there was nothing to do.
    pub version: u64,
    /// The fragments that were replaced.
    pub fragments_removed: u64,
    /// The fragments that replace them.
    pub fragments_added: u64,
    /// The indexes that no longer cover the moved rows. Searches find those rows without them.
    pub outdated_indexes: Vec<String>,
}

impl Folder {
    /// Compacts the latest version.
    pub fn compact(&self) -> Result<Compaction> {
        let (base, draft) = self.begin()?;
        // Chosen once, or a stream of appends would keep the work from ever ending.
        let chosen = choose(base.manifest());
        let (mut search, mut copies, mut done) = <(Search, Copies, Compaction)>::default();
        let version = draft.commit(base, |latest, draft| {
            let rows = search.rows(latest, |fragment, live| {
                let is_chosen = chosen.contains(&fragment.entry.id);
                Ok(if is_chosen { live } else { Selection::none(live.total()) })
            })?;
            let old = latest.manifest().fragments.iter().filter(|old| chosen.contains(&old.id));
            let old: Vec<Fragment> = old.cloned().collect();
            let new = copies.rewrite(&rows, &[], latest, draft)?;
            let mut outdated = latest.file.indexes()?;
            outdated.retain(|index| {
                let covered = decode_bitmap(&index.fragments).unwrap_or_default();
                !index.fields.is_empty() && old.iter().any(|old| covered.contains(old.id as u32))
            });
            done.outdated_indexes = outdated.into_iter().map(|index| index.name).collect();
            (done.fragments_removed, done.fragments_added) = (old.len() as u64, new.len() as u64);
            let groups = vec![RewriteGroup { old, new }];
            Ok((done.fragments_removed > 0).then_some(Operation::Rewrite(Rewrite { groups })))
        })?;
        done.outdated_indexes.sort();
        done.outdated_indexes.dedup();
        Ok(Compaction { version: version.version(), ..done })
    }
}

/// The ids of the fragments that are worth writing again.
fn choose(manifest: &Manifest) -> HashSet<u64> {
    let fields: HashSet<i32> = manifest.fields.iter().map(|field| field.id).collect();
    let is_wasteful = |fragment: &Fragment| {
        has_many_deletions(fragment)
            || (fragment.live_rows() < fragment.stored_rows && is_small(fragment))
            || has_dropped_columns(fragment, &fields)
    };
    let chosen = manifest.fragments.iter().filter(|f| is_small(f) || is_wasteful(f));
    match chosen.collect::<Vec<_>>()[..] {
        [alone] if !is_wasteful(alone) => HashSet::default(),
        ref chosen => chosen.iter().map(|fragment| fragment.id).collect(),
    }
}

pub(super) fn is_small(fragment: &Fragment) -> bool {
    fragment.stored_rows < FRAGMENT_ROWS / 2 && fragment.bytes() < FRAGMENT_BYTES / 2
}

pub(super) fn has_many_deletions(fragment: &Fragment) -> bool {
    (fragment.stored_rows - fragment.live_rows()) * 10 > fragment.stored_rows
}

/// Whether its files hold any other than these `fields`.
pub(super) fn has_dropped_columns(fragment: &Fragment, fields: &HashSet<i32>) -> bool {
    fragment.files.iter().flat_map(|file| &file.fields).any(|id| !fields.contains(id))
}
