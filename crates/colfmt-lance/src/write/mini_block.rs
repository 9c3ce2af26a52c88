//! Writes the mini-block layout, which `read::mini_block` describes.

use std::ops::Range;

use colfmt_common::Result;
use colfmt_core::encoding::byte_stream_split;

use super::choose::PageEncoding;
use super::output::EncodedPage;
use super::page_levels::PageLevels;
use super::slots::Slots;
use crate::FileVersion;
use crate::codec::bitpack::{self, BLOCK, Word};
use crate::codec::general::{Compressor, Scheme};
use crate::codec::{Codec, levels, run_length, with_word};
use crate::proto::layouts::{LayoutKind, MiniBlockLayout};

const MAX_SLOTS: usize = 4096;
/// A random row costs the read of a chunk, so a chunk has about this many bytes of values.
const CHUNK_BYTES: usize = 4 << 10;

/// `None` if a chunk would be larger than its header or the chunk table can say.
pub fn encode(
    slots: &Slots,
    choice: &PageEncoding,
    levels: &PageLevels,
    version: FileVersion,
) -> Result<Option<EncodedPage>> {
    let large_chunks = version >= FileVersion::V2_2;
    let (size_bytes, largest) = if large_chunks { (4, 1 << 31) } else { (2, 1 << 15) };
    let chunks = cut(slots, choice, levels);
    if chunks.iter().any(|chunk| chunk.entries.len() > u16::MAX.into()) {
        return Ok(None);
    }
    let level_codecs =
        levels.stored().map(|stored| Some(levels::choose(stored?, chunks.len(), large_chunks)));
    let mut table = Vec::new();
    let mut data = Vec::new();
    let mut value_buffers = 0;
    let mut compressor = Compressor::default();
    for chunk in &chunks {
        let coded = levels.stored().into_iter().flatten().zip(level_codecs.iter().flatten());
        let level_buffers: Vec<_> =
            coded.map(|(all, codec)| levels::encode(codec, &all[chunk.entries.clone()])).collect();
        let mut buffers = encode_values(slots, &choice.codec, chunk.slots.clone());
        if let Some(scheme) = choice.compression {
            buffers[0] = compressor.compress(scheme, &buffers[0])?;
        }
        let bytes = push_chunk(chunk, &level_buffers, &buffers, size_bytes, &mut data);
        if bytes > largest || level_buffers.iter().any(|buffer| buffer.len() > u16::MAX.into()) {
            return Ok(None);
        }
        let log_slots =
            if chunk.slots.end == slots.len { 0 } else { chunk.slots.len().ilog2() as usize };
        push_number((bytes / 8 - 1) << 4 | log_slots, size_bytes, &mut table);
        value_buffers = buffers.len() as u64;
    }

    let [repetition, definition] = level_codecs.map(|codec| codec?.to_message());
    let mut layout = MiniBlockLayout {
        repetition_index_depth: repetition.is_some().into(),
        repetition,
        definition,
        values: compressed(choice.codec.clone(), choice.compression).to_message(),
        layers: levels.layers.numbers(),
        value_buffers,
        slots: slots.len as u64,
        large_chunks,
        ..MiniBlockLayout::default()
    };
    let mut buffers = vec![table, data];
    if let Some(entries) = &choice.dictionary {
        let (codec, block) = encode_dictionary(entries, large_chunks)?;
        (layout.dictionary, layout.dictionary_entries) = (codec.to_message(), entries.len as u64);
        buffers.push(block);
    }
    buffers.extend(layout.repetition.is_some().then(|| repetition_index(&chunks, levels)));
    Ok(Some(EncodedPage { layout: LayoutKind::MiniBlock(layout), buffers, rows: levels.rows }))
}

struct Chunk {
    slots: Range<usize>,
    entries: Range<usize>,
}

/// Each chunk but the last has a power of two of slots, at least two, and ends with the last of them.
fn cut(slots: &Slots, choice: &PageEncoding, levels: &PageLevels) -> Vec<Chunk> {
    let max_visible = levels.layers.max_visible_definition();
    let all_entries = levels.definition.len();
    let mut chunks = Vec::new();
    let mut slot = 0;
    let mut entry = 0;
    while slot < slots.len {
        let end_of = |count: usize| slots.len.min(slot + count);
        let is_small = |&count: &usize| {
            let offsets = if slots.width.is_none() { 4 * (end_of(count) - slot) } else { 0 };
            slots.span(slot..end_of(count)).len() + offsets
                <= CHUNK_BYTES << u8::from(choice.compression.is_some())
        };
        let count = match choice.codec {
            Codec::Bitpacked { .. } => BLOCK,
            Codec::RunLength { .. } => 2 * BLOCK,
            _ => (1..=MAX_SLOTS.ilog2()).rev().map(|log| 1 << log).find(is_small).unwrap_or(2),
        };
        let end = match levels.layers.max_repetition {
            _ if end_of(count) == slots.len => all_entries,
            0 => entry + count,
            _ => {
                let mut with_slots =
                    (entry..all_entries).filter(|&entry| levels.definition[entry] <= max_visible);
                with_slots.nth(count - 1).map_or(all_entries, |last| last + 1)
            }
        };
        chunks.push(Chunk { slots: slot..end_of(count), entries: entry..end });
        (slot, entry) = (end_of(count), end);
    }
    chunks
}

