//! Reads the rows of windows into memory.
//!
//! A *load* is the rows of some consecutive batches: as a rule a whole window, but only its rest
//! after resuming, and only a part if the rows turn out not to fit.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_data::ArrayData;
use colfmt_common::buffer::Pooled;
use colfmt_common::error::{is_overflow, overflow};
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_io::storage::with_one_check;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::ColumnReader;
use colfmt_scan::layout_stats::Seek;
use colfmt_scan::pipeline::Finish;
use colfmt_scan::selection::Selection;

use super::budget::{MemoryBudget, Reservation};
use super::load::{DecodedRows, LoadedRows};
use super::row_groups::{RowGroup, RowGroups};
use super::staging::{CopiedRows, StagedRows};
use super::windows::{RowSlice, Window};

/// Rows are decoded in chunks of about this size, or of this much for each column.
const CHUNK_BYTES: usize = 900 << 10;
const COLUMN_BYTES: usize = 16 << 10;
/// Chunks start small and grow by this factor, since metadata may hide how large rows are.
const GROWTH: usize = 16;
/// What Arrow keeps for an array beside its buffers.
const ARRAY_BYTES: usize = 256;

pub(crate) struct RowReader {
    row_groups: Arc<RowGroups>,
    context: Arc<ScanContext>,
    budget: Arc<MemoryBudget>,
    batch_size: usize,
    /// The weight that fitted the budget last time, if there was one.
    fitting_weight: Option<u128>,
}

/// Rows of one group that one thread reads.
struct ReadTask {
    group: usize,
    /// Counted among the group's wanted rows.
    rows: Vec<Range<usize>>,
    /// Where they lie among the window's rows.
    in_window: Range<usize>,
    weight: u128,
}

impl RowReader {
    pub fn new(
        row_groups: Arc<RowGroups>,
        context: Arc<ScanContext>,
        budget: Arc<MemoryBudget>,
        batch_size: usize,
    ) -> Self {
        Self { row_groups, context, budget, batch_size, fitting_weight: None }
    }

    /// Loads the next of the window's `batches`: as many as fit, and at least one.
    pub fn load(&mut self, window: &Window, batches: Range<usize>) -> Result<DecodedRows> {
        let weight: u128 = window.pieces.iter().map(RowSlice::weight).sum();
        let batch_weight = weight.div_ceil((window.rows / self.batch_size) as u128);
        let max_batches = self.fitting_weight.map_or(u128::MAX, |fitting| fitting / batch_weight);
        let passes = (batches.len() as u128).div_ceil(max_batches.max(1)) as usize;
        let mut count = batches.len().div_ceil(passes);
        loop {
            let positions =
                batches.start * self.batch_size..(batches.start + count) * self.batch_size;
            match self.load_positions(window, positions) {
                Err(error) if is_overflow(&error) && count > 1 => count /= 2,
                Err(error) => return Err(error),
                Ok(load) => {
                    let room = (self.budget.bytes - self.budget.bytes / 8) as u128;
                    let weight = batch_weight * count as u128;
                    self.fitting_weight = Some(weight.saturating_mul(room) / load.bytes() as u128);
                    return Ok(load);
                }
            }
        }
    }

    fn load_positions(&self, window: &Window, positions: Range<usize>) -> Result<DecodedRows> {
        let reservation = self.budget.reservation();
        let may_overflow = positions.len() > self.batch_size;
        reservation.grow(window.rows * size_of::<u32>())?;
        let mut order = Pooled::<u32>::for_overwrite(window.rows)?;
        window.shuffle(&mut order);
        let chosen = (positions.len() < window.rows)
            .then(|| renumber(&mut order[positions.clone()], window.rows));
        let read = |task: ReadTask| {
            let group = &self.row_groups.groups[task.group];
            let mut rows = Selection::from_ranges(group.wanted.count(), task.rows);
            if let Some(chosen) = &chosen {
                let chosen = chosen.slice(task.in_window.start, task.in_window.len());
                rows = rows.narrow(&Selection::from_mask(chosen));
            }
            with_one_check(|| self.read(group, &rows, &reservation, may_overflow))
        };
        let chunks =
            map_parallel(self.tasks(window), self.row_groups.readers(&self.context), read)?;
        Ok(DecodedRows::new(chunks.into_iter().flatten().collect(), order, positions, reservation))
    }

