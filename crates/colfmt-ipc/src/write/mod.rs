//! The writer of both formats.

mod body;
mod compress;
mod encoder;
mod sink;

use std::fmt::{self, Display};
use std::io::Write;

use arrow_array::RecordBatch;
use arrow_ipc as fb;
use arrow_schema::{Schema, SchemaRef};
use colfmt_common::category_order::CategoryOrder;
use colfmt_common::check::check_columns;
use colfmt_common::{Error, ErrorKind, Result};

use self::body::{Body, BodyBuilder, Dictionaries, DictionaryMessage};
use self::compress::Compressor;
pub use self::encoder::{Encoder, Message};
use self::sink::Sink;
use crate::framing::{Batch, CONTINUATION, FILE_MAGIC, Header, encode_footer};
use crate::types::check_schema;

/// The two layouts of Arrow IPC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For pipes and sockets. A dictionary that changes is replaced.
    #[default]
    Stream,
    /// With an index at the end; also called Feather. Its dictionaries come after the batches.
    File,
}

/// How each buffer is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all, so that neither side copies.
    #[default]
    None,
    /// As an LZ4 frame.
    Lz4,
    /// With Zstandard.
    Zstd,
}

/// How to write. The default is an uncompressed stream.
///
/// ```
/// use colfmt_ipc::{Compression, Format, WriteOptions, Writer};
///
/// let options = WriteOptions::new().format(Format::File).compression(Compression::Zstd);
/// let writer = Writer::new(Vec::new(), arrow_schema::Schema::empty().into(), options)?;
/// assert!(writer.finish()?.starts_with(b"ARROW1"));
/// # Ok::<(), colfmt_ipc::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WriteOptions {
    format: Format,
    compression: Compression,
}

impl WriteOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the stream or the file format.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Compresses the buffers. One that would not shrink is sent as it is.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }
}

/// Writes record batches as Arrow IPC, handing their buffers to the sink in vectored writes.
///
/// It sends no value that the rows do not show, such as a dictionary's entry for a row that was
/// filtered out. Only declared categories stay: those of an ordered dictionary, or of a column that
/// pandas or Polars calls categorical.
///
/// Only [`finish`](Self::finish) completes the output. If the writer fails, is dropped, or its
/// process is killed, the output ends inside a message, which readers report as an error.
///
/// ```
/// use colfmt_ipc::{Reader, Writer};
///
/// let mut bytes = Vec::new();
/// let writer = Writer::stream(&mut bytes, arrow_schema::Schema::empty().into())?;
/// writer.abort("the source is gone");
///
/// let error = Reader::from_bytes(bytes)?.next_batch().unwrap_err();
/// assert!(error.to_string().contains("the source is gone"));
/// # Ok::<(), colfmt_ipc::Error>(())
/// ```
pub struct Writer<W: Write> {
    sink: Sink<W>,
    schema: SchemaRef,
    dictionaries: Dictionaries,
    /// For a file, which joins the dictionaries of all batches.
    order: CategoryOrder,
    compressor: Option<Compressor>,
    /// What the footer will list, in the file format.
    index: Option<Index>,
    failure: Option<Error>,
}

#[derive(Default)]
struct Index {
    dictionaries: Vec<fb::Block>,
    batches: Vec<fb::Block>,
}

impl<W: Write> Writer<W> {
    /// Starts an uncompressed stream.
    pub fn stream(sink: W, schema: SchemaRef) -> Result<Self> {
        Self::new(sink, schema, WriteOptions::default())
    }

    /// Starts an uncompressed file.
    pub fn file(sink: W, schema: SchemaRef) -> Result<Self> {
        Self::new(sink, schema, WriteOptions::default().format(Format::File))
    }

    /// Starts the output by writing the schema. The sink needs no buffer of its own.
    pub fn new(sink: W, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        let is_file = options.format == Format::File;
        let mut sink = Sink::start(sink, options.format)?;
        check_schema(&schema, ErrorKind::InvalidInput).inspect_err(|error| sink.cut_off(error))?;
        sink.message(&Header::Schema(&schema).encode(0), &Body::default())?;
        Ok(Self {
            sink,
            dictionaries: Dictionaries::new(&schema, options.format),
            order: if is_file { CategoryOrder::new(&schema) } else { CategoryOrder::default() },
            schema,
            compressor: Compressor::new(options.compression)?,
            index: is_file.then(Index::default),
            failure: None,
        })
    }

