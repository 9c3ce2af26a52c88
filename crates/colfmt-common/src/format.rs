//! The one place that tells a file's format: by its name, or by its first bytes.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::url::without_secrets;
use crate::{Error, Result};

/// A format that colfmt reads and writes.
///
/// ```
/// # use colfmt_common::format::Format;
/// assert_eq!(Format::of_name("logs/a.JSONL.gz"), Some(Format::JsonLines));
/// assert_eq!(Format::of_content(b"ARROW1\0\0"), Some(Format::ArrowFile));
/// assert_eq!("csv".parse::<Format>()?, Format::Csv);
/// # Ok::<(), colfmt_common::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `.parquet`, `.parq` or `.pq`
    Parquet,
    /// `.lance`
    Lance,
    /// A Delta Lake table, whose name may end in `.delta`.
    Delta,
    /// Arrow IPC's file format: `.arrow`, `.feather` or `.ipc`
    ArrowFile,
    /// Arrow IPC's stream format: `.arrows`
    ArrowStream,
    /// `.csv`. It is read with whichever delimiter it has.
    Csv,
    /// `.tsv` or `.tab`: the same, but with tabs where there is doubt.
    Tsv,
    /// `.jsonl` or `.ndjson`; for reading also `.json`
    JsonLines,
}

impl Format {
    /// What a path or URL ends in. After text, `.gz` or `.zst` may follow.
    pub fn of_name(path: impl AsRef<Path>) -> Option<Self> {
        let (extension, compression) = split_name(path.as_ref());
        extension.parse().ok().filter(|format: &Self| compression.is_none() || format.is_text())
    }

    /// The format whose magic number `start` begins with. Eight bytes are enough.
    pub fn of_content(start: &[u8]) -> Option<Self> {
        // An encrypted page header starts with its length.
        if let [b'P', b'A', b'R', b'1' | b'E', _, _, 0, 0, ..] = start {
            return Some(Self::Parquet);
        }
        MAGIC.iter().find(|(magic, _)| start.starts_with(magic)).map(|&(_, format)| format)
    }

    /// [`Self::of_content`] for a pipe, whose first read may give only a part of a magic number.
    pub fn of_partial_content(start: &[u8]) -> Option<Self> {
        let is_begun = |magic: &[u8]| magic.iter().zip(start).all(|(a, b)| a == b);
        MAGIC.iter().find(|(magic, _)| is_begun(magic)).map(|&(_, format)| format)
    }

    /// Whether it is a folder that has versions.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Lance | Self::Delta)
    }

    /// Whether it is CSV or TSV.
    pub fn is_csv(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// Whether it is CSV, TSV or JSON Lines.
    pub fn is_text(self) -> bool {
        self.is_csv() || self == Self::JsonLines
    }

    /// Whether it is one of Arrow IPC's formats.
    pub fn is_ipc(self) -> bool {
        matches!(self, Self::ArrowFile | Self::ArrowStream)
    }
}

/// Parquet's has the start of a Thrift struct too, since a CSV header may begin with `PAR1`.
const MAGIC: [(&[u8], Format); 4] = [
    (b"\xff\xff\xff\xff", Format::ArrowStream),
    (b"ARROW1", Format::ArrowFile),
    (b"PAR1\x15", Format::Parquet),
    (b"PARE\x15", Format::Parquet),
];

/// Any of the extensions, without its dot.
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "parquet" | "parq" | "pq" => Ok(Self::Parquet),
            "lance" => Ok(Self::Lance),
            "delta" => Ok(Self::Delta),
            "arrow" | "feather" | "ipc" => Ok(Self::ArrowFile),
            "arrows" => Ok(Self::ArrowStream),
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Ok(Self::JsonLines),
            _ => Err(Error::invalid(format_args!(
                "the format is parquet, lance, delta, arrow, arrows, csv, tsv or jsonl, not {name:?}"
            ))),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parquet => "Parquet",
            Self::Lance => "Lance",
            Self::Delta => "Delta Lake",
            Self::ArrowFile | Self::ArrowStream => "Arrow IPC",
            Self::Csv => "CSV",
            Self::Tsv => "TSV",
            Self::JsonLines => "JSON Lines",
        })
    }
}

/// What a whole file of text may be compressed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileCodec {
    /// `.gz` or `.gzip`
    Gzip,
    /// `.zst` or `.zstd`
    Zstd,
}

impl FileCodec {
    /// The codec whose magic number `start` begins with.
    pub fn of_content(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// A name's extension in lower case, and the codec whose extension follows it.
pub fn split_name(path: &Path) -> (String, Option<FileCodec>) {
    let name = without_secrets(&path.to_string_lossy()).to_ascii_lowercase();
    let name = name.trim_end_matches('/');
    let (name, codec) = match name.rsplit_once('.') {
        Some((stem, "gz" | "gzip")) => (stem, Some(FileCodec::Gzip)),
        Some((stem, "zst" | "zstd")) => (stem, Some(FileCodec::Zstd)),
        _ => (name, None),
    };
    (name.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned(), codec)
}

/// What a file is that is often named as CSV, and would pass for text in another encoding.
pub fn describe_binary(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'P', b'K', 3, 4, ..] => Some("a ZIP archive or a workbook; unpack it, or save it as CSV"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("a workbook; save it as CSV"),
        _ if Format::of_content(start) == Some(Format::Parquet) => {
            Some("Parquet; name it .parquet")
        }
        _ => None,
    }
}
