//! Linked tables, whose fragments are Parquet files that belong to someone else.
//!
//! ```text
//! survey        what the source has now
//! columns       follows its columns
//! identity      which of its files the table knows
//! files         follows its files, and finds what that would lose
//! refresh       `link` and `refresh`, which commit those
//! materialize   copies the linked rows in
//! read          a linked file as a fragment
//! ```

mod bounds;
mod columns;
mod extent;
mod files;
mod identity;
mod losses;
mod mapping;
mod materialize;
mod places;
mod purge;
mod read;
mod refresh;
mod survey;
mod updates;

use colfmt_common::Result;
use colfmt_io::storage::Location;
use colfmt_lance::Schema;
pub(super) use columns::holds_all;
pub use materialize::MaterializeSummary;
pub(super) use purge::{check_purge, forget_paths};
pub(super) use read::{LinkedColumns, LinkedRows};
pub use refresh::{RefreshOptions, RefreshSummary};
use roaring::RoaringBitmap;

use super::deletions::{self, encode_bitmap};
use super::link_messages::{LinkedFile, ReleasedFile};
use super::messages::{Delete, Fragment, Manifest, Operation, Update};
use super::store::TableStore;
use super::table_version::TableVersion;

impl TableVersion {
    /// The files that it links, and those that it has released, which older versions link.
    pub fn linked_files(&self) -> Result<Vec<Location>> {
        let Some(link) = &self.manifest().link else { return Ok(Vec::new()) };
        let linked = self.manifest().fragments.iter().filter_map(|it| it.link.as_deref());
        let released = link.released.iter().filter(|it| !it.is_gone).map(|it| &it.file);
        let places = places::Places::new(self.store())?;
        let named = linked.chain(released).filter(|file| !file.path.is_empty());
        named.map(|file| places.locate(&file.path)).collect()
    }
}

/// Keeps the link of `next` true through an `operation` that knows nothing of it.
pub(super) fn carry_over(
    base: &TableVersion,
    next: &mut Manifest,
    operation: &Operation,
) -> Result<()> {
    let Some(link) = &mut next.link else { return Ok(()) };
    match operation {
        Operation::Delete(Delete { removed, .. }) | Operation::Update(Update { removed, .. }) => {
            for fragment in removed.iter().filter_map(|&id| base.manifest().fragment(id)) {
                link.released.extend(release_whole(base.store(), fragment)?);
            }
        }
        Operation::Merge(_) => {
            let now = Schema::from_messages(&next.fields, <_>::default(), &base.store().limits)?;
            columns::follow_casts(&mut link.columns, &base.schema().fields, &now.fields);
        }
        _ => {}
    }
    Ok(())
}

/// What is remembered of a fragment's linked file, once the table has deleted or copied every row.
fn release_whole(store: &TableStore, fragment: &Fragment) -> Result<Option<ReleasedFile>> {
    let Some(file) = &fragment.link else { return Ok(None) };
    let mut excluded = RoaringBitmap::new();
    excluded.insert_range(0..fragment.stored_rows as u32);
    excluded -= deletions::read_file(store, fragment, file.source_deletions.as_ref())?;
    release(file, excluded).map(Some)
}

fn release(file: &LinkedFile, mut excluded: RoaringBitmap) -> Result<ReleasedFile> {
    excluded.optimize();
    Ok(ReleasedFile {
        file: LinkedFile { source_deletions: None, ..file.clone() },
        excluded: encode_bitmap(&excluded)?.into(),
        ..ReleasedFile::default()
    })
}
