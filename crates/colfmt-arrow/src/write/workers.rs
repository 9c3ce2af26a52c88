//! Runs jobs on the calling thread and on others that last only as long as the jobs do.
//!
//! No thread outlives a call, so a writer may be dropped, moved or forked between any two.

use std::sync::Mutex;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::sync::lock;
use colfmt_common::threads::with_helpers;
use colfmt_common::{Error, Result};

use super::column::Column;
use super::page::PageEncoder;

/// The size for which another thread is worth starting.
const MIN_BYTES_PER_THREAD: usize = 128 << 10;

pub struct Workers {
    threads: usize,
    encoders: Vec<PageEncoder>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        Self { threads, encoders: Vec::new() }
    }

    pub fn release_buffers(&mut self) {
        self.encoders.clear();
    }

    /// Does `work` on each of `jobs`, largest first, and returns the results in the jobs' order.
    /// Each comes with its size and its column. The calling thread first does `meanwhile`.
    pub fn run<'a, J: Send, R: Send>(
        &mut self,
        jobs: impl Iterator<Item = (usize, &'a Column, J)>,
        meanwhile: impl FnOnce() -> Result<()>,
        work: impl Fn(&mut PageEncoder, &Column, J) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut queue: Vec<_> = jobs.enumerate().collect();
        queue.sort_by_key(|&(index, (size, ..))| (size, std::cmp::Reverse(index)));
        let size = queue.iter().fold(0, |all, (_, (size, ..))| size.saturating_add(all));
        let threads = self.threads.min(queue.len()).min(size / MIN_BYTES_PER_THREAD).max(1);
        self.encoders.resize_with(threads.max(self.encoders.len()), PageEncoder::default);
        let encoders = Mutex::new(self.encoders.iter_mut());
        let queue = Mutex::new(queue);
        let results = Mutex::new(Vec::new());
        let drain = || {
            let Some(encoder) = lock(&encoders).next() else { return };
            for (index, (_, column, job)) in std::iter::from_fn(|| lock(&queue).pop()) {
                let locate = |error: Error| error.with_column(&column.leaf_path.path);
                let result =
                    check_interrupt().and_then(|()| work(encoder, column, job).map_err(locate));
                lock(&results).push((index, result));
            }
        };
        let own = || meanwhile().inspect_err(|_| lock(&queue).clear()).map(|()| drain());
        with_helpers(threads, drain, own)?;
        let mut results = std::mem::take(&mut *lock(&results));
        results.sort_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
