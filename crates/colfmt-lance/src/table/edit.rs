//! Deleting and updating rows, and the steps that upserts and compaction share with them.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use colfmt_common::Result;
use colfmt_expr::{Filter, Predicate, parse_assignments};
use colfmt_scan::context::ScanContext;
use colfmt_scan::pipeline::Task;
use colfmt_scan::selection::Selection;
use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::change::CommitSummary;
use super::commit::{Draft, random};
use super::conform::batch_of;
use super::data_files::FragmentWriter;
use super::declared::Declared;
use super::deletions::{BITMAP_FORMAT, encode_bitmap, to_offsets, to_selection};
use super::folder::Folder;
use super::fragment::TableFragment;
use super::layout::Layout;
use super::messages::{DataFile, Delete, DeletionFile, Fragment, Operation, Update};
use super::snapshot::Snapshot;

/// Some live rows of a fragment.
#[derive(Clone)]
pub(super) struct Rows {
    pub fragment: Arc<TableFragment>,
    pub offsets: RoaringBitmap,
}

impl Rows {
    pub fn selection(&self) -> Selection {
        to_selection(&self.offsets, self.fragment.entry.stored_rows as usize)
    }
}

/// Equal rows have the same values, whatever else was deleted around them.
impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.fragment, &other.fragment);
        (ours.entry.id, &ours.entry.files) == (theirs.entry.id, &theirs.entry.files)
            && self.offsets == other.offsets
            && ours.layout.schema.fields == theirs.layout.schema.fields
    }
}

pub(super) fn count(rows: &[Rows]) -> u64 {
    rows.iter().map(|rows| rows.offsets.len()).sum()
}

/// Finds rows in one version after another, reading only the fragments that are new to it.
#[derive(Default)]
pub(super) struct Search {
    layout: Option<Arc<Layout>>,
    found: HashMap<u64, (Vec<DataFile>, RoaringBitmap)>,
}

impl Search {
    pub fn matching(&mut self, version: &Snapshot, filter: &Filter) -> Result<Vec<Rows>> {
        let predicate = Predicate::bind(filter, version.arrow_schema(), &version.folder().limits)?;
        let context = ScanContext::new(None);
        self.rows(version, |fragment, live| {
            let mut task = Task::new(fragment.unopened(), live, Arc::default());
            task.filter = Some(predicate.clone());
            task.matching_rows(&context)
        })
    }

    /// `find` narrows a fragment's live rows to those that are wanted.
    pub fn rows(
        &mut self,
        version: &Snapshot,
        mut find: impl FnMut(&Arc<TableFragment>, Selection) -> Result<Selection>,
    ) -> Result<Vec<Rows>> {
        let before = self.layout.replace(version.layout.clone());
        if before.is_some_and(|before| before.schema.fields != version.schema().fields) {
            self.found.clear();
        }
        let mut rows = Vec::new();
        for fragment in version.fragments() {
            let (entry, fragment) = (&fragment.entry, fragment.clone());
            let offsets = match self.found.get(&entry.id) {
                Some((files, found)) if *files == entry.files && found.is_empty() => continue,
                Some((files, found)) if *files == entry.files => found - fragment.deleted()?,
                _ => to_offsets(&find(&fragment, fragment.live_selection()?)?),
            };
            self.found.insert(entry.id, (entry.files.clone(), offsets.clone()));
            if !offsets.is_empty() {
                rows.push(Rows { fragment, offsets });
            }
        }
        Ok(rows)
    }
}

/// Deletes rows, writing each distinct deletion file once.
#[derive(Default)]
pub(super) struct Removal(HashMap<u64, (RoaringBitmap, Option<DeletionFile>)>);

