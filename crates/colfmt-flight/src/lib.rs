//! An Arrow Flight server for the datasets and tables in a folder.
//!
//! ```no_run
//! let server = colfmt_flight::ServerOptions::new().grants("grants.toml").bind("lake")?;
//! server.stop_on_signals()?;
//! println!("{}", server.url());
//! server.run()?;
//! # Ok::<(), colfmt::Error>(())
//! ```
//!
//! A request passes these modules in turn:
//!
//! ```text
//! gate      the token and its grants, a free stream, a time limit; a line in the log at the end
//! service   Flight's verbs, each on a thread that may block
//! access    the table, its version, and the view of it that the grant gives
//! query     the request as a scan, a take, a count or a search of that view
//! sanitize  for a restricted grant: a schema and batches that show nothing of the files
//! outbox    messages to the client, without copies and within a budget of bytes
//! ```

mod access;
mod call;
mod connections;
mod folder;
mod gate;
mod get;
mod grants;
mod grants_file;
mod options;
mod outbox;
mod put;
mod query;
mod sanitize;
mod server;
mod service;
mod streams;
mod tables;
mod ticket;
mod token;
mod upload;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use options::ServerOptions;
pub use server::Server;
pub use token::Token;

/// A request that panics must not take the others with it, and no lock here guards a half-made value.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
