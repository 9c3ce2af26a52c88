//! A data file that stands alone, as the scan pipeline sees it.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_common::Result;
use colfmt_scan::check::Checks;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Fragment, Part};
use colfmt_scan::layout_stats::LayoutStats;
use colfmt_scan::selection::Selection;
use colfmt_scan::summary::{FileSummary, RowGroupSummary, SummaryOptions};
use colfmt_scan::verify::decoding_checks;

use super::{Columns, FileReader, WantedField};

/// Enough parts for the threads to share a file, each large enough to be worth its planning.
const PART_BYTES: u64 = 32 << 20;

/// The parts of `rows` that take up that many `bytes`.
pub fn part_ranges(rows: usize, bytes: u64) -> Vec<Range<usize>> {
    let parts = bytes.div_ceil(PART_BYTES).max(1) as usize;
    let step = rows.div_ceil(parts).max(1).next_multiple_of(1024);
    (0..rows).step_by(step).map(|start| start..rows.min(start + step)).collect()
}

/// A data file with the fields of its own schema.
pub struct FileFragment {
    file: Arc<FileReader>,
    columns: Columns,
    schema: SchemaRef,
}

impl FileFragment {
    /// The fragment of that file.
    pub fn new(file: Arc<FileReader>) -> Self {
        let schema = Arc::new(file.schema().to_arrow());
        Self { columns: Columns::of_file(file.clone()), file, schema }
    }
}

impl Fragment for FileFragment {
    fn name(&self) -> &str {
        self.file.name()
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        self.file.input.is_remote()
    }

    fn stored_rows(&self) -> usize {
        self.file.rows()
    }

    fn layout_stats(&self, columns: &[ColumnRequest], _: &ScanContext) -> Result<LayoutStats> {
        let fields = WantedField::all_of(self.file.schema(), columns);
        let groups = vec![self.columns.layout_stats(&fields, self.file.rows())?];
        Ok(LayoutStats { identity: self.file.column_metadata(), groups })
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        part_ranges(self.file.rows(), self.file.input.size())
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        Arc::new(FilePart { fragment: self, rows, context })
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        let columns = (0..self.schema.fields().len()).collect();
        decoding_checks(self, columns, context)
    }

    fn summary(&self, detail: &SummaryOptions, _context: &ScanContext) -> Result<FileSummary> {
        let group = RowGroupSummary { rows: self.file.rows() as u64, ..RowGroupSummary::default() };
        self.columns.summary(self.file.schema(), group, detail)
    }
}

struct FilePart {
    fragment: Arc<FileFragment>,
    rows: Range<usize>,
    context: Arc<ScanContext>,
}

impl Part for FilePart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        let field = WantedField::of(self.fragment.file.schema(), column);
        self.fragment.columns.decoded_bytes(field, self.rows.clone())
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let fields = WantedField::all_of(self.fragment.file.schema(), columns);
        self.fragment.columns.readers(&fields, self.rows.start, selection, &self.context)
    }
}
