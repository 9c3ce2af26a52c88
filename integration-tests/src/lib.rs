//! Servers on 127.0.0.1, for tests and benchmarks.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "only tests use this")]

mod s3;
mod web;

pub use s3::S3Bucket;
pub use web::{Fault, WebServer};
