//! Versioned Lance tables, and what their operations report.

mod backfill;
mod branches;
mod catalog;
mod columns;
#[cfg(feature = "vector")]
mod index;
mod link;
mod presence;
mod saved;
mod shared;
mod upkeep;

use std::fmt;
use std::path::Path;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
pub use backfill::Backfill;
pub use catalog::Catalog;
use colfmt_common::metadata::{Labeller, RangeIndex};
#[cfg(feature = "vector")]
pub use colfmt_index::{IndexInfo, IndexOptions, IndexType};
pub use colfmt_lance::Blob;
pub use colfmt_table::Version;
use colfmt_table::format;
use colfmt_table::open::LazySnapshot;
pub use colfmt_table::versioned::{
    BackfillOptions, BranchInfo, CleanupSummary, CommitSummary, CompactOptions, CompactionSummary,
    MaterializeSummary, RefreshOptions, RefreshSummary, Resume, VersionInfo,
};
use colfmt_table::versioned::{TableStore, WriteMode};
pub use presence::with_marks;
use tracing::info_span;

use crate::filter::{Column, Expr, parse_assignments};
use crate::{Dataset, Filter, OpenOptions, Result, Scan};

/// A Lance table: rows that can be changed, where every change makes a new version.
///
/// A `Table` is only a place. Each operation starts from the latest version, and commits whole or
/// not at all, whatever other threads, processes or pylance do meanwhile. One that cannot follow
/// another writer's change fails with [`ErrorKind::Conflict`](crate::ErrorKind::Conflict).
///
/// ```
/// use colfmt::{Dataset, Table, col};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("posts.lance");
/// let posts = Dataset::open("samples/shards")?;
/// let table = Table::create(&path, posts.scan().batches()?)?;
/// table.update("text = 'withdrawn'", col("id").eq(3))?;
/// let change = table.delete(col("id").gt(6))?;
///
/// assert_eq!(table.dataset()?.num_rows()?, posts.num_rows()? - change.rows_deleted);
/// assert_eq!(table.dataset_at(1)?.num_rows()?, posts.num_rows()?);
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone)]
pub struct Table {
    pub(crate) store: TableStore,
    options: OpenOptions,
}

impl OpenOptions {
    /// [`Table::open`] with these settings.
    pub fn open_table(&self, place: impl AsRef<Path>) -> Result<Table> {
        Table::at(place.as_ref(), self)?.opened()
    }

    /// [`Table::create`] with these settings.
    pub fn create_table(
        &self,
        place: impl AsRef<Path>,
        rows: impl RecordBatchReader,
    ) -> Result<Table> {
        let table = Table::at(place.as_ref(), self)?;
        table.write(rows, WriteMode::Create)?;
        table.opened()
    }
}

impl Table {
    fn opened(self) -> Result<Self> {
        Ok(Self { store: self.store.opened()?, ..self })
    }

    /// The table in this folder, on the local disk or in an object store.
    pub fn open(place: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open_table(place)
    }

    /// Makes a table whose first version has `rows`. It is an error if the folder holds anything.
    pub fn create(place: impl AsRef<Path>, rows: impl RecordBatchReader) -> Result<Self> {
        OpenOptions::new().create_table(place, rows)
    }

    /// The latest version, for reading. Later changes do not show in it.
    pub fn dataset(&self) -> Result<Dataset> {
        self.dataset_at(Version::Latest)
    }

    /// The version with this number or tag, for reading.
    pub fn dataset_at(&self, version: impl Into<Version>) -> Result<Dataset> {
        let table = format::Table::Lance(self.store.snapshot(&version.into())?);
        Ok(Dataset::new(
            LazySnapshot::of_table(table, self.options.settings.clone())?,
            &self.options,
        ))
    }

    /// Adds rows. Their columns are matched by name, and converted where no value changes; one
    /// that they lack is null.
    pub fn append(&self, rows: impl RecordBatchReader) -> Result<CommitSummary> {
        self.write(rows, WriteMode::Append)
    }

    /// [`Self::append`] that also adds the columns, and the fields of structs, that the table
    /// lacks. They are null in the rows that it had.
    pub fn append_merging_schema(&self, rows: impl RecordBatchReader) -> Result<CommitSummary> {
        self.write(rows, WriteMode::AppendMerging)
    }

    /// Makes a version that has only these rows and their columns. Older versions stay.
    pub fn overwrite(&self, rows: impl RecordBatchReader) -> Result<CommitSummary> {
        self.write(rows, WriteMode::Overwrite)
    }

