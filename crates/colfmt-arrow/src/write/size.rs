//! The size of rows: about the bytes that their values take when laid out plainly.
//!
//! It adds up over rows, and ignores how buffers are sliced or shared.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, GenericListViewArray, OffsetSizeTrait, RecordBatch};
use arrow_schema::DataType;

use super::indirect::{targets, viewed};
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
    let below = steps.and_then(|steps| steps.get(1..));
    let lists = |items: &dyn Array, range| plain_size(items, range, below).saturating_add(count);
    match array.data_type() {
        DataType::Utf8 => arrays(array.as_string::<i32>().offsets(), range),
        DataType::LargeUtf8 => arrays(array.as_string::<i64>().offsets(), range),
        DataType::Binary => arrays(array.as_binary::<i32>().offsets(), range),
        DataType::LargeBinary => arrays(array.as_binary::<i64>().offsets(), range),
        DataType::Utf8View => views(&array.as_string_view().views()[range]),
        DataType::BinaryView => views(&array.as_binary_view().views()[range]),
        &DataType::FixedSizeBinary(width) => count * width as usize,
        DataType::Struct(_) => match (array.as_struct().columns(), steps) {
            (children, Some([step, ..])) => plain_size(&children[step.index], range, below),
            (children, _) => {
                sum(children.iter().map(|child| plain_size(child, range.clone(), None)))
            }
        },
        DataType::List(_) => {
            let array = array.as_list::<i32>();
            lists(array.values(), span(array.offsets(), range))
        }
        DataType::LargeList(_) => {
            let array = array.as_list::<i64>();
            lists(array.values(), span(array.offsets(), range))
        }
        DataType::Map(..) => lists(array.as_map().entries(), span(array.as_map().offsets(), range)),
        &DataType::FixedSizeList(_, size) => {
            let items = range.start * size as usize..range.end * size as usize;
            lists(array.as_fixed_size_list().values(), items)
        }
        DataType::ListView(_) => list_views(array.as_list_view::<i32>(), range, below),
        DataType::LargeListView(_) => list_views(array.as_list_view::<i64>(), range, below),
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => indirect(array, range, steps),
        other => count * other.primitive_width().unwrap_or(1),
    }
}

/// The items or bytes of the elements in `range`.
pub fn span<O: OffsetSizeTrait>(offsets: &[O], range: Range<usize>) -> Range<usize> {
    offsets[range.start].as_usize()..offsets[range.end].as_usize()
}

fn arrays<O: OffsetSizeTrait>(offsets: &[O], range: Range<usize>) -> usize {
    LENGTH_PREFIX_BYTES * range.len() + span(offsets, range).len()
}

fn views(views: &[u128]) -> usize {
    views.iter().map(|&view| LENGTH_PREFIX_BYTES + view as u32 as usize).sum()
}

fn list_views<O: OffsetSizeTrait>(
    lists: &GenericListViewArray<O>,
    range: Range<usize>,
    steps: Option<&[PathStep]>,
) -> usize {
    sum(range
        .map(|index| plain_size(lists.values(), viewed(lists, index), steps).saturating_add(1)))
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
