//! What the threads of one operation share: its cancel token, its thread budget and its span.
//!
//! A thread keeps them in thread-local storage, as `tracing` does its span, so that a loop deep in
//! a codec can check for cancellation without an argument on every function above it.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use tracing::Span;

use crate::interrupt::CancelToken;
use crate::process::process_id;
use crate::sync::with_local;

thread_local! {
    static BUDGET: RefCell<ThreadBudget> = const { RefCell::new(ThreadBudget(None)) };
    static IS_COUNTED: Cell<bool> = const { Cell::new(false) };
}

/// How many threads all operations of a session may keep busy together. The default has one for
/// each core, and is the same throughout the process.
///
/// A thread that calls colfmt always works, and only its helpers wait for room. So there is no lock
/// that a fork or a stalled consumer could leave taken.
#[derive(Clone, Debug, Default)]
pub struct ThreadBudget(Option<Arc<(usize, AtomicU64)>>);

impl ThreadBudget {
    /// A budget of its own.
    pub fn new(threads: usize) -> Self {
        Self(Some(Arc::new((threads.max(1), AtomicU64::new(0)))))
    }

    /// Calls `work`, whose operations draw on this budget, within `span`.
    pub fn run<T>(&self, span: &Span, work: impl FnOnce() -> T) -> T {
        with_local(&BUDGET, self.clone(), || span.in_scope(work))
    }

    fn threads(&self) -> usize {
        self.0.as_ref().map_or_else(cores, |own| own.0)
    }

    /// The id of a process in the upper half, and the busy threads of that process in the lower.
    fn busy(&self) -> &AtomicU64 {
        static OF_DEFAULT: AtomicU64 = AtomicU64::new(0);
        self.0.as_ref().map_or(&OF_DEFAULT, |own| &own.1)
    }

    fn count(&self, change: i32) {
        let process = u64::from(process_id()) << 32;
        let changed = |old| Some(process | u64::from(busy_here(old).saturating_add_signed(change)));
        let _ = self.busy().fetch_update(Relaxed, Relaxed, changed);
    }
}

/// A forked child has none of its parent's threads.
fn busy_here(state: u64) -> u32 {
    if state >> 32 == u64::from(process_id()) { state as u32 } else { 0 }
}

fn cores() -> usize {
    // Asking reads several files under /sys, which would show in a small `take`.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, NonZero::get), Relaxed);
    }
    CORES.load(Relaxed)
}

/// The threads of the current budget, which an operation uses unless it is given a number.
pub fn default_threads() -> usize {
    BUDGET.with_borrow(ThreadBudget::threads)
}

/// Work that may go on in several threads.
#[derive(Clone, Debug)]
pub struct Operation {
    token: CancelToken,
    budget: ThreadBudget,
    span: Span,
}

impl Operation {
    /// Starts one within whatever this thread is doing.
    pub fn start() -> Self {
        let budget = BUDGET.with_borrow(Clone::clone);
        Self { token: CancelToken::new(), budget, span: Span::current() }
    }

    /// Does `work` as part of it, on whichever thread this is.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        self.budget.run(&self.span, || self.token.run(work))
    }

    /// Whether another helper may work, in an operation that was given so many `threads`.
    pub fn has_room(&self, threads: usize) -> bool {
        (busy_here(self.budget.busy().load(Relaxed)) as usize) < threads.max(self.budget.threads())
    }

    /// Counts this thread as busy during `work`.
    pub fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Counted<'a>(&'a ThreadBudget);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                IS_COUNTED.set(false);
                self.0.count(-1);
            }
        }
        let _counted = (!IS_COUNTED.replace(true)).then(|| {
            self.budget.count(1);
            Counted(&self.budget)
        });
        work()
    }
}
