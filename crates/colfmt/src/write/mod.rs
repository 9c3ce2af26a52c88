//! Record batches into a Parquet file, a folder of them, or a Lance table.

mod counted;
pub(crate) mod folder;
mod mode;
mod options;
mod partition;
pub(crate) mod shuffle;
#[cfg(feature = "lance")]
pub(crate) mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_arrow::write::ParquetWriter;
pub use colfmt_arrow::{Compression, Encoding, PageVersion, Profile};
use colfmt_common::category_order::CategoryOrder;
use colfmt_common::metadata::{self, Labeller, RowChange};
use colfmt_io::storage::{AtomicOutput, Location};
pub use mode::Mode;
pub use options::WriteOptions;

use self::counted::Counted;
use self::folder::FolderWriter;
use self::shuffle::Shuffler;
use crate::{Error, Result};

/// Writes record batches as Parquet, or as a Lance table.
///
/// What is written to a path or URL appears only when [`finish`](Self::finish) succeeds. After an
/// error, or if the writer is dropped or its process killed, the old file is still there, or none.
///
/// ```
/// use colfmt::arrow_array::record_batch;
/// use colfmt::{WriteOptions, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("out.parquet");
/// let batch = record_batch!(("id", Int64, [1, 2]), ("lang", Utf8, ["en", "ko"]))?;
/// let mut writer = Writer::create(path, batch.schema(), WriteOptions::default())?;
/// writer.write(&batch)?;
/// assert_eq!(writer.finish()?.rows, 2);
/// # Ok::<(), colfmt::Error>(())
/// ```
pub struct Writer<W = std::fs::File> {
    target: Target<W>,
    /// What errors call the output.
    location: Option<Location>,
    /// For a folder or a table, whose rows do not stay in place.
    labeller: Option<Labeller>,
    /// It holds all rows until the end.
    shuffler: Option<Shuffler>,
    /// For a shuffle, which joins the dictionaries before the output can check them.
    order: CategoryOrder,
    rows: u64,
}

enum Target<W> {
    Sink(Box<ParquetWriter<Counted<W>>>),
    File(Box<ParquetWriter<Counted<AtomicOutput>>>),
    Folder(Box<FolderWriter>),
    #[cfg(feature = "lance")]
    Table(Box<colfmt_lance::table::TableWriter>),
}

/// What a [`Writer`] has written.
///
/// ```
/// # use colfmt::{WriteOptions, Writer, arrow_schema::Schema};
/// let mut bytes = Vec::new();
/// let written = Writer::new(&mut bytes, Schema::empty().into(), WriteOptions::new())?.finish()?;
/// assert_eq!((written.rows, written.files, written.bytes), (0, 1, bytes.len() as u64));
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteSummary {
    /// The rows.
    pub rows: u64,
    /// The files.
    pub files: u64,
    /// The size of all files.
    pub bytes: u64,
    /// The old data files that were removed from a folder.
    pub removed_files: u64,
    /// The columns that an append has added to a folder, or given a wider type.
    pub changed_columns: Vec<String>,
}

