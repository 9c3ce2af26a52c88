//! Turns tasks into ordered batches, on several threads and in bounded memory.
//!
//! Each task is cut into parts. Opening a part decides which of its rows are wanted and deals its
//! columns into lanes. A thread then takes one step at a time: it opens the next part, or decodes
//! a few batches of the lane that is furthest behind. So two threads share one row group, and only
//! move on to the next when the rest of it is in other hands. A large part in which one column is
//! most of the work is queued in pieces of rows.
//!
//! The consumer is one of the threads: rather than wait for a batch, it takes a step itself. With
//! one thread, nothing is spawned at all.

mod open;
mod queue;
mod schedule;
mod sizes;
mod task;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::interrupt::{CancelToken, POLL_INTERVAL, check_interrupt};
use colfmt_common::process::process_id;
use colfmt_common::sync::{lock, wait, wait_at_most};
use colfmt_common::threads::{BUDGET_POLL_INTERVAL, spawn};
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::storage::with_one_check;
use queue::PartQueue;
use schedule::{Role, Schedule, Step};
pub use task::{Finish, Task};

pub use crate::batches::{BATCH_BYTES, DEFAULT_BATCH_ROWS};
use crate::context::ScanContext;

/// What a pipeline puts out.
#[derive(Clone, Debug)]
pub struct Output {
    /// The batches' schema.
    pub schema: SchemaRef,
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// The most rows in all.
    pub limit: Option<usize>,
}

/// The batches of some tasks, in order. It ends after its first error; dropping it stops the work.
pub struct Pipeline {
    shared: Arc<Shared>,
    workers: usize,
    openers: usize,
    process: u32,
    /// Covers its threads, and is cancelled when it is dropped.
    token: Option<CancelToken>,
}

struct Shared {
    output: Output,
    context: Arc<ScanContext>,
    parts: Mutex<PartQueue>,
    schedule: Mutex<Schedule>,
    changed: Condvar,
}

impl Pipeline {
    /// A pipeline that starts to work when it is first asked for a batch.
    pub fn new(
        tasks: impl Iterator<Item = Result<Task>> + Send + 'static,
        mut output: Output,
        context: Arc<ScanContext>,
    ) -> Self {
        output.batch_rows = output.batch_rows.max(1);
        let schedule = Mutex::new(Schedule::new(context.threads(), output.limit));
        let parts = Mutex::new(PartQueue::new(Box::new(tasks), context.clone(), output.batch_rows));
        let shared = Arc::new(Shared { output, context, parts, schedule, changed: Condvar::new() });
        Self { shared, workers: 0, openers: 0, process: process_id(), token: None }
    }

    /// Makes dropping it also interrupt a thread that waits for the next task, which may take long.
    pub(crate) fn interruptible(mut self) -> Self {
        self.token = Some(self.shared.context.operation.run(CancelToken::new));
        self
    }

    /// The batches' schema.
    pub fn schema(&self) -> &SchemaRef {
        &self.shared.output.schema
    }

    /// What its parts share.
    pub fn context(&self) -> &Arc<ScanContext> {
        &self.shared.context
    }

    /// The next batch, for an async caller: all work is left to the pipeline's own threads.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        self.advance(Some(context.waker()))
    }

    fn advance(&mut self, waker: Option<&Waker>) -> Poll<Option<Result<RecordBatch>>> {
        let shared = self.shared.clone();
        shared.context.operation.run(|| self.next_batch(&shared, waker))
    }

    fn next_batch(
        &mut self,
        shared: &Shared,
        waker: Option<&Waker>,
    ) -> Poll<Option<Result<RecordBatch>>> {
        if self.process != process_id() {
            let cause = "this scan was started before a fork; start it again in the child";
            return Poll::Ready(Some(Err(Error::invalid(cause))));
        }
        loop {
            let interrupted = check_interrupt();
            let mut schedule = lock(&shared.schedule);
            if let Err(error) = interrupted
                && !schedule.is_stopped()
            {
                schedule.fail(error);
            }
            let finished = schedule.finished_parts();
            if let Poll::Ready(ready) = schedule.take_ready() {
                shared.announce(schedule);
                let batch = ready.map(|ready| ready?.into_batch(&shared.output.schema));
                if let Some(Err(_)) = batch {
                    self.shared.update(Schedule::stop);
                }
                return Poll::Ready(batch);
            }
            // A part that has left makes room for another, though it gave no batch.
            let has_room = schedule.finished_parts() > finished || schedule.awaits_retry();
            if has_room && schedule.sleepers > 0 {
                shared.changed.notify_all();
            }
            if let Some(waker) = waker {
                self.spawn(shared.context.threads(), schedule.openers_wanted());
                if self.workers == 0 {
                    schedule.fail(Error::new(ErrorKind::Limit, "no thread could be started"));
                    continue;
                }
                schedule.waker = Some(waker.clone());
                return Poll::Pending;
            }
            let step = schedule.next_step(Role::Consumer);
            // The first part is opened alone: a small scan is over before a thread has started.
            let mut spawn = |openers| self.spawn(shared.context.threads() - 1, openers);
            if schedule.is_worth_threads() {
                spawn(schedule.openers_wanted());
            }
            drop(shared.work_or_wait(Role::Consumer, step, schedule, &mut spawn));
        }
    }

    /// Brings the threads up to these numbers, as far as the system allows.
    fn spawn(&mut self, workers: usize, openers: usize) {
        let pools = [
            (Role::Worker, &mut self.workers, workers),
            (Role::Opener, &mut self.openers, openers),
        ];
        for (role, running, wanted) in pools {
            while *running < wanted {
                let shared = self.shared.clone();
                // An async consumer does no work, so one thread takes its place in the budget.
                let is_helper =
                    role == Role::Worker && (*running > 0 || workers < shared.context.threads());
                let start = || spawn("colfmt-scan", move || shared.work(role, is_helper));
                let started = match &self.token {
                    Some(token) => token.run(start),
                    None => start(),
                };
                if started.is_err() {
                    return;
                }
                *running += 1;
            }
        }
    }
}

