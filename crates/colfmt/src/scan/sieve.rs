//! A scan's columns, filter and layout, for batches that come from elsewhere than a dataset.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use colfmt_common::conform::conform;
use colfmt_common::metadata;
use colfmt_expr::Predicate;

use crate::{Filter, Limits, Result};
use colfmt_scan::plan::{Columns, Projection, Strings};

/// Makes of each batch what a [`Scan`](crate::Scan) with the same settings would.
pub struct Sieve {
    schema: SchemaRef,
    /// For each column of `schema`, its position in the input.
    positions: Vec<usize>,
    predicate: Option<Predicate>,
}

impl Sieve {
    /// `name` is what errors call the source of the batches, whose schema is `input`.
    pub fn new(
        name: &str,
        input: &Schema,
        numeric_keys: &[String],
        columns: Option<Vec<String>>,
        filter: Option<Filter>,
        strings: Option<Strings>,
        limits: &Limits,
    ) -> Result<Self> {
        let projection = Projection {
            columns: columns.map(Columns::Named),
            views: strings.map(|layout| layout == Strings::View),
            ..Projection::default()
        };
        let columns = projection.resolve(input.fields(), name)?;
        let (positions, fields): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let bind = |filter| Predicate::bind_with_keys(&filter, input, numeric_keys, limits);
        Ok(Self {
            schema: Arc::new(metadata::with_fields(input, fields)),
            positions,
            predicate: filter.map(bind).transpose()?,
        })
    }

    /// The schema of what comes out.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The chosen columns of the rows that match.
    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut chosen = batch.project(&self.positions)?;
        if let Some(predicate) = &self.predicate {
            let matches = BooleanArray::from(predicate.evaluate(batch)?);
            chosen = filter_record_batch(&chosen, &matches)?;
        }
        let columns = self.schema.fields().iter().zip(chosen.columns()).map(|(field, column)| {
            conform(column, field.data_type()).map_err(|error| error.with_column(field.name()))
        });
        let columns = columns.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(chosen.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema(), columns, &options)?)
    }
}
