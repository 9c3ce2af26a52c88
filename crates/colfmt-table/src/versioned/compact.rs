//! Compaction: small fragments, and those that hold much that is dead, are written again as few.

use colfmt_common::{Error, Result};
use colfmt_scan::selection::Selection;
use foldhash::HashSet;

use super::backfill::purge_results;
use super::change::CompactionSummary;
use super::conflicts::conflict;
use super::data_files::FRAGMENT_ROWS;
use super::declared::DeclaredCategories;
use super::edit::{RewriteCache, RowFinder};
use super::index::IndexMetadata;
use super::link;
use super::messages::{Fragment, Manifest, Operation, Rewrite, RewriteGroup};
use super::purge::{self, has_dropped_columns};
use super::row_ids::holds_stable_ids;
use super::row_ids::lineage::{self, Move};
use super::store::TableStore;
use super::table_version::TableVersion;

pub(super) const TARGET_BYTES: u64 = 512 << 20;
/// A fragment is not written again to take in less than one part in so many of its own size…
const MERGE_RATIO: u64 = 4;
/// …unless it is so small that this costs next to nothing.
const TRIVIAL_BYTES: u64 = 1 << 20;
/// With so many small fragments, a compaction is due.
const DUE_FRAGMENTS: usize = 100;

/// The settings of a compaction.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CompactOptions {
    purge: bool,
    target_bytes: Option<u64>,
}

impl CompactOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to write again every fragment that has a deleted row, and to clear the indexes that
    /// had such rows. After a cleanup, they are then in no file.
    pub fn purge(self, purge: bool) -> Self {
        Self { purge, ..self }
    }

    /// Whether it purges.
    pub fn is_purge(&self) -> bool {
        self.purge
    }

    /// The size at which a new fragment ends; by default 512 MiB. One of half that is left alone.
    pub fn target_bytes(self, bytes: u64) -> Self {
        Self { target_bytes: Some(bytes), ..self }
    }
}

impl TableStore {
    /// Compacts the latest version.
    pub fn compact(&self, options: &CompactOptions) -> Result<CompactionSummary> {
        if options.target_bytes == Some(0) {
            return Err(Error::invalid("the target size must be above 0"));
        }
        let (base, pending) = self.begin()?;
        if options.purge {
            link::check_purge(&base)?;
        }
        let purged = options.purge.then(|| DeclaredCategories::purged(&base)).transpose()?;
        let (declared, with_dead_categories) = purged.unzip();
        let with_dead_categories = with_dead_categories.unwrap_or_default();
        // Chosen once, or a stream of appends would keep the work from ever ending.
        let chosen = choose(&base, options, &with_dead_categories)?;
        let (mut finder, mut rewrites, mut done) =
            <(RowFinder, RewriteCache, CompactionSummary)>::default();
        rewrites.target_bytes = options.target_bytes.or(Some(TARGET_BYTES));
        rewrites.declared = declared;
        let mut version = pending.commit(base.clone(), |latest, pending| {
            if options.purge && latest.schema().fields != base.schema().fields {
                return Err(conflict("changed the columns"));
            }
            let rows = finder.rows(latest, |position| {
                let fragment = &latest.fragments()[position];
                match chosen.contains(&fragment.entry.id) {
                    true => fragment.live_selection(),
                    false => Ok(Selection::none(0)),
                }
            })?;
            let old = latest.manifest().fragments.iter().filter(|old| chosen.contains(&old.id));
            let old: Vec<Fragment> = old.cloned().collect();
            let mut new = rewrites.rewrite(&rows, &[], latest, pending)?;
            lineage::inherit(latest, &mut new, &rows, lineage::in_order(&rows), Move::Compaction)?;
            let mut outdated = latest.indexes()?;
            outdated.retain(|index| {
                old.iter().any(|old| covers(index, old)) && !follows(latest.manifest(), index, &old)
            });
            done.outdated_indexes = outdated.into_iter().map(|index| index.name).collect();
            (done.fragments_removed, done.fragments_added) = (old.len() as u64, new.len() as u64);
            // A cleanup spares the latest version, so that must not be the one with the filter.
            let is_needed = !old.is_empty() || options.purge && purge::has_filter_text(latest)?;
            let groups = vec![RewriteGroup { old, new }];
            Ok(is_needed.then_some(Operation::Rewrite(Rewrite { groups })))
        })?;
        if options.purge {
            version = link::forget_paths(purge::clear_indexes(version, &mut done)?)?;
            purge_results(&version)?;
            purge::find_keepers(&base, &with_dead_categories, &mut done)?;
        }
        done.outdated_indexes.sort();
        done.outdated_indexes.dedup();
        let fragments = version.manifest().fragments.iter();
        done.deleted_rows_kept = fragments.map(|it| it.stored_rows - it.live_rows()).sum();
        done.linked_files = version.manifest().linked_fragments().count() as u64;
        Ok(CompactionSummary { version: version.version(), ..done })
    }
}

