//! New rows, into a new or an existing table.

use arrow_array::RecordBatch;
use arrow_schema::{Schema as ArrowSchema, SchemaRef};
use colfmt_common::{Error, ErrorKind, Result, metadata};
use colfmt_lance::{Field, FileVersion, Schema};
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::change::CommitSummary;
use super::commit::PendingCommit;
use super::conflicts::conflict;
use super::conformer::Conformer;
use super::data_files::FragmentWriter;
use super::evolve;
use super::manifest::ManifestFile;
use super::messages::{Field as FieldMessage, Operation, Overwrite};
use super::store::TableStore;
use super::support::STABLE_ROW_IDS;
use super::table_schema::check_column_name;
use super::table_version::TableVersion;
use crate::version::Version;

/// What writing does to the table that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// There must be none.
    Create,
    /// If there is one, its next version has only the new rows and columns.
    Overwrite,
    /// There must be one, and it gains the rows.
    Append,
    /// As [`Self::Append`], but it also gains the columns and the fields that it lacks.
    AppendMerging,
}

impl WriteMode {
    fn appends(self) -> bool {
        matches!(self, Self::Append | Self::AppendMerging)
    }
}

/// Writes rows, which become one version on [`Self::commit`]. Dropping it leaves nothing behind.
pub struct TableWriter {
    /// Before the pending commit, whose folders can only be removed once no file is open in them.
    fragments: Result<FragmentWriter>,
    pending: PendingCommit,
    base: TableVersion,
    mode: WriteMode,
    /// The table's columns, with any that this write adds.
    columns: Schema,
    conformer: Conformer,
}

impl TableStore {
    /// A writer of batches that have this `schema`.
    pub fn writer(&self, schema: &SchemaRef, mode: WriteMode) -> Result<TableWriter> {
        let start = || {
            let base = match mode {
                WriteMode::Append | WriteMode::AppendMerging => {
                    Some(self.snapshot(&Version::Latest)?)
                }
                WriteMode::Overwrite => self.snapshot_if_table(&Version::Latest)?,
                WriteMode::Create if self.is_table()? => return Err(already_exists()),
                WriteMode::Create => None,
            };
            if base.is_none() {
                self.check_vacant()?;
            }
            let base = base.map_or_else(|| TableVersion::empty(self), Ok)?;
            let pending = PendingCommit::new(&base)?;
            let columns = match mode {
                WriteMode::Append => base.schema().clone(),
                WriteMode::AppendMerging => evolve::with_new_fields(&base, schema)?,
                WriteMode::Create | WriteMode::Overwrite => new_schema(&base, schema)?,
            };
            let conformer = match mode.appends() {
                true => Conformer::new(schema, &base, &columns)?,
                false => Conformer::unchanged(columns.clone()),
            };
            check_omitted(&columns, conformer.schema())?;
            let fragments = Ok(match mode.appends() {
                true => FragmentWriter::joining(&base, conformer.schema().clone())?,
                false => FragmentWriter::new(columns.clone(), FileVersion::default())?,
            });
            Ok(TableWriter { fragments, pending, base, mode, columns, conformer })
        };
        start().map_err(|error| error.with_file(self))
    }
}

impl TableWriter {
    /// How many fragments the table had at the start, if they stay.
    pub fn kept_fragments(&self) -> usize {
        if self.mode == WriteMode::Append { self.base.fragments().len() } else { 0 }
    }

    /// Makes the table that it creates keep each row's id when the row moves.
    pub fn use_stable_row_ids(&mut self) -> Result<()> {
        if self.base.version() == 0 {
            let mut file = ManifestFile::default();
            file.manifest.reader_flags = STABLE_ROW_IDS;
            file.manifest.writer_flags = STABLE_ROW_IDS;
            self.base = TableVersion::new(self.base.store(), file)?;
        }
        Ok(())
    }

    /// Cuts pages so that those of all columns together have about that many bytes in memory.
    pub fn limit_pending_bytes(&mut self, bytes: usize) {
        self.fragments.iter_mut().for_each(|fragments| fragments.pending_bytes = Some(bytes));
    }

