//! Arrays whose elements point into another array: dictionaries and runs.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType, UInt64Type};
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use colfmt_common::Result;

/// For a dictionary or runs: the values, and which of them each element in `range` stands for.
pub fn targets(array: &dyn Array, range: Range<usize>) -> Result<Option<(&ArrayRef, UInt64Array)>> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let keys = dictionary.keys().slice(range.start, range.len());
        let keys = arrow_cast::cast(&keys, &DataType::UInt64)?;
        return Ok(Some((dictionary.values(), keys.as_primitive::<UInt64Type>().clone())));
    }
    let DataType::RunEndEncoded(ends, _) = array.data_type() else { return Ok(None) };
    Ok(Some(match ends.data_type() {
        DataType::Int16 => runs::<Int16Type>(array, range),
        DataType::Int32 => runs::<Int32Type>(array, range),
        _ => runs::<Int64Type>(array, range),
    }))
}

fn runs<R: RunEndIndexType>(array: &dyn Array, range: Range<usize>) -> (&ArrayRef, UInt64Array) {
    let array = array.as_run::<R>();
    let ends = array.run_ends();
    let mut run = if range.is_empty() { 0 } else { ends.get_physical_index(range.start) };
    let indices = range.map(|position| {
        run += usize::from(ends.values()[run].as_usize() <= ends.offset() + position);
        run as u64
    });
    (array.values(), UInt64Array::from_iter_values(indices))
}
