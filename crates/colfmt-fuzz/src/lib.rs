//! The fuzz targets, which libFuzzer drives from `fuzz/`, and seeded mutations drive as tests.
//!
//! Each module's `run` takes any bytes, says whether they were accepted, and panics on a fault.

#![allow(clippy::panic, clippy::unwrap_used, reason = "a panic is how a target reports a fault")]

pub mod codecs;
pub mod delta;
pub mod encryption;
pub mod filter;
pub mod geometry;
pub mod iceberg;
pub mod ipc;
pub mod lance;
pub mod parquet;
mod reading;
#[cfg(test)]
mod tests;
pub mod text;
pub mod variant;
