//! Blocking work on other threads: many items at once, or one for an async caller.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use crate::Result;
use crate::interrupt::{POLL_INTERVAL, check_interrupt};
use crate::operation::Operation;
pub use crate::operation::default_threads;
use crate::sync::lock;

/// How often a helper looks for room in the thread budget.
pub const BUDGET_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// As much as a main thread has, since helpers do the same work on the same deeply nested types.
const STACK_BYTES: usize = 8 << 20;

fn builder(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into()).stack_size(STACK_BYTES)
}

/// Starts a thread that is part of this thread's operation.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<thread::JoinHandle<T>> {
    let operation = Operation::start();
    builder(name).spawn(move || operation.run(work))
}

/// Calls `own` on this thread, and meanwhile `help` on up to `threads - 1` others. Those may never
/// start, so `own` must do whatever they leave.
pub fn with_helpers<T>(threads: usize, help: impl Fn() + Sync, own: impl FnOnce() -> T) -> T {
    if threads <= 1 {
        return own();
    }
    let operation = &Operation::start();
    let is_done = &AtomicBool::new(false);
    let help = &|| {
        while !operation.has_room(threads) && !is_done.load(Relaxed) {
            thread::park_timeout(BUDGET_POLL_INTERVAL);
        }
        operation.compute(&help);
    };
    operation.run(|| {
        thread::scope(|scope| {
            let (is_working, working) = mpsc::channel::<()>();
            let spawn = move |_| {
                let is_working = is_working.clone();
                builder("colfmt-work").spawn_scoped(scope, move || {
                    operation.run(help);
                    drop(is_working);
                })
            };
            let (helpers, outcome) =
                operation.compute(|| ((1..threads).flat_map(spawn).collect::<Vec<_>>(), own()));
            is_done.store(true, Relaxed);
            helpers.iter().for_each(|helper| helper.thread().unpark());
            // A signal reaches only this thread, and the check passes it on to the helpers.
            while working.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                drop(check_interrupt());
            }
            for helper in helpers {
                helper.join().unwrap_or_else(|panic| resume_unwind(panic));
            }
            outcome
        })
    })
}

/// Calls `work` with each item, on up to `threads` threads, of which this is one.
pub fn for_each_parallel<T>(
    items: impl ExactSizeIterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) + Sync,
) {
    let threads = threads.min(items.len());
    let queue = Mutex::new(items);
    let drain = || std::iter::from_fn(|| lock(&queue).next()).for_each(&work);
    with_helpers(threads, drain, drain);
}

/// `work` on each item, on up to `threads` threads. The error is that of the first item to have one.
pub fn map_parallel<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let mut outcomes: Vec<Option<Result<U>>> = items.iter().map(|_| None).collect();
    let first_failed = AtomicUsize::new(usize::MAX);
    let jobs = items.into_iter().zip(&mut outcomes).enumerate();
    for_each_parallel(jobs, threads, |(index, (item, outcome))| {
        if index < first_failed.load(Relaxed) && outcome.insert(work(item)).is_err() {
            first_failed.fetch_min(index, Relaxed);
        }
    });
    // Only items after an error are left out.
    outcomes.into_iter().flatten().collect()
}

/// Runs `work` on a thread of its own, so that no executor is blocked, and none is needed.
pub async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared = Arc::new(Mutex::new((None, Waker::noop().clone())));
    let theirs = shared.clone();
    spawn("colfmt-async", move || {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let mut state = lock(&theirs);
        state.0 = Some(outcome);
        let waker = state.1.clone();
        drop(state);
        waker.wake();
    })?;
    let outcome = std::future::poll_fn(|context| {
        let mut state = lock(&shared);
        state.1.clone_from(context.waker());
        state.0.take().map_or(Poll::Pending, Poll::Ready)
    });
    outcome.await.unwrap_or_else(|panic| resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interrupt::CancelToken;
    use crate::operation::ThreadBudget;
    use crate::{Error, ErrorKind};

    #[test]
    fn a_token_stops_the_helpers_too() {
        let token = CancelToken::new();
        let all_started = std::sync::Barrier::new(3);
        let work = |item| {
            all_started.wait();
            if item == 0 {
                token.cancel();
            }
            std::iter::repeat_with(check_interrupt).try_for_each(|checked| checked)
        };
        let outcome = ThreadBudget::new(3)
            .run(&tracing::Span::none(), || token.run(|| map_parallel(vec![0, 1, 2], 3, work)));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(check_interrupt().is_ok());
    }

    #[test]
    fn no_helper_works_while_the_budget_is_taken() {
        let budget = ThreadBudget::new(2);
        let both_busy = std::sync::Barrier::new(2);
        let callers_only = || {
            let caller = thread::current().id();
            let work = |_| {
                thread::sleep(BUDGET_POLL_INTERVAL);
                Ok(thread::current().id() == caller)
            };
            Operation::start().compute(|| {
                both_busy.wait();
                let by_caller = map_parallel(vec![(); 20], default_threads(), work);
                both_busy.wait();
                by_caller.unwrap()
            })
        };
        thread::scope(|scope| {
            let caller = || budget.run(&tracing::Span::none(), callers_only);
            for caller in [scope.spawn(caller), scope.spawn(caller)] {
                assert_eq!(caller.join().unwrap(), [true; 20]);
            }
        });
    }

    #[test]
    fn results_keep_their_order_and_the_first_error_wins() {
        let items: Vec<usize> = (0..500).collect();
        let fail_from_100 = |item| if item < 100 { Ok(item) } else { Err(Error::invalid(item)) };
        for threads in [0, 1, 4] {
            assert_eq!(map_parallel(items.clone(), threads, Ok).unwrap(), items);
            let error = map_parallel(items.clone(), threads, fail_from_100).unwrap_err();
            assert_eq!(error.message(), "100");
        }
    }
}
