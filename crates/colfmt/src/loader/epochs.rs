//! A loader without a memory of its own: any pass, from any place. Python's loader is built on it,
//! because there the place is shared between processes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow_schema::SchemaRef;
use colfmt_scan::context::ScanContext;
use serde::{Deserialize, Serialize};

use super::Shuffle;
use super::course::Course;
use super::feed::Feed;
use super::order::{Options, Seat};
use super::schedule::{Rest, Schedule};
use super::staging::Staging;
use super::state::{self, State, hex, refusal};
use super::survey::{Fingerprint, Survey};
use crate::scan::{Metrics, ScanReader};
use crate::{Error, Result};

/// Where a pass starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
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

impl Place {
    /// The start of `epoch`.
    pub fn start_of(shuffle: Shuffle, epoch: u64) -> Self {
        Self { shuffle, epoch, step: 0, position: 0, workers: 1 }
    }
}

/// The epochs of one rank.
pub struct Epochs {
    pub(super) survey: Arc<Survey>,
    pub(super) fingerprint: Fingerprint,
    pub(super) options: Options,
    pub(super) shuffle: Shuffle,
    pub(super) drop_last: bool,
    pub(super) rank: usize,
    pub(super) threads: Option<usize>,
    pub(super) staging: Option<Staging>,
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
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        self.survey.schema.clone()
    }

    /// How many rows are wanted.
    pub fn rows(&self) -> usize {
        self.survey.rows
    }

    /// Where the first pass starts.
    pub fn start(&self) -> Place {
        Place::start_of(self.shuffle, 0)
    }

    /// The number after the rank's last step, in a pass from `place`.
    pub fn end(&self, place: Place) -> usize {
        self.schedule(place).end_for(self.rank)
    }

    /// How many rows no rank gets in a pass from `place`.
    pub fn dropped_rows(&self, place: Place) -> usize {
        self.schedule(place).dropped_rows()
    }

    fn schedule(&self, place: Place) -> Schedule {
        let rest = match place.shuffle {
            _ if self.drop_last => Rest::Dropped,
            Shuffle::Windows => Rest::Dealt,
            Shuffle::Full | Shuffle::None => Rest::DealtToAll,
        };
        let Options { batch_size, world_size, .. } = self.options;
        let (first_step, first_position) = (place.step, place.position);
        Schedule {
            rows: self.survey.rows,
            batch_size,
            world_size,
            rest,
            first_step,
            first_position,
        }
    }

    /// The place of `step` in a pass from `start` that so many `workers` make.
    pub fn advance(&self, start: Place, step: usize, workers: usize) -> Result<Place> {
        // A step before a resumed start can only be meant as in a whole epoch.
        let start =
            if step < start.step { Place::start_of(start.shuffle, start.epoch) } else { start };
        let schedule = self.schedule(start);
        if step > schedule.end() {
            return Err(Error::invalid(past_the_end(step, schedule.end())));
        }
        Ok(Place { step, position: schedule.position(step), workers, ..start })
    }

    /// The folder in which a pass from `place` needs the rows staged, if it does.
    pub fn scratch(&self, place: Place) -> Option<&Path> {
        self.staging_for(place).map(Staging::scratch)
    }

    /// Gives up the staged rows now, for a caller that may never drop this.
    pub fn release(&self) {
        self.staging.iter().for_each(Staging::release);
    }

    fn staging_for(&self, place: Place) -> Option<&Staging> {
        self.staging.as_ref().filter(|_| place.shuffle == Shuffle::Full)
    }

    /// Starts the share of `worker` among `workers` of a pass from `place`. If this stages the
    /// rows, it tells `progress` how many are done.
    pub fn pass(
        &self,
        place: Place,
        (worker, workers): (usize, usize),
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<(Pass, ScanReader)> {
        let schedule = self.schedule(place);
        let is_within = (1..schedule.end()).contains(&place.step);
        if place.shuffle == Shuffle::Windows && is_within && place.workers != workers {
            let saved = place.workers;
            return Err(refusal(format_args!(
                "the state was saved with num_workers {saved}, not {workers}"
            )));
        }
        let staged = self.staging_for(place).map(|staging| staging.rows(self.threads, progress));
        let course = Course {
            survey: self.survey.clone(),
            staged: staged.transpose()?,
            options: self.options,
            shuffle: place.shuffle,
            schedule,
            epoch: place.epoch,
            seat: Seat { rank: self.rank, worker, workers },
        };
        let pass = Pass {
            batches: course.batches(),
            consumed: Arc::default(),
            context: ScanContext::new(self.threads),
        };
        let feed = Feed::start(course, pass.context.clone(), pass.consumed.clone())?;
        let batches = ScanReader::shuffled(self.schema(), Box::new(feed), pass.context.clone());
        Ok((pass, batches))
    }

    /// `place` as JSON, with what it depends on.
    pub fn state(&self, place: Place) -> Result<String> {
        serde_json::to_string(&self.state_at(place)?).map_err(Error::invalid)
    }

    fn state_at(&self, place: Place) -> Result<State> {
        let Options { seed, batch_size, world_size, memory_limit } = self.options;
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
            stamps: hex(self.survey.stamps()?),
            rows: hex(self.fingerprint.rows),
            columns: hex(self.fingerprint.columns),
        })
    }

    /// The place that a [`Self::state`] stands for here, where a step may have other sizes.
    pub fn parse_state(&self, json: &str, allow_copies: bool) -> Result<Place> {
        let saved = State::parse(json)?;
        saved.check(&self.state_at(self.start())?, allow_copies)?;
        let start = Place::start_of(saved.shuffle, saved.epoch);
        let schedule = self.schedule(start);
        let position = saved.position().filter(|&position| position <= self.survey.rows);
        let position = position.ok_or_else(|| refusal(past_the_end(saved.step, schedule.end())))?;
        let is_alike = saved.batch_size.checked_mul(saved.world_size) == Some(schedule.step_rows());
        let step = if is_alike { saved.step } else { position / schedule.step_rows() };
        Ok(Place { step, position, workers: saved.num_workers, ..start })
    }
}

fn past_the_end(step: usize, steps: usize) -> String {
    format!("step {step} is past the epoch's {steps} steps")
}
