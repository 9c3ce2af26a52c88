//! Python's files, pipes and sockets as `Read` and `Write`.
//!
//! Going through their own methods respects their buffers and timeouts, and lets Ctrl-C end a
//! wait. They get memory that Python owns, since they may keep what they are given.

#![allow(unsafe_code)]

use std::io::{self, Read, Write};

use pyo3::exceptions::{PyBlockingIOError, PyOSError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::signals;

/// The most for one call. It stays in the cache, and little is copied in vain if a call is short.
const MAX_CALL_BYTES: usize = 256 << 10;

/// A method like `readinto` or `write`, which takes a buffer and says how much of it was used.
pub struct Method(pub Py<PyAny>);

impl Method {
    fn call(&self, buffer: &Bound<'_, PyAny>, length: usize) -> PyResult<usize> {
        buffer.py().check_signals()?;
        match self.0.bind(buffer.py()).call1((buffer,))?.extract()? {
            Some(used) if used <= length => Ok(used),
            Some(used) => Err(PyOSError::new_err(format!("{used} of {length} bytes were moved"))),
            None => Err(PyBlockingIOError::new_err("the file must be a blocking one")),
        }
    }
}

impl Read for Method {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = out.len().min(MAX_CALL_BYTES);
        Ok(signals::call(|py| {
            let buffer = PyByteArray::new_with(py, length, |_| Ok(()))?;
            let used = self.call(&buffer, length)?;
            // SAFETY: the GIL is held, and no Python code runs before the slice is dropped.
            let filled = unsafe { buffer.as_bytes() }.get(..used);
            let shrunk = || PyOSError::new_err("`readinto` has shrunk its buffer");
            out[..used].copy_from_slice(filled.ok_or_else(shrunk)?);
            Ok(used)
        })?)
    }
}

/// A `write` method, and the `flush` that goes with it.
pub struct Sink(pub Method, pub Option<Py<PyAny>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(MAX_CALL_BYTES)];
        Ok(signals::call(|py| self.0.call(&PyBytes::new(py, bytes), bytes.len()))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(flush) = &self.1 else { return Ok(()) };
        Ok(signals::call(|py| flush.call0(py).map(drop))?)
    }
}
