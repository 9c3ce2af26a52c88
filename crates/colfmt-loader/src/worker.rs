//! What one process reads of an epoch, load by load.

use std::ops::Range;
use std::sync::Arc;

use colfmt_common::Result;
use colfmt_common::error::is_overflow;
use colfmt_common::random::Random;

use super::load::LoadedRows;
use super::permutation::Permutation;
use super::read::RowReader;
use super::row_groups::RowGroups;
use super::schedule::Schedule;
use super::staging::StagedRows;
use super::windows::{Windows, WorkerId, leftover_rows};
use super::{LoaderOptions, Shuffle};

/// What it takes to find a row and to put it in its place, while its load is read.
const PLACE_BYTES: u64 = 32;

/// Takes the next load, and says whether more are wanted.
pub(crate) type Deliver<'a> = &'a dyn Fn(Arc<dyn LoadedRows>) -> bool;

pub(crate) struct WorkerPlan {
    pub row_groups: Arc<RowGroups>,
    pub staged: Option<Arc<StagedRows>>,
    pub options: LoaderOptions,
    pub schedule: Schedule,
    pub epoch: u64,
    pub worker_id: WorkerId,
}

impl WorkerPlan {
    /// Its step number `turn`. Worker 0 is asked first, so it makes the schedule's first step.
    fn step(&self, turn: usize) -> usize {
        self.schedule.first_step + self.worker_id.worker + turn * self.worker_id.workers
    }

    /// How many of its steps come before `end`.
    fn steps_before(&self, end: usize) -> usize {
        end.saturating_sub(self.step(0)).div_ceil(self.worker_id.workers)
    }

    pub fn batches(&self) -> usize {
        self.steps_before(self.schedule.end_for(self.worker_id.rank))
    }

    fn positions(&self, turn: usize) -> Range<usize> {
        self.schedule.batch(self.step(turn), self.worker_id.rank)
    }

    pub fn read(&self, reader: &mut RowReader, deliver: Deliver) -> Result<()> {
        match self.options.shuffle {
            Shuffle::Windows => self.read_windows(reader, deliver),
            Shuffle::None => self.read_by_position(0, &|position| position, reader, deliver),
            Shuffle::Full => {
                let random = Random::new(self.options.seed).branch(self.epoch);
                let order = Permutation::new(self.row_groups.rows, random);
                self.read_by_position(0, &|position| order.row_at(position), reader, deliver)
            }
        }
    }

    fn read_windows(&self, reader: &mut RowReader, deliver: Deliver) -> Result<()> {
        let groups = &self.row_groups.groups;
        let batch_size = self.options.batch_size;
        // It takes over the share of whichever worker's turn it was.
        let worker_id =
            WorkerId { worker: self.step(0) % self.worker_id.workers, ..self.worker_id };
        let mut skip = self.step(0) / self.worker_id.workers;
        for window in Windows::new(groups, &self.options, self.epoch, worker_id) {
            let end = window.rows / batch_size;
            let mut next = skip.min(end);
            skip -= next;
            while next < end {
                let load = reader.load(&window, next..end)?;
                next += load.count() / batch_size;
                if !deliver(Arc::new(load)) {
                    return Ok(());
                }
            }
        }
        let whole = self.steps_before(self.schedule.end_of_whole_steps());
        if whole == self.batches() {
            return Ok(());
        }
        let rest = leftover_rows(groups, &self.options, self.epoch, self.worker_id.workers);
        let first = self.row_groups.rows - rest.len();
        self.read_by_position(whole, &|position| rest[position - first], reader, deliver)
    }

    /// Reads its batches from number `turn` on. `row_at` counts among the wanted rows.
    fn read_by_position(
        &self,
        mut turn: usize,
        row_at: &dyn Fn(usize) -> usize,
        reader: &mut RowReader,
        deliver: Deliver,
    ) -> Result<()> {
        let mut max_batches = self.batches_in_a_load();
        while turn < self.batches() {
            let is_whole = |turn: &usize| self.positions(*turn).len() == self.options.batch_size;
            let count =
                (turn..self.batches()).take(max_batches).take_while(is_whole).count().max(1);
            let positions = (turn..turn + count).flat_map(|turn| self.positions(turn));
            let rows: Vec<usize> = positions.map(row_at).collect();
            let load: Result<Arc<dyn LoadedRows>> = match &self.staged {
                Some(file) => reader.load_staged(file, rows).map(|load| Arc::new(load) as _),
                None => reader.load_rows(rows).map(|load| Arc::new(load) as _),
            };
            let load = match load {
                Err(error) if is_overflow(&error) && count > 1 => {
                    max_batches = count / 2;
                    continue;
                }
                load => load?,
            };
            turn += count;
            if !deliver(load) {
                break;
            }
        }
        Ok(())
    }

    fn batches_in_a_load(&self) -> usize {
        let LoaderOptions { batch_size, memory_limit, shuffle, .. } = self.options;
        // A staged load is no cheaper for being larger, so two fit side by side.
        let (row_bytes, share) = match &self.staged {
            Some(file) => (file.row_bytes as u64, 5),
            None => (self.row_groups.weight() / self.row_groups.rows.max(1) as u64, 3),
        };
        // A load's rows are numbered in 32 bits.
        let rows = (memory_limit as u64 / share / (row_bytes + PLACE_BYTES)).min(1 << 30);
        let max_batches = (rows as usize / batch_size).max(1);
        // Two loads are in memory at once, unless one is enough.
        if self.batches() <= 2 * max_batches && shuffle == Shuffle::Full {
            2 * max_batches
        } else {
            max_batches
        }
    }
}
