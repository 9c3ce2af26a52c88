//! The fields of some CSV records.

use colfmt_core::kernels::prefetch;

use super::record::Record;
use crate::read::chunks;

const ROWS_AHEAD: usize = 12;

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
    /// After those of the kept records, these have the text and the cells of the one scanned last.
    pub(super) text: String,
    pub(super) cells: Vec<Cell>,
    kept_bytes: usize,
    /// Where each row starts in its file.
    pub lines: Vec<u64>,
    /// How many fields each row has in the file.
    pub widths: Vec<usize>,
}

impl Chunk {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Empties it, but keeps its memory.
    pub fn reset(&mut self, width: usize) {
        self.width = width;
        self.kept_bytes = 0;
        self.lines.clear();
        self.widths.clear();
        self.forget();
    }

    /// Keeps the record that was scanned last.
    #[inline]
    pub fn keep(&mut self, line: u64, record: Record) {
        self.lines.push(line);
        self.widths.push(record.fields);
        self.cells.resize(self.lines.len() * self.width, Cell::default());
        self.kept_bytes = self.text.len();
    }

    /// Drops the record that was scanned last, unless it was kept.
    #[inline]
    pub fn forget(&mut self) {
        self.cells.truncate(self.lines.len() * self.width);
        self.text.truncate(self.kept_bytes);
    }

    /// The text of each field of a column, and whether it was in quotes.
    pub fn column(&self, index: usize) -> impl ExactSizeIterator<Item = (&str, bool)> {
        let Self { width, text, cells, .. } = self;
        (0..self.lines.len()).map(move |row| {
            // Each row's cell and text are in cache lines of their own, which no prefetcher finds.
            let at = row * width + index;
            prefetch(cells, at + 2 * ROWS_AHEAD * width);
            if let Some(later) = cells.get(at + ROWS_AHEAD * width) {
                prefetch(text.as_bytes(), later.start as usize);
            }
            cells[at].read(text)
        })
    }
}

impl chunks::Chunk for Chunk {
    fn rows(&self) -> usize {
        self.lines.len()
    }

    fn bytes(&self) -> usize {
        self.kept_bytes
    }
}
