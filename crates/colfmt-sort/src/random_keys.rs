//! A shuffle is a sort by random keys. A row's key follows from the seed and its position, and no
//! two are equal, so the order depends on the seed and the number of rows alone.

use std::iter;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt_common::random::Random;

use crate::Result;

/// The key is the first column, so another of this name does not hide it.
pub const COLUMN: &str = "random key";

/// Keeps these numbers apart from those that a loader draws from the same seed.
const BRANCH: u64 = u64::from_be_bytes(*b"shuffled");

pub struct RandomKeys(Random);

impl RandomKeys {
    pub fn new(seed: u64) -> Self {
        Self(Random::new(seed).branch(BRANCH))
    }

    /// The next rows, with their keys.
    pub fn prepend(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let keys = UInt64Array::from_iter_values((0..batch.num_rows()).map(|_| self.0.next()));
        let columns = iter::once(Arc::new(keys) as ArrayRef).chain(batch.columns().iter().cloned());
        Ok(RecordBatch::try_new(with_key(batch.schema_ref()), columns.collect())?)
    }
}

pub fn with_key(schema: &Schema) -> SchemaRef {
    let key = Arc::new(Field::new(COLUMN, DataType::UInt64, false));
    let fields: Vec<_> = iter::once(key).chain(schema.fields().iter().cloned()).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

pub fn without_key(mut batch: RecordBatch) -> RecordBatch {
    batch.remove_column(0);
    batch
}
