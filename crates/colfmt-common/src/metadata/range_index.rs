//! pandas stores labels such as 2001, 2002, 2003 as a range in the metadata, and not as a column.
//! They belong to positions, so they must become a column before any row moves.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::Deserialize;

use super::pandas;
use crate::{Error, Result};

/// pandas' own name for an index that cannot be stored under its name.
const SPARE_COLUMN: &str = "__index_level_0__";

/// Whether pandas gives this name to an index that has none. A table that lacks it leaves it out.
pub fn is_unnamed_index(name: &str) -> bool {
    let level = name.strip_prefix("__index_level_").and_then(|rest| rest.strip_suffix("__"));
    level.is_some_and(|level| level.parse::<usize>().is_ok())
}

/// A range index with a name. One without only numbers the rows.
#[derive(Clone, Debug, Deserialize)]
pub struct RangeIndex {
    name: String,
    /// The name, unless a column has that already.
    #[serde(skip)]
    column: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// The index that `schema` describes.
    pub fn of(schema: &Schema) -> Option<Self> {
        let [level] = pandas::index_levels(schema.metadata())?.try_into().ok()?;
        let index: Self = serde_json::from_value(level).ok()?;
        let is_free = |name: &&str| schema.column_with_name(name).is_none();
        let column = [&index.name, SPARE_COLUMN].into_iter().find(is_free)?.to_owned();
        (index.step != 0).then_some(Self { column, ..index })
    }

    /// The name of its column.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// How many rows it labels. pandas ignores an index of another length than the data.
    pub fn rows(&self) -> usize {
        let span =
            (i128::from(self.stop) - i128::from(self.start)) * i128::from(self.step.signum());
        (span.max(0) as u128).div_ceil(self.step.unsigned_abs().into()) as usize
    }

    /// `schema` with the labels as its last column, which pandas makes the index again.
    pub fn add_column(&self, schema: &Schema) -> SchemaRef {
        let field = Field::new(&self.column, DataType::Int64, true);
        let mut metadata = schema.metadata().clone();
        pandas::KEY.edit(&mut metadata, |pandas| pandas::set_index(pandas, &self.name, &field));
        let fields: Vec<_> = schema.fields().iter().cloned().chain([field.into()]).collect();
        Arc::new(Schema::new_with_metadata(fields, metadata))
    }

    /// The labels of the rows at these positions.
    pub fn labels(&self, rows: impl Iterator<Item = usize>) -> ArrayRef {
        let label = |row| self.start.wrapping_add(self.step.wrapping_mul(row as i64));
        Arc::new(Int64Array::from_iter_values(rows.map(label)))
    }
}

/// Adds the labels of a named range index to batches that come whole and in order. Batches without
/// such an index pass unchanged.
pub struct Labeller {
    index: Option<RangeIndex>,
    schema: SchemaRef,
    rows: usize,
}

impl Labeller {
    /// For batches of this `schema`.
    pub fn new(schema: &SchemaRef) -> Self {
        Self::when(schema, |_| true)
    }

    /// Labels the rows only if the index's column `is_wanted`.
    pub fn when(schema: &SchemaRef, is_wanted: impl FnOnce(&str) -> bool) -> Self {
        let index = RangeIndex::of(schema).filter(|index| is_wanted(&index.column));
        let schema =
            index.as_ref().map_or_else(|| schema.clone(), |index| index.add_column(schema));
        Self { index, schema, rows: 0 }
    }

    /// The schema of what comes out.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The next batch, with its labels.
    pub fn label(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let Some(index) = &self.index else { return Ok(batch.clone()) };
        let labels = index.labels(self.rows..self.rows + batch.num_rows());
        self.rows += batch.num_rows();
        let columns = batch.columns().iter().cloned().chain([labels]).collect();
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    /// Fails if the rows were not those that the index was made for, so that the labels are false.
    pub fn finish(&self) -> Result<()> {
        match &self.index {
            Some(index) if index.rows() != self.rows && self.rows > 0 => {
                Err(Error::invalid(format_args!(
                    "the schema's pandas metadata has an index {:?} for {} rows, but there are {}; \
                     make that index a column before rows are chosen, or remove the metadata",
                    index.name,
                    index.rows(),
                    self.rows
                )))
            }
            _ => Ok(()),
        }
    }

    /// All of `batches` with their labels, and then any error of [`Self::finish`].
    pub fn label_all<E: From<Error>>(
        mut self,
        batches: impl Iterator<Item = Result<RecordBatch, E>>,
    ) -> impl Iterator<Item = Result<RecordBatch, E>> {
        batches.map(Some).chain([None]).filter_map(move |batch| match batch {
            Some(batch) => Some(batch.and_then(|batch| Ok(self.label(&batch)?))),
            None => self.finish().err().map(|error| Err(error.into())),
        })
    }
}
