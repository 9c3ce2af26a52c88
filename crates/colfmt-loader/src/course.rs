//! What one process reads of an epoch, load by load.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::error::is_overflow;
use colfmt_common::random::Random;

use super::Shuffle;
use super::load::Load;
use super::order::{Options, Seat, Windows, rest_of_ring};
use super::permutation::Permutation;
use super::read::Reader;
use super::schedule::Schedule;
use super::staging::StagedRows;
use super::survey::Survey;
use colfmt_common::Result;

/// What it takes to find a row and to put it in its place, while its load is read.
const PLACE_BYTES: u64 = 32;

/// The rows of some consecutive batches of one size, or of one shorter batch.
pub(crate) trait Rows: Send + Sync {
    fn count(&self) -> usize;
    /// About how many bytes they have.
    fn bytes(&self) -> usize;
    /// Copies out these of them, counted as they come.
    fn gather(&self, rows: Range<usize>, schema: &SchemaRef) -> Result<RecordBatch>;
}

impl Rows for Load {
    fn count(&self) -> usize {
        self.rows()
    }

    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn gather(&self, rows: Range<usize>, schema: &SchemaRef) -> Result<RecordBatch> {
        self.gather(rows, schema)
    }
}

/// Takes the next load, and says whether more are wanted.
pub(crate) type Deliver<'a> = &'a dyn Fn(Arc<dyn Rows>) -> bool;

pub(crate) struct Course {
    pub survey: Arc<Survey>,
    pub staged: Option<Arc<StagedRows>>,
    pub options: Options,
    pub shuffle: Shuffle,
    pub schedule: Schedule,
    pub epoch: u64,
    pub seat: Seat,
}

impl Course {
    /// Its step number `turn`. Worker 0 is asked first, so it makes the schedule's first step.
    fn step(&self, turn: usize) -> usize {
        self.schedule.first_step + self.seat.worker + turn * self.seat.workers
    }

    /// How many of its steps come before `end`.
    fn turns_before(&self, end: usize) -> usize {
        end.saturating_sub(self.step(0)).div_ceil(self.seat.workers)
    }

    pub fn batches(&self) -> usize {
        self.turns_before(self.schedule.end_for(self.seat.rank))
    }

    fn positions(&self, turn: usize) -> Range<usize> {
        self.schedule.batch(self.step(turn), self.seat.rank)
    }

    pub fn read(&self, reader: &mut Reader, deliver: Deliver) -> Result<()> {
        match self.shuffle {
            Shuffle::Windows => self.read_windows(reader, deliver),
            Shuffle::None => self.read_by_position(0, &|position| position, reader, deliver),
            Shuffle::Full => {
                let random = Random::new(self.options.seed).branch(self.epoch);
                let order = Permutation::new(self.survey.rows, random);
                self.read_by_position(0, &|position| order.row_at(position), reader, deliver)
            }
        }
    }

    fn read_windows(&self, reader: &mut Reader, deliver: Deliver) -> Result<()> {
        let (groups, batch_size) = (&self.survey.groups, self.options.batch_size);
        // It takes over the share of whichever worker's turn it was.
        let seat = Seat { worker: self.step(0) % self.seat.workers, ..self.seat };
        let mut skip = self.step(0) / self.seat.workers;
        for window in Windows::new(groups, &self.options, self.epoch, seat) {
            let end = window.rows / batch_size;
            let mut next = skip.min(end);
            skip -= next;
            while next < end {
                let load = reader.load(&window, next..end)?;
                next += load.rows() / batch_size;
                if !deliver(Arc::new(load)) {
                    return Ok(());
                }
            }
        }
        let whole = self.turns_before(self.schedule.end_of_whole_steps());
        if whole == self.batches() {
            return Ok(());
        }
        let rest = rest_of_ring(groups, &self.options, self.epoch, self.seat.workers);
        let first = self.survey.rows - rest.len();
        self.read_by_position(whole, &|position| rest[position - first], reader, deliver)
    }

    /// Reads its batches from number `turn` on. `row_at` counts among the wanted rows.
    fn read_by_position(
        &self,
        mut turn: usize,
        row_at: &dyn Fn(usize) -> usize,
        reader: &mut Reader,
        deliver: Deliver,
    ) -> Result<()> {
        let mut most = self.batches_in_a_load();
        while turn < self.batches() {
            let is_whole = |turn: &usize| self.positions(*turn).len() == self.options.batch_size;
            let count = (turn..self.batches()).take(most).take_while(is_whole).count().max(1);
            let positions = (turn..turn + count).flat_map(|turn| self.positions(turn));
            let rows: Vec<usize> = positions.map(row_at).collect();
            let load: Result<Arc<dyn Rows>> = match &self.staged {
                Some(file) => reader.load_staged(file, rows).map(|load| Arc::new(load) as _),
                None => reader.load_rows(rows).map(|load| Arc::new(load) as _),
            };
            let load = match load {
                Err(error) if is_overflow(&error) && count > 1 => {
                    most = count / 2;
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
        let Options { batch_size, memory_limit, .. } = self.options;
        // A staged load is no cheaper for being larger, so two fit side by side.
        let (row_bytes, share) = match &self.staged {
            Some(file) => (file.row_bytes as u64, 5),
            None => (self.survey.weight() / self.survey.rows.max(1) as u64, 3),
        };
        // A load's rows are numbered in 32 bits.
        let rows = (memory_limit as u64 / share / (row_bytes + PLACE_BYTES)).min(1 << 30);
        let most = (rows as usize / batch_size).max(1);
        // Two loads are in memory at once, unless one is enough.
        if self.batches() <= 2 * most && self.shuffle == Shuffle::Full { 2 * most } else { most }
    }
}
