//! What the benchmarks share: their files, and a way to time contestants side by side.

mod files;
mod race;
mod tables;

pub use files::{Workload, workloads};
pub use race::Races;
