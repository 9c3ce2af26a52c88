//! A loader without a memory of its own: any pass, from any place. Python's loader is built on it,
//! because there the place is shared between processes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow_schema::SchemaRef;
use colfmt_common::operation::Operation;
use colfmt_common::{Error, Result};
use colfmt_scan::Metrics;
use colfmt_scan::context::ScanContext;
use colfmt_scan::plan::ScanOptions;
use colfmt_scan::reader::ScanReader;
use colfmt_scan::snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use super::feed::BatchQueue;
use super::row_groups::{Fingerprint, RowGroups};
use super::schedule::{Remainder, Schedule};
use super::staging::Staging;
use super::state::{self, State, hex, mismatch, refusal};
use super::windows::WorkerId;
use super::worker::WorkerPlan;
use super::{LoaderOptions, Shuffle};

/// With a window's other rows, a batch's are numbered in 32 bits.
const MAX_BATCH_SIZE: usize = 1 << 30;

/// Where a pass starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochPosition {
    /// The order of this and all later passes.
    pub shuffle: Shuffle,
    /// The epoch.
    pub epoch: u64,
    /// The steps of the rank that are done.
    pub step: usize,
    /// The rows that all ranks have had.
    pub position: usize,
    /// How many workers made the steps. Only windows depend on it.
    pub workers: usize,
}

impl EpochPosition {
    /// The start of `epoch`.
    pub fn start_of(shuffle: Shuffle, epoch: u64) -> Self {
        Self { shuffle, epoch, step: 0, position: 0, workers: 1 }
    }
}

/// The epochs of one rank.
pub struct Epochs {
    pub(super) row_groups: Arc<RowGroups>,
    pub(super) fingerprint: Fingerprint,
    pub(super) options: LoaderOptions,
    pub(super) threads: Option<usize>,
    pub(super) staging: Option<Staging>,
    /// Its passes run on the threads, and under the token, that it was built with.
    operation: Operation,
}

/// A pass that has been started.
pub struct Pass {
    /// How many batches it has.
    pub batches: usize,
    /// How many of them have been handed out.
    pub(super) consumed: Arc<AtomicUsize>,
    context: Arc<ScanContext>,
}

impl Pass {
    /// What it has read so far.
    pub fn metrics(&self) -> Metrics {
        self.context.metrics()
    }
}

impl Epochs {
    /// Checks the settings and counts the rows.
    pub fn new(
        snapshot: &Arc<Snapshot>,
        scan: &ScanOptions,
        options: &LoaderOptions,
        is_guest: bool,
    ) -> Result<Self> {
        let LoaderOptions { batch_size, shuffle, rank, world_size, memory_limit, .. } = *options;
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
        let (row_groups, fingerprint) = RowGroups::new(snapshot, scan, batch_size)?;
        let row_groups = Arc::new(row_groups);
        let stages = shuffle == Shuffle::Full && !row_groups.is_cheap_to_take(memory_limit);
        let staging =
            stages.then(|| Staging::new(row_groups.clone(), fingerprint, options, is_guest));
        Ok(Self {
            staging: staging.transpose()?,
            row_groups,
            fingerprint,
            options: options.clone(),
            threads: scan.threads,
            operation: Operation::start(),
        })
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.row_groups.schema.clone()
    }

    /// How many rows are wanted.
    pub fn rows(&self) -> usize {
        self.row_groups.rows
    }

    /// Where the first pass starts.
    pub fn start(&self) -> EpochPosition {
        EpochPosition::start_of(self.options.shuffle, 0)
    }

    /// The number after the rank's last step, in a pass from `place`.
    pub fn end(&self, place: EpochPosition) -> usize {
        self.schedule(place).end_for(self.options.rank)
    }

    /// How many rows no rank gets in a pass from `place`.
    pub fn dropped_rows(&self, place: EpochPosition) -> usize {
        self.schedule(place).dropped_rows()
    }

    fn schedule(&self, place: EpochPosition) -> Schedule {
        let rest = match place.shuffle {
            _ if self.options.drop_last => Remainder::Dropped,
            Shuffle::Windows => Remainder::Dealt,
            Shuffle::Full | Shuffle::None => Remainder::DealtToAll,
        };
        let LoaderOptions { batch_size, world_size, .. } = self.options;
        let EpochPosition { step: first_step, position: first_position, .. } = place;
        Schedule { rows: self.rows(), batch_size, world_size, rest, first_step, first_position }
    }

