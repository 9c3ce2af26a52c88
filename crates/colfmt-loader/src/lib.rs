//! Shuffled batches for training.
//!
//! ```text
//! the order, which never changes      how it is served, which may
//! row_groups   the wanted rows        worker   what one process reads
//! permutation  a full shuffle         staging  a copy on a local disk
//! schedule     its batches            read     rows into memory
//! weight       the rows' size         budget   within the limit
//! windows      a windowed shuffle     load     rows out of memory, shuffled
//! state        a position as JSON     feed     the threads
//! ```

mod budget;
mod epochs;
mod feed;
mod load;
mod options;
mod permutation;
#[cfg(test)]
mod pinned;
mod random_split;
mod read;
mod row_groups;
mod schedule;
mod staging;
mod state;
mod weight;
mod windows;
mod worker;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::SchemaRef;
use colfmt_common::{Error, Result};
use colfmt_scan::Metrics;
use colfmt_scan::reader::ScanReader;
pub use epochs::{EpochPosition, Epochs, Pass};
pub use options::LoaderOptions;
pub use random_split::random_split;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// The order of a [`Loader`]'s rows.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = unknown_shuffle)]
#[non_exhaustive]
pub enum Shuffle {
    /// A uniformly random order, which depends only on the seed, the epoch and the number of rows.
    /// Rows that neither fit in memory nor are cheap to take are first staged on a local disk.
    #[default]
    Full,
    /// Random within windows that fit in memory, each drawn from a few places of the files.
    Windows,
    /// The order of the files.
    None,
}

fn unknown_shuffle(name: &str) -> Error {
    Error::invalid(format_args!("shuffle is full, windows or none, not {name:?}"))
}

/// A dataset's rows in a seeded random order, in batches of one size, within a memory limit.
///
/// In an epoch no row comes twice across all ranks, and every rank gets as many batches. Each pass
/// that is read to its end moves on to the next epoch.
pub struct Loader {
    epochs: Epochs,
    /// Which of how many workers it is.
    worker: (usize, usize),
    /// Where `pass` has started, or else where the next will.
    place: EpochPosition,
    pass: Option<Pass>,
}

impl Loader {
    /// A loader that is at the start of the first of these `epochs`.
    pub fn new(epochs: Epochs) -> Self {
        Self { place: epochs.start(), epochs, worker: (0, 1), pass: None }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.epochs.schema()
    }

    /// How many batches it gives in a whole epoch.
    pub fn len(&self) -> usize {
        let (worker, workers) = self.worker;
        self.epochs.end(self.start_of(0)).saturating_sub(worker).div_ceil(workers)
    }

    /// Whether there are too few rows for it to get a batch.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many rows no rank gets in an epoch, because they do not fill a batch for each.
    pub fn dropped_rows(&self) -> u64 {
        self.epochs.dropped_rows(self.start_of(0)) as u64
    }

    /// The epoch that [`Self::batches`] gives next; at first 0.
    pub fn epoch(&self) -> u64 {
        self.next_place().epoch
    }

    /// The step that [`Self::batches`] starts from next: 0, unless a state was just loaded.
    pub fn step(&self) -> usize {
        self.next_place().step
    }

    /// Moves to the start of an epoch, each of which has another order. A position that was just
    /// loaded within that very epoch is kept.
    pub fn set_epoch(&mut self, epoch: u64) {
        if self.pass.take().is_some() || epoch != self.place.epoch {
            self.place = self.start_of(epoch);
        }
    }

    /// Makes it number `worker`, from 0, of `num_workers` loaders that take turns at one rank's
    /// steps. Each reads its own rows, within a memory limit of its own.
    pub fn set_worker(&mut self, worker: usize, num_workers: usize) -> Result<()> {
        if worker >= num_workers {
            let cause = format_args!("worker {worker} is not below the {num_workers} workers");
            return Err(Error::invalid(cause));
        }
        self.worker = (worker, num_workers);
        Ok(())
    }

    /// Starts a pass: from a position that was just loaded, or else from the start of
    /// [`Self::epoch`]. Threads read ahead until the batches are dropped.
    pub fn batches(&mut self) -> Result<ScanReader> {
        self.batches_with_progress(|_, _| {})
    }

    /// [`Self::batches`]. If the rows have to be staged first, it tells `progress` now and then how
    /// many are done, and of how many.
    pub fn batches_with_progress(
        &mut self,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<ScanReader> {
        let place = self.next_place();
        let rows = self.epochs.rows() as u64;
        let mut report = |done| {
            progress(done as u64, rows);
            Ok(())
        };
        let (pass, batches) = self.epochs.pass(place, self.worker, &mut report)?;
        self.place = place;
        self.pass = Some(pass);
        Ok(batches)
    }

    /// What the latest [`Self::batches`] have read of the dataset's files so far.
    pub fn metrics(&self) -> Metrics {
        self.pass.as_ref().map(Pass::metrics).unwrap_or_default()
    }

    /// The position after the last batch that was handed out, as a short JSON object. It does not
    /// name the rank, so one rank's state serves all.
    pub fn state(&self) -> Result<String> {
        let Some(pass) = &self.pass else { return self.epochs.state(self.place) };
        let workers = self.worker.1;
        let step = self.place.step + pass.consumed.load(Relaxed) * workers;
        let place =
            self.epochs.advance(self.place, step.min(self.epochs.end(self.place)), workers)?;
        self.epochs.state(place)
    }

    /// Makes the next [`Self::batches`] go on from a [`Self::state`]. It is an error if the seed,
    /// the files' metadata or the wanted rows differ. A state of [`Shuffle::Windows`] also needs
    /// the same settings and times of change, and turns a full shuffle into that order.
    pub fn load_state(&mut self, state: &str) -> Result<()> {
        self.resume(state, false)
    }

    /// [`Self::load_state`] for windows, on copies of the files. Only their metadata is compared,
    /// so it is up to the caller that their values are the same.
    pub fn load_state_allowing_copies(&mut self, state: &str) -> Result<()> {
        self.resume(state, true)
    }

    fn resume(&mut self, state: &str, allow_copies: bool) -> Result<()> {
        self.place = self.epochs.parse_state(state, allow_copies)?;
        self.pass = None;
        Ok(())
    }

    fn start_of(&self, epoch: u64) -> EpochPosition {
        EpochPosition::start_of(self.place.shuffle, epoch)
    }

    fn next_place(&self) -> EpochPosition {
        let Some(pass) = &self.pass else { return self.place };
        let is_finished = pass.consumed.load(Relaxed) == pass.batches;
        self.start_of(self.place.epoch.wrapping_add(is_finished.into()))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dataset = &self.epochs.row_groups.plan.snapshot.name;
        let rows = self.epochs.options.batch_size;
        write!(f, "Loader({dataset:?}, {} batches of {rows}, epoch {})", self.len(), self.epoch())
    }
}
