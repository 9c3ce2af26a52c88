//! The settings that a dataset is opened with.

use std::sync::Arc;

use arrow_schema::TimeUnit;
use colfmt_common::threads::unblock;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::Version;
use colfmt_table::open::{LazySnapshot, OpenSettings};
use tracing::info_span;

use super::{BatchSource, Dataset, DatasetInput};
use crate::format::FormatSettings;
use crate::{DiskCache, Limits, Result, Session};

/// Opens a [`Dataset`] with other than the default settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    pub(crate) settings: OpenSettings,
    pub(crate) formats: FormatSettings,
    pub(crate) index_cache_bytes: Option<usize>,
    pub(crate) may_decrypt: bool,
    #[cfg(feature = "flight")]
    pub(crate) access: colfmt_flight_client::Access,
    #[cfg(feature = "lance")]
    pub(crate) stable_row_ids: bool,
}

impl OpenOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shares the connections, the keys, the cache and the threads of `session`. It takes the
    /// place of any earlier [`Self::cache_bytes`], [`Self::disk_cache`], [`Self::storage_options`]
    /// and [`Self::keyring`].
    ///
    /// ```
    /// let session = colfmt::Session::new().threads(2).cache_bytes(64 << 20);
    /// let options = colfmt::OpenOptions::new().session(&session);
    /// assert_eq!(options.open("samples/shards")?.num_rows()?, 10);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn session(mut self, session: &Session) -> Self {
        self.settings.session = session.clone();
        self
    }

    /// Its session.
    pub fn current_session(&self) -> &Session {
        &self.settings.session
    }

    /// Which version of a table to open: a number or a tag. The default is the latest.
    pub fn version(mut self, version: impl Into<Version>) -> Self {
        self.settings.version = version.into();
        self
    }

    /// Which branch of a Lance table to open, as a dataset or for changes. The default is `main`.
    pub fn branch(mut self, name: impl Into<String>) -> Self {
        self.settings.branch = Some(name.into());
        self
    }

    /// Whether [`Self::create_table`] gives each row an id that it keeps when it moves. pylance
    /// reads those as `_rowid`, and needs them to list the changes between two versions.
    #[cfg(feature = "lance")]
    pub fn stable_row_ids(mut self, stable: bool) -> Self {
        self.stable_row_ids = stable;
        self
    }

    /// The unit of Parquet's legacy INT96 timestamps. By default it is microseconds in files from
    /// Spark, and otherwise nanoseconds, which only reach from the year 1677 to 2262.
    pub fn int96_unit(mut self, unit: TimeUnit) -> Self {
        self.settings.int96_unit = Some(unit);
        self
    }

    /// How much of its page tables and dictionaries the dataset keeps. The default is 256 MiB.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.settings.session = self.settings.session.cache_bytes(bytes);
        self
    }

    /// Keeps what is read from remote files on a local disk, so that it is fetched only once.
    pub fn disk_cache(mut self, cache: DiskCache) -> Self {
        self.settings.session = self.settings.session.disk_cache(cache);
        self
    }

    /// How much of its vector indexes the dataset keeps. The default is 4 GiB.
    pub fn index_cache_bytes(mut self, bytes: usize) -> Self {
        self.index_cache_bytes = Some(bytes);
        self
    }

    /// Bounds on the sizes and depths that a file may ask for.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Adds settings of the object store, such as `("endpoint", "http://localhost:9000")`. They
    /// override the usual environment variables.
    pub fn storage_options(
        mut self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.settings.session = self.settings.session.storage_options(pairs);
        self
    }

    /// Finds the files, and reads their footers. Those of a partitioned folder are read later, as
    /// far as scans need them. Text is read once, for its types.
    pub fn open(&self, input: impl Into<DatasetInput>) -> Result<Dataset> {
        let input = input.into();
        let span = info_span!("open", ?input);
        let mut options = self.clone();
        options.settings.session = self.settings.session.for_new_files(true);
        self.settings.session.run(span, || options.open_by_format(input))
    }

    /// A dataset of rows that can be read only in order. Its scans choose columns, filter and take
    /// rows as any others do.
    pub fn open_batches(&self, source: Arc<dyn BatchSource>) -> Result<Dataset> {
        let snapshot = Snapshot::sequential(source, self.settings.limits)?;
        Ok(Dataset::new(LazySnapshot::without_tables(snapshot, &self.settings), self))
    }

    /// [`Dataset::open_async`] with these settings.
    pub fn open_async<I: Into<DatasetInput>>(
        &self,
        input: I,
    ) -> impl Future<Output = Result<Dataset>> + Send + use<I> {
        let options = self.clone();
        let input = input.into();
        unblock(move || {
            let dataset = options.open(input)?;
            dataset.snapshot()?;
            Ok(dataset)
        })
    }
}
