//! A loader's settings.

use std::path::PathBuf;
use std::sync::Arc;

use colfmt_scan::selection::Selection;

use super::epochs::Epochs;
use super::order::Options;
use super::staging::Staging;
use super::survey::Survey;
use super::{Loader, Shuffle};
use crate::{Dataset, Error, Filter, Result, Scan};

/// With a window's other rows, a batch's are numbered in 32 bits.
const MAX_BATCH_SIZE: usize = 1 << 30;

/// The settings of a [`Loader`].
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
    shuffle: Shuffle,
    drop_last: bool,
    scratch: Option<PathBuf>,
    rank: usize,
    threads: Option<usize>,
}

impl Dataset {
    /// Shuffled batches for training, once [built](LoaderBuilder::build).
    pub fn loader(&self) -> LoaderBuilder {
        let options = Options { seed: 0, batch_size: 64, world_size: 1, memory_limit: 512 << 20 };
        LoaderBuilder {
            scan: self.scan(),
            options,
            shuffle: Shuffle::Full,
            drop_last: true,
            scratch: None,
            rank: 0,
            threads: None,
        }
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

    /// Only the rows with these numbers, in whichever order they are given. A repeat is an error.
    pub fn rows(self, rows: &[u64]) -> Self {
        let mut sorted = rows.to_vec();
        sorted.sort_unstable();
        let repeat = sorted.array_windows().find(|[a, b]| a == b);
        let selection = match (repeat, sorted.last().map(|&last| self.scan.check_row(last))) {
            (Some([row, _]), _) => Err(Error::invalid(format_args!("row {row} is named twice"))),
            (_, Some(Err(error))) => Err(error),
            _ => Ok(Selection::from_rows(
                self.scan.dataset().0.rows,
                sorted.iter().map(|&row| row as usize),
            )),
        };
        Self { scan: self.scan.select(selection), ..self }
    }

    /// The order of the rows; by default [`Shuffle::Full`].
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether to drop the rows that do not fill a last batch for every rank, as is the default.
    /// Otherwise they are dealt out in shorter batches.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// The local folder in which a full shuffle stages rows; by default `TMPDIR`, or `/var/tmp`.
    pub fn scratch(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch: Some(folder.into()), ..self }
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

    /// The bytes that an epoch may hold in memory; by default 512 MiB. With
    /// [`Shuffle::Windows`], more mixes better, and all ranks need the same.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.options.memory_limit = bytes;
        self
    }

    /// How many threads decode at once; by default, one for each core.
    pub fn threads(self, count: usize) -> Self {
        Self { scan: self.scan.threads(count), threads: Some(count), ..self }
    }

    /// Checks the settings and counts the rows. It reads metadata, and what the filter needs.
    /// If the rows will have to be staged, it fails unless the disk has room for them.
    pub fn build(&self) -> Result<Loader> {
        let epochs = self.epochs(false)?;
        Ok(Loader { place: epochs.start(), epochs, worker: (0, 1), pass: None })
    }

    /// For a guest, the process that started this one has a loader of the same rows.
    #[doc(hidden)]
    pub fn epochs(&self, is_guest: bool) -> Result<Epochs> {
        let Self { options, shuffle, drop_last, rank, threads, .. } = *self;
        let Options { batch_size, world_size, memory_limit, .. } = options;
        if !(1..=MAX_BATCH_SIZE).contains(&batch_size) {
            let cause =
                format_args!("the batch size is from 1 to {MAX_BATCH_SIZE}, not {batch_size}");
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
        let survey = Arc::new(survey);
        let stages = shuffle == Shuffle::Full && !survey.is_cheap_to_take(memory_limit);
        let scratch = self.scratch.as_deref();
        let staging = stages
            .then(|| Staging::new(survey.clone(), fingerprint, scratch, memory_limit, is_guest));
        let staging = staging.transpose()?;
        Ok(Epochs { survey, fingerprint, options, shuffle, drop_last, rank, threads, staging })
    }
}
