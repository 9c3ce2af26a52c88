//! Zeros in place of what no row shows.
//!
//! Arrow lets a buffer keep anything under a null, or between the values that rows point to, and
//! that may be the value of a row that a filter or a delete has removed. A *visible* slot is one
//! that some row shows; `None` means that all are. Buffers are copied only if they hide something.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};

/// Slots of `width` bytes.
pub fn slots(values: Buffer, width: usize, visible: Option<&NullBuffer>) -> Buffer {
    let Some(hidden) = hidden(visible) else { return values };
    let is_blank = match width {
        1 => are_zeros::<1>(&values, &hidden),
        2 => are_zeros::<2>(&values, &hidden),
        4 => are_zeros::<4>(&values, &hidden),
        8 => are_zeros::<8>(&values, &hidden),
        16 => are_zeros::<16>(&values, &hidden),
        _ => false,
    };
    if is_blank {
        return values;
    }
    ranges(values, || hidden.set_slices().map(|(start, end)| start * width..end * width))
}

fn are_zeros<const WIDTH: usize>(values: &[u8], hidden: &BooleanBuffer) -> bool {
    let slots = values.as_chunks::<WIDTH>().0;
    hidden.set_indices().all(|slot| slots[slot] == [0; WIDTH])
}

/// Bytes of which the `hidden` ranges are to be zeros.
pub fn ranges<I: Iterator<Item = Range<usize>>>(bytes: Buffer, hidden: impl Fn() -> I) -> Buffer {
    if hidden().all(|range| bytes[range].iter().all(|&byte| byte == 0)) {
        return bytes;
    }
    let mut copy = MutableBuffer::new(bytes.len());
    copy.extend_from_slice(&bytes);
    hidden().for_each(|range| copy[range].fill(0));
    copy.into()
}

/// A bitmap from its first bit on. The rest of its last byte belongs to other rows.
pub fn bitmap(bits: &BooleanBuffer) -> Buffer {
    let bytes = bits.sliced().slice_with_length(0, bits.len().div_ceil(8));
    let spare = !(u8::MAX >> (bytes.len() * 8 - bits.len()));
    match bytes.split_last() {
        Some((last, before)) if last & spare != 0 => {
            Buffer::from([before, &[last & !spare]].concat())
        }
        _ => bytes,
    }
}

pub fn hidden(visible: Option<&NullBuffer>) -> Option<BooleanBuffer> {
    visible.filter(|visible| visible.null_count() > 0).map(|visible| !visible.inner())
}

pub fn is_visible(visible: Option<&NullBuffer>, slot: usize) -> bool {
    visible.is_none_or(|visible| visible.is_valid(slot))
}

/// Which of a child's `len` slots lie in one of the `shown` ranges, which may overlap.
pub fn covered(len: usize, shown: impl Iterator<Item = Range<usize>>) -> Option<NullBuffer> {
    let mut shown: Vec<Range<usize>> = shown.filter(|range| !range.is_empty()).collect();
    shown.sort_unstable_by_key(|range| range.start);
    let mut visible = arrow_buffer::NullBufferBuilder::new(len);
    for range in shown.into_iter().chain(std::iter::once(len..len)) {
        if range.start > visible.len() {
            visible.append_n_nulls(range.start - visible.len());
        }
        visible.append_n_non_nulls(range.end.saturating_sub(visible.len()));
    }
    visible.finish()
}
