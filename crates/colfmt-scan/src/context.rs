//! What all parts of one scan share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use colfmt_common::operation::Operation;
use colfmt_common::sync::{Permit, Semaphore};
use colfmt_common::threads::default_threads;
use colfmt_io::Prefetcher;
use colfmt_io::traffic::Traffic;

use crate::metrics::{Metrics, PruningLog};

/// One run of a scan or a `take`.
pub struct ScanContext {
    /// What it has read.
    pub traffic: Traffic,
    /// What its filter has ruled out.
    pub pruning: PruningLog,
    /// Its cancel token, thread budget and span.
    pub operation: Operation,
    threads: AtomicUsize,
    turns: Semaphore,
    prefetcher: Arc<Prefetcher>,
}

impl ScanContext {
    /// A context that computes on that many threads, or by default on those of the session.
    pub fn new(threads: Option<usize>) -> Arc<Self> {
        let threads = threads.unwrap_or_else(default_threads).max(1);
        Arc::new(Self {
            traffic: Traffic::default(),
            pruning: PruningLog::default(),
            operation: Operation::start(),
            threads: threads.into(),
            turns: Semaphore::new(threads),
            prefetcher: Arc::default(),
        })
    }

    /// What this scan has read and skipped so far.
    pub fn metrics(&self) -> Metrics {
        Metrics::new(&self.traffic, &self.pruning)
    }

    /// How many threads may compute at once.
    pub fn threads(&self) -> usize {
        self.threads.load(Relaxed)
    }

    /// Starts no more threads: what is left to do has turned out to be too little for them.
    pub(crate) fn work_alone(&self) {
        self.threads.store(1, Relaxed);
    }

    /// Waits for the right to decode. A remote scan has more threads than it may keep busy, so
    /// that their waits for the network overlap; they plan their reads first and take a turn after.
    pub fn turn(&self) -> Permit<'_> {
        self.turns.take()
    }

    /// Fetches the planned ranges of remote files ahead of their readers.
    pub fn prefetcher(&self) -> &Arc<Prefetcher> {
        &self.prefetcher
    }
}
