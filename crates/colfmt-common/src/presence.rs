//! Tells a value that a source leaves out from one that it gives as null. An upsert keeps the first.
//!
//! Such a source has one more column, a struct in the shape of the others, that is null where they
//! leave something out:
//!
//! ```text
//! record                        id  meta          colfmt.presence
//! {"id": 1, "meta": {"a": 5}}   1   {5, null}     {id: true, meta: {a: true, b: null}}
//! {"id": 2, "meta": null}       2   null          {id: true, meta: {a: null, b: null}}
//! {"id": 3}                     3   null          {id: true, meta: null}
//! ```

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StructArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use foldhash::HashMap;

use crate::Result;

/// The name of that column. No table has a column whose name has a dot.
pub const PRESENCE: &str = "colfmt.presence";

/// The fields that hold the marks of these.
pub fn shape(fields: &Fields) -> Fields {
    let mark = |field: &FieldRef| match field.data_type() {
        DataType::Struct(inner) => Field::new_struct(field.name(), shape(inner), true),
        _ => Field::new(field.name(), DataType::Boolean, true),
    };
    fields.iter().map(mark).collect()
}

/// `schema` with that column.
pub fn with_presence(schema: &Schema) -> SchemaRef {
    let presence = Arc::new(Field::new_struct(PRESENCE, shape(schema.fields()), true));
    let fields: Fields = schema.fields().iter().cloned().chain([presence]).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// `batch` with that column, which has these `marks` for its columns.
pub fn add_presence(batch: &RecordBatch, marks: Vec<ArrayRef>) -> Result<RecordBatch> {
    let all = BooleanBuffer::new_set(batch.num_rows());
    let presence = mark(&DataType::Struct(batch.schema_ref().fields().clone()), all, marks)?;
    let columns = batch.columns().iter().cloned().chain([presence]).collect();
    Ok(RecordBatch::try_new(with_presence(batch.schema_ref()), columns)?)
}

/// The marks of one field, from a `mask` of the rows that have it and, for a struct, its fields'.
pub fn mark(data_type: &DataType, mask: BooleanBuffer, inner: Vec<ArrayRef>) -> Result<ArrayRef> {
    let nulls = Some(NullBuffer::new(mask.clone()));
    Ok(match data_type {
        DataType::Struct(fields) => {
            Arc::new(StructArray::try_new_with_length(shape(fields), inner, nulls, mask.len())?)
        }
        _ => Arc::new(BooleanArray::new(mask, nulls)),
    })
}

/// The marks of `fields`, for so many `rows` of a file that has only the `stored` ones.
pub fn marks_of_file(fields: &Fields, stored: &Fields, rows: usize) -> Result<Vec<ArrayRef>> {
    let stored: HashMap<_, _> = stored.iter().map(|it| (it.name(), it.data_type())).collect();
    let of_field = |field: &FieldRef| {
        let own = stored.get(field.name());
        let inner = match (field.data_type(), own) {
            (DataType::Struct(all), Some(DataType::Struct(own))) => marks_of_file(all, own, rows)?,
            (DataType::Struct(all), _) => marks_of_file(all, all, rows)?,
            _ => Vec::new(),
        };
        let present = if own.is_some() { BooleanBuffer::new_set } else { BooleanBuffer::new_unset };
        mark(field.data_type(), present(rows), inner)
    };
    fields.iter().map(of_field).collect()
}
