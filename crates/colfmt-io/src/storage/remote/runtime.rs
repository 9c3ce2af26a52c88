//! Runs `object_store`'s futures for blocking callers.
//!
//! They run on a runtime of our own, so that a caller may be inside any other, or none. A forked
//! child has neither that runtime's threads nor a right to its connections, and makes its own.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};

use colfmt_common::interrupt::{POLL_INTERVAL, check_interrupt};
pub(super) use colfmt_common::process::PerProcess;
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

/// The outcome of a future that is running.
pub(super) struct Pending<T> {
    outcome: Receiver<Result<T>>,
    task: AbortHandle,
    process: u32,
}

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        if self.process != std::process::id() {
            std::mem::forget(self);
            return Err(Error::invalid("this request was started before a fork"));
        }
        self.outcome.recv().map_err(|_| stopped())?
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Io, "the request stopped unexpectedly")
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
    let task = runtime.spawn(async move { drop(sender.send(work.await)) }).abort_handle();
    Ok(Pending { outcome, task, process: std::process::id() })
}

pub(super) fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    start(work)?.wait()
}

/// [`run`] for work that changes nothing, and so may be dropped when its operation is cancelled.
pub(super) fn run_interruptibly<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let pending = start(work)?;
    loop {
        match pending.outcome.recv_timeout(POLL_INTERVAL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
            Err(RecvTimeoutError::Timeout) => {
                check_interrupt().inspect_err(|_| pending.task.abort())?;
            }
        }
    }
}
