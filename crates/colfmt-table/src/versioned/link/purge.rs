//! What a purge can and cannot remove from a linked table.

use colfmt_common::{Error, Result};

use super::places::Places;
use crate::versioned::commit::PendingCommit;
use crate::versioned::link_messages::Relink;
use crate::versioned::messages::Operation;
use crate::versioned::table_version::TableVersion;

/// Refuses a purge that would have to change a linked file.
pub(in crate::versioned) fn check_purge(table: &TableVersion) -> Result<()> {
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
        Places::new(table.store())?.show(&first.path)
    )))
}

/// Makes a version that knows released files only by hashes. A path such as
/// `user=ann/a.parquet` holds a value of the deleted rows.
pub(in crate::versioned) fn forget_paths(base: TableVersion) -> Result<TableVersion> {
    let mut pending = PendingCommit::new(&base)?;
    pending.label = Some("compact");
    pending.commit(base, |latest, _| {
        let manifest = latest.manifest();
        let mut link = manifest.link.clone();
        for released in link.iter_mut().flat_map(|link| &mut link.released) {
            released.file.purged_partition = Some(released.file.partition_hash());
            released.file.bounds.clear();
            released.file.path.clear();
            released.file.partition.clear();
        }
        Ok((link != manifest.link).then(|| {
            let (fragments, fields) = (manifest.fragments.clone(), manifest.fields.clone());
            Operation::Relink(Relink { fragments, fields, link, ..Relink::default() }.into())
        }))
    })
}
