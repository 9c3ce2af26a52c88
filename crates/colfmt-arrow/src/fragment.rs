//! A Parquet file, as the scan pipeline sees it.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use colfmt_common::Result;
use colfmt_scan::check::Checks;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment, Part};
use colfmt_scan::layout_stats::LayoutStats;
use colfmt_scan::summary::{FileSummary, SummaryOptions};

use crate::read::{ParquetFile, ParquetPart, layout_stats};

/// Small row groups are read as one part, up to these sizes, so that batches are not tiny.
const MAX_MERGED_ROWS: usize = 16 << 10;
const MAX_MERGED_BYTES: u64 = 16 << 20;

impl ParquetFile {
    /// Whether any file of so many rows and bytes is read as one part.
    pub fn is_one_part(rows: usize, bytes: u64) -> bool {
        rows <= MAX_MERGED_ROWS && bytes <= MAX_MERGED_BYTES
    }
}

impl Fragment for ParquetFile {
    fn name(&self) -> &str {
        self.input.name()
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        self.input.is_remote()
    }

    fn stored_rows(&self) -> usize {
        self.group_starts[self.group_starts.len() - 1]
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        crate::prune::group_bounds(self, column)
    }

    fn layout_stats(&self, columns: &[ColumnRequest], _: &ScanContext) -> Result<LayoutStats> {
        layout_stats(self, columns)
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        let row_bytes = (self.input.size() / self.stored_rows().max(1) as u64).max(1);
        let max_rows = MAX_MERGED_ROWS.min((MAX_MERGED_BYTES / row_bytes) as usize);
        let mut parts: Vec<Range<usize>> = Vec::new();
        for &[start, end] in self.group_starts.array_windows().filter(|[start, end]| start < end) {
            match parts.last_mut() {
                Some(last) if end - last.start <= max_rows => last.end = end,
                _ => parts.push(start..end),
            }
        }
        parts
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        Arc::new(ParquetPart::new(self, rows, context))
    }

    fn summary(&self, detail: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        crate::examine::summary(self, detail, context)
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        crate::examine::checks(self, context)
    }
}
