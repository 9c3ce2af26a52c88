//! Random Arrow data, a comparison of values and a remote source, for the tests of colfmt's crates.

pub mod cells;
pub mod random;
mod remote;

pub use remote::Remote;
