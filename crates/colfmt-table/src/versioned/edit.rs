//! Deleting and updating rows, and the steps that upserts and compaction share with them.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use colfmt_common::Result;
use colfmt_expr::{Filter, parse_assignments};
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::selection::Selection;
use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::change::CommitSummary;
use super::commit::{PendingCommit, random};
use super::conform::batch_of;
use super::data_files::FragmentWriter;
use super::declared::DeclaredCategories;
use super::deletions::{BITMAP_FORMAT, encode_bitmap, to_offsets, to_selection};
use super::fragment::TableFragment;
use super::messages::{DataFile, Delete, DeletionFile, Fragment, Operation, Update};
use super::store::TableStore;
use super::table_schema::TableSchema;
use super::table_version::TableVersion;

/// Some live rows of a fragment.
#[derive(Clone)]
pub(super) struct FragmentRows {
    pub fragment: Arc<TableFragment>,
    pub offsets: RoaringBitmap,
}

impl FragmentRows {
    pub fn selection(&self) -> Selection {
        to_selection(&self.offsets, self.fragment.entry.stored_rows as usize)
    }
}

/// Equal rows have the same values, whatever else was deleted around them.
impl PartialEq for FragmentRows {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.fragment, &other.fragment);
        (ours.entry.id, &ours.entry.files) == (theirs.entry.id, &theirs.entry.files)
            && self.offsets == other.offsets
            && ours.table_schema.schema.fields == theirs.table_schema.schema.fields
    }
}

pub(super) fn count(rows: &[FragmentRows]) -> u64 {
    rows.iter().map(|rows| rows.offsets.len()).sum()
}

/// Finds rows in one version after another, reading only the fragments that are new to it.
#[derive(Default)]
pub(super) struct RowFinder {
    table_schema: Option<Arc<TableSchema>>,
    found: HashMap<u64, (Vec<DataFile>, RoaringBitmap)>,
}

impl RowFinder {
    pub fn matching(
        &mut self,
        version: &TableVersion,
        filter: &Filter,
    ) -> Result<Vec<FragmentRows>> {
        let options = ScanOptions { filter: Some(filter.clone()), ..ScanOptions::default() };
        let plan = Plan::new(version.snapshot(), &options)?;
        let context = plan.context();
        self.rows(version, |position, live| {
            let task = plan.task(&plan.snapshot.fragments[position], &context)?;
            task.map_or(Ok(Selection::none(live.total())), |task| task.matching_rows(&context))
        })
    }

    /// `find` narrows the live rows of the fragment at a position to those that are wanted.
    pub fn rows(
        &mut self,
        version: &TableVersion,
        mut find: impl FnMut(usize, Selection) -> Result<Selection>,
    ) -> Result<Vec<FragmentRows>> {
        let before = self.table_schema.replace(version.table_schema.clone());
        if before.is_some_and(|before| before.schema.fields != version.schema().fields) {
            self.found.clear();
        }
        let mut rows = Vec::new();
        for (position, fragment) in version.fragments().iter().enumerate() {
            let entry = &fragment.entry;
            let offsets = match self.found.get(&entry.id) {
                Some((files, found)) if *files == entry.files && found.is_empty() => continue,
                Some((files, found)) if *files == entry.files => found - fragment.deleted()?,
                _ => to_offsets(&find(position, fragment.live_selection()?)?),
            };
            self.found.insert(entry.id, (entry.files.clone(), offsets.clone()));
            if !offsets.is_empty() {
                rows.push(FragmentRows { fragment: fragment.clone(), offsets });
            }
        }
        Ok(rows)
    }
}

/// Deletes rows, writing each distinct deletion file once.
#[derive(Default)]
pub(super) struct DeletionWriter(HashMap<u64, (RoaringBitmap, Option<DeletionFile>)>);

impl DeletionWriter {
    /// The fragments that have new deletion files, and the ids of those with no rows left.
    pub fn remove(
        &mut self,
        rows: &[FragmentRows],
        version: &TableVersion,
        pending: &mut PendingCommit,
    ) -> Result<(Vec<Fragment>, Vec<u64>)> {
        let (mut changed, mut removed) = (Vec::new(), Vec::new());
        for FragmentRows { fragment, offsets } in rows {
            let (deleted, mut entry) = (fragment.deleted()? | offsets, fragment.entry.clone());
            if deleted.len() == entry.stored_rows {
                removed.push(entry.id);
                continue;
            }
            match self.0.get(&entry.id) {
                Some((written, file)) if *written == deleted => entry.deletions = *file,
                _ => {
                    entry.deletions = Some(DeletionFile {
                        format: BITMAP_FORMAT,
                        read_version: version.version(),
                        id: random(),
                        rows: deleted.len(),
                        base: None,
                    });
                    if let Some(path) = entry.deletion_path()? {
                        pending.write(path, &encode_bitmap(&deleted)?)?;
                    }
                    self.0.insert(entry.id, (deleted, entry.deletions));
                }
            }
            changed.push(entry);
        }
        Ok((changed, removed))
    }
}

