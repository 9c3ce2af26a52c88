//! The files of an Iceberg table with a version hint, packed as for [`crate::lance`].

use crate::lance::unpack;
use crate::reading::{choice, read};

/// Whether its first rows were read.
pub fn run(input: &[u8]) -> bool {
    // A table may name files in a store, and no input may lead to a request.
    if input.windows(3).any(|window| window == b"://") {
        return false;
    }
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("t");
    unpack(input, &root) && read(&root, choice(input))
}
