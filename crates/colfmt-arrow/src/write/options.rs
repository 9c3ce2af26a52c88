//! The writer's options.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

use arrow_schema::SortOptions;
use colfmt_common::encryption::Keyring;
use colfmt_common::{Error, Result};
use colfmt_core::metadata::{Codec, Encoding as Stored};

use super::Encryption;

/// How a [`ParquetWriter`](super::ParquetWriter) lays out its file. The defaults need no tuning.
///
/// A column is named by its dotted path, such as `meta.source`. The name of a struct, a list or a
/// map stands for every leaf inside it. Where two entries name the same leaf, the later one counts.
#[derive(Clone, Debug)]
pub struct ParquetOptions {
    /// What the file is laid out for.
    pub profile: Profile,
    /// The codec; zstd if none is given.
    pub compression: Option<Compression>,
    /// The kind of data page; the profile's if none is given.
    pub page_version: Option<PageVersion>,
    /// The most rows in a row group.
    pub row_group_rows: usize,
    /// The encoded size at which a row group ends.
    pub row_group_bytes: Option<usize>,
    /// Columns whose encoding is not left to the writer.
    pub column_encodings: Vec<(String, Encoding)>,
    /// Columns with a codec of their own.
    pub column_compressions: Vec<(String, Compression)>,
    /// Columns that get Bloom filters.
    pub bloom_filters: Vec<String>,
    /// The top-level columns by which the rows arrive sorted.
    pub sorted_by: Vec<(String, SortOptions)>,
    /// Whether the common paths of Variants get typed columns.
    pub shreds_variants: bool,
    /// Whether geometries may get Parquet's `GEOMETRY` and `GEOGRAPHY` types.
    pub annotates_geometries: bool,
    /// How many threads encode; one for each core if none is given.
    pub threads: Option<usize>,
    /// Which keys encrypt what, if the file is encrypted.
    pub encryption: Option<Encryption>,
    /// Where those keys come from.
    pub keyring: Keyring,
    /// Ends the references to external key material, to tell it from that of a file that is replaced.
    pub key_reference_suffix: String,
}

impl ParquetOptions {
    /// The limit on a row group's bytes that is in force.
    pub fn group_bytes(&self) -> usize {
        // Its pages are seldom compressed, so as many rows take about twice the room.
        let usual = if self.profile == Profile::RandomAccess { 256 << 20 } else { 128 << 20 };
        self.row_group_bytes.unwrap_or(usual)
    }
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self {
            profile: Profile::default(),
            compression: None,
            page_version: None,
            row_group_rows: 1 << 20,
            row_group_bytes: None,
            column_encodings: Vec::new(),
            column_compressions: Vec::new(),
            bloom_filters: Vec::new(),
            sorted_by: Vec::new(),
            shreds_variants: true,
            annotates_geometries: true,
            threads: None,
            encryption: None,
            keyring: Keyring::new(),
            key_reference_suffix: String::new(),
        }
    }
}

/// Declares an enumeration that users also spell as text.
macro_rules! named {
    ($(#[$meta:meta])* $name:ident $what:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.to_ascii_lowercase().replace('_', "-").as_str() {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(unknown(text, $what, &[$($text),+].join(", "))),
                }
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $text,)+
                })
            }
        }
    };
}

fn unknown(text: &str, what: &str, choices: &str) -> Error {
    Error::invalid(format_args!("{text:?} is not {what}; choose from {choices}"))
}

named! {
    /// What a file is laid out for. Every profile gives standard Parquet.
    ///
    /// ```
    /// # use colfmt_arrow::Profile;
    /// assert_eq!("random-access".parse::<Profile>()?, Profile::RandomAccess);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[derive(Default)]
    Profile "a profile" {
        /// Smaller, with encodings that Spark and fastparquet do not all read.
        Scan = "scan",
        /// One row costs one read of a few KiB for each column.
        RandomAccess = "random-access",
        /// Only `PLAIN`, dictionaries and `RLE` on version 1 pages, which every reader takes.
        #[default]
        Compatible = "compatible",
    }
}

