//! A Parquet file. Page checksums are not compared in a build for fuzzing.

use std::sync::Arc;

use colfmt::Bytes;
use colfmt_testing::Remote;

use crate::reading::{choice, read};

/// Whether its first rows were read.
pub fn run(file: &[u8]) -> bool {
    let bytes = Bytes::copy_from_slice(file);
    let choice = choice(file);
    // Seldom, because it starts threads.
    match choice % 11 {
        0 => read(Arc::new(Remote(bytes)), choice),
        _ => read(bytes, choice),
    }
}
