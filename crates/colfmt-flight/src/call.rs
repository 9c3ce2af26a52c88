//! One request, from its admission to its line in the log.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use colfmt::CancelToken;
use serde::Serialize;
use tonic::{Code, Status};

use crate::connections::Admitted;
use crate::grants::Caller;
use crate::lock;
use crate::options::Log;
use crate::server::State;
use crate::streams::Stream;

/// Of each text in a line of the log, since a client chooses some of them.
const MAX_LOGGED_BYTES: usize = 2000;

/// A request that was let in. It holds its stream until all work for it has ended.
pub struct Call {
    pub state: Arc<State>,
    pub caller: Caller,
    pub cancel: CancelToken,
    // Dropped before the record, so that the stream is free once the log says that it has ended.
    pub _stream: Stream,
    pub _connection: Option<Admitted>,
    pub record: Arc<Record>,
}

impl Call {
    /// Does `work` on a thread that may block, and under the call's cancel token.
    pub fn spawn<T, F>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = Result<T, Status>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Self) -> Result<T, Status> + Send + 'static,
    {
        let call = self.clone();
        let task = tokio::task::spawn_blocking(move || call.cancel.run(|| work(&call)));
        async { task.await.unwrap_or_else(|_| Err(Status::internal("the server has failed"))) }
    }

    /// Why its work was cancelled.
    pub fn interruption(&self) -> Status {
        match self.record.started.elapsed() >= self.state.options.max_time {
            true => self.state.too_long(),
            false => Status::cancelled("the client has left"),
        }
    }
}

/// Cancels a call when it is dropped, as it is when the client leaves.
pub struct CancelOnDrop(pub CancelToken);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// What the log will say of a request. It is written when the record is dropped.
pub struct Record {
    log: Log,
    started: Instant,
    line: Mutex<Line>,
}

#[derive(Default, Serialize)]
struct Line {
    time: String,
    peer: Option<SocketAddr>,
    method: String,
    grant: Option<String>,
    table: Option<String>,
    status: String,
    rows: u64,
    milliseconds: u128,
    #[serde(skip_serializing_if = "String::is_empty")]
    error: String,
}

impl Record {
    pub fn new(log: &Log, method: &str, peer: Option<SocketAddr>) -> Self {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let line = Line { time, peer, method: shortened(method), ..Line::default() };
        Self { log: log.clone(), started: Instant::now(), line: Mutex::new(line) }
    }

    pub fn set_grant(&self, name: &str) {
        lock(&self.line).grant = Some(name.to_owned());
    }

    pub fn set_table(&self, name: &str) {
        lock(&self.line).table = Some(shortened(name));
    }

    pub fn add_rows(&self, rows: usize) {
        lock(&self.line).rows += rows as u64;
    }

    /// Notes the whole of an error, of which the client is told less.
    pub fn add_error(&self, error: impl Display) {
        let errors = &mut lock(&self.line).error;
        let separator = if errors.is_empty() { "" } else { "; " };
        *errors = shortened(&format!("{errors}{separator}{error}"));
    }

    /// Notes how the request has ended, unless that is known.
    pub fn finish(&self, failure: Option<&Status>) {
        let mut line = lock(&self.line);
        if line.status.is_empty() {
            line.status = format!("{:?}", failure.map_or(Code::Ok, Status::code));
            if line.error.is_empty() {
                line.error = shortened(failure.map_or("", Status::message));
            }
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.finish(Some(&Status::cancelled("the client has left")));
        let mut line = lock(&self.line);
        line.milliseconds = self.started.elapsed().as_millis();
        (self.log)(&serde_json::to_string(&*line).unwrap_or_default());
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LOGGED_BYTES)].to_owned()
}
