//! Upserts: the new rows are written once, and the rows with their keys are deleted.

use arrow_array::RecordBatchReader;
use arrow_buffer::BooleanBuffer;
use colfmt_scan::Result;
use colfmt_scan::internal::Selection;

use super::categories::Categories;
use super::change::Change;
use super::commit::Draft;
use super::conform::{Conformer, batch_of};
use super::edit::{Copies, Removal, Rows, Search};
use super::folder::Folder;
use super::keys::Keys;
use super::messages::{Fragment, Operation, Update};
use super::rows::Address;
use super::snapshot::Snapshot;
use super::write::{DataWriter, FragmentWriter, check_omitted, check_still_fits};
use crate::file::Schema;

impl Folder {
    /// Writes the rows of `source`, each in place of the rows that have the same `key`.
    pub fn upsert(&self, source: impl RecordBatchReader, key: &[&str]) -> Result<Change> {
        upsert(self, source, key).map_err(|error| error.in_file(self))
    }
}

fn upsert(folder: &Folder, source: impl RecordBatchReader, key: &[&str]) -> Result<Change> {
    let (base, mut draft) = folder.begin()?;
    let conformer = Conformer::new(&source.schema(), base.schema())?;
    let mut keys = Keys::new(key, &source.schema(), &base.layout)?;
    let mut writer = FragmentWriter::new(conformer.schema().clone(), base.file_version()?)?;
    for batch in source {
        let batch = batch?;
        writer.write(&mut draft, &conformer.conform(&batch)?)?;
        keys.insert(&batch)?;
    }
    let (written, fields) = (writer.finish()?, conformer.schema().to_messages());
    let (mut search, mut removal, mut copies) = <(Search, Removal, Copies)>::default();
    let mut change = Change::default();
    let version = draft.commit(base, |latest, draft| {
        if written.is_empty() {
            return Ok(None);
        }
        let rows = search.rows(latest, |fragment, live| {
            let found = keys.find(fragment, live.clone())?;
            let matches: BooleanBuffer = found.iter().map(Option::is_some).collect();
            Ok(live.narrow(&Selection::from_mask(matches)))
        })?;
        let origins = origins(&keys, &rows)?;
        change.rows_updated = origins.iter().flatten().count() as u64;
        change.rows_added = origins.len() as u64 - change.rows_updated;
        change.rows_deleted = super::edit::count(&rows) - change.rows_updated;
        if change.rows_added > 0 {
            check_omitted(latest.schema(), conformer.schema())?;
        }
        let kept = omitted_columns(latest, conformer.schema());
        let mut all_fields = fields.clone();
        all_fields.extend(kept.1.to_messages());
        check_still_fits(latest, &all_fields)?;
        let added = match rows.is_empty() || kept.0.is_empty() {
            true => written.clone(),
            false => copies.get_or_make(&rows, draft, |draft| {
                with_kept_columns(&written, &kept, &rows, &origins, latest, draft)
            })?,
        };
        let (changed, removed) = removal.remove(&rows, latest, draft)?;
        Ok(Some(Operation::Update(Update { removed, changed, added })))
    })?;
    Ok(Change { version: version.version(), ..change })
}

/// For each row of the source, the row among `rows` that it replaces.
fn origins(keys: &Keys, rows: &[Rows]) -> Result<Vec<Option<Address>>> {
    let mut origins = vec![None; keys.count()];
    for (position, rows) in rows.iter().enumerate() {
        let found = keys.find(&rows.fragment, rows.selection())?;
        for (offset, source_row) in rows.offsets.iter().zip(found) {
            if let Some(source_row) = source_row {
                origins[source_row] = Some((position, offset as usize));
            }
        }
    }
    Ok(origins)
}

/// The positions and the fields of the table's columns that are not among `given`.
fn omitted_columns(table: &Snapshot, given: &Schema) -> (Vec<usize>, Schema) {
    let columns = table.schema().fields.iter().cloned().enumerate();
    let omitted =
        columns.filter(|(_, field)| given.fields.iter().all(|given| given.id != field.id));
    let (positions, fields) = omitted.unzip();
    (positions, Schema { fields, ..Schema::default() })
}

/// Gives each new fragment a second file, with what the replaced rows had in the other columns.
fn with_kept_columns(
    written: &[Fragment],
    (columns, schema): &(Vec<usize>, Schema),
    rows: &[Rows],
    mut origins: &[Option<Address>],
    table: &Snapshot,
    draft: &mut Draft,
) -> Result<Vec<Fragment>> {
    let old: Vec<_> = rows.iter().map(|rows| rows.fragment.clone()).collect();
    let mut fragments = written.to_vec();
    for fragment in &mut fragments {
        let own;
        (own, origins) = origins.split_at(fragment.stored_rows as usize);
        let mut file = DataWriter::new(draft, schema, table.file_version()?)?;
        let mut categories = Categories::default();
        table.layout.gather(&old, columns, own, |values| {
            let batch = batch_of(schema, values)?;
            categories.admit(&batch).and_then(|()| file.write(&batch))
        })?;
        fragment.files.push(file.finish()?);
    }
    Ok(fragments)
}
