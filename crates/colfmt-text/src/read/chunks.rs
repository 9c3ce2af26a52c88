//! Works on one chunk of records, on all threads, while the next is taken apart.
//!
//! Only a reader that has seen all text before a record can know where it starts, so one thread at
//! a time does that. No thread outlives a call, so an import may be dropped or forked between any two.

use std::mem;

use colfmt_common::Result;
use colfmt_common::threads::{default_threads, map_parallel};

/// The text for which another thread is worth starting.
const MIN_BYTES_PER_THREAD: usize = 128 << 10;

/// Whole records, taken apart. A chunk needs no other to be converted.
pub trait Chunk: Default + Send + Sync {
    fn rows(&self) -> usize;

    /// The size of its text.
    fn bytes(&self) -> usize;
}

/// The records of a file, in order.
pub trait ChunkSource: Send {
    type Chunk: Chunk;

    /// Replaces the records of `chunk` by the next, of which there are none at the end.
    fn fill(&mut self, chunk: &mut Self::Chunk, max_rows: usize) -> Result<()>;
}

pub struct Chunks<S: ChunkSource> {
    pub source: S,
    current: S::Chunk,
    /// The two take turns, so that their memory is allocated once.
    spare: S::Chunk,
    /// It is reported once the records before it have been used.
    outcome: Result<()>,
}

enum Job<T, R> {
    Work(T),
    Read(R),
}

impl<S: ChunkSource> Chunks<S> {
    pub fn new(mut source: S, max_rows: usize) -> Self {
        let mut current = S::Chunk::default();
        let outcome = source.fill(&mut current, max_rows);
        Self { source, current, spare: S::Chunk::default(), outcome }
    }

    /// How many rows the current chunk has; none at the end.
    pub fn rows(&self) -> Result<usize> {
        self.outcome.clone().map(|()| self.current.rows())
    }

    /// Does `work` on the current chunk for each of `jobs`, and moves on to one of up to `max_rows`.
    pub fn map<T: Send, U: Send>(
        &mut self,
        jobs: impl IntoIterator<Item = T>,
        max_rows: usize,
        work: impl Fn(&S::Chunk, T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let Self { source, current, spare, outcome } = self;
        let threads = default_threads().min(current.bytes() / MIN_BYTES_PER_THREAD);
        let mut jobs: Vec<_> = jobs.into_iter().map(Job::Work).collect();
        // It is the longest job. But one thread alone should use its chunk while that is in cache.
        let position = if threads > 1 { 0 } else { jobs.len() };
        jobs.insert(position, Job::Read(|| *outcome = source.fill(spare, max_rows)));
        let results = map_parallel(jobs, threads, |job| match job {
            Job::Work(job) => work(current, job).map(Some),
            Job::Read(mut read) => {
                read();
                Ok(None)
            }
        });
        mem::swap(current, spare);
        Ok(results?.into_iter().flatten().collect())
    }
}