    /// Adds rows. After a failure, nothing can be committed.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let fragments = self.fragments.as_mut().map_err(|error| error.clone())?;
        let conformed = self.conformer.conform(batch);
        let written = conformed.and_then(|batch| fragments.write(&mut self.pending, &batch));
        let written = written.map_err(|error| error.with_file(&self.pending.store));
        written.inspect_err(|error| self.fragments = Err(error.clone()))
    }

    /// Ends this writer without a commit, and leaves its files for one in another process to
    /// [adopt](Self::adopt). If none does, a cleanup removes them.
    pub fn into_share(self) -> Result<Vec<u8>> {
        let Self { fragments, pending, conformer, .. } = self;
        let fragments = fragments?.finish().map_err(|error| error.with_file(&pending.store))?;
        pending.leave_files();
        let fields = conformer.schema().to_messages();
        Ok(Overwrite { fragments, fields, ..Overwrite::default() }.encode_to_vec())
    }

    /// Adds the rows of a writer that was started as this one was.
    pub fn adopt(&mut self, share: &[u8]) -> Result<()> {
        let share = Overwrite::decode(share).map_err(Error::invalid)?;
        if share.fields != self.conformer.schema().to_messages() {
            let cause = "the shares of this write differ in their columns, or the table's changed";
            return Err(Error::invalid(cause).with_file(&self.pending.store));
        }
        self.fragments.as_mut().map_err(|error| error.clone())?.done.extend(share.fragments);
        Ok(())
    }

    /// Makes the rows a version. Appending no rows makes none.
    pub fn commit(self) -> Result<CommitSummary> {
        self.commit_and_open().map(|(change, _)| change)
    }

    /// [`Self::commit`], and the version that it made.
    pub fn commit_and_open(self) -> Result<(CommitSummary, TableVersion)> {
        let Self { fragments, mut pending, base, mode, columns, conformer } = self;
        pending.label = (mode == WriteMode::AppendMerging).then_some("append");
        let fragments = fragments?.finish().map_err(|error| error.with_file(&pending.store))?;
        let rows_added = fragments.iter().map(|fragment| fragment.stored_rows).sum();
        let (fields, mut rows_deleted) = (conformer.schema().to_messages(), 0);
        let version = pending.commit(base.clone(), |latest, _| {
            let fragments = fragments.clone();
            if mode.appends() {
                check_still_fits(latest, &fields)?;
                let append = || evolve::append(&base, latest, &columns, fragments);
                return (rows_added > 0).then(append).transpose();
            }
            if mode == WriteMode::Create && latest.version() > 0 {
                return Err(already_exists());
            }
            if fields.iter().any(|field| Some(field.id) <= latest.manifest().max_field_id) {
                return Err(conflict("added columns"));
            }
            rows_deleted = latest.rows();
            let (fields, schema_metadata) = (fields.clone(), conformer.schema().metadata.clone());
            Ok(Some(Operation::Overwrite(Overwrite { fragments, fields, schema_metadata })))
        })?;
        Ok((CommitSummary { rows_added, rows_deleted, ..CommitSummary::to(&version) }, version))
    }
}

pub(super) fn already_exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "the table already exists")
}

fn new_schema(base: &TableVersion, arrow: &ArrowSchema) -> Result<Schema> {
    if arrow.fields().is_empty() {
        return Err(Error::invalid("a table needs at least one column"));
    }
    arrow.fields().iter().try_for_each(|field| check_column_name(field.name()))?;
    let mut schema = Schema::from_arrow(&metadata::with_fields(arrow, arrow.fields().clone()))?;
    if base.manifest().max_field_id.is_some() {
        let mut next_id = base.manifest().next_field_id();
        let fields = arrow.fields().iter().map(|field| Field::from_arrow(field, &mut next_id));
        schema.fields = fields.collect::<Result<_>>()?;
    }
    Ok(schema)
}

/// Columns that are not written read as null, so they must allow that.
pub(super) fn check_omitted(table: &Schema, written: &Schema) -> Result<()> {
    let written: HashSet<i32> = written.fields.iter().map(|field| field.id).collect();
    match table.fields.iter().find(|field| !field.nullable && !written.contains(&field.id)) {
        Some(field) => Err(Error::invalid("the new rows lack this column, which cannot be null")
            .with_column(&field.name)),
        None => Ok(()),
    }
}

/// Whether files of the `written` fields can join `latest`, whose columns may have been added,
/// dropped or renamed since.
pub(super) fn check_still_fits(latest: &TableVersion, written: &[FieldMessage]) -> Result<()> {
    let written: HashMap<i32, _> = written.iter().map(|field| (field.id, field)).collect();
    let fields = &latest.manifest().fields;
    let fits = |now: &FieldMessage| match written.get(&now.id) {
        Some(then) => {
            (now.parent_id, &now.logical_type) == (then.parent_id, &then.logical_type)
                && (now.nullable || !then.nullable)
        }
        None => now.nullable || (now.parent_id >= 0 && !written.contains_key(&now.parent_id)),
    };
    // A cast keeps a column's name but not its id, and would turn the new rows' values to null.
    let present: HashSet<i32> = fields.iter().map(|field| field.id).collect();
    let gone = written.values().filter(|field| !present.contains(&field.id));
    let gone: HashSet<_> = gone.map(|field| (field.parent_id, &field.name)).collect();
    let was_cast = |now: &FieldMessage| gone.contains(&(now.parent_id, &now.name));
    match fields.iter().find(|field| !fits(field) || was_cast(field)) {
        Some(field) => Err(conflict(format_args!("changed the column {:?}", field.name))),
        None => Ok(()),
    }
}
