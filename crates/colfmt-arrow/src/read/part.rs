//! One or a few row groups, within one scan.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use colfmt_common::sync::lock;
use colfmt_common::{Error, Result};
use colfmt_core::metadata::ColumnChunk;
use colfmt_scan::context::ScanContext;
use foldhash::HashMap;

use super::ParquetFile;
use super::page_table::PageTable;
use super::pages::PageCache;
use super::plan::PartRowGroup;

type ParsedChunk = Result<Arc<ColumnChunk>>;

pub(crate) struct ParquetPart {
    pub file: Arc<ParquetFile>,
    /// The row groups that have rows.
    pub groups: Vec<PartRowGroup>,
    pub context: Arc<ScanContext>,
    /// Counted in the file.
    rows: Range<usize>,
    /// By row group and leaf. A failure is kept too, so that a key is not asked for again and again.
    chunks: Mutex<HashMap<(usize, usize), ParsedChunk>>,
    /// By leaf, and the bytes promised to them.
    pub kept: Mutex<(HashMap<usize, Arc<PageCache>>, u64)>,
    may_use_index: bool,
    has_used_index: AtomicBool,
}

impl ParquetPart {
    pub fn new(file: Arc<ParquetFile>, rows: Range<usize>, context: Arc<ScanContext>) -> Self {
        let starts = &file.group_starts;
        let indices =
            starts.partition_point(|&s| s < rows.start)..starts.partition_point(|&s| s < rows.end);
        let group = |index| PartRowGroup {
            index,
            rows: starts[index] - rows.start..starts[index + 1] - rows.start,
        };
        let groups = indices.map(group).filter(|group| !group.rows.is_empty()).collect();

        let (chunks, kept, has_used_index) = Default::default();
        Self { file, groups, context, rows, chunks, kept, may_use_index: true, has_used_index }
    }

    /// The same part, but blind to offset indexes, if this one has used any.
    pub fn retry_without_index(&self) -> Option<Self> {
        self.has_used_index.load(Relaxed).then(|| Self {
            may_use_index: false,
            ..Self::new(self.file.clone(), self.rows.clone(), self.context.clone())
        })
    }

    /// The page table of each chunk, given with its rows.
    pub fn page_tables(
        &self,
        chunks: &[(&ColumnChunk, usize)],
    ) -> Result<Vec<Option<Arc<PageTable>>>> {
        if !self.may_use_index {
            return Ok(vec![None; chunks.len()]);
        }
        let tables = self.file.page_tables(chunks, &self.context)?;
        let uses_index = tables.iter().flatten().any(|table| table.is_from_index());
        self.has_used_index.fetch_or(uses_index, Relaxed);
        Ok(tables)
    }

    /// The metadata of a leaf in a row group, parsed once for the part.
    pub fn chunk(&self, group: usize, leaf: usize) -> Result<Arc<ColumnChunk>> {
        let locate_error =
            |error: Error| error.with_row_group(group).with_file(self.file.input.name());
        let parse = || self.file.chunk(group, leaf).map(Arc::new).map_err(locate_error);
        lock(&self.chunks).entry((group, leaf)).or_insert_with(parse).clone()
    }
}
