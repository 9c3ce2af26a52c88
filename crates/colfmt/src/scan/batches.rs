//! The batches of a running scan, for blocking and for async callers.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use colfmt_scan::context::ScanContext;
use colfmt_scan::pipeline::Pipeline;

use super::orders::Orders;
use crate::Result;
use crate::scan::Metrics;

/// A scan's or a loader's batches, as a [`RecordBatchReader`]. It ends after its first error, which
/// converts back to an [`Error`](crate::Error) with its kind and place.
///
/// ```
/// # let dataset = colfmt::Dataset::open("samples/shards")?;
/// let mut batches = dataset.scan().batch_size(2).batches()?;
/// assert_eq!(batches.next().transpose()?.map(|batch| batch.num_rows()), Some(2));
/// println!("{}", batches.metrics());
/// # Ok::<(), colfmt::Error>(())
/// ```
pub struct ScanReader {
    schema: SchemaRef,
    supply: Supply,
    context: Arc<ScanContext>,
}

/// A loader's batches.
type Feed = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + Sync>;

enum Supply {
    Running(Pipeline, Orders),
    Ready(std::vec::IntoIter<RecordBatch>),
    Shuffled(Feed),
}

impl ScanReader {
    pub(super) fn running(pipeline: Pipeline, orders: Orders, context: Arc<ScanContext>) -> Self {
        Self {
            schema: pipeline.schema().clone(),
            supply: Supply::Running(pipeline, orders),
            context,
        }
    }

    pub(super) fn ready(
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        context: Arc<ScanContext>,
    ) -> Self {
        Self { schema, supply: Supply::Ready(batches.into_iter()), context }
    }

    pub(crate) fn shuffled(schema: SchemaRef, feed: Feed, context: Arc<ScanContext>) -> Self {
        Self { schema, supply: Supply::Shuffled(feed), context }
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
        match &mut self.supply {
            Supply::Running(pipeline, orders) => {
                Some(pipeline.next()?.and_then(|batch| orders.apply(batch)).map_err(Into::into))
            }
            Supply::Ready(batches) => batches.next().map(Ok),
            Supply::Shuffled(feed) => Some(feed.next()?.map_err(Into::into)),
        }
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
///
/// ```
/// # use std::task::{Context, Poll, Waker};
/// async fn count(scan: colfmt::Scan) -> colfmt::Result<usize> {
///     let (mut stream, mut rows) = (scan.stream()?, 0);
///     while let Some(batch) = stream.next_batch().await? {
///         rows += batch.num_rows();
///     }
///     Ok(rows)
/// }
/// # let mut rows = std::pin::pin!(count(colfmt::Dataset::open("samples/shards")?.scan()));
/// # loop {
/// #     match rows.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
/// #         Poll::Ready(rows) => break assert_eq!(rows?, 10),
/// #         Poll::Pending => std::thread::sleep(std::time::Duration::from_millis(1)),
/// #     }
/// # }
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Debug)]
pub struct BatchStream(pub(super) ScanReader);

impl BatchStream {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// What this run has read and skipped so far.
    pub fn metrics(&self) -> Metrics {
        self.0.metrics()
    }

    /// The next batch, if there is one. Dropping the future loses nothing.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        std::future::poll_fn(|context| self.poll(context)).await.transpose()
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        match &mut self.0.supply {
            Supply::Running(pipeline, _) => pipeline.poll_next(context),
            Supply::Ready(batches) => Poll::Ready(batches.next().map(Ok)),
            Supply::Shuffled(feed) => Poll::Ready(feed.next()),
        }
    }
}

impl futures_core::Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll(context)
    }
}
