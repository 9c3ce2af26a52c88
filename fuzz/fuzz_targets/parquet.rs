//! A Parquet file. Page checksums are not compared in a build for fuzzing.

#![no_main]

use std::io;
use std::sync::Arc;

use colfmt::{Bytes, Source};
use colfmt_fuzz::{choice, read};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (bytes, choice) = (Bytes::copy_from_slice(file), choice(file));
    // Seldom, because it starts threads.
    if choice % 11 == 0 { read(Arc::new(Remote(bytes)), choice) } else { read(bytes, choice) }
});

/// A file in memory whose reads are planned and merged as if they crossed a network.
struct Remote(Bytes);

impl Source for Remote {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, out)
    }

    fn is_remote(&self) -> bool {
        true
    }
}
