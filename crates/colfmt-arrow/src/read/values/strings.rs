//! Byte arrays, found as spans of their page and then stored in one of Arrow's layouts.

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use colfmt_common::Result;
use colfmt_core::bits::Bits;
use colfmt_core::encoding::{self, BLOCK, ByteArrayDecoder};
use colfmt_core::kernels::{self, Span};
use colfmt_core::metadata::Encoding;

use super::{SlotLayout, ValueBuilder, no_page, scratch};

/// Long strings come in smaller blocks, so that finding, checking and copying them all hit L1.
const BLOCK_BYTES: usize = 24 << 10;
const MIN_BLOCK_VALUES: usize = 16;
/// A larger page has left the cache by the time that it is decompressed.
const MAX_CACHED_PAGE_BYTES: usize = 4 << 20;

/// Offsets or views.
pub(super) trait StringLayout: Send {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()>;

    fn gather(&mut self, indices: &[u32]) -> Result<()>;

    /// Adds the strings at the ascending `spans` of `source`, which is the `page` if that is given.
    fn append(&mut self, source: &[u8], page: Option<&Buffer>, spans: &[Span]) -> Result<()>;

    fn reserve(&mut self, count: usize) -> Result<()>;

    fn finish(&mut self, slot_layout: SlotLayout) -> Result<ArrayRef>;
}

/// Gives `take` the next `count` values, or those at which `mask` is set, a block at a time.
pub(super) fn for_each_block(
    decoder: &mut ByteArrayDecoder,
    spans: &mut Vec<Span>,
    page: &[u8],
    count: usize,
    mask: Option<Bits>,
    mut take: impl FnMut(encoding::DecodedStrings, &[Span]) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    let mut block = MIN_BLOCK_VALUES;
    while done < count {
        let spans = scratch(spans, block.min(count - done));
        let strings = decoder.decode(page, spans)?;
        let bytes = spans[strings.count - 1].end() - spans[0].start as usize;
        block = (BLOCK_BYTES * strings.count / bytes.max(1)).clamp(MIN_BLOCK_VALUES, BLOCK);
        if strings.is_in_page && page.len() > MAX_CACHED_PAGE_BYTES {
            let end = spans[strings.count - 1].end();
            (end..end + bytes.min(BLOCK_BYTES))
                .step_by(64)
                .for_each(|at| kernels::prefetch(page, at));
        }
        let kept = mask.map_or(strings.count, |mask| {
            kernels::compress(spans, mask.slice(done, strings.count))
        });
        done += strings.count;
        take(strings, &spans[..kept])?;
    }
    Ok(())
}

pub(super) struct Strings<L> {
    layout: L,
    text: bool,
    decoder: Option<ByteArrayDecoder>,
    spans: Vec<Span>,
}

impl<L> Strings<L> {
    pub fn new(layout: L, text: bool) -> Self {
        Self { layout, text, decoder: None, spans: Vec::new() }
    }
}

impl<L: StringLayout> ValueBuilder for Strings<L> {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        self.layout.set_dictionary(dictionary)
    }

    fn gather(&mut self, indices: &[u32]) -> Result<()> {
        self.layout.gather(indices)
    }

    fn start_page(&mut self, encoding: Encoding, page: &[u8], _: usize) -> Result<()> {
        self.decoder = Some(ByteArrayDecoder::new(encoding, page)?);
        Ok(())
    }

    fn decode(&mut self, page: &Buffer, count: usize, mask: Option<Bits>) -> Result<()> {
        let decoder = self.decoder.as_mut().ok_or_else(no_page)?;
        for_each_block(decoder, &mut self.spans, page, count, mask, |strings, spans| {
            if self.text {
                kernels::check_utf8(strings.source, spans)?;
            }
            self.layout.append(strings.source, strings.is_in_page.then_some(page), spans)
        })
    }

    fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        Ok(self.decoder.as_mut().ok_or_else(no_page)?.skip(page, count)?)
    }

    fn reserve(&mut self, count: usize) -> Result<()> {
        self.layout.reserve(count)
    }

    fn finish(&mut self, slot_layout: SlotLayout) -> Result<ArrayRef> {
        self.layout.finish(slot_layout)
    }
}
