//! About how many bytes each row takes. An average would not do: sorting may bring all of the
//! large rows together.

use std::iter;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, OffsetSizeTrait, RecordBatch};
use arrow_schema::DataType;

/// For a row's place in a merge, and for the offsets of a value of any length.
const BOOKKEEPING: usize = 8;

pub fn weights(batch: &RecordBatch) -> Vec<usize> {
    let mut weights = vec![2 * BOOKKEEPING; batch.num_rows()];
    batch.columns().iter().for_each(|column| add(column, &mut weights));
    weights
}

/// Splits the rows into runs of at most this weight, or of one row.
pub fn runs_of_weight(weights: &[usize], max: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    iter::from_fn(move || {
        let mut total = *weights.get(start)?;
        let more = weights[start + 1..].iter().take_while(|&weight| {
            total += weight;
            total <= max
        });
        let run = start..start + 1 + more.count();
        start = run.end;
        Some(run)
    })
}

fn of_array(array: &dyn Array) -> Vec<usize> {
    let mut weights = vec![0; array.len()];
    add(array, &mut weights);
    weights
}

fn add(array: &dyn Array, weights: &mut [usize]) {
    use DataType::*;
    let mut each = |weight: &dyn Fn(usize) -> usize| {
        weights.iter_mut().enumerate().for_each(|(row, total)| *total += weight(row));
    };
    match array.data_type() {
        Utf8 => each(&bytes(array.as_string::<i32>().offsets())),
        LargeUtf8 => each(&bytes(array.as_string::<i64>().offsets())),
        Binary => each(&bytes(array.as_binary::<i32>().offsets())),
        LargeBinary => each(&bytes(array.as_binary::<i64>().offsets())),
        Utf8View => each(&viewed(array.as_string_view().views())),
        BinaryView => each(&viewed(array.as_binary_view().views())),
        List(_) => each(&items(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())),
        LargeList(_) => {
            each(&items(array.as_list::<i64>().offsets(), array.as_list::<i64>().values()))
        }
        Map(..) => each(&items(array.as_map().offsets(), array.as_map().entries())),
        &FixedSizeList(ref item, size) => match item.data_type().primitive_width() {
            Some(width) => each(&|_| width * size as usize),
            None => {
                let items = of_array(array.as_fixed_size_list().values());
                let size = size as usize;
                each(&|row| items[row * size..][..size].iter().sum());
            }
        },
        Struct(_) => array.as_struct().columns().iter().for_each(|field| add(field, weights)),
        Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let dictionary = array.as_any_dictionary();
            let keys = dictionary.normalized_keys();
            let values = of_array(dictionary.values());
            each(&|row| values[keys[row]]);
        }
        &FixedSizeBinary(size) => each(&|_| size as usize),
        other => {
            let mean = || array.get_buffer_memory_size().div_ceil(array.len().max(1));
            let weight =
                if other.is_nested() { mean() } else { other.primitive_width().unwrap_or(1) };
            each(&|_| weight);
        }
    }
}

fn bytes<O: OffsetSizeTrait>(offsets: &[O]) -> impl Fn(usize) -> usize {
    |row| BOOKKEEPING + (offsets[row + 1] - offsets[row]).as_usize()
}

/// A view starts with its value's length.
fn viewed(views: &[u128]) -> impl Fn(usize) -> usize {
    |row| BOOKKEEPING + views[row] as u32 as usize
}

fn items<O: OffsetSizeTrait>(offsets: &[O], values: &dyn Array) -> impl Fn(usize) -> usize {
    let first = offsets[0].as_usize();
    let end = offsets[offsets.len() - 1].as_usize();
    let width = values.data_type().primitive_width();
    let items =
        if width.is_some() { Vec::new() } else { of_array(&values.slice(first, end - first)) };
    move |row| {
        let range = offsets[row].as_usize() - first..offsets[row + 1].as_usize() - first;
        BOOKKEEPING
            + width.map_or_else(|| items[range.clone()].iter().sum(), |width| width * range.len())
    }
}
