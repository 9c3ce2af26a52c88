//! A page of small chunks, for narrow values: a row costs the read of one chunk.
//!
//! ```text
//! buffers            chunk table | chunks | [dictionary] | [repetition index]
//! chunk table        (bytes / 8 - 1) << 4 | log2(slots), as a u16 in 2.1 and a u32 in 2.2
//! chunk              entries (u16) | size of each kind of level (u16) | size of each value buffer
//!                    | levels | value buffers, each part padded to 8 bytes
//! repetition index   for each chunk: rows that end in it (u64) | entries of an unfinished one (u64)
//! ```

use std::ops::Range;

use arrow_buffer::Buffer;
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Result, ensure};
use colfmt_io::ByteStream;

use super::batch::{Batch, PageInfo};
use super::decode::{self, ChunkValues, Dictionary};
use super::entries::{Entries, Position};
use super::values::Values;
use crate::codec::general::{self, Scheme};
use crate::codec::{Codec, levels, little_endian, take_number};
use crate::layers::Layers;
use crate::proto::layouts::{MiniBlockLayout, OptionalCodec};
use crate::proto::required;

/// The chunk table has four bits for the logarithm, though the last chunk's count is implied.
const MAX_SLOTS: usize = 1 << 16;
/// A bitmap for each dimension of a list, and its values.
const MAX_VALUE_BUFFERS: u64 = 17;

pub struct MiniBlock {
    /// With one more for the page's end.
    chunks: Vec<ChunkStart>,
    repetition: Option<Codec>,
    definition: Option<Codec>,
    compression: Option<Scheme>,
    values: Codec,
    value_buffers: usize,
    /// Of a word of the chunk table, and of a value buffer's size.
    size_bytes: usize,
    pub dictionary: Option<Dictionary>,
    limit: usize,
}

/// What lies before a chunk.
#[derive(Clone, Copy, Default)]
struct ChunkStart {
    offset: u64,
    slot: usize,
    /// The rows that have started.
    row: usize,
    /// Whether the last of them goes on in this chunk.
    continues_row: bool,
}

/// The chunk that was read last.
pub struct OpenChunk {
    index: usize,
    bytes: Buffer,
    buffers: Vec<Range<usize>>,
    /// Stands in for the first buffer, if that is compressed.
    inflated: Option<Pooled<u8>>,
    entries: Entries,
    position: Position,
}

/// Where chunks come from: `stream`, which will be asked for the bytes up to `until`.
pub struct ChunkSource<'a> {
    pub stream: &'a mut ByteStream,
    pub until: u64,
    pub open: &'a mut Option<OpenChunk>,
}

impl MiniBlock {
    /// The position of the chunks among the page's buffers.
    pub const CHUNKS: usize = 1;