named! {
    /// An encoding to use for a column, in place of the writer's choice.
    ///
    /// ```
    /// # use colfmt_arrow::Encoding;
    /// assert_eq!("BYTE_STREAM_SPLIT".parse::<Encoding>()?, Encoding::ByteStreamSplit);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    Encoding "an encoding" {
        /// The values as they are.
        Plain = "plain",
        /// Indices into the distinct values, until those outgrow the profile's limit.
        Dictionary = "dictionary",
        /// Runs of booleans.
        Rle = "rle",
        /// Differences between integers.
        DeltaBinaryPacked = "delta-binary-packed",
        /// The lengths of strings, then their bytes.
        DeltaLengthByteArray = "delta-length-byte-array",
        /// What each string adds to a prefix of the one before.
        DeltaByteArray = "delta-byte-array",
        /// The bytes of fixed-width values, regrouped for the codec.
        ByteStreamSplit = "byte-stream-split",
        /// Floats with few decimal digits, as integers. Few readers have it.
        Alp = "alp",
    }
}

impl Encoding {
    pub(super) fn stored(self) -> Stored {
        match self {
            Self::Plain => Stored::Plain,
            Self::Dictionary => Stored::RleDictionary,
            Self::Rle => Stored::Rle,
            Self::DeltaBinaryPacked => Stored::DeltaBinaryPacked,
            Self::DeltaLengthByteArray => Stored::DeltaLengthByteArray,
            Self::DeltaByteArray => Stored::DeltaByteArray,
            Self::ByteStreamSplit => Stored::ByteStreamSplit,
            Self::Alp => Stored::Alp,
        }
    }
}

named! {
    /// The two kinds of data page.
    ///
    /// ```
    /// # use colfmt_arrow::PageVersion;
    /// assert_eq!(PageVersion::V2.to_string(), "2");
    /// ```
    PageVersion "a page version" {
        /// Levels and values are compressed together.
        V1 = "1",
        /// Only values are compressed, and only where that pays.
        V2 = "2",
    }
}

/// A codec, with its level where it has levels. As text: `snappy`, `zstd`, `zstd:9`.
///
/// ```
/// # use colfmt_arrow::Compression;
/// assert_eq!("zstd:9".parse::<Compression>()?, Compression::Zstd(9));
/// assert_eq!("gzip".parse::<Compression>()?, Compression::Gzip(6));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Pages are stored as they are encoded.
    None,
    /// Snappy, which every reader has.
    Snappy,
    /// LZ4 blocks (`LZ4_RAW`).
    Lz4,
    /// Zstandard, at a level from -99 to 22; 1 if the text gives none.
    Zstd(i32),
    /// gzip, at a level from 0 to 9; 6 if the text gives none.
    Gzip(i32),
    /// Brotli, at a level from 0 to 11; 5 if the text gives none.
    Brotli(i32),
}

impl Default for Compression {
    fn default() -> Self {
        Self::Zstd(1)
    }
}

impl Compression {
    /// The codec and its level, once that is known to be one of the codec's.
    pub(super) fn checked(self) -> Result<(Codec, i32)> {
        let within = |codec, level, levels: RangeInclusive<i32>| {
            if levels.contains(&level) {
                return Ok((codec, level));
            }
            let (lowest, highest) = levels.into_inner();
            Err(Error::invalid(format!(
                "{codec} has levels from {lowest} to {highest}, not {level}"
            )))
        };
        match self {
            Self::None => Ok((Codec::Uncompressed, 0)),
            Self::Snappy => Ok((Codec::Snappy, 0)),
            Self::Lz4 => Ok((Codec::Lz4Raw, 0)),
            Self::Zstd(level) => within(Codec::Zstd, level, -99..=22),
            Self::Gzip(level) => within(Codec::Gzip, level, 0..=9),
            Self::Brotli(level) => within(Codec::Brotli, level, 0..=11),
        }
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const CHOICES: &str = "none, snappy, lz4, zstd[:LEVEL], gzip[:LEVEL], brotli[:LEVEL]";
        let unknown = || unknown(text, "a compression", CHOICES);
        let (name, level) = match text.split_once(':') {
            Some((name, level)) => (name, Some(level.parse().map_err(|_| unknown())?)),
            None => (text, None),
        };
        let compression = match (name.to_ascii_lowercase().as_str(), level) {
            ("none" | "uncompressed", None) => Self::None,
            ("snappy", None) => Self::Snappy,
            ("lz4", None) => Self::Lz4,
            ("zstd", _) => level.map_or_else(Self::default, Self::Zstd),
            ("gzip", _) => Self::Gzip(level.unwrap_or(6)),
            ("brotli", _) => Self::Brotli(level.unwrap_or(5)),
            _ => return Err(unknown()),
        };
        compression.checked().map(|_| compression)
    }
}
