//! The reader of both formats.

mod body;
mod decode;
mod header;
mod input;
mod messages;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use bytes::Bytes;
use colfmt_common::{Error, Limits, Result};

use self::decode::Decoder;
use self::input::Input;
use self::messages::Messages;

/// How to read: what errors call the input, and the limits on it.
///
/// ```
/// let options = colfmt_ipc::ReadOptions::new().name("the socket");
/// let error = options.open_reader(std::io::empty()).unwrap_err();
/// assert!(error.to_string().starts_with("the socket: "));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReadOptions {
    name: Option<String>,
    limits: Limits,
}

impl ReadOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// What errors call the input. The default is its path, if it has one.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// `footer_bytes` bounds the footer and each message's header, `page_bytes` each compressed
    /// buffer once decompressed, and `nesting_depth` the schema.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Like [`Reader::open`].
    pub fn open(self, path: impl AsRef<Path>) -> Result<Reader> {
        let options = self.or_name(path.as_ref());
        let file = File::open(path).map_err(|error| options.locate_error(error.into()))?;
        options.open_file(file)
    }

    /// Like [`Reader::open`], for a file that is open and has not been read.
    pub fn open_file(self, file: File) -> Result<Reader> {
        let input = Input::file(file).map_err(|error| self.locate_error(error.into()))?;
        self.start(input)
    }

    /// Like [`Reader::new`].
    pub fn open_reader(self, source: impl Read + Send + 'static) -> Result<Reader> {
        self.start(Input::sequential(source))
    }

    /// Like [`Reader::from_bytes`].
    pub fn open_bytes(self, bytes: impl Into<Bytes>) -> Result<Reader> {
        self.start(Input::memory(bytes.into().into()))
    }

    pub(crate) fn or_name(mut self, path: &Path) -> Self {
        self.name.get_or_insert_with(|| path.display().to_string());
        self
    }

    fn start(self, input: Input) -> Result<Reader> {
        let (messages, schema) =
            Messages::open(input, self.limits).map_err(|error| self.locate_error(error))?;
        let decoder = Decoder::new(schema, self.limits, messages.is_file());
        Ok(Reader { messages: Some(messages), decoder, options: self })
    }

    fn locate_error(&self, error: Error) -> Error {
        match &self.name {
            Some(name) => error.with_file(name),
            None => error,
        }
    }
}

/// Reads record batches from Arrow IPC in the stream or the file format, whichever it finds.
///
/// Every batch is checked in full. A stream without its end-of-stream marker is an error, because
/// its producer may have died. After an error there are no more batches.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("t.arrow");
/// # let schema = arrow_schema::Schema::empty().into();
/// # colfmt_ipc::Writer::file(std::fs::File::create(&path)?, schema)?.finish()?;
/// let mut reader = colfmt_ipc::Reader::open(&path)?;
/// while let Some(batch) = reader.next_batch()? {
///     println!("{} rows", batch.num_rows());
/// }
/// # Ok::<(), colfmt_ipc::Error>(())
/// ```
pub struct Reader {
    /// Dropped at the end and on an error, which closes the input and so stops a producer.
    messages: Option<Messages>,
    decoder: Decoder,
    options: ReadOptions,
}

impl Reader {
    /// Reads a file or a named pipe, one batch at a time.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ReadOptions::default().open(path)
    }

    /// Reads from a pipe, a socket or any other source, which needs no buffer of its own.
    ///
    /// A stream is read one batch at a time, and no further than its end-of-stream marker. The file
    /// format has its index at the end, so it is read into memory whole.
    pub fn new(source: impl Read + Send + 'static) -> Result<Self> {
        ReadOptions::default().open_reader(source)
    }

    /// Reads from memory. The arrays point into `bytes` where those are aligned for them.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        ReadOptions::default().open_bytes(bytes)
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.decoder.schema().clone()
    }

    /// The next batch, or `None` at the end. The iterator does the same with Arrow's error type.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.advance().map_err(|error| self.options.locate_error(error));
        if !matches!(batch, Ok(Some(_))) {
            self.messages = None;
        }
        batch
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let Some(messages) = &mut self.messages else { return Ok(None) };
        while let Some(batch) = messages.next(|message, body| self.decoder.decode(message, body))? {
            if batch.is_some() {
                return Ok(batch);
            }
        }
        Ok(None)
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().map_err(ArrowError::from).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Self::schema(self)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("schema", self.decoder.schema()).finish_non_exhaustive()
    }
}