/// Fragments that were made from some rows, and are made again only if those change.
#[derive(Default)]
pub(super) struct RewriteCache {
    /// The size at which they end, if not only at the usual one.
    pub target_bytes: Option<u64>,
    /// Their categories, if not the table's.
    pub declared: Option<DeclaredCategories>,
    of: Option<Vec<FragmentRows>>,
    fragments: Vec<Fragment>,
}

impl RewriteCache {
    pub fn get_or_make(
        &mut self,
        rows: &[FragmentRows],
        pending: &mut PendingCommit,
        make: impl FnOnce(&mut PendingCommit) -> Result<Vec<Fragment>>,
    ) -> Result<Vec<Fragment>> {
        if self.of.as_deref() != Some(rows) {
            pending.count_rewrite()?;
            self.fragments = make(pending)?;
            self.of = Some(rows.to_vec());
        }
        Ok(self.fragments.clone())
    }

    /// New fragments that hold `rows`, but with one of `values` all down each of those columns.
    pub fn rewrite(
        &mut self,
        rows: &[FragmentRows],
        values: &[(usize, ArrayRef)],
        version: &TableVersion,
        pending: &mut PendingCommit,
    ) -> Result<Vec<Fragment>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let target_bytes = self.target_bytes;
        let declared = self.declared.clone();
        let (schema, mut values) = (version.schema(), values.to_vec());
        values.sort_by_key(|(column, _)| *column);
        let is_kept = |column: &usize| values.iter().all(|(assigned, _)| assigned != column);
        self.get_or_make(rows, pending, |pending| {
            let mut writer = FragmentWriter::joining(version, schema.clone())?;
            if let Some(declared) = declared {
                writer.declared = declared;
            }
            if let Some(bytes) = target_bytes {
                writer.end_at(bytes);
            }
            let rows =
                rows.iter().map(|rows| (rows.fragment.unopened(), rows.selection())).collect();
            let kept: Vec<usize> = (0..schema.fields.len()).filter(is_kept).collect();
            for batch in version.table_schema.scan(rows, &kept)? {
                let (_, mut columns, rows) = batch?.into_parts();
                let repeats = UInt32Array::from_value(0, rows);
                for (column, value) in &values {
                    columns.insert(*column, take(value, &repeats, None)?);
                }
                writer.write(pending, &batch_of(schema, columns)?)?;
            }
            writer.finish()
        })
    }
}

impl TableStore {
    /// Deletes the rows that match `filter`.
    pub fn delete_rows(&self, filter: &Filter) -> Result<CommitSummary> {
        let (base, pending) = self.begin()?;
        let (mut finder, mut deleter, mut rows_deleted) =
            <(RowFinder, DeletionWriter, u64)>::default();
        let version = pending.commit(base, |latest, pending| {
            let rows = finder.matching(latest, filter)?;
            let (changed, removed) = deleter.remove(&rows, latest, pending)?;
            rows_deleted = count(&rows);
            let delete = Delete { changed, removed, predicate: String::new() };
            Ok((rows_deleted > 0).then_some(Operation::Delete(delete)))
        })?;
        Ok(CommitSummary { rows_deleted, ..CommitSummary::to(&version) })
    }

    /// Moves the rows that match `filter` to new fragments, with `a = 1, b = 'text'` applied.
    pub fn update_rows(&self, assignments: &str, filter: &Filter) -> Result<CommitSummary> {
        let (base, pending) = self.begin()?;
        let (mut finder, mut deleter, mut rewrites) =
            <(RowFinder, DeletionWriter, RewriteCache)>::default();
        let mut rows_updated = 0;
        let version = pending.commit(base, |latest, pending| {
            let values = parse_assignments(assignments, latest.arrow_schema())?;
            let rows = finder.matching(latest, filter)?;
            let added = rewrites.rewrite(&rows, &values, latest, pending)?;
            let (changed, removed) = deleter.remove(&rows, latest, pending)?;
            rows_updated = count(&rows);
            Ok((rows_updated > 0).then_some(Operation::Update(Update { removed, changed, added })))
        })?;
        Ok(CommitSummary { rows_updated, ..CommitSummary::to(&version) })
    }
}
