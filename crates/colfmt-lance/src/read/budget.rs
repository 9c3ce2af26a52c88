//! How many rows a batch has room for. Lance does not record what its values take once decoded:
//! a few bytes of zstd, of a dictionary's keys or of a constant page can stand for gigabytes.
//!
//! So a reader measures what it decodes, and expects as much of the rows that follow. Where those
//! turn out far larger, it fails with an overflow, and the pipeline asks again for fewer.

use colfmt_common::Result;
use colfmt_common::error::overflow;
use colfmt_scan::fragment::SizedArray;
use colfmt_scan::pipeline::BATCH_BYTES;

/// What one array may take.
#[derive(Clone, Copy)]
pub struct Budget {
    pub bytes: usize,
}

impl Budget {
    pub fn is_limited(self) -> bool {
        self.bytes < usize::MAX
    }

    /// How many rows fit, if so many `rows` have taken so many `bytes`; at least one.
    pub fn rows_like(self, rows: usize, bytes: usize) -> usize {
        (self.bytes / bytes.div_ceil(rows.max(1)).max(1)).max(1)
    }

    /// The size at which so many `rows` are given up. A single row cannot be divided.
    pub fn limit(self, rows: usize) -> usize {
        let bytes = self.bytes.max(BATCH_BYTES as usize);
        if rows > 1 { bytes.saturating_add(bytes / 4) } else { usize::MAX }
    }
}

/// Fails with an overflow if `bytes` are over the `limit`.
pub fn check_limit(bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit { Err(overflow("the rows are too large for one batch")) } else { Ok(()) }
}

/// Decodes one top-level field.
pub trait FieldReader: Send {
    /// Between one and `rows` rows, and all of them if the `budget` has no limit.
    fn read(&mut self, rows: usize, budget: Budget) -> Result<SizedArray>;
}
