//! A stream's messages one by one, for a transport that frames them itself.

use std::fmt;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use colfmt_common::{ErrorKind, Result};

use super::body::{Body, Dictionaries, DictionaryMessage};
use super::sink::ZEROS;
use super::{Format, body_of, check_batch};
use crate::framing::{ALIGNMENT, Batch, Header};
use crate::types::check_schema;

/// Turns batches into the messages of a stream, as Arrow Flight sends them. Like a
/// [`Writer`](crate::Writer), it gives no value that the rows do not show.
///
/// ```
/// use colfmt_ipc::arrow_array::record_batch;
///
/// let batch = record_batch!(("id", Int64, [7, 3]))?;
/// let mut encoder = colfmt_ipc::Encoder::new(batch.schema())?;
/// assert!(encoder.schema_message().body.is_empty());
/// let (dictionaries, rows) = encoder.encode(&batch)?;
/// assert_eq!((dictionaries.len(), rows.body_len()), (0, 64));
/// # Ok::<(), colfmt_ipc::Error>(())
/// ```
pub struct Encoder {
    schema: SchemaRef,
    dictionaries: Dictionaries,
}

/// One message of an [`Encoder`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// The flatbuffer, without a prefix or padding.
    pub header: Vec<u8>,
    /// The pieces of the body: the batch's own buffers, and padding.
    pub body: Vec<Bytes>,
}

impl Message {
    /// The size of all pieces of the body.
    pub fn body_len(&self) -> usize {
        self.body.iter().map(Bytes::len).sum()
    }

    fn new(mut body: Body, rows: usize, dictionary: Option<usize>) -> Self {
        let length = body.place_buffers();
        let batch = Batch { layout: &body.layout, rows, codec: None };
        let header = Header::of_arrays(batch, dictionary).encode(length);
        let padded = |buffer: Buffer| {
            let padding = &ZEROS[..buffer.len().next_multiple_of(ALIGNMENT) - buffer.len()];
            [Bytes::from_owner(SharedBuffer(buffer)), Bytes::from_static(padding)]
        };
        let pieces = body.buffers.into_iter().flat_map(padded);
        Self { header, body: pieces.filter(|piece| !piece.is_empty()).collect() }
    }
}

struct SharedBuffer(Buffer);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        self.0.as_slice()
    }
}

impl Encoder {
    /// Starts a stream.
    pub fn new(schema: SchemaRef) -> Result<Self> {
        check_schema(&schema, ErrorKind::InvalidInput)?;
        Ok(Self { dictionaries: Dictionaries::new(&schema, Format::Stream), schema })
    }

    /// The stream's first message.
    pub fn schema_message(&self) -> Message {
        Message { header: Header::Schema(&self.schema).encode(0), body: Vec::new() }
    }

    /// The dictionaries that must be sent first, and the message of the rows. Later messages rely
    /// on the dictionaries, but not on the rows. After an error, the stream cannot go on.
    pub fn encode(&mut self, batch: &RecordBatch) -> Result<(Vec<Message>, Message)> {
        check_batch(&self.schema, batch)?;
        let body = body_of(batch, &self.schema, &mut self.dictionaries)?;
        let updates = self.dictionaries.take_updates().into_iter();
        let message = |DictionaryMessage { id, rows, body }| Message::new(body, rows, Some(id));
        Ok((updates.map(message).collect(), Message::new(body, batch.num_rows(), None)))
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").field("schema", &self.schema).finish_non_exhaustive()
    }
}
