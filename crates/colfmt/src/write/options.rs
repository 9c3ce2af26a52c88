//! The settings that a writer is created with.

use std::fmt;
use std::path::PathBuf;

use arrow_schema::SortOptions;
use colfmt_arrow::write::ParquetOptions;
use colfmt_arrow::{Compression, Encoding, PageVersion, Profile};
use colfmt_common::format::Format;
use colfmt_io::storage::IfExists;

use super::Mode;
use super::sources::Sources;
use crate::{Dataset, Session};

/// How a [`Writer`](super::Writer) writes. The defaults need no tuning.
///
/// A column is named by its dotted path, such as `meta.source`. The name of a struct, a list or a
/// map stands for every leaf inside it.
///
/// ```
/// use colfmt::format::Format;
/// use colfmt::write::Compression;
///
/// let archive = colfmt::WriteOptions::new().compression(Compression::Zstd(9)).bloom(["id"]);
/// assert_eq!(archive.format_for("a.parquet")?, Some(Format::Parquet));
/// assert!(archive.format_for("a.csv").is_err()); // CSV has no Bloom filters
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct WriteOptions {
    pub(crate) parquet: ParquetOptions,
    pub(crate) partition_by: Vec<String>,
    pub(crate) max_file_size: Option<u64>,
    /// A bound on what all columns of a Lance table together hold back for their next pages.
    pub(crate) pending_bytes: Option<usize>,
    pub(crate) mode: Mode,
    pub(crate) order: OrderOptions,
    pub(crate) format: Option<Format>,
    #[cfg(feature = "text")]
    pub(crate) csv: CsvOptions,
    /// The name of an option that is set, and that only Parquet or only CSV has.
    pub(crate) parquet_option: Option<&'static str>,
    pub(crate) csv_option: Option<&'static str>,
    pub(crate) renames: Vec<(String, String)>,
    pub(crate) dropped_metadata: Vec<String>,
    pub(crate) limit: Option<u64>,
    /// Whether the rows are chosen columns, to which a pandas range index is not added.
    pub(crate) omits_index: bool,
    pub(super) sources: Sources,
    pub(super) may_decrypt: bool,
    pub(crate) session: Session,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OrderOptions {
    pub sort_by: Vec<(String, SortOptions)>,
    pub seed: Option<u64>,
    pub memory_limit: Option<usize>,
    pub spill_to: Option<PathBuf>,
    /// What is set aside for the program and its scan.
    pub reserved: usize,
}

#[cfg(feature = "text")]
#[derive(Clone, Debug, Default)]
pub(crate) struct CsvOptions {
    pub delimiter: Option<u8>,
    pub decimal_mark: Option<colfmt_text::DecimalMark>,
    pub is_spreadsheet_safe: bool,
    pub is_exact: bool,
}

impl WriteOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The format, in place of the one that the destination's name says. A sink gets Parquet by default.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// What the file is laid out for. The default is [`Profile::Compatible`].
    pub fn profile(mut self, profile: Profile) -> Self {
        self.parquet.profile = profile;
        self.for_parquet("profile")
    }

    /// The codec. The default is zstd, which [`Profile::RandomAccess`] applies only to pages that
    /// it shrinks to a quarter.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.parquet.compression = Some(compression);
        self
    }

    /// The kind of data page. By default version 1 for [`Profile::Compatible`], else version 2.
    pub fn page_version(mut self, version: PageVersion) -> Self {
        self.parquet.page_version = Some(version);
        self.for_parquet("page_version")
    }

    /// The most rows in a row group. The default is 1,048,576.
    pub fn row_group_rows(mut self, rows: usize) -> Self {
        self.parquet.row_group_rows = rows;
        self.for_parquet("row_group_rows")
    }

    /// The encoded size at which a row group ends. The default is 128 MiB, or 256 for random access.
    pub fn row_group_bytes(mut self, bytes: usize) -> Self {
        self.parquet.row_group_bytes = Some(bytes);
        self.for_parquet("row_group_bytes")
    }

    /// Gives a column this encoding, in place of the one that its data would get.
    pub fn column_encoding(mut self, column: impl Into<String>, encoding: Encoding) -> Self {
        self.parquet.column_encodings.push((column.into(), encoding));
        self.for_parquet("column_encoding")
    }

    /// Gives a column a codec of its own.
    pub fn column_compression(mut self, column: impl Into<String>, codec: Compression) -> Self {
        self.parquet.column_compressions.push((column.into(), codec));
        self.for_parquet("column_compression")
    }

    /// Adds Bloom filters for these columns, sized for at most 1% false positives.
    pub fn bloom(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.parquet.bloom_filters.extend(columns.into_iter().map(Into::into));
        if self.parquet.bloom_filters.is_empty() { self } else { self.for_parquet("bloom") }
    }

    /// Records that the rows arrive sorted by this column; call it again for each further key.
    /// Unlike [`Self::sort_by`] it does not sort: a row that is out of order is an error.
    pub fn sorted_by(mut self, column: impl Into<String>, order: SortOptions) -> Self {
        self.parquet.sorted_by.push((column.into(), order));
        self.for_parquet("sorted_by")
    }

    /// Sorts the rows by this column, or field of a struct; call it again for each further key.
    /// They wait until [`finish`](super::Writer::finish), on disk if need be. The sort is stable.
    pub fn sort_by(mut self, column: impl Into<String>, order: SortOptions) -> Self {
        self.order.sort_by.push((column.into(), order));
        self
    }

    /// Writes at most so many rows. After a sort or a shuffle, they are the first in the new order.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Gives a top-level column another name. The other options take the new one.
    pub fn rename(mut self, column: impl Into<String>, new_name: impl Into<String>) -> Self {
        self.renames.push((column.into(), new_name.into()));
        self
    }

    /// Leaves out this key of the schema's metadata.
    pub fn drop_metadata(mut self, key: impl Into<String>) -> Self {
        self.dropped_metadata.push(key.into());
        self
    }

    /// Writes the rows in a uniformly random order, which depends on `seed` and on their number
    /// alone. They wait until [`finish`](super::Writer::finish), on disk if need be.
    pub fn shuffle(mut self, seed: u64) -> Self {
        self.order.seed = Some(seed);
        self
    }

    /// The memory that a sorted or shuffled write may take. The default is 1 GiB.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.order.memory_limit = Some(bytes);
        self
    }

    /// The folder in which the other rows of a sort or a shuffle wait. The default is the
    /// destination's, or the temporary folder for a URL or a sink.
    pub fn spill_to(mut self, folder: impl Into<PathBuf>) -> Self {
        self.order.spill_to = Some(folder.into());
        self
    }

    /// Writes a folder with a `column=value` folder for each value of these top-level columns.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partition_by.extend(columns.into_iter().map(Into::into));
        if self.partition_by.is_empty() { self } else { self.for_parquet("partition_by") }
    }

    /// Writes a folder of files, each of at most this size unless one row is larger.
    pub fn max_file_size(mut self, bytes: u64) -> Self {
        self.max_file_size = Some(bytes);
        self.for_parquet("max_file_size")
    }

    /// What to do if something is at the path. By default that is an error.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Short for the mode [`Mode::Overwrite`], or else [`Mode::Create`].
    pub fn overwrite(self, overwrite: bool) -> Self {
        self.mode(if overwrite { Mode::Overwrite } else { Mode::Create })
    }

    /// Says that the rows come from `dataset`. If that is only a part of the folder that they
    /// replace, the write is refused, since it would delete the rest. So is one that would
    /// replace a file which a table in `dataset` links or lists, or would [decrypt](Self::decrypt) it.
    pub fn source(mut self, dataset: &Dataset) -> Self {
        self.sources.datasets.push(dataset.clone());
        self.sources.files.extend(dataset.0.files.file_places());
        self.sources.tables.extend_from_slice(dataset.0.files.tables());
        self
    }

    /// How many threads encode. The default is one for each core; the bytes are the same for any.
    pub fn threads(mut self, count: usize) -> Self {
        self.parquet.threads = Some(count);
        self
    }

    /// Shares the connections, the keys and the threads of `session`. It takes the place of any
    /// earlier [`Self::storage_options`] and [`Self::keyring`].
    pub fn session(self, session: &Session) -> Self {
        Self { session: session.clone(), ..self }
    }

    /// Adds settings of the object store, as [`crate::OpenOptions::storage_options`] does.
    pub fn storage_options(
        mut self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.session = self.session.storage_options(pairs);
        self
    }

    fn for_parquet(self, option: &'static str) -> Self {
        Self { parquet_option: Some(option), ..self }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.has_folder_layout() || self.mode.keeps_rows()
    }

    pub(super) fn has_folder_layout(&self) -> bool {
        !self.partition_by.is_empty() || self.max_file_size.is_some()
    }

    pub(super) fn if_exists(&self) -> IfExists {
        if self.mode == Mode::Overwrite { IfExists::Replace } else { IfExists::Fail }
    }
}

impl fmt::Debug for WriteOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteOptions")
            .field("parquet", &self.parquet)
            .field("partition_by", &self.partition_by)
            .field("max_file_size", &self.max_file_size)
            .field("mode", &self.mode)
            .field("format", &self.format)
            .field("order", &self.order)
            .field("session", &self.session)
            .finish()
    }
}