    /// Writes a batch and flushes the sink. It blocks while the consumer is behind.
    ///
    /// After an error the output is cut off, and every later call returns that error.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check_alive()?;
        self.write_batch(batch).inspect_err(|error| {
            self.sink.cut_off(error);
            self.failure = Some(error.clone());
        })
    }

    /// Marks the output as complete, and gives the sink back.
    pub fn finish(mut self) -> Result<W> {
        self.check_alive()?;
        if self.index.is_some() {
            let updates =
                self.dictionaries.finish().inspect_err(|error| self.sink.cut_off(error))?;
            self.write_dictionaries(updates)?;
        }
        let Some(index) = &self.index else { return self.sink.finish(&[]) };
        let footer = encode_footer(&self.schema, &index.dictionaries, &index.batches);
        self.sink.finish(&[&footer, &(footer.len() as i32).to_le_bytes(), FILE_MAGIC])
    }

    /// Cuts the output off, as dropping does, with a reason that a [`Reader`](crate::Reader) of
    /// the stream will report.
    pub fn abort(mut self, reason: impl Display) {
        self.sink.cut_off(&reason);
    }

    fn check_alive(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn write_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        check_batch(&self.schema, batch)?;
        self.order.check(batch)?;
        let body = body_of(batch, &self.schema, &mut self.dictionaries)?;
        let updates = self.dictionaries.take_updates();
        self.write_dictionaries(updates)?;
        self.write_message(body, batch.num_rows(), None)
    }

    fn write_dictionaries(&mut self, updates: Vec<DictionaryMessage>) -> Result<()> {
        updates.into_iter().try_for_each(|DictionaryMessage { id, rows, body }| {
            self.write_message(body, rows, Some(id))
        })
    }

    fn write_message(
        &mut self,
        mut body: Body,
        rows: usize,
        dictionary: Option<usize>,
    ) -> Result<()> {
        if let Some(compressor) = &mut self.compressor {
            body.buffers.iter_mut().try_for_each(|buffer| compressor.compress(buffer))?;
        }
        let length = body.place_buffers();
        let codec = self.compressor.as_ref().map(Compressor::codec);
        let batch = Batch { layout: &body.layout, rows, codec };
        let header = Header::of_arrays(batch, dictionary);
        let block = self.sink.message(&header.encode(length), &body)?;
        match &mut self.index {
            Some(index) if dictionary.is_some() => index.dictionaries.push(block),
            Some(index) => index.batches.push(block),
            None => {}
        }
        Ok(())
    }
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// Writes a stream that is cut off from its start, for a producer that fails before it has a schema.
pub fn abort_stream(mut sink: impl Write, reason: impl Display) -> Result<()> {
    sink.write_all(&[&CONTINUATION[..], &sink::cut_off_message(&reason)].concat())?;
    Ok(sink.flush()?)
}

fn body_of(batch: &RecordBatch, schema: &Schema, dictionaries: &mut Dictionaries) -> Result<Body> {
    let mut builder = BodyBuilder::new(dictionaries, 0);
    for (field, column) in schema.fields().iter().zip(batch.columns()) {
        builder.array(column, None).map_err(|error| error.with_column(field.name()))?;
    }
    Ok(builder.finish())
}

/// Arrays are sent as they are, so what may be null must match too.
fn check_batch(schema: &Schema, batch: &RecordBatch) -> Result<()> {
    check_columns(schema, batch)?;
    for (wanted, column) in schema.fields().iter().zip(batch.columns()) {
        let problem = if !wanted.data_type().equals_datatype(column.data_type()) {
            format!("it is {} in the batch, not {}", column.data_type(), wanted.data_type())
        } else if !wanted.is_nullable() && column.null_count() > 0 {
            "the batch has nulls, which the schema forbids".to_owned()
        } else {
            continue;
        };
        return Err(Error::invalid(problem).with_column(wanted.name()));
    }
    Ok(())
}
