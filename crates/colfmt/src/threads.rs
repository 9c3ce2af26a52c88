//! Blocking work on other threads: many items at once, or one for an async caller.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;

use colfmt_scan::internal::lock;

use crate::Result;

/// `work` on each item, on up to `threads` threads. The error is that of the first item to have one.
pub(crate) fn map_parallel<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let others = threads.min(items.len()).saturating_sub(1);
    let (queue, failed) = (Mutex::new(items.into_iter().enumerate()), AtomicBool::new(false));
    let drain = || {
        let next = || if failed.load(Relaxed) { None } else { lock(&queue).next() };
        let run = |(index, item)| (index, work(item).inspect_err(|_| failed.store(true, Relaxed)));
        std::iter::from_fn(next).map(run).collect::<Vec<_>>()
    };
    let mut done = thread::scope(|scope| {
        let spawn =
            |_| thread::Builder::new().name("colfmt-open".into()).spawn_scoped(scope, drain);
        let others: Vec<_> = (0..others).flat_map(spawn).collect();
        let mut done = drain();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Runs `work` on a thread of its own, so that no executor is blocked, and none is needed.
pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared = Arc::new(Mutex::new((None, Waker::noop().clone())));
    let theirs = shared.clone();
    thread::Builder::new().name("colfmt-async".into()).spawn(move || {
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
