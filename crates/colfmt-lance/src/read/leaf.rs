//! The reader of one leaf column's planned rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;
use colfmt_common::{Error, Result};
use colfmt_io::ByteStream;
use colfmt_io::traffic::IoCounter;

use super::batch::Batch;
use super::blob;
use super::entries::Position;
use super::file::FileReader;
use super::full_zip::ZippedCursor;
use super::mini_block::{ChunkSource, OpenChunk};
use super::page::{Page, PageDecoder};
use super::values::fixed_width;

/// A column, and what is wanted of it.
pub struct LeafColumn {
    pub file: Arc<FileReader>,
    pub index: usize,
    /// The dotted path of its field.
    pub name: String,
    /// The type of the stored values.
    pub data_type: DataType,
    /// Whether each field from the top down to this one is a list.
    pub path: Vec<bool>,
    /// For how many of the innermost of those it gives the shapes.
    pub shapes: usize,
    /// The column's rows for one row of the table: fixed-size lists of structs multiply them.
    pub scale: usize,
    /// Whether its values are descriptors, of blobs that are loaded with them.
    pub has_blobs: bool,
    pub counter: IoCounter,
}

impl LeafColumn {
    /// Says that the error arose here, in the page with that index if one is given.
    pub fn locate_error(&self, error: Error, page: Option<usize>) -> Error {
        let error = error.with_file(self.file.name()).with_column(&self.name);
        match page.and_then(|page| self.file.pages(self.index).ok()?.get(page)) {
            Some(page) => page.locate_error(error),
            None => error,
        }
    }
}

/// The wanted rows of one page.
pub struct PageVisit {
    pub index: usize,
    pub page: Arc<Page>,
    pub runs: VecDeque<RowRun>,
}

/// Consecutive rows of a page, and the bytes that hold them.
pub struct RowRun {
    pub rows: Range<usize>,
    pub bytes: Range<u64>,
    /// Where the bytes end that are wanted from here on without a gap.
    pub until: u64,
}

/// Where the reader stands within the current page.
#[derive(Default)]
struct Cursor {
    chunk: Option<OpenChunk>,
    position: Position,
    zipped: Option<ZippedCursor>,
}

pub struct LeafReader {
    pub column: LeafColumn,
    /// For a column of a dictionary type, the pages that the current batch came from.
    pub dictionary_pages: Vec<Arc<Page>>,
    visits: VecDeque<PageVisit>,
    stream: ByteStream,
    cursor: Cursor,
}

impl LeafReader {
    pub fn new(column: LeafColumn, visits: Vec<PageVisit>, stream: ByteStream) -> Self {
        let visits = visits.into();
        Self { column, dictionary_pages: Vec::new(), visits, stream, cursor: Cursor::default() }
    }

    /// Whether every row has the same size.
    pub fn has_even_rows(&self) -> bool {
        fixed_width(&self.column.data_type).is_some() && !self.column.path.contains(&true)
    }

    /// An empty batch, with room for about so many `rows` of the table but not over `limit` bytes.
    pub fn start(&mut self, rows: usize, limit: usize) -> Result<Batch> {
        self.dictionary_pages.clear();
        let LeafColumn { data_type, shapes, scale, file, .. } = &self.column;
        let limit = limit.min(file.limits.page_bytes);
        let batch = Batch::new(data_type, self.expected_slots(rows * scale), *shapes, limit);
        batch.map_err(|error| self.column.locate_error(error, None))
    }

    /// Adds the next `rows` rows of the table to a batch that may take `limit` bytes. It returns
    /// about how many the batch has now.
    pub fn extend(&mut self, batch: &mut Batch, rows: usize, limit: usize) -> Result<usize> {
        let mut left = rows * self.column.scale;
        batch.set_limit(limit.min(self.column.file.limits.page_bytes));
        while left > 0
            && let Some(visit) = self.visits.front_mut()
        {
            if matches!(self.column.data_type, DataType::Dictionary(..))
                && self.dictionary_pages.last().is_none_or(|last| !Arc::ptr_eq(last, &visit.page))
            {
                self.dictionary_pages.push(visit.page.clone());
            }
            let outcome = self.cursor.read(visit, &mut left, &mut self.stream, batch);
            outcome.map_err(|error| self.column.locate_error(error, Some(visit.index)))?;
            if visit.runs.is_empty() {
                self.visits.pop_front();
                self.cursor = Cursor::default();
            }
        }
        // Rows that have been measured are not refused while they become an array.
        batch.set_limit(self.column.file.limits.page_bytes);
        let blobs = if self.column.has_blobs { blob::described_bytes(&batch.values) } else { 0 };
        Ok(batch.bytes().saturating_add(blobs))
    }

    fn expected_slots(&self, rows: usize) -> usize {
        let each = self.visits.front().map_or(1.0, |visit| visit.page.slots_per_row);
        let has_lists = self.column.path.contains(&true);
        if has_lists { (rows as f64 * each * 1.06 + 64.0) as usize } else { rows }
    }
}

impl Cursor {
    /// Reads from one page, until it or the batch has no rows `left`.
    fn read(
        &mut self,
        PageVisit { page, runs, .. }: &mut PageVisit,
        left: &mut usize,
        stream: &mut ByteStream,
        out: &mut Batch,
    ) -> Result<()> {
        let before = out.values.len();
        while *left > 0
            && let Some(run) = runs.front_mut()
        {
            let rows = run.rows.start..run.rows.start + run.rows.len().min(*left);
            let is_last = rows.end == run.rows.end;
            match &page.layout {
                PageDecoder::MiniBlock(layout) => {
                    let source = ChunkSource { stream, until: run.until, open: &mut self.chunk };
                    layout.read(rows.clone(), &page.layers, source, out)?;
                }
                PageDecoder::FullZip(layout) => {
                    let start = || ZippedCursor::new(run.bytes.clone(), run.rows.len());
                    let source = (self.zipped.get_or_insert_with(start), &mut *stream);
                    layout.read((rows.len(), is_last), &page.layers, source, out)?;
                }
                PageDecoder::Constant(layout) => {
                    layout.read(rows.clone(), &mut self.position, out)?
                }
            }
            *left -= rows.len();
            run.rows.start = rows.end;
            if is_last {
                runs.pop_front();
                self.zipped = None;
            }
        }
        if let Some(layers) = &page.blob_layers {
            out.structure.replace_page(blob::definition_levels(&out.values, before, layers)?);
        }
        out.structure.end_page(page.field_layers())
    }
}
