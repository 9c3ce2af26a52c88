//! Python's files, pipes and sockets as `Read` and `Write`.
//!
//! Going through their own methods respects their buffers and timeouts, and lets Ctrl-C end a
//! wait. They are lent views of our memory, so nothing is copied on the way.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::{self, Read, Write};

use pyo3::exceptions::{PyBlockingIOError, PyOSError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::signals;

/// A method like `readinto` or `write`, which takes a buffer and says how much of it was used.
pub struct Method(pub Py<PyAny>);

impl Method {
    /// # Safety
    ///
    /// `length` bytes at `start` must allow `access` during the call.
    unsafe fn lend(&self, start: *mut u8, length: usize, access: c_int) -> io::Result<usize> {
        Ok(signals::call(|py| {
            py.check_signals()?;
            // SAFETY: the view is released before the caller's promise ends. As for Python's own
            // buffered files, the method must not keep a part of it.
            let view = unsafe {
                let view = ffi::PyMemoryView_FromMemory(start.cast(), length as isize, access);
                Bound::from_owned_ptr_or_err(py, view)?
            };
            let used = self.0.bind(py).call1((&view,));
            let released = view.call_method0("release");
            match used.and_then(|used| released.map(|_| used))?.extract()? {
                Some(used) if used <= length => Ok(used),
                Some(used) => {
                    Err(PyOSError::new_err(format!("{used} of {length} bytes were moved")))
                }
                None => Err(PyBlockingIOError::new_err("the file must be a blocking one")),
            }
        })?)
    }
}

impl Read for Method {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `out` is ours to write.
        unsafe { self.lend(out.as_mut_ptr(), out.len(), ffi::PyBUF_WRITE) }
    }
}

/// A `write` method, and the `flush` that goes with it.
pub struct Sink(pub Method, pub Option<Py<PyAny>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: `bytes` is ours to read, and the view is read-only.
        unsafe { self.0.lend(bytes.as_ptr().cast_mut(), bytes.len(), ffi::PyBUF_READ) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(flush) = &self.1 else { return Ok(()) };
        Ok(signals::call(|py| flush.call0(py).map(drop))?)
    }
}
