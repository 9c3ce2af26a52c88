//! Kept results are made from rows, so a purge must reach them too.

use colfmt_common::Result;
use foldhash::{HashMap, HashSet};

use super::kept::{parse_name, read_inputs, source_of};
use crate::versioned::commit::prune_parent;
use crate::versioned::store::BACKFILL;
use crate::versioned::table_version::TableVersion;

/// Removes all kept results but those of the fragments of `table` that have no deleted row.
pub(in crate::versioned) fn purge_results(table: &TableVersion) -> Result<()> {
    let store = table.store();
    let mut sources_by_job = HashMap::<u64, HashSet<u64>>::default();
    for file in store.own_files(BACKFILL)? {
        let [_, _, name] = file.name.split('/').collect::<Vec<_>>()[..] else { continue };
        let Some([job, source, ..]) = parse_name(name) else { continue };
        if !sources_by_job.contains_key(&job)
            && let Some(inputs) = read_inputs(store, &file.name)?
        {
            let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
            let whole = table.fragments().iter().filter(|it| it.entry.deletions.is_none());
            // If an input column is gone, no fragment has a source.
            sources_by_job
                .insert(job, whole.filter_map(|it| source_of(it, &inputs).ok()).collect());
        }
        if !sources_by_job.get(&job).is_some_and(|sources| sources.contains(&source)) {
            store.delete(&file.name)?;
            prune_parent(store, &file.name);
        }
    }
    Ok(())
}
