//! Finished pages, and the sink with its position.

use std::io::Write;
use std::ops::Range;

use colfmt_common::Result;

use crate::container::BUFFER_ALIGNMENT;
use crate::proto::layouts::LayoutKind;

/// A page that is ready to be written.
pub struct EncodedPage {
    pub layout: LayoutKind,
    pub buffers: Vec<Vec<u8>>,
    pub rows: usize,
}

/// Ends in its sink, so that the columns can write to an [`AnyOutput`].
pub struct Output<W: ?Sized> {
    position: u64,
    sink: W,
}

pub type AnyOutput<'a> = Output<dyn Write + 'a>;

impl<W: Write> Output<W> {
    pub fn new(sink: W) -> Self {
        Self { position: 0, sink }
    }

    pub fn finish(mut self, last_bytes: &[u8]) -> Result<W> {
        self.sink.write_all(last_bytes)?;
        self.sink.flush()?;
        Ok(self.sink)
    }
}

impl<W: Write + ?Sized> Output<W> {
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Writes `bytes` at the next aligned position, and returns where they lie.
    pub fn buffer(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        let start = self.position.next_multiple_of(BUFFER_ALIGNMENT);
        self.sink.write_all(&[0; BUFFER_ALIGNMENT as usize][..(start - self.position) as usize])?;
        self.sink.write_all(bytes)?;
        self.position = start + bytes.len() as u64;
        Ok(start..self.position)
    }
}
