//! A text file that can be read more than once, without its compression.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use colfmt_common::error::changed;
use colfmt_common::url::without_secrets;
use colfmt_common::{Error, Result};
use colfmt_io::storage::{Location, StoredFile};
use flate2::bufread::MultiGzDecoder;

use super::ImportOptions;
use super::window::Window;

const LOCAL_READ_BYTES: usize = 256 << 10;
const REMOTE_READ_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// With whichever delimiter the file turns out to have.
    Csv,
    /// The same, but with tabs where there is doubt.
    Tsv,
    JsonLines,
}

impl Syntax {
    /// What a name such as `a.csv` or `b.JSONL.gz` says.
    pub fn of_name(path: &Path) -> Option<Self> {
        let name = without_secrets(&path.to_string_lossy()).to_ascii_lowercase();
        let suffixes = [".gz", ".gzip", ".zst", ".zstd"];
        let name = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        match name.rsplit_once('.')?.1 {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            _ => None,
        }
    }
}

pub struct TextFile {
    pub name: String,
    pub syntax: Syntax,
    content: Content,
}

enum Content {
    /// With the version that every pass must find.
    Stored(Location, String),
    Spooled(File),
}

impl TextFile {
    /// A file on the local disk or at a URL.
    pub fn stored(location: Location, syntax: Syntax) -> Result<Self> {
        let name = location.to_string();
        let version = location.open()?.version().map_err(|e| Error::from(e).with_file(&name))?;
        Ok(Self { name, syntax, content: Content::Stored(location, version) })
    }

    /// Copies what can be read only once to a temporary file. Unless `syntax` is given, the text is
    /// JSON if it starts as an object, or a list of them, does.
    pub fn spooled(
        name: String,
        mut source: impl Read,
        syntax: Option<Syntax>,
        options: &ImportOptions,
    ) -> Result<Self> {
        let copy = tempfile::tempfile()
            .and_then(|mut copy| io::copy(&mut source, &mut copy).map(|_| copy))
            .map_err(|e| {
                Error::from(e).context("copying it to a temporary file").with_file(&name)
            })?;
        let content = Content::Spooled(copy);
        let mut file = Self { name, syntax: syntax.unwrap_or(Syntax::Csv), content };
        if syntax.is_none() {
            let starts_as_json = Window::open(&file, options)?.peek(|text, _| {
                Some(
                    text.trim_start_matches(|c: char| c == '[' || c.is_whitespace())
                        .starts_with('{'),
                )
            })?;
            if starts_as_json {
                file.syntax = Syntax::JsonLines;
            }
        }
        Ok(file)
    }

    /// The same file, for another reading.
    pub fn try_clone(&self) -> Result<Self> {
        let content = match &self.content {
            Content::Stored(location, version) => {
                Content::Stored(location.clone(), version.clone())
            }
            Content::Spooled(file) => Content::Spooled(file.try_clone()?),
        };
        Ok(Self { name: self.name.clone(), syntax: self.syntax, content })
    }

    /// The bytes from the start. Their first few, not the name, say whether they are compressed.
    pub(super) fn bytes(&self) -> io::Result<Box<dyn Read>> {
        let (raw, capacity): (Box<dyn Read>, _) = match &self.content {
            Content::Spooled(file) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                (Box::new(file), LOCAL_READ_BYTES)
            }
            Content::Stored(location, version) => {
                let file = location.open()?;
                if file.version()? != *version {
                    return Err(changed());
                }
                let capacity = if file.is_remote() { REMOTE_READ_BYTES } else { LOCAL_READ_BYTES };
                (Box::new(InOrder { size: file.size()?, position: 0, file }), capacity)
            }
        };
        let mut raw = BufReader::with_capacity(capacity, raw);
        Ok(match raw.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(raw)),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::with_buffer(raw)?)
            }
            start => match other_format(start) {
                Some(what) => {
                    return Err(Error::invalid(format_args!("it is not text, but {what}")).into());
                }
                None => Box::new(raw),
            },
        })
    }
}

/// What is often misnamed as CSV, and would otherwise be taken for text in another encoding.
fn other_format(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [b'P', b'K', 3, 4, ..] => "a ZIP archive or a workbook; unpack it, or save it as CSV",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "a workbook; save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet; name it .parquet",
        _ => return None,
    })
}

struct InOrder {
    file: Arc<dyn StoredFile>,
    position: u64,
    size: u64,
}

impl Read for InOrder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = (self.size - self.position).min(out.len() as u64) as usize;
        if count == 0 {
            return self.file.check_unchanged().map(|()| 0);
        }
        self.file.read_at(self.position, &mut out[..count])?;
        self.position += count as u64;
        Ok(count)
    }
}
