//! The Arrow schema that writers leave in the footer: an IPC message, in Base64.

use arrow_schema::Schema;
use base64::Engine;
use flatbuffers::VerifierOptions;

/// The schema, unless it is damaged or from a later Arrow. The pages can be read without it.
pub(super) fn decode(text: &[u8]) -> Option<Schema> {
    let bytes = base64::prelude::BASE64_STANDARD.decode(text).ok()?;
    // Before Arrow 0.15 the length had no marker before it.
    let message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
    let options = VerifierOptions {
        max_depth: 300,
        // Tables may share their parts, so a small message could describe a huge schema.
        max_tables: message.len() / 4,
        max_apparent_size: message.len().saturating_mul(64),
        ..VerifierOptions::default()
    };
    let message = arrow_ipc::root_as_message_with_opts(&options, message).ok()?;
    arrow_ipc::convert::try_fb_to_schema(message.header_as_schema()?).ok()
}
