//! Tests with the real engine: one binary, with a module for each topic.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "this is all tests")]

mod filters;
mod plans;
mod runtime;
mod tables;
mod tpch;

use std::sync::Arc;

use colfmt::{Bytes, Dataset};
use colfmt_datafusion::DatasetTable;
use datafusion::arrow::array::RecordBatch;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{SessionConfig, SessionContext};
use tpch::workload::rows;

/// A session that divides even small tables into three partitions.
fn session() -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(3).with_repartition_file_min_size(1);
    SessionContext::new_with_config(config)
}

/// `batch` as Parquet, in row groups of so many rows and four pages.
fn parquet(batch: &RecordBatch, group_rows: usize) -> Bytes {
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(group_rows / 4)
        .set_write_batch_size(group_rows / 4);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn register(context: &SessionContext, name: &str, dataset: Dataset) {
    context.register_table(name, Arc::new(DatasetTable::new(dataset).unwrap())).unwrap();
}

/// The rows of the answer, as text.
async fn answer(context: &SessionContext, sql: &str) -> Vec<String> {
    let run = async { context.sql(sql).await?.collect().await };
    rows(&run.await.unwrap_or_else(|error| panic!("{sql}: {error}"))).unwrap()
}
