//! Tests across colfmt's crates: one binary, with a module for each topic.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "this is all tests")]

mod columns;
mod folders;
mod processes;
mod rows;
mod s3;
mod shards;
mod union;
mod web;
