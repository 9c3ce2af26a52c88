//! The size of rows: about the bytes that their values take when laid out plainly.
//!
//! It adds up over rows, and ignores how buffers are sliced or shared.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use colfmt_common::lists::{Lists, Offsets};

use super::indirect::targets;
use super::schema::PathStep;

/// What a byte array takes beside its bytes.
const LENGTH_PREFIX_BYTES: usize = 4;

/// The size of all columns.
pub fn of_rows(batch: &RecordBatch, rows: Range<usize>) -> usize {
    sum(batch.columns().iter().map(|array| plain_size(array, rows.clone(), None)))
}

/// The size of the leaf at the end of `steps`.
pub fn of_leaf(batch: &RecordBatch, rows: Range<usize>, steps: &[PathStep]) -> usize {
    plain_size(batch.column(steps[0].index), rows, Some(&steps[1..]))
}

/// How many of the first rows take no more than `limit`.
pub fn rows_within(batch: &RecordBatch, mut limit: usize) -> usize {
    let mut rows = 0;
    let mut step = batch.num_rows();
    while step > 0 {
        match limit.checked_sub(of_rows(batch, rows..rows + step)) {
            Some(left) => (rows, limit) = (rows + step, left),
            None => step /= 2,
        }
        step = step.min(batch.num_rows() - rows);
    }
    rows
}

fn sum(weights: impl Iterator<Item = usize>) -> usize {
    weights.fold(0, usize::saturating_add)
}

/// Follows `steps` into nested arrays, or without them all children.
fn plain_size(array: &dyn Array, range: Range<usize>, steps: Option<&[PathStep]>) -> usize {
    let count = range.len();
    if let Some(offsets) = Offsets::of_bytes(array) {
        return LENGTH_PREFIX_BYTES * count + offsets.span(range).len();
    }
    let below = steps.and_then(|steps| steps.get(1..));
    match array.data_type() {
        DataType::Utf8View => views(&array.as_string_view().views()[range]),
        DataType::BinaryView => views(&array.as_binary_view().views()[range]),
        &DataType::FixedSizeBinary(width) => count * width as usize,
        DataType::Struct(_) => match (array.as_struct().columns(), steps) {
            (children, Some([step, ..])) => plain_size(&children[step.index], range, below),
            (children, _) => {
                sum(children.iter().map(|child| plain_size(child, range.clone(), None)))
            }
        },
        _ if let Some(lists) = Lists::of(array) => {
            let of_items = |span| plain_size(lists.items(), span, below);
            count.saturating_add(match lists {
                Lists::Adjacent(_, offsets) => of_items(offsets.span(range)),
                Lists::Views(_) => sum(range.map(|row| of_items(lists.span_of(row)))),
            })
        }
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => indirect(array, range, steps),
        other => count * other.primitive_width().unwrap_or(1),
    }
}

fn views(views: &[u128]) -> usize {
    views.iter().map(|&view| LENGTH_PREFIX_BYTES + view as u32 as usize).sum()
}

fn indirect(array: &dyn Array, range: Range<usize>, steps: Option<&[PathStep]>) -> usize {
    // An array that cannot be followed fails with its column's name when it is shredded.
    let Ok(Some((values, indices))) = targets(array, range.clone()) else { return range.len() };
    if let Some(width) = values.data_type().primitive_width() {
        return range.len() * width;
    }
    let one = |index: usize| plain_size(values, index..index + 1, steps);
    let known: Vec<usize> = (0..values.len()).take(range.len() / 4).map(one).collect();
    let size =
        |index: u64| known.get(index as usize).copied().unwrap_or_else(|| one(index as usize));
    sum(indices.iter().map(|index| index.map_or(LENGTH_PREFIX_BYTES, size)))
}
