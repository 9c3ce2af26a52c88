//! Work without the GIL that Ctrl-C still stops.
//!
//! Python only notes a signal, and runs its handler when it is asked. So long work calls [`check`]
//! as it goes, and work that may wait for a network runs on another thread. An exception, whether
//! of a handler or of any other Python code, is set aside while an [`Error`] unwinds the work.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use colfmt::interrupt::InterruptPoint;
use colfmt::{CancelToken, Error, ErrorKind, Result};
use pyo3::prelude::*;

use crate::error::exception;

/// A check takes the GIL, for which a busy thread makes it wait 5 ms.
const INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// Unset on threads that Python does not run, where taking the GIL might never succeed.
    static NEXT_CHECK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// Whether the work has reached a commit, and was not stopped there.
    static HAS_COMMITTED: Cell<bool> = const { Cell::new(false) };
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Lets [`check`] run handlers on this thread.
pub fn watch(_: Python<'_>) {
    NEXT_CHECK.set(Some(Instant::now() + INTERVAL));
}

/// Runs `work` without the GIL.
pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    // A loop in C, as in `list(scan)`, does not ask between its calls.
    py.check_signals()?;
    watch(py);
    HAS_COMMITTED.set(false);
    let outcome = py.detach(work);
    if HAS_COMMITTED.take() && outcome.is_ok() {
        // Python would raise this at its next step, as if the work had been stopped.
        py.check_signals().inspect_err(|raised| {
            drop(raised.add_note(py, "It came too late to stop the write, which is complete."));
        })?;
    }
    take_raised().map_or_else(|| outcome.map_err(exception), Err)
}

/// Like [`run`], for `work` that changes nothing. If it is `remote`, Ctrl-C cancels it, and does
/// not wait for it to stop.
pub fn read<T: Send + 'static>(
    py: Python<'_>,
    remote: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    if !remote {
        return run(py, work);
    }
    run(py, || {
        let (sender, outcome) = mpsc::channel();
        let token = CancelToken::new();
        let its_token = token.clone();
        thread::Builder::new()
            .name("colfmt-read".into())
            .spawn(move || sender.send(its_token.run(work)).ok())?;
        loop {
            match outcome.recv_timeout(INTERVAL) {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Timeout) => check().inspect_err(|_| token.cancel())?,
                Err(_) => return Err(stopped_unexpectedly()),
            }
        }
    })
}

/// Waits for a future whose work is done on other threads.
pub fn wait_for<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let mut future = pin!(future);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return outcome;
        }
        thread::park_timeout(INTERVAL);
        check()?;
    }
}

/// What the work asks between its steps.
pub fn check_at(moment: InterruptPoint) -> Result<()> {
    match moment {
        InterruptPoint::Working => check(),
        InterruptPoint::Committing => check_now().map(|()| HAS_COMMITTED.set(true)),
    }
}

/// Now and then, runs the handlers of the signals that have arrived.
pub fn check() -> Result<()> {
    match NEXT_CHECK.get() {
        // The work is unwinding, and its other threads may not know yet.
        Some(_) if RAISED.with_borrow(Option::is_some) => check_now(),
        Some(next) if Instant::now() >= next => check_now(),
        _ => Ok(()),
    }
}

/// [`check`], before a step that cannot be undone.
pub fn check_now() -> Result<()> {
    NEXT_CHECK.get().map_or(Ok(()), |_| call(|py| py.check_signals()))
}

/// Runs Python code from within work, unless that is already unwinding from an exception.
pub fn call<T>(code: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let failed = |cause: &str| Error::new(ErrorKind::Io, cause);
    if RAISED.with_borrow(Option::is_some) {
        return Err(failed("stopped by an exception"));
    }
    let attached = Python::try_attach(|py| {
        let outcome = code(py).map_err(|raised| {
            let error = failed(raised.to_string().trim_end_matches([':', ' ']));
            RAISED.set(Some(raised));
            error
        });
        NEXT_CHECK.set(NEXT_CHECK.get().map(|_| Instant::now() + INTERVAL));
        outcome
    });
    attached.unwrap_or_else(|| Err(failed("Python is shutting down")))
}

/// The exception that stopped this thread's work.
pub fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

pub fn stopped_unexpectedly() -> Error {
    Error::new(ErrorKind::Io, "the read stopped unexpectedly")
}

/// An interruption of another library's call, which only hears that its Arrow stream failed.
///
/// It is raised when Python code next runs. If this is dropped sooner, while the library's own
/// exception is on its way out, it takes that one's place: `except KeyboardInterrupt` then works
/// around `pyarrow.table(scan)`.
pub struct Interruption(Arc<Slot>);

type Slot = Mutex<Option<PyErr>>;

impl Interruption {
    pub fn new(raised: PyErr) -> Self {
        extern "C" fn raise(slot: *mut c_void) -> c_int {
            // SAFETY: Python calls this once, with the reference that was leaked below.
            let slot = unsafe { Arc::from_raw(slot.cast::<Slot>()) };
            let Some(raised) = take(&slot) else { return 0 };
            Python::attach(|py| raised.restore(py));
            -1
        }
        let slot = Arc::new(Mutex::new(Some(raised)));
        let leaked = Arc::into_raw(slot.clone()).cast_mut().cast();
        // SAFETY: this needs no GIL, and `leaked` stays valid until the call.
        unsafe { pyo3::ffi::Py_AddPendingCall(Some(raise), leaked) };
        Self(slot)
    }
}

impl Drop for Interruption {
    fn drop(&mut self) {
        if NEXT_CHECK.get().is_some() {
            Python::try_attach(|py| {
                if PyErr::occurred(py) {
                    take(&self.0).into_iter().for_each(|raised| raised.restore(py));
                }
            });
        }
    }
}

fn take(slot: &Slot) -> Option<PyErr> {
    slot.try_lock().ok()?.take()
}
