//! The reader against files from the parquet crate, and against files made page by page.

mod claims;
mod crafted;
mod damage;
mod layouts;
mod oracle;
mod pieces;
mod types;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, Schema};
use bytes::Bytes;
use colfmt_common::Result;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::batches::ColumnBatches;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment, Purpose};
use colfmt_scan::layout_stats::Seek;
use colfmt_scan::pipeline::{Output, Pipeline, Task};
use colfmt_scan::selection::Selection;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterPropertiesBuilder;

use super::{ParquetFile, ReadOptions};

fn write(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Bytes {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn open(bytes: &Bytes) -> Result<Arc<ParquetFile>> {
    let (source, options) = (Arc::new(bytes.clone()), ReadOptions::default());
    ParquetFile::open(source, &options, Arc::default(), &IoCounter::default()).map(Arc::new)
}

/// The `rows` of the file's first columns, as `fields`.
fn scan(
    file: &Arc<ParquetFile>,
    fields: &[FieldRef],
    rows: Selection,
    batch_rows: usize,
    context: Arc<ScanContext>,
) -> Result<Vec<RecordBatch>> {
    let columns = fields.iter().cloned().enumerate();
    let columns =
        columns.map(|(index, field)| ColumnRequest { index, field, purpose: Purpose::Output });
    let task = Task::new(file.clone(), rows, columns.collect());
    let output = Output { schema: Arc::new(Schema::new(fields)), batch_rows, limit: None };
    Pipeline::new([Ok(task)].into_iter(), output, context).collect()
}

fn read_rows(file: &Arc<ParquetFile>, rows: Selection) -> Result<RecordBatch> {
    let batches = scan(file, file.schema().fields(), rows, 4096, ScanContext::new(Some(1)))?;
    Ok(arrow_select::concat::concat_batches(file.schema(), &batches)?)
}

fn read(bytes: &Bytes) -> Result<RecordBatch> {
    let file = open(bytes)?;
    read_rows(&file, Selection::all(file.stored_rows()))
}

/// Each row of a column, as Arrow prints it.
fn printed(batch: &RecordBatch, column: usize) -> Vec<String> {
    let options = arrow_cast::display::FormatOptions::new().with_null("null");
    let formatter =
        arrow_cast::display::ArrayFormatter::try_new(batch.column(column), &options).unwrap();
    (0..batch.num_rows()).map(|row| formatter.value(row).to_string()).collect()
}