    /// Replaces the rows that match with `rows`, in one version. Each of those must match too, so
    /// that running the same job again gives the same table.
    pub fn overwrite_where(
        &self,
        rows: impl RecordBatchReader,
        filter: Filter,
    ) -> Result<CommitSummary> {
        let rows = self.labelled(rows, WriteMode::Append)?;
        self.run("overwrite_where", |store| store.replace_rows(rows, &filter))
    }

    /// Adds rows, each in place of those with the same values in the columns `on`. Columns and
    /// fields of structs that `rows` lack keep their values. No key may occur twice in `rows`.
    pub fn upsert(
        &self,
        rows: impl RecordBatchReader,
        on: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<CommitSummary> {
        let rows = self.labelled(rows, WriteMode::Append)?;
        with_names(on, |key| self.run("upsert", |store| store.upsert(rows, key)))
    }

    /// [`Self::upsert`] of a scan's rows. Where one of its files lacks a column that others have,
    /// its rows keep their values in that column, although the scan gives nulls.
    pub fn upsert_scan(
        &self,
        rows: &Scan,
        on: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<CommitSummary> {
        let batches = rows.batches_for_upsert()?;
        let schema = batches.schema();
        let checked = batches.map(|batch| {
            self.options.check_source(rows.dataset())?;
            batch
        });
        self.upsert(arrow_array::RecordBatchIterator::new(checked, schema), on)
    }

    /// Deletes the rows that match. No data file is written.
    pub fn delete(&self, filter: Filter) -> Result<CommitSummary> {
        self.run("delete", |store| store.delete_rows(&filter))
    }

    /// Applies `assignments` such as `qty = qty + 1, lang = 'en'` to the rows that match, which
    /// move to the end of the table. Each value is computed from the row as it was.
    pub fn update(&self, assignments: &str, filter: Filter) -> Result<CommitSummary> {
        self.update_columns(parse_assignments(assignments)?, filter)
    }

    /// [`Self::update`] with assignments that are built in code, where no value can become SQL.
    pub fn update_columns(
        &self,
        assignments: impl IntoIterator<Item = (Column, impl Into<Expr>)>,
        filter: Filter,
    ) -> Result<CommitSummary> {
        let assignments: Vec<_> =
            assignments.into_iter().map(|(column, value)| (column, value.into())).collect();
        self.run("update", |store| store.update_rows(&assignments, &filter))
    }

    pub(crate) fn at(place: &Path, options: &OpenOptions) -> Result<Self> {
        let mut options = options.clone();
        options.settings.session = options.settings.session.for_new_files(options.may_decrypt);
        let session = &options.settings.session;
        let store = TableStore::at(&session.locate(place)?, session, options.settings.limits)?;
        #[cfg(feature = "vector")]
        let store = store.using_indexes(colfmt_index::list_indexes);
        let branch = options.settings.branch.as_deref();
        let store = branch.map(|name| store.on_branch(name)).transpose()?.unwrap_or(store);
        Ok(Self { store, options })
    }

    /// What it was opened with.
    pub fn options(&self) -> &OpenOptions {
        &self.options
    }

    /// Does `work` in the table's session. An error that names no file names the table.
    fn run<T>(&self, verb: &str, work: impl FnOnce(&TableStore) -> Result<T>) -> Result<T> {
        let span = info_span!("table", verb, table = %self.store);
        self.options
            .settings
            .session
            .run(span, || work(&self.store).map_err(|error| error.with_file(&self.store)))
    }

    /// `rows` with a named pandas range index as a column, unless they join rows without one.
    fn labelled<R: RecordBatchReader>(
        &self,
        rows: R,
        mode: WriteMode,
    ) -> Result<impl RecordBatchReader + use<R>> {
        let joins = mode == WriteMode::Append && RangeIndex::of(&rows.schema()).is_some();
        let table = joins.then(|| self.dataset()?.schema()).transpose()?;
        let is_wanted = |name: &str| table.is_none_or(|table| table.index_of(name).is_ok());
        let labeller = Labeller::when(&rows.schema(), is_wanted);
        let schema = labeller.schema().clone();
        Ok(RecordBatchIterator::new(labeller.label_all(rows), schema))
    }

    fn write(&self, rows: impl RecordBatchReader, mode: WriteMode) -> Result<CommitSummary> {
        let rows = self.labelled(rows, mode)?;
        self.run("write", |store| {
            let mut writer = store.writer(&rows.schema(), mode)?;
            if self.options.stable_row_ids {
                writer.use_stable_row_ids()?;
            }
            for batch in rows {
                writer.write(&batch?)?;
            }
            writer.commit()
        })
    }
}

fn with_names<T>(
    names: impl IntoIterator<Item = impl Into<String>>,
    work: impl FnOnce(&[&str]) -> T,
) -> T {
    let names: Vec<String> = names.into_iter().map(Into::into).collect();
    work(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({:?})", self.store.to_string())
    }
}
