//! Runs `object_store`'s futures for blocking callers.
//!
//! They run on a runtime of our own, so that a caller may be inside any other, or none. A forked
//! child has neither that runtime's threads nor a right to its connections, and makes its own.

use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, sync_channel};

use colfmt_common::threads::default_threads;
use colfmt_common::{Error, ErrorKind, Result};
use once_cell::race::OnceBox;
use tokio::runtime::{Builder, Runtime};

/// A value that each process makes for itself. Finding it takes no lock that another process made.
pub(super) struct PerProcess<T>(OnceBox<Slot<T>>);

struct Slot<T> {
    process: u32,
    value: OnceLock<Result<T>>,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let process = std::process::id();
        let slot = self
            .0
            .get_or_init(|| Box::new(Slot { process, value: OnceLock::new(), child: Self::new() }));
        if slot.process != process {
            return slot.child.get(make);
        }
        slot.value.get_or_init(make).as_ref().map_err(Error::clone)
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(std::mem::take(&mut self.value));
        }
    }
}

/// The outcome of a future that is running.
pub(super) struct Pending<T> {
    outcome: Receiver<Result<T>>,
    process: u32,
}

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        if self.process != std::process::id() {
            std::mem::forget(self);
            return Err(Error::invalid("this request was started before a fork"));
        }
        let stopped = |_| Error::new(ErrorKind::Io, "the request stopped unexpectedly");
        self.outcome.recv().map_err(stopped)?
    }
}

pub(super) fn start<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<Pending<T>> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    let runtime = RUNTIME.get(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(default_threads().min(8)).thread_name("colfmt-network");
        Ok(builder.enable_all().build()?)
    })?;
    let (sender, outcome) = sync_channel(1);
    runtime.spawn(async move { drop(sender.send(work.await)) });
    Ok(Pending { outcome, process: std::process::id() })
}

pub(super) fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    start(work)?.wait()
}
