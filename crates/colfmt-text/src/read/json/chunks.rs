//! Works on one tape of records while another thread parses the next.
//!
//! Only a reader that has seen all text before a record can know where it starts, so one thread at
//! a time does that. No thread outlives a call, so an import may be dropped or forked between any two.

use std::mem;

use colfmt_common::Result;
use colfmt_common::threads::{default_threads, map_parallel};

use super::records::Records;
use super::tape::Tape;

/// The text for which another thread is worth starting.
const MIN_BYTES_PER_THREAD: usize = 128 << 10;

pub struct Chunks {
    source: Records,
    current: Tape,
    /// The two take turns, so that their memory is allocated once.
    spare: Tape,
    /// It is reported once the records before it have been used.
    outcome: Result<()>,
}

enum Job<W, R> {
    Work(W),
    Read(R),
}

impl Chunks {
    pub fn new(mut source: Records, max_rows: usize) -> Self {
        let mut current = Tape::default();
        let outcome = source.fill(&mut current, max_rows);
        Self { source, current, spare: Tape::default(), outcome }
    }

    /// How many rows the current tape has; none at the end.
    pub fn rows(&self) -> Result<usize> {
        self.outcome.clone().map(|()| self.current.rows())
    }

    /// Does `work` on the current tape, and moves on to one of up to `max_rows`.
    pub fn map<T: Send>(
        &mut self,
        max_rows: usize,
        work: impl FnOnce(&Tape) -> Result<T> + Send,
    ) -> Result<T> {
        let Self { source, current, spare, outcome } = self;
        let threads = default_threads().min(current.bytes() / MIN_BYTES_PER_THREAD);
        let mut jobs = vec![Job::Work(work), Job::Read(|| *outcome = source.fill(spare, max_rows))];
        // Reading is the longer job. But one thread alone should use its tape while that is in cache.
        if threads > 1 {
            jobs.reverse();
        }
        let results = map_parallel(jobs, threads, |job| match job {
            Job::Work(work) => work(current).map(Some),
            Job::Read(mut read) => {
                read();
                Ok(None)
            }
        });
        mem::swap(current, spare);
        Ok(Vec::from_iter(results?.into_iter().flatten()).swap_remove(0))
    }
}
