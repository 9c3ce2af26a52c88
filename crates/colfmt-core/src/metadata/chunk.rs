//! The metadata of one column chunk.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Codec, Encoding, MAGIC, PageType};
use crate::encryption::{ChunkCipher, Module};
use crate::geometry::GeospatialStatistics;
use crate::thrift::{Reader, read_fields, required};
use crate::{Error, Result};

/// Bounds and counts, as stored. Bounds are PLAIN values, byte arrays without their length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The lower bound, in the column's order.
    pub min: Option<Bytes>,
    /// The upper bound, in the column's order.
    pub max: Option<Bytes>,
    /// The deprecated lower bound, always in signed order.
    pub legacy_min: Option<Bytes>,
    /// The deprecated upper bound, always in signed order.
    pub legacy_max: Option<Bytes>,
    /// Whether `min` is a value of the column, and not a shortened one.
    pub min_is_exact: Option<bool>,
    /// Whether `max` is a value of the column, and not a shortened one.
    pub max_is_exact: Option<bool>,
    /// The levels that have no value.
    pub null_count: Option<u64>,
    /// The distinct values.
    pub distinct_count: Option<u64>,
    /// The values that are NaN.
    pub nan_count: Option<u64>,
    /// The box and the types of geometries.
    pub geospatial: Option<Box<GeospatialStatistics>>,
}

/// How many pages of a chunk have one type and encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageCount {
    /// The pages' type.
    pub page_type: PageType,
    /// The encoding of their values.
    pub encoding: Encoding,
    /// How many there are.
    pub count: u32,
}

/// A `ColumnChunk` and its `ColumnMetaData`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnChunk {
    /// How the pages are compressed.
    pub codec: Codec,
    /// Every encoding used, for levels too.
    pub encodings: Vec<Encoding>,
    /// The pages by type and encoding; empty if not stored.
    pub page_counts: Vec<PageCount>,
    /// The levels, which is the values and the nulls.
    pub levels: u64,
    /// The size of all pages with their headers, as stored.
    pub compressed_bytes: u64,
    /// The size of all pages with their headers, decompressed.
    pub uncompressed_bytes: u64,
    /// The size of all byte arrays once decoded, without their lengths.
    pub unencoded_bytes: Option<u64>,
    /// Where the dictionary page starts, if the footer says.
    pub dictionary_page_offset: Option<u64>,
    /// Where the first data page starts, or with some writers the dictionary page.
    pub data_page_offset: u64,
    /// Bounds and counts.
    pub statistics: Statistics,
    /// Where the Bloom filter's header starts.
    pub bloom_filter_offset: Option<u64>,
    /// The size of the Bloom filter with its header.
    pub bloom_filter_bytes: Option<u64>,
    /// Where the offset index lies.
    pub offset_index: Option<Range<u64>>,
    /// Where the column index lies.
    pub column_index: Option<Range<u64>>,
    /// What its pages, its indexes and its Bloom filter are encrypted with.
    pub cipher: Option<Arc<ChunkCipher>>,
}

impl ColumnChunk {
    /// Where the pages lie, by the footer's word.
    pub fn byte_range(&self) -> Range<u64> {
        // parquet-java and Impala store 0 for "no dictionary", and Arrow for "no data page".
        let start = [self.dictionary_page_offset, Some(self.data_page_offset)]
            .into_iter()
            .flatten()
            .filter(|&offset| offset >= MAGIC.len() as u64)
            .min()
            .unwrap_or(MAGIC.len() as u64);
        start..start.saturating_add(self.compressed_bytes)
    }

    /// The size of the dictionary page, by the footer's word.
    pub fn dictionary_bytes(&self) -> u64 {
        let range = self.byte_range();
        self.data_page_offset.clamp(range.start, range.end) - range.start
    }

    /// How many data pages have an encoding that `is_counted`; none if that is not stored.
    pub fn data_pages(&self, is_counted: impl Fn(Encoding) -> bool) -> u64 {
        let data = self.page_counts.iter().filter(|pages| pages.page_type != PageType::Dictionary);
        data.filter(|pages| is_counted(pages.encoding)).map(|pages| u64::from(pages.count)).sum()
    }
}

/// Which key an encrypted chunk has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChunkKey {
    /// The footer's.
    Footer,
    /// The one that is found by this key metadata.
    Own(Bytes),
}

/// A `ColumnChunk` before anything of it is decrypted.
#[derive(Clone, Debug, Default)]
pub struct StoredChunk {
    /// Its key, if it says that it is encrypted.
    pub key: Option<ChunkKey>,
    /// What the footer tells without that key.
    pub metadata: Option<ColumnChunk>,
    encrypted_metadata: Option<Bytes>,
    /// The offset and the length of the offset index, and then of the column index.
    indexes: [Option<u64>; 4],
}

impl StoredChunk {
    /// Parses the chunk that starts at `position` of the footer.
    #[inline]
    pub(super) fn read(footer: &Bytes, position: usize) -> Result<Self> {
        let (mut chunk, mut elsewhere) = (Self::default(), false);
        let mut reader = Reader::new(&footer[position..]);
        read_fields!(reader, {
            (1, Binary) => elsewhere = !reader.binary()?.is_empty(),
            (3, Struct) => chunk.metadata = Some(read_column_metadata(reader, footer)?),
            (id @ 4..=7, Int) => chunk.indexes[id as usize - 4] = reader.optional_int()?,
            (8, Struct) => chunk.key = Some(read_chunk_key(reader, footer)?),
            (9, Binary) => chunk.encrypted_metadata = Some(footer.slice_ref(reader.binary()?)),
        })?;
        if elsewhere {
            return Err(Error::unsupported(
                "the column's pages are in another file; open the data files, not their summary",
            ));
        }
        Ok(chunk)
    }

