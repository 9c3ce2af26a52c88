//! Merges runs of sorted rows. Of equal rows, those of an earlier run come first.
//!
//! A heap would compare each row many times, on one thread. Here it only finds where a batch ends
//! in each run, in strides of many rows. What lies before those ends is sorted anew, on any thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;
use std::vec;

use arrow_array::{Array, BinaryArray, RecordBatch};
use bytes::Bytes;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;

use super::keys::Keys;
use super::weights::weights;
use crate::Result;

/// What an array takes beside its buffers, which matters when batches have few rows.
const ARRAY_OVERHEAD: usize = 256;

/// Sorted rows, at least one.
pub struct Block {
    batch: RecordBatch,
    keys: BinaryArray,
    /// The weight of the rows before each, and of all. Only a lone row can outgrow the type.
    weights: Vec<u32>,
}

impl Block {
    pub fn new(batch: RecordBatch, keys: &Keys) -> Result<Self> {
        let mut total = 0;
        let weights = [0].into_iter().chain(weights(&batch)).map(|weight| {
            total += weight;
            total.try_into().unwrap_or(u32::MAX)
        });
        Ok(Self { keys: keys.of(&batch)?.try_into_binary()?, weights: weights.collect(), batch })
    }

    pub fn bytes(&self) -> usize {
        let arrays = self.batch.get_array_memory_size() + self.batch.num_columns() * ARRAY_OVERHEAD;
        arrays + self.keys.get_array_memory_size() + size_of_val(&self.weights[..])
    }

    /// The rows from `start` on that have at most this weight, or one.
    fn stride(&self, start: usize, weight: usize) -> Range<usize> {
        let limit = self.weights[start] as usize + weight;
        let more = self.weights[start + 2..].iter().take_while(|&&it| it as usize <= limit);
        start..start + 1 + more.count()
    }

    fn weight(&self, rows: &Range<usize>) -> usize {
        (self.weights[rows.end] - self.weights[rows.start]) as usize
    }
}

pub type Run = Box<dyn Iterator<Item = Result<Block>> + Send>;
/// Rows of a block.
type Slice = (Arc<Block>, Range<usize>);

struct Cursor {
    rest: Run,
    /// The next rows to be taken together, unless the run has ended.
    stride: Option<Slice>,
    /// What the batch that is being cut has of this run.
    taken: Vec<Slice>,
}

impl Cursor {
    /// Moves on to a stride of this weight, from a row of the present block.
    fn seek(&mut self, row: usize, weight: usize) -> Result<()> {
        let next = match self.stride.take().filter(|(block, _)| row < block.keys.len()) {
            Some((block, _)) => Some((block, row)),
            None => self.rest.next().transpose()?.map(|block| (Arc::new(block), 0)),
        };
        self.stride = next.map(|(block, row)| (block.clone(), block.stride(row, weight)));
        Ok(())
    }

    /// Takes the first `count` rows of its stride.
    fn take(&mut self, count: usize, weight: usize) -> Result<()> {
        let Some((block, rows)) = self.stride.as_ref().filter(|_| count > 0) else { return Ok(()) };
        let end = rows.start + count;
        match self.taken.last_mut() {
            Some((last, taken)) if Arc::ptr_eq(last, block) => taken.end = end,
            _ => self.taken.push((block.clone(), rows.start..end)),
        }
        self.seek(end, weight)
    }

    fn last_key(&self) -> Option<Bytes> {
        let (block, rows) = self.stride.as_ref()?;
        let [start, end] = [rows.end - 1, rows.end].map(|row| block.keys.offsets()[row] as usize);
        Some(block.keys.values().slice_with_length(start, end - start).into())
    }
}

/// Batches of at most about `batch_bytes`.
pub struct Merge {
    cursors: Vec<Cursor>,
    keys: Arc<Keys>,
    batch_bytes: usize,
    stride_bytes: usize,
    threads: usize,
    ready: vec::IntoIter<RecordBatch>,
}

impl Merge {
    pub fn new(
        runs: Vec<Run>,
        keys: Arc<Keys>,
        batch_bytes: usize,
        threads: usize,
    ) -> Result<Self> {
        // The parts of a stride that the runs add to a batch are then at most a quarter of it.
        let stride_bytes = batch_bytes / 4 / runs.len().max(1);
        let start = |rest| {
            let mut cursor = Cursor { rest, stride: None, taken: Vec::new() };
            cursor.seek(0, stride_bytes).map(|()| cursor)
        };
        let cursors = runs.into_iter().map(start).collect::<Result<_>>()?;
        Ok(Self {
            cursors,
            keys,
            batch_bytes,
            stride_bytes,
            threads,
            ready: vec::IntoIter::default(),
        })
    }

    /// The rows of the next batch, run by run.
    fn cut(&mut self) -> Result<Vec<RecordBatch>> {
        check_interrupt()?;
        let entry = |run, cursor: &Cursor| Some(Reverse((cursor.last_key()?, run)));
        let entries = self.cursors.iter().enumerate().filter_map(|(run, it)| entry(run, it));
        let mut heap: BinaryHeap<_> = entries.collect();
        let mut last = None;
        let mut bytes = 0;
        while let Some(Reverse((key, run))) = heap.pop()
            && let cursor = &mut self.cursors[run]
            && let Some((block, rows)) = &cursor.stride
        {
            bytes += block.weight(rows);
            if bytes > self.batch_bytes / 4 * 3 && last.is_some() {
                break;
            }
            cursor.take(rows.len(), self.stride_bytes)?;
            heap.extend(entry(run, cursor));
            last = Some((key, run));
        }
        let mut slices = Vec::new();
        for (run, cursor) in self.cursors.iter_mut().enumerate() {
            if let (Some((block, rows)), Some((key, last_run))) = (&cursor.stride, &last) {
                let is_before = |&row: &usize| (block.keys.value(row), run) < (&key[..], *last_run);
                cursor.take(count_while(rows.clone(), is_before), self.stride_bytes)?;
            }
            let taken = cursor.taken.drain(..);
            slices.extend(taken.map(|(block, rows)| block.batch.slice(rows.start, rows.len())));
        }
        self.cursors.retain(|cursor| cursor.stride.is_some());
        Ok(slices)
    }

    fn fill(&mut self) -> Result<()> {
        let mut cuts = Vec::new();
        while cuts.len() < self.threads && !self.cursors.is_empty() {
            cuts.push(self.cut()?);
        }
        cuts.retain(|slices| !slices.is_empty());
        let keys = &self.keys;
        self.ready = map_parallel(cuts, self.threads, |slices| keys.sort(&slices))?.into_iter();
        Ok(())
    }
}

/// How many of `rows` pass a test that only the first ones do.
fn count_while(rows: Range<usize>, test: impl Fn(&usize) -> bool) -> usize {
    let mut open = rows.clone();
    while !open.is_empty() {
        let middle = open.start.midpoint(open.end);
        open = if test(&middle) { middle + 1..open.end } else { open.start..middle };
    }
    open.start - rows.start
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0
            && let Err(error) = self.fill()
        {
            self.cursors.clear();
            return Some(Err(error));
        }
        self.ready.next().map(Ok)
    }
}
