//! About how many bytes each row takes. An average would not do: sorting may bring all of the
//! large rows together.

use std::iter;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use colfmt_common::lists::{Lists, Offsets};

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
        _ if let Some(offsets) = Offsets::of_bytes(array) => {
            each(&|row| BOOKKEEPING + offsets.span(row..row + 1).len());
        }
        Utf8View => each(&viewed(array.as_string_view().views())),
        BinaryView => each(&viewed(array.as_binary_view().views())),
        _ if let Some(Lists::Adjacent(items, offsets)) = Lists::of(array) => {
            each(&lists(items, offsets, array.len()));
        }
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

/// A view starts with its value's length.
fn viewed(views: &[u128]) -> impl Fn(usize) -> usize {
    |row| BOOKKEEPING + views[row] as u32 as usize
}

fn lists(items: &dyn Array, offsets: Offsets, rows: usize) -> impl Fn(usize) -> usize {
    let own = if let Offsets::Fixed(_) = offsets { 0 } else { BOOKKEEPING };
    let used = offsets.span(0..rows);
    let width = items.data_type().primitive_width();
    let weights =
        if width.is_some() { Vec::new() } else { of_array(&items.slice(used.start, used.len())) };
    move |row| {
        let span = offsets.span(row..row + 1);
        own + match width {
            Some(width) => width * span.len(),
            None => weights[span.start - used.start..][..span.len()].iter().sum(),
        }
    }
}
