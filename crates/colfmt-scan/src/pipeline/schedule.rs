//! Who does what next, and what is ready to go out. Plain data behind the pipeline's one lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use colfmt_common::{Error, Result};

use super::open::{Decoded, Lane, OpenPart};
use super::queue::QueuedPart;
use super::sizes::{REMOTE_PARTS, RUN_AHEAD_BYTES};
use super::task::Finish;
use crate::batches::BATCH_BYTES;
use crate::fragment::{Part, SizedArray, fallback};

/// How far a lane of the first part may be ahead of the consumer.
const STEPS_AHEAD: usize = 3;
/// With this much waiting, only a lane that the consumer needs goes on.
const MAX_WAITING_BYTES: u64 = 2 * BATCH_BYTES;
/// Arrays are not cut for being a little over the size of a batch.
const MAX_BATCH_BYTES: u64 = BATCH_BYTES + BATCH_BYTES / 8;
/// In a smaller part, threads would mostly wait for each other.
const FILLING_BYTES: u64 = 4 << 20;
/// Less work than this is done sooner than a thread has started.
const THREAD_WORTHY_BYTES: u64 = 16 << 10;

/// Which steps a thread takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Consumer,
    Worker,
    Opener,
}

pub(super) enum Step {
    Open,
    Reopen { part: usize, queued: QueuedPart, limit: Option<usize> },
    Decode { part: usize, lane: Lane, rows: usize },
}

enum Slot {
    Opening,
    /// To be opened again, without its index.
    Retry(QueuedPart),
    Failed(Error),
    Running(Box<Running>),
}

struct Running {
    /// Its lanes are in `idle` or with a thread.
    part: OpenPart,
    idle: Vec<Lane>,
    /// By lane, the rows that have come back.
    decoded: Vec<usize>,
    /// By lane, the rows that have been handed out.
    assigned: Vec<usize>,
    arrays: Vec<VecDeque<SizedArray>>,
    /// The sum of their measured sizes.
    waiting_bytes: u64,
    emitted: usize,
    is_retry: bool,
    /// The earliest failure and its row. The rows before it still go out.
    failure: Option<(usize, Error)>,
}

/// The columns of one batch.
pub(super) struct ReadyBatch {
    columns: Vec<ArrayRef>,
    rows: usize,
    finish: Option<Finish>,
}

impl ReadyBatch {
    pub fn into_batch(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = match self.finish {
            Some(finish) => finish(self.columns, self.rows)?,
            None => self.columns,
        };
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }
}

impl Running {
    fn new(mut part: OpenPart, is_retry: bool) -> Self {
        let mut idle = std::mem::take(&mut part.lanes);
        idle.iter_mut().for_each(|lane| lane.is_retry = is_retry);
        let (decoded, assigned) = (vec![0; idle.len()], vec![0; idle.len()]);
        let arrays = (0..part.columns).map(|_| VecDeque::new()).collect();
        Self {
            part,
            idle,
            decoded,
            assigned,
            arrays,
            waiting_bytes: 0,
            emitted: 0,
            is_retry,
            failure: None,
        }
    }

    fn end(&self) -> usize {
        self.failure.as_ref().map_or(self.part.rows, |(row, _)| *row)
    }

    fn ready_rows(&self) -> usize {
        self.decoded.iter().copied().fold(self.end(), usize::min).saturating_sub(self.emitted)
    }

    /// Whether it will keep all threads busy once it is first, so that nothing is gained by
    /// decoding far into it, or past it.
    fn fills_threads(&self) -> bool {
        self.part.is_balanced && self.part.bytes() >= FILLING_BYTES
    }

    fn buffered_bytes(&self) -> u64 {
        let rows = self.assigned.iter().max().map_or(0, |most| most - self.emitted);
        self.part.row_bytes.saturating_mul(rows as u64).max(self.waiting_bytes)
    }

