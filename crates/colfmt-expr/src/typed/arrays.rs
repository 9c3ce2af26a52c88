//! Loops over the arguments of a kernel. An array of one row stands for that value in every row.

use arrow_array::{Array, ArrayRef, UInt32Array, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};
use colfmt_core::kernels::{Isa, gather};

use crate::order::matcher::natives;

/// The length of the result.
pub(crate) fn row_count(args: &[ArrayRef]) -> usize {
    args.iter().map(|arg| arg.len()).find(|&rows| rows != 1).unwrap_or(1)
}

/// Where `array` has its value for `row`.
#[inline]
pub(crate) fn slot(array: &dyn Array, row: usize) -> usize {
    if array.len() == 1 { 0 } else { row }
}

/// `array` with a value for each of that many rows.
pub(crate) fn broadcast(array: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    if array.len() == rows {
        return Ok(array.clone());
    }
    Ok(arrow_select::take::take(array, &UInt32Array::from_value(0, rows), None)?)
}

/// The rows in which any argument is null.
pub(crate) fn any_null(args: &[ArrayRef]) -> Option<NullBuffer> {
    let rows = row_count(args);
    args.iter().fold(None, |so_far, arg| match arg.logical_nulls() {
        Some(nulls) if nulls.null_count() == 0 => so_far,
        Some(nulls) if nulls.len() != rows => Some(NullBuffer::new_null(rows)),
        nulls => NullBuffer::union(so_far.as_ref(), nulls.as_ref()),
    })
}

/// An array of any type whose values are `N`s.
pub(crate) fn primitive<N: ArrowNativeType>(
    values: Vec<N>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}

/// `op` of each value. Where it gives `None`, the result is null.
pub(crate) fn map<A: ArrowNativeType, O: ArrowNativeType>(
    array: &ArrayRef,
    data_type: &DataType,
    op: impl Fn(A) -> Option<O>,
) -> Result<ArrayRef> {
    let values = natives::<A>(array);
    let (results, is_complete) = collect(values.iter().map(|&value| op(value)));
    let lost = (!is_complete).then(|| values.iter().map(|&value| op(value).is_some()).collect());
    primitive(results, NullBuffer::union(array.nulls(), lost.as_ref()), data_type)
}

/// `op` of each pair of values. Where it gives `None`, the result is null.
pub(crate) fn map2<A: ArrowNativeType, B: ArrowNativeType, O: ArrowNativeType>(
    args: &[ArrayRef],
    data_type: &DataType,
    op: impl Fn(A, B) -> Option<O>,
) -> Result<ArrayRef> {
    let left = natives::<A>(&args[0]);
    let right = natives::<B>(&args[1]);
    let (results, is_complete) = match (&left[..], &right[..]) {
        (left, &[b]) => collect(left.iter().map(|&a| op(a, b))),
        (&[a], right) => collect(right.iter().map(|&b| op(a, b))),
        (left, right) => collect(left.iter().zip(right).map(|(&a, &b)| op(a, b))),
    };
    let has_result = |row| op(left[slot(&args[0], row)], right[slot(&args[1], row)]).is_some();
    let lost = (!is_complete).then(|| (0..results.len()).map(has_result).collect());
    primitive(results, NullBuffer::union(any_null(args).as_ref(), lost.as_ref()), data_type)
}

/// Null slots are computed like the others, so that the loop has no branch.
#[inline(always)]
fn collect<O: ArrowNativeType>(
    results: impl ExactSizeIterator<Item = Option<O>>,
) -> (Vec<O>, bool) {
    let mut values = vec![O::default(); results.len()];
    let is_complete = Isa::detect().run(
        #[inline(always)]
        |_| {
            let mut is_complete = true;
            for (value, result) in values.iter_mut().zip(results) {
                is_complete &= result.is_some();
                *value = result.unwrap_or_default();
            }
            is_complete
        },
    );
    (values, is_complete)
}

/// The entry of each key.
pub(crate) fn look_up(entries: &ArrayRef, keys: &dyn Array) -> Result<ArrayRef> {
    let is_plain = entries.null_count() == 0 && keys.null_count() == 0;
    match (entries.data_type().primitive_width(), keys.data_type().primitive_width()) {
        (Some(8), Some(4)) if is_plain => {
            let mut values = vec![0_u64; keys.len()];
            gather(&natives(entries), &natives(keys), &mut values)?;
            primitive(values, None, entries.data_type())
        }
        _ => Ok(arrow_select::take::take(entries, keys, None)?),
    }
}

/// The first row that is null in `result`, though none of its arguments is.
pub(crate) fn first_lost(args: &[ArrayRef], result: &dyn Array) -> Option<usize> {
    let after = result.nulls()?;
    let before = any_null(args);
    if after.null_count() == before.as_ref().map_or(0, NullBuffer::null_count) {
        return None;
    }
    (0..after.len())
        .find(|&row| after.is_null(row) && before.as_ref().is_none_or(|b| b.is_valid(row)))
}

/// A value, for an error message.
pub(crate) fn show(array: &ArrayRef, row: usize) -> String {
    let text = array_value_to_string(array, slot(array, row)).unwrap_or_else(|_| "a value".into());
    let text: String = text.chars().take(100).collect();
    if array.data_type().is_string() { format!("'{text}'") } else { text }
}

/// No kernel makes more text than this for one batch.
pub(crate) const MAX_RESULT_BYTES: usize = 1 << 30;

pub(crate) fn check_result_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_RESULT_BYTES {
        return Ok(());
    }
    let cause = "the result of an expression takes more than 1 GiB for one batch of rows";
    Err(Error::new(colfmt_common::ErrorKind::Limit, cause))
}
