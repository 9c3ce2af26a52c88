//! Fragments side by side: the same rows, and the columns of one after those of the other.
//!
//! A column may come out in a type that its own does not widen to. Metadata says nothing of the
//! new values, so filters read such a column. All others prune as they do in their own fragment.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::Result;
use colfmt_common::cast::cast_exact;
use colfmt_common::conform::{Cast, align, check_extension, conform_by, readable};
use colfmt_common::metadata::RangeIndex;
use colfmt_common::unite::{pair_by_name, widens_to};
use colfmt_expr::{Condition, Match};

use super::memory::{MemoryColumn, MemoryFragment};
use crate::check::Checks;
use crate::context::ScanContext;
use crate::fragment::{
    ColumnReader, ColumnRequest, Fragment, Part, PruneResult, Purpose, converted,
};
use crate::layout_stats::LayoutStats;
use crate::metrics::PruningStage;
use crate::selection::Selection;
use crate::summary::{FileSummary, SummaryOptions};

/// Fragments that have the same rows. The first gives the name, the metadata, the deletions, the
/// layout and the parts; the others must be able to read any range of rows as a part.
pub struct Zipped {
    fragments: Vec<Arc<dyn Fragment>>,
    schema: SchemaRef,
    /// For each column, its fragment and its position there.
    sources: Vec<(usize, usize)>,
    cast: Cast,
}

impl Zipped {
    /// The columns of `first`, then those of each of `others`.
    pub fn new(first: Arc<dyn Fragment>, others: Vec<Arc<dyn Fragment>>) -> Self {
        let metadata = first.schema().metadata().clone();
        let fragments = [vec![first], others].concat();
        let mut fields = Vec::new();
        let mut sources = Vec::new();
        for (position, fragment) in fragments.iter().enumerate() {
            fields.extend_from_slice(fragment.schema().fields());
            sources.extend((0..fragment.schema().fields().len()).map(|index| (position, index)));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        Self { fragments, schema, sources, cast: cast_exact }
    }

    /// Of `fragments` that all have the same columns, each column from the one that is chosen for it.
    pub fn choosing(
        fragments: Vec<Arc<dyn Fragment>>,
        choices: impl Iterator<Item = usize>,
    ) -> Self {
        let schema = fragments[0].schema().clone();
        Self { fragments, schema, sources: choices.zip(0..).collect(), cast: cast_exact }
    }

    fn stored_field(&self, column: usize) -> &FieldRef {
        let (fragment, index) = self.sources[column];
        &self.fragments[fragment].schema().fields()[index]
    }

    fn is_cast(&self, column: usize) -> bool {
        self.schema.fields()[column] != *self.stored_field(column)
    }

    /// The fragment that has `column`, and what to ask it for.
    fn request(&self, column: &ColumnRequest) -> (usize, ColumnRequest) {
        let (fragment, index) = self.sources[column.index];
        let mut request = ColumnRequest { index, ..column.clone() };
        if self.is_cast(column.index) {
            request.field = readable(self.stored_field(column.index), column.field.data_type());
            request.purpose = Purpose::Output;
        }
        (fragment, request)
    }

    fn requests_of(&self, fragment: usize, columns: &[ColumnRequest]) -> Vec<ColumnRequest> {
        let own = columns.iter().filter(|column| self.sources[column.index].0 == fragment);
        own.map(|column| self.request(column).1).collect()
    }

    /// Puts each condition to the fragment that has its column, which `ask` gets the position of.
    fn ask_each(
        &self,
        conditions: &[&Condition],
        ask: impl Fn(usize, &[&Condition]) -> Result<Vec<PruneResult>>,
    ) -> Result<Vec<PruneResult>> {
        let mut results = vec![PruneResult::Whole(Match::Some); conditions.len()];
        let mut by_fragment = vec![(Vec::new(), Vec::new()); self.fragments.len()];
        for (position, condition) in conditions.iter().enumerate() {
            let Some((&column, below)) = condition.operand().positions().split_first() else {
                continue;
            };
            let fields = [&self.schema.fields()[column], self.stored_field(column)];
            if type_at(fields[0], below) != type_at(fields[1], below) {
                results[position] = PruneResult::Missing("it is cast to another type");
                continue;
            }
            let (fragment, index) = self.sources[column];
            by_fragment[fragment].0.push(position);
            by_fragment[fragment].1.push(condition.with_column(index));
        }
        for (fragment, (positions, own)) in by_fragment.into_iter().enumerate() {
            let found = ask(fragment, &Vec::from_iter(&own))?;
            positions.into_iter().zip(found).for_each(|(position, it)| results[position] = it);
        }
        Ok(results)
    }
}

/// `fragment` with more columns, each of which has one value in all rows.
pub fn with_constants(
    fragment: Arc<dyn Fragment>,
    constants: &[(FieldRef, ArrayRef)],
) -> Arc<dyn Fragment> {
    if constants.is_empty() {
        return fragment;
    }
    let columns = constants.iter().cloned();
    let (fields, columns) = columns.map(|(field, it)| (field, MemoryColumn::Constant(it))).unzip();
    Arc::new(beside(fragment, fields, columns))
}

/// `fragment` with the labels of its pandas range index as a last column.
pub fn with_labels(fragment: Arc<dyn Fragment>, index: &RangeIndex) -> Arc<dyn Fragment> {
    let schema = index.add_column(fragment.schema());
    let fields = schema.fields().last().into_iter().cloned().collect();
    Arc::new(Zipped {
        schema,
        ..beside(fragment, fields, vec![MemoryColumn::Labels(index.clone())])
    })
}

/// The name under which a scan gives each row's number.
pub const ROW_NUMBER: &str = "_rownum";

/// `fragment` with the numbers of its live rows, from `first`, as a last column.
pub fn with_row_numbers(
    fragment: Arc<dyn Fragment>,
    field: FieldRef,
    first: usize,
) -> Arc<dyn Fragment> {
    let numbers = MemoryColumn::RowNumbers { of: fragment.clone(), first };
    Arc::new(beside(fragment, vec![field], vec![numbers]))
}

fn beside(
    fragment: Arc<dyn Fragment>,
    fields: Vec<FieldRef>,
    columns: Vec<MemoryColumn>,
) -> Zipped {
    let added = MemoryFragment {
        name: fragment.name().to_owned(),
        schema: Arc::new(Schema::new(fields)),
        columns,
        rows: fragment.stored_rows(),
    };
    Zipped::new(fragment, vec![Arc::new(added)])
}

/// `fragment`, with `cast` applied wherever its types do not widen to those of `schema`.
pub fn with_types(fragment: Arc<dyn Fragment>, schema: &Schema, cast: Cast) -> Arc<dyn Fragment> {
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
    Arc::new(Zipped { schema, cast, ..Zipped::new(fragment, Vec::new()) })
}

impl Fragment for Zipped {
    fn name(&self) -> &str {
        self.fragments[0].name()
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        self.fragments.iter().any(|fragment| fragment.is_remote())
    }