    /// Loads `rows`, which count among all wanted rows. If they are more than a batch, it overflows
    /// where they do not fit the budget.
    pub fn load_rows(&self, rows: Vec<usize>) -> Result<DecodedRows> {
        let reservation = self.budget.reservation();
        let count = rows.len();
        reservation.grow(count * size_of::<u32>())?;
        let mut order = Pooled::<u32>::for_overwrite(count)?;
        let chosen = select(rows, self.row_groups.rows, &mut order);
        let mut tasks = Vec::new();
        let mut start = 0;
        let share = count.div_ceil(self.context.threads());
        for group in &self.row_groups.groups {
            let own = chosen.slice(start..start + group.wanted.count());
            start += group.wanted.count();
            // Without an index, each thread would go through all pages before its own.
            let max_rows =
                if group.seek == Seek::Pages { usize::MAX } else { share.max(group.rows_per_cut) };
            let part = |first: usize| (group, own.window(first..first.saturating_add(max_rows)));
            tasks.extend((0..own.count()).step_by(max_rows).map(part));
        }
        let may_overflow = count > self.batch_size;
        let read = |(group, rows): (&RowGroup, Selection)| {
            with_one_check(|| self.read(group, &rows, &reservation, may_overflow))
        };
        let chunks = map_parallel(tasks, self.row_groups.readers(&self.context), read)?;
        Ok(DecodedRows::new(chunks.into_iter().flatten().collect(), order, 0..count, reservation))
    }

    /// [`Self::load_rows`], from their staged copy.
    pub fn load_staged(&self, file: &Arc<StagedRows>, rows: Vec<usize>) -> Result<CopiedRows> {
        let max_bytes =
            if rows.len() > self.batch_size { self.budget.bytes / 2 } else { usize::MAX };
        CopiedRows::read(file, rows, self.budget.reservation(), max_bytes, self.context.threads())
    }

    /// Joins the pieces of a group where that spares reading pages twice, and leaves no thread idle.
    fn tasks(&self, window: &Window) -> Vec<ReadTask> {
        let total: u128 = window.pieces.iter().map(RowSlice::weight).sum();
        let share = total / self.context.threads() as u128;
        let mut tasks = Vec::<ReadTask>::new();
        for piece in &window.pieces {
            let group = &self.row_groups.groups[piece.group];
            let joins = |last: &ReadTask| {
                let gap = piece.rows.start - last.rows.last().map_or(0, |rows| rows.end);
                // Until its pages have been found once, each thread would go through them all.
                let is_unindexed = group.seek == Seek::Pages && self.fitting_weight.is_none();
                let is_worth_a_cut = last.weight > share && piece.rows.len() > group.rows_per_cut;
                is_unindexed || gap <= group.rows_per_cut && !is_worth_a_cut
            };
            match tasks.last_mut() {
                Some(last) if last.group == piece.group && joins(last) => {
                    last.rows.push(piece.rows.clone());
                    last.in_window.end += piece.rows.len();
                    last.weight += piece.weight();
                }
                last => {
                    let start = last.map_or(0, |last| last.in_window.end);
                    let rows = vec![piece.rows.clone()];
                    let in_window = start..start + piece.rows.len();
                    let weight = piece.weight();
                    tasks.push(ReadTask { group: piece.group, rows, in_window, weight });
                }
            }
        }
        tasks
    }