impl Writer {
    /// Starts a file at a path or URL. With [`WriteOptions::partition_by`],
    /// [`WriteOptions::max_file_size`] or a [`Mode`] that keeps old rows, it starts a folder.
    /// Missing folders above it are made.
    ///
    /// A name that ends in `.lance` starts a Lance table, on which Parquet's options have no
    /// effect. Overwriting one adds a version, and keeps the older ones. A table that exists can be
    /// appended to or overwritten under any name.
    ///
    /// It refuses a type that Parquet cannot hold, and an option that names no column.
    pub fn create(
        path: impl AsRef<Path>,
        schema: SchemaRef,
        mut options: WriteOptions,
    ) -> Result<Self> {
        let shuffler = Shuffler::new(&schema, &mut options, Some(path.as_ref()))?;
        let schema = shuffler.as_ref().map_or(schema, Shuffler::schema);
        let is_table = path.as_ref().extension().is_some_and(|e| e.eq_ignore_ascii_case("lance"));
        let location = Location::new(path, &options.storage)?;
        #[cfg(feature = "lance")]
        let is_table = is_table || table::is_meant(&location, &options);
        let order = CategoryOrder::new(&schema);
        let labeller = (is_table || options.is_folder()).then(|| Labeller::new(&schema));
        let schema = labeller.as_ref().map_or(schema, |labeller| labeller.schema().clone());
        let target = if is_table {
            #[cfg(not(feature = "lance"))]
            return Err(Error::unsupported("writing Lance needs colfmt's `lance` feature"));
            #[cfg(feature = "lance")]
            table::start(&location, &schema, &options).map(Box::new).map(Target::Table)
        } else if options.is_folder() {
            let schema = Arc::new(metadata::with_rows(&schema, RowChange::Subset));
            FolderWriter::new(&location, schema, options).map(Box::new).map(Target::Folder)
        } else {
            if options.mode == Mode::Overwrite {
                folder::check_not_of_a_table(&location)?;
            }
            location.create_parent()?;
            let output = Counted::new(location.create(options.if_exists())?);
            ParquetWriter::new(output, schema, &options.parquet).map(Box::new).map(Target::File)
        };
        let target = target.map_err(|error| error.with_file(&location))?;
        Ok(Self { target, location: Some(location), labeller, shuffler, order, rows: 0 })
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file in `sink`, which needs no buffer of its own. Pass `&mut sink` to keep it.
    pub fn new(sink: W, schema: SchemaRef, mut options: WriteOptions) -> Result<Self> {
        if options.is_folder() {
            return Err(Error::invalid("a folder needs a path, not a sink"));
        }
        let shuffler = Shuffler::new(&schema, &mut options, None)?;
        let schema = shuffler.as_ref().map_or(schema, Shuffler::schema);
        let order = CategoryOrder::new(&schema);
        let writer = ParquetWriter::new(Counted::new(sink), schema, &options.parquet)?;
        let target = Target::Sink(Box::new(writer));
        Ok(Self { target, location: None, labeller: None, shuffler, order, rows: 0 })
    }

    /// Adds rows. Batches of any size give the same file.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(shuffler) = &mut self.shuffler {
            let pushed = self.order.check(batch).and_then(|()| shuffler.push(batch));
            return placed(pushed, self.location.as_ref());
        }
        let labelled = self.labeller.as_mut().map(|labeller| labeller.label(batch)).transpose()?;
        let batch = labelled.as_ref().unwrap_or(batch);
        let outcome = match &mut self.target {
            Target::Sink(writer) => writer.write(batch),
            Target::File(writer) => writer.write(batch),
            Target::Folder(writer) => writer.write(batch),
            #[cfg(feature = "lance")]
            Target::Table(writer) => writer.write(batch),
        };
        placed(outcome, self.location.as_ref())?;
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    /// Completes the output, and makes it durable and visible.
    pub fn finish(mut self) -> Result<WriteSummary> {
        if let Some(shuffler) = self.shuffler.take() {
            for batch in placed(shuffler.finish(), self.location.as_ref())? {
                self.write(&batch?)?;
            }
        }
        placed(self.labeller.iter().try_for_each(Labeller::finish), self.location.as_ref())?;
        let of_files = |(files, bytes): (usize, u64)| WriteSummary {
            rows: 0,
            files: files as u64,
            bytes,
            removed_files: 0,
            changed_columns: Vec::new(),
        };
        let outcome = match self.target {
            Target::Sink(writer) => writer.finish().map(|sink| of_files((1, sink.bytes))),
            Target::File(writer) => {
                writer.finish().and_then(Counted::commit).map(|size| of_files((1, size)))
            }
            Target::Folder(writer) => writer.finish(),
            #[cfg(feature = "lance")]
            Target::Table(writer) => table::finish(*writer).map(of_files),
        };
        Ok(WriteSummary { rows: self.rows, ..placed(outcome, self.location.as_ref())? })
    }
}

fn placed<T>(outcome: Result<T>, location: Option<&Location>) -> Result<T> {
    outcome.map_err(|error| location.into_iter().fold(error, Error::with_file))
}

impl<W> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Writer");
        fields.field("location", &self.location).field("rows", &self.rows).finish_non_exhaustive()
    }
}
