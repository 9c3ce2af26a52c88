//! Arrow IPC, in and out.

#![allow(unsafe_code)]

use std::io::{self, IoSlice, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::path::PathBuf;

use colfmt::{Bytes, Result};
use colfmt_ipc::{Compression, Format, Pipe, ReadOptions, WriteOptions, Writer};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::choose;
use crate::file_object::{Method, Sink};
use crate::limits::{self, Settings};
use crate::signals::{self, run};
use crate::stream::BatchStream;

/// Whether it is the file format, and the name of the codec.
type Layout = (bool, String);

#[pyfunction]
pub fn ipc_from_path(
    py: Python<'_>,
    path: PathBuf,
    memory_map: bool,
    limits: Settings,
) -> PyResult<BatchStream> {
    let options = read_options(limits)?;
    let open = || match memory_map {
        // SAFETY: `read_ipc` asks of those who map a file that they leave it unchanged.
        true => unsafe { options.memory_map(&path) },
        false => options.open(&path),
    };
    run(py, open).map(BatchStream::from_reader)
}

/// Keeps a Python buffer in place for the arrays that point into it.
struct Exported(PyBuffer<u8>);

impl AsRef<[u8]> for Exported {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes are contiguous and stay while they are exported, and `read_ipc` asks
        // that they are left unchanged.
        self.0.as_slice_ptr().map_or(&[], |bytes| unsafe { bytes.as_ref() })
    }
}

#[pyfunction]
pub fn ipc_from_buffer(
    py: Python<'_>,
    buffer: PyBuffer<u8>,
    limits: Settings,
) -> PyResult<BatchStream> {
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the buffer is not contiguous"));
    }
    let options = read_options(limits)?;
    let bytes = Bytes::from_owner(Exported(buffer));
    run(py, || options.open_bytes(bytes)).map(BatchStream::from_reader)
}

#[pyfunction]
pub fn ipc_from_file(
    py: Python<'_>,
    readinto: Py<PyAny>,
    name: String,
    limits: Settings,
) -> PyResult<BatchStream> {
    let options = read_options(limits)?;
    run(py, || options.name(name).open_reader(Method(readinto))).map(BatchStream::from_reader)
}

#[pyfunction]
pub fn ipc_to_file(
    py: Python<'_>,
    rows: &BatchStream,
    layout: Layout,
    write: Py<PyAny>,
    flush: Option<Py<PyAny>>,
) -> PyResult<()> {
    let options = write_options(&layout)?;
    run(py, || send(rows, Sink(Method(write), flush), options).map(drop))
}

#[pyfunction]
pub fn ipc_to_pipe(
    py: Python<'_>,
    rows: &BatchStream,
    layout: Layout,
    descriptor: RawFd,
) -> PyResult<()> {
    let options = write_options(&layout)?;
    // SAFETY: the caller holds the open file that it belongs to.
    let pipe = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?;
    run(py, || send(rows, Interruptible(Pipe::new(pipe)), options).map(drop))
}

/// A signal ends a wait for the consumer, and its handler runs before the next.
struct Interruptible(Pipe);

impl Write for Interruptible {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        signals::check_now()?;
        self.0.write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn read_options(limits: Settings) -> PyResult<ReadOptions> {
    Ok(ReadOptions::default().limits(limits::parse(Some(limits))?))
}

fn write_options((is_file, compression): &Layout) -> PyResult<WriteOptions> {
    let format = if *is_file { Format::File } else { Format::Stream };
    let codecs =
        [("none", Compression::None), ("lz4", Compression::Lz4), ("zstd", Compression::Zstd)];
    let options = WriteOptions::default().format(format);
    Ok(options.compression(choose("compression", compression, codecs)?))
}

fn send<W: Write>(rows: &BatchStream, sink: W, options: WriteOptions) -> Result<W> {
    let mut writer = Writer::new(sink, rows.schema.clone(), options)?;
    loop {
        match rows.next_batch() {
            Ok(Some(batch)) => writer.write(&batch)?,
            Ok(None) => return signals::check_now().and_then(|()| writer.finish()),
            Err(error) => {
                writer.abort(&error);
                return Err(error);
            }
        }
    }
}
