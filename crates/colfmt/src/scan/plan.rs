//! A scan's settings, checked against the dataset, and the task that they make of each member.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt_common::conform::{conform, readable};
use colfmt_common::decoded::nulls_of;
use colfmt_common::unite::pair_by_name;
use colfmt_expr::Predicate;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Purpose};
use colfmt_scan::pipeline::{Finish, Output, Pipeline, Task};
use colfmt_scan::selection::Selection;

use super::Scan;
use crate::dataset::{Member, keys};
use crate::{Dataset, Error, Result};

#[derive(Clone)]
pub(crate) struct Plan {
    pub dataset: Dataset,
    pub schema: SchemaRef,
    /// For each column of `schema`, its position in the dataset's.
    positions: Vec<usize>,
    pub predicate: Option<Predicate>,
    /// Out of the dataset's live rows.
    pub rows: Selection,
}

/// Where one member's values for a column of the output come from.
enum Supply {
    /// The next of the columns that are read.
    Read,
    /// A partition's value.
    Constant(ArrayRef),
    Nulls,
}

impl Plan {
    pub fn new(scan: &Scan) -> Result<Self> {
        Self::with_rows(scan, scan.is_whole())
    }

    /// `is_whole` says whether all rows come out, in their order.
    pub fn with_rows(scan: &Scan, is_whole: bool) -> Result<Self> {
        let dataset = if is_whole { &scan.dataset } else { scan.dataset.with_labels() };
        let contents = &dataset.0;
        if scan.batch_size == Some(0) || scan.threads == Some(0) {
            return Err(Error::invalid(
                "the batch size and the number of threads must be at least 1",
            ));
        }
        let columns = scan.projection.resolve(contents.schema.fields(), &contents.name)?;
        let (positions, fields): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let bind = |filter| {
            let limits = &contents.options.limits;
            Predicate::bind_with_keys(filter, &contents.schema, &contents.numeric_keys, limits)
        };
        Ok(Self {
            dataset: dataset.clone(),
            schema: dataset.schema_for(fields.into(), is_whole),
            positions,
            predicate: scan.filter.as_ref().map(bind).transpose()?,
            rows: scan.rows.clone()?,
        })
    }

    pub fn without_columns(self) -> Self {
        Self { schema: Arc::new(Schema::empty()), positions: Vec::new(), ..self }
    }

    /// The same columns of just these `rows`, which need no filter.
    pub fn of_rows(self, rows: Selection) -> Self {
        Self { rows, predicate: None, ..self }
    }

    pub fn run(
        self,
        batch_rows: usize,
        limit: Option<usize>,
        context: &Arc<ScanContext>,
    ) -> Pipeline {
        let (output, theirs) =
            (Output { schema: self.schema.clone(), batch_rows, limit }, context.clone());
        let members = 0..self.dataset.0.members.len();
        let tasks = members.filter_map(move |index| {
            self.task(&self.dataset.0.members[index], &theirs).transpose()
        });
        Pipeline::new(tasks, output, context.clone())
    }

    /// Those of [`Self::rows`] that match the filter.
    pub fn matching_rows(&self, context: &Arc<ScanContext>) -> Result<Selection> {
        if self.predicate.is_none() {
            return Ok(self.rows.clone());
        }
        let (mut pieces, mut end) = (Vec::new(), 0);
        for member in &self.dataset.0.members {
            let Some(task) = self.task(member, context)? else { continue };
            let matching =
                ranks_within(&member.fragment.live(context)?, &task.matching_rows(context)?);
            pieces.extend([Selection::none(member.first_row - end), matching]);
            end = member.rows().end;
        }
        pieces.push(Selection::none(self.rows.total() - end));
        Ok(Selection::concat(&pieces))
    }

    /// What is asked of `member`, unless it has none of the rows.
    pub fn task(&self, member: &Member, context: &ScanContext) -> Result<Option<Task>> {
        if !member.has_any(&self.rows) {
            return Ok(None);
        }
        let fragment = &member.fragment;
        let make = || {
            let filter =
                self.predicate.as_ref().map(|all| self.filter_for(member, all)).transpose()?;
            if filter.as_ref().and_then(Predicate::constant) == Some(false) {
                context.pruning.skipped_file();
                return Ok(None);
            }
            member.stored.iter().try_for_each(|(_, file)| file.check_unchanged())?;
            let (columns, finish) = self.columns_for(member)?;
            let selection = fragment.live(context)?.narrow(&self.rows.slice(member.rows()));
            let filter = filter.filter(|filter| filter.constant().is_none());
            Ok(Some(Task {
                filter,
                finish,
                ..Task::new(fragment.clone(), selection, columns.into())
            }))
        };
        make().map_err(|error: Error| error.with_file(fragment.name()))
    }

