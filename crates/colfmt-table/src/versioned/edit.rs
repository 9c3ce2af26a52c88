//! Deleting and updating rows, and the steps that upserts and compaction share with them.

use std::sync::Arc;
use std::time::SystemTime;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_expr::{BoundExpr, Column, Expr, Filter};
use colfmt_io::cache::Cache;
use colfmt_scan::compose::ROW_NUMBER;
use colfmt_scan::fragment::Fragment as _;
use colfmt_scan::plan::{Plan, ScanOptions};
use colfmt_scan::row_index::IndexLister;
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::Snapshot;
use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::change::CommitSummary;
use super::commit::PendingCommit;
use super::conform::batch_of;
use super::data_files::FragmentWriter;
use super::declared::DeclaredCategories;
use super::deletions::{NewDeletions, to_offsets, to_selection};
use super::fragment::TableFragment;
use super::messages::{DataFile, Delete, DeletionFile, Fragment, Operation, Update};
use super::row_ids::lineage::{self, Move};
use super::store::TableStore;
use super::table_schema::TableSchema;
use super::table_version::TableVersion;
use crate::open::threads_for;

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

/// Makes a version's indexes usable by filters. The crate that can read them is above this one.
pub(super) type ListIndexes = fn(&TableVersion, &Arc<Cache>) -> IndexLister;

impl TableVersion {
    /// Its live rows, with the indexes that help to find some.
    pub(super) fn indexed_snapshot(&self) -> Arc<Snapshot> {
        let Some(list) = self.store().list_indexes else { return self.snapshot().clone() };
        // A copy, since the indexes hold on to the version.
        let mut snapshot = Snapshot::clone(self.snapshot());
        snapshot.indexes = list(self, &self.store().cache).into();
        Arc::new(snapshot)
    }
}

/// The scan for the rows that a change applies to.
pub(super) fn plan_filter(snapshot: &Arc<Snapshot>, filter: &Filter) -> Result<Plan> {
    let options = ScanOptions { filter: Some(filter.clone()), ..ScanOptions::default() };
    let plan = Plan::new(snapshot, &options)?;
    if plan.snapshot.schema.index_of(ROW_NUMBER).is_ok()
        && snapshot.schema.index_of(ROW_NUMBER).is_err()
    {
        return Err(Error::invalid(
            "a change cannot choose rows by _rownum, which other writers may shift; use a key column",
        ));
    }
    Ok(plan)
}

impl RowFinder {
    pub fn matching(
        &mut self,
        version: &TableVersion,
        filter: &Filter,
    ) -> Result<Vec<FragmentRows>> {
        let mut plan = plan_filter(&version.indexed_snapshot(), filter)?;
        let context = plan.context();
        plan.consult_indexes(&context)?;
        self.rows(version, |position| {
            let task = plan.task(&plan.snapshot.fragments[position], &context)?;
            task.map_or(Ok(Selection::none(0)), |task| task.matching_rows(&context))
        })
    }

