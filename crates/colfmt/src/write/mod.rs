//! Record batches into a file, a folder of Parquet files, or a table.

mod counted;
#[cfg(feature = "delta")]
mod delta;
mod destination;
mod encryption;
mod file;
mod files;
mod folder;
mod mode;
mod options;
mod order;
mod partition;
mod prepare;
pub mod shared;
mod sources;
mod summary;
#[cfg(feature = "lance")]
mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
pub use colfmt_arrow::{Compression, Encoding, PageVersion, Profile};
use colfmt_common::format::Format;
use colfmt_common::metadata::{self, RowChange};
use colfmt_io::storage::{AtomicOutput, Location};
pub use mode::Mode;
pub use options::WriteOptions;
pub use order::parse_sort_key;
pub use summary::WriteSummary;
use tracing::{Span, info_span};

use self::encryption::{KeyMaterialOutput, check_unless};
use self::file::FileWriter;
use self::folder::FolderWriter;
use self::prepare::Preparer;
use crate::encryption::Encryption;
use crate::{Dataset, Error, ErrorKind, Hint, Note, Result, Session};

/// For rows that come in parts, each with a schema of its own, whose metadata must stay true.
pub mod parts {
    pub use colfmt_common::metadata::{check_crs, with_unseen_parts};
}

/// Writes record batches as Parquet, a Lance or Delta Lake table, Arrow IPC, CSV or JSON Lines.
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
pub struct Writer<W: Write = std::fs::File> {
    preparer: Preparer,
    target: Target<W>,
    /// What errors call the output.
    location: Option<Location>,
    format: Format,
    mode: Mode,
    rows: u64,
    limit: u64,
    /// Where the rows come from, and whether they may have been encrypted there.
    sources: Vec<Dataset>,
    expects_secrets: bool,
    session: Session,
    span: Span,
}

enum Target<W: Write> {
    Sink(FileWriter<W>),
    File(FileWriter<AtomicOutput>, Option<KeyMaterialOutput>),
    Folder(Box<FolderWriter>),
    #[cfg(feature = "delta")]
    Delta(Box<delta::DeltaWriter>),
    #[cfg(feature = "lance")]
    Table(Box<colfmt_table::versioned::TableWriter>),
}

impl Writer {
    /// Starts a file at a path or URL, in the [`Format`] that its name says, or else Parquet. With
    /// [`WriteOptions::partition_by`], [`WriteOptions::max_file_size`] or a [`Mode`] that keeps old
    /// rows, it starts a folder. Missing folders above it are made.
    ///
    /// A name that ends in `.lance` starts a Lance table, on which Parquet's options have no
    /// effect. Overwriting one adds a version, and keeps the older ones. A table that exists can be
    /// appended to or overwritten under any name.
    ///
    /// [`Format::Delta`] starts a Delta Lake table. Any mode but [`Mode::Create`] commits to one that
    /// exists, and keeps its columns and its older versions.
    ///
    /// It refuses a type that the format cannot hold, and an option that names no column.
    pub fn create(
        path: impl AsRef<Path>,
        schema: SchemaRef,
        mut options: WriteOptions,
    ) -> Result<Self> {
        let path = path.as_ref();
        let format = options.detect_format(path)?.unwrap_or(Format::Parquet);
        match format {
            Format::Lance => options.settle_encryption(format)?,
            _ => options.settle(format, Some(path))?,
        }
        let preparer = Preparer::new(schema, format, &mut options, Some(path))?;
        let location = options.session.locate(path)?;
        let create = |schema, options| Target::create(&location, schema, format, options);
        Self::start(preparer, Some(location.clone()), format, options, create)
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file in `sink`, which needs no buffer of its own. Pass `&mut sink` to keep it.
    pub fn new(sink: W, schema: SchemaRef, mut options: WriteOptions) -> Result<Self> {
        if options.is_folder() {
            return Err(Error::invalid("a folder needs a path, not a sink"));
        }
        if options.parquet.encryption.as_ref().is_some_and(Encryption::has_external_key_material) {
            return Err(Error::invalid("external key material needs a path, not a sink"));
        }
        let format = options.format.unwrap_or(Format::Parquet);
        options.settle(format, None)?;
        let preparer = Preparer::new(schema, format, &mut options, None)?;
        let create =
            |schema, options| FileWriter::new(sink, schema, format, &options).map(Target::Sink);
        Self::start(preparer, None, format, options, create)
    }

    fn start(
        preparer: Preparer,
        location: Option<Location>,
        format: Format,
        options: WriteOptions,
        create: impl FnOnce(SchemaRef, WriteOptions) -> Result<Target<W>>,
    ) -> Result<Self> {
        let limit = options.limit.unwrap_or(u64::MAX);
        let sources = options.sources.datasets.clone();
        let expects_secrets = options.expects_secrets();
        check_unless(expects_secrets, &sources)?;
        let mode = options.mode;
        let session = options.session.clone();
        let span = info_span!("write", %format, destination = ?location);
        let target = session.run(span.clone(), || create(preparer.schema.clone(), options));
        let target = target.map_err(|error| explain(error, location.as_ref(), format, mode))?;
        Ok(Self {
            preparer,
            target,
            location,
            format,
            mode,
            rows: 0,
            limit,
            sources,
            expects_secrets,
            session,
            span,
        })
    }

    /// What the user should know so far, such as that a memory limit is too low.
    pub fn take_notes(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.preparer.notes)
    }

