//! The files of a Delta Lake table, one after the other as for [`lance`](crate::lance).

use crate::lance::unpack;
use crate::reading::{choice, options, read};

/// Whether its log was read. Its rows are read too, as far as their files are there.
pub fn run(input: &[u8]) -> bool {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("t.delta");
    unpack(input, &root) && (read(&root, choice(input)) || options().open(&root).is_ok())
}
