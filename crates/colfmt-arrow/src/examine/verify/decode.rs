//! Pages into their levels and their stored values, with no regard to what those mean.

use arrow_buffer::Buffer;
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::bits::Bitmap;
use colfmt_core::encoding::{BLOCK, BooleanDecoder, ByteArrayDecoder, FixedDecoder, hybrid};
use colfmt_core::kernels::{Span, count_ones};
use colfmt_core::levels::Levels;
use colfmt_core::metadata::{
    Codec, ColumnChunk, Encoding, Leaf, PageHeader, PageKind, PhysicalType,
};
use colfmt_core::page::{DataPage, decompress_page};

use crate::read::{LocatedPage, allocate_page};

/// Wide values are decoded fewer at a time, to stay within this.
const BLOCK_BYTES: usize = 64 << 10;

/// Decodes the pages of one chunk.
pub(super) struct Decoder<'a> {
    leaf: Leaf,
    codec: Codec,
    is_encrypted: bool,
    levels: u64,
    limits: &'a Limits,
    dictionary: Option<Dictionary>,
}

/// A data page, with its levels decoded.
pub(super) struct Page {
    pub levels: DataPage,
    /// How many of the levels have a value.
    pub values: usize,
    body: Buffer,
}

struct Dictionary {
    body: Buffer,
    entries: usize,
    /// Where the entries lie, unless they have one width.
    spans: Vec<Span>,
    width: Option<usize>,
}

/// How many of `levels` are at least `level`.
pub(super) fn count_from(levels: &Levels, level: u8) -> usize {
    levels.at_least(level).map_or(levels.len(), |bitmap| count_ones(bitmap.bits()))
}

impl<'a> Decoder<'a> {
    pub fn new(leaf: Leaf, chunk: &ColumnChunk, limits: &'a Limits) -> Self {
        let is_encrypted = chunk.cipher.is_some();
        Self {
            leaf,
            codec: chunk.codec,
            is_encrypted,
            levels: chunk.levels,
            limits,
            dictionary: None,
        }
    }

    /// How many entries the dictionary has, if one has been read.
    pub fn entries(&self) -> Option<usize> {
        self.dictionary.as_ref().map(|dictionary| dictionary.entries)
    }

    /// Keeps a dictionary page, and returns a data page. The checksum is not looked at.
    pub fn open(&mut self, page: &LocatedPage, stored: Buffer) -> Result<Option<Page>> {
        let header = PageHeader { checksum: None, ..page.header };
        if header.kind == PageKind::Other {
            return Ok(None);
        }
        ensure!(page.levels() as u64 <= self.levels, "the page has more values than its chunk");
        let allocate = allocate_page(self.is_encrypted);
        let body = decompress_page(&header, self.codec, &stored, self.limits, allocate)?;
        let body = body.map_or(stored, Pooled::finish);
        if let PageKind::Dictionary { values, .. } = header.kind {
            ensure!(self.dictionary.is_none(), "the chunk has a second dictionary");
            self.dictionary = Some(Dictionary::new(self.leaf.physical_type, body, values)?);
            return Ok(None);
        }
        if page.levels() == 0 {
            return Ok(None);
        }
        let levels = DataPage::parse(header.kind, &self.leaf, &body)?;
        let values = count_from(&levels.definition, self.leaf.max_definition);
        Ok(Some(Page { body: body.slice(levels.values_start), levels, values }))
    }

    /// Gives `visit` each value in turn, with its position in the dictionary if it is from there.
    pub fn each_value(
        &self,
        page: &Page,
        mut visit: impl FnMut(&[u8], Option<usize>),
    ) -> Result<()> {
        let encoding = page.levels.encoding;
        let physical = self.leaf.physical_type;
        match &self.dictionary {
            _ if page.values == 0 => Ok(()),
            _ if !encoding.is_dictionary() => {
                each_stored(encoding, physical, &page.body, page.values, |value| visit(value, None))
            }
            Some(dictionary) => dictionary.look_up(&page.body, page.values, visit),
            None => Err(Error::corrupt("the page has indices, but the chunk no dictionary")),
        }
    }
}

/// The sizes of the blocks in which `count` values are decoded.
fn blocks(count: usize, max_count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(max_count).map(move |start| max_count.min(count - start))
}

fn each_stored(
    encoding: Encoding,
    physical: PhysicalType,
    page: &[u8],
    count: usize,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    if let Some(width) = physical.width() {
        let mut decoder = FixedDecoder::new(encoding, physical, page, count)?;
        let mut out = Vec::new();
        for size in blocks(count, (BLOCK_BYTES / width.max(1)).clamp(1, BLOCK)) {
            out.resize(size * width, 0);
            decoder.decode(page, &mut out)?;
            (0..size).for_each(|at| visit(&out[at * width..][..width]));
        }
    } else if physical == PhysicalType::Boolean {
        let mut decoder = BooleanDecoder::new(encoding)?;
        let mut out = Bitmap::default();
        for size in blocks(count, BLOCK) {
            out.clear();
            decoder.decode(page, size, &mut out)?;
            (0..size).for_each(|at| visit(&[(out.words()[at / 64] >> (at % 64)) as u8 & 1]));
        }
    } else {
        let mut decoder = ByteArrayDecoder::new(encoding, page)?;
        let mut spans = [Span::default(); BLOCK];
        let mut left = count;
        while left > 0 {
            let strings = decoder.decode(page, &mut spans[..left.min(BLOCK)])?;
            spans[..strings.count].iter().for_each(|span| visit(span.of(strings.source)));
            left -= strings.count;
        }
    }
    Ok(())
}

impl Dictionary {
    fn new(physical: PhysicalType, mut body: Buffer, entries: usize) -> Result<Self> {
        let min_bits = match physical {
            PhysicalType::Boolean => 1,
            other => other.width().unwrap_or(4).saturating_mul(8),
        };
        let bytes = body.len();
        let mut spans = Vec::new();
        let max_count = (bytes * 8).checked_div(min_bits).unwrap_or(1);
        ensure!(entries <= max_count, "a dictionary of {bytes} bytes cannot hold {entries} values");
        let mut width = physical.width();
        if physical == PhysicalType::Boolean {
            let mut unpacked = Vec::new();
            each_stored(Encoding::Plain, physical, &body, entries, |bit| unpacked.push(bit[0]))?;
            (body, width) = (Buffer::from_vec(unpacked), Some(1));
        } else if width.is_none() && entries > 0 {
            spans.resize(entries, Span::default());
            ByteArrayDecoder::new(Encoding::Plain, &body)?.decode(&body, &mut spans)?;
        }
        Ok(Self { body, entries, spans, width })
    }

    fn look_up(
        &self,
        page: &[u8],
        count: usize,
        mut visit: impl FnMut(&[u8], Option<usize>),
    ) -> Result<()> {
        let mut decoder = hybrid::Decoder::for_indices(page)?;
        let mut indices = [0; BLOCK];
        let body = self.body.as_slice();
        let entries = self.entries;
        for size in blocks(count, BLOCK) {
            decoder.decode(page, &mut indices[..size])?;
            for at in indices[..size].iter().map(|&index| index as usize) {
                ensure!(at < entries, "index {at} lies outside the dictionary's {entries} values");
                let value = match self.width {
                    Some(width) => &body[at * width..][..width],
                    None => self.spans[at].of(body),
                };
                visit(value, Some(at));
            }
        }
        Ok(())
    }
}