fn covers(index: &IndexMetadata, fragment: &Fragment) -> bool {
    index.fragments.contains(fragment.id as u32)
}

/// Whether `index` covers the rows of the `old` fragments wherever a compaction puts them.
pub(super) fn follows(table: &Manifest, index: &IndexMetadata, old: &[Fragment]) -> bool {
    table.has_stable_row_ids()
        && holds_stable_ids(&index.details_type, index.format_version)
        && old.iter().all(|old| covers(index, old))
}

/// Whether so many fragments are small that they slow every commit and scan.
pub(super) fn is_due(table: &Manifest) -> bool {
    let own = table.fragments.iter().filter(|fragment| fragment.link.is_none());
    own.filter(|fragment| is_small(fragment, TARGET_BYTES)).count() >= DUE_FRAGMENTS
}

/// The ids of the fragments that are worth writing again.
fn choose(
    table: &TableVersion,
    options: &CompactOptions,
    required: &HashSet<u64>,
) -> Result<HashSet<u64>> {
    let (manifest, indexes) = (table.manifest(), table.indexes()?);
    let fields: HashSet<i32> = manifest.fields.iter().map(|field| field.id).collect();
    let target_bytes = options.target_bytes.unwrap_or(TARGET_BYTES);
    let is_small = |fragment: &Fragment| is_small(fragment, target_bytes);
    let is_wasteful = |fragment: &Fragment| {
        let has_deletions = fragment.live_rows() < fragment.stored_rows;
        required.contains(&fragment.id)
            || has_many_deletions(fragment)
            || has_deletions && (options.purge || fragment.bytes() <= TRIVIAL_BYTES)
            || has_dropped_columns(fragment, &fields)
    };
    // Only `materialize` copies linked rows, which would then no longer follow their source.
    let own = manifest.fragments.iter().filter(|fragment| fragment.link.is_none());
    let (mut chosen, mut small): (Vec<_>, Vec<_>) = own.partition(|fragment| is_wasteful(fragment));
    // A purge cannot tell why an index's fragment is gone, and would clear the index.
    let must_stay = |it: &Fragment| options.purge && indexes.iter().any(|index| covers(index, it));
    small.retain(|fragment| is_small(fragment) && !must_stay(fragment));
    small.sort_by_key(|fragment| fragment.bytes());
    let mut bytes = small.iter().chain(&chosen).map(|it| it.bytes()).fold(0, u64::saturating_add);
    while let Some(largest) = small.last().map(|fragment| fragment.bytes())
        && largest > TRIVIAL_BYTES.max((bytes - largest).saturating_mul(MERGE_RATIO))
    {
        bytes -= largest;
        small.pop();
    }
    chosen.append(&mut small);
    if !options.purge {
        spare_last_covered(table, &indexes, &mut chosen);
    }
    Ok(match chosen[..] {
        [alone] if !is_wasteful(alone) => HashSet::default(),
        _ => chosen.iter().map(|fragment| fragment.id).collect(),
    })
}

/// pylance refuses a MinHash search unless its index covers some fragment, so the smallest stays.
fn spare_last_covered(
    table: &TableVersion,
    indexes: &[IndexMetadata],
    chosen: &mut Vec<&Fragment>,
) {
    for index in indexes.iter().filter(|it| it.details_type.ends_with(".MinHashLshIndexDetails")) {
        let covered = table.manifest().fragments.iter().filter(|it| covers(index, it));
        if covered.clone().count() == chosen.iter().filter(|it| covers(index, it)).count()
            && let Some(smallest) = covered.min_by_key(|fragment| fragment.bytes())
        {
            chosen.retain(|fragment| fragment.id != smallest.id);
        }
    }
}

pub(super) fn is_small(fragment: &Fragment, target_bytes: u64) -> bool {
    fragment.stored_rows < FRAGMENT_ROWS / 2 && fragment.bytes() < target_bytes / 2
}

pub(super) fn has_many_deletions(fragment: &Fragment) -> bool {
    (fragment.stored_rows - fragment.live_rows()) * 10 > fragment.stored_rows
}
