//! Divides tasks into parts, and a part that only one thread could work on into pieces.

use std::ops::Range;
use std::sync::Arc;

use colfmt_common::Result;

use super::sizes::{RUN_AHEAD_BYTES, Sizes};
use super::task::Task;
use crate::context::ScanContext;
use crate::fragment::Part;
use crate::selection::Selection;

/// A piece has at least so many pages, since the one at its start is decompressed twice.
const MIN_PAGES: u64 = 8;

/// A part, or a piece of one, that has selected rows.
#[derive(Clone)]
pub(super) struct QueuedPart {
    pub task: Arc<Task>,
    pub part: Arc<dyn Part>,
    /// Counted from the part's first row.
    pub selection: Selection,
    /// Whether all of the part's rows go out, so that each page is checked before the next is used.
    pub is_sequential: bool,
}

impl QueuedPart {
    /// The same rows of another `part`, less those that are `done`.
    pub fn rest_in(&self, part: Arc<dyn Part>, done: usize) -> Self {
        let selection = self.selection.window(done..self.selection.count());
        Self { part, selection, ..self.clone() }
    }

    /// Whether its filter is likely to take longer than starting a thread does.
    pub fn is_slow_to_open(&self) -> bool {
        let is_slow = self.selection.total() >= 50_000 || self.task.fragment.is_remote();
        self.task.filter.is_some() && is_slow
    }

    /// The rows of each piece, if it is worth dividing.
    ///
    /// Threads share a part by its columns, or else work on later parts as far as memory allows.
    /// That leaves a large part with one dominant column, which they can only share by rows.
    fn piece_rows(&self, threads: usize, batch_rows: usize) -> Option<usize> {
        let Self { task, part, selection, .. } = self;
        // Over a network, the pages that two pieces share would be fetched twice.
        if threads == 1 || !self.is_sequential || task.fragment.is_remote() {
            return None;
        }
        let pages: Vec<u64> = task.columns.iter().map(|c| part.starting_points(c)).collect();
        if pages.iter().all(|&pages| pages < 2 * MIN_PAGES) {
            return None;
        }
        let bytes = task.columns.iter().map(|c| part.decoded_bytes(c));
        let sizes = Sizes::new(bytes.collect(), selection.total());
        if sizes.total <= RUN_AHEAD_BYTES || sizes.is_balanced(threads) {
            return None;
        }
        let page_bytes = sizes.columns.iter().zip(pages).map(|(bytes, pages)| bytes / pages.max(1));
        let most = sizes.total / page_bytes.fold(1, u64::saturating_add) / MIN_PAGES;
        let wanted = sizes.total.div_ceil(RUN_AHEAD_BYTES).next_multiple_of(threads as u64);
        let rows = selection.total().div_ceil(wanted.min(most).max(1) as usize);
        // Whole batches, so that they end at the same rows on any number of threads.
        rows.checked_next_multiple_of(sizes.batch_rows(batch_rows))
    }
}

/// The parts of all tasks, in order.
pub(super) struct PartQueue {
    tasks: Box<dyn Iterator<Item = Result<Task>> + Send>,
    context: Arc<ScanContext>,
    batch_rows: usize,
    current: Option<(Arc<Task>, std::vec::IntoIter<Range<usize>>)>,
    /// What is left of a part that goes out in pieces, and the rows of each.
    rest: Option<(QueuedPart, usize)>,
}

impl PartQueue {
    pub fn new(
        tasks: Box<dyn Iterator<Item = Result<Task>> + Send>,
        context: Arc<ScanContext>,
        batch_rows: usize,
    ) -> Self {
        Self { tasks: Box::new(tasks.fuse()), context, batch_rows, current: None, rest: None }
    }

    fn next_part(&mut self) -> Option<Result<QueuedPart>> {
        loop {
            if let Some((task, ranges)) = &mut self.current
                && let Some(start) = ranges.as_slice().first().map(|rows| rows.start)
                && let Some(wanted) = task.selection.next_from(start)
                && let Some(rows) = ranges.find(|rows| wanted < rows.end)
            {
                let selection = task.selection.slice(rows.clone());
                let part = task.fragment.clone().part(rows, self.context.clone());
                let is_sequential = task.filter.is_none() && selection.is_all();
                return Some(Ok(QueuedPart { task: task.clone(), part, selection, is_sequential }));
            }
            let task = match self.tasks.next()? {
                Ok(task) => task,
                Err(error) => return Some(Err(error)),
            };
            let ranges = task.fragment.part_ranges().into_iter();
            self.current = Some((Arc::new(task), ranges));
        }
    }
}

impl Iterator for PartQueue {
    type Item = Result<QueuedPart>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut queued, piece_rows) = match self.rest.take() {
            Some(rest) => rest,
            None => match self.next_part()? {
                Ok(whole) => {
                    let piece_rows = whole.piece_rows(self.context.threads(), self.batch_rows);
                    (whole, piece_rows.unwrap_or(usize::MAX))
                }
                Err(error) => return Some(Err(error)),
            },
        };
        let rows = queued.selection.count();
        if piece_rows < rows {
            self.rest = Some((queued.rest_in(queued.part.clone(), piece_rows), piece_rows));
            queued.selection = queued.selection.window(0..piece_rows);
        }
        Some(Ok(queued))
    }
}