    fn stored_rows(&self) -> usize {
        self.fragments[0].stored_rows()
    }

    fn live_rows(&self) -> usize {
        self.fragments[0].live_rows()
    }

    fn live(&self) -> Result<Selection> {
        self.fragments[0].live()
    }

    fn bounds(&self, column: usize) -> Option<ArrayRef> {
        let (fragment, index) = self.sources[column];
        self.fragments[fragment].bounds(index).filter(|_| !self.is_cast(column))
    }

    fn constant(&self, column: usize) -> Option<ArrayRef> {
        let (fragment, index) = self.sources[column];
        self.fragments[fragment].constant(index).filter(|_| !self.is_cast(column))
    }

    fn prune(&self, conditions: &[&Condition]) -> Vec<PruneResult> {
        let ask = |fragment: usize, own: &[&Condition]| Ok(self.fragments[fragment].prune(own));
        self.ask_each(conditions, ask).unwrap_or_default()
    }

    fn is_open(&self) -> bool {
        self.fragments.iter().all(|fragment| fragment.is_open())
    }

    fn prepare(&self, context: &ScanContext) -> Result<()> {
        self.fragments[0].prepare(context)
    }

    fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        self.fragments[0].layout_stats(&self.requests_of(0, columns), context)
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        self.fragments[0].part_ranges()
    }

    fn part(self: Arc<Self>, rows: Range<usize>, context: Arc<ScanContext>) -> Arc<dyn Part> {
        let parts = self.fragments.iter().map(|it| it.clone().part(rows.clone(), context.clone()));
        Arc::new(ZippedPart { parts: parts.collect(), zipped: self })
    }

    fn summary(&self, options: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        self.fragments[0].summary(options, context)
    }

    fn checks(self: Arc<Self>, context: Arc<ScanContext>) -> Checks {
        Box::new(self.fragments.clone().into_iter().flat_map(move |it| it.checks(context.clone())))
    }
}

struct ZippedPart {
    zipped: Arc<Zipped>,
    /// One for each fragment.
    parts: Vec<Arc<dyn Part>>,
}

impl Part for ZippedPart {
    fn decoded_bytes(&self, column: &ColumnRequest) -> u64 {
        let (part, request) = self.zipped.request(column);
        self.parts[part].decoded_bytes(&request)
    }

    fn starting_points(&self, column: &ColumnRequest) -> u64 {
        let (part, request) = self.zipped.request(column);
        self.parts[part].starting_points(&request)
    }

    fn test_cost(&self, column: &ColumnRequest) -> u64 {
        let (part, request) = self.zipped.request(column);
        self.parts[part].test_cost(&request)
    }

    fn prune(
        &self,
        stage: PruningStage,
        conditions: &[&Condition],
        rows: &Selection,
    ) -> Result<Vec<PruneResult>> {
        self.zipped.ask_each(conditions, |part, own| self.parts[part].prune(stage, own, rows))
    }

    fn without_index(&self) -> Option<Arc<dyn Part>> {
        let mut parts = self.parts.clone();
        parts[0] = parts[0].without_index()?;
        Some(Arc::new(Self { zipped: self.zipped.clone(), parts }))
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let mut by_part = Vec::new();
        for (position, part) in self.parts.iter().enumerate() {
            let own = self.zipped.requests_of(position, columns);
            let readers = if own.is_empty() { Vec::new() } else { part.readers(&own, selection)? };
            by_part.push(readers.into_iter());
        }
        let reader = |column: &ColumnRequest| {
            let stored = by_part[self.zipped.sources[column.index].0].next()?;
            if !self.zipped.is_cast(column.index) {
                return Some(stored);
            }
            let field = column.field.clone();
            let zipped = self.zipped.clone();
            Some(converted(stored, move |stored| {
                conform_by(stored, field.data_type(), zipped.cast)
                    .and_then(|array| check_extension(&array, &field).map(|()| array))
                    .map_err(|error| error.with_column(field.name()).with_file(zipped.name()))
            }))
        };
        Ok(columns.iter().filter_map(reader).collect())
    }
}

/// The type of `field`, or of the field of a struct at these `positions` within it.
fn type_at<'a>(field: &'a FieldRef, positions: &[usize]) -> Option<&'a DataType> {
    match (field.data_type(), positions) {
        (DataType::Struct(children), [first, below @ ..]) => type_at(children.get(*first)?, below),
        (other, _) => Some(other),
    }
}
