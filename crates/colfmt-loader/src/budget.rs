//! Counts the bytes of the rows in memory. It decides when they are read, never in which order
//! they come.

use std::sync::{Arc, Condvar, Mutex};

use colfmt_common::sync::{lock, wait};
use colfmt_common::{Error, Result};

pub(crate) struct MemoryBudget {
    /// What one lease may hold.
    pub bytes: usize,
    /// What several may hold together.
    shared_bytes: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    held: usize,
    /// The part of `held` that is of the newest lease, which is the only one to grow.
    newest: usize,
    is_closed: bool,
}

/// The bytes of one load, until it is dropped.
pub(crate) struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: Mutex<usize>,
}

impl MemoryBudget {
    /// The rest of `memory_limit` is for pages that are being decoded and for finished batches.
    /// Loads that follow each other get less, since the pool keeps blocks that only one could use.
    pub fn new(memory_limit: usize) -> Arc<Self> {
        let bytes = memory_limit / 4 * 3;
        let shared_bytes = memory_limit / 2;
        Arc::new(Self { bytes, shared_bytes, state: Mutex::default(), changed: Condvar::new() })
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        lock(&self.state).newest = 0;
        Reservation { budget: self.clone(), bytes: Mutex::new(0) }
    }

    /// Makes all growth fail from now on.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }
}

impl Reservation {
    /// Adds `bytes`, and waits until older leases leave room for them.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        *lock(&self.bytes) += bytes;
        let mut state = lock(&self.budget.state);
        (state.held, state.newest) = (state.held + bytes, state.newest + bytes);
        while !state.is_closed && state.held > self.budget.shared_bytes.max(state.newest) {
            state = wait(&self.budget.changed, state);
        }
        if state.is_closed { Err(Error::invalid("the loader was stopped")) } else { Ok(()) }
    }

    pub fn bytes(&self) -> usize {
        *lock(&self.bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.budget.state).held -= self.bytes();
        self.budget.changed.notify_all();
    }
}
