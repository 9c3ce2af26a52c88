//! Opens a part: settles its rows, and deals its columns into lanes of about equal work.

use colfmt_common::Result;
use colfmt_io::storage::with_one_check;

use super::Shared;
use super::queue::QueuedPart;
use super::sizes::Sizes;
use crate::batches::ColumnBatches;
use crate::cascade;
use crate::fragment::{SizedArray, blame, fallback};

/// A step decodes several batches of a column while its page and dictionary are in the cache,
/// but not so many that the batches of all columns have left it before they are consumed.
const STEP_BYTES: u64 = 4 << 20;
const MAX_BATCHES_IN_STEP: u64 = 8;
/// Enough for the threads to even out, and few enough to search at every step.
const LANES_PER_THREAD: usize = 4;
/// Threads that share a smaller part mostly wait for each other. Each takes a part of its own.
const MIN_SHARED_BYTES: u64 = 128 << 10;

/// Columns that one thread decodes at a time.
pub(super) struct Lane {
    pub index: usize,
    /// Whether it is of a part's second attempt. Lanes of the first may still come back.
    pub is_retry: bool,
    /// The rows that all of its columns have decoded.
    pub done: usize,
    rows: usize,
    batch_rows: usize,
    columns: Vec<LaneColumn>,
}

struct LaneColumn {
    position: usize,
    batches: ColumnBatches,
    array_bytes: usize,
    /// Whether its last array was too large for another to be decoded in the same step.
    is_large: bool,
}

/// Arrays, each with the position of its column.
pub(super) type Decoded = Vec<(usize, SizedArray)>;

impl Lane {
    /// Goes on by so many `rows`, or by fewer if they turn out to be large. Columns that were
    /// decoded before that showed are then ahead of the lane.
    pub fn decode(&mut self, rows: usize) -> Result<Decoded> {
        let mut arrays = Vec::with_capacity(self.columns.len() * rows.div_ceil(self.batch_rows));
        let mut end = self.done + rows;
        for column in &mut self.columns {
            while let at = column.batches.rows_read()
                && at < end
            {
                if column.is_large && at > self.done {
                    end = at;
                    break;
                }
                let to_batch_end = (self.batch_rows - at % self.batch_rows).min(self.rows - at);
                let read = column.batches.read_within(to_batch_end, column.array_bytes)?;
                column.is_large = read.bytes as u64 > STEP_BYTES;
                arrays.push((column.position, read));
            }
        }
        self.done = end;
        Ok(arrays)
    }
}

/// A part that is ready to be decoded.
pub(super) struct OpenPart {
    pub rows: usize,
    pub columns: usize,
    pub batch_rows: usize,
    pub step_rows: usize,
    pub row_bytes: u64,
    /// Whether its columns can keep all threads busy, because none is most of the work.
    pub is_balanced: bool,
    /// Opening it ran a filter, or sent for its bytes.
    pub is_worth_opening_early: bool,
    pub lanes: Vec<Lane>,
    pub source: QueuedPart,
}

impl OpenPart {
    /// About what its wanted rows take once they are decoded.
    pub fn bytes(&self) -> u64 {
        self.row_bytes.saturating_mul(self.rows as u64)
    }
}

impl Shared {
    pub(super) fn open(&self, queued: &QueuedPart, limit: Option<usize>) -> Result<OpenPart> {
        let attempt = |queued: &_| with_one_check(|| self.try_open(queued, limit));
        attempt(queued).or_else(|error| {
            let part = fallback(&*queued.part, &error).ok_or(error)?;
            attempt(&queued.rest_in(part, 0))
        })
    }

    fn try_open(&self, source: &QueuedPart, limit: Option<usize>) -> Result<OpenPart> {
        let Self { context, output, .. } = self;
        let QueuedPart { task, part, .. } = source;
        let mut selection = source.selection.clone();
        if let Some(filter) = &task.filter {
            let remote = task.fragment.is_remote();
            selection =
                cascade::select(filter, part, remote, selection, &task.columns, limit, context)
                    .map_err(|error| blame(error, task.fragment.name()))?;
        }
        if let Some(limit) = limit {
            selection = selection.window(0..limit);
        }
        let wanted = if selection.is_none() { &[] } else { &*task.columns };
        let sizes =
            Sizes::new(wanted.iter().map(|c| part.decoded_bytes(c)).collect(), selection.total());
        let (row_bytes, batch_rows) = (sizes.row, sizes.batch_rows(output.batch_rows));
        let batches = (STEP_BYTES / row_bytes / batch_rows as u64).clamp(1, MAX_BATCHES_IN_STEP);

        let mut lanes = Vec::new();
        if !wanted.is_empty() {
            let columns = ColumnBatches::plan(part, wanted, &selection)?;
            let is_shared = context.threads() > 1 && sizes.total >= MIN_SHARED_BYTES;
            let max_lanes = if is_shared { context.threads() * LANES_PER_THREAD } else { 1 };
            lanes = deal(columns, &sizes, max_lanes, selection.count(), batch_rows);
        }
        Ok(OpenPart {
            rows: selection.count(),
            columns: wanted.len(),
            batch_rows,
            step_rows: batch_rows * batches as usize,
            row_bytes,
            is_balanced: sizes.is_balanced(context.threads()),
            is_worth_opening_early: task.filter.is_some() || task.fragment.is_remote(),
            lanes,
            source: source.clone(),
        })
    }
}

/// Gives each column, the largest first, to the lane with the least so far.
fn deal(
    columns: Vec<ColumnBatches>,
    sizes: &Sizes,
    lanes: usize,
    rows: usize,
    batch_rows: usize,
) -> Vec<Lane> {
    let lane = |index| {
        (0_u64, Lane { index, is_retry: false, done: 0, rows, batch_rows, columns: Vec::new() })
    };
    let mut lanes: Vec<_> = (0..lanes.min(columns.len())).map(lane).collect();
    let mut columns: Vec<_> = columns.into_iter().enumerate().collect();
    columns.sort_by_key(|&(position, _)| std::cmp::Reverse(sizes.columns[position]));
    for (position, batches) in columns {
        if let Some((load, lane)) = lanes.iter_mut().min_by_key(|(load, _)| *load) {
            *load = load.saturating_add(sizes.columns[position].max(1));
            let array_bytes = sizes.array_bytes(position);
            lane.columns.push(LaneColumn { position, batches, array_bytes, is_large: false });
        }
    }
    lanes.into_iter().map(|(_, lane)| lane).collect()
}