    /// The place of `step` in a pass from `start` that so many `workers` make.
    pub fn advance(
        &self,
        start: EpochPosition,
        step: usize,
        workers: usize,
    ) -> Result<EpochPosition> {
        // A step before a resumed start can only be meant as in a whole epoch.
        let start = if step < start.step {
            EpochPosition::start_of(start.shuffle, start.epoch)
        } else {
            start
        };
        let schedule = self.schedule(start);
        if step > schedule.end() {
            return Err(Error::invalid(past_the_end(step, schedule.end())));
        }
        Ok(EpochPosition { step, position: schedule.position(step), workers, ..start })
    }

    /// The folder in which a pass from `place` needs the rows staged, if it does.
    pub fn scratch(&self, place: EpochPosition) -> Option<&Path> {
        self.staging_for(place).map(Staging::scratch)
    }

    /// Gives up the staged rows now, for a caller that may never drop this.
    pub fn release(&self) {
        self.staging.iter().for_each(Staging::release);
    }

    fn staging_for(&self, place: EpochPosition) -> Option<&Staging> {
        self.staging.as_ref().filter(|_| place.shuffle == Shuffle::Full)
    }

    /// Starts the share of `worker` among `workers` of a pass from `place`. If this stages the
    /// rows, it tells `progress` how many are done.
    pub fn pass(
        &self,
        place: EpochPosition,
        worker: (usize, usize),
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<(Pass, ScanReader)> {
        let span = || tracing::info_span!("epoch", epoch = place.epoch, step = place.step);
        self.operation.run(|| {
            span().in_scope(|| Operation::start().run(|| self.start_pass(place, worker, progress)))
        })
    }

    fn start_pass(
        &self,
        place: EpochPosition,
        (worker, workers): (usize, usize),
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<(Pass, ScanReader)> {
        let schedule = self.schedule(place);
        let is_within = (1..schedule.end()).contains(&place.step);
        if place.shuffle == Shuffle::Windows && is_within && place.workers != workers {
            return Err(mismatch("num_workers", place.workers, workers));
        }
        let staged = self.staging_for(place).map(|staging| staging.rows(self.threads, progress));
        let worker_plan = WorkerPlan {
            row_groups: self.row_groups.clone(),
            staged: staged.transpose()?,
            options: LoaderOptions { shuffle: place.shuffle, ..self.options.clone() },
            schedule,
            epoch: place.epoch,
            worker_id: WorkerId { rank: self.options.rank, worker, workers },
        };
        let pass = Pass {
            batches: worker_plan.batches(),
            consumed: Arc::default(),
            context: ScanContext::new(self.threads),
        };
        let feed = BatchQueue::start(worker_plan, pass.context.clone(), pass.consumed.clone())?;
        let batches = ScanReader::new(self.schema(), feed, pass.context.clone());
        Ok((pass, batches))
    }

    /// `place` as JSON, with what it depends on.
    pub fn state(&self, place: EpochPosition) -> Result<String> {
        serde_json::to_string(&self.state_at(place)?).map_err(Error::invalid)
    }

    fn state_at(&self, place: EpochPosition) -> Result<State> {
        let LoaderOptions { seed, batch_size, world_size, memory_limit, .. } = self.options;
        let whole_steps = place.step.saturating_mul(self.schedule(place).step_rows());
        Ok(State {
            version: state::VERSION,
            shuffle: place.shuffle,
            epoch: place.epoch,
            step: place.step,
            offset: place.position.wrapping_sub(whole_steps) as i64,
            num_workers: place.workers,
            seed,
            batch_size,
            world_size,
            memory_limit,
            files: hex(self.fingerprint.files),
            stamps: hex(self.row_groups.stamps()?),
            rows: hex(self.fingerprint.rows),
            columns: hex(self.fingerprint.columns),
        })
    }

    /// The place that a [`Self::state`] stands for here, where a step may have other sizes.
    pub fn parse_state(&self, json: &str, allow_copies: bool) -> Result<EpochPosition> {
        let saved = State::parse(json)?;
        saved.check(&self.state_at(self.start())?, allow_copies)?;
        let start = EpochPosition::start_of(saved.shuffle, saved.epoch);
        let schedule = self.schedule(start);
        let position = saved.position().filter(|&position| position <= self.row_groups.rows);
        let position = position.ok_or_else(|| refusal(past_the_end(saved.step, schedule.end())))?;
        let is_alike = saved.batch_size.checked_mul(saved.world_size) == Some(schedule.step_rows());
        let step = if is_alike { saved.step } else { position / schedule.step_rows() };
        Ok(EpochPosition { step, position, workers: saved.num_workers, ..start })
    }
}

fn past_the_end(step: usize, steps: usize) -> String {
    format!("step {step} is past the epoch's {steps} steps")
}
