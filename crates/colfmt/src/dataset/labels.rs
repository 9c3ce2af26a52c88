//! A file's named pandas range index as one more column, for when its rows do not stay in place.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Schema, SchemaRef};
use colfmt_common::metadata::RangeIndex;
use colfmt_expr::{Condition, Match};
use colfmt_scan::PruningStage;
use colfmt_scan::cascade::PruneResult;
use colfmt_scan::check::Checks;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Fragment, Part};
use colfmt_scan::layout_stats::LayoutStats;
use colfmt_scan::selection::Selection;
use colfmt_scan::summary::{FileSummary, SummaryOptions};

use super::Member;
use crate::Result;

impl Member {
    /// The member with its labels as a last column, if it is a file that has some.
    pub(crate) fn labelled(self) -> Self {
        self.labelled_if(|_| true)
    }

    /// [`Self::labelled`], if the dataset's `schema` has a column for the labels.
    pub(crate) fn labelled_for(self, schema: &Schema) -> Self {
        let has_more = schema.fields().len() > self.fragment.schema().fields().len();
        if has_more { self.labelled_if(|column| schema.index_of(column).is_ok()) } else { self }
    }

    fn labelled_if(self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let index = (!self.is_of_table).then(|| RangeIndex::of(self.fragment.schema())).flatten();
        let fits = |index: &RangeIndex| {
            index.rows() == self.fragment.stored_rows()
                && is_wanted(index.column())
                && self.partition.iter().all(|(key, _)| key != index.column())
        };
        match index.filter(fits) {
            Some(index) => self.labelled_by(index),
            None => self,
        }
    }

    pub(crate) fn labelled_by(self, index: RangeIndex) -> Self {
        let schema = index.add_column(self.fragment.schema());
        Self { fragment: Arc::new(Labelled { stored: self.fragment, index, schema }), ..self }
    }
}

struct Labelled {
    stored: Arc<dyn Fragment>,
    index: RangeIndex,
    schema: SchemaRef,
}

impl Labelled {
    fn is_stored(&self, column: usize) -> bool {
        column < self.stored.schema().fields().len()
    }

    fn stored_columns(&self, columns: &[ColumnRequest]) -> Vec<ColumnRequest> {
        columns.iter().filter(|column| self.is_stored(column.index)).cloned().collect()
    }
}

impl Fragment for Labelled {
    fn name(&self) -> &str {
        self.stored.name()
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        self.stored.is_remote()
    }

    fn stored_rows(&self) -> usize {
        self.stored.stored_rows()
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        self.is_stored(column).then(|| self.stored.bounds(column))?
    }

    fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        self.stored.layout_stats(&self.stored_columns(columns), context)
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        self.stored.part_ranges()
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        let stored = self.stored.clone().part(rows.clone(), context);
        Arc::new(LabelledPart { fragment: self, stored, rows })
    }

    fn summary(&self, detail: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        self.stored.summary(detail, context)
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        self.stored.clone().checks(context)
    }
}

struct LabelledPart {
    fragment: Arc<Labelled>,
    stored: Arc<dyn Part>,
    rows: Range<usize>,
}

impl Part for LabelledPart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        match self.fragment.is_stored(column.index) {
            true => self.stored.decoded_bytes(column),
            false => (self.rows.len() * size_of::<i64>()) as u64,
        }
    }

    fn starting_points(&self, column: &ColumnRequest) -> u64 {
        match self.fragment.is_stored(column.index) {
            true => self.stored.starting_points(column),
            false => self.rows.len() as u64,
        }
    }

    fn test_cost(&self, column: &ColumnRequest) -> u64 {
        if self.fragment.is_stored(column.index) { self.stored.test_cost(column) } else { 0 }
    }

    fn prune(
        &self,
        stage: PruningStage,
        conditions: &[&Condition],
        rows: &Selection,
    ) -> Result<Vec<PruneResult>> {
        let is_stored = |condition: &&Condition| {
            condition.operand().positions().first().is_none_or(|&at| self.fragment.is_stored(at))
        };
        let stored: Vec<_> = conditions.iter().copied().filter(is_stored).collect();
        let mut found = self.stored.prune(stage, &stored, rows)?.into_iter();
        let prune = |condition| is_stored(condition).then(|| found.next()).flatten();
        let in_doubt = || PruneResult::Whole(Match::Some);
        Ok(conditions.iter().map(prune).map(|found| found.unwrap_or_else(in_doubt)).collect())
    }

    fn without_index(&self) -> Option<Arc<dyn Part>> {
        let (fragment, rows) = (self.fragment.clone(), self.rows.clone());
        Some(Arc::new(Self { fragment, stored: self.stored.without_index()?, rows }))
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let stored = self.fragment.stored_columns(columns);
        let mut readers =
            if stored.is_empty() { Vec::new() } else { self.stored.readers(&stored, selection)? };
        for (position, column) in columns.iter().enumerate() {
            if !self.fragment.is_stored(column.index) {
                let (first, ranges) = (self.rows.start, selection.ranges().collect::<Vec<_>>());
                let rows = ranges.into_iter().flatten().map(move |row| first + row);
                let (index, column) = (self.fragment.index.clone(), column.clone());
                readers.insert(position, Box::new(LabelReader { index, column, rows }));
            }
        }
        Ok(readers)
    }
}

struct LabelReader<R> {
    index: RangeIndex,
    column: ColumnRequest,
    rows: R,
}

impl<R: Iterator<Item = usize> + Send> ColumnReader for LabelReader<R> {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let labels = self.index.labels(self.rows.by_ref().take(rows));
        // It may be wanted as a dictionary.
        Ok(arrow_cast::cast(&labels, self.column.field.data_type())?)
    }
}
