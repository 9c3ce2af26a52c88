//! Linked tables, whose fragments are Parquet files that belong to someone else.
//!
//! ```text
//! survey        what the source has now
//! columns       follows its columns
//! files         follows its files, and finds what that would lose
//! refresh       `link` and `refresh`, which commit those
//! materialize   copies the linked rows in
//! read          a linked file as a fragment
//! ```

mod bounds;
mod columns;
mod files;
mod losses;
mod mapping;
mod materialize;
mod places;
mod read;
mod refresh;
mod survey;

use colfmt_common::{Error, Result};
use colfmt_lance::Schema;
pub(super) use columns::holds_all;
pub use materialize::MaterializeSummary;
pub(super) use read::{LinkedColumns, LinkedRows};
pub use refresh::{RefreshOptions, RefreshSummary};
use roaring::RoaringBitmap;

use super::deletions::{self, encode_bitmap};
use super::link_messages::{LinkedFile, ReleasedFile};
use super::messages::{Delete, Fragment, Manifest, Operation, Update};
use super::store::TableStore;
use super::table_version::TableVersion;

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
    excluded -= deletions::read_file(store, fragment, file.source_deletions)?;
    release(file, excluded).map(Some)
}

fn release(file: &LinkedFile, mut excluded: RoaringBitmap) -> Result<ReleasedFile> {
    excluded.optimize();
    Ok(ReleasedFile {
        file: LinkedFile { bounds: <_>::default(), source_deletions: None, ..file.clone() },
        excluded: encode_bitmap(&excluded)?.into(),
        ..ReleasedFile::default()
    })
}

/// Refuses a purge that would have to change a linked file.
pub(super) fn check_purge(table: &TableVersion) -> Result<()> {
    let manifest = table.manifest();
    let with_deletions = manifest.fragments.iter().filter(|fragment| fragment.deletions.is_some());
    let released = manifest.link.iter().flat_map(|link| &link.released);
    let mut holders = with_deletions
        .filter_map(|fragment| fragment.link.as_deref())
        .chain(released.filter(|it| !it.is_copied && !it.is_gone).map(|it| &it.file));
    let Some(first) = holders.next() else { return Ok(()) };
    let others = match holders.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Err(Error::invalid(format_args!(
        "it cannot be purged: deleted rows are in the linked file {}{others}, and colfmt never \
         changes a linked file; `materialize` the table and purge it, then remove the source's \
         files yourself",
        places::Places::new(table.store())?.show(&first.path)
    )))
}
