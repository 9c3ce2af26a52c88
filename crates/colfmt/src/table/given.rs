//! Rows of several files for an upsert, with marks of the columns that each file has.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader, StructArray};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef};
use colfmt_common::conform::conform;
use colfmt_common::given::{add_given, marks_of_file, with_given};
use colfmt_common::unite::unite_fields;

use crate::{Error, Result, Scan};

/// The batches of `scan`. If a file lacks any of their fields, they have the column of marks.
pub fn marked_batches(scan: &Scan) -> Result<Box<dyn RecordBatchReader + Send>> {
    let plan = scan.plan_all_files()?;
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
        return Ok(Box::new(plan.batches(&context)?));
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
        Ok(add_given(&batch, marks)?)
    };
    Ok(Box::new(RecordBatchIterator::new(plan.batches(&context)?.map(mark), with_given(&schema))))
}

/// The columns of streams that have these `schemas`, with the metadata of the first.
pub fn united_schema(schemas: &[SchemaRef]) -> Result<SchemaRef> {
    let unite = |known: Fields, schema: &SchemaRef| unite_fields(&known, schema.fields(), "");
    let fields = schemas.iter().try_fold(Fields::empty(), unite)?;
    let metadata = schemas.first().map(|first| first.metadata().clone()).unwrap_or_default();
    Ok(Arc::new(Schema::new_with_metadata(fields, metadata)))
}

/// `batch` with all columns of `schema`, and with the column of marks.
pub fn widen_and_mark(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let marks = marks_of_file(schema.fields(), batch.schema_ref().fields(), batch.num_rows())?;
    let rows = Arc::new(StructArray::from(batch));
    let rows = conform(&(rows as _), &DataType::Struct(schema.fields().clone()))?;
    add_given(&rows.as_struct().into(), marks)
}
