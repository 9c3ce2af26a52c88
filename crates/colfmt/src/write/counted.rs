//! A sink that knows how much it has taken.

use std::io::{self, IoSlice, Write};

use colfmt_io::storage::AtomicOutput;

use crate::Result;

pub struct Counted<W> {
    pub sink: W,
    pub bytes: u64,
}

impl<W> Counted<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, bytes: 0 }
    }
}

impl Counted<AtomicOutput> {
    /// Makes the file visible, and returns its size.
    pub fn commit(self) -> Result<u64> {
        self.sink.commit().map(|()| self.bytes)
    }
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|&taken| self.bytes += taken as u64)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.sink.write_vectored(slices).inspect(|&taken| self.bytes += taken as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
