//! Atomic output: a file that appears whole or not at all.

use std::io::{self, Write};

use colfmt_common::interrupt::{check_before_commit, check_interrupt};
use colfmt_common::{Error, ErrorKind, Result};

use super::Location;

/// What becomes of a file that is in an output's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// It stays, and the output fails with [`ErrorKind::AlreadyExists`]: perhaps at once, at the
    /// latest on commit. Of several outputs that race for one name, exactly one succeeds
    /// (on Google Cloud Storage and Azure, unless they are uploaded in parts).
    Fail,
    /// It is replaced in one step.
    Replace,
}

/// Bytes that nobody can see yet. Dropping them leaves nothing behind.
pub(super) trait Staged: Send + Sync {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
    fn release_descriptor(&mut self);
    /// Calls `check` after the slow part, while the bytes are still unseen.
    fn commit(self: Box<Self>, last: &[u8], check: fn() -> Result<()>) -> Result<()>;
}

/// A file that is being written. It appears on [`Self::commit`]; dropping it leaves nothing.
///
/// Writes to a disk are not buffered.
pub struct AtomicOutput {
    location: Location,
    /// After a failed write, that failure: the bytes have a hole, and must never be committed.
    staged: Result<Box<dyn Staged>>,
}

impl AtomicOutput {
    pub(super) fn new(location: Location, staged: Box<dyn Staged>) -> Self {
        Self { location, staged: Ok(staged) }
    }

    /// Where the file will appear.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Gives back its file descriptor until the next write, for a caller with many outputs.
    pub fn release_descriptor(&mut self) {
        if let Ok(staged) = &mut self.staged {
            staged.release_descriptor();
        }
    }

    /// Makes the file durable and visible, unless the program interrupts that.
    pub fn commit(self) -> Result<()> {
        self.location.with_location(self.staged?.commit(&[], check_before_commit))
    }
}

impl Write for AtomicOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let staged = self.staged.as_mut().map_err(|error| error.clone())?;
        let outcome =
            check_interrupt().and_then(|()| self.location.with_location(staged.append(bytes)));
        outcome.inspect_err(|error| self.staged = Err(error.clone()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn already_exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "the file already exists")
}
