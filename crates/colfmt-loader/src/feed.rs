//! The threads of one epoch.
//!
//! ```text
//! reader --loads--> gatherers --runs of batches, in order--> consumer
//! ```
//!
//! The reader fills one load while the gatherers empty the one before. Each stops when the next in
//! line has gone.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::error::is_overflow;
use colfmt_common::interrupt::{POLL_INTERVAL, check_interrupt};
use colfmt_common::sync::lock;
use colfmt_common::threads::spawn;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_scan::context::ScanContext;

use super::LoaderOptions;
use super::budget::MemoryBudget;
use super::load::LoadedRows;
use super::read::RowReader;
use super::worker::WorkerPlan;

/// Small batches are gathered together, up to about these sizes, and go out as slices.
const RUN_BYTES: usize = 1 << 20;
const RUN_ROWS: usize = 16 << 10;
/// Gathering waits for memory more than it computes.
const MAX_GATHERERS: usize = 4;

type PendingRun = Receiver<Result<Vec<RecordBatch>>>;

/// The consumer's end. It ends after its first error.
pub(crate) struct BatchQueue {
    /// The lock is never taken; it makes the receiver `Sync`.
    runs: Option<Mutex<Receiver<PendingRun>>>,
    ready: std::vec::IntoIter<RecordBatch>,
    left: usize,
    consumed: Arc<AtomicUsize>,
    budget: Arc<MemoryBudget>,
    process: u32,
}

impl BatchQueue {
    /// Starts to read. Each batch that is handed out counts as `consumed`.
    pub(crate) fn start(
        worker_plan: WorkerPlan,
        context: Arc<ScanContext>,
        consumed: Arc<AtomicUsize>,
    ) -> Result<Self> {
        let LoaderOptions { batch_size, memory_limit, .. } = worker_plan.options;
        let gatherers = context.threads().min(MAX_GATHERERS);
        let budget = MemoryBudget::new(memory_limit);
        let ((send_load, loads), (promise, runs)) = (sync_channel(0), sync_channel(2 * gatherers));
        let feed = Self {
            runs: Some(Mutex::new(runs)),
            ready: Vec::new().into_iter(),
            left: worker_plan.batches(),
            consumed,
            budget: budget.clone(),
            process: std::process::id(),
        };
        let run_bytes = RUN_BYTES.min(memory_limit / 32 / gatherers);
        let source = RunSource { loads, current: None, batch_size, run_bytes, promise };
        let source = Arc::new(Mutex::new(source));
        for _ in 0..gatherers {
            let source = source.clone();
            let schema = worker_plan.row_groups.schema.clone();
            spawn("colfmt-gather", move || gather_runs(&source, &schema, batch_size))?;
        }
        let mut reader =
            RowReader::new(worker_plan.row_groups.clone(), context, budget, batch_size);
        spawn("colfmt-loader", move || {
            let deliver = |load| send_load.send(Ok(load)).is_ok();
            if let Err(error) = worker_plan.read(&mut reader, &deliver) {
                let _ = send_load.send(Err(error));
            }
        })?;
        Ok(feed)
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        loop {
            if let Some(batch) = self.ready.next() {
                return Ok(batch);
            }
            if self.process != std::process::id() {
                let cause = "this epoch was started before a fork; start it again in the child";
                return Err(Error::invalid(cause));
            }
            let runs = self.runs.as_mut().ok_or_else(stopped)?;
            let promise = receive(runs.get_mut().unwrap_or_else(PoisonError::into_inner))?;
            self.ready = receive(&promise)??.into_iter();
        }
    }

    fn stop(&mut self) {
        self.left = 0;
        if self.process == std::process::id() {
            self.budget.close();
            self.runs = None;
        } else {
            // Their locks may be held by threads that the child does not have.
            std::mem::forget(self.runs.take());
        }
    }
}

impl Iterator for BatchQueue {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let batch = self.next_batch();
        match batch {
            Ok(_) => drop(self.consumed.fetch_add(1, Relaxed)),
            Err(_) => self.stop(),
        }
        Some(batch)
    }
}

impl Drop for BatchQueue {
    fn drop(&mut self) {
        self.stop();
    }
}

fn receive<T>(channel: &Receiver<T>) -> Result<T> {
    loop {
        match channel.recv_timeout(POLL_INTERVAL) {
            Ok(message) => return Ok(message),
            Err(RecvTimeoutError::Timeout) => check_interrupt()?,
            Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
        }
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Io, "a thread of the loader stopped unexpectedly")
}

/// Some rows of a load.
type Run = (Arc<dyn LoadedRows>, Range<usize>);

/// Cuts loads into runs.
struct RunSource {
    loads: Receiver<Result<Arc<dyn LoadedRows>>>,
    /// A load, and the first of its rows that is in no run yet.
    current: Option<(Arc<dyn LoadedRows>, usize)>,
    batch_size: usize,
    run_bytes: usize,
    promise: SyncSender<PendingRun>,
}

impl RunSource {
    fn next(&mut self) -> Option<Result<Run>> {
        let (load, start) = match self.current.take() {
            Some(current) => current,
            None => match self.loads.recv().ok()? {
                Ok(load) => (load, 0),
                Err(error) => return Some(Err(error)),
            },
        };
        let rows = (self.run_bytes / load.bytes().div_ceil(load.count())).min(RUN_ROWS);
        let end = load.count().min(start + (rows / self.batch_size).max(1) * self.batch_size);
        self.current = (end < load.count()).then(|| (load.clone(), end));
        Some(Ok((load, start..end)))
    }
}

fn gather_runs(source: &Mutex<RunSource>, schema: &SchemaRef, batch_size: usize) {
    loop {
        // The source stays locked until the run has its place, which keeps the runs in order.
        let (mut source, (outcome, promise)) = (lock(source), sync_channel(1));
        let Some(run) = source.next() else { return };
        if source.promise.send(promise).is_err() {
            return;
        }
        drop(source);
        let batches = run.and_then(|(load, rows)| gather_run(&*load, rows, schema, batch_size));
        // A consumer that has gone is noticed at the next run.
        let _ = outcome.send(batches);
    }
}

fn gather_run(
    load: &dyn LoadedRows,
    rows: Range<usize>,
    schema: &SchemaRef,
    batch_size: usize,
) -> Result<Vec<RecordBatch>> {
    let batch_size = batch_size.min(rows.len());
    let starts = rows.clone().step_by(batch_size);
    match load.gather(rows.clone(), schema) {
        Ok(run) => Ok(starts.map(|start| run.slice(start - rows.start, batch_size)).collect()),
        // One batch may still fit its offsets, or its dictionary's keys.
        Err(error) if is_overflow(&error) => {
            starts.map(|start| load.gather(start..start + batch_size, schema)).collect()
        }
        Err(error) => Err(error),
    }
}
