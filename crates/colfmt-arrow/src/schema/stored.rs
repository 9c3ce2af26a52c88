//! The Arrow schema that writers leave in the footer: an IPC message, in Base64.

use arrow_schema::{Metadata, Schema};
use base64::Engine;
use flatbuffers::{InvalidFlatbuffer, VerifierOptions};

/// Stands in for metadata that is not text, which pyarrow allows and arrow-rs cannot hold.
const BLANK: u8 = 0x1a;
const MOST_BLANKS: usize = 64;

/// The schema, unless it is damaged or from a later Arrow. The pages can be read without it.
pub(super) fn decode(text: &[u8]) -> Option<Schema> {
    let bytes = base64::prelude::BASE64_STANDARD.decode(text).ok()?;
    // Before Arrow 0.15 the length had no marker before it.
    let mut message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?.to_vec();
    let options = VerifierOptions {
        max_depth: 300,
        // Tables may share their parts, so a small message could describe a huge schema.
        max_tables: message.len() / 4,
        max_apparent_size: message.len().saturating_mul(64),
        ..VerifierOptions::default()
    };
    for _ in 0..=MOST_BLANKS {
        match arrow_ipc::root_as_message_with_opts(&options, &message) {
            Ok(message) => {
                return arrow_ipc::convert::try_fb_to_schema(message.header_as_schema()?).ok();
            }
            Err(InvalidFlatbuffer::Utf8Error { range, .. }) => message.get_mut(range)?.fill(BLANK),
            Err(_) => break,
        }
    }
    None
}

/// The entries of stored metadata that were text.
pub(super) fn text_entries(metadata: &Metadata) -> Metadata {
    let is_blank = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte == BLANK);
    metadata.iter().filter(|(key, value)| !is_blank(key) && !is_blank(value)).collect()
}
