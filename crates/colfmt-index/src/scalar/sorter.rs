//! Puts entries in the order of Lance's indexes: nulls first, and floats by IEEE 754's total order.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, RecordBatch, make_array,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef, SortOptions};
use colfmt_common::Result;
use colfmt_common::nesting::value_type;
use colfmt_sort::{Sorter, spill_folder};

use crate::job::IndexJob;

/// However low the memory limit, the sort may take this.
const MIN_MEMORY: usize = 1 << 20;

pub(super) struct EntrySorter {
    sorter: Sorter,
    schema: SchemaRef,
    key_type: DataType,
}

impl EntrySorter {
    /// Each entry is a key without a dictionary, and something that says which rows have it.
    pub fn new(job: &IndexJob, key_type: &DataType, rows_type: DataType) -> Result<Self> {
        let key_type = value_type(key_type).clone();
        // A sort takes both zeros for equal, and all NaNs, so floats go through it as integers.
        let sorted_type = match &key_type {
            DataType::Float16 => DataType::Int16,
            DataType::Float32 => DataType::Int32,
            DataType::Float64 => DataType::Int64,
            other => other.clone(),
        };
        let fields =
            vec![Field::new("key", sorted_type, true), Field::new("rows", rows_type, true)];
        let schema = Arc::new(Schema::new(fields));
        let order = [("key".into(), SortOptions { descending: false, nulls_first: true })];
        let memory = (job.options.memory_limit / 2).max(MIN_MEMORY);
        let folder = spill_folder(Some(Path::new(&format!("{}/_indices", job.version.store()))));
        let sorter = Sorter::new(schema.clone(), &order, memory, folder)?.threads(job.threads());
        Ok(Self { sorter, schema, key_type })
    }

    pub fn push(&mut self, keys: ArrayRef, rows: ArrayRef) -> Result<()> {
        let keys = converted(keys, self.schema.field(0).data_type())?;
        self.sorter.push(&RecordBatch::try_new(self.schema.clone(), vec![keys, rows])?)
    }

    /// All entries. Those with equal keys stay in the order in which they came.
    pub fn finish(self) -> Result<impl Iterator<Item = Result<[ArrayRef; 2]>>> {
        Ok(self.sorter.finish()?.map(move |batch| {
            let batch = batch?;
            Ok([converted(batch.column(0).clone(), &self.key_type)?, batch.column(1).clone()])
        }))
    }
}

/// Floats as integers that have their order, or those as floats again.
fn converted(keys: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    fn convert<T: ArrowPrimitiveType>(keys: &dyn Array, to: &DataType) -> Result<ArrayRef> {
        let retyped = |array: &dyn Array, to: &DataType| {
            array.to_data().into_builder().data_type(to.clone()).build().map(make_array)
        };
        // Among negative floats, larger bits mean a smaller value.
        let flipped = |bits: T::Native| match bits.is_lt(T::Native::ZERO) {
            true => T::Native::MAX_TOTAL_ORDER.sub_wrapping(bits),
            false => bits,
        };
        let bits = retyped(keys, &T::DATA_TYPE)?;
        Ok(retyped(&bits.as_primitive::<T>().unary::<_, T>(flipped), to)?)
    }
    match to.primitive_width() {
        _ if keys.data_type() == to => Ok(keys),
        Some(2) => convert::<Int16Type>(&keys, to),
        Some(4) => convert::<Int32Type>(&keys, to),
        _ => convert::<Int64Type>(&keys, to),
    }
}
