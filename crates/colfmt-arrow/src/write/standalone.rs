//! One Parquet file, written without the `colfmt` crate.

use std::fmt;
use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::Result;

use super::{Compression, Encoding, PageVersion, ParquetOptions, ParquetWriter, Profile};

/// How a [`Writer`] lays out its file. `colfmt::WriteOptions` has these settings and more.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WriteOptions(ParquetOptions);

impl WriteOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// By default [`Profile::Compatible`].
    pub fn profile(self, profile: Profile) -> Self {
        Self(ParquetOptions { profile, ..self.0 })
    }

    /// By default zstd.
    pub fn compression(self, compression: Compression) -> Self {
        Self(ParquetOptions { compression: Some(compression), ..self.0 })
    }

    /// By default the profile's.
    pub fn page_version(self, version: PageVersion) -> Self {
        Self(ParquetOptions { page_version: Some(version), ..self.0 })
    }

    /// Chooses the encoding of every leaf under a dotted path, such as `meta.source`.
    pub fn column_encoding(mut self, column: impl Into<String>, encoding: Encoding) -> Self {
        self.0.column_encodings.push((column.into(), encoding));
        self
    }
}

/// Writes record batches as one Parquet file, to any sink.
///
/// The sink holds a valid file only once [`finish`](Self::finish) has succeeded. A batch of the
/// wrong schema is refused and the writer goes on; after any other error it only repeats that error.
///
/// ```
/// use colfmt_arrow::arrow_array::record_batch;
/// use colfmt_arrow::{Compression, WriteOptions, Writer};
///
/// let batch = record_batch!(("id", Int64, [1, 2, 3]))?;
/// let options = WriteOptions::new().compression(Compression::Snappy);
/// let mut writer = Writer::new(Vec::new(), batch.schema(), options)?;
/// writer.write(&batch)?;
/// assert!(writer.finish()?.ends_with(b"PAR1"));
/// # Ok::<(), colfmt_arrow::Error>(())
/// ```
pub struct Writer<W>(ParquetWriter<W>);

impl<W: Write> Writer<W> {
    /// It refuses a type that Parquet cannot hold, and an option that names no column.
    pub fn new(sink: W, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        ParquetWriter::new(sink, schema, &options.0).map(Self)
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch)
    }

    /// Writes what is left and the footer, and gives the sink back.
    pub fn finish(self) -> Result<W> {
        self.0.finish()
    }
}

impl<W> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}
