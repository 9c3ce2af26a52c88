//! Tells a forked child from its parent, without a system call each time.

#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceBox;

use crate::{Error, Result};

/// Zero until it is first asked for.
static ID: AtomicU32 = AtomicU32::new(0);

/// As [`std::process::id`], which a small `take` would otherwise call many times.
#[inline]
pub fn process_id() -> u32 {
    match ID.load(Relaxed) {
        0 => watch_forks(),
        id => id,
    }
}

#[cold]
fn watch_forks() -> u32 {
    extern "C" fn update() {
        ID.store(std::process::id(), Relaxed);
    }
    // SAFETY: `update` takes no lock, so it may run in the child of a process with threads. Threads
    // that get here together each register it, which does no harm.
    if unsafe { libc::pthread_atfork(None, None, Some(update)) } == 0 {
        update();
    }
    std::process::id()
}

/// A value that each process makes for itself. Finding it takes no lock that another process made.
pub struct PerProcess<T>(OnceBox<Slot<T>>);

struct Slot<T> {
    process: u32,
    value: OnceLock<Result<T>>,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    /// No process has made it yet.
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// This process's value. `make` is called once, and its error is kept too.
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let process = std::process::id();
        let slot = self
            .0
            .get_or_init(|| Box::new(Slot { process, value: OnceLock::new(), child: Self::new() }));
        if slot.process != process {
            return slot.child.get(make);
        }
        slot.value.get_or_init(make).as_ref().map_err(Error::clone)
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.value));
        }
    }
}
