//! A text file that can be read more than once, without its compression.

use std::io::{BufRead, Read};
use std::sync::Arc;

use colfmt_common::format::{FileCodec, Format, describe_binary};
use colfmt_common::{Error, Result};
use colfmt_io::Source;
use colfmt_io::sequential::read_in_order;
use flate2::bufread::MultiGzDecoder;

use super::options::TextOptions;
use super::window::Window;

/// A file of text, perhaps compressed with gzip or zstd.
#[derive(Clone)]
pub struct TextFile {
    source: Arc<dyn Source>,
    format: Format,
}

impl TextFile {
    /// A file in `format`, which is CSV, TSV or JSON Lines.
    pub fn new(source: Arc<dyn Source>, format: Format) -> Self {
        Self { source, format }
    }

    /// A file that is JSON if it starts as an object or a list of them does, and otherwise CSV.
    pub fn detect(source: Arc<dyn Source>, options: &TextOptions) -> Result<Self> {
        let file = Self::new(source, Format::Csv);
        let is_json = file.open(options)?.peek(|text, _| {
            Some(text.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{'))
        })?;
        Ok(if is_json { Self { format: Format::JsonLines, ..file } } else { file })
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// Its format.
    pub fn format(&self) -> Format {
        self.format
    }

    pub(super) fn open(&self, options: &TextOptions) -> Result<Window> {
        let bytes = self.bytes().map_err(|error| error.with_file(self.name()))?;
        Window::new(self.name(), bytes, options)
    }

    /// The first bytes, not the name, say whether it is compressed.
    fn bytes(&self) -> Result<Box<dyn Read + Send>> {
        let mut raw = read_in_order(self.source.clone())?;
        let start = raw.fill_buf()?;
        if let Some(what) = describe_binary(start) {
            return Err(Error::invalid(format_args!("it is not text, but {what}")));
        }
        Ok(match FileCodec::of_content(start) {
            Some(FileCodec::Gzip) => Box::new(MultiGzDecoder::new(raw)),
            Some(FileCodec::Zstd) => Box::new(zstd::Decoder::with_buffer(raw)?),
            None => Box::new(raw),
        })
    }
}
