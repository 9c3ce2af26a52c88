//! The read plan of one leaf: its row groups, selection and byte ranges.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, FieldRef};
use colfmt_core::metadata::{ColumnChunk, Encoding, Leaf};
use colfmt_io::ReadPlan;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::Purpose;
use colfmt_scan::selection::Selection;

use super::ParquetFile;
use super::page_table::PageTable;

/// A row group of a part.
#[derive(Clone, Debug)]
pub(crate) struct PartRowGroup {
    /// Its position in the file.
    pub index: usize,
    /// Its rows, counted from the part's first.
    pub rows: Range<usize>,
}

/// One leaf of a requested column.
pub(crate) struct LeafPlan {
    /// Its position among the file's leaves.
    pub index: usize,
    /// The top-level column that it belongs to.
    pub column: FieldRef,
    /// Its dotted path, for errors.
    pub path: String,
    /// The type to decode it to.
    pub data_type: DataType,
    pub purpose: Purpose,
    /// Whether its dictionaries are categories, which every batch keeps whole and in order.
    pub has_categories: bool,
    /// Its chunks that have selected rows.
    pub chunks: Vec<ChunkPlan>,
}

pub(crate) struct ChunkPlan {
    pub group: PartRowGroup,
    pub chunk: Arc<ColumnChunk>,
    /// Counted from the row group's first row.
    pub selection: Selection,
    pub table: Option<Arc<PageTable>>,
}

impl LeafPlan {
    /// In a column of fixed-size lists, how many levels every one of the chunk's `rows` has. A
    /// null list has fewer, so the total shows whether there is any.
    pub fn levels_of_each_row(&self, leaf: &Leaf, chunk: &ColumnChunk, rows: usize) -> Option<u64> {
        let &DataType::FixedSizeList(_, size @ 1..) = self.column.data_type() else { return None };
        let are_full = (rows as u64).checked_mul(size as u64) == Some(chunk.levels);
        (leaf.max_repetition == 1 && are_full).then_some(size as u64)
    }

    /// About how many places in the chunk a reader can start at, each for the price of one page.
    pub fn starting_points(&self, file: &ParquetFile, chunk: &ColumnChunk, rows: usize) -> u64 {
        let leaf = &file.footer.schema.leaves()[self.index];
        let can_seek = chunk.offset_index.is_some()
            || leaf.max_repetition == 0
            || self.levels_of_each_row(leaf, chunk, rows).is_some();
        // Each reader decodes the dictionary anew, and keys would keep every copy alive.
        if !can_seek || matches!(self.data_type, DataType::Dictionary(..)) {
            return 1;
        }
        data_pages(chunk).min(chunk.compressed_bytes / chunk.dictionary_bytes().max(1)).max(1)
    }

    /// The bytes to request ahead: none from a disk, nor where an earlier reader `kept` the pages.
    pub fn reads(&self, file: &ParquetFile, context: &ScanContext, kept: bool) -> ReadPlan {
        let mut ranges = Vec::new();
        for plan in self.chunks.iter().filter(|_| file.input.is_remote() && !kept) {
            let cached = file.cached_dictionary(&plan.chunk).is_some();
            ranges.extend(plan.dictionary_range().filter(|_| !cached && plan.needs_dictionary()));
            plan.data_ranges(&mut ranges);
        }
        // A range past the end is the page reader's to report, with its place.
        let size = file.input.size();
        ranges.iter_mut().for_each(|range| *range = range.start.min(size)..range.end.min(size));
        ReadPlan { ranges, counter: context.traffic.column(self.column.name()) }
    }
}

/// How many data pages the footer suggests that a chunk has, as far as its size allows.
fn data_pages(chunk: &ColumnChunk) -> u64 {
    /// What an offset index takes for a page, at the most.
    const INDEX_ENTRY_BYTES: u64 = 16;
    const SMALL_PAGE_BYTES: u64 = 1024;
    let counted = chunk.data_pages(|_| true);
    let indexed = chunk.offset_index.as_ref().map_or(0, |index| index.end - index.start);
    counted.max(indexed / INDEX_ENTRY_BYTES).min(chunk.compressed_bytes / SMALL_PAGE_BYTES)
}

impl ChunkPlan {
    /// Whether most of every page that is touched is selected: all rows, or a run of several pages.
    pub fn wants_whole_pages(&self) -> bool {
        let (selected, rows) = (self.selection.count() as u64, self.selection.total() as u64);
        self.selection.is_all()
            || selected.saturating_mul(data_pages(&self.chunk)) / 4 >= rows
                && self.selection.ranges().nth(1).is_none()
    }

    /// About where the data pages start, or the dictionary if it is not known where that ends.
    pub fn data_start(&self) -> u64 {
        match &self.table {
            Some(table) => table.offset(0),
            None => self.chunk.byte_range().start + self.chunk.dictionary_bytes(),
        }
    }

    fn dictionary_range(&self) -> Option<Range<u64>> {
        Some(self.chunk.byte_range().start..self.data_start()).filter(|range| !range.is_empty())
    }

    /// False if the selected pages all come after the writer gave up its dictionary.
    pub fn needs_dictionary(&self) -> bool {
        let (Some(table), Some(row)) = (&self.table, self.selection.next_from(0)) else {
            return true;
        };
        let pages = self.chunk.data_pages(Encoding::is_dictionary);
        self.chunk.page_counts.is_empty() || (table.entry_of(row) as u64) < pages
    }

    fn data_ranges(&self, ranges: &mut Vec<Range<u64>>) {
        let rows = self.group.rows.len();
        let end = self.chunk.byte_range().end;
        let last_row = self.selection.last().unwrap_or(0);
        // Of pages that nothing locates, a share is fetched that should reach the last wanted row.
        let guess = |bytes: Range<u64>, rows: Range<usize>| {
            let share = ((last_row + 1 - rows.start) as f64 / rows.len() as f64).min(1.0);
            bytes.start..bytes.start + ((bytes.end - bytes.start) as f64 * share) as u64
        };
        let Some(table) = &self.table else {
            return ranges.push(guess(self.data_start()..end, 0..rows));
        };
        let mut next = self.selection.next_from(0);
        while let Some(row) = next {
            let entry = table.entry_of(row);
            let (rows, bytes) = table.extent(entry);
            next = self.selection.next_from(rows.end);
            let open_ended = !table.is_from_index() && entry + 1 == table.entries();
            ranges.push(if open_ended { guess(bytes, rows) } else { bytes });
        }
    }
}

/// A chunk's dictionary, in whichever layout it was first decoded to.
pub(crate) struct CachedDictionary {
    pub values: ArrayRef,
    /// Where its page ends. The data offset of DuckDB 0.8 to 0.10 falls short by the page's header.
    pub end: u64,
}

impl ParquetFile {
    /// The chunk's dictionary, if it is cached. It may have another layout than the caller's.
    pub(crate) fn cached_dictionary(&self, chunk: &ColumnChunk) -> Option<Arc<CachedDictionary>> {
        self.input.get_cached(chunk.byte_range().start)
    }

    /// Keeps the chunk's dictionary for later reads, within the dataset's budget.
    pub(crate) fn cache_dictionary(&self, chunk: &ColumnChunk, values: ArrayRef, end: u64) {
        let bytes = values.get_array_memory_size();
        let cached = Arc::new(CachedDictionary { values, end });
        self.input.put_cached(chunk.byte_range().start, cached, bytes);
    }
}