    /// These of a group's wanted `rows`. If it `may_overflow`, it does once it is over the budget.
    fn read(
        &self,
        group: &RowGroup,
        rows: &Selection,
        reservation: &Reservation,
        may_overflow: bool,
    ) -> Result<Vec<RecordBatch>> {
        let rows = &group.wanted.narrow(rows);
        let plan = &self.row_groups.plan;
        let mut chunks = Vec::new();
        let entry = &plan.snapshot.fragments[group.entry];
        if rows.is_none() {
            return Ok(chunks);
        }
        if let Some(file) = entry.file() {
            file.check_unchanged().map_err(|error| Error::from(error).with_file(file.name()))?;
        }
        let (columns, finish) = plan.columns_for(entry);
        let part = entry.fragment.clone().part(group.stored.clone(), self.context.clone());
        let mut readers = part.readers(&columns, rows)?;
        let chunk_bytes = CHUNK_BYTES.min(self.budget.bytes / 16).max(COLUMN_BYTES * columns.len());
        let mut left = rows.count();
        let mut longest = usize::MAX;
        let mut seen = HashSet::new();
        let mut length = (chunk_bytes / group.row_weight as usize).clamp(1, GROWTH);
        while left > 0 {
            length = length.min(left).min(longest);
            let arrays = match self.decode(&mut readers, finish.as_ref(), length) {
                // Such as more categories than their keys can count.
                Err(error) if is_overflow(&error) && length > 1 => {
                    longest = length / 2;
                    let rest = rows.window(rows.count() - left..rows.count());
                    readers = part.readers(&columns, &rest)?;
                    continue;
                }
                arrays => arrays?,
            };
            let bytes: usize = arrays.iter().map(|a| new_bytes(&a.to_data(), &mut seen)).sum();
            let options = RecordBatchOptions::new().with_row_count(Some(length));
            chunks.push(RecordBatch::try_new_with_options(plan.schema.clone(), arrays, &options)?);
            reservation.grow(bytes)?;
            if may_overflow && reservation.bytes() > self.budget.bytes {
                return Err(overflow("the rows do not fit the memory limit"));
            }
            left -= length;
            length = (length * chunk_bytes / bytes.max(length)).clamp(1, length * GROWTH);
        }
        Ok(chunks)
    }

    /// The next `rows` of each column.
    fn decode(
        &self,
        readers: &mut [Box<dyn ColumnReader>],
        finish: Option<&Finish>,
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let _turn = self.context.turn();
        let arrays = readers.iter_mut().map(|reader| reader.read(rows)).collect::<Result<_>>()?;
        match finish {
            Some(finish) => finish(arrays, rows),
            None => Ok(arrays),
        }
    }
}

/// `rows` out of `total`, with the number of each among them in `order`.
fn select(rows: Vec<usize>, total: usize, order: &mut [u32]) -> Selection {
    // A bit for every row is then no larger than a list, and spares the sort.
    if total / 64 <= rows.len() && u32::try_from(total).is_ok() {
        order.iter_mut().zip(rows).for_each(|(slot, row)| *slot = row as u32);
        return Selection::from_mask(renumber(order, total));
    }
    let mut sorted: Vec<(usize, usize)> = rows.into_iter().zip(0..).collect();
    sorted.sort_unstable();
    sorted.iter().zip(0..).for_each(|(&(_, place), number)| order[place] = number);
    Selection::from_rows(total, sorted.into_iter().map(|(row, _)| row))
}

/// Marks `rows` among that many, and numbers them anew as if there were no others.
fn renumber(rows: &mut [u32], total: usize) -> BooleanBuffer {
    let mut marks = BooleanBufferBuilder::new(total);
    marks.append_n(total, false);
    rows.iter().for_each(|&row| marks.set_bit(row as usize, true));
    let marks = marks.finish();
    let mut count = 0;
    let with_count = |word: u64| {
        count += word.count_ones();
        (word, count - word.count_ones())
    };
    let words: Vec<(u64, u32)> = marks.bit_chunks().iter_padded().map(with_count).collect();
    for row in rows {
        let (word, before) = words[*row as usize / 64];
        *row = before + (word & ((1 << (*row % 64)) - 1)).count_ones();
    }
    marks
}

/// The bytes of the buffers that have not been `seen`. Chunks may share a dictionary.
fn new_bytes(array: &ArrayData, seen: &mut HashSet<usize>) -> usize {
    let buffers = array.buffers().iter().chain(array.nulls().map(|nulls| nulls.buffer()));
    let unseen = buffers.filter(|buffer| seen.insert(buffer.data_ptr().addr().get()));
    let own: usize = unseen.map(|buffer| buffer.capacity()).sum();
    let below: usize = array.child_data().iter().map(|child| new_bytes(child, seen)).sum();
    ARRAY_BYTES + own + below
}
