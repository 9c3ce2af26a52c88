//! Encodes rows of one leaf as pages.

use std::ops::Range;

use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::interrupt::check_interrupt;
use colfmt_core::bloom::BloomFilter;
use colfmt_core::compression::Compressor;
use colfmt_core::encoding::hybrid;
use colfmt_core::geometry::GeometrySummary;
use colfmt_core::kernels::bits_for;
use colfmt_core::metadata::{Codec, Encoding, PageHeader, PageKind, PhysicalType};

use super::PageVersion;
use super::bounds::{Order, Summary};
use super::column::Column;
use super::dictionary::Dictionary;
use super::pending::RowBlock;
use super::shred::Shredded;
use super::values::{Values, View, with_length};

/// What the footer and the indexes need to know of a data page.
pub struct Page {
    pub size: Size,
    pub encoding: Encoding,
    pub rows: usize,
    pub levels: usize,
    pub nulls: usize,
    /// The bytes of its values, without lengths.
    pub value_bytes: usize,
    pub summary: Summary,
}

/// The size of a page with its header.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub stored: usize,
    pub uncompressed: usize,
}

/// Consecutive pages of one chunk.
#[derive(Default)]
pub struct Pages {
    pub bytes: Pooled<u8>,
    pub pages: Vec<Page>,
    /// For the Bloom filter: the hashes of the values that are in no dictionary.
    pub hashes: Vec<u64>,
    pub geometries: GeometrySummary,
}

/// One thread's buffers, which serve page after page.
#[derive(Default)]
pub struct PageEncoder {
    pub shredded: Shredded,
    pub indices: Vec<u32>,
    pub encoded: Vec<u8>,
    pub compressor: Compressor,
    levels: Vec<u8>,
}

impl PageEncoder {
    /// Appends one data page: of indices if there is a `dictionary`, or else in `direct`.
    pub fn data_page(
        &mut self,
        column: &Column,
        (block, rows): (&RowBlock, Range<usize>),
        (dictionary, direct): (Option<&mut Dictionary>, Encoding),
        out: &mut Pages,
    ) -> Result<()> {
        self.shredded.fill(column, block, rows.clone())?;
        let repetition_bytes = self.encode_levels(column);
        let values = &self.shredded.values;
        let levels = self.shredded.definitions.len();
        let (encoding, encoded, summary) = if let Some(dictionary) = dictionary {
            dictionary.look_up(values, &mut self.indices);
            let entries = &dictionary.entries;
            let encoded = encode_indices(&self.indices, entries.len(), &mut self.encoded);
            (Encoding::RleDictionary, encoded, summarise_entries(column, entries, &self.indices))
        } else {
            if column.bloom_filter {
                values.for_each(|value| out.hashes.push(BloomFilter::hash(value)));
            }
            // Several readers stumble over the header of an empty delta stream.
            let encoding = if values.len() == 0 { Encoding::Plain } else { direct };
            (encoding, values.encode(encoding, &mut self.encoded), None)
        };
        let summarise = || Some(column.leaf_path.order?.summarise(values, column.bound_bytes));
        let summary = summary.or_else(summarise).unwrap_or_default();
        if column.leaf_path.edges.is_some() {
            values.for_each(|wkb| out.geometries.add(wkb));
        }
        let nulls = levels - values.len();
        let rows = rows.len();
        let size = if column.version == PageVersion::V1 {
            let (repetition_encoding, definition_encoding) = (Encoding::Rle, Encoding::Rle);
            let kind =
                PageKind::DataV1 { levels, encoding, repetition_encoding, definition_encoding };
            let start = self.levels.len();
            let body = if start == 0 {
                encoded
            } else {
                self.levels.extend_from_slice(encoded);
                &self.levels
            };
            let are_integers =
                encoding == Encoding::Plain && values.physical == PhysicalType::Int64;
            let stored =
                column.compress(&mut self.compressor, body, are_integers.then_some(start))?;
            append_page(kind, &[stored], body.len(), &mut out.bytes)?
        } else {
            let stored = column.compress_if_smaller(&mut self.compressor, encoded)?;
            let kind = PageKind::DataV2 {
                levels,
                nulls,
                rows,
                encoding,
                repetition_bytes,
                definition_bytes: self.levels.len() - repetition_bytes,
                compressed: stored.is_some(),
            };
            let body = [&self.levels, stored.unwrap_or(encoded)];
            append_page(kind, &body, self.levels.len() + encoded.len(), &mut out.bytes)?
        };
        let value_bytes = values.joined().len();
        out.pages.push(Page { size, encoding, rows, levels, nulls, value_bytes, summary });
        Ok(())
    }