    /// Adds rows. Batches of any size give the same Parquet or text.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        // A source opens its files as it goes.
        check_unless(self.expects_secrets, &self.sources)?;
        let written = self.session.clone().run(self.span.clone(), || {
            self.preparer.push(batch)?.map_or(Ok(()), |ready| self.encode(&ready))
        });
        written.map_err(|error| explain(error, self.location.as_ref(), self.format, self.mode))
    }

    /// Completes the output, and makes it durable and visible.
    pub fn finish(self) -> Result<WriteSummary> {
        self.finish_with_progress(|_| {})
    }

    /// [`Self::finish`], which tells `progress` how many rows of a sort or a shuffle are written.
    pub fn finish_with_progress(self, progress: impl FnMut(u64)) -> Result<WriteSummary> {
        let location = self.location.clone();
        let Self { format, mode, .. } = self;
        let summary = self.session.clone().run(self.span.clone(), || self.complete(progress));
        summary.map_err(|error| explain(error, location.as_ref(), format, mode))
    }

    fn complete(mut self, mut progress: impl FnMut(u64)) -> Result<WriteSummary> {
        check_unless(self.expects_secrets, &self.sources)?;
        let mut waiting = self.preparer.finish()?;
        while self.rows < self.limit
            && let Some(batch) = waiting.next()
        {
            self.encode(&batch?)?;
            progress(self.rows);
        }
        let mut notes = self.take_notes();
        let summary = match self.target {
            Target::Sink(writer) => {
                let (sink, note) = writer.finish()?;
                notes.extend(note);
                WriteSummary::of_files(1, sink.bytes)
            }
            Target::File(writer, beside) => {
                let key_material = beside.zip(writer.key_material().cloned());
                let (file, note) = writer.finish()?;
                notes.extend(note);
                let bytes = match key_material {
                    Some((output, material)) => output.commit(&material, || file.commit())?,
                    None => file.commit()?,
                };
                WriteSummary::of_files(1, bytes)
            }
            Target::Folder(writer) => writer.finish()?,
            #[cfg(feature = "delta")]
            Target::Delta(writer) => writer.finish()?,
            #[cfg(feature = "lance")]
            Target::Table(writer) => table::finish(*writer)?,
        };
        Ok(WriteSummary { rows: self.rows, notes, ..summary })
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = (batch.num_rows() as u64).min(self.limit - self.rows);
        let cut = (rows < batch.num_rows() as u64).then(|| batch.slice(0, rows as usize));
        let batch = cut.as_ref().unwrap_or(batch);
        match &mut self.target {
            Target::Sink(writer) => writer.write(batch)?,
            Target::File(writer, _) => writer.write(batch)?,
            Target::Folder(writer) => writer.write(batch)?,
            #[cfg(feature = "delta")]
            Target::Delta(writer) => writer.write(batch)?,
            #[cfg(feature = "lance")]
            Target::Table(writer) => writer.write(batch)?,
        }
        self.rows += rows;
        Ok(())
    }
}

impl<W: Write> Target<W> {
    fn create(
        location: &Location,
        schema: SchemaRef,
        format: Format,
        mut options: WriteOptions,
    ) -> Result<Self> {
        if format == Format::Lance {
            #[cfg(not(feature = "lance"))]
            return Err(crate::format::registry::lacks_feature(format));
            #[cfg(feature = "lance")]
            return table::start(location, &schema, &options).map(Box::new).map(Self::Table);
        }
        if format == Format::Delta {
            #[cfg(not(feature = "delta"))]
            return Err(crate::format::registry::lacks_feature(format));
            #[cfg(feature = "delta")]
            return delta::DeltaWriter::new(location, schema, options)
                .map(Box::new)
                .map(Self::Delta);
        }
        if options.is_folder() {
            let schema = Arc::new(metadata::with_rows(&schema, RowChange::Subset));
            return FolderWriter::new(location, schema, options).map(Box::new).map(Self::Folder);
        }
        if options.mode == Mode::Overwrite {
            folder::check_not_of_a_table(location)?;
            options.sources.check_unneeded([location])?;
        }
        location.create_parent()?;
        let file = location.create(options.if_exists())?;
        let beside = KeyMaterialOutput::start(location, &mut options)?;
        Ok(Self::File(FileWriter::new(file, schema, format, &options)?, beside))
    }
}

/// Adds the place, and what to do about an output that exists.
fn explain(mut error: Error, location: Option<&Location>, format: Format, mode: Mode) -> Error {
    let Some(location) = location else { return error };
    if error.kind() == ErrorKind::AlreadyExists
        && error.hints().is_empty()
        && mode != Mode::Overwrite
    {
        if format.is_table() && mode != Mode::Append {
            error = error.with_hint(Hint::new("to add the rows, pass", "mode").value("append"));
        }
        error = error.with_hint(Hint::new("to replace it, pass", "overwrite").value(true));
    }
    error.with_file(location)
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Writer");
        fields.field("location", &self.location).field("rows", &self.rows).finish_non_exhaustive()
    }
}
