//! Upserts: the new rows are written, and the rows with their keys are deleted. Whatever the source
//! does not give is kept: whole columns in a second file, and single values by writing once more.

use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Fields};
use colfmt_common::Result;
use colfmt_common::presence::PRESENCE;
use colfmt_lance::{Field, Schema};
use colfmt_scan::selection::Selection;
use foldhash::{HashMap, HashSet};

use super::change::CommitSummary;
use super::commit::PendingCommit;
use super::conform::batch_of;
use super::conformer::Conformer;
use super::data_files::{DataWriter, FragmentWriter};
use super::edit::{DeletionWriter, FragmentRows, RewriteCache, RowFinder, count};
use super::keys::KeyIndex;
use super::messages::{Fragment, Operation, Update};
use super::omitted::{OmittedValues, has_members};
use super::patch::{self, RowMatch, loosened};
use super::row_ids::lineage::{self, Move};
use super::rows::StagedRows;
use super::store::TableStore;
use super::table_schema::TableSchema;
use super::table_version::TableVersion;
use super::write::{check_omitted, check_still_fits};

impl TableStore {
    /// Writes the rows of `source`, each in place of the rows that have the same `key`.
    pub fn upsert(&self, source: impl RecordBatchReader, key: &[&str]) -> Result<CommitSummary> {
        let (base, mut pending) = self.begin()?;
        let source = UpsertSource::read(source, key, &base, &mut pending)?;
        let written: Vec<_> = source.rows.fragments.iter().map(|it| it.entry.clone()).collect();
        let (mut finder, mut deleter, mut rewrites) =
            <(RowFinder, DeletionWriter, RewriteCache)>::default();
        let mut change = CommitSummary::default();
        let version = pending.commit(base, |latest, pending| {
            if written.is_empty() {
                return Ok(None);
            }
            let candidates = source.keys.candidates(latest)?;
            let rows = finder.rows(latest, |position| {
                let fragment = &latest.fragments()[position];
                let own = candidates.slice(latest.snapshot().fragments[position].rows());
                if own.is_none() {
                    return Ok(own);
                }
                let live = fragment.live_selection()?.narrow(&own);
                let found = source.keys.find(fragment, live.clone())?;
                let matches: BooleanBuffer = found.iter().map(Option::is_some).collect();
                Ok(live.narrow(&Selection::from_mask(matches)))
            })?;
            let kept = omitted_columns(latest, &source.columns);
            let matches = source.matches(&rows, !kept.0.is_empty())?;
            change.rows_updated =
                matches.iter().filter(|(_, origin)| origin.is_some()).count() as u64;
            change.rows_added = matches.len() as u64 - change.rows_updated;
            change.rows_deleted = count(&rows) - change.rows_updated;
            if change.rows_added > 0 {
                check_omitted(latest.schema(), &source.columns)?;
            }
            check_still_fits(
                latest,
                &[source.columns.to_messages(), kept.1.to_messages()].concat(),
            )?;
            let mut added = match source.is_final(&matches) {
                true if rows.is_empty() || kept.0.is_empty() => written.clone(),
                true => rewrites.get_or_make(&rows, pending, |pending| {
                    with_kept_columns(&written, &kept, &rows, &matches, latest, pending)
                })?,
                false => rewrites.get_or_make(&rows, pending, |pending| {
                    patch::write(&source.rows, &source.omitted, &matches, &rows, latest, pending)
                })?,
            };
            let origins = matches.iter().map(|&(_, origin)| origin);
            lineage::inherit(latest, &mut added, &rows, origins, Move::Update)?;
            let (changed, removed) = deleter.remove(&rows, latest, pending)?;
            Ok(Some(Operation::Update(Update { removed, changed, added, ..Update::default() })))
        })?;
        let CommitSummary { version, compaction_due, .. } = CommitSummary::to(&version);
        Ok(CommitSummary { version, compaction_due, ..change })
    }
}

/// A source that has been read to its end.
struct UpsertSource {
    /// The table's columns that it has.
    columns: Schema,
    rows: StagedRows,
    keys: KeyIndex,
    omitted: OmittedValues,
}

