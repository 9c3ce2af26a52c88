//! Replacing the rows that match a filter with others that match it, in one version.

use std::sync::Arc;

use arrow_array::RecordBatchReader;
use colfmt_common::{Error, Result};
use colfmt_expr::{Filter, Predicate};
use colfmt_scan::context::ScanContext;
use colfmt_scan::pipeline::Task;
use colfmt_scan::selection::Selection;

use super::change::CommitSummary;
use super::conform::Conformer;
use super::data_files::FragmentWriter;
use super::edit::{Removal, Search, count};
use super::folder::Folder;
use super::fragment::TableFragment;
use super::messages::{Fragment, Operation, Update};
use super::snapshot::Snapshot;
use super::write::{check_omitted, check_still_fits};

impl Folder {
    /// Deletes the rows that match `filter`, and adds those of `source`, which must all match.
    pub fn replace_rows(
        &self,
        source: impl RecordBatchReader,
        filter: &Filter,
    ) -> Result<CommitSummary> {
        replace(self, source, filter).map_err(|error| error.with_file(self))
    }
}

fn replace(
    folder: &Folder,
    source: impl RecordBatchReader,
    filter: &Filter,
) -> Result<CommitSummary> {
    let (base, mut draft) = folder.begin()?;
    draft.label = Some("overwrite");
    let predicate = Predicate::bind(filter, base.arrow_schema(), &folder.limits)?;
    let mut conformer = Conformer::new(&source.schema(), &base, base.schema())?;
    check_omitted(base.schema(), conformer.schema())?;
    let mut writer = FragmentWriter::joining(&base, conformer.schema().clone())?;
    for batch in source {
        writer.write(&mut draft, &conformer.conform(&batch?)?)?;
    }
    let added = writer.finish()?;
    let rows_added = added.iter().map(|fragment| fragment.stored_rows).sum();
    if let Some(row) = first_outside(&added, &predicate, &base)? {
        return Err(Error::invalid(format_args!(
            "row {row} of the new rows does not match {filter}, so another run would not replace it"
        )));
    }

    let fields = conformer.schema().to_messages();
    let (mut search, mut removal, mut rows_deleted) = <(Search, Removal, u64)>::default();
    let version = draft.commit(base, |latest, draft| {
        check_still_fits(latest, &fields)?;
        let rows = search.matching(latest, filter)?;
        let (changed, removed) = removal.remove(&rows, latest, draft)?;
        rows_deleted = count(&rows);
        let update = Update { removed, changed, added: added.clone() };
        Ok((rows_added + rows_deleted > 0).then_some(Operation::Update(update)))
    })?;
    Ok(CommitSummary { rows_added, rows_deleted, ..CommitSummary::to(&version) })
}

/// The first row that does not match. The rows are tested as they were stored, and so just as a
/// later filter will find them.
fn first_outside(added: &[Fragment], filter: &Predicate, table: &Snapshot) -> Result<Option<u64>> {
    let context = ScanContext::new(None);
    let mut before = 0;
    for entry in added {
        let fragment = TableFragment::new(table.layout.clone(), entry.clone());
        let all = Selection::all(entry.stored_rows as usize);
        let mut task = Task::new(fragment, all, Arc::default());
        task.filter = Some(filter.clone());
        if let Some(row) = task.matching_rows(&context)?.complement().next_from(0) {
            return Ok(Some(before + row as u64));
        }
        before += entry.stored_rows;
    }
    Ok(None)
}
