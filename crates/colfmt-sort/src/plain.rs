//! Dictionaries and views as plain values while they are sorted, and as they were afterwards.
//!
//! A few rows of either would keep all that they point into in memory, and the dictionaries of many
//! batches together may be more than their keys can count.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use arrow_select::take::take_record_batch;
use colfmt_common::cast::cast_strict;
use colfmt_common::categories::{Categoricals, encode_categories};
use colfmt_common::nesting::map_leaves;

use crate::Result;

pub struct Plain {
    pub schema: SchemaRef,
    original: SchemaRef,
    categoricals: Categoricals,
    /// For each column that has categories, those in their order, used or not.
    categories: Vec<Option<ArrayRef>>,
}

impl Plain {
    pub fn new(original: SchemaRef) -> Self {
        let fields: Vec<_> = original.fields().iter().map(|f| map_leaves(f, &plain_type)).collect();
        Self {
            categoricals: Categoricals::of(&original),
            categories: vec![None; fields.len()],
            schema: Arc::new(Schema::new(fields)),
            original,
        }
    }

    pub fn decode(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        for (index, field) in self.original.fields().iter().enumerate() {
            if self.categoricals.includes(field, true) && field != &self.schema.fields()[index] {
                let known = &mut self.categories[index];
                let plain = self.schema.field(index).data_type();
                let values = cast_strict(batch.column(index).as_any_dictionary().values(), plain)?;
                if known.as_ref() != Some(&values) {
                    let all = encode_categories(known.as_slice(), &values, &DataType::Int64)?;
                    *known = Some(all.as_any_dictionary().values().clone());
                }
            }
        }
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| cast_strict(column, field.data_type()));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
    }

    /// One batch, or several if it has more values than some dictionary's keys can count.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let columns = batch.columns().iter().zip(self.original.fields()).zip(&self.categories);
        let columns = columns.map(|((column, field), known)| encode(column, field, known.as_ref()));
        match (columns.collect::<Result<_>>(), batch.num_rows()) {
            (Ok(columns), _) => Ok(vec![RecordBatch::try_new(self.original.clone(), columns)?]),
            (Err(error), ..2) => Err(error),
            (Err(_), rows) => {
                // Copies, because a slice of a list still has all of the items.
                let half = |rows: Range<usize>| {
                    let rows = UInt64Array::from_iter_values(rows.map(|row| row as u64));
                    self.encode(&take_record_batch(batch, &rows)?)
                };
                Ok([half(0..rows / 2)?, half(rows / 2..rows)?].concat())
            }
        }
    }
}

fn plain_type(leaf: &DataType) -> DataType {
    match leaf {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        DataType::Dictionary(_, values) if is_packable(values) => plain_type(values),
        other => other.clone(),
    }
}

/// Whether Arrow can make a dictionary of such values.
fn is_packable(values: &DataType) -> bool {
    use DataType::*;
    match values {
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            true
        }
        Duration(_) | Interval(_) => false,
        other => other.is_primitive(),
    }
}

fn encode(column: &ArrayRef, field: &FieldRef, categories: Option<&ArrayRef>) -> Result<ArrayRef> {
    match (field.data_type(), categories) {
        (keyed @ DataType::Dictionary(keys, _), Some(known)) => {
            cast_strict(&encode_categories(slice::from_ref(known), column, keys)?, keyed)
        }
        (original, _) => cast_strict(column, original),
    }
}
