//! One version of a table whose rows are those of some Parquet files, less deleted ones.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow_buffer::BooleanBufferBuilder;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result, ensure};
use colfmt_scan::check::{Problem, ProblemKind};
use colfmt_scan::compose::WithDeletions;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};
use colfmt_scan::summary::{ColumnSummary, TableSummary};
use roaring::RoaringTreemap;

use super::{DataFile, DataFileReader};
use crate::format::TableFormat;
use crate::open::threads_for;

/// A file of one version of a table.
#[derive(Clone)]
pub struct ListedFile {
    /// The file.
    pub file: DataFile,
    /// Those of its rows that no longer count.
    pub deleted: Option<DeletedRows>,
}

/// The deleted rows of a file.
#[derive(Clone)]
pub struct DeletedRows {
    /// How many they are. If that is not known, they are read when the table is opened.
    pub count: Option<usize>,
    /// Text that is the same in two versions only if the same rows of the file are deleted.
    pub identity: String,
    /// Gives their positions in the file.
    pub read: Arc<dyn Fn() -> Result<RoaringTreemap> + Send + Sync>,
}

impl DeletedRows {
    /// The other rows, out of all `rows` of the file.
    pub fn live(&self, rows: usize) -> Result<Selection> {
        /// With fewer rows than this for each deleted one, a bit for every row is the smaller form.
        const MIN_RUN_ROWS: u64 = 128;
        let deleted = (self.read)()?;
        let found = deleted.len();
        let count = self.count.map_or(found, |count| count as u64);
        ensure!(found == count, "{found} of its rows are deleted, but the table says {count}");
        let last = deleted.max().filter(|&last| last >= rows as u64);
        ensure!(last.is_none(), "its row {} is deleted, but it has {rows}", last.unwrap_or(0));
        if rows as u64 / MIN_RUN_ROWS >= found {
            let deleted = deleted.iter().map(|row| row as usize);
            return Ok(Selection::from_rows(rows, deleted).complement());
        }
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, true);
        deleted.iter().for_each(|row| live.set_bit(row as usize, false));
        Ok(Selection::from_mask(live.finish()))
    }

    /// `stored` less these rows.
    fn apply(&self, stored: Arc<dyn Fragment>) -> Result<Arc<dyn Fragment>> {
        let rows = stored.stored_rows();
        let deleted = self.clone();
        let file = stored.clone();
        let known = OnceLock::<Selection>::new();
        let read_live = move || {
            if let Some(live) = known.get() {
                return Ok(live.clone());
            }
            let live = deleted.live(rows).map_err(|error| error.with_file(file.name()))?;
            Ok(known.get_or_init(|| live).clone())
        };
        let live_rows = match self.count {
            Some(count) => rows.checked_sub(count).ok_or_else(|| {
                let cause = format_args!("the table deletes {count} of its {rows} rows");
                Error::corrupt(cause).with_file(stored.name())
            })?,
            None => read_live()?.count(),
        };
        Ok(Arc::new(WithDeletions { stored, live_rows, read_live }))
    }
}

/// Which version of which table something is.
#[derive(Clone, Debug)]
pub struct TableIdentity {
    /// Its kind.
    pub format: TableFormat,
    /// What error messages call it.
    pub name: String,
    /// The id that it has for itself, and keeps in all versions. It is empty if it has none.
    pub id: String,
    /// The absolute path or URL that opens it again.
    pub place: PathBuf,
    /// The number that opens this version there.
    pub version: u64,
    /// Text that tells it from the same version of a table that was there before.
    pub stamp: String,
    /// The program that committed it.
    pub writer: Option<String>,
}

/// One version of a Delta Lake or Iceberg table.
pub struct FileTable {
    /// Which it is.
    pub identity: TableIdentity,
    /// Its schema, and how its files hold that.
    pub reader: Arc<DataFileReader>,
    /// In the order of their rows.
    pub files: Vec<ListedFile>,
    snapshot: Arc<Snapshot>,
}

impl FileTable {
    /// It reads nothing but the deleted rows whose number is not known.
    pub fn new(
        identity: TableIdentity,
        reader: Arc<DataFileReader>,
        files: Vec<ListedFile>,
    ) -> Result<Self> {
        let entry = |(position, listed): (usize, &ListedFile)| {
            let mut fragment = reader.fragment(listed.file.clone());
            if let Some(deleted) = &listed.deleted {
                check_interrupt()?;
                fragment = deleted.apply(fragment)?;
            }
            Ok(FragmentEntry::new(fragment, Origin::Table(0, position)))
        };
        let is_uncounted =
            |it: &&ListedFile| it.deleted.as_ref().is_some_and(|d| d.count.is_none());
        let uncounted = files.iter().find(is_uncounted);
        let threads = uncounted.map_or(1, |it| threads_for(it.file.location.is_remote()));
        let entries = map_parallel(files.iter().enumerate().collect(), threads, entry)?;
        let snapshot =
            Snapshot::new(identity.name.clone(), reader.schema.clone(), entries, reader.limits)?;
        Ok(Self { identity, reader, files, snapshot: Arc::new(snapshot) })
    }

    /// Its live rows, for a scan. It has a fragment for each file.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    /// What its metadata says beside its files.
    pub fn summary(&self) -> TableSummary {
        let columns = self.reader.schema.fields().iter();
        TableSummary {
            name: self.identity.name.clone(),
            version: self.identity.version,
            writer: self.identity.writer.clone(),
            columns: columns.map(ColumnSummary::empty).collect(),
            fragments: self.files.len() as u64,
            ..TableSummary::default()
        }
    }

    /// What is wrong with its deletions.
    pub fn problems(&self) -> Vec<Problem> {
        let entries = self.snapshot.fragments.iter();
        let errors = entries.filter_map(|entry| entry.fragment.live().err());
        errors.map(|error| Problem::new(ProblemKind::Deletions, error)).collect()
    }
}