    /// `find` gives the live rows that are wanted of the fragment at a position.
    pub fn rows(
        &mut self,
        version: &TableVersion,
        find: impl Fn(usize) -> Result<Selection> + Sync,
    ) -> Result<Vec<FragmentRows>> {
        let before = self.table_schema.replace(version.table_schema.clone());
        if before.is_some_and(|before| before.schema.fields != version.schema().fields) {
            self.found.clear();
        }
        let fragments = version.fragments();
        let is_remote = fragments.first().is_some_and(|first| first.is_remote());
        let threads = version.store().at_once(threads_for(is_remote));
        let offsets = map_parallel((0..fragments.len()).collect(), threads, |position| {
            check_interrupt()?;
            let fragment = &fragments[position];
            Ok(match self.found.get(&fragment.entry.id) {
                Some((files, found)) if *files == fragment.entry.files => match found.is_empty() {
                    true => RoaringBitmap::new(),
                    false => found - fragment.deleted()?,
                },
                _ => to_offsets(&find(position)?),
            })
        })?;
        let mut rows = Vec::new();
        for (fragment, offsets) in fragments.iter().zip(offsets) {
            let entry = &fragment.entry;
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
        let mut files = NewDeletions::default();
        for FragmentRows { fragment, offsets } in rows {
            let (deleted, mut entry) = (fragment.deleted()? | offsets, fragment.entry.clone());
            if deleted.len() == entry.stored_rows {
                removed.push(entry.id);
                continue;
            }
            match self.0.get(&entry.id) {
                Some((written, file)) if *written == deleted => entry.deletions = file.clone(),
                _ => {
                    entry.deletions = files.add(entry.id, version.manifest(), &deleted)?;
                    self.0.insert(entry.id, (deleted, entry.deletions.clone()));
                }
            }
            changed.push(entry);
        }
        pending.write_all(files.0)?;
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

    /// New fragments that hold `rows`, but with new `values` in some columns.
    pub fn rewrite(
        &mut self,
        rows: &[FragmentRows],
        values: &[(usize, BoundExpr)],
        version: &TableVersion,
        pending: &mut PendingCommit,
    ) -> Result<Vec<Fragment>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let target_bytes = self.target_bytes;
        let declared = self.declared.clone();
        let schema = version.schema();
        let value_of = |column: usize| {
            values.iter().find(|(assigned, _)| *assigned == column).map(|(_, value)| value)
        };
        let is_read = |&column: &usize| {
            value_of(column).is_none()
                || values.iter().any(|(_, value)| value.positions().any(|path| path[0] == column))
        };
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
            let read: Vec<usize> = (0..schema.fields.len()).filter(is_read).collect();
            for batch in version.table_schema.scan(rows, &read)? {
                let old = batch?;
                let column = |column: usize| match value_of(column) {
                    Some(value) => value
                        .evaluate(&old)
                        .map_err(|error| error.with_column(&schema.fields[column].name)),
                    None => Ok(old.column(read.partition_point(|&other| other < column)).clone()),
                };
                let columns = (0..schema.fields.len()).map(column).collect::<Result<_>>()?;
                writer.write(pending, &batch_of(schema, columns)?)?;
            }
            writer.finish()
        })
    }
}

impl TableStore {
    /// The same table, whose changes find their rows through the indexes that `list` gives.
    #[must_use]
    pub fn using_indexes(mut self, list: ListIndexes) -> Self {
        self.list_indexes = Some(list);
        self
    }

    /// Deletes the rows that match `filter`.
    pub fn delete_rows(&self, filter: &Filter) -> Result<CommitSummary> {
        let filter = &filter.clone().at_time(SystemTime::now());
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

    /// Moves the rows that match `filter` to new fragments, with new values in some columns. Each
    /// value is computed from the row as it was.
    pub fn update_rows(
        &self,
        assignments: &[(Column, Expr)],
        filter: &Filter,
    ) -> Result<CommitSummary> {
        let now = SystemTime::now();
        let filter = &filter.clone().at_time(now);
        let assignments: Vec<_> = assignments
            .iter()
            .map(|(column, value)| (column.clone(), value.clone().at_time(now)))
            .collect();
        let (base, pending) = self.begin()?;
        let (mut finder, mut deleter, mut rewrites) =
            <(RowFinder, DeletionWriter, RewriteCache)>::default();
        let mut rows_updated = 0;
        let version = pending.commit(base, |latest, pending| {
            let values =
                BoundExpr::bind_assignments(&assignments, latest.arrow_schema(), &self.limits)?;
            let rows = finder.matching(latest, filter)?;
            let mut added = rewrites.rewrite(&rows, &values, latest, pending)?;
            lineage::inherit(latest, &mut added, &rows, lineage::in_order(&rows), Move::Update)?;
            let (changed, removed) = deleter.remove(&rows, latest, pending)?;
            rows_updated = count(&rows);
            let update = Update { removed, changed, added, ..Update::default() };
            Ok((rows_updated > 0).then_some(Operation::Update(update)))
        })?;
        Ok(CommitSummary { rows_updated, ..CommitSummary::to(&version) })
    }
}
