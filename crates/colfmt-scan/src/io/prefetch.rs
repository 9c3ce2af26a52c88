//! Fetches planned ranges ahead of the decoders, within a budget of bytes.
//!
//! A request counts against the budget from its start until the last stream has passed it. A
//! decoder that reaches a request that has not started runs it itself, so a full budget slows the
//! scan but never stalls it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arrow_buffer::Buffer;

use super::coalesce::coalesce;
use super::{Input, ReadPlan};
use crate::Result;
use crate::sync::lock;
use crate::traffic::Tally;

const BUDGET: u64 = 128 << 20;
const MOST_IN_FLIGHT: usize = 32;

/// One range of one file, shared by the streams that need some of it.
pub(super) struct Request {
    pub range: Range<u64>,
    input: Arc<Input>,
    /// Who wants how many of its bytes. The first is charged with the request and its gaps.
    shares: Vec<(Tally, u64)>,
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
        self.outcome.get_or_init(|| self.fetch()).clone()
    }

    fn fetch(&self) -> Result<Buffer> {
        let spent = Tally::default();
        let outcome = self.input.read(self.range.clone(), &spent);
        let mut bytes = spent.bytes();
        for (index, (tally, wanted)) in self.shares.iter().enumerate().rev() {
            let (share, requests) =
                if index == 0 { (bytes, spent.requests()) } else { (bytes.min(*wanted), 0) };
            tally.add(share, requests);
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
pub(crate) struct Prefetcher {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Weak, so that dropping a scan cancels what has not started.
    queue: VecDeque<Weak<Request>>,
    held_bytes: u64,
    threads: usize,
}

impl Prefetcher {
    /// Queues what the plans want, and returns each plan's requests in the order of its ranges.
    pub(super) fn schedule(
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
                    shares[index].push((plan.tally.clone(), bytes));
                    needed_at[index] = needed_at[index].min(done as f64 / total as f64);
                    done += bytes;
                    indices.push(index);
                }
            }
            indices.dedup();
        }
        let request = |(range, shares)| {
            let (input, prefetcher) = (input.clone(), self.clone());
            let (started, outcome) = Default::default();
            Arc::new(Request { range, input, shares, started, outcome, prefetcher })
        };
        let requests: Vec<_> = ranges.into_iter().zip(shares).map(request).collect();

        let mut order: Vec<usize> = (0..requests.len()).collect();
        order.sort_by(|&a, &b| needed_at[a].total_cmp(&needed_at[b]));
        lock(&self.state).queue.extend(order.iter().map(|&i| Arc::downgrade(&requests[i])));
        self.wake();
        let of_plan = |indices: Vec<usize>| indices.iter().map(|&i| requests[i].clone()).collect();
        by_plan.into_iter().map(of_plan).collect()
    }

    /// Starts a thread if there is work for one. Each thread starts the next.
    fn wake(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        if state.threads < MOST_IN_FLIGHT && state.held_bytes < BUDGET && !state.queue.is_empty() {
            let this = self.clone();
            let thread = std::thread::Builder::new().name("colfmt-fetch".into());
            // Without the thread, the decoders fetch for themselves.
            state.threads +=
                usize::from(thread.stack_size(512 << 10).spawn(move || this.run()).is_ok());
        }
    }

    fn run(self: Arc<Self>) {
        while let Some(next) = self.next_or_retire() {
            if let Some(request) = next.upgrade().filter(|request| !request.started.load(Relaxed)) {
                self.wake();
                // A failure is kept in the request, for the decoder that needs its bytes.
                let _ = request.wait();
            }
        }
    }

    fn next_or_retire(&self) -> Option<Weak<Request>> {
        let mut state = lock(&self.state);
        let next = if state.held_bytes < BUDGET { state.queue.pop_front() } else { None };
        state.threads -= usize::from(next.is_none());
        next
    }
}
