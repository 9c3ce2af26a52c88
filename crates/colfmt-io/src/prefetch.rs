//! Fetches planned ranges ahead of the decoders, within a budget of bytes.
//!
//! A request counts against the budget from its start until the last stream has passed it. A
//! decoder that reaches a request that has not started runs it itself, so a full budget slows the
//! scan but never stalls it.
//!
//! Parts are planned side by side, so a later one may be first in the queue. Some of the budget
//! is therefore kept for the parts that a decoder has begun.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arrow_buffer::Buffer;
use colfmt_common::Result;
use colfmt_common::sync::lock;

use super::Input;
use super::coalesce::coalesce;
use crate::traffic::IoCounter;

pub(super) const BUDGET_BYTES: u64 = 128 << 20;
/// The share of the budget that parts may fill before they are begun.
pub(super) const READ_AHEAD_BUDGET_BYTES: u64 = BUDGET_BYTES / 4 * 3;
const MAX_REQUESTS_IN_FLIGHT: usize = 32;

/// The ranges that one column expects to read, in that order.
pub struct ReadPlan {
    /// The ranges.
    pub ranges: Vec<Range<u64>>,
    /// Who is charged for them.
    pub counter: IoCounter,
}

/// One range of one file, shared by the streams that need some of it.
pub(super) struct Request {
    pub range: Range<u64>,
    input: Arc<Input>,
    /// Who wants how many of its bytes. The first is charged with the request and its gaps.
    shares: Vec<(IoCounter, u64)>,
    /// Whether a decoder has asked for any of the requests that were planned with this one.
    begun: Arc<AtomicBool>,
    started: AtomicBool,
    outcome: OnceLock<Result<Buffer>>,
    prefetcher: Arc<Prefetcher>,
}

impl Request {
    fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The bytes, fetched by this thread unless another is at it already.
    pub fn wait(&self) -> Result<Buffer> {
        if !self.started.swap(true, Relaxed) {
            lock(&self.prefetcher.state).held_bytes += self.length();
        }
        if !self.begun.swap(true, Relaxed) {
            self.prefetcher.wake();
        }
        self.outcome.get_or_init(|| self.fetch()).clone()
    }

    fn fetch(&self) -> Result<Buffer> {
        let spent = IoCounter::default();
        let outcome = self.input.read(self.range.clone(), &spent);
        let mut bytes = spent.bytes();
        for (index, (counter, wanted)) in self.shares.iter().enumerate().rev() {
            let (share, requests) =
                if index == 0 { (bytes, spent.requests()) } else { (bytes.min(*wanted), 0) };
            counter.add(share, requests);
            bytes -= share;
        }
        outcome
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if *self.started.get_mut() {
            lock(&self.prefetcher.state).held_bytes -= self.length();
            self.prefetcher.wake();
        }
    }
}

/// One scan's queue of requests.
#[derive(Default)]
pub struct Prefetcher {
    state: Mutex<PrefetchState>,
}

#[derive(Default)]
struct PrefetchState {
    queues: Vec<Queue>,
    held_bytes: u64,
    threads: usize,
}

/// What is left of the requests that were planned together.
struct Queue {
    begun: Arc<AtomicBool>,
    /// Weak, so that dropping a scan cancels what has not started.
    requests: VecDeque<Weak<Request>>,
}

impl PrefetchState {
    /// The queue to serve next, if the budget allows any.
    fn next_queue(&mut self) -> Option<&mut Queue> {
        self.queues.retain(|queue| !queue.requests.is_empty());
        match self.queues.iter().position(|queue| queue.begun.load(Relaxed)) {
            Some(begun) if self.held_bytes < BUDGET_BYTES => self.queues.get_mut(begun),
            _ => self.queues.first_mut().filter(|_| self.held_bytes < READ_AHEAD_BUDGET_BYTES),
        }
    }
}

impl Prefetcher {
    /// Queues what the plans want, and returns each plan's requests in the order of its ranges.
    pub(crate) fn schedule(
        self: &Arc<Self>,
        input: &Arc<Input>,
        plans: &[ReadPlan],
    ) -> Vec<VecDeque<Arc<Request>>> {
        let ranges = coalesce(plans.iter().flat_map(|plan| plan.ranges.clone()).collect());
        let mut shares = vec![Vec::new(); ranges.len()];
        // How far through a plan each request is first needed: the plans advance side by side.
        let mut needed_at = vec![1.0_f64; ranges.len()];
        let mut by_plan = vec![Vec::new(); plans.len()];
        for (plan, indices) in plans.iter().zip(&mut by_plan) {
            let total: u64 = plan.ranges.iter().map(|range| range.end - range.start).sum();
            let mut done = 0;
            for wanted in plan.ranges.iter().filter(|range| !range.is_empty()) {
                let first = ranges.partition_point(|range| range.end <= wanted.start);
                for index in (first..ranges.len()).take_while(|&i| ranges[i].start < wanted.end) {
                    let bytes =
                        ranges[index].end.min(wanted.end) - ranges[index].start.max(wanted.start);
                    shares[index].push((plan.counter.clone(), bytes));
                    needed_at[index] = needed_at[index].min(done as f64 / total as f64);
                    done += bytes;
                    indices.push(index);
                }
            }
            indices.dedup();
        }
        let begun = Arc::<AtomicBool>::default();
        let request = |(range, shares)| {
            let input = input.clone();
            let prefetcher = self.clone();
            let begun = begun.clone();
            let (started, outcome) = Default::default();
            Arc::new(Request { range, input, shares, begun, started, outcome, prefetcher })
        };
        let requests: Vec<_> = ranges.into_iter().zip(shares).map(request).collect();

        let mut order: Vec<usize> = (0..requests.len()).collect();
        order.sort_by(|&a, &b| needed_at[a].total_cmp(&needed_at[b]));
        let ordered = order.iter().map(|&i| Arc::downgrade(&requests[i])).collect();
        lock(&self.state).queues.push(Queue { begun, requests: ordered });
        self.wake();
        let of_plan = |indices: Vec<usize>| indices.iter().map(|&i| requests[i].clone()).collect();
        by_plan.into_iter().map(of_plan).collect()
    }

    /// Starts a thread if there is work for one. Each thread starts the next.
    fn wake(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        if state.threads < MAX_REQUESTS_IN_FLIGHT && state.next_queue().is_some() {
            let this = self.clone();
            let thread = std::thread::Builder::new().name("colfmt-fetch".into());
            // Without the thread, the decoders fetch for themselves.
            state.threads +=
                usize::from(thread.stack_size(512 << 10).spawn(move || this.run()).is_ok());
        }
    }

    fn run(self: Arc<Self>) {
        while let Some(next) = self.next_or_retire() {
            if let Some((request, true)) = next {
                self.wake();
                // A failure is kept in the request, for the decoder that needs its bytes.
                request.outcome.get_or_init(|| request.fetch());
            }
        }
    }

    /// The next request, unless it was cancelled, and whether it is this thread's to fetch. It is
    /// handed out even if not, because dropping it may take the lock.
    fn next_or_retire(&self) -> Option<Option<(Arc<Request>, bool)>> {
        let mut state = lock(&self.state);
        let Some(next) = state.next_queue().and_then(|queue| queue.requests.pop_front()) else {
            state.threads -= 1;
            return None;
        };
        Some(next.upgrade().map(|request| {
            let is_ours = !request.started.swap(true, Relaxed);
            state.held_bytes += if is_ours { request.length() } else { 0 };
            (request, is_ours)
        }))
    }
}
