//! Tells what a path names, and opens single files.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::TimeUnit;
use bytes::Bytes;
use colfmt_arrow::ReadOptions;
use colfmt_arrow::read::ParquetFile;
use colfmt_common::format::Format;
use colfmt_common::threads::default_threads;
use colfmt_common::url::split_url;
use colfmt_common::{Error, ErrorKind, Limits, Result};
use colfmt_io::pattern::Pattern;
use colfmt_io::storage::{Entry, Location};
use colfmt_io::traffic::IoCounter;
use colfmt_io::{Session, Source};
#[cfg(feature = "lance")]
use colfmt_lance::{FileFragment, FileReader};
use colfmt_scan::fragment::Fragment;
use colfmt_scan::snapshot::{FragmentEntry, Origin};

use super::input::InputItem;
use super::retype::Retyping;
use crate::Version;
use crate::directory::hive;
use crate::directory::listing::{is_named_parquet, list, list_glob};
use crate::format::{Table, is_table_file};

/// Remote footers are fetched this many at a time.
const REMOTE_OPENS: usize = 32;

/// How files and tables are opened.
#[derive(Clone, Debug, Default)]
pub struct OpenSettings {
    /// The connections, the cache and the threads.
    pub session: Session,
    /// The unit of Parquet's INT96 timestamps, if not the one that suits the writer.
    pub int96_unit: Option<TimeUnit>,
    /// Bounds on what a file may ask for.
    pub limits: Limits,
    /// The types that the user has stated.
    pub retyping: Retyping,
    /// Which version of a table.
    pub version: Version,
    /// Which branch of a Lance table.
    pub branch: Option<String>,
}

impl OpenSettings {
    /// The option that only one table could follow, if one is set.
    pub fn table_option(&self) -> Option<&'static str> {
        let version = (self.version != Version::Latest).then_some("version");
        version.or(self.branch.as_ref().map(|_| "branch"))
    }

    /// Refuses such an option, for what is not one table.
    pub(super) fn check_no_table_option(&self) -> Result<()> {
        let refusal = |it| Error::invalid(format_args!("only one table can be opened by {it}"));
        self.table_option().map(refusal).map_or(Ok(()), Err)
    }
}

/// Opens the files of one dataset.
pub struct Opener {
    /// Its settings.
    pub settings: OpenSettings,
    /// What it has read.
    pub counter: IoCounter,
}

pub(crate) enum Found {
    Open(FragmentEntry),
    Table(Table),
    Listed(Entry),
}

impl Opener {
    /// An opener that has read nothing yet.
    pub fn new(settings: OpenSettings) -> Self {
        Self { settings, counter: IoCounter::default() }
    }

    pub(super) fn find_item(&self, item: InputItem) -> Result<Vec<Found>> {
        match item {
            InputItem::Place(place) => self.find(&place),
            InputItem::Memory(file) => Ok(vec![Found::Open(self.in_memory(file)?)]),
            InputItem::Source(source) => Ok(vec![Found::Open(FragmentEntry::new(
                self.parquet(self.settings.session.cached(source), None)?,
                Origin::Other,
            ))]),
        }
    }

    /// Opens a file that a folder or a glob has given.
    pub fn listed(&self, file: &Entry) -> Result<FragmentEntry> {
        if is_named_lance(&file.name) {
            let cause = "a Lance table is opened by naming its own folder";
            return Err(Error::invalid(cause).with_file(&file.location));
        }
        let partition = hive::parse(&file.name);
        let advice = "move it away, or choose the data files with a glob such as **/*.parquet";
        match self.file(&file.location) {
            Err(error) if error.kind() == ErrorKind::Corrupt && !is_named_parquet(&file.name) => {
                let cause = format_args!("{}; {advice}", error.message());
                Err(Error::corrupt(cause).with_file(&file.location))
            }
            entry => Ok(FragmentEntry { partition, ..entry? }),
        }
    }

