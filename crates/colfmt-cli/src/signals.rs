//! Ctrl-C, SIGTERM and SIGHUP, for the commands that write.
//!
//! A signal is only noted. The work then fails at its next step and unwinds, which removes all that
//! it has not committed, and the process ends by that signal.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, Ordering::SeqCst};

use colfmt::Result;
use colfmt::interrupt::{check_interrupt, interrupt_with, interrupted};

/// A later signal is a user who will not wait. An earlier one is a copy: `timeout` sends two.
const REPEAT_SECONDS: i64 = 2;

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static RECEIVED_AT: AtomicI64 = AtomicI64::new(0);
static HAS_NOTHING_TO_REMOVE: AtomicBool = AtomicBool::new(false);

/// From now on, a signal stops the work rather than the process.
pub fn catch() {
    interrupt_with(|_| if RECEIVED.load(SeqCst) == 0 { Ok(()) } else { Err(interrupted()) });
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler uses only atomics and calls that POSIX allows in one.
        unsafe {
            // What `nohup` or a shell has set to be ignored stays so.
            if libc::signal(signal, libc::SIG_IGN) != libc::SIG_IGN {
                libc::signal(signal, note as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
    }
}

extern "C" fn note(signal: c_int) {
    // SAFETY: it takes a null pointer.
    let now: i64 = unsafe { libc::time(std::ptr::null_mut()) };
    if RECEIVED.swap(signal, SeqCst) == 0 {
        RECEIVED_AT.store(now, SeqCst);
    }
    let first = RECEIVED_AT.load(SeqCst);
    if HAS_NOTHING_TO_REMOVE.load(SeqCst) || first > 0 && now - first >= REPEAT_SECONDS {
        end_if_received();
    }
}

/// Ends the process as the signal would have, so that a shell's loop stops too.
pub fn end_if_received() {
    if let signal @ 1.. = RECEIVED.load(SeqCst) {
        // SAFETY: neither call touches memory of ours.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// For `work` that comes before any output and may wait for ever: a signal ends the process at once.
pub fn before_output<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    HAS_NOTHING_TO_REMOVE.store(true, SeqCst);
    let outcome = check_interrupt().and_then(|()| work());
    HAS_NOTHING_TO_REMOVE.store(false, SeqCst);
    outcome
}
