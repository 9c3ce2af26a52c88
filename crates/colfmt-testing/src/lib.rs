//! Random Arrow data, and a comparison of values, for the tests of colfmt's crates.

pub mod cells;
pub mod random;