impl Removal {
    /// The fragments that have new deletion files, and the ids of those with no rows left.
    pub fn remove(
        &mut self,
        rows: &[Rows],
        version: &Snapshot,
        draft: &mut Draft,
    ) -> Result<(Vec<Fragment>, Vec<u64>)> {
        let (mut changed, mut removed) = (Vec::new(), Vec::new());
        for Rows { fragment, offsets } in rows {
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
                        draft.write(path, &encode_bitmap(&deleted)?)?;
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
pub(super) struct Copies {
    /// The size at which they end, if not only at the usual one.
    pub target_bytes: Option<u64>,
    /// Their categories, if not the table's.
    pub declared: Option<Declared>,
    of: Option<Vec<Rows>>,
    fragments: Vec<Fragment>,
}

impl Copies {
    pub fn get_or_make(
        &mut self,
        rows: &[Rows],
        draft: &mut Draft,
        make: impl FnOnce(&mut Draft) -> Result<Vec<Fragment>>,
    ) -> Result<Vec<Fragment>> {
        if self.of.as_deref() != Some(rows) {
            draft.count_rewrite()?;
            self.fragments = make(draft)?;
            self.of = Some(rows.to_vec());
        }
        Ok(self.fragments.clone())
    }

    /// New fragments that hold `rows`, but with one of `values` all down each of those columns.
    pub fn rewrite(
        &mut self,
        rows: &[Rows],
        values: &[(usize, ArrayRef)],
        version: &Snapshot,
        draft: &mut Draft,
    ) -> Result<Vec<Fragment>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let target_bytes = self.target_bytes;
        let declared = self.declared.clone();
        let (schema, mut values) = (version.schema(), values.to_vec());
        values.sort_by_key(|(column, _)| *column);
        let is_kept = |column: &usize| values.iter().all(|(assigned, _)| assigned != column);
        self.get_or_make(rows, draft, |draft| {
            let mut writer = FragmentWriter::joining(version, schema.clone())?;
            declared.into_iter().for_each(|declared| writer.declared = declared);
            target_bytes.into_iter().for_each(|bytes| writer.end_at(bytes));
            let rows =
                rows.iter().map(|rows| (rows.fragment.unopened(), rows.selection())).collect();
            let kept: Vec<usize> = (0..schema.fields.len()).filter(is_kept).collect();
            for batch in version.layout.scan(rows, &kept)? {
                let (_, mut columns, rows) = batch?.into_parts();
                let repeats = UInt32Array::from_value(0, rows);
                for (column, value) in &values {
                    columns.insert(*column, take(value, &repeats, None)?);
                }
                writer.write(draft, &batch_of(schema, columns)?)?;
            }
            writer.finish()
        })
    }
}

impl Folder {
    /// Deletes the rows that match `filter`.
    pub fn delete_rows(&self, filter: &Filter) -> Result<CommitSummary> {
        let (base, draft) = self.begin()?;
        let (mut search, mut removal, mut rows_deleted) = <(Search, Removal, u64)>::default();
        let version = draft.commit(base, |latest, draft| {
            let rows = search.matching(latest, filter)?;
            let (changed, removed) = removal.remove(&rows, latest, draft)?;
            rows_deleted = count(&rows);
            let delete = Delete { changed, removed, predicate: String::new() };
            Ok((rows_deleted > 0).then_some(Operation::Delete(delete)))
        })?;
        Ok(CommitSummary { rows_deleted, ..CommitSummary::to(&version) })
    }

    /// Moves the rows that match `filter` to new fragments, with `a = 1, b = 'text'` applied.
    pub fn update_rows(&self, assignments: &str, filter: &Filter) -> Result<CommitSummary> {
        let (base, draft) = self.begin()?;
        let (mut search, mut removal, mut copies) = <(Search, Removal, Copies)>::default();
        let mut rows_updated = 0;
        let version = draft.commit(base, |latest, draft| {
            let values = parse_assignments(assignments, latest.arrow_schema())?;
            let rows = search.matching(latest, filter)?;
            let added = copies.rewrite(&rows, &values, latest, draft)?;
            let (changed, removed) = removal.remove(&rows, latest, draft)?;
            rows_updated = count(&rows);
            Ok((rows_updated > 0).then_some(Operation::Update(Update { removed, changed, added })))
        })?;
        Ok(CommitSummary { rows_updated, ..CommitSummary::to(&version) })
    }
}
