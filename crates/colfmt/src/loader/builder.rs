//! A loader's settings.

use std::sync::Arc;

use super::order::{Options, Seat};
use super::survey::Survey;
use super::{Loader, Progress};
use crate::{Dataset, Error, Filter, Result, Scan};

/// With a window's other rows, a batch's are numbered in 32 bits.
const LARGEST_BATCH: usize = 1 << 30;

/// The settings of a [`Loader`]. All but the threads shape its order.
///
/// ```
/// use colfmt::{Dataset, col};
///
/// let settings = Dataset::open("samples/shards")?.loader().batch_size(2).filter(col("id").gt(2));
/// let loader = settings.rank(1, 3).build()?;
/// assert_eq!((loader.len(), loader.dropped_rows()), (1, 1));
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder {
    scan: Scan,
    options: Options,
    rank: usize,
    threads: Option<usize>,
}

impl Dataset {
    /// Shuffled batches for training, once [built](LoaderBuilder::build).
    pub fn loader(&self) -> LoaderBuilder {
        let options = Options { seed: 0, batch_size: 64, world_size: 1, memory_limit: 512 << 20 };
        LoaderBuilder { scan: self.scan(), options, rank: 0, threads: None }
    }
}

impl LoaderBuilder {
    /// The rows of every batch; by default 64.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.options.batch_size = rows;
        self
    }

    /// Only these columns, as for [`Scan::columns`].
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scan: self.scan.columns(names), ..self }
    }

    /// Only the rows that match this, and any earlier filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self { scan: self.scan.filter(filter), ..self }
    }

    /// What the order is drawn from; by default 0. All ranks need the same.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Makes it number `rank`, from 0, of `world_size` loaders that divide each epoch.
    pub fn rank(mut self, rank: usize, world_size: usize) -> Self {
        (self.rank, self.options.world_size) = (rank, world_size);
        self
    }

    /// The bytes that an epoch may hold in memory; by default 512 MiB. More mixes better. All ranks
    /// need the same.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.options.memory_limit = bytes;
        self
    }

    /// How many threads decode at once; by default, one for each core.
    pub fn threads(self, count: usize) -> Self {
        Self { scan: self.scan.threads(count), threads: Some(count), ..self }
    }

    /// Checks the settings and counts the rows. It reads metadata, and what the filter needs.
    pub fn build(&self) -> Result<Loader> {
        let Self { options, rank, threads, .. } = *self;
        let Options { batch_size, world_size, memory_limit, .. } = options;
        if !(1..=LARGEST_BATCH).contains(&batch_size) {
            let cause =
                format_args!("the batch size is from 1 to {LARGEST_BATCH}, not {batch_size}");
            return Err(Error::invalid(cause));
        }
        if rank >= world_size {
            let cause = format_args!("rank {rank} is not below the world size of {world_size}");
            return Err(Error::invalid(cause));
        }
        if memory_limit == 0 {
            return Err(Error::invalid("the memory limit must be above 0"));
        }
        let (survey, fingerprint) = Survey::new(&self.scan, self.options.batch_size, threads)?;
        Ok(Loader {
            survey: Arc::new(survey),
            fingerprint,
            options,
            threads,
            seat: Seat { rank, worker: 0, workers: 1 },
            epoch: 0,
            progress: Progress::at(0, 1),
        })
    }
}
