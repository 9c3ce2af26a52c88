//! Stopping long work: with a [`CancelToken`], or from the embedding program's hook, as for Ctrl-C.
//!
//! Work checks between its steps, and unwinds with an error, which removes whatever was not
//! committed. It checks once more just before a commit, and not after that.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::sync::with_local;
use crate::{Error, ErrorKind, Result};

/// How often a thread that waits checks.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// When the hook of [`interrupt_with`] is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterruptPoint {
    /// Between steps of the work, and often. An answer that is a little late will do.
    Working,
    /// Before a step that cannot be undone.
    Committing,
}

static HOOK: OnceLock<fn(InterruptPoint) -> Result<()>> = OnceLock::new();

thread_local! {
    static CURRENT: RefCell<Option<CancelToken>> = const { RefCell::new(None) };
}

/// Stops the operations that were started under [`Self::run`]. Clones are the same token.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<TokenState>);

#[derive(Debug, Default)]
struct TokenState {
    is_cancelled: AtomicBool,
    parent: Option<CancelToken>,
}

impl CancelToken {
    /// A token that is not cancelled yet, unless it is made under another that is.
    pub fn new() -> Self {
        Self(Arc::new(TokenState { parent: CURRENT.with_borrow(Clone::clone), ..<_>::default() }))
    }

    /// Makes its operations fail at their next step, with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Whether it was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Relaxed) || self.0.parent.as_ref().is_some_and(Self::is_cancelled)
    }

    /// Calls `work`. The token covers its operations on all their threads, and also the scans that
    /// it starts and returns.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        with_local(&CURRENT, Some(self.clone()), work)
    }
}

/// Makes all work call `hook`, on any of its threads, and stop with its error. Only the first call
/// in a process counts.
pub fn interrupt_with(hook: fn(InterruptPoint) -> Result<()>) {
    HOOK.get_or_init(|| hook);
}

/// An error if this thread's work is to stop.
pub fn check_interrupt() -> Result<()> {
    check(InterruptPoint::Working)
}

/// The last chance to stop before something is committed or replaced.
pub fn check_before_commit() -> Result<()> {
    check(InterruptPoint::Committing)
}

fn check(point: InterruptPoint) -> Result<()> {
    if CURRENT.with_borrow(|token| token.as_ref().is_some_and(CancelToken::is_cancelled)) {
        return Err(interrupted());
    }
    // Python tells only the thread that called, so the token tells the others.
    let tell_others =
        |_: &Error| CURRENT.with_borrow(|token| token.iter().for_each(CancelToken::cancel));
    HOOK.get().map_or(Ok(()), |hook| hook(point)).inspect_err(tell_others)
}

/// The error of work that was stopped.
pub fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "interrupted")
}
