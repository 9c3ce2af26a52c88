//! How messages are laid out.
//!
//! ```text
//! message   FF FF FF FF | header length: i32 | header: a flatbuffer, padded | body: padded buffers
//! stream    schema message | dictionary and batch messages | FF FF FF FF 00 00 00 00
//! file      "ARROW1" 00 00 | stream | footer: a flatbuffer | footer length: i32 | "ARROW1"
//! cut-off   FF FF FF FF | a length greater than what follows | "cut off: " reason
//! ```
//!
//! The cut-off message is colfmt's own. To every other reader it is a message that ends early.
//!
//! arrow-ipc changes its version of the flatbuffers crate in minor releases, and does not re-export
//! it. So no type of that crate is named: builders and options are inferred from arrow-ipc's own.

use arrow_ipc as fb;
use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::writer::DictionaryTracker;
use arrow_schema::Schema;

pub const CONTINUATION: [u8; 4] = [0xFF; 4];
pub const FILE_MAGIC: &[u8; 6] = b"ARROW1";
pub const CUT_OFF: &[u8] = b"cut off: ";
/// Of bodies in the output and of buffers in a body, so that a mapped file needs no copy.
pub const ALIGNMENT: usize = 64;

/// Where the arrays of a batch lie in its body, in depth-first order.
#[derive(Default)]
pub struct BodyLayout {
    pub nodes: Vec<fb::FieldNode>,
    pub buffers: Vec<fb::Buffer>,
    /// How many data buffers each array of views has.
    pub variadic_counts: Vec<i64>,
}

/// What a message's header says.
pub enum Header<'a> {
    Schema(&'a Schema),
    Batch(Batch<'a>),
    Dictionary { id: usize, values: Batch<'a> },
}

/// The arrays in a message's body.
pub struct Batch<'a> {
    pub layout: &'a BodyLayout,
    pub rows: usize,
    pub codec: Option<fb::CompressionType>,
}

impl<'a> Header<'a> {
    /// That of a record batch, or of the `dictionary` with this id.
    pub fn of_arrays(batch: Batch<'a>, dictionary: Option<usize>) -> Self {
        match dictionary {
            Some(id) => Self::Dictionary { id, values: batch },
            None => Self::Batch(batch),
        }
    }

    pub fn encode(&self, body_length: usize) -> Vec<u8> {
        let mut builder = Default::default();
        let (header_type, header) = match self {
            Self::Schema(schema) => {
                let schema = with_encoder(|e| e.schema_to_fb_offset(&mut builder, schema));
                (fb::MessageHeader::Schema, schema.as_union_value())
            }
            Self::Batch(batch) | Self::Dictionary { values: batch, .. } => {
                let Batch { layout, rows, codec } = *batch;
                let method = fb::BodyCompressionMethod::BUFFER;
                let compression = codec.map(|codec| {
                    let arguments = fb::BodyCompressionArgs { codec, method };
                    fb::BodyCompression::create(&mut builder, &arguments)
                });
                let arguments = fb::RecordBatchArgs {
                    length: rows as i64,
                    nodes: Some(builder.create_vector(&layout.nodes)),
                    buffers: Some(builder.create_vector(&layout.buffers)),
                    compression,
                    variadicBufferCounts: (!layout.variadic_counts.is_empty())
                        .then(|| builder.create_vector(&layout.variadic_counts)),
                };
                let batch = fb::RecordBatch::create(&mut builder, &arguments);
                if let Self::Dictionary { id, .. } = *self {
                    let data = Some(batch);
                    let arguments = fb::DictionaryBatchArgs { id: id as i64, data, isDelta: false };
                    let dictionary = fb::DictionaryBatch::create(&mut builder, &arguments);
                    (fb::MessageHeader::DictionaryBatch, dictionary.as_union_value())
                } else {
                    (fb::MessageHeader::RecordBatch, batch.as_union_value())
                }
            }
        };
        let arguments = fb::MessageArgs {
            version: fb::MetadataVersion::V5,
            header_type,
            header: Some(header),
            bodyLength: body_length as i64,
            custom_metadata: None,
        };
        let message = fb::Message::create(&mut builder, &arguments);
        builder.finish(message, None);
        builder.finished_data().to_vec()
    }
}

/// The footer of a file whose messages lie at these places.
pub fn encode_footer(
    schema: &Schema,
    dictionaries: &[fb::Block],
    batches: &[fb::Block],
) -> Vec<u8> {
    let mut builder = Default::default();
    let arguments = fb::FooterArgs {
        version: fb::MetadataVersion::V5,
        schema: Some(with_encoder(|encoder| encoder.schema_to_fb_offset(&mut builder, schema))),
        dictionaries: Some(builder.create_vector(dictionaries)),
        recordBatches: Some(builder.create_vector(batches)),
        custom_metadata: None,
    };
    let footer = fb::Footer::create(&mut builder, &arguments);
    builder.finish(footer, None);
    builder.finished_data().to_vec()
}

/// Dictionaries get their ids in depth-first order, an inner one before the one that holds it.
fn with_encoder<T>(encode: impl FnOnce(&mut IpcSchemaEncoder) -> T) -> T {
    let mut ids = DictionaryTracker::new(false);
    encode(&mut IpcSchemaEncoder::new().with_dictionary_tracker(&mut ids))
}
