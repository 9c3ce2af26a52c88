//! The data buffers that an array of views needs.
//!
//! Views often borrow from buffers that many batches share, such as a whole Parquet page, with the
//! values of other rows. Those must not be sent, and the cheapest way to that is taken: send the
//! stretch of each buffer that holds only this array's values, send a copy with zeros between the
//! values, or gather the values.

use std::ops::Range;

use arrow_buffer::{Buffer, MutableBuffer, ScalarBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;

/// Returns the views and the data buffers to send.
pub fn shrink(views: &ScalarBuffer<u128>, data: &[Buffer]) -> Result<(Buffer, Vec<Buffer>)> {
    if data.is_empty() {
        return Ok((views.inner().clone(), Vec::new()));
    }
    let mut spans = vec![0..0; data.len()];
    let mut value_bytes = 0;
    let mut is_dense = true;
    for (slot, &view) in views.iter().enumerate() {
        let Some(view) = out_of_line(view) else { continue };
        let span = &mut spans[view.buffer_index as usize];
        let mut range = range_of(view);
        value_bytes += range.len();
        if is_dense && range.start > span.end {
            let gap = &data[view.buffer_index as usize][span.end..range.start];
            if holds_only(gap, &views[..=slot]) {
                range.start = span.end;
            }
        }
        is_dense &= span.start == span.end || range.start <= span.end && span.start <= range.end;
        cover(span, range);
    }
    let span_bytes: usize = spans.iter().map(Range::len).sum();
    if !is_dense && span_bytes > 2 * value_bytes && value_bytes <= i32::MAX as usize {
        return gather(views, data, value_bytes);
    }
    // Cutting the ends off costs nothing. Cutting the starts off means new views.
    let buffers_used = spans.iter().rposition(|span| !span.is_empty()).map_or(0, |last| last + 1);
    let unused_starts: usize = spans.iter().map(|span| span.start).sum();
    let unused_buffers = spans[..buffers_used].iter().filter(|span| span.start == span.end).count();
    let is_wasteful = unused_starts + unused_buffers * size_of::<arrow_ipc::Buffer>() > views.len();
    let (views, data) = if is_wasteful || is_dense && unused_starts > 0 {
        trim(views, data, &spans)?
    } else {
        let data = data[..buffers_used].iter().zip(&spans);
        let data = data.map(|(buffer, span)| buffer.slice_with_length(0, span.end));
        (views.inner().clone(), data.collect())
    };
    let data = if is_dense { data } else { with_blank_gaps(views.typed_data(), &data) };
    Ok((views, data))
}

/// Whether the `gap` before the last of `views` repeats what they say themselves: the short values
/// before that one, and the lengths, as in a Parquet page.
#[inline]
fn holds_only(mut gap: &[u8], views: &[u128]) -> bool {
    for (back, &view) in views.iter().rev().enumerate() {
        let bytes = view.to_le_bytes();
        let (length, value) = bytes.split_at(size_of::<u32>());
        if back > 0 {
            let value = value.get(..view as u32 as usize);
            let Some(rest) = value.and_then(|value| gap.strip_suffix(value)) else { return false };
            gap = rest;
        }
        gap = gap.strip_suffix(length).unwrap_or(gap);
        if gap.is_empty() {
            return true;
        }
    }
    false
}

/// Copies of `data` that have only the values of `views`, each in its own place.
fn with_blank_gaps(views: &[u128], data: &[Buffer]) -> Vec<Buffer> {
    /// Views into a dictionary repeat, so the latest are remembered and not copied again.
    const RECENT_VIEWS: usize = 1024;
    let mut copies: Vec<_> =
        data.iter().map(|data| MutableBuffer::from_len_zeroed(data.len())).collect();
    let mut copied = vec![0; RECENT_VIEWS];
    for &bits in views {
        let Some(view) = out_of_line(bits) else { continue };
        let hash = view.offset.wrapping_mul(0x9e37_79b9) >> (u32::BITS - RECENT_VIEWS.ilog2());
        if std::mem::replace(&mut copied[hash as usize], bits) != bits {
            let buffer = view.buffer_index as usize;
            let range = range_of(view);
            copies[buffer][range.clone()].copy_from_slice(&data[buffer][range]);
        }
    }
    copies.into_iter().map(Buffer::from).collect()
}

fn trim(views: &[u128], data: &[Buffer], spans: &[Range<usize>]) -> Result<(Buffer, Vec<Buffer>)> {
    let mut kept = Vec::new();
    let mut new_indices = Vec::with_capacity(data.len());
    for (buffer, span) in data.iter().zip(spans) {
        new_indices.push(kept.len() as u32);
        if !span.is_empty() {
            kept.push(buffer.slice_with_length(span.start, span.len()));
        }
    }
    let views = relocate(views, |view| {
        let index = view.buffer_index as usize;
        (new_indices[index], view.offset - spans[index].start as u32)
    })?;
    Ok((views, kept))
}

fn gather(views: &[u128], data: &[Buffer], value_bytes: usize) -> Result<(Buffer, Vec<Buffer>)> {
    let mut values = Pooled::<u8>::for_overwrite(value_bytes)?;
    let out = &mut values[..];
    let mut end = 0;
    let views = relocate(views, |view| {
        let start = end;
        end += view.length as usize;
        out[start..end].copy_from_slice(&data[view.buffer_index as usize][range_of(view)]);
        (0, start as u32)
    })?;
    Ok((views, vec![values.finish()]))
}

/// Copies the views, with the buffer index and offset that `place` gives each long one.
fn relocate(views: &[u128], mut place: impl FnMut(ByteView) -> (u32, u32)) -> Result<Buffer> {
    let mut moved = Pooled::<u128>::for_overwrite(views.len())?;
    for (slot, &view) in moved.iter_mut().zip(views) {
        *slot = out_of_line(view).map_or(view, |view| {
            let (buffer_index, offset) = place(view);
            ByteView { buffer_index, offset, ..view }.as_u128()
        });
    }
    Ok(moved.finish())
}

/// Widens `span` to include `range`. An empty range has no place.
#[inline]
pub fn cover(span: &mut Range<usize>, range: Range<usize>) {
    if span.start == span.end && !range.is_empty() {
        *span = range;
    } else if !range.is_empty() {
        *span = span.start.min(range.start)..span.end.max(range.end);
    }
}

#[inline]
fn out_of_line(view: u128) -> Option<ByteView> {
    (view as u32 > MAX_INLINE_VIEW_LEN).then(|| ByteView::from(view))
}

#[inline]
fn range_of(view: ByteView) -> Range<usize> {
    view.offset as usize..view.offset as usize + view.length as usize
}
