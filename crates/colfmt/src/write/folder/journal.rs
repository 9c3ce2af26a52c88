//! Commits a write through [markers](colfmt_table::directory::markers), and settles what other writes left.
//!
//! Whoever creates a write's outcome decides it: its writer by a commit, or another by an abort.
//! That takes nothing from a store but `If-None-Match`, and no step depends on timing for safety.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_io::storage::{Entry, IfExists, Location};
use colfmt_table::directory::markers::{Commit, FileStamp, MarkedWrite, Marker, WriteId};

use crate::{Error, ErrorKind, Result};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A write without a heartbeat for so long is taken for dead.
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// An aborted write may still be uploading, so the markers that hide its files stay for so long.
const ABORTED_MARKERS_STAY: Duration = Duration::from_secs(7 * 24 * 3600);
const PARALLEL_DELETES: usize = 16;

/// The markers of one write.
#[derive(Clone)]
pub struct Journal {
    pub root: Location,
    pub id: WriteId,
}

impl Journal {
    fn marker(&self, marker: Marker) -> Location {
        self.root.join(&self.id.marker(marker))
    }

    /// Hides the write's files from now on.
    pub fn begin(&self) -> Result<()> {
        self.marker(Marker::Pending).write(&[], IfExists::Replace)
    }

    /// Makes the write's files count in place of `removed`. `false` if it was aborted first.
    pub fn commit(&self, removed: &[Entry]) -> Result<bool> {
        let removed = removed.iter().map(|file| FileStamp::new(&*file.name, file)).collect();
        let commit = serde_json::to_vec(&Commit { removed }).map_err(Error::invalid)?;
        let Err(error) = self.marker(Marker::Outcome).write(&commit, IfExists::Fail) else {
            return Ok(true);
        };
        // The request may have taken effect all the same.
        match self.abort() {
            Ok(false) => Ok(true),
            Ok(true) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Ok(true) => Err(error),
            Err(_) => Err(error.context("the folder has its old rows or all of the new")),
        }
    }

    /// Makes sure that the write's files never count. `false` if it was committed first.
    pub fn abort(&self) -> Result<bool> {
        let outcome = self.marker(Marker::Outcome);
        match outcome.write(&[], IfExists::Fail) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let is_empty = match outcome.read() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            content => content?.is_empty(),
        };
        // A commit that has ended has left room for another outcome, but no `pending`.
        Ok(is_empty && self.marker(Marker::Pending).is_file()?)
    }

    /// Deletes the files that the markers hide, and then the markers.
    pub fn end(&self, hidden: &[Location]) -> Result<()> {
        delete(hidden)?;
        // They now change nothing, so keys that may not delete can still append.
        let markers = [Marker::Alive, Marker::Pending, Marker::Outcome];
        let _ = markers.into_iter().try_for_each(|marker| self.marker(marker).delete());
        Ok(())
    }

    /// Completes what `write` has left, if it has an outcome. `now` is by the store's clock.
    pub fn settle(&self, write: &MarkedWrite, now: Option<SystemTime>) -> Result<()> {
        let hidden: Vec<_> = write.hidden.iter().map(|file| file.location.clone()).collect();
        let Some(pending) = write.pending.as_ref().filter(|_| write.commit.is_none()) else {
            return self.end(&hidden);
        };
        let Some(outcome) = &write.outcome else { return Ok(()) };
        let aborted = pending.modified.max(outcome.modified);
        let age = now.and_then(|now| now.duration_since(aborted).ok()).unwrap_or_default();
        if !self.root.is_remote() || age > ABORTED_MARKERS_STAY {
            return self.end(&hidden);
        }
        delete(&hidden)
    }

    /// Waits for a sign of life. Its last heartbeat was `last` when it was looked at `since`.
    pub fn is_alive(&self, last: Option<SystemTime>, since: Instant) -> Result<bool> {
        let pending = self.id.marker(Marker::Pending);
        let alive = self.id.marker(Marker::Alive);
        loop {
            let has_waited = since.elapsed() > MAX_SILENCE;
            let markers = self.root.files_starting_with(pending.trim_end_matches("pending"))?;
            let written = |name| markers.iter().find(|file| file.name == name).map(|f| f.modified);
            if written(&*pending).is_none() || written(&*alive) != last {
                return Ok(true);
            } else if has_waited {
                return Ok(false);
            }
            thread::sleep(HEARTBEAT / 4);
            check_interrupt()?;
        }
    }

    /// Shows other writers that this one is alive, until the result is dropped.
    pub fn heartbeat(&self) -> Result<Heartbeat> {
        let (marker, (stop, stopped)) = (self.marker(Marker::Alive), channel());
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // A store that fails also fails the write's own requests.
                let _ = marker.write(&[], IfExists::Replace);
            }
        };
        let thread = thread::Builder::new().name("colfmt-heartbeat".into()).spawn(beat)?;
        Ok(Heartbeat { stop, thread: Some(thread) })
    }
}

pub struct Heartbeat {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn delete(files: &[Location]) -> Result<()> {
    let is_remote = files.first().is_some_and(|file| file.is_remote());
    let threads = if is_remote { PARALLEL_DELETES } else { 1 };
    map_parallel(files.iter().collect(), threads, Location::delete).map(drop)
}
