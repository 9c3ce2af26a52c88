//! Merges runs of sorted rows. Of equal rows, those of an earlier run come first.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow_array::RecordBatch;
use arrow_row::Rows;
use arrow_select::interleave::interleave_record_batch;
use colfmt_common::interrupt::check_interrupt;

use super::keys::Keys;
use super::weights::weights;
use crate::Result;

/// What an array takes beside its buffers, which matters when batches have few rows.
const ARRAY_OVERHEAD: usize = 256;

/// Sorted rows, at least one.
pub struct Block {
    batch: RecordBatch,
    keys: Rows,
    weights: Vec<usize>,
}

impl Block {
    pub fn new(batch: RecordBatch, keys: &Keys) -> Result<Self> {
        Ok(Self { keys: keys.of(&batch)?, weights: weights(&batch), batch })
    }

    pub fn bytes(&self) -> usize {
        let arrays = self.batch.get_array_memory_size() + self.batch.num_columns() * ARRAY_OVERHEAD;
        arrays + self.keys.size() + size_of_val(&self.weights[..])
    }
}

pub type Run = Box<dyn Iterator<Item = Result<Block>> + Send>;

struct Cursor {
    rest: Run,
    run: usize,
    block: Block,
    row: usize,
    /// Which output batch the block last gave a row to, and its number among that one's sources.
    source: Option<(u64, usize)>,
}

/// Batches of about `batch_bytes`.
pub struct Merge {
    cursors: BinaryHeap<Box<Cursor>>,
    batch_bytes: usize,
    batches: u64,
}

impl Merge {
    pub fn new(runs: Vec<Run>, batch_bytes: usize) -> Result<Self> {
        let mut cursors = BinaryHeap::new();
        for (run, mut rest) in runs.into_iter().enumerate() {
            if let Some(block) = rest.next().transpose()? {
                cursors.push(Box::new(Cursor { rest, run, block, row: 0, source: None }));
            }
        }
        Ok(Self { cursors, batch_bytes, batches: 0 })
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        let mut sources = Vec::new();
        let mut picks = Vec::new();
        let mut bytes = 0;
        check_interrupt()?;
        self.batches += 1;
        while let Some(mut least) = self.cursors.peek_mut() {
            bytes += least.block.weights[least.row];
            if bytes > self.batch_bytes && !picks.is_empty() {
                break;
            }
            let source = match least.source {
                Some((batch, source)) if batch == self.batches => source,
                _ => {
                    sources.push(least.block.batch.clone());
                    least.source.insert((self.batches, sources.len() - 1)).1
                }
            };
            picks.push((source, least.row));
            if least.row + 1 < least.block.weights.len() {
                least.row += 1;
            } else if let Some(block) = least.rest.next().transpose()? {
                (least.block, least.row, least.source) = (block, 0, None);
            } else {
                PeekMut::pop(least);
            }
        }
        Ok(interleave_record_batch(&sources.iter().collect::<Vec<_>>(), &picks)?)
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.cursors.is_empty()).then(|| self.next_batch().inspect_err(|_| self.cursors.clear()))
    }
}

/// Reversed, because a heap gives its greatest.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.block.keys.row(other.row), other.run).cmp(&(self.block.keys.row(self.row), self.run))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
