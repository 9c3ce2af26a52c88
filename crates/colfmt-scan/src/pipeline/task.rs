//! What is asked of one fragment.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use colfmt_common::Result;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_expr::Predicate;

use super::sizes::REMOTE_PARTS;
use crate::cascade;
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Fragment, blame, fallback};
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
    /// What those rows must also match, as [`Predicate::for_schema`] made it for the fragment.
    pub filter: Option<Predicate>,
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
        Self { fragment, selection, filter: None, columns, finish: None }
    }

    /// The selected rows that match the filter, out of the fragment's stored rows.
    pub fn matching_rows(&self, context: &Arc<ScanContext>) -> Result<Selection> {
        let Some(filter) = &self.filter else { return Ok(self.selection.clone()) };
        let select = |rows: Range<usize>| {
            check_interrupt()?;
            let selected = self.selection.slice(rows.clone());
            if selected.is_none() {
                return Ok(selected);
            }
            let part = self.fragment.clone().part(rows, context.clone());
            let remote = self.fragment.is_remote();
            let select =
                |part| cascade::select(filter, &part, remote, selected.clone(), &[], None, context);
            select(part.clone()).or_else(|error| select(fallback(&*part, &error).ok_or(error)?))
        };
        let waiting = if self.fragment.is_remote() { REMOTE_PARTS } else { 1 };
        let threads = context.threads().max(waiting);
        let parts = || map_parallel(self.fragment.part_ranges(), threads, select);
        let parts = context.operation.run(parts).map_err(|it| blame(it, self.fragment.name()))?;
        Ok(Selection::concat(&parts))
    }
}
