//! Strings as views, which point into their pages and dictionaries.
//!
//! ```text
//! up to 12 bytes   length (u32) | the bytes, then zeros
//! longer           length (u32) | the first 4 bytes | buffer (u32) | offset (u32)
//! ```

use std::hint::select_unpredictable;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::Buffer;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::check_decoded;
use colfmt_core::kernels::{self, Span};

use super::strings::StringLayout;
use super::{SlotLayout, arrays, check_count, padded};

const MAX_INLINE_BYTES: usize = 12;
/// Copied strings go into buffers of about this size, well within a view's offset.
const COPIED_BYTES: usize = 4 << 20;

/// A view's low and high half.
type View = [u64; 2];

/// By length up to 13: the bits of a view that hold the string's own bytes.
const INLINE_MASKS: [View; MAX_INLINE_BYTES + 2] = {
    let mut masks = [[!0 << 32, 0]; MAX_INLINE_BYTES + 2];
    let mut len = 0;
    while len <= MAX_INLINE_BYTES {
        let bits = ((1_u128 << (8 * len)) - 1) << 32;
        masks[len] = [bits as u64, (bits >> 64) as u64];
        len += 1;
    }
    masks
};

/// The buffer that long strings are being added to. It goes at the end of `buffers`.
enum OpenBuffer {
    /// The bytes `start..end` of a page.
    Borrowed {
        page: Buffer,
        start: usize,
        end: usize,
    },
    Copied(Pooled<u8>),
}

pub(super) struct Views {
    text: bool,
    borrow: bool,
    /// The batch's strings that are not a dictionary's, and how many bytes of them there may be.
    bytes: usize,
    limit: usize,
    /// Its views, and the buffers that they point into.
    dictionary: (Buffer, Vec<Buffer>),
    /// Where the dictionary's buffers are in `buffers`.
    dictionary_at: Option<usize>,
    views: Pooled<View>,
    buffers: Vec<Buffer>,
    open: Option<OpenBuffer>,
}

impl Views {
    pub fn new(text: bool, borrow: bool, limit: usize) -> Self {
        let (dictionary, dictionary_at, views, buffers, open) = Default::default();
        Self { text, borrow, bytes: 0, limit, dictionary, dictionary_at, views, buffers, open }
    }

    fn close_buffer(&mut self) {
        self.buffers.extend(self.open.take().map(|open| match open {
            // Only the batch's own stretch, so that writing it out does not send the whole page.
            OpenBuffer::Borrowed { page, start, end } => page.slice_with_length(start, end - start),
            OpenBuffer::Copied(bytes) => bytes.finish(),
        }));
    }

    /// Makes the open buffer cover `spans` of `page`, and returns where it starts in the page.
    fn borrow_from(&mut self, page: &Buffer, spans: &[Span]) -> usize {
        let (first, last) = (spans[0].start as usize, spans[spans.len() - 1].end());
        if let Some(OpenBuffer::Borrowed { page: known, start, end }) = &mut self.open
            && known.ptr_eq(page)
        {
            *end = last;
            return *start;
        }
        self.close_buffer();
        self.open = Some(OpenBuffer::Borrowed { page: page.clone(), start: first, end: last });
        first
    }

    fn append_copies(&mut self, source: &[u8], spans: &[Span]) -> Result<()> {
        for &span in spans {
            let mut place = 0;
            if span.len as usize > MAX_INLINE_BYTES {
                let mut bytes = match self.open.take() {
                    Some(OpenBuffer::Copied(bytes)) if bytes.len() < COPIED_BYTES => bytes,
                    full => {
                        self.open = full;
                        self.close_buffer();
                        Pooled::new()
                    }
                };
                place = self.buffers.len() as u64 | (bytes.len() as u64) << 32;
                bytes.extend_from_slice(span.of(source))?;
                self.open = Some(OpenBuffer::Copied(bytes));
            }
            self.views.push(view(source, span, place))?;
        }
        Ok(())
    }
}

/// The view of `span`, with `place` as its high half if it is long.
#[inline(always)]
fn view(source: &[u8], span: Span, place: u64) -> View {
    let split = |bytes: &[u8; MAX_INLINE_BYTES]| {
        let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&bytes[at..at + 8]);
        (word(0) << 32, word(4))
    };
    let rest = &source[span.start as usize..];
    let len = span.len as usize;
    let (low, high) = match rest.first_chunk() {
        Some(bytes) => split(bytes),
        None => split(&padded(rest)),
    };
    let [low_mask, high_mask] = INLINE_MASKS[len.min(MAX_INLINE_BYTES + 1)];
    [
        low & low_mask | len as u64,
        select_unpredictable(len > MAX_INLINE_BYTES, place, high & high_mask),
    ]
}

impl StringLayout for Views {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        let data = dictionary.to_data();
        self.dictionary = (data.buffers()[0].clone(), data.buffers()[1..].to_vec());
        self.dictionary_at = None;
        Ok(())
    }

    fn gather(&mut self, indices: &[u32]) -> Result<()> {
        if self.dictionary_at.is_none() && !self.dictionary.1.is_empty() {
            self.close_buffer();
            self.dictionary_at = Some(self.buffers.len());
            self.buffers.extend_from_slice(&self.dictionary.1);
        }
        let views = self.views.grow(indices.len())?;
        kernels::gather(bytemuck::cast_slice(&self.dictionary.0), indices, views)?;
        if let Some(shift @ 1..) = self.dictionary_at {
            for [low, high] in views {
                *high += if *low as u32 as usize > MAX_INLINE_BYTES { shift as u64 } else { 0 };
            }
        }
        Ok(())
    }

    fn append(&mut self, source: &[u8], page: Option<&Buffer>, spans: &[Span]) -> Result<()> {
        let (total, longest) = kernels::measure(spans);
        self.bytes += total;
        check_decoded(self.bytes, self.limit)?;
        let start = match page.filter(|_| self.borrow) {
            _ if longest <= MAX_INLINE_BYTES => 0,
            Some(page) => self.borrow_from(page, spans),
            None => return self.append_copies(source, spans),
        };
        let buffer = self.buffers.len() as u64;
        for (slot, &span) in self.views.grow(spans.len())?.iter_mut().zip(spans) {
            *slot = view(source, span, buffer | (u64::from(span.start) - start as u64) << 32);
        }
        Ok(())
    }

    fn reserve(&mut self, count: usize) -> Result<()> {
        self.views.reserve(count)
    }

    fn finish(&mut self, layout: SlotLayout) -> Result<ArrayRef> {
        self.close_buffer();
        (self.dictionary_at, self.bytes) = (None, 0);
        let mut views = std::mem::take(&mut self.views);
        let buffers = std::mem::take(&mut self.buffers);
        check_count(views.len(), &layout)?;
        if let Some(filled) = layout.words() {
            views.grow(layout.slots - views.len())?;
            kernels::expand(&mut views, filled);
        }
        // SAFETY: each slot has a view of a span of the buffer that it names. `Strings` has checked
        // the text of pages, and so of dictionaries.
        #[allow(unsafe_code)]
        Ok(unsafe { arrays::with_views(self.text, views.finish(), buffers, layout.nulls()) })
    }
}
