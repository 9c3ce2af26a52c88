//! Files that are read as one table.

#[cfg(feature = "lance")]
mod blobs;
mod formats;
mod open;
mod options;
pub(crate) mod saved;
mod saved_keys;
mod view;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_schema::SchemaRef;
#[cfg(feature = "flight")]
pub use colfmt_flight_client::is_server_url;
use colfmt_io::storage::Entry;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::snapshot::Snapshot;
pub use colfmt_scan::snapshot::{BatchIterator, BatchSource};
pub use colfmt_table::open::DatasetInput;
use colfmt_table::open::LazySnapshot;
pub use options::OpenOptions;
use tracing::{Span, info_span};

use crate::format::BatchFiles;
#[cfg(feature = "flight")]
use crate::served::ServedTable;
use crate::{Result, Session};

/// One or more files, open for reading as one table.
///
/// Cloning is cheap, and clones share what has been learnt about the files. Any number of threads
/// may read at once.
///
/// ```
/// let dataset = colfmt::Dataset::open("samples/shards")?;
/// for batch in dataset.scan().columns(["id", "lang"]).batches()? {
///     println!("{} rows", batch?.num_rows());
/// }
/// assert_eq!(dataset.take(&[7, 3, 7])?.num_rows(), 3);
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone)]
pub struct Dataset(pub(crate) Arc<DatasetState>);

pub(crate) struct DatasetState {
    pub files: LazySnapshot,
    pub options: OpenOptions,
    /// What it was opened from, if that was a list of places.
    pub input: Option<DatasetInput>,
    /// Its source, if that is text or Arrow IPC.
    pub batch_files: Option<Arc<BatchFiles>>,
    /// Its source, if that is on a server.
    #[cfg(feature = "flight")]
    pub served: Option<Arc<ServedTable>>,
    /// The bytes and the requests of opening that some scan has counted as its own.
    counted: [AtomicU64; 2],
    #[cfg(feature = "vector")]
    pub indexes: colfmt_index::IndexCache,
}

impl DatasetState {
    fn new(files: LazySnapshot, options: &OpenOptions) -> Self {
        #[cfg(feature = "vector")]
        colfmt_index::attach_indexes(&files);
        Self {
            files,
            options: options.clone(),
            input: None,
            batch_files: None,
            #[cfg(feature = "flight")]
            served: None,
            counted: Default::default(),
            #[cfg(feature = "vector")]
            indexes: colfmt_index::IndexCache::new(options.index_cache_bytes),
        }
    }
}

impl Dataset {
    /// Opens a file, folder, glob, URL or list of them; see [`DatasetInput`] and [`OpenOptions`].
    pub fn open(input: impl Into<DatasetInput>) -> Result<Self> {
        OpenOptions::new().open(input)
    }

    /// [`Self::open`] for an async caller, on any executor. It reads every footer, so that nothing
    /// blocks later.
    pub fn open_async<I: Into<DatasetInput>>(
        input: I,
    ) -> impl Future<Output = Result<Self>> + Send + use<I> {
        OpenOptions::new().open_async(input)
    }

    pub(crate) fn new(files: LazySnapshot, options: &OpenOptions) -> Self {
        Self(Arc::new(DatasetState::new(files, options)))
    }

    pub(crate) fn of_input(
        files: LazySnapshot,
        input: DatasetInput,
        options: &OpenOptions,
    ) -> Self {
        Self(Arc::new(DatasetState { input: Some(input), ..DatasetState::new(files, options) }))
    }

    pub(crate) fn of_batch_files(source: BatchFiles, options: &OpenOptions) -> Result<Self> {
        let source = Arc::new(source);
        let mut snapshot = Snapshot::sequential(source.clone(), options.settings.limits)?;
        snapshot.numeric_keys = source.numeric_keys();
        let state =
            DatasetState::new(LazySnapshot::without_tables(snapshot, &options.settings), options);
        Ok(Self(Arc::new(DatasetState { batch_files: Some(source), ..state })))
    }

    #[cfg(feature = "flight")]
    pub(crate) fn of_served(
        snapshot: Snapshot,
        table: Arc<ServedTable>,
        options: &OpenOptions,
    ) -> Self {
        let files = LazySnapshot::without_tables(snapshot, &options.settings);
        Self(Arc::new(DatasetState { served: Some(table), ..DatasetState::new(files, options) }))
    }

    /// The files that a folder has given, for a look at their schemas.
    pub(crate) fn of_files(files: &[Entry], session: &Session) -> Result<Self> {
        let options = OpenOptions::new().session(session);
        Ok(Self::new(LazySnapshot::of_files(files, options.settings.clone())?, &options))
    }

    /// The columns of all files, then the partition keys. In a partitioned folder, the first call
    /// reads every footer.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.snapshot()?.schema.clone())
    }

    /// [`Self::num_rows`], if that is known without reading anything more.
    pub fn known_num_rows(&self) -> Option<u64> {
        self.0.files.known_snapshot()?.num_rows()
    }

    /// The paths or URLs of the files, in the order of their rows.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.files.file_names().into_iter()
    }

    /// Whether any of its files is in an object store or on a web server.
    pub fn is_remote(&self) -> bool {
        match self.0.files.known_snapshot().filter(|all| all.source.is_none()) {
            Some(all) => all.fragments.iter().any(|entry| entry.fragment.is_remote()),
            None => self.files().any(|name| colfmt_common::url::split_url(name.as_ref()).is_some()),
        }
    }

    /// Whether it is a table of `colfmt serve`, which then carries out its scans and searches.
    pub fn is_served(&self) -> bool {
        #[cfg(feature = "flight")]
        return self.0.served.is_some();
        #[cfg(not(feature = "flight"))]
        false
    }

    /// Text that tells its version from the same number in a table that was deleted and made again.
    /// It is `None` unless this is one table, read from its own files.
    pub fn version_stamp(&self) -> Result<Option<String>> {
        self.0.files.only_table().map(|table| Ok(table.identity()?.1)).transpose()
    }

    /// The number of the version, if this is one table.
    pub fn version(&self) -> Option<u64> {
        #[cfg(feature = "flight")]
        if let Some(table) = &self.0.served {
            return table.version();
        }
        self.0.files.only_table().map(|table| table.version())
    }

    /// The snapshot of all files.
    pub(crate) fn snapshot(&self) -> Result<&Arc<Snapshot>> {
        let files = &self.0.files;
        let read =
            || self.run(info_span!("read_footers", dataset = files.name()), || files.snapshot());
        files.known_snapshot().map_or_else(read, Ok)
    }

    /// Does `work` in the dataset's session.
    pub(crate) fn run<T>(&self, span: Span, work: impl FnOnce() -> T) -> T {
        self.0.options.settings.session.run(span, work)
    }

    /// Adds to `counter` what opening has read since the last call.
    pub(crate) fn count_opening(&self, counter: &IoCounter) {
        let opening = &self.0.files.opener().counter;
        let more =
            |counted: &AtomicU64, all: u64| all.saturating_sub(counted.fetch_max(all, Relaxed));
        let [bytes, requests] = &self.0.counted;
        counter.add(more(bytes, opening.bytes()), more(requests, opening.requests()));
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = &self.0.files;
        write!(f, "Dataset({:?}, {} files", files.name(), self.files().len())?;
        match self.known_num_rows() {
            Some(rows) => write!(f, ", {rows} rows)"),
            None => f.write_str(")"),
        }
    }
}
