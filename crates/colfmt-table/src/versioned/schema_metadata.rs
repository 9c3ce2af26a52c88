//! Keeps what pandas, GeoParquet and Spark have put in a table's metadata true through its edits.

use arrow_schema::{Field, Fields};
use colfmt_common::Result;
use colfmt_common::metadata::{self, RowChange};
use colfmt_lance::Schema;
use foldhash::HashMap;

use super::messages::{Fragment, Manifest, Operation};
use super::table_version::TableVersion;

/// Corrects the metadata that `next` has from `base`, after `operation`.
pub(super) fn update(
    base: &TableVersion,
    next: &mut Manifest,
    operation: &Operation,
) -> Result<()> {
    let before = base.arrow_schema();
    if !metadata::describes_data(before.metadata()) {
        return Ok(());
    }
    let rows = match operation {
        Operation::Overwrite(_) | Operation::Restore(_) | Operation::CreateIndex(_) => {
            return Ok(());
        }
        Operation::Merge(_) if next.fragments.len() > base.fragments().len() => {
            Some(RowChange::Added)
        }
        Operation::Merge(_) | Operation::Project(_) => None,
        Operation::Relink(_) if has_same_rows(base.manifest(), next) => None,
        Operation::Rewrite(_) => Some(RowChange::Reordered),
        Operation::Delete(_) => Some(RowChange::Subset),
        _ => Some(RowChange::Added),
    };
    let columns = Schema::from_messages(&next.fields, Default::default(), &base.store().limits)?;
    let names: HashMap<_, _> = columns.fields.iter().map(|field| (field.id, &field.name)).collect();
    let renamed = base.schema().fields.iter().zip(before.fields()).map(|(stored, field)| {
        Field::clone(field).with_name(*names.get(&stored.id).unwrap_or(&&stored.name))
    });
    let renamed = metadata::with_names(before, renamed.collect::<Fields>());
    let mut after = metadata::with_fields(&renamed, columns.to_arrow().fields);
    if let Some(change) = rows {
        after = metadata::with_rows(&after, change);
    }
    // Only what has changed is written, since other values need not be text.
    for (key, old) in before.metadata() {
        match after.metadata().get(key) {
            Some(new) if new == old => None,
            Some(new) => next.schema_metadata.insert(key.clone(), new.clone().into_bytes()),
            None => next.schema_metadata.remove(key),
        };
    }
    Ok(())
}

fn has_same_rows(before: &Manifest, after: &Manifest) -> bool {
    let rows = |fragment: &Fragment| (fragment.id, fragment.deletions.clone());
    before.fragments.iter().map(rows).eq(after.fragments.iter().map(rows))
}
