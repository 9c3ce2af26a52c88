//! Tells a forked child from its parent, without a system call each time.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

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
