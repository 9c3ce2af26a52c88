//! The declared order of the rows. Engines trust it, so the writer checks it.

use arrow_array::cast::AsArray;
use arrow_array::{Array, Float64Array, RecordBatch};
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, Schema, SortOptions};
use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Result};
use colfmt_core::metadata::SortingColumn;

use super::bounds::Order;
use super::column::Column;

#[derive(Default)]
pub struct SortOrderCheck {
    pub declared: Vec<SortingColumn>,
    /// Each field, its direction, and whether it is a float.
    keys: Vec<(usize, SortOptions, bool)>,
    previous: Option<RecordBatch>,
}

impl SortOrderCheck {
    pub fn new(
        schema: &Schema,
        columns: &[Column],
        names: &[(String, SortOptions)],
    ) -> Result<Self> {
        let mut sorted = Self::default();
        for (name, options) in names {
            let all = schema.fields().iter().map(|field| field.name().as_str());
            let field = schema.index_of(name).map_err(|_| unknown_column(name, all, None))?;
            let is_key =
                |c: &Column| matches!(c.leaf_path.steps[..], [step] if step.index == field);
            let leaf = columns.iter().position(is_key).ok_or_else(|| {
                Error::invalid("rows cannot be declared sorted by a nested column")
                    .with_column(name)
            })?;
            let SortOptions { descending, nulls_first } = *options;
            sorted.declared.push(SortingColumn { leaf: leaf as i32, descending, nulls_first });
            let is_float = columns[leaf].leaf_path.order == Some(Order::Float);
            sorted.keys.push((field, *options, is_float));
        }
        Ok(sorted)
    }

    /// Checks a batch that has rows, the first of which is number `first_row` of the file.
    pub fn check(&mut self, batch: &RecordBatch, first_row: u64) -> Result<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let last = batch.num_rows() - 1;
        if let Some(previous) = &self.previous {
            self.compare(previous, &batch.slice(0, 1), first_row)?;
        }
        self.compare(&batch.slice(0, last), &batch.slice(1, last), first_row + 1)?;
        self.previous = Some(batch.slice(last, 1));
        Ok(())
    }

    /// Checks each row of `after`, which starts at `first_row`, against the same row of `before`.
    fn compare(&self, before: &RecordBatch, after: &RecordBatch, first_row: u64) -> Result<()> {
        let comparators = (self.keys.iter())
            .map(|&(field, options, is_float)| {
                let (before, after) = (before.column(field), after.column(field));
                let floats =
                    is_float.then(|| Ok::<_, Error>([as_floats(before)?, as_floats(after)?]));
                Ok((make_comparator(before, after, options)?, floats.transpose()?, field))
            })
            .collect::<Result<Vec<_>>>()?;
        for row in 0..after.num_rows() {
            let mut orderings = comparators.iter().map(|key| (key.0(row, row), key));
            if let Some((ordering, &(_, ref floats, field))) =
                orderings.find(|(ordering, _)| ordering.is_ne())
                && ordering.is_gt()
                && !floats.as_ref().is_some_and(|floats| is_order_ambiguous(floats, row))
            {
                let message =
                    format!("row {} is out of the declared order", first_row + row as u64);
                return Err(Error::invalid(message).with_column(after.schema().field(field).name()));
            }
        }
        Ok(())
    }
}

fn as_floats(array: &dyn Array) -> Result<Float64Array> {
    Ok(arrow_cast::cast(array, &DataType::Float64)?.as_primitive().clone())
}

/// Engines differ on where NaN belongs, and on which zero comes first.
fn is_order_ambiguous([before, after]: &[Float64Array; 2], row: usize) -> bool {
    let (a, b) = (before.value(row), after.value(row));
    before.is_valid(row) && after.is_valid(row) && (a.is_nan() || b.is_nan() || a == b)
}