    /// Encodes both kinds of level, and returns the size of the first.
    fn encode_levels(&mut self, column: &Column) -> usize {
        let Shredded { repetitions, definitions, values, .. } = &self.shredded;
        self.levels.clear();
        let mut append = |levels: &[u8], max: u8, all_max: bool| {
            let width = bits_for(max.into());
            let encode = |out: &mut Vec<u8>| match all_max {
                true => hybrid::encode_repeat(max.into(), levels.len(), width, out),
                false => hybrid::encode(levels, width, out),
            };
            match column.version {
                _ if max == 0 => {}
                PageVersion::V1 => with_length(&mut self.levels, encode),
                PageVersion::V2 => encode(&mut self.levels),
            }
            self.levels.len()
        };
        let repetition_bytes = append(repetitions, column.leaf.max_repetition, false);
        append(definitions, column.leaf.max_definition, definitions.len() == values.len());
        repetition_bytes
    }

    /// Appends the page that holds a dictionary's `entries`.
    pub fn dictionary_page(
        &mut self,
        column: &Column,
        entries: &Values,
        out: &mut Pooled<u8>,
    ) -> Result<Size> {
        let kind = PageKind::Dictionary { values: entries.len(), encoding: Encoding::Plain };
        let plain = entries.encode(Encoding::Plain, &mut self.encoded);
        append_page(kind, &[column.compress(&mut self.compressor, plain, None)?], plain.len(), out)
    }
}

/// Overwrites `buffer` with `indices` into a dictionary of `entries` entries.
pub fn encode_indices<'a>(indices: &[u32], entries: usize, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let width = bits_for(entries.saturating_sub(1) as u64).max(1);
    buffer.clear();
    buffer.push(width as u8);
    hybrid::encode(indices, width, buffer);
    buffer
}

/// Compares each entry in use once, where that is quicker than comparing the page's values.
fn summarise_entries(column: &Column, entries: &Values, indices: &[u32]) -> Option<Summary> {
    let order = column.leaf_path.order.filter(|&order| order != Order::Float)?;
    let View::Arrays(arrays) = entries.view() else { return None };
    if entries.len() > 2 * indices.len() {
        return None;
    }
    let mut used = vec![false; entries.len()];
    for block in indices.chunks(256.max(entries.len())) {
        block.iter().for_each(|&index| used[index as usize] = true);
        if !used.contains(&false) {
            break;
        }
    }
    let in_use = arrays.iter().zip(used).filter_map(|(entry, used)| used.then_some(entry));
    Some(order.summarise_arrays(in_use, column.bound_bytes))
}

impl Column {
    /// The compressed bytes, if they are worth decompressing.
    pub fn compress_if_smaller<'a>(
        &self,
        compressor: &'a mut Compressor,
        bytes: &'a [u8],
    ) -> Result<Option<&'a [u8]>> {
        if self.codec == Codec::Uncompressed || bytes.len() < 64 {
            return Ok(None);
        }
        let stored = self.compress(compressor, bytes, None)?;
        Ok((stored.len() as f64 <= self.max_compressed_ratio * bytes.len() as f64)
            .then_some(stored))
    }

    /// `integers` is where the bytes turn into plain 8-byte integers, if they do.
    fn compress<'a>(
        &self,
        compressor: &'a mut Compressor,
        bytes: &'a [u8],
        integers: Option<usize>,
    ) -> Result<&'a [u8]> {
        let wanted = || check_interrupt().is_ok();
        let stored = match integers {
            Some(start) => {
                compressor.compress_integers(self.codec, self.level, (bytes, start), &wanted)
            }
            None => compressor.compress(self.codec, self.level, bytes, &wanted),
        };
        check_interrupt()?;
        Ok(stored?)
    }
}

fn append_page(
    kind: PageKind,
    body: &[&[u8]],
    uncompressed: usize,
    out: &mut Pooled<u8>,
) -> Result<Size> {
    let header = PageHeader::for_body(kind, body, uncompressed)?;
    let mut head = Vec::with_capacity(48);
    header.write(&mut head);
    let stored = head.len() + header.compressed_bytes;
    out.reserve(stored)?;
    out.extend_from_slice(&head)?;
    body.iter().try_for_each(|part| out.extend_from_slice(part))?;
    Ok(Size { stored, uncompressed: head.len() + uncompressed })
}
