//! Filtered scans of files that the parquet crate wrote.

mod orders;
mod random;
mod stages;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use colfmt_common::Limits;
use colfmt_expr::{Filter, Predicate};
use colfmt_io::Source;
use colfmt_scan::Metrics;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment, Purpose};
use colfmt_scan::pipeline::{Output, Pipeline, Task};
use colfmt_scan::selection::Selection;
use colfmt_testing::Remote;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::read::ParquetFile;

fn layout(group_rows: usize, page_rows: usize) -> WriterPropertiesBuilder {
    (WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
}

fn write(table: &RecordBatch, layout: WriterPropertiesBuilder) -> Bytes {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), table.schema(), Some(layout.build())).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap().into()
}

fn open(source: impl Source) -> Arc<ParquetFile> {
    let (options, cache, counter) = Default::default();
    Arc::new(ParquetFile::open(Arc::new(source), &options, cache, &counter).unwrap())
}

/// All rows of these `columns` that match.
fn task(file: &Arc<ParquetFile>, filter: &Filter, columns: &[usize]) -> Task {
    let field = |index: usize| file.schema().fields()[index].clone();
    let request = |&index| ColumnRequest { index, field: field(index), purpose: Purpose::Output };
    let columns = columns.iter().map(request).collect();
    let mut task = Task::new(file.clone(), Selection::all(file.stored_rows()), columns);
    task.filter = Some(Predicate::bind(filter, file.schema(), &Limits::default()).unwrap());
    task
}

fn run(task: Task, limit: Option<usize>, threads: usize) -> (RecordBatch, Metrics) {
    let fields: Vec<_> = task.columns.iter().map(|column| column.field.clone()).collect();
    let (schema, context) =
        (Arc::new(arrow_schema::Schema::new(fields)), ScanContext::new(Some(threads)));
    let output = Output { schema: schema.clone(), batch_rows: 500, limit };
    let pipeline = Pipeline::new([Ok(task)].into_iter(), output, context.clone());
    let batches: Vec<RecordBatch> = pipeline.map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), context.metrics())
}
