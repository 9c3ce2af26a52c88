//! Runs gRPC's futures for blocking callers.

use std::sync::mpsc::{RecvTimeoutError, sync_channel};

use colfmt_common::interrupt::{POLL_INTERVAL, check_interrupt};
use colfmt_common::process::PerProcess;
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};

/// That of this process: a forked child has none of its parent's threads.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get(|| {
        let threads = default_threads().min(4);
        let mut builder = Builder::new_multi_thread();
        Ok(builder.worker_threads(threads).thread_name("colfmt-flight").enable_all().build()?)
    })
}

/// Waits for `work`. An interruption drops it, which tells the server to stop.
pub fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, outcome) = sync_channel(1);
    let task = runtime()?.spawn(async move { drop(sender.send(work.await)) });
    loop {
        match outcome.recv_timeout(POLL_INTERVAL) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Timeout) => check_interrupt().inspect_err(|_| task.abort())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new(ErrorKind::Io, "the call to the server was dropped"));
            }
        }
    }
}
