//! Shuffled batches for training.
//!
//! ```
//! let settings = colfmt::Dataset::open("samples/shards")?.loader().batch_size(3).seed(7);
//! let mut loader = settings.build()?;
//! loader.set_epoch(1);
//! let mut batches = loader.batches()?;
//! batches.next().transpose()?;
//!
//! let mut resumed = settings.build()?;
//! resumed.load_state(&loader.state()?)?;
//! assert_eq!(resumed.batches()?.next().transpose()?, batches.next().transpose()?);
//! # Ok::<(), colfmt::Error>(())
//! ```

use std::path::PathBuf;

use colfmt_loader::LoaderOptions;
pub use colfmt_loader::{EpochPosition, Epochs, Loader, Pass, Shuffle};
use colfmt_scan::selection::Selection;
use tracing::info_span;

use crate::filter::SelectItem;
use crate::{Dataset, Error, Filter, Result, Scan};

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
    options: LoaderOptions,
}

impl Dataset {
    /// Shuffled batches for training, once [built](LoaderBuilder::build).
    pub fn loader(&self) -> LoaderBuilder {
        LoaderBuilder { scan: self.scan(), options: LoaderOptions::default() }
    }

    /// Divides the row numbers at random into sets of these `fractions`, which add up to 1. Each
    /// set ascends. They depend only on the fractions, the seed and the number of rows.
    ///
    /// ```
    /// let dataset = colfmt::Dataset::open("samples/shards")?;
    /// let sets = dataset.random_split(&[0.8, 0.2], 7)?;
    /// let training = dataset.loader().batch_size(4).rows(&sets[0]).build()?;
    /// assert_eq!((training.len(), dataset.take(&sets[1])?.num_rows()), (2, 2));
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn random_split(&self, fractions: &[f64], seed: u64) -> Result<Vec<Vec<u64>>> {
        colfmt_loader::random_split(self.num_rows()? as usize, fractions, seed)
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

    /// Columns that are computed, as for [`Scan::select`].
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<SelectItem>>) -> Self {
        Self { scan: self.scan.select(columns), ..self }
    }

    /// Only the rows that match this, and any earlier filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self { scan: self.scan.filter(filter), ..self }
    }

    /// Only the rows with these numbers, in whichever order they are given. A repeat is an error.
    pub fn rows(self, rows: &[u64]) -> Self {
        let mut sorted = rows.to_vec();
        sorted.sort_unstable();
        let scan = self.scan.select_rows(|snapshot| {
            if let Some([row, _]) = sorted.array_windows().find(|[a, b]| a == b) {
                return Err(Error::invalid(format_args!("row {row} is named twice")));
            }
            sorted.last().map(|&last| snapshot.check_row(last)).transpose()?;
            Ok(Selection::from_rows(snapshot.rows, sorted.iter().map(|&row| row as usize)))
        });
        Self { scan, ..self }
    }

    /// The order of the rows; by default [`Shuffle::Full`].
    pub fn shuffle(mut self, shuffle: Shuffle) -> Self {
        self.options.shuffle = shuffle;
        self
    }

    /// Whether to drop the rows that do not fill a last batch for every rank, as is the default.
    /// Otherwise they are dealt out in shorter batches.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.options.drop_last = drop_last;
        self
    }

    /// The local folder in which a full shuffle stages rows; by default `TMPDIR`, or `/var/tmp`.
    pub fn scratch(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.scratch = Some(folder.into());
        self
    }

    /// What the order is drawn from; by default 0. All ranks need the same.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Makes it number `rank`, from 0, of `world_size` loaders that divide each epoch.
    pub fn rank(mut self, rank: usize, world_size: usize) -> Self {
        self.options.rank = rank;
        self.options.world_size = world_size;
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
        Self { scan: self.scan.threads(count), ..self }
    }

    /// Checks the settings and counts the rows. It reads metadata, and what the filter needs.
    /// If the rows will have to be staged, it fails unless the disk has room for them.
    pub fn build(&self) -> Result<Loader> {
        self.epochs(false).map(Loader::new)
    }

    /// [`Self::build`] for a caller that keeps the position itself, as one must that shares it
    /// between processes. A worker `is_guest` if the process that started it has a loader of the
    /// same rows, whose staged copy it then reads.
    pub fn epochs(&self, is_guest: bool) -> Result<Epochs> {
        let dataset = self.scan.dataset();
        let keyring = dataset.options().current_keyring();
        let scratch_key = (!keyring.is_empty()).then(|| keyring.throwaway_key()).transpose()?;
        let options = LoaderOptions { scratch_key: scratch_key.cloned(), ..self.options.clone() };
        dataset.run(info_span!("loader", dataset = dataset.0.files.name()), || {
            Epochs::new(dataset.snapshot()?, self.scan.options()?, &options, is_guest)
        })
    }
}