    fn filter_for(&self, member: &Member, predicate: &Predicate) -> Result<Predicate> {
        let (stored, mut constants) = (member.fragment.schema(), Vec::new());
        for (key, _) in
            member.partition.iter().filter(|(key, _)| stored.column_with_name(key).is_none())
        {
            let field = self.dataset.0.schema.field_with_name(key)?;
            constants.extend(partition_value(member, field)?.map(|value| (key, value)));
        }
        let value_of = |name: &str| {
            constants.iter().find(|(key, _)| *key == name).map(|(_, value)| value.clone())
        };
        predicate.with_constants(value_of)?.for_schema(stored)
    }

    pub fn columns_for(&self, member: &Member) -> Result<(Vec<ColumnRequest>, Option<Finish>)> {
        let (all, stored) = (&self.dataset.0.schema, member.fragment.schema());
        let pairs =
            (!Arc::ptr_eq(all, stored)).then(|| pair_by_name(all.fields(), stored.fields()));
        let (mut requests, mut supplies, mut as_read) = (Vec::new(), Vec::new(), true);
        for (&position, wanted) in self.positions.iter().zip(self.schema.fields()) {
            let Some(index) = pairs.as_ref().map_or(Some(position), |pairs| pairs[position]) else {
                supplies
                    .push(partition_value(member, wanted)?.map_or(Supply::Nulls, Supply::Constant));
                as_read = false;
                continue;
            };
            let field = readable(&stored.fields()[index], wanted.data_type());
            as_read &= field.data_type() == wanted.data_type();
            requests.push(ColumnRequest { index, field, purpose: Purpose::Output });
            supplies.push(Supply::Read);
        }
        let file = member.fragment.name();
        Ok((requests, (!as_read).then(|| finish(supplies, self.schema.clone(), file.into()))))
    }
}

fn partition_value(member: &Member, field: &Field) -> Result<Option<ArrayRef>> {
    let is_key = member.partition.iter().any(|(key, text)| key == field.name() && text.is_some());
    is_key.then(|| keys::value(&member.partition, field)).transpose()
}

fn finish(supplies: Vec<Supply>, schema: SchemaRef, file: String) -> Finish {
    Arc::new(move |read, rows| {
        let mut read = read.into_iter();
        let mut column = |supply: &Supply, wanted: &DataType| match supply {
            Supply::Read => {
                let array = read.next().ok_or_else(|| Error::invalid("it was not read"))?;
                conform(&array, wanted)
            }
            Supply::Constant(value) => {
                Ok(arrow_select::take::take(value, &UInt32Array::from_value(0, rows), None)?)
            }
            Supply::Nulls => nulls_of(wanted, rows),
        };
        let columns = supplies.iter().zip(schema.fields());
        columns
            .map(|(supply, field)| {
                column(supply, field.data_type())
                    .map_err(|error| error.with_column(field.name()).with_file(&file))
            })
            .collect()
    })
}

/// The inverse of [`Selection::narrow`]: which of the `live` rows are `chosen`.
fn ranks_within(live: &Selection, chosen: &Selection) -> Selection {
    if live.is_all() {
        return chosen.clone();
    }
    let gaps = live.complement();
    let (mut gaps, mut deleted) = (gaps.ranges().peekable(), 0);
    let ranks = chosen.ranges().map(|rows| {
        while let Some(gap) = gaps.next_if(|gap| gap.start < rows.start) {
            deleted += gap.len();
        }
        rows.start - deleted..rows.end - deleted
    });
    Selection::from_ranges(live.count(), ranks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_leave_out_deleted_rows() {
        let live = Selection::from_rows(10, [1, 2, 5, 6, 7, 9]);
        let ranks = ranks_within(&live, &Selection::from_rows(10, [2, 5, 7, 9]));
        assert_eq!((ranks.total(), ranks.ranges().collect()), (6, vec![1..3, 4..6]));
    }
}