impl UpsertSource {
    fn read(
        source: impl RecordBatchReader,
        key: &[&str],
        table: &TableVersion,
        pending: &mut PendingCommit,
    ) -> Result<Self> {
        let all = source.schema();
        let marks_at = all.fields().iter().position(|field| field.name() == PRESENCE);
        let own: Vec<usize> = (0..all.fields().len()).filter(|&at| Some(at) != marks_at).collect();
        let schema = Arc::new(all.project(&own)?);
        let mut conformer = Conformer::new(&schema, table, table.schema())?;
        let columns = conformer.schema().clone();
        let mut staged = columns.clone();
        if marks_at.is_some() || lacks_members(&columns.fields, schema.fields()) {
            staged.fields = columns.fields.iter().map(loosened).collect();
        }
        let mut keys = KeyIndex::new(key, &schema, &table.table_schema)?;
        let mut writer = FragmentWriter::joining(table, staged.clone())?;
        let mut omitted = OmittedValues::default();
        for batch in source {
            let mut batch = batch?;
            let marks =
                marks_at.filter(|&at| at < batch.num_columns()).map(|at| batch.remove_column(at));
            writer.write(pending, &conformer.conform(&batch)?)?;
            keys.insert(&batch)?;
            omitted.add(&columns.fields, &batch, marks.as_ref().and_then(|it| it.as_struct_opt()));
        }
        let rows = StagedRows::new(TableSchema::new(table.store(), staged), writer.finish()?);
        Ok(Self { columns, rows, keys, omitted })
    }

    /// Its rows in order, each with the one among `rows` that it replaces. A row that gives every
    /// value replaces all with its key at once; any other comes once for each, to keep their values.
    fn matches(&self, rows: &[FragmentRows], omits_columns: bool) -> Result<Vec<RowMatch>> {
        let mut matches: Vec<RowMatch> = (0..self.keys.count()).map(|row| (row, None)).collect();
        for (position, rows) in rows.iter().enumerate() {
            let found = self.keys.find(&rows.fragment, rows.selection())?;
            for (offset, row) in rows.offsets.iter().zip(found) {
                let (Some(row), origin) = (row, Some((position, offset as usize))) else {
                    continue;
                };
                match matches[row].1.is_some() && (omits_columns || self.omitted.any_in(row)) {
                    true => matches.push((row, origin)),
                    false => matches[row].1 = origin,
                }
            }
        }
        matches.sort_by_key(|&(row, _)| row);
        Ok(matches)
    }

    /// Whether the staged files hold its columns just as the table is to have them.
    fn is_final(&self, matches: &[RowMatch]) -> bool {
        let keeps_values = |&(row, origin): &RowMatch| origin.is_some() && self.omitted.any_in(row);
        self.rows.table_schema.schema == self.columns
            && matches.len() == self.keys.count()
            && !matches.iter().any(keeps_values)
    }
}

/// Whether a struct among `incoming` lacks a field that the table's has.
fn lacks_members(stored: &[Field], incoming: &Fields) -> bool {
    let incoming: HashMap<_, _> = incoming.iter().map(|it| (it.name(), it.data_type())).collect();
    stored.iter().any(|field| match incoming.get(&field.name) {
        Some(DataType::Struct(inner)) => {
            has_members(field) && lacks_members(&field.children, inner)
        }
        other => other.is_none(),
    })
}

/// The positions and the fields of the table's columns that are not among `incoming`.
fn omitted_columns(table: &TableVersion, incoming: &Schema) -> (Vec<usize>, Schema) {
    let columns = table.schema().fields.iter().cloned().enumerate();
    let incoming: HashSet<i32> = incoming.fields.iter().map(|field| field.id).collect();
    let (positions, fields) = columns.filter(|(_, field)| !incoming.contains(&field.id)).unzip();
    (positions, Schema { fields, metadata: table.schema().metadata.clone() })
}

/// Gives each new fragment a second file, with what the replaced rows had in the other columns.
fn with_kept_columns(
    written: &[Fragment],
    (columns, schema): &(Vec<usize>, Schema),
    rows: &[FragmentRows],
    matches: &[RowMatch],
    table: &TableVersion,
    pending: &mut PendingCommit,
) -> Result<Vec<Fragment>> {
    let old: Vec<_> = rows.iter().map(|rows| rows.fragment.clone()).collect();
    let mut origins = matches.iter().map(|&(_, origin)| origin);
    let mut fragments = written.to_vec();
    for fragment in &mut fragments {
        let own: Vec<_> = origins.by_ref().take(fragment.stored_rows as usize).collect();
        let mut file = DataWriter::new(pending, schema, table.file_version()?)?;
        table.table_schema.gather(&old, columns, &own, |values, _| {
            file.write_beside_others(&batch_of(schema, values)?)
        })?;
        fragment.files.push(file.finish()?);
    }
    Ok(fragments)
}