    /// The idle lane that is furthest behind, if it is not past the row `horizon`.
    fn take_lane(&mut self, horizon: usize) -> Option<(Lane, usize)> {
        let behind = |(_, lane): &(usize, &Lane)| (self.decoded[lane.index], lane.index);
        let (position, lane) = self.idle.iter().enumerate().min_by_key(behind)?;
        let start = self.decoded[lane.index];
        let has_room = start <= self.emitted || self.waiting_bytes < MAX_WAITING_BYTES;
        (has_room && start < horizon.min(self.end())).then(|| {
            let (lane, rows) = (self.idle.swap_remove(position), self.part.rows - start);
            let rows = rows.min(self.part.step_rows);
            self.assigned[lane.index] = start + rows;
            (lane, rows)
        })
    }

    fn emit(&mut self, max_rows: usize) -> ReadyBatch {
        let fronts = || self.arrays.iter().filter_map(VecDeque::front);
        let lengths = fronts().map(|front| front.array.len());
        let rows = lengths.fold(max_rows.min(self.part.batch_rows), usize::min);
        let bytes: u64 = fronts().map(|front| bytes_of_first(front, rows) as u64).sum();
        let rows = rows.div_ceil(bytes.div_ceil(MAX_BATCH_BYTES).max(1) as usize);
        let take_front = |queue: &mut VecDeque<SizedArray>| {
            let front = queue.pop_front()?;
            let (left, bytes) = (front.array.len() - rows, bytes_of_first(&front, rows));
            self.waiting_bytes -= bytes as u64;
            if left == 0 {
                return Some(front.array);
            }
            let array = front.array.slice(rows, left);
            queue.push_front(SizedArray { array, bytes: front.bytes - bytes });
            Some(front.array.slice(0, rows))
        };
        let columns = self.arrays.iter_mut().filter_map(take_front).collect();
        self.emitted += rows;
        ReadyBatch { columns, rows, finish: self.part.source.task.finish.clone() }
    }
}

fn bytes_of_first(read: &SizedArray, rows: usize) -> usize {
    (read.bytes as u128 * rows as u128 / read.array.len().max(1) as u128) as usize
}

pub(super) struct Schedule {
    pub waker: Option<Waker>,
    pub sleepers: usize,
    threads: usize,
    slots: VecDeque<Slot>,
    /// How many parts have left `slots`. A part's place is its position plus this.
    finished: usize,
    /// Threads that were told to open a part, and have not been given its slot yet.
    admitting: usize,
    /// The rows that the limit still allows out.
    remaining: Option<usize>,
    /// The last part that failed by its index. Its later pieces may have started at wrong rows.
    misindexed: Option<Arc<dyn Part>>,
    remote: bool,
    no_more_parts: bool,
    stopped: bool,
}

