//! The reader's byte sources.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use arrow_buffer::Buffer;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::error::changed;

pub struct Input {
    origin: Origin,
    position: u64,
}

enum Origin {
    Memory(Buffer),
    File { file: File, len: u64, modified: SystemTime },
    Sequential(Box<dyn Read + Send>),
}

impl Input {
    pub fn memory(bytes: Buffer) -> Self {
        Self { origin: Origin::Memory(bytes), position: 0 }
    }

    pub fn sequential(source: impl Read + Send + 'static) -> Self {
        Self { origin: Origin::Sequential(Box::new(source)), position: 0 }
    }

    pub fn file(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(Self::sequential(file));
        }
        let origin = Origin::File { file, len: metadata.len(), modified: metadata.modified()? };
        Ok(Self { origin, position: 0 })
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The whole length, if the input can seek.
    pub fn len(&self) -> Option<u64> {
        match &self.origin {
            Origin::Memory(bytes) => Some(bytes.len() as u64),
            Origin::File { len, .. } => Some(*len),
            Origin::Sequential(_) => None,
        }
    }

    /// Makes the input able to seek, and returns its length. `start` is what was read so far.
    pub fn make_seekable(&mut self, start: &[u8]) -> Result<u64> {
        if let Origin::Sequential(source) = &mut self.origin {
            let mut all = Pooled::new();
            append(&mut start.chain(source), usize::MAX, &mut all)?;
            self.origin = Origin::Memory(all.finish());
        }
        Ok(self.len().unwrap_or(0))
    }

    /// `count` bytes from `position`, of an input that can seek.
    pub fn read_at(&mut self, position: u64, count: usize) -> Result<Buffer> {
        self.seek(position)?;
        self.read(count)
    }

    pub fn seek(&mut self, position: u64) -> Result<()> {
        if let Origin::File { file, .. } = &mut self.origin {
            file.seek(SeekFrom::Start(position))?;
        }
        self.position = position;
        Ok(())
    }

    /// The next `count` bytes, or fewer if the input ends.
    pub fn read(&mut self, count: usize) -> Result<Buffer> {
        let mut out = Pooled::new();
        let bytes = match &mut self.origin {
            Origin::Memory(bytes) => {
                let start = self.position.min(bytes.len() as u64) as usize;
                bytes.slice_with_length(start, count.min(bytes.len() - start))
            }
            Origin::File { file, len, modified } => {
                let count = len.saturating_sub(self.position).min(count as u64) as usize;
                out.reserve(count)?;
                append(file, count, &mut out)?;
                let now = file.metadata()?;
                if now.len() != *len || now.modified()? != *modified {
                    return Err(changed().into());
                }
                out.finish()
            }
            Origin::Sequential(source) => {
                append(source, count, &mut out)?;
                out.finish()
            }
        };
        self.position += bytes.len() as u64;
        Ok(bytes)
    }
}

/// Adds up to `count` bytes to `out`, and says how many there were. `count` may be a mere claim, so
/// memory is taken as the bytes arrive.
pub fn append(source: &mut dyn Read, count: usize, out: &mut Pooled<u8>) -> Result<usize> {
    const MAX_PREALLOCATED_BYTES: usize = 32 << 20;
    let mut done = 0;
    while done < count {
        let room = match out.capacity() - out.len() {
            0 => done.max(MAX_PREALLOCATED_BYTES),
            room => room,
        };
        match source.read(out.spare(room.min(count - done))?) {
            Ok(0) => break,
            Ok(read) => {
                out.advance(read);
                done += read;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(done)
}
