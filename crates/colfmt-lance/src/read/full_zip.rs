//! A page in which each value lies whole beside its levels, for wide values: a row costs one read,
//! and one more of the row index where rows differ in size.
//!
//! ```text
//! buffers     entries | [row index]
//! entry       repetition << definition bits | definition (0, 1, 2 or 4 bytes) | [length] | value
//! row index   where each row starts, and the last one ends, in 1, 2, 4 or 8 bytes
//! ```
//!
//! A null keeps its bytes if values have a fixed width, and has none otherwise.

use std::ops::Range;

use arrow_buffer::Buffer;
use colfmt_common::{Result, ensure};
use colfmt_io::ByteStream;

use super::batch::{Batch, PageInfo};
use super::decode;
use crate::codec::{Codec, Extent, levels, little_endian};
use crate::layers::{Layers, control_bytes};
use crate::proto::layouts::FullZipLayout;

/// The row index is read and kept in blocks for this many rows.
const INDEX_BLOCK_ROWS: usize = 1024;
/// Entries are read at least this many bytes at a time: few system calls, and still within L2.
const READ_WINDOW_BYTES: u64 = 128 << 10;

pub struct FullZip {
    entries: Range<u64>,
    rows: usize,
    spacing: Spacing,
    control_bytes: usize,
    definition_bits: u32,
    extent: Extent,
    codec: Codec,
    limit: usize,
}

enum Spacing {
    Even { row_bytes: u64 },
    Indexed { index_start: u64, offset_bytes: usize },
}

/// The bytes of some rows in a row, which are consumed from the front.
pub struct ZippedCursor {
    remaining: Range<u64>,
    step: u64,
    /// The first bytes of `remaining`, from `used` on.
    held: Buffer,
    used: usize,
}

impl ZippedCursor {
    pub fn new(bytes: Range<u64>, rows: usize) -> Self {
        let step = ((bytes.end - bytes.start) / rows as u64).max(READ_WINDOW_BYTES);
        Self { remaining: bytes, step, held: Buffer::default(), used: 0 }
    }

    #[inline]
    fn peek(&mut self, count: usize, stream: &mut ByteStream) -> Result<&[u8]> {
        if self.held.len() - self.used < count {
            self.refill(count as u64, stream)?;
        }
        Ok(&self.held[self.used..][..count])
    }

    #[inline]
    fn take(&mut self, count: usize, stream: &mut ByteStream) -> Result<&[u8]> {
        self.peek(count, stream)?;
        self.used += count;
        self.remaining.start += count as u64;
        Ok(&self.held[self.used - count..self.used])
    }

    fn refill(&mut self, count: u64, stream: &mut ByteStream) -> Result<()> {
        let left = self.remaining.end - self.remaining.start;
        ensure!(count <= left, "a value runs past the end of its row");
        // With a little more, the header that follows a large value comes along.
        let end = self.remaining.start + left.min(self.step.max(count + 16));
        (self.held, self.used) = (Buffer::default(), 0);
        self.held = stream.read(self.remaining.start..end, end)?;
        Ok(())
    }
}

impl FullZip {
    pub fn open(message: FullZipLayout, page: PageInfo) -> Result<Self> {
        let (repetition_bits, definition_bits) = (message.repetition_bits, message.definition_bits);
        ensure!(repetition_bits <= 16 && definition_bits <= 16, "the levels are too wide");
        let has_lists = page.layers.max_repetition > 0;
        ensure!(has_lists == (repetition_bits > 0), "the repetition levels do not fit the layers");
        let control_bytes = control_bytes((repetition_bits + definition_bits) as usize);
        let extent =
            Extent::parse(message.value_bits.map(u64::from), message.length_bits.map(u64::from))?;
        let entries = page.stored.buffer(0)?;
        let rows = page.stored.rows.len();
        let spacing = match extent {
            Extent::Fixed(width) if !has_lists => {
                let row_bytes = (control_bytes + width) as u64;
                let fits = row_bytes.checked_mul(rows as u64) == Some(entries.end - entries.start);
                ensure!(fits && row_bytes > 0, "the page's size is not that of its {rows} rows");
                Spacing::Even { row_bytes }
            }
            _ => {
                let index = page.stored.buffer(1)?;
                let offset_bytes = (index.end - index.start) as usize / (rows + 1);
                ensure!(matches!(offset_bytes, 1 | 2 | 4 | 8), "the row index has the wrong size");
                Spacing::Indexed { index_start: index.start, offset_bytes }
            }
        };
        let codec = Codec::parse(message.values)?;
        let limit = page.limit;
        Ok(Self { entries, rows, spacing, control_bytes, definition_bits, extent, codec, limit })
    }

