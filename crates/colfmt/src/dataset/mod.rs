//! Files that are read as one table.

mod columns;
mod described;
pub(crate) mod hive;
mod input;
pub(crate) mod keys;
mod labels;
#[cfg_attr(not(feature = "lance"), path = "lance/absent.rs")]
pub(crate) mod lance;
pub(crate) mod listing;
pub(crate) mod markers;
pub(crate) mod open;
mod options;
pub(crate) mod retype;
mod retyped;
pub(crate) mod saved;
mod snapshot;
pub(crate) mod table_format;
pub(crate) mod untyped;
pub(crate) mod visit;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use colfmt_common::threads::unblock;
use colfmt_io::storage::StoredFile;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::selection::Selection;
pub use input::DatasetInput;
pub use options::OpenOptions;

use crate::{Result, Scan};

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
pub struct Dataset(pub(crate) Arc<Contents>);

pub(crate) struct Contents {
    /// What error messages call the dataset.
    pub name: String,
    pub schema: SchemaRef,
    /// The partition keys that are text, but whose values are all numbers, such as `01`.
    pub numeric_keys: Vec<String>,
    /// In the order of their rows. Behind a scan that was restored, only those that it reads.
    pub members: Vec<Member>,
    /// The tables that some of the members come from, each with its first row.
    pub tables: Vec<(usize, lance::OpenTable)>,
    pub rows: usize,
    pub options: OpenOptions,
    pub described: described::Described,
    /// What opening read.
    pub opening: IoCounter,
    pub opening_is_counted: AtomicBool,
    #[cfg(all(feature = "lance", feature = "vector"))]
    pub indexes: crate::search::index::Indexes,
}

/// A fragment, and its place in the dataset.
#[derive(Clone)]
pub(crate) struct Member {
    pub fragment: Arc<dyn Fragment>,
    /// The dataset's number for its first live row.
    pub first_row: usize,
    pub partition: hive::Partition,
    /// How many of its keys, from the first, come from above the place that was named.
    pub outer_keys: usize,
    /// The absolute path or URL of a fragment that is one file, and that file.
    pub stored: Option<(PathBuf, Arc<dyn StoredFile>)>,
    /// The bytes of a fragment that is a file in memory.
    pub memory: Option<Bytes>,
    pub is_of_table: bool,
}

impl Member {
    pub fn new(fragment: Arc<dyn Fragment>) -> Self {
        Self {
            fragment,
            first_row: 0,
            partition: Vec::new(),
            outer_keys: 0,
            stored: None,
            memory: None,
            is_of_table: false,
        }
    }

    /// The same file, with the keys of these folders before its own.
    fn below(mut self, outer: &hive::Partition) -> Self {
        self.outer_keys = hive::prepend(outer, &mut self.partition);
        self
    }

    /// The dataset's numbers for its live rows.
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.fragment.live_rows()
    }

    /// Whether any of its rows is among these of the dataset.
    pub fn has_any(&self, rows: &Selection) -> bool {
        rows.next_from(self.first_row).is_some_and(|row| row < self.rows().end)
    }
}

impl Dataset {
    /// Opens a file, folder, glob, URL or list of them; see [`DatasetInput`] and [`OpenOptions`].
    pub fn open(input: impl Into<DatasetInput>) -> Result<Self> {
        OpenOptions::new().open(input)
    }

    /// [`Self::open`] for an async caller, on any executor.
    pub fn open_async<I: Into<DatasetInput>>(
        input: I,
    ) -> impl Future<Output = Result<Self>> + Send + use<I> {
        OpenOptions::new().open_async(input)
    }

    /// The columns of all files, then the partition keys.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// How many rows there are. It reads nothing.
    pub fn num_rows(&self) -> u64 {
        self.0.rows as u64
    }

    /// The paths or URLs of the files, in the order of their rows.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.members.iter().map(|member| member.fragment.name())
    }

    /// A scan of every row and column, to be narrowed.
    pub fn scan(&self) -> Scan {
        Scan::new(self.clone())
    }

    /// The rows with these numbers, in this order and with any repeats, as one batch. For some of
    /// the columns use [`Scan::take_batch`], and for more than a batch can hold [`Scan::take`].
    pub fn take(&self, rows: &[u64]) -> Result<RecordBatch> {
        self.scan().take_batch(rows)
    }

    /// [`Self::take`] for an async caller, on any executor.
    pub fn take_async(
        &self,
        rows: &[u64],
    ) -> impl Future<Output = Result<RecordBatch>> + Send + use<> {
        let (dataset, rows) = (self.clone(), rows.to_vec());
        unblock(move || dataset.take(&rows))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Contents { name, members, rows, .. } = &*self.0;
        write!(f, "Dataset({name:?}, {} files, {rows} rows)", members.len())
    }
}
