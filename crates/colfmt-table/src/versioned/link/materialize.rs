//! Copies the linked rows into the table.
//!
//! Each fragment gets a Lance file in place of its Parquet file, with every row where it was. So
//! row numbers, deletions, added columns and indexes all stay as they are.

use std::sync::Arc;

use colfmt_common::Result;
use colfmt_lance::{FileVersion, Schema};
use foldhash::{HashMap, HashSet};

use super::release_whole;
use crate::versioned::cast::cast;
use crate::versioned::column_file::ColumnFile;
use crate::versioned::commit::PendingCommit;
use crate::versioned::fragment::TableFragment;
use crate::versioned::link_messages::{Link, Relink};
use crate::versioned::messages::{DataFile, Operation};
use crate::versioned::store::TableStore;
use crate::versioned::table_schema::check_column_name;

/// The report of a materialization. Later releases may add fields to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaterializeSummary {
    /// The version that it made, or the latest one if nothing was linked.
    pub version: u64,
    /// The files that the table no longer needs.
    pub files_copied: u64,
    /// Their rows, less the deleted ones.
    pub rows_copied: u64,
}

impl TableStore {
    /// Makes a version that needs no linked file.
    pub fn materialize(&self) -> Result<MaterializeSummary> {
        self.materialize_with_progress(|_, _| Ok(()))
    }

    /// [`Self::materialize`], which tells `progress` how many rows are copied, and of how many. An
    /// error from that ends it.
    pub fn materialize_with_progress(
        &self,
        mut progress: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<MaterializeSummary> {
        let (base, mut pending) = self.begin()?;
        pending.label = Some("materialize");
        let mut columns = base.schema().clone();
        // By fragment id: the files that it had, and the copy.
        let mut copies = HashMap::<u64, (Vec<DataFile>, Option<DataFile>)>::default();
        let mut done = MaterializeSummary::default();
        let version = pending.commit(base, |latest, pending| {
            done = MaterializeSummary::default();
            let manifest = latest.manifest();
            let Some(mut link) = manifest.link.clone() else { return Ok(None) };
            if *latest.schema() != columns {
                pending.count_rewrite()?;
                columns = latest.schema().clone();
                copies.clear();
            }
            columns.fields.iter().try_for_each(|field| check_column_name(&field.name))?;
            let mut fragments = manifest.fragments.clone();
            let total = manifest.linked_fragments().map(|entry| entry.live_rows()).sum();
            for (entry, fragment) in fragments.iter_mut().zip(latest.fragments()) {
                let Some(released) = release_whole(self, entry)? else { continue };
                if copies.get(&entry.id).is_none_or(|(beside, _)| *beside != entry.files) {
                    let mut report = |rows| progress(done.rows_copied + rows, total);
                    let version = latest.file_version()?;
                    let copy = copy_linked(fragment, &link, version, pending, &mut report)?;
                    copies.insert(entry.id, (entry.files.clone(), copy));
                }
                entry.files.extend(copies.get(&entry.id).and_then(|(_, copy)| copy.clone()));
                entry.link = None;
                link.released.push(released);
                done.files_copied += 1;
                done.rows_copied += entry.live_rows();
            }
            link.released.iter_mut().filter(|it| !it.is_gone).for_each(|it| it.is_copied = true);
            let (fields, link) = (manifest.fields.clone(), Some(link));
            let is_needed = link != manifest.link;
            let relink = Relink { fragments, fields, link, ..Relink::default() };
            Ok(is_needed.then(|| Operation::Relink(relink.into())))
        })?;
        Ok(MaterializeSummary { version: version.version(), ..done })
    }
}

/// A file of the columns that `fragment` reads from its linked file, if there are any.
fn copy_linked(
    fragment: &Arc<TableFragment>,
    link: &Link,
    version: FileVersion,
    pending: &mut PendingCommit,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<Option<DataFile>> {
    let all = &fragment.table_schema.schema.fields;
    let linked: HashSet<i32> = link.columns.iter().map(|column| column.field).collect();
    let is_needed = |&at: &usize| linked.contains(&all[at].id) && !fragment.entry.holds(&all[at]);
    let mut positions: Vec<usize> = (0..all.len()).filter(is_needed).collect();
    if positions.is_empty() {
        if !fragment.entry.files.is_empty() {
            return Ok(None);
        }
        // A fragment needs a file, if only of nulls.
        positions.push(0);
    }
    let fields = positions.iter().map(|&position| all[position].clone()).collect();
    let schema = Schema { fields, ..Schema::default() };
    copy_columns(fragment, &positions, &schema, version, pending, progress).map(Some)
}

/// A file of `schema` for `fragment`, with the values of the columns at these `positions`.
/// `progress` hears how many rows it has.
pub(super) fn copy_columns(
    fragment: &Arc<TableFragment>,
    positions: &[usize],
    schema: &Schema,
    version: FileVersion,
    pending: &mut PendingCommit,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<DataFile> {
    let types = schema.to_arrow();
    let mut file = ColumnFile::new(pending, schema, version, fragment)?;
    let rows = vec![(fragment.unopened(), fragment.live_selection()?)];
    let mut copied = 0;
    for batch in fragment.table_schema.scan(rows, positions)? {
        let (_, mut columns, rows) = batch?.into_parts();
        for (values, field) in columns.iter_mut().zip(types.fields()) {
            if values.data_type() != field.data_type() {
                *values =
                    cast(values, field.data_type()).map_err(|it| it.with_column(field.name()))?;
            }
        }
        file.write(&columns)?;
        copied += rows as u64;
        progress(copied)?;
    }
    file.finish()
}