    /// The blocks of the row index that [`Self::bytes_of`] needs for the start and the end of `rows`.
    pub fn index_blocks(&self, rows: &Range<usize>) -> [Option<Range<u64>>; 2] {
        let Spacing::Indexed { index_start, offset_bytes } = self.spacing else {
            return [None, None];
        };
        // A block also has the end of its last row.
        let block_of = |row: usize| {
            let first = row / INDEX_BLOCK_ROWS * INDEX_BLOCK_ROWS;
            let position = |row| index_start + (row * offset_bytes) as u64;
            position(first)..position(self.rows.min(first + INDEX_BLOCK_ROWS) + 1)
        };
        [
            (rows.start > 0).then(|| block_of(rows.start)),
            (rows.end < self.rows).then(|| block_of(rows.end - 1)),
        ]
    }

    /// The bytes that hold `rows`.
    pub fn bytes_of(&self, rows: &Range<usize>, blocks: [Option<&[u8]>; 2]) -> Result<Range<u64>> {
        let size = self.entries.end - self.entries.start;
        let (start, end) = match self.spacing {
            Spacing::Even { row_bytes } => {
                (rows.start as u64 * row_bytes, rows.end as u64 * row_bytes)
            }
            Spacing::Indexed { offset_bytes: width, .. } => {
                let entry =
                    |block: &[u8], index: usize| little_endian(&block[index * width..][..width]);
                let last = (rows.end - 1) % INDEX_BLOCK_ROWS;
                let start =
                    blocks[0].map_or(0, |block| entry(block, rows.start % INDEX_BLOCK_ROWS));
                (start, blocks[1].map_or(size, |block| entry(block, last + 1)))
            }
        };
        ensure!(start <= end && end <= size, "the row index is out of order");
        Ok(self.entries.start + start..self.entries.start + end)
    }

    /// Adds the next `rows` of `source` to the batch. `is_last` says that it has no others.
    pub fn read(
        &self,
        (rows, is_last): (usize, bool),
        layers: &Layers,
        (source, stream): (&mut ZippedCursor, &mut ByteStream),
        out: &mut Batch,
    ) -> Result<()> {
        if self.control_bytes == 0 {
            out.reserve_bytes(rows, rows)?;
        }
        match self.extent {
            _ if self.control_bytes > 0 => self.read_entries(rows, layers, source, stream, out)?,
            Extent::Fixed(width)
                if self.codec.plain_bits() == Some(width * 8)
                    && out.values.plain_bits() == Some(width * 8) =>
            {
                let start = source.remaining.start;
                source.remaining.start += (rows * width) as u64;
                out.values
                    .push_plain(rows, rows * width, &mut |out| stream.read_into(start, out))?;
                out.structure.push_present(rows);
            }
            _ => {
                (0..rows).try_for_each(|_| self.read_value(source, stream, out))?;
                out.structure.push_present(rows);
            }
        }
        ensure!(!is_last || source.remaining.is_empty(), "the values disagree with the row index");
        Ok(())
    }

    fn read_entries(
        &self,
        mut rows: usize,
        layers: &Layers,
        source: &mut ZippedCursor,
        stream: &mut ByteStream,
        out: &mut Batch,
    ) -> Result<()> {
        let (mut repetitions, mut definitions) = (Vec::<u16>::new(), Vec::<u16>::new());
        let new_row = u64::from(layers.max_repetition);
        let max_visible = u64::from(layers.max_visible_definition());
        while rows > 0 || new_row > 0 && !source.remaining.is_empty() {
            let control = little_endian(source.peek(self.control_bytes, stream)?);
            let repetition = control >> self.definition_bits;
            let definition = control ^ repetition << self.definition_bits;
            let is_possible =
                repetition == new_row || repetition < new_row && !repetitions.is_empty();
            ensure!(is_possible, "a repetition level is out of place");
            if repetition == new_row {
                let Some(fewer) = rows.checked_sub(1) else { break };
                rows = fewer;
            }
            source.take(self.control_bytes, stream)?;
            out.reserve_bytes(1, usize::from(definition <= max_visible))?;
            repetitions.push(repetition as u16);
            definitions.push(definition as u16);
            match self.extent {
                _ if definition > max_visible => {}
                Extent::Prefixed(_) if definition > 0 => out.values.push_defaults(1)?,
                _ => self.read_value(source, stream, out)?,
            }
        }
        let repetition = levels::from_plain(&repetitions, layers.max_repetition)?;
        let definition = levels::from_plain(&definitions, layers.max_definition)?;
        out.structure.push(&repetition, &definition, 0..definition.len());
        Ok(())
    }

    #[inline]
    fn read_value(
        &self,
        source: &mut ZippedCursor,
        stream: &mut ByteStream,
        out: &mut Batch,
    ) -> Result<()> {
        let length = match self.extent {
            Extent::Fixed(width) => width,
            Extent::Prefixed(width) => little_endian(source.take(width, stream)?) as usize,
        };
        decode::zipped(&self.codec, source.take(length, stream)?, self.limit, &mut out.values)
    }
}
