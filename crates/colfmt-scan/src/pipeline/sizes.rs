//! How much the pipeline works on at once.

use crate::batches::BATCH_BYTES;

/// However many columns share a batch, each may have this much of it.
const MIN_COLUMN_BYTES: u64 = 16 << 20;
/// So many columns can each fill a whole batch before memory grows with their number.
const FULL_COLUMNS: u64 = 4;
/// What each thread beyond the first may decode of later parts while the consumer is waiting.
pub(super) const RUN_AHEAD_BYTES: u64 = 64 << 20;
/// Remote parts are opened this many at a time, so that their round trips overlap.
pub(super) const REMOTE_PARTS: usize = 12;

/// The decoded sizes of a part's wanted columns.
pub(super) struct Sizes {
    pub columns: Vec<u64>,
    pub total: u64,
    pub row: u64,
}

impl Sizes {
    pub fn new(columns: Vec<u64>, rows: usize) -> Self {
        let total = columns.iter().copied().fold(0, u64::saturating_add);
        Self { columns, total, row: (total / rows as u64).max(1) }
    }

    /// The rows of a batch, where that many were `asked` for.
    pub fn batch_rows(&self, asked: usize) -> usize {
        asked.min((BATCH_BYTES / self.row).max(1) as usize)
    }

    /// What one array of a column may take. Estimates can be far too low where values compress
    /// well, and a column is decoded without knowing what the others take.
    pub fn array_bytes(&self, column: usize) -> usize {
        let expected = u128::from(BATCH_BYTES) * u128::from(self.columns[column]);
        let expected = (expected / u128::from(self.total.max(1))) as u64;
        let even = FULL_COLUMNS * BATCH_BYTES / self.columns.len() as u64;
        expected.max(even).clamp(MIN_COLUMN_BYTES, BATCH_BYTES) as usize
    }

    /// Whether the columns can keep all threads busy, because none is most of the work.
    pub fn is_balanced(&self, threads: usize) -> bool {
        self.columns.iter().all(|&bytes| bytes < self.total / threads as u64 / 5 * 4)
    }
}
