//! Replacing the rows that match a filter with others that match it, in one version.

use std::time::SystemTime;

use arrow_array::RecordBatchReader;
use colfmt_common::{Error, Result};
use colfmt_expr::Filter;

use super::change::CommitSummary;
use super::conformer::Conformer;
use super::data_files::FragmentWriter;
use super::edit::{DeletionWriter, RowFinder, count, plan_filter};
use super::fragment::TableFragment;
use super::messages::{Fragment, Operation, Update};
use super::store::TableStore;
use super::table_version::TableVersion;
use super::write::{check_omitted, check_still_fits};

impl TableStore {
    /// Deletes the rows that match `filter`, and adds those of `source`, which must all match.
    pub fn replace_rows(
        &self,
        source: impl RecordBatchReader,
        filter: &Filter,
    ) -> Result<CommitSummary> {
        let filter = &filter.clone().at_time(SystemTime::now());
        let (base, mut pending) = self.begin()?;
        pending.label = Some("overwrite");
        // A mistake in the filter shows before any row is written.
        first_outside(&[], filter, &base)?;
        let mut conformer = Conformer::new(&source.schema(), &base, base.schema())?;
        check_omitted(base.schema(), conformer.schema())?;
        let mut writer = FragmentWriter::joining(&base, conformer.schema().clone())?;
        for batch in source {
            writer.write(&mut pending, &conformer.conform(&batch?)?)?;
        }
        let added = writer.finish()?;
        let rows_added = added.iter().map(|fragment| fragment.stored_rows).sum();
        if let Some(row) = first_outside(&added, filter, &base)? {
            return Err(Error::invalid(format_args!(
                "row {row} of the new rows does not match {filter}, so another run would not replace it"
            )));
        }

        let fields = conformer.schema().to_messages();
        let (mut finder, mut deleter, mut rows_deleted) =
            <(RowFinder, DeletionWriter, u64)>::default();
        let version = pending.commit(base, |latest, pending| {
            check_still_fits(latest, &fields)?;
            let rows = finder.matching(latest, filter)?;
            let (changed, removed) = deleter.remove(&rows, latest, pending)?;
            rows_deleted = count(&rows);
            let update = Update { removed, changed, added: added.clone(), ..Update::default() };
            Ok((rows_added + rows_deleted > 0).then_some(Operation::Update(update)))
        })?;
        Ok(CommitSummary { rows_added, rows_deleted, ..CommitSummary::to(&version) })
    }
}

/// The first row that does not match. The rows are tested as they were stored, and so just as a
/// later filter will find them.
fn first_outside(
    added: &[Fragment],
    filter: &Filter,
    table: &TableVersion,
) -> Result<Option<usize>> {
    let open =
        |entry: &Fragment| TableFragment::new(table.table_schema.clone(), entry.clone()) as _;
    let plan = plan_filter(&table.table_schema.snapshot_of(added.iter().map(open))?, filter)?;
    Ok(plan.matching_rows(&plan.context())?.complement().next_from(0))
}
