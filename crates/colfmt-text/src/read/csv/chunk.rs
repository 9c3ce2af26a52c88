//! The fields of some CSV records.

use colfmt_core::kernels::prefetch;

use super::record::Record;

const ROWS_AHEAD: usize = 16;

/// Where a field's value is in the text of its chunk, which is a few MiB and one record. A record
/// has at most 1 GiB, and is there at most twice.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    start: u32,
    /// Above one bit that says whether it was in quotes.
    length: u32,
}

impl Cell {
    #[inline(always)]
    pub fn new(start: usize, length: usize, is_quoted: bool) -> Self {
        Self { start: start as u32, length: (length as u32) << 1 | u32::from(is_quoted) }
    }

    #[inline(always)]
    pub fn read(self, text: &str) -> (&str, bool) {
        let start = self.start as usize;
        (&text[start..start + (self.length >> 1) as usize], self.length & 1 == 1)
    }
}

/// Whole records, each with the same number of fields.
#[derive(Default)]
pub struct Chunk {
    /// How many of a record's fields it keeps.
    pub(super) width: usize,
    /// The records as they are written, and then the `copies`.
    text: String,
    /// How long the records are.
    source_bytes: usize,
    /// The values that do not stand in the records as they are.
    copies: String,
    /// After those of the kept records, it has those of the one scanned last.
    pub(super) cells: Vec<Cell>,
    /// Where each row starts in its file.
    pub lines: Vec<u64>,
    /// How many fields each row has in the file.
    pub widths: Vec<usize>,
}

impl Chunk {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Empties it, for records that are `source_bytes` long in all. It keeps its memory.
    pub fn reset(&mut self, width: usize, source_bytes: usize) {
        self.width = width;
        self.source_bytes = source_bytes;
        self.copies.clear();
        self.lines.clear();
        self.widths.clear();
        self.forget();
    }

    /// A cell for a copy of `value`.
    pub(super) fn copy(&mut self, value: &str, is_quoted: bool) -> Cell {
        let start = self.source_bytes + self.copies.len();
        self.copies.push_str(value);
        Cell::new(start, value.len(), is_quoted)
    }

    /// Keeps the record that was scanned last.
    #[inline]
    pub fn keep(&mut self, line: u64, record: Record) {
        self.lines.push(line);
        self.widths.push(record.fields);
        self.cells.resize(self.lines.len() * self.width, Cell::default());
    }

    /// Drops the record that was scanned last, unless it was kept.
    #[inline]
    pub fn forget(&mut self) {
        self.cells.truncate(self.lines.len() * self.width);
    }

    /// Takes the `source` of its records, which makes it readable.
    pub fn finish(&mut self, source: String) {
        self.text = source + &self.copies;
    }

    /// Gives that memory back, for the next source.
    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub fn field(&self, row: usize, index: usize) -> &str {
        self.cells[row * self.width + index].read(&self.text).0
    }

    /// The text of each field of a column, and whether it was in quotes.
    #[inline(always)]
    pub fn column(&self, index: usize) -> impl ExactSizeIterator<Item = (&str, bool)> {
        let (width, text, cells) = (self.width, self.text.as_str(), self.cells.as_slice());
        (0..self.lines.len()).map(move |row| {
            // Each row's text is in a cache line of its own, which no prefetcher finds.
            let at = row * width + index;
            if let Some(later) = cells.get(at + ROWS_AHEAD * width) {
                prefetch(text.as_bytes(), later.start as usize);
            }
            cells[at].read(text)
        })
    }
}
