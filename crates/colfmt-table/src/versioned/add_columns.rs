//! New columns, whose values are matched with the rows by position or by key.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{Schema as ArrowSchema, SchemaRef};
use colfmt_common::{Error, Result};
use colfmt_lance::{Field, FileVersion, Schema};

use super::column_file::{ColumnFile, ColumnFiles, RowCursor};
use super::commit::PendingCommit;
use super::conflicts::{DROPPED, conflict};
use super::data_files::FragmentWriter;
use super::fragment::TableFragment;
use super::keys::KeyIndex;
use super::messages::{Merge, Operation};
use super::rows::StagedRows;
use super::store::TableStore;
use super::table_schema::{TableSchema, check_column_name};
use super::table_version::TableVersion;
use crate::version::Version;

impl TableStore {
    /// Adds the columns of `source`, which has one row for each of the version that was `read`.
    pub fn add_columns_by_position(
        &self,
        source: impl RecordBatchReader,
        read: &Version,
    ) -> Result<u64> {
        let (base, pending) = self.begin()?;
        if *read != Version::Latest && self.was_replaced()? {
            return Err(conflict(DROPPED).context("open the table again"));
        }
        let read = if *read == Version::Latest { base.clone() } else { self.snapshot(read)? };
        if read.store().branch() != base.store().branch() {
            return Err(Error::invalid("that tag is on another branch"));
        }
        let moved = || conflict(format_args!("changed the rows of version {}", read.version()));
        let has_rows = |fragment: &&Arc<TableFragment>| fragment.entry.live_rows() > 0;
        let mut left = 0_usize;
        for fragment in base.fragments().iter().filter(has_rows) {
            let then = read.fragments().binary_search_by_key(&fragment.id(), |then| then.id());
            if !has_same_places(&read.fragments()[then.map_err(|_| moved())?], fragment)? {
                return Err(moved());
            }
            left += 1;
        }
        let schema = source.schema();
        let mut source = CountedSource::new(source, read.rows());
        if left == 0 {
            source.finish()?;
        }
        let mut as_read = read.fragments().iter();
        add(base, pending, &schema, |fragment, file| {
            // All values are used up once the fragments that were there at first have theirs.
            left = left.checked_sub(1).ok_or_else(moved)?;
            let then = loop {
                match as_read.next().ok_or_else(moved)? {
                    then if then.id() == fragment.id() => break then,
                    deleted => source.take(deleted.entry.live_rows(), |_| Ok(()))?,
                }
            };
            file.live = then.live_selection()?.to_mask();
            source.take(then.entry.live_rows(), |batch| file.write(batch.columns()))?;
            if left == 0 { source.finish() } else { Ok(()) }
        })
    }

    /// Adds the columns of `source` other than `key`. A row whose key it lacks gets nulls.
    pub fn add_columns_by_key(&self, source: impl RecordBatchReader, key: &[&str]) -> Result<u64> {
        let (base, mut pending) = self.begin()?;
        let schema = source.schema();
        let mut keys = KeyIndex::new(key, &schema, &base.table_schema)?;
        let is_new = |position: &usize| !key.contains(&schema.field(*position).name().as_str());
        let new: Vec<usize> = (0..schema.fields().len()).filter(is_new).collect();
        let added = Arc::new(schema.project(&new)?);

        // The values wait in files of their own, so that only the keys need memory.
        let table_schema = TableSchema::new(self, new_fields(&base, &added)?);
        let mut writer = FragmentWriter::new(table_schema.schema.clone(), FileVersion::default())?;
        for batch in source {
            let batch = batch?;
            writer.write(&mut pending, &batch.project(&new)?)?;
            keys.insert(&batch)?;
        }
        let waiting = StagedRows::new(table_schema, writer.finish()?);
        add(base, pending, &added, |fragment, file| {
            let found = keys.find(fragment, fragment.live_selection()?)?;
            waiting.gather(found, |values| file.write(&values))
        })
    }
}

/// Whether each row that a fragment has `now` was in the same place `then`.
fn has_same_places(then: &TableFragment, now: &TableFragment) -> Result<bool> {
    let shares_a_file = now.entry.files.iter().any(|file| then.entry.files.contains(file));
    // A linked fragment's id stands for its file, also once that has been copied in.
    Ok((shares_a_file || then.entry.link.is_some()) && then.deleted()?.is_subset(now.deleted()?))
}

/// A source that must have just so many rows.
struct CountedSource<'a> {
    source: RowCursor<'a>,
    rows: u64,
    taken: u64,
}

impl<'a> CountedSource<'a> {
    fn new(source: impl RecordBatchReader + 'a, rows: u64) -> Self {
        Self { source: RowCursor::new(source.map(|batch| Ok(batch?))), rows, taken: 0 }
    }

    /// Calls `each` with the next `rows`, some at a time.
    fn take(&mut self, rows: u64, each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.taken += rows;
        if self.source.take(rows, each)? < rows { Err(self.mismatch("fewer")) } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.take(self.rows - self.taken, |_| Ok(()))?;
        if self.source.next(1)?.is_some() { Err(self.mismatch("more")) } else { Ok(()) }
    }

    fn mismatch(&self, how: &str) -> Error {
        Error::invalid(format_args!("the new columns have {how} than its {} rows", self.rows))
    }
}

/// Commits the `added` columns. `fill` writes their values for a fragment's live rows.
pub(super) fn add(
    base: TableVersion,
    pending: PendingCommit,
    added: &SchemaRef,
    mut fill: impl FnMut(&Arc<TableFragment>, &mut ColumnFile) -> Result<()>,
) -> Result<u64> {
    let mut files = ColumnFiles::default();
    let version = pending.commit(base, |latest, pending| {
        let schema = new_fields(latest, added)?;
        let fragments = files.attach(latest, &schema, pending, &mut fill)?;
        let fields = [latest.manifest().fields.clone(), schema.to_messages()].concat();
        let schema_metadata = latest.manifest().schema_metadata.clone();
        let merge = Merge { fragments, fields, schema_metadata, preserves_nullability: true };
        Ok(Some(Operation::Merge(merge)))
    })?;
    Ok(version.version())
}

/// New columns allow nulls: deleted rows have no value, nor do rows that are appended meanwhile.
fn new_fields(table: &TableVersion, added: &ArrowSchema) -> Result<Schema> {
    if Schema::from_arrow(added)?.fields.is_empty() {
        return Err(Error::invalid("there are no columns to add"));
    }
    added.fields().iter().try_for_each(|field| check_column_name(field.name()))?;
    let mut next_id = table.manifest().next_field_id();
    let fields = added.fields().iter().map(|field| match table.table_schema.find(field.name()) {
        Some(_) => {
            Err(Error::invalid("the table has this column already").with_column(field.name()))
        }
        None => Field::from_arrow(&field.as_ref().clone().with_nullable(true), &mut next_id),
    });
    Ok(Schema { fields: fields.collect::<Result<_>>()?, ..Schema::default() })
}
