//! How much the pipeline works on at once.

/// A batch of wide rows is cut to about this, whatever number of rows was asked for.
const BATCH_BYTES: u64 = 128 << 20;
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

    /// Whether the columns can keep all threads busy, because none is most of the work.
    pub fn is_balanced(&self, threads: usize) -> bool {
        self.columns.iter().all(|&bytes| bytes < self.total / threads as u64 / 5 * 4)
    }
}
