//! Rows that wait to be encoded, and the slabs in which they leave.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::RecordBatch;

use super::schema::Step;
use super::weight;

/// So many small batches in a row are joined, since each holds far more memory than its rows.
const SMALL_BATCHES: usize = 64;
const SMALL_ROWS: usize = 32;

/// Rows that are encoded together. No page spans two slabs.
#[derive(Default)]
pub struct Slab {
    /// Each batch with the row at which it starts.
    batches: Vec<(usize, RecordBatch)>,
    pub rows: usize,
    pub weight: usize,
}

impl Slab {
    /// The parts of the batches that hold `rows`.
    pub fn pieces(&self, rows: Range<usize>) -> impl Iterator<Item = (&RecordBatch, Range<usize>)> {
        let first = self.batches.partition_point(|(start, _)| *start <= rows.start) - 1;
        let within = self.batches[first..].iter().take_while(move |(start, _)| *start < rows.end);
        within.map(move |(start, batch)| {
            (batch, rows.start.saturating_sub(*start)..batch.num_rows().min(rows.end - start))
        })
    }

    /// The weight of one leaf in `rows`.
    pub fn weigh(&self, rows: Range<usize>, steps: &[Step]) -> usize {
        let weights = self.pieces(rows).map(|(batch, rows)| weight::of_leaf(batch, rows, steps));
        weights.fold(0, usize::saturating_add)
    }
}

pub struct Pending {
    /// Each batch with its weight.
    batches: VecDeque<(RecordBatch, usize)>,
    rows: usize,
    weight: usize,
    small_at_end: usize,
    may_join: bool,
}

impl Pending {
    /// It keeps small batches apart unless it `may_join` them.
    pub fn new(may_join: bool) -> Self {
        Self { batches: VecDeque::new(), rows: 0, weight: 0, small_at_end: 0, may_join }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn push(&mut self, batch: RecordBatch) {
        let (rows, weight) = (batch.num_rows(), weight::of_rows(&batch, 0..batch.num_rows()));
        self.rows += rows;
        self.weight = self.weight.saturating_add(weight);
        self.batches.push_back((batch, weight));
        self.small_at_end = if rows < SMALL_ROWS { self.small_at_end + 1 } else { 0 };
        if self.may_join && self.small_at_end == SMALL_BATCHES {
            self.join_small_batches();
        }
    }

    fn join_small_batches(&mut self) {
        let first = self.batches.len() - std::mem::take(&mut self.small_at_end);
        let small = self.batches.range(first..).map(|(batch, _)| batch);
        let schema = self.batches[first].0.schema();
        // Batches that cannot be joined, say for their dictionaries, simply stay apart.
        if let Ok(joined) = arrow_select::concat::concat_batches(&schema, small) {
            let apart: usize = self.batches.drain(first..).map(|(_, weight)| weight).sum();
            (self.rows, self.weight) = (self.rows - joined.num_rows(), self.weight - apart);
            self.push(joined);
        }
    }

    /// Takes `max_rows` rows, or all if there are fewer. If they weigh over `max_weight`, it takes
    /// a power of two that does not, so that pages keep holding equal numbers of rows.
    pub fn take(&mut self, max_rows: usize, max_weight: usize) -> Slab {
        let mut rows = max_rows.min(self.rows);
        while rows > 1 && self.weight > max_weight && self.outweighs(rows, max_weight) {
            rows = 1 << (rows - 1).ilog2();
        }
        let mut slab = Slab::default();
        while slab.rows < rows
            && let Some((mut batch, mut weight)) = self.batches.pop_front()
        {
            let wanted = rows - slab.rows;
            if wanted < batch.num_rows() {
                let (rest, all) = (batch.slice(wanted, batch.num_rows() - wanted), weight);
                (batch, weight) = (batch.slice(0, wanted), weight::of_rows(&batch, 0..wanted));
                self.batches.push_front((rest, all - weight));
            }
            let start = slab.rows;
            slab.rows += batch.num_rows();
            slab.weight += weight;
            slab.batches.push((start, batch));
        }
        (self.rows, self.weight) = (self.rows - slab.rows, self.weight - slab.weight);
        self.small_at_end = self.small_at_end.min(self.batches.len());
        slab
    }

    fn outweighs(&self, mut rows: usize, mut limit: usize) -> bool {
        for (batch, whole) in &self.batches {
            if rows <= batch.num_rows() {
                return *whole > limit && weight::of_rows(batch, 0..rows) > limit;
            }
            let Some(left) = limit.checked_sub(*whole) else { return true };
            (rows, limit) = (rows - batch.num_rows(), left);
        }
        false
    }
}
