//! What lets a client in, and what it trusts.

use std::fmt;
use std::path::PathBuf;

use colfmt_common::{Error, Result};
use serde::{Deserialize, Serialize};
use tonic::metadata::AsciiMetadataValue;

/// How to reach a server.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Access {
    /// Sent with every request.
    pub token: Option<Token>,
    /// A PEM file with the authorities to trust, in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// Whether the token may go to another machine without TLS.
    pub insecure: bool,
}

/// A bearer token. Its `Debug` does not show it, but its serialized form does.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token(String);

impl Token {
    /// The token in `text`, without the line end and the byte-order mark that a file may add.
    pub fn new(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').trim().to_owned())
    }

    /// The value of the header `authorization`.
    pub(crate) fn header(&self) -> Result<AsciiMetadataValue> {
        let is_word = !self.0.is_empty() && self.0.bytes().all(|byte| byte.is_ascii_graphic());
        let header = format!("Bearer {}", self.0).parse().ok().filter(|_| is_word);
        let mut header: AsciiMetadataValue =
            header.ok_or_else(|| Error::invalid("the token must be one word of ASCII"))?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// A server's `message`, which may repeat the token, without it.
    pub(crate) fn hide_in(&self, message: &str) -> String {
        message.replace(&self.0, "<token>")
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
