//! Lance data files.
//!
//! Use it through the `colfmt` crate.

pub mod file;
