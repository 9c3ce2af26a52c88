//! Rows of several files for an upsert, with marks of the columns that each file has.

use std::collections::VecDeque;

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, DataType, Field, Fields};
use colfmt_common::presence::{PRESENCE, add_presence, marks_of_file, with_presence};
use colfmt_scan::plan::{Columns, Plan};

use crate::filter::{Column, SelectItem};
use crate::{Dataset, Error, Result, Scan};

impl Scan {
    /// [`Self::batches`] for [`Table::upsert`](crate::Table::upsert), which then keeps the stored
    /// value of whatever a file or a record of text leaves out. They may have one more column.
    pub fn batches_for_upsert(&self) -> Result<Box<dyn RecordBatchReader + Send>> {
        let state = &self.dataset().0;
        let Some(files) = state.batch_files.as_ref().and_then(|files| files.marked()) else {
            return marked_by_file(self);
        };
        let marked = Dataset::of_batch_files(files, &state.options)?;
        let mut options = self.options()?.clone();
        match &mut options.projection.columns {
            Some(Columns::Named(names)) => names.push(PRESENCE.to_owned()),
            Some(Columns::Numbered(positions)) => {
                positions.push(marked.schema()?.fields().len() - 1)
            }
            Some(Columns::Selected(items)) if items.contains(&SelectItem::AllColumns) => {}
            Some(Columns::Selected(items)) => {
                items.push((PRESENCE, Column::named(PRESENCE)).into())
            }
            None => {}
        }
        let plan = Plan::new(marked.snapshot()?, &options)?;
        let context = plan.context();
        Ok(Box::new(plan.batches(&context)?))
    }
}

/// `rows` with the further column that [`Scan::batches_for_upsert`] may have, so that the two can
/// be chained. Unless they have it already, it says that they leave nothing out.
pub fn with_marks(
    rows: impl RecordBatchReader + Send + 'static,
) -> Box<dyn RecordBatchReader + Send> {
    if rows.schema().index_of(PRESENCE).is_ok() {
        return Box::new(rows);
    }
    let schema = with_presence(&rows.schema());
    let mark = |batch: Result<RecordBatch, ArrowError>| {
        let batch = batch?;
        let fields = batch.schema_ref().fields();
        Ok(add_presence(&batch, marks_of_file(fields, fields, batch.num_rows())?)?)
    };
    Box::new(RecordBatchIterator::new(rows.map(mark), schema))
}

/// If a file lacks any of the fields, the batches have the column of marks.
fn marked_by_file(scan: &Scan) -> Result<Box<dyn RecordBatchReader + Send>> {
    let plan = scan.plan()?;
    let schema = plan.schema.clone();
    let stored = plan.snapshot.fragments.iter().map(|entry| {
        let keys =
            entry.partition.iter().map(|key| Field::new(&key.0, DataType::Null, true).into());
        entry.fragment.schema().fields().iter().cloned().chain(keys).collect::<Fields>()
    });
    let stored: Vec<Fields> = stored.collect();
    let context = plan.context();
    let whole = marks_of_file(schema.fields(), schema.fields(), 1)?;
    let mut lacks_any = false;
    for fields in &stored {
        lacks_any |= marks_of_file(schema.fields(), fields, 1)? != whole;
    }
    if !lacks_any {
        return Ok(Box::new(scan.batches()?));
    }
    let rows = plan.matching_rows(&context)?;
    let counts = plan.snapshot.fragments.iter().map(|entry| rows.slice(entry.rows()).count());
    let mut files: VecDeque<_> = counts.zip(stored).filter(|(rows, _)| *rows > 0).collect();
    // No batch has rows of two files.
    let mark = move |batch: Result<RecordBatch, ArrowError>| {
        let batch = batch?;
        let changed = || Error::invalid("the source changed while it was read");
        let (left, stored) = files.front_mut().ok_or_else(changed)?;
        *left = left.checked_sub(batch.num_rows()).ok_or_else(changed)?;
        let marks = marks_of_file(batch.schema_ref().fields(), stored, batch.num_rows())?;
        files.pop_front_if(|(left, _)| *left == 0);
        Ok(add_presence(&batch, marks)?)
    };
    Ok(Box::new(RecordBatchIterator::new(
        plan.batches(&context)?.map(mark),
        with_presence(&schema),
    )))
}
