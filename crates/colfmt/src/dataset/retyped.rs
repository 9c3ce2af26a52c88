//! A fragment that gives some of its columns in types that theirs do not widen to.
//!
//! Its metadata says nothing of the new values, so filters read those columns. All others prune
//! as before.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType::{self, Struct};
use arrow_schema::{FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::conform::{Cast, align, check_extension, conform_by, readable};
use colfmt_common::unite::{pair_by_name, widens_to};
use colfmt_expr::Condition;
use colfmt_scan::PruningStage;
use colfmt_scan::cascade::PruneResult;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Fragment, Part, Purpose, SizedArray};
use colfmt_scan::layout_stats::LayoutStats;
use colfmt_scan::selection::Selection;

use crate::Result;

/// `fragment`, with types that widen to those of the dataset's `schema`.
pub(super) fn fit(fragment: Arc<dyn Fragment>, schema: &Schema, cast: Cast) -> Arc<dyn Fragment> {
    let stored = fragment.schema();
    if schema.fields().get(..stored.fields().len()) == Some(stored.fields()) {
        return fragment;
    }
    let pairs = stored.fields().iter().zip(pair_by_name(stored.fields(), schema.fields()));
    let fitted = pairs.map(|(field, position)| match position {
        Some(position) => align(field, &schema.fields()[position], &widens_to),
        None => field.clone(),
    });
    let fields: Fields = fitted.collect();
    if fields == *stored.fields() {
        return fragment;
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, stored.metadata().clone()));
    Arc::new(Retyped { inner: fragment, schema, cast })
}

struct Retyped {
    inner: Arc<dyn Fragment>,
    schema: SchemaRef,
    cast: Cast,
}

impl Retyped {
    /// Whether the column, or the field of a struct, at these positions has another type.
    fn changes(&self, positions: &[usize]) -> bool {
        type_at(self.schema.fields(), positions) != type_at(self.inner.schema().fields(), positions)
    }

    fn is_as_stored(&self, column: usize) -> bool {
        self.schema.fields()[column] == self.inner.schema().fields()[column]
    }

    /// What the file is asked for in place of `column`.
    fn request(&self, column: &ColumnRequest) -> ColumnRequest {
        if self.is_as_stored(column.index) {
            return column.clone();
        }
        let stored = &self.inner.schema().fields()[column.index];
        let field = readable(stored, column.field.data_type());
        ColumnRequest { index: column.index, field, purpose: Purpose::Output }
    }

    fn requests(&self, columns: &[ColumnRequest]) -> Vec<ColumnRequest> {
        columns.iter().map(|column| self.request(column)).collect()
    }
}

fn type_at<'a>(fields: &'a Fields, positions: &[usize]) -> Option<&'a DataType> {
    let (&first, below) = positions.split_first()?;
    match fields.get(first)?.data_type() {
        Struct(children) if !below.is_empty() => type_at(children, below),
        other => Some(other),
    }
}

impl Fragment for Retyped {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }

    fn stored_rows(&self) -> usize {
        self.inner.stored_rows()
    }

    fn live_rows(&self) -> usize {
        self.inner.live_rows()
    }

    fn live(&self, context: &ScanContext) -> Result<Selection> {
        self.inner.live(context)
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        self.is_as_stored(column).then(|| self.inner.bounds(column))?
    }

    fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        self.inner.layout_stats(&self.requests(columns), context)
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        self.inner.part_ranges()
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        Arc::new(RetypedPart { inner: self.inner.clone().part(rows, context), fragment: self })
    }
}

struct RetypedPart {
    inner: Arc<dyn Part>,
    fragment: Arc<Retyped>,
}

impl Part for RetypedPart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        self.inner.decoded_bytes(&self.fragment.request(column))
    }

    fn starting_points(&self, column: &ColumnRequest) -> u64 {
        self.inner.starting_points(&self.fragment.request(column))
    }

    fn test_cost(&self, column: &ColumnRequest) -> u64 {
        self.inner.test_cost(&self.fragment.request(column))
    }

    fn prune(
        &self,
        stage: PruningStage,
        conditions: &[&Condition],
        rows: &Selection,
    ) -> Result<Vec<PruneResult>> {
        let is_cast =
            |condition: &Condition| self.fragment.changes(condition.operand().positions());
        let others: Vec<_> = conditions.iter().copied().filter(|c| !is_cast(c)).collect();
        let mut found = self.inner.prune(stage, &others, rows)?.into_iter();
        let each = conditions.iter().map(|condition| match is_cast(condition) {
            true => PruneResult::Missing("it is cast to another type"),
            false => found.next().unwrap_or(PruneResult::Ranges(Vec::new())),
        });
        Ok(each.collect())
    }

    fn without_index(&self) -> Option<Arc<dyn Part>> {
        Some(Arc::new(Self { inner: self.inner.without_index()?, fragment: self.fragment.clone() }))
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let readers = self.inner.readers(&self.fragment.requests(columns), selection)?;
        let wrap = |(inner, column): (_, &ColumnRequest)| -> Box<dyn ColumnReader> {
            if self.fragment.is_as_stored(column.index) {
                return inner;
            }
            Box::new(CastReader { inner, field: column.field.clone(), of: self.fragment.clone() })
        };
        Ok(readers.into_iter().zip(columns).map(wrap).collect())
    }
}

struct CastReader {
    inner: Box<dyn ColumnReader>,
    field: FieldRef,
    of: Arc<Retyped>,
}

impl CastReader {
    fn cast(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        conform_by(stored, self.field.data_type(), self.of.cast)
            .and_then(|array| check_extension(&array, &self.field).map(|()| array))
            .map_err(|error| error.with_column(self.field.name()).with_file(self.of.name()))
    }
}

impl ColumnReader for CastReader {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.inner.read(rows).and_then(|stored| self.cast(&stored))
    }

    fn read_within(&mut self, rows: usize, bytes: usize) -> Result<SizedArray> {
        let stored = self.inner.read_within(rows, bytes)?;
        Ok(SizedArray { array: self.cast(&stored.array)?, ..stored })
    }
}