    /// Whether it shows any sign of encryption.
    pub fn is_encrypted(&self) -> bool {
        self.key.is_some() || self.encrypted_metadata.is_some()
    }

    /// Its metadata, if it is not encrypted.
    #[inline]
    pub fn into_plain(self) -> Result<ColumnChunk> {
        if self.is_encrypted() {
            return Err(Error::corrupt("the column is encrypted, but the footer does not say how"));
        }
        Ok(with_indexes(required(self.metadata, "meta_data")?, self.indexes))
    }

    /// All of its metadata. That fails with a wrong key, unless it is part of an encrypted footer.
    pub fn decrypt(&self, cipher: ChunkCipher) -> Result<ColumnChunk> {
        let metadata = match &self.encrypted_metadata {
            Some(module) => {
                let plain = Bytes::from_owner(cipher.decrypt(Module::ColumnMetadata, module)?);
                read_column_metadata(&mut Reader::new(&plain), &plain)?
            }
            None => required(self.metadata.clone(), "meta_data")?,
        };
        Ok(ColumnChunk { cipher: Some(Arc::new(cipher)), ..with_indexes(metadata, self.indexes) })
    }
}

#[inline]
fn with_indexes(chunk: ColumnChunk, indexes: [Option<u64>; 4]) -> ColumnChunk {
    let range = |offset: Option<u64>, length: Option<u64>| {
        Some(offset?..offset? + length?).filter(|range| range.start > 0 && !range.is_empty())
    };
    ColumnChunk {
        offset_index: range(indexes[0], indexes[1]),
        column_index: range(indexes[2], indexes[3]),
        ..chunk
    }
}

fn read_chunk_key(reader: &mut Reader, footer: &Bytes) -> Result<ChunkKey> {
    let mut key = None;
    read_fields!(reader, {
        (1, Struct) => key = Some(reader.skip(Struct).map(|()| ChunkKey::Footer)?),
        (2, Struct) => {
            let mut metadata = Bytes::new();
            read_fields!(reader, {
                (2, Binary) => metadata = footer.slice_ref(reader.binary()?),
            })?;
            key = Some(ChunkKey::Own(metadata));
        },
    })?;
    key.ok_or_else(|| Error::unsupported("the column is encrypted in an unknown way"))
}

fn read_column_metadata(reader: &mut Reader, footer: &Bytes) -> Result<ColumnChunk> {
    let (mut codec, mut levels, mut compressed_bytes, mut data_page_offset) =
        (None, None, None, None);
    let mut chunk = ColumnChunk::default();
    let mut geospatial = None;
    let offset = |reader: &mut Reader| reader.optional_int().map(|at| at.filter(|&at| at > 0));
    read_fields!(reader, {
        (2, List) => chunk.encodings = reader.list(Int, |r| r.int().map(Encoding::from_code))?,
        (4, Int) => codec = Some(Codec::from_code(reader.int()?)),
        (5, Int) => levels = Some(reader.int()?),
        (6, Int) => chunk.uncompressed_bytes = reader.optional_int()?.unwrap_or(0),
        (7, Int) => compressed_bytes = Some(reader.int()?),
        (9, Int) => data_page_offset = Some(reader.int()?),
        (11, Int) => chunk.dictionary_page_offset = offset(reader)?,
        (12, Struct) => chunk.statistics = read_statistics(reader, footer)?,
        (13, List) => chunk.page_counts = reader.list(Struct, read_page_count)?,
        (14, Int) => chunk.bloom_filter_offset = offset(reader)?,
        (15, Int) => chunk.bloom_filter_bytes = reader.optional_int()?,
        (16, Struct) => read_fields!(reader, {
            (1, Int) => chunk.unencoded_bytes = reader.optional_int()?,
        })?,
        (17, Struct) => geospatial = Some(Box::new(GeospatialStatistics::read(reader)?)),
    })?;
    chunk.statistics.geospatial = geospatial;
    Ok(ColumnChunk {
        codec: required(codec, "codec")?,
        levels: required(levels, "num_values")?,
        compressed_bytes: required(compressed_bytes, "total_compressed_size")?,
        data_page_offset: required(data_page_offset, "data_page_offset")?,
        ..chunk
    })
}

fn read_statistics(reader: &mut Reader, footer: &Bytes) -> Result<Statistics> {
    let mut statistics = Statistics::default();
    let bound = |reader: &mut Reader| reader.binary().map(|bytes| Some(footer.slice_ref(bytes)));
    read_fields!(reader, {
        (1, Binary) => statistics.legacy_max = bound(reader)?,
        (2, Binary) => statistics.legacy_min = bound(reader)?,
        (3, Int) => statistics.null_count = reader.optional_int()?,
        (4, Int) => statistics.distinct_count = reader.optional_int()?,
        (5, Binary) => statistics.max = bound(reader)?,
        (6, Binary) => statistics.min = bound(reader)?,
        (7, Bool(exact)) => statistics.max_is_exact = Some(exact),
        (8, Bool(exact)) => statistics.min_is_exact = Some(exact),
        (9, Int) => statistics.nan_count = reader.optional_int()?,
    })?;
    Ok(statistics)
}

fn read_page_count(reader: &mut Reader) -> Result<PageCount> {
    let mut numbers = [None; 3];
    read_fields!(reader, {
        (id @ 1..=3, Int) => numbers[id as usize - 1] = Some(reader.int::<i32>()?),
    })?;
    Ok(PageCount {
        page_type: PageType::from_code(required(numbers[0], "page_type")?),
        encoding: Encoding::from_code(required(numbers[1], "encoding")?),
        count: required(numbers[2], "count")?.cast_unsigned(),
    })
}
