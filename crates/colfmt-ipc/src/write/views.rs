//! The data buffers that an array of views needs.
//!
//! Views often borrow from buffers that many batches share, such as a whole Parquet page, and IPC
//! would send those again with every batch. The cheapest way that wastes little is taken: send the
//! buffers as they are, send the span of each that is used, or gather the values.

use std::ops::Range;

use arrow_buffer::{Buffer, ScalarBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use colfmt_scan::Result;
use colfmt_scan::internal::Pooled;

/// Returns the views and the data buffers to send.
pub fn shrink(views: &ScalarBuffer<u128>, data: &[Buffer]) -> Result<(Buffer, Vec<Buffer>)> {
    if data.is_empty() {
        return Ok((views.inner().clone(), Vec::new()));
    }
    let mut spans = vec![0..0; data.len()];
    let mut value_bytes = 0;
    for view in views.iter().filter_map(|&view| out_of_line(view)) {
        cover(&mut spans[view.buffer_index as usize], range_of(view));
        value_bytes += view.length as usize;
    }
    let span_bytes: usize = spans.iter().map(Range::len).sum();
    if span_bytes > 2 * value_bytes && value_bytes <= i32::MAX as usize {
        return gather(views, data, value_bytes);
    }
    // Cutting the ends off costs nothing. Cutting the starts off means new views.
    let buffers_used = spans.iter().rposition(|span| !span.is_empty()).map_or(0, |last| last + 1);
    let unused_starts: usize = spans.iter().map(|span| span.start).sum();
    let unused_buffers = spans[..buffers_used].iter().filter(|span| span.start == span.end).count();
    if unused_starts + unused_buffers * size_of::<arrow_ipc::Buffer>() > views.len() {
        return trim(views, data, &spans);
    }
    let data = data[..buffers_used].iter().zip(&spans);
    let data = data.map(|(buffer, span)| buffer.slice_with_length(0, span.end));
    Ok((views.inner().clone(), data.collect()))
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
    let mut values = Pooled::<u8>::stale(value_bytes)?;
    let (out, mut end) = (&mut values[..], 0);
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
    let mut moved = Pooled::<u128>::stale(views.len())?;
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
