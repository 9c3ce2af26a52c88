//! The declared order of the rows. Engines trust it, so the writer checks it.

use arrow_array::RecordBatch;
use arrow_ord::ord::make_comparator;
use arrow_schema::{Schema, SortOptions};
use colfmt_core::internal::SortingColumn;
use colfmt_scan::internal::unknown_column;
use colfmt_scan::{Error, Result};

use super::bounds::Order;
use super::column::Column;

#[derive(Default)]
pub struct Sorted {
    pub declared: Vec<SortingColumn>,
    /// The fields that are checked: those before the first float, since engines differ on where
    /// zeros and NaN belong.
    keys: Vec<(usize, SortOptions)>,
    previous: Option<RecordBatch>,
}

impl Sorted {
    pub fn new(
        schema: &Schema,
        columns: &[Column],
        names: &[(String, SortOptions)],
    ) -> Result<Self> {
        let (mut sorted, mut checked) = (Self::default(), true);
        for (name, options) in names {
            let all = schema.fields().iter().map(|field| field.name().as_str());
            let field = schema.index_of(name).map_err(|_| unknown_column(name, all, None))?;
            let is_key = |c: &Column| matches!(c.route.steps[..], [step] if step.index == field);
            let leaf = columns.iter().position(is_key).ok_or_else(|| {
                Error::invalid("rows cannot be declared sorted by a nested column").in_column(name)
            })?;
            let SortOptions { descending, nulls_first } = *options;
            sorted.declared.push(SortingColumn { leaf: leaf as i32, descending, nulls_first });
            checked &= columns[leaf].route.order != Some(Order::Float);
            sorted.keys.extend(checked.then_some((field, *options)));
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
            .map(|&(field, options)| {
                make_comparator(before.column(field), after.column(field), options)
            })
            .collect::<Result<Vec<_>, _>>()?;
        for row in 0..after.num_rows() {
            let mut orderings = comparators.iter().map(|compare| compare(row, row)).zip(&self.keys);
            if let Some((ordering, &(field, _))) = orderings.find(|(ordering, _)| ordering.is_ne())
                && ordering.is_gt()
            {
                let message =
                    format!("row {} is out of the declared order", first_row + row as u64);
                return Err(Error::invalid(message).in_column(after.schema().field(field).name()));
            }
        }
        Ok(())
    }
}
