//! Requests to `colfmt serve`, and an Arrow Flight client that sends them.
//!
//! ```text
//! GetFlightInfo(request as JSON) -> a schema, the table's version, and tickets
//! DoGet(each ticket in turn)     -> IPC messages, which `colfmt-ipc` checks in full
//! ```
//!
//! Every call blocks, hears cancellation, and may be made inside any async runtime or none.

mod access;
mod address;
mod answer;
mod client;
mod messages;
pub mod request;
mod runtime;
mod status;

pub use access::{Access, Token};
pub use address::is_server_url;
pub use answer::{Answer, Batches};
pub use client::Client;
