//! What is asked of one fragment, and its division into parts.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::Result;
use crate::fragment::{ColumnRequest, Fragment};
use crate::selection::Selection;

/// Turns the columns read from a fragment, and their length, into the columns of the output.
pub type Finish = Arc<dyn Fn(Vec<ArrayRef>, usize) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// Some rows and columns of one fragment.
#[derive(Clone)]
pub struct Task {
    /// Where they are stored.
    pub fragment: Arc<dyn Fragment>,
    /// Which of its stored rows.
    pub selection: Selection,
    /// Which columns; none at all gives batches that only count rows.
    pub columns: Arc<[ColumnRequest]>,
    /// What is left to do where the fragment's columns are not the output's.
    pub finish: Option<Finish>,
}

impl Task {
    /// The `selection` of `columns`, as they are.
    pub fn new(
        fragment: Arc<dyn Fragment>,
        selection: Selection,
        columns: Arc<[ColumnRequest]>,
    ) -> Self {
        Self { fragment, selection, columns, finish: None }
    }
}

/// A part that has selected rows.
pub(super) struct QueuedPart {
    pub task: Arc<Task>,
    pub rows: Range<usize>,
}

/// The parts of all tasks, in order.
pub(super) struct PartQueue {
    tasks: Box<dyn Iterator<Item = Result<Task>> + Send>,
    current: Option<(Arc<Task>, std::vec::IntoIter<Range<usize>>)>,
}

impl PartQueue {
    pub fn new(tasks: Box<dyn Iterator<Item = Result<Task>> + Send>) -> Self {
        Self { tasks: Box::new(tasks.fuse()), current: None }
    }
}

impl Iterator for PartQueue {
    type Item = Result<QueuedPart>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((task, ranges)) = &mut self.current
                && let Some(start) = ranges.as_slice().first().map(|rows| rows.start)
                && let Some(wanted) = task.selection.next_from(start)
                && let Some(rows) = ranges.find(|rows| wanted < rows.end)
            {
                return Some(Ok(QueuedPart { task: task.clone(), rows }));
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
