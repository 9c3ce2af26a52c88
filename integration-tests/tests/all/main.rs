//! Tests across colfmt's crates: one binary, with a module for each topic.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "this is all tests")]

mod batch_sources;
mod columns;
mod combinators;
mod damage;
mod delta;
mod disk_cache;
mod encryption;
mod fixtures;
mod folder_writes;
mod folders;
mod formats;
mod full_text;
mod histories;
mod lazy;
mod limits;
mod loader;
mod processes;
mod rows;
mod s3;
mod scalar_indexes;
mod search;
mod sessions;
mod shards;
mod tables;
mod union;
mod web;
