//! The batches of a running scan, for blocking and for async callers.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use colfmt_common::Result;

use crate::context::ScanContext;
use crate::metrics::Metrics;
use crate::pipeline::Pipeline;

/// A scan's or a loader's batches, as a [`RecordBatchReader`]. It ends after its first error, which
/// converts back to an [`Error`](colfmt_common::Error) with its kind and place.
pub struct ScanReader {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send + Sync>,
    context: Arc<ScanContext>,
}

impl ScanReader {
    /// The `batches` of a run that has this `context`.
    pub fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + Sync + 'static,
        context: Arc<ScanContext>,
    ) -> Self {
        Self { schema, batches: Box::new(batches), context }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What this run has read and skipped so far.
    pub fn metrics(&self) -> Metrics {
        self.context.metrics()
    }
}

impl Iterator for ScanReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.batches.next()?.map_err(Into::into))
    }
}

impl RecordBatchReader for ScanReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl fmt::Debug for ScanReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// A scan's batches, as a `futures` stream. It ends after its first error.
pub struct BatchStream(Pipeline);

impl From<Pipeline> for BatchStream {
    fn from(pipeline: Pipeline) -> Self {
        Self(pipeline)
    }
}

impl BatchStream {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }

    /// What this run has read and skipped so far.
    pub fn metrics(&self) -> Metrics {
        self.0.context().metrics()
    }

    /// The next batch, if there is one. Dropping the future loses nothing.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        std::future::poll_fn(|context| self.0.poll_next(context)).await.transpose()
    }
}

impl futures_core::Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().0.poll_next(context)
    }
}

impl fmt::Debug for BatchStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchStream").field("schema", self.0.schema()).finish_non_exhaustive()
    }
}
