//! Fits incoming batches to a table's columns, by name.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use colfmt_common::category_order::CategoryOrder;
use colfmt_common::{Error, Result, metadata};
use colfmt_lance::Schema;

use super::conform::{batch_of, conform, positions};
use super::declared::stored_order;
use super::table_version::TableVersion;

/// Turns batches of one schema into batches of some of a table's columns, in the table's order.
pub(super) struct Conformer {
    schema: Schema,
    names: Vec<String>,
    /// For each column, where the source has it, and what type it must take, if another.
    sources: Vec<(usize, Option<DataType>)>,
    order: CategoryOrder,
}

impl Conformer {
    /// For rows that join `base`, whose columns are then those of `table`.
    pub fn new(source: &SchemaRef, base: &TableVersion, table: &Schema) -> Result<Self> {
        metadata::check_crs(source, &table.to_arrow(), "the table")?;
        let unnamed = source.fields().iter().map(|field| field.name().as_str());
        let unnamed = unnamed.filter(|name| metadata::is_unnamed_index(name));
        let wanted = table.fields.iter().map(|field| field.name.as_str());
        let positions = positions(source.fields(), wanted.chain(unnamed))?;
        let (mut fields, mut sources) = (Vec::new(), Vec::new());
        for field in &table.fields {
            let Some(&position) = positions.get(field.name.as_str()) else { continue };
            let target = (!field.is_blob()).then(|| field.to_arrow().data_type().clone());
            fields.push(field.clone());
            sources.push((position, target));
        }
        if fields.is_empty() {
            return Err(Error::invalid("the new rows have no columns"));
        }
        let names = source.fields().iter().map(|field| field.name().clone()).collect();
        let mut order = CategoryOrder::new(source);
        if !order.columns().is_empty() {
            order.follow(&stored_order(base)?, &table.to_arrow());
        }
        let schema = Schema { fields, ..table.clone() };
        let mut conformer = Self { schema, names, sources, order };
        conformer.conform(&RecordBatch::new_empty(source.clone()))?;
        Ok(conformer)
    }

    /// For batches from whose own schema `schema` was made.
    pub fn unchanged(schema: Schema) -> Self {
        let names: Vec<_> = schema.fields.iter().map(|field| field.name.clone()).collect();
        let sources = (0..names.len()).map(|position| (position, None)).collect();
        Self { order: CategoryOrder::new(&schema.to_arrow()), sources, names, schema }
    }

    /// The table's columns that the source has.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn conform(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        if !batch.schema_ref().fields().iter().map(|field| field.name()).eq(&self.names) {
            return Err(Error::invalid("a batch has other columns than its schema announced"));
        }
        self.order.check(batch)?;
        let columns = self.sources.iter().map(|(position, target)| {
            let column = batch.column(*position);
            let Some(target) = target else { return Ok(column.clone()) };
            conform(column, target).map_err(|error| error.with_column(&self.names[*position]))
        });
        batch_of(&self.schema, columns.collect::<Result<_>>()?)
    }
}