impl Schedule {
    pub fn new(threads: usize, limit: Option<usize>) -> Self {
        Self {
            waker: None,
            sleepers: 0,
            threads,
            slots: VecDeque::new(),
            finished: 0,
            admitting: 0,
            remaining: limit,
            misindexed: None,
            remote: false,
            no_more_parts: false,
            stopped: false,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    pub fn finished_parts(&self) -> usize {
        self.finished
    }

    pub fn stop(&mut self) {
        (self.stopped, self.no_more_parts) = (true, true);
        self.finished += self.slots.len();
        self.slots.clear();
    }

    /// Makes `error` the next thing that the consumer gets.
    pub fn fail(&mut self, error: Error) {
        self.stop();
        self.slots.push_back(Slot::Failed(error));
    }

    pub fn is_worth_threads(&self) -> bool {
        // A `take` of one row has one part, and then only has to find that out.
        let has_more_parts = self.finished + self.slots.len() + usize::from(self.remote) > 1;
        (self.finished > 0 && has_more_parts)
            || self.running().any(|run| run.part.bytes() >= THREAD_WORTHY_BYTES)
    }

    pub fn openers_wanted(&self) -> usize {
        if self.remote && !self.no_more_parts { self.max_parts() - 1 } else { 0 }
    }

    fn running(&self) -> impl Iterator<Item = &Running> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Running(running) => Some(&**running),
            _ => None,
        })
    }

    /// The next batch's columns, the error that ends the scan, or its end.
    pub fn take_ready(&mut self) -> Poll<Option<Result<ReadyBatch>>> {
        loop {
            if let Some(queued) = self.retry_of_first() {
                self.slots[0] = Slot::Retry(queued);
            }
            let exhausted = self.no_more_parts && self.slots.is_empty();
            let error = match self.slots.front_mut() {
                _ if exhausted || self.remaining == Some(0) => None,
                None | Some(Slot::Opening | Slot::Retry(_)) => return Poll::Pending,
                Some(Slot::Failed(error)) => Some(error.clone()),
                Some(Slot::Running(running)) if running.emitted < running.end() => {
                    let rows = running.ready_rows().min(self.remaining.unwrap_or(usize::MAX));
                    if rows == 0 {
                        return Poll::Pending;
                    }
                    let ready = running.emit(rows);
                    self.remaining = self.remaining.map(|rows| rows - ready.rows);
                    return Poll::Ready(Some(Ok(ready)));
                }
                Some(Slot::Running(running)) if let Some((_, error)) = &running.failure => {
                    Some(error.clone())
                }
                Some(Slot::Running(_)) => {
                    self.slots.pop_front();
                    self.finished += 1;
                    continue;
                }
            };
            self.stop();
            return Poll::Ready(error.map(Err));
        }
    }

    /// What is left of the first part, if it has to be read without its index. One thread reads a
    /// whole part without any, and more threads must give the same result.
    fn retry_of_first(&mut self) -> Option<QueuedPart> {
        let Some(Slot::Running(first)) = self.slots.front() else { return None };
        let source = &first.part.source;
        let part = match &first.failure {
            _ if self.misindexed.as_ref().is_some_and(|part| Arc::ptr_eq(part, &source.part)) => {
                source.part.without_index()?
            }
            // Rows that went out after a jump may have been the wrong ones, so that stays an error.
            Some((row, error)) if *row == first.emitted && (*row == 0 || source.is_sequential) => {
                fallback(&*source.part, error)?
            }
            _ => return None,
        };
        self.misindexed = Some(source.part.clone());
        Some(source.rest_in(part, first.emitted))
    }

    pub fn awaits_retry(&self) -> bool {
        matches!(self.slots.front(), Some(Slot::Retry(_)))
    }

    pub fn next_step(&mut self, role: Role) -> Option<Step> {
        if let Some(Slot::Retry(queued)) = self.slots.front() {
            let queued = queued.clone();
            self.slots[0] = Slot::Opening;
            return Some(Step::Reopen { part: self.finished, queued, limit: self.remaining });
        }
        if role != Role::Opener
            && let Some(step) = self.decode_step(0, STEPS_AHEAD)
        {
            return Some(step);
        }
        if self.may_open() {
            self.admitting += 1;
            return Some(Step::Open);
        }
        // Decoding later parts takes memory, so it waits for a consumer that could use the speed,
        // and for a first part that cannot give it.
        let keeps_up = match self.slots.front() {
            Some(Slot::Running(first)) => {
                let has_work =
                    first.idle.iter().any(|lane| first.decoded[lane.index] < first.end());
                first.ready_rows() <= first.part.step_rows && !(first.part.is_balanced && has_work)
            }
            _ => true,
        };
        let budget = RUN_AHEAD_BYTES * (self.threads as u64 - 1);
        let buffered = self.running().map(Running::buffered_bytes).fold(0, u64::saturating_add);
        if role == Role::Opener || !keeps_up || buffered >= budget {
            return None;
        }
        let filling = self.next_filling().map(|(position, _)| position);
        // A part before it that is still being opened may fill them too.
        let is_open = |slot: &Slot| !matches!(slot, Slot::Opening);
        let next = filling.filter(|&position| self.slots.range(1..position).all(is_open));
        (1..filling.unwrap_or(self.slots.len()))
            .find_map(|position| self.decode_step(position, usize::MAX))
            .or_else(|| self.decode_step(next?, STEPS_AHEAD))
    }

    /// The earliest part that fills the threads behind the first, and its position.
    fn next_filling(&self) -> Option<(usize, &OpenPart)> {
        self.slots.iter().enumerate().skip(1).find_map(|(position, slot)| match slot {
            Slot::Running(running) if running.fills_threads() => Some((position, &running.part)),
            _ => None,
        })
    }

    fn decode_step(&mut self, position: usize, steps_ahead: usize) -> Option<Step> {
        let Slot::Running(running) = self.slots.get_mut(position)? else { return None };
        let horizon = running.part.step_rows.saturating_mul(steps_ahead);
        let (lane, rows) = running.take_lane(running.emitted.saturating_add(horizon))?;
        Some(Step::Decode { part: self.finished + position, lane, rows })
    }

    fn max_parts(&self) -> usize {
        let most = if self.threads == 1 { 1 } else { self.threads + 1 };
        let most = if self.remote { most.max(REMOTE_PARTS) } else { most };
        // Any part may be the last that a limit needs, so the look-ahead has to be earned.
        if self.remaining.is_some() { most.min(1 + self.finished / 2) } else { most }
    }

    /// The rows that the limit leaves for parts that are not open yet.
    fn unclaimed_rows(&self) -> Option<usize> {
        let claimed: usize = self.running().map(|run| run.part.rows - run.emitted).sum();
        self.remaining.map(|rows| rows.saturating_sub(claimed))
    }

    fn may_open(&self) -> bool {
        !self.no_more_parts
            && self.slots.len() + self.admitting < self.max_parts()
            && self.unclaimed_rows() != Some(0)
            && self.next_filling().is_none_or(|(_, part)| part.is_worth_opening_early)
    }

    /// Ends a [`Step::Open`]'s search. If it `found` a part, gives its place and its limit.
    pub fn admit(&mut self, found: bool, remote: bool) -> Option<(usize, Option<usize>)> {
        self.admitting -= 1;
        self.remote |= remote;
        self.no_more_parts |= !found;
        (!self.no_more_parts).then(|| {
            self.slots.push_back(Slot::Opening);
            (self.finished + self.slots.len() - 1, self.unclaimed_rows())
        })
    }

    fn slot(&mut self, place: usize) -> Option<&mut Slot> {
        self.slots.get_mut(place.checked_sub(self.finished)?)
    }

    pub fn opened(&mut self, place: usize, outcome: Result<OpenPart>, is_retry: bool) {
        if let Some(slot) = self.slot(place) {
            let running = outcome.map(|part| Box::new(Running::new(part, is_retry)));
            *slot = running.map_or_else(Slot::Failed, Slot::Running);
        }
    }

    pub fn decoded(&mut self, place: usize, lane: Lane, outcome: Result<Decoded>) {
        let Some(Slot::Running(running)) = self.slot(place) else { return };
        match outcome {
            _ if lane.is_retry != running.is_retry => {}
            Ok(arrays) => {
                for (column, read) in arrays {
                    running.waiting_bytes += read.bytes as u64;
                    running.arrays[column].push_back(read);
                }
                running.decoded[lane.index] = lane.done;
                running.assigned[lane.index] = lane.done;
                // A finished lane is dropped, which gives back its pages and dictionaries.
                if running.decoded[lane.index] < running.part.rows {
                    running.idle.push(lane);
                }
            }
            Err(error) if running.decoded[lane.index] < running.end() => {
                running.failure = Some((running.decoded[lane.index], error));
            }
            Err(_) => {}
        }
    }
}
