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

use arrow_ipc as fb;
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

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

impl BodyLayout {
    pub fn encode<'a>(
        &self,
        builder: &mut FlatBufferBuilder<'a>,
        rows: usize,
        codec: Option<fb::CompressionType>,
    ) -> WIPOffset<fb::RecordBatch<'a>> {
        let method = fb::BodyCompressionMethod::BUFFER;
        let arguments = fb::RecordBatchArgs {
            length: rows as i64,
            nodes: Some(builder.create_vector(&self.nodes)),
            buffers: Some(builder.create_vector(&self.buffers)),
            compression: codec.map(|codec| {
                fb::BodyCompression::create(builder, &fb::BodyCompressionArgs { codec, method })
            }),
            variadicBufferCounts: (!self.variadic_counts.is_empty())
                .then(|| builder.create_vector(&self.variadic_counts)),
        };
        fb::RecordBatch::create(builder, &arguments)
    }
}

/// Wraps a schema, a dictionary or a batch as the header of a message.
pub fn finish_header(
    builder: &mut FlatBufferBuilder,
    header_type: fb::MessageHeader,
    header: WIPOffset<UnionWIPOffset>,
    body_length: usize,
) {
    let arguments = fb::MessageArgs {
        version: fb::MetadataVersion::V5,
        header_type,
        header: Some(header),
        bodyLength: body_length as i64,
        custom_metadata: None,
    };
    let message = fb::Message::create(builder, &arguments);
    builder.finish(message, None);
}
