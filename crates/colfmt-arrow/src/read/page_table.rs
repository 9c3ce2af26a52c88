//! The page table of a column chunk: each page's first row and byte offset.

use std::ops::Range;
use std::sync::Arc;

use colfmt_common::Result;
use colfmt_core::encryption::Module;
use colfmt_core::metadata::{ColumnChunk, PageLocation, read_offset_index};
use colfmt_scan::context::ScanContext;

use super::delta_array::DeltaArray;
use super::{ParquetFile, decrypt_index};

/// Places in a chunk at which both a page and a row start. An *entry* reaches from one to the next.
///
/// From an offset index, every entry is one page. Without one, the table holds the places that
/// earlier reads have passed, and an entry (the last above all) may be many pages.
pub struct PageTable {
    /// Each with the chunk's end as its last element.
    first_rows: DeltaArray,
    offsets: DeltaArray,
    from_index: bool,
}

impl PageTable {
    /// A table of `places` (row, offset) in a chunk that ends at `end`, unless they are not in order.
    pub(super) fn new(
        places: impl Iterator<Item = (usize, u64)>,
        end: (usize, u64),
        from_index: bool,
    ) -> Option<Self> {
        let (rows, offsets): (Vec<u64>, Vec<u64>) =
            places.chain([end]).map(|(row, offset)| (row as u64, offset)).unzip();
        let (first_rows, offsets) = (DeltaArray::new(&rows)?, DeltaArray::new(&offsets)?);
        (rows.len() > 1 && rows[0] == 0).then_some(Self { first_rows, offsets, from_index })
    }

    /// A table from an offset index, unless that does not fit the chunk.
    fn from_index(pages: &[PageLocation], chunk: Range<u64>, rows: usize) -> Option<Self> {
        let end = |page: &PageLocation| page.offset.saturating_add(page.bytes.into());
        let inside = chunk.start <= pages.first()?.offset && end(pages.last()?) <= chunk.end;
        let places = pages.iter().map(|page| (page.first_row, page.offset));
        // parquet-go left the headers out of the sizes, so that each page falls short of the next.
        let last_end = match pages {
            _ if !inside => return None,
            _ if pages.array_windows().all(|[a, b]| end(a) < b.offset) => chunk.end,
            [.., last] if pages.array_windows().all(|[a, b]| end(a) == b.offset) => end(last),
            _ => return None,
        };
        Self::new(places, (rows, last_end), true)
    }

    /// How many entries there are.
    pub fn entries(&self) -> usize {
        self.first_rows.len() - 1
    }

    /// Whether every entry is one page, as in the chunk's column index.
    pub fn is_from_index(&self) -> bool {
        self.from_index
    }

    /// The entry that holds `row`, counted in the row group.
    pub fn entry_of(&self, row: usize) -> usize {
        self.first_rows.position(row as u64).min(self.entries() - 1)
    }

    /// The first row of an entry; one past the last entry, the chunk's rows.
    pub fn first_row(&self, entry: usize) -> usize {
        self.first_rows.get(entry) as usize
    }

    /// Where an entry starts; one past the last entry, where the chunk ends.
    pub fn offset(&self, entry: usize) -> u64 {
        self.offsets.get(entry)
    }

    /// The rows and the bytes of an entry.
    pub fn extent(&self, entry: usize) -> (Range<usize>, Range<u64>) {
        let ([first, next], [start, end]) =
            (self.first_rows.get_pair(entry), self.offsets.get_pair(entry));
        (first as usize..next as usize, start..end)
    }

    /// The bytes that the table takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.first_rows.memory() + self.offsets.memory()
    }
}

impl ParquetFile {
    /// The page table of each chunk, given with its rows: from the cache, or else from its offset
    /// index. The indexes are fetched together. One that is damaged is done without, unless it
    /// fails to decrypt.
    pub fn page_tables(
        &self,
        chunks: &[(&ColumnChunk, usize)],
        context: &ScanContext,
    ) -> Result<Vec<Option<Arc<PageTable>>>> {
        // In a damaged footer, chunks of different row groups may start at the same byte.
        let get_cached = |&(chunk, rows): &(&ColumnChunk, usize)| {
            let table = self.input.get_cached::<PageTable>(chunk.byte_range().start);
            table.filter(|table| table.first_row(table.entries()) == rows)
        };
        let mut tables: Vec<Option<Arc<PageTable>>> = chunks.iter().map(get_cached).collect();
        let (missing, ranges): (Vec<usize>, Vec<Range<u64>>) = (0..chunks.len())
            .filter(|&at| tables[at].is_none())
            .filter_map(|at| Some((at, chunks[at].0.offset_index.clone()?)))
            .filter(|(_, range)| self.input.check(range).is_ok())
            .unzip();
        let indexes =
            self.input.read_ranges(&ranges, &context.traffic.metadata, context.prefetcher())?;
        for (at, index) in missing.into_iter().zip(indexes) {
            let (chunk, rows) = chunks[at];
            let index = decrypt_index(chunk, Module::OffsetIndex, index).map_err(|error| {
                error.context("in an offset index").with_file(self.input.name())
            })?;
            let pages = read_offset_index(&index).unwrap_or_default();
            tables[at] = PageTable::from_index(&pages, chunk.byte_range(), rows)
                .map(|table| self.cache_page_table(chunk, table));
        }
        Ok(tables)
    }

    pub(super) fn cache_page_table(&self, chunk: &ColumnChunk, table: PageTable) -> Arc<PageTable> {
        let table = Arc::new(table);
        self.input.put_cached(chunk.byte_range().start, table.clone(), table.memory());
        table
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_table_of_a_billion_embeddings_stays_under_a_gigabyte() {
        // The worst case: a page for every vector, each compressed to a slightly different size.
        const ROWS: usize = 50_000;
        let (mut rng, mut offset) = (StdRng::seed_from_u64(1), 4);
        let places = (0..ROWS).map(|row| {
            offset += 2850 + rng.random_range(0..30);
            (row, offset)
        });
        let table = PageTable::new(places, (ROWS, 2880 * (ROWS as u64 + 2)), true).unwrap();
        assert!(table.memory() * (1_000_000_000 / ROWS) < 1_000_000_000, "{}", table.memory());
    }
}
