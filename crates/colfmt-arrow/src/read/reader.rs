//! One Parquet file, read without the `colfmt` crate.

use std::sync::Arc;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;
use colfmt_common::Result;
use colfmt_io::Source;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment, Purpose};
use colfmt_scan::pipeline::{DEFAULT_BATCH_ROWS, Output, Pipeline, Task};
use colfmt_scan::selection::Selection;

use super::{ParquetFile, ReadOptions};

/// Reads one whole Parquet file. For projections, filters and many files, see `colfmt::Dataset`.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/planets.parquet");
/// use colfmt_arrow::{Bytes, ReadOptions, Reader};
///
/// let bytes = Bytes::from(std::fs::read(path)?);
/// let reader = Reader::open(bytes, ReadOptions::new())?;
/// let batches = reader.batches().collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 8);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Reader(Arc<ParquetFile>);

impl Reader {
    /// Reads the footer.
    pub fn open(source: impl Source, options: ReadOptions) -> Result<Self> {
        let file =
            ParquetFile::open(Arc::new(source), &options, Arc::default(), &IoCounter::default())?;
        Ok(Self(Arc::new(file)))
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }

    /// How many rows there are.
    pub fn num_rows(&self) -> u64 {
        self.0.stored_rows() as u64
    }

    /// All rows, decoded on all cores.
    pub fn batches(&self) -> impl RecordBatchReader + Send + use<> {
        let schema = self.schema();
        let fields = schema.fields().iter().cloned().enumerate();
        let columns =
            fields.map(|(index, field)| ColumnRequest { index, field, purpose: Purpose::Output });
        let task =
            Task::new(self.0.clone(), Selection::all(self.0.stored_rows()), columns.collect());
        let output = Output { schema: schema.clone(), batch_rows: DEFAULT_BATCH_ROWS, limit: None };
        let pipeline = Pipeline::new(std::iter::once(Ok(task)), output, ScanContext::new(None));
        RecordBatchIterator::new(pipeline.map(|batch| Ok(batch?)), schema)
    }
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reader").field(&self.0.name()).finish()
    }
}