impl Iterator for Pipeline {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(item) = self.advance(None) {
                return item;
            }
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.process == process_id() {
            self.shared.update(Schedule::stop);
            self.token.iter().for_each(CancelToken::cancel);
        }
    }
}

impl Shared {
    fn work(&self, role: Role, is_helper: bool) {
        let _alarm = PanicAlarm(self);
        let mut schedule = lock(&self.schedule);
        while !schedule.is_stopped() {
            if is_helper && !self.context.operation.has_room(self.context.threads()) {
                schedule = wait_at_most(&self.changed, schedule, BUDGET_POLL_INTERVAL);
                continue;
            }
            let step = schedule.next_step(role);
            schedule = self.work_or_wait(role, step, schedule, &mut |_| ());
        }
    }

    /// `call_help` starts the other threads, given how many openers are wanted.
    fn work_or_wait<'a>(
        &'a self,
        role: Role,
        step: Option<Step>,
        mut schedule: MutexGuard<'a, Schedule>,
        call_help: &mut dyn FnMut(usize),
    ) -> MutexGuard<'a, Schedule> {
        let Some(step) = step else {
            schedule.sleepers += 1;
            schedule = match role {
                // It has to hear of an interruption.
                Role::Consumer => wait_at_most(&self.changed, schedule, POLL_INTERVAL),
                _ => wait(&self.changed, schedule),
            };
            schedule.sleepers -= 1;
            return schedule;
        };
        drop(schedule);
        match role {
            // It mostly waits for the network.
            Role::Opener => self.take_step(step, call_help),
            _ => self.context.operation.compute(|| self.take_step(step, call_help)),
        }
        lock(&self.schedule)
    }

    fn take_step(&self, step: Step, call_help: &mut dyn FnMut(usize)) {
        match step {
            Step::Open => self.open_next(call_help),
            Step::Reopen { part, queued, limit } => {
                let opened = self.open(&queued, limit);
                self.update(|schedule| schedule.opened(part, opened, true));
            }
            Step::Decode { part, mut lane, rows } => {
                let decoded = {
                    let _turn = self.context.turn();
                    with_one_check(|| lane.decode(rows))
                };
                self.update(|schedule| schedule.decoded(part, lane, decoded));
            }
        }
    }

    fn open_next(&self, call_help: &mut dyn FnMut(usize)) {
        // The queue stays locked until the part has its place, which keeps the parts in order.
        let mut queue = lock(&self.parts);
        let next = queue.next();
        let mut schedule = lock(&self.schedule);
        let remote = matches!(&next, Some(Ok(part)) if part.task.fragment.is_remote());
        let Some((place, limit)) = schedule.admit(next.is_some(), remote) else {
            return self.announce(schedule);
        };
        let openers = schedule.openers_wanted();
        self.announce(schedule);
        drop(queue);
        if matches!(&next, Some(Ok(part)) if part.is_slow_to_open()) {
            call_help(openers);
        }
        if let Some(part) = next {
            let opened = part.and_then(|part| self.open(&part, limit));
            self.update(|schedule| schedule.opened(place, opened, false));
        }
    }

    fn update(&self, change: impl FnOnce(&mut Schedule)) {
        let mut schedule = lock(&self.schedule);
        change(&mut schedule);
        self.announce(schedule);
    }

    /// Unlocks, and wakes whoever waits for the schedule to change.
    fn announce(&self, mut schedule: MutexGuard<'_, Schedule>) {
        let (waker, sleepers) = (schedule.waker.take(), schedule.sleepers);
        drop(schedule);
        if sleepers > 0 {
            self.changed.notify_all();
        }
        waker.into_iter().for_each(Waker::wake);
    }
}

/// Ends the scan if its thread unwinds (a custom source may), or the consumer would wait for good.
struct PanicAlarm<'a>(&'a Shared);

impl Drop for PanicAlarm<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let error = Error::new(ErrorKind::Io, "a thread of the scan stopped unexpectedly");
            self.0.update(|schedule| schedule.fail(error));
        }
    }
}
