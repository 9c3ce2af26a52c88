//! The header before every page.

use super::{Encoding, PageType};
use crate::error::ensure;
use crate::limits::check_limit;
use crate::thrift::{Reader, read_fields, required};
use crate::{Error, Limits, Result};

/// What a page holds, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    /// The distinct values that later pages point into.
    Dictionary {
        /// How many there are.
        values: usize,
        /// `PLAIN`, which old writers call `PLAIN_DICTIONARY` here.
        encoding: Encoding,
    },
    /// Repetition levels, definition levels and values, compressed together.
    DataV1 {
        /// The values and the nulls.
        levels: usize,
        /// The encoding of the values.
        encoding: Encoding,
        /// The encoding of the repetition levels.
        repetition_encoding: Encoding,
        /// The encoding of the definition levels.
        definition_encoding: Encoding,
    },
    /// Whole rows: uncompressed levels, then values that may be compressed.
    DataV2 {
        /// The values and the nulls.
        levels: usize,
        /// The levels that have no value.
        nulls: usize,
        /// The rows.
        rows: usize,
        /// The encoding of the values.
        encoding: Encoding,
        /// The size of the repetition levels.
        repetition_bytes: usize,
        /// The size of the definition levels.
        definition_bytes: usize,
        /// Whether the chunk's codec applies to the values.
        compressed: bool,
    },
    /// A page that readers pass over.
    Other,
}

/// A `PageHeader`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageHeader {
    /// What the page holds.
    pub kind: PageKind,
    /// The size of the body as stored.
    pub compressed_bytes: usize,
    /// The size of the body once decompressed.
    pub uncompressed_bytes: usize,
    /// The CRC-32 of the body as stored.
    pub checksum: Option<u32>,
}

impl PageHeader {
    /// Parses the header at the start of `bytes`, and returns it with its length.
    pub fn parse(bytes: &[u8]) -> Result<(Self, usize)> {
        let (mut page_type, mut compressed, mut uncompressed, mut checksum) =
            (None, None, None, None);
        let (mut v1, mut dictionary, mut v2) = (None, None, None);
        let mut reader = Reader::new(bytes);
        read_fields!(reader, {
            (1, Int) => page_type = Some(PageType::from_code(reader.int()?)),
            (2, Int) => uncompressed = Some(reader.int()?),
            (3, Int) => compressed = Some(reader.int()?),
            (4, Int) => checksum = Some(reader.int::<i64>()? as u32),
            (5, Struct) => v1 = Some(HeaderFields::read(reader)?),
            (7, Struct) => dictionary = Some(HeaderFields::read(reader)?),
            (8, Struct) => v2 = Some(HeaderFields::read(reader)?),
        })?;
        let kind = match required(page_type, "type")? {
            PageType::Data => required(v1, "data_page_header")?.data_v1()?,
            PageType::DataV2 => required(v2, "data_page_header_v2")?.data_v2()?,
            PageType::Dictionary => required(dictionary, "dictionary_page_header")?.dictionary()?,
            PageType::Index | PageType::Unknown(_) => PageKind::Other,
        };
        let header = Self {
            kind,
            compressed_bytes: count(compressed, "compressed_page_size")?,
            uncompressed_bytes: count(uncompressed, "uncompressed_page_size")?,
            checksum,
        };
        Ok((header, bytes.len() - reader.remaining()))
    }

    /// Refuses a page that is too large, as stored or once decompressed.
    pub fn check_size(&self, limits: &Limits) -> Result<()> {
        let size = self.compressed_bytes.max(self.uncompressed_bytes);
        check_limit("the page's size", size, "page_bytes", limits.page_bytes)
    }

    /// Checks the stored `body` against the checksum, if there is one.
    pub fn verify(&self, body: &[u8]) -> Result<()> {
        let matches = self.checksum.is_none_or(|stored| stored == crc32fast::hash(body));
        // A fuzzer could not get a changed page past its checksum.
        ensure!(matches || cfg!(fuzzing), "the checksum does not match");
        Ok(())
    }
}

fn count(value: Option<i32>, name: &str) -> Result<usize> {
    usize::try_from(required(value, name)?)
        .map_err(|_| Error::corrupt(format_args!("{name} is negative")))
}

/// The three kinds of header all consist of numbers in fields 1 to 6 and a flag in field 7.
struct HeaderFields {
    by_id: [Option<i32>; 7],
    compressed: bool,
}

impl HeaderFields {
    fn read(reader: &mut Reader) -> Result<Self> {
        let mut numbers = Self { by_id: [None; 7], compressed: true };
        read_fields!(reader, {
            (id @ 1..=6, Int) => numbers.by_id[id as usize] = Some(reader.int()?),
            (7, Bool(value)) => numbers.compressed = value,
        })?;
        Ok(numbers)
    }

    fn encoding(&self, id: usize) -> Result<Encoding> {
        required(self.by_id[id], "encoding").map(Encoding::from_code)
    }

    fn dictionary(&self) -> Result<PageKind> {
        let values = count(self.by_id[1], "num_values")?;
        Ok(PageKind::Dictionary { values, encoding: self.encoding(2)? })
    }

    fn data_v1(&self) -> Result<PageKind> {
        Ok(PageKind::DataV1 {
            levels: count(self.by_id[1], "num_values")?,
            encoding: self.encoding(2)?,
            definition_encoding: self.encoding(3)?,
            repetition_encoding: self.encoding(4)?,
        })
    }

    fn data_v2(&self) -> Result<PageKind> {
        Ok(PageKind::DataV2 {
            levels: count(self.by_id[1], "num_values")?,
            nulls: count(self.by_id[2], "num_nulls")?,
            rows: count(self.by_id[3], "num_rows")?,
            encoding: self.encoding(4)?,
            definition_bytes: count(self.by_id[5], "definition_levels_byte_length")?,
            repetition_bytes: count(self.by_id[6], "repetition_levels_byte_length")?,
            compressed: self.compressed,
        })
    }
}
