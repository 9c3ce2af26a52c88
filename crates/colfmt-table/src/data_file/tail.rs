//! Lets a fingerprint use the bytes that opening its file has read.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use colfmt_common::sync::lock;
use colfmt_io::Source;

/// A source that keeps its tail until told to forget it. It has no identity, which is costly to
/// work out and of no use for a file that is opened only for its footer.
pub(super) struct KeptTail {
    source: Arc<dyn Source>,
    /// With its offset.
    tail: Mutex<Option<(u64, Bytes)>>,
}

impl KeptTail {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, tail: Mutex::default() }
    }

    pub fn forget(&self) {
        *lock(&self.tail) = None;
    }
}

impl Source for KeptTail {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn size(&self) -> io::Result<u64> {
        self.source.size()
    }

    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn read_tail(&self, length: usize) -> io::Result<(u64, Bytes)> {
        let (size, tail) = self.source.read_tail(length)?;
        *lock(&self.tail) = Some((size.saturating_sub(tail.len() as u64), tail.clone()));
        Ok((size, tail))
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let kept = lock(&self.tail).clone();
        let known = kept.as_ref().and_then(|(start, tail)| {
            tail.get(usize::try_from(offset.checked_sub(*start)?).ok()?..)?.get(..out.len())
        });
        let Some(known) = known else { return self.source.read_at(offset, out) };
        out.copy_from_slice(known);
        Ok(())
    }
}
