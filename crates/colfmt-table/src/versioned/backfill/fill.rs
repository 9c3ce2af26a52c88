//! New values for the nulls of a column.
//!
//! No row moves. Each fragment with a null gets one more file, which has the whole column, and its
//! older files stop listing that field.

use std::time::SystemTime;

use arrow_array::{ArrayRef, RecordBatch};
use colfmt_common::{Error, Result};
use colfmt_expr::{BoundExpr, Column, Expr};
use colfmt_lance::{Field, Schema};
use colfmt_scan::plan::interleave_rows;
use foldhash::HashMap;

use super::computer::Computer;
use super::{BackfillOptions, evaluate, inputs_of};
use crate::version::Version;
use crate::versioned::categories::if_too_many;
use crate::versioned::change::CommitSummary;
use crate::versioned::column_file::{ColumnFile, RowCursor};
use crate::versioned::commit::PendingCommit;
use crate::versioned::conflicts::conflict;
use crate::versioned::conform::batch_of;
use crate::versioned::declared::DeclaredCategories;
use crate::versioned::edit::{FragmentRows, RowFinder, count};
use crate::versioned::messages::{DataFile, Fragment, Operation, REWRITE_COLUMNS, Update};
use crate::versioned::row_ids::lineage;
use crate::versioned::store::TableStore;
use crate::versioned::table_version::TableVersion;

/// In a data file's fields, marks a column that another file has replaced.
const REPLACED: i32 = -2;

impl TableStore {
    /// Gives the rows in which the column `name` is null what `compute` makes of their `inputs`.
    pub fn fill_column(
        &self,
        name: &str,
        inputs: &[&str],
        options: &BackfillOptions,
        mut compute: impl FnMut(&RecordBatch) -> Result<ArrayRef>,
    ) -> Result<CommitSummary> {
        let (base, mut pending) = self.begin()?;
        pending.label = Some("fill column");
        let field = base.schema().fields[base.table_schema.position(name)?].clone();
        if field.is_blob() {
            return Err(Error::unsupported("a blob column cannot be filled").with_column(name));
        }
        let written = Schema { fields: vec![field.clone()], ..Schema::default() };
        let mut function = |batch: &RecordBatch| batch_of(&written, vec![compute(batch)?]);
        let is_null = Column::named(name).is_null();
        let mut finder = RowFinder::default();
        // By fragment id: the files that it had, and the new one.
        let mut files = HashMap::<u64, (Vec<DataFile>, DataFile)>::default();
        let mut rows_updated = 0;

        let computer = Computer::new(&base, inputs, Some(&field), options, &mut function)?;
        let version = computer.run(|computer| {
            computer.start(base.fragments(), count(&finder.matching(&base, &is_null)?))?;
            pending.commit(base, |latest, pending| {
                if !latest.schema().fields.contains(&field) {
                    return Err(conflict(format_args!("changed the column {name:?}")));
                }
                let nulls = finder.matching(latest, &is_null)?;
                let mut changed = Vec::new();
                for rows in &nulls {
                    let entry = &rows.fragment.entry;
                    let known =
                        files.remove(&entry.id).filter(|(beside, _)| *beside == entry.files);
                    let file = match known {
                        Some((_, file)) => file,
                        None => write_column(latest, &written, rows, computer, pending)?,
                    };
                    files.insert(entry.id, (entry.files.clone(), file.clone()));
                    let mut entry = with_replaced(entry, &field, file);
                    lineage::mark_updated(latest, &mut entry, &rows.offsets)?;
                    changed.push(entry);
                }
                rows_updated = count(&nulls);
                let fields_modified = field.walk().map(|field| field.id as u32).collect();
                let update =
                    Update { changed, fields_modified, mode: REWRITE_COLUMNS, ..Update::default() };
                Ok((rows_updated > 0).then_some(Operation::Update(update)))
            })
        })?;
        Ok(CommitSummary { rows_updated, ..CommitSummary::to(&version) })
    }

    /// [`Self::fill_column`] with an expression, which is converted as in an update.
    pub fn fill_column_by_expression(
        &self,
        name: &str,
        value: &Expr,
        options: &BackfillOptions,
    ) -> Result<CommitSummary> {
        let schema = self.snapshot(&Version::Latest)?.arrow_schema().clone();
        let assignment = [(Column::named(name), value.clone().at_time(SystemTime::now()))];
        let bound = BoundExpr::bind_assignments(&assignment, &schema, &self.limits)?;
        let columns: Vec<_> = bound.into_iter().map(|(_, expr)| (name.to_owned(), expr)).collect();
        self.fill_column(name, &inputs_of(&columns, &schema), options, |batch| {
            Ok(evaluate(&columns, batch)?.remove_column(0))
        })
    }
}

/// Writes a fragment's one `written` column: computed for the `nulls`, and elsewhere as it is.
fn write_column(
    table: &TableVersion,
    written: &Schema,
    nulls: &FragmentRows,
    computer: &mut Computer,
    pending: &mut PendingCommit,
) -> Result<DataFile> {
    let FragmentRows { fragment, offsets } = nulls;
    let position = table.table_schema.position(&written.fields[0].name)?;
    let live = fragment.live_selection()?;
    let old = table.table_schema.scan(vec![(fragment.unopened(), live.clone())], &[position])?;
    let mut old = RowCursor::new(old);
    let mut is_computed = live.ranges().flatten().map(|offset| offsets.contains(offset as u32));
    let declared = DeclaredCategories::of(table, written)?;
    let mut file = ColumnFile::new(pending, written, table.file_version()?, fragment)?;
    let mut write = |batch: &RecordBatch| file.write(declared.add_to(batch)?.columns());

    let mut done = 0;
    computer.results(fragment, offsets, &mut |last, new| {
        let end = fragment.live_rank(last)?.map_or(done, |rank| rank + 1);
        let mut used = 0..;
        done += old.take(end - done, |old| {
            let place = |(row, is_computed)| match is_computed {
                true => (1, used.next().unwrap_or_default()),
                false => (0, row),
            };
            let places: Vec<_> = (0..old.num_rows()).zip(&mut is_computed).map(place).collect();
            let merged = interleave_rows(&[old.column(0), new.column(0)], &places, true);
            write(&batch_of(written, vec![merged.map_err(if_too_many)?])?)
        })?;
        Ok(())
    })?;
    old.take(u64::MAX, |old| write(&old))?;
    file.finish()
}

/// `entry`, with `field` in `file` and in no other.
fn with_replaced(entry: &Fragment, field: &Field, file: DataFile) -> Fragment {
    let mut entry = entry.clone();
    let ids = entry.files.iter_mut().flat_map(|file| &mut file.fields);
    ids.filter(|id| field.walk().any(|it| it.id == **id)).for_each(|id| *id = REPLACED);
    entry.files.push(file);
    entry
}