    /// A name is taken as it stands before it is taken as a glob.
    pub(crate) fn find(&self, place: &Path) -> Result<Vec<Found>> {
        let location = self.settings.session.locate(place)?;
        let text = place.to_str().unwrap_or_default();
        let listable = !matches!(split_url(place), Some(("http" | "https", _)));
        let is_folder = location.as_path().map_or(listable && text.ends_with('/'), Path::is_dir);
        let mut absent = Error::new(ErrorKind::NotFound, "the folder holds no data files");
        // Each question to an object store takes a round trip, so its likely answer goes first.
        let may_be_table = match location.as_path() {
            _ if is_table_file(place) => true,
            Some(_) => is_folder,
            None => listable && is_named_lance(text),
        };
        if may_be_table && let Some(table) = self.table(&location)? {
            return Ok(vec![Found::Table(table)]);
        }
        if is_folder && is_named_lance(text) {
            let cause = "no version of a Lance table has been committed here";
            return Err(Error::new(ErrorKind::NotFound, cause).with_file(location));
        }
        if !is_folder {
            // Trying it spares an object store the question of what it is.
            match self.file(&location) {
                Err(error) if error.kind() == ErrorKind::NotFound && listable => absent = error,
                outcome => return Ok(vec![Found::Open(outcome?)]),
            }
        }
        let listed = match text.is_empty() && !is_folder {
            true => Ok(Vec::new()),
            false => list(&location, &Pattern::default()),
        };
        let hints_at_table = match &listed {
            Ok(files) => files.is_empty() || files.iter().any(|file| is_named_lance(&file.name)),
            Err(refusal) => refusal.kind() == ErrorKind::Unsupported,
        };
        if location.is_remote()
            && !may_be_table
            && hints_at_table
            && let Some(table) = self.table(&location)?
        {
            return Ok(vec![Found::Table(table)]);
        }
        let mut files = listed?;
        if files.is_empty() {
            let matched = list_glob(place, &self.settings.session)?;
            files = matched.ok_or_else(|| absent.with_file(location))?;
        }
        Ok(files.into_iter().map(Found::Listed).collect())
    }

    /// Reads the footer of a Parquet or Lance file.
    pub fn file(&self, location: &Location) -> Result<FragmentEntry> {
        let file = location.open()?;
        let fragment = match is_named_lance(file.name()) {
            true => self.lance_file(file.clone())?,
            false => self.parquet(file.clone(), Some(location))?,
        };
        // Settled now, because the working directory may change.
        Ok(FragmentEntry::new(fragment, Origin::File(location.absolute()?, file)))
    }

    /// Reads the footer of a Parquet file in memory.
    pub fn in_memory(&self, file: Bytes) -> Result<FragmentEntry> {
        Ok(FragmentEntry::new(self.parquet(Arc::new(file.clone()), None)?, Origin::Bytes(file)))
    }

    fn table(&self, root: &Location) -> Result<Option<Table>> {
        let OpenSettings { version, branch, session, limits, .. } = &self.settings;
        match branch {
            Some(branch) => Table::open_branch(root, branch, version, session, *limits),
            None => Table::open(root, version, session, *limits),
        }
    }

    fn parquet(
        &self,
        source: Arc<dyn Source>,
        location: Option<&Location>,
    ) -> Result<Arc<dyn Fragment>> {
        let OpenSettings { session, int96_unit, limits, .. } = &self.settings;
        let mut options = ReadOptions::default().limits(*limits).keys_of(session, location);
        if let Some(unit) = int96_unit {
            options = options.int96_unit(*unit);
        }
        Ok(Arc::new(ParquetFile::open(source, &options, session.cache().clone(), &self.counter)?))
    }

    /// A data file on its own, with any rows that its table has deleted.
    fn lance_file(&self, source: Arc<dyn Source>) -> Result<Arc<dyn Fragment>> {
        #[cfg(feature = "lance")]
        {
            let cache = self.settings.session.cache().clone();
            let file = FileReader::open(source, cache, self.settings.limits, &self.counter)?;
            Ok(Arc::new(FileFragment::new(Arc::new(file))))
        }
        #[cfg(not(feature = "lance"))]
        Err(crate::format::needs_lance(source.name()))
    }
}

fn is_named_lance(name: &str) -> bool {
    Format::of_name(name) == Some(Format::Lance)
}

/// How many files are best opened at once.
pub fn threads_for(remote: bool) -> usize {
    if remote { REMOTE_OPENS } else { default_threads() }
}
