//! Lets the program that embeds colfmt stop long work, as for Ctrl-C.
//!
//! Work asks the program between its steps, and unwinds with its error, which removes whatever was
//! not committed. It asks once more just before a commit, and not after that.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// How often a thread that waits asks.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// When the program is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InterruptPoint {
    /// Between steps of the work, and often. An answer that is a little late will do.
    Working,
    /// Before a step that cannot be undone.
    Committing,
}

static CHECK: OnceLock<fn(InterruptPoint) -> Result<()>> = OnceLock::new();

/// Makes work call `check`, on any of its threads. Only the first call in a process counts.
pub fn interrupt_with(check: fn(InterruptPoint) -> Result<()>) {
    CHECK.get_or_init(|| check);
}

/// An error if the program wants this thread to stop.
pub fn check_interrupt() -> Result<()> {
    CHECK.get().map_or(Ok(()), |check| check(InterruptPoint::Working))
}

/// The last chance to stop before something is committed or replaced.
pub fn check_before_commit() -> Result<()> {
    CHECK.get().map_or(Ok(()), |check| check(InterruptPoint::Committing))
}

/// The error of work that was stopped.
pub fn interrupted() -> Error {
    Error::new(ErrorKind::Io, "interrupted")
}

/// Passes an interruption on among the threads of one job. Python tells only the one that called.
#[derive(Debug, Default)]
pub struct Interrupt(AtomicBool);

impl Interrupt {
    /// An error if this thread or another of the job has been told to stop.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) {
            return Err(interrupted());
        }
        check_interrupt().inspect_err(|_| self.0.store(true, Relaxed))
    }

    /// Goes on checking until the job's other threads have dropped their senders.
    pub fn wait_for(&self, working: &Receiver<()>) -> Result<()> {
        while working.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.check()?;
        }
        Ok(())
    }
}