    pub fn open(message: MiniBlockLayout, page: PageInfo) -> Result<Self> {
        let mut buffers = page.buffers.iter();
        let size_bytes = if message.large_chunks { 4 } else { 2 };
        let table = required(buffers.next(), "the chunk table")?.chunks_exact(size_bytes);
        let mut chunks = place_chunks(table, page.stored.buffer(Self::CHUNKS)?, message.slots)?;

        let optional =
            |coded: OptionalCodec| coded.map(|coded| Codec::parse(Some(coded))).transpose();
        let mut dictionary = None;
        if let Some(codec) = optional(message.dictionary)? {
            let bytes = required(buffers.next(), "the dictionary")?;
            let count = message.dictionary_entries as usize;
            let mut entries = Values::for_dictionary(page.data_type, count, page.limit)?;
            decode::block(&codec, bytes, count, page.limit, &mut entries)?;
            dictionary = Some(Dictionary::new(entries)?);
        }
        if page.layers.max_repetition > 0 {
            let index = required(buffers.next(), "the repetition index")?;
            place_rows(&mut chunks, index, message.repetition_index_depth)?;
        }
        let rows = page.stored.rows.len();
        let adds_up = chunks.last().is_some_and(|end| end.row == rows && !end.continues_row);
        ensure!(adds_up, "the chunks do not hold the page's {rows} rows");
        ensure!(message.value_buffers <= MAX_VALUE_BUFFERS, "a chunk claims too many buffers");

        let (compression, values) = match Codec::parse(message.values)? {
            Codec::Compressed { scheme, inner } => (Some(scheme), *inner),
            plain => (None, plain),
        };
        Ok(Self {
            chunks,
            repetition: optional(message.repetition)?,
            definition: optional(message.definition)?,
            compression,
            values,
            value_buffers: message.value_buffers as usize,
            size_bytes,
            dictionary,
            limit: page.limit,
        })
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.chunks[..]) + self.dictionary.as_ref().map_or(0, Dictionary::memory)
    }

    /// The chunk in which `row` starts.
    fn chunk_of(&self, row: usize) -> usize {
        self.chunks.partition_point(|chunk| chunk.row <= row) - 1
    }

    /// Whether the chunk has entries of the rows before `end`.
    fn is_before(&self, chunk: usize, end: usize) -> bool {
        let start = &self.chunks[chunk];
        start.row - usize::from(start.continues_row) < end
    }

    /// The bytes of the chunks that hold `rows`.
    pub fn bytes_of(&self, rows: &Range<usize>) -> Range<u64> {
        let first = self.chunk_of(rows.start);
        let end = (first + 1..).find(|&chunk| !self.is_before(chunk, rows.end)).unwrap_or(first);
        self.chunks[first].offset..self.chunks[end].offset
    }

    /// Adds `rows` to the batch.
    pub fn read(
        &self,
        rows: Range<usize>,
        layers: &Layers,
        source: ChunkSource,
        out: &mut Batch,
    ) -> Result<()> {
        let first = self.chunk_of(rows.start);
        for index in (first..).take_while(|&index| self.is_before(index, rows.end)) {
            let chunk = match source.open.take().filter(|chunk| chunk.index == index) {
                Some(chunk) => chunk,
                None => {
                    let place = self.chunks[index].offset..self.chunks[index + 1].offset;
                    self.open_chunk(index, source.stream.read(place, source.until)?, layers)?
                }
            };
            let chunk = source.open.insert(chunk);
            let before = self.chunks[index].row;
            let from = match index == first {
                true => chunk.entries.seek(chunk.position, rows.start - before),
                false => Position::default(),
            };
            chunk.position = chunk.entries.seek(from, rows.end - before);
            out.push_levels(&chunk.entries, from, chunk.position)?;
            self.decode(chunk, from.slot..chunk.position.slot, &mut out.values)?;
        }
        Ok(())
    }

    fn open_chunk(&self, index: usize, bytes: Buffer, layers: &Layers) -> Result<OpenChunk> {
        let (start, end) = (&self.chunks[index], &self.chunks[index + 1]);
        let level_kinds =
            usize::from(self.repetition.is_some()) + usize::from(self.definition.is_some());
        let mut header = &bytes[..];
        let count = take_number(&mut header, 2)?;
        let mut at = 2 + 2 * level_kinds + self.size_bytes * self.value_buffers;
        let mut next_buffer = |size_bytes| {
            let start = at.next_multiple_of(8);
            at = start + take_number(&mut header, size_bytes)?;
            ensure!(at <= bytes.len(), "a chunk's buffers are larger than the chunk");
            Ok::<_, Error>(start..at)
        };
        let mut next_levels = |codec: &Option<Codec>, max| {
            let decode =
                |codec| levels::decode(codec, &bytes[next_buffer(2)?], count, max, self.limit);
            codec.as_ref().map(decode).transpose()
        };
        let repetition = next_levels(&self.repetition, layers.max_repetition)?;
        let definition = next_levels(&self.definition, layers.max_definition)?;
        let slots = end.slot - start.slot;
        let count = if level_kinds > 0 { count } else { slots };
        let entries = Entries::new(repetition, definition, count, layers)?;
        let found = (entries.end.row, entries.end.slot, entries.continues_row());
        let expected = (end.row - start.row, slots, start.continues_row);
        ensure!(found == expected, "a chunk's levels disagree with the page's index");

        let buffers = (0..self.value_buffers).map(|_| next_buffer(self.size_bytes));
        let buffers: Vec<_> = buffers.collect::<Result<_>>()?;
        let compressed = self.compression.zip(buffers.first().cloned());
        let inflate = |(scheme, first)| general::decompress(scheme, &bytes[first], self.limit);
        let inflated = compressed.map(inflate).transpose()?;
        Ok(OpenChunk { index, bytes, buffers, inflated, entries, position: Position::default() })
    }

    fn decode(&self, chunk: &OpenChunk, wanted: Range<usize>, out: &mut Values) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let mut buffers = [&[][..]; MAX_VALUE_BUFFERS as usize];
        for (buffer, place) in buffers.iter_mut().zip(&chunk.buffers) {
            *buffer = &chunk.bytes[place.clone()];
        }
        buffers[0] = chunk.inflated.as_deref().unwrap_or(buffers[0]);
        let buffers = &buffers[..self.value_buffers];
        let part = ChunkValues { buffers, count: chunk.entries.end.slot, wanted };
        match &self.dictionary {
            Some(entries) => {
                entries.push(part.wanted.len(), |keys| decode::keys(&self.values, part, keys), out)
            }
            None => decode::chunk(&self.values, part, out),
        }
    }
}

/// The chunks' starts, as they are if each slot is a row.
fn place_chunks<'a>(
    table: impl ExactSizeIterator<Item = &'a [u8]>,
    place: Range<u64>,
    slots: u64,
) -> Result<Vec<ChunkStart>> {
    let count = table.len();
    let slots = slots as usize;
    let mut chunks = Vec::with_capacity(count + 1);
    let mut next = ChunkStart { offset: place.start, ..ChunkStart::default() };
    for word in table.map(little_endian) {
        chunks.push(next);
        let left = slots - next.slot;
        let held = if chunks.len() == count { left } else { 1 << (word & 15) };
        ensure!(held <= left.min(MAX_SLOTS), "the chunks do not hold the page's {slots} values");
        next.slot += held;
        (next.row, next.offset) = (next.slot, next.offset + ((word >> 4) + 1) * 8);
        ensure!(next.offset <= place.end, "the chunks are larger than their buffer");
    }
    chunks.push(next);
    Ok(chunks)
}

fn place_rows(chunks: &mut [ChunkStart], index: &[u8], depth: u32) -> Result<()> {
    let stride = (depth as usize + 1) * 8;
    let is_whole = depth > 0 && index.len() == (chunks.len() - 1).saturating_mul(stride);
    ensure!(is_whole, "the repetition index does not have an entry for each chunk");
    let (mut ended, mut started) = (0, 0);
    for (next, entry) in chunks[1..].iter_mut().zip(index.chunks_exact(stride)) {
        let rows = little_endian(&entry[..8]);
        ensure!(rows <= u16::MAX.into(), "a chunk claims {rows} rows");
        ended += rows as usize;
        next.continues_row = little_endian(&entry[8..16]) > 0;
        next.row = ended + usize::from(next.continues_row);
        ensure!(next.row >= started, "the repetition index goes backwards");
        started = next.row;
    }
    Ok(())
}
