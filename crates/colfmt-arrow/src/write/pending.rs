//! Rows that wait to be encoded, and the row blocks in which they leave.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::RecordBatch;

use super::schema::PathStep;
use super::size;

/// So many small batches in a row are joined, since each holds far more memory than its rows.
const MAX_SMALL_BATCHES: usize = 64;
const SMALL_BATCH_ROWS: usize = 32;

/// Rows that are encoded together. No page spans two row blocks.
#[derive(Default)]
pub struct RowBlock {
    /// Each batch with the row at which it starts.
    batches: Vec<(usize, RecordBatch)>,
    pub rows: usize,
    pub size: usize,
}

impl RowBlock {
    /// The parts of the batches that hold `rows`.
    pub fn batch_ranges(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (&RecordBatch, Range<usize>)> {
        let first = self.batches.partition_point(|(start, _)| *start <= rows.start) - 1;
        let within = self.batches[first..].iter().take_while(move |(start, _)| *start < rows.end);
        within.map(move |(start, batch)| {
            (batch, rows.start.saturating_sub(*start)..batch.num_rows().min(rows.end - start))
        })
    }

    /// The size of one leaf in `rows`.
    pub fn plain_size(&self, rows: Range<usize>, steps: &[PathStep]) -> usize {
        let weights =
            self.batch_ranges(rows).map(|(batch, rows)| size::of_leaf(batch, rows, steps));
        weights.fold(0, usize::saturating_add)
    }
}

pub struct PendingRows {
    /// Each batch with its size.
    batches: VecDeque<(RecordBatch, usize)>,
    rows: usize,
    size: usize,
    small_at_end: usize,
    may_join: bool,
}

impl PendingRows {
    /// It keeps small batches apart unless it `may_join` them.
    pub fn new(may_join: bool) -> Self {
        Self { batches: VecDeque::new(), rows: 0, size: 0, small_at_end: 0, may_join }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn push(&mut self, batch: RecordBatch) {
        let rows = batch.num_rows();
        let size = size::of_rows(&batch, 0..batch.num_rows());
        self.rows += rows;
        self.size = self.size.saturating_add(size);
        self.batches.push_back((batch, size));
        self.small_at_end = if rows < SMALL_BATCH_ROWS { self.small_at_end + 1 } else { 0 };
        if self.may_join && self.small_at_end == MAX_SMALL_BATCHES {
            self.join_small_batches();
        }
    }

    fn join_small_batches(&mut self) {
        let first = self.batches.len() - std::mem::take(&mut self.small_at_end);
        let small = self.batches.range(first..).map(|(batch, _)| batch);
        let schema = self.batches[first].0.schema();
        // Batches that cannot be joined, say for their dictionaries, simply stay apart.
        if let Ok(joined) = arrow_select::concat::concat_batches(&schema, small) {
            let apart: usize = self.batches.drain(first..).map(|(_, size)| size).sum();
            (self.rows, self.size) = (self.rows - joined.num_rows(), self.size - apart);
            self.push(joined);
        }
    }

    /// Takes `max_rows` rows, or all if there are fewer. If they take over `max_bytes`, it takes
    /// a power of two that does not, so that pages keep holding equal numbers of rows.
    pub fn take(&mut self, max_rows: usize, max_bytes: usize) -> RowBlock {
        let mut rows = max_rows.min(self.rows);
        while rows > 1 && self.size > max_bytes && self.exceeds(rows, max_bytes) {
            rows = 1 << (rows - 1).ilog2();
        }
        let mut block = RowBlock::default();
        while block.rows < rows
            && let Some((mut batch, mut size)) = self.batches.pop_front()
        {
            let wanted = rows - block.rows;
            if wanted < batch.num_rows() {
                let rest = batch.slice(wanted, batch.num_rows() - wanted);
                let all = size;
                (batch, size) = (batch.slice(0, wanted), size::of_rows(&batch, 0..wanted));
                self.batches.push_front((rest, all - size));
            }
            let start = block.rows;
            block.rows += batch.num_rows();
            block.size += size;
            block.batches.push((start, batch));
        }
        (self.rows, self.size) = (self.rows - block.rows, self.size - block.size);
        self.small_at_end = self.small_at_end.min(self.batches.len());
        block
    }

    fn exceeds(&self, mut rows: usize, mut limit: usize) -> bool {
        for (batch, whole) in &self.batches {
            if rows <= batch.num_rows() {
                return *whole > limit && size::of_rows(batch, 0..rows) > limit;
            }
            let Some(left) = limit.checked_sub(*whole) else { return true };
            (rows, limit) = (rows - batch.num_rows(), left);
        }
        false
    }
}