/// Appends a chunk's header and buffers, and returns their size.
fn push_chunk(
    chunk: &Chunk,
    levels: &[Vec<u8>],
    values: &[Vec<u8>],
    size_bytes: usize,
    out: &mut Vec<u8>,
) -> usize {
    let start = out.len();
    push_number(if levels.is_empty() { 0 } else { chunk.entries.len() }, 2, out);
    levels.iter().for_each(|buffer| push_number(buffer.len(), 2, out));
    values.iter().for_each(|buffer| push_number(buffer.len(), size_bytes, out));
    for part in [&Vec::new()].into_iter().chain(levels).chain(values) {
        out.extend_from_slice(part);
        out.resize(out.len().next_multiple_of(8), 0);
    }
    out.len() - start
}

fn push_number(number: usize, width: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_le_bytes()[..width]);
}

fn compressed(codec: Codec, compression: Option<Scheme>) -> Codec {
    let Some(scheme) = compression else { return codec };
    Codec::Compressed { scheme, inner: Box::new(codec) }
}

fn encode_values(all: &Slots, codec: &Codec, slots: Range<usize>) -> Vec<Vec<u8>> {
    fn packed<T: Word>(bytes: &[u8]) -> Vec<Vec<u8>> {
        let (words, mut out): (&[T], _) = (bytemuck::cast_slice(bytes), Vec::new());
        let width = bitpack::width_of(words);
        push_number(width, size_of::<T>(), &mut out);
        bitpack::pack(words, width, &mut out);
        vec![out]
    }
    fn runs<T: Word>(bytes: &[u8]) -> Vec<Vec<u8>> {
        run_length::encode::<T>(bytemuck::cast_slice(bytes)).into()
    }
    let bytes = all.span(slots.clone());
    match *codec {
        Codec::Bitpacked { word_bytes, .. } => with_word!(word_bytes, packed(bytes)),
        Codec::RunLength { word_bytes } => with_word!(word_bytes, runs(bytes)),
        Codec::Split { word_bytes } => {
            let mut streams = Vec::new();
            byte_stream_split::encode(bytes, word_bytes, &mut streams);
            vec![streams]
        }
        Codec::Variable { offset_bytes, .. } => {
            let mut out = Vec::new();
            let base = (slots.len() + 1) * offset_bytes;
            push_strings(all, slots, base, offset_bytes, &mut out);
            out.resize(out.len().next_multiple_of(offset_bytes), 0);
            vec![out]
        }
        _ => all.plain_buffers(slots),
    }
}

/// The offsets, starting at `base`, and then the bytes.
fn push_strings(
    all: &Slots,
    slots: Range<usize>,
    base: usize,
    offset_bytes: usize,
    out: &mut Vec<u8>,
) {
    let first = all.start(slots.start);
    (slots.start..=slots.end)
        .for_each(|slot| push_number(base + all.start(slot) - first, offset_bytes, out));
    out.extend_from_slice(all.span(slots));
}

fn encode_dictionary(entries: &Slots, may_compress: bool) -> Result<(Codec, Vec<u8>)> {
    let codec = entries.layout.clone();
    let mut block = Vec::new();
    if let Codec::Variable { offset_bytes, .. } = entries.layout {
        push_number(offset_bytes * 8, offset_bytes, &mut block);
        push_number((entries.len + 3) * offset_bytes, offset_bytes, &mut block);
        push_strings(entries, 0..entries.len, 0, offset_bytes, &mut block);
    } else {
        block = entries.plain_buffers(0..entries.len).concat();
    }
    let smaller =
        may_compress.then(|| Compressor::default().compress(Scheme::Lz4, &block)).transpose()?;
    Ok(match smaller.filter(|smaller| smaller.len() < block.len()) {
        Some(smaller) => (compressed(codec, Some(Scheme::Lz4)), smaller),
        None => (codec, block),
    })
}

fn repetition_index(chunks: &[Chunk], levels: &PageLevels) -> Vec<u8> {
    let all = &levels.repetition;
    let new_row = levels.layers.max_repetition;
    let is_continued = |entry: usize| all.get(entry).is_some_and(|&level| level != new_row);
    let mut index = Vec::new();
    for Chunk { entries, .. } in chunks {
        let own = &all[entries.clone()];
        let started = own.iter().filter(|&&level| level == new_row).count();
        let unfinished = own.len() - own.iter().rposition(|&level| level == new_row).unwrap_or(0);
        let [from_before, goes_on] =
            [entries.start, entries.end].map(|entry| usize::from(is_continued(entry)));
        push_number(started + from_before - goes_on, 8, &mut index);
        push_number(unfinished * goes_on, 8, &mut index);
    }
    index
}
