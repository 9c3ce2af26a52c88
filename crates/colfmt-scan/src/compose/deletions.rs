//! A fragment of which some rows no longer count.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use colfmt_common::Result;
use colfmt_expr::Condition;

use crate::check::Checks;
use crate::context::ScanContext;
use crate::fragment::{ColumnRequest, Fragment, Part, PruneResult};
use crate::layout_stats::LayoutStats;
use crate::selection::Selection;
use crate::summary::{FileSummary, SummaryOptions};

/// A fragment less its deleted rows. Its parts are those of the fragment, which prune as before.
pub struct WithDeletions<F> {
    /// All stored rows.
    pub stored: Arc<dyn Fragment>,
    /// How many of them are not deleted.
    pub live_rows: usize,
    /// Gives those rows. It is called only by a scan that wants some.
    pub read_live: F,
}

impl<F: Fn() -> Result<Selection> + Send + Sync + 'static> Fragment for WithDeletions<F> {
    fn name(&self) -> &str {
        self.stored.name()
    }

    fn schema(&self) -> &SchemaRef {
        self.stored.schema()
    }

    fn is_remote(&self) -> bool {
        self.stored.is_remote()
    }

    fn stored_rows(&self) -> usize {
        self.stored.stored_rows()
    }

    fn live_rows(&self) -> usize {
        self.live_rows
    }

    fn live(&self) -> Result<Selection> {
        (self.read_live)()
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        self.stored.bounds(column)
    }

    fn constant(&self, column: usize) -> Option<ArrayRef> {
        self.stored.constant(column)
    }

    fn prune(&self, conditions: &[&Condition]) -> Vec<PruneResult> {
        self.stored.prune(conditions)
    }

    fn is_open(&self) -> bool {
        self.stored.is_open()
    }

    fn prepare(&self, context: &ScanContext) -> Result<()> {
        self.stored.prepare(context)
    }

    fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        self.stored.layout_stats(columns, context)
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        self.stored.part_ranges()
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        self.stored.clone().part(rows, context)
    }

    fn summary(&self, options: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        let mut summary = self.stored.summary(options, context)?;
        // A Parquet file does not know which of its rows are deleted.
        if summary.groups.iter().map(|group| group.rows).sum::<u64>() > self.live_rows as u64 {
            let live = self.live()?;
            let mut end = 0;
            for group in &mut summary.groups {
                let stored = group.rows + group.deleted_rows;
                end += stored as usize;
                group.rows = live.slice(end - stored as usize..end).count() as u64;
                group.deleted_rows = stored - group.rows;
            }
        }
        Ok(summary)
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        self.stored.clone().checks(context)
    }
}
