//! Strings as offsets into one buffer of bytes.

use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_buffer::{Buffer, ScalarBuffer};
use bytemuck::Pod;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::check_decoded;
use colfmt_common::error::overflow;
use colfmt_core::kernels::{self, CONCATENATE_SLACK, Span};

use super::strings::StringLayout;
use super::{SlotLayout, arrays, check_count, scratch};

/// A dictionary up to this size is copied with slack after it, so that even its last strings can
/// be copied in whole blocks.
const MAX_PADDED_DICTIONARY_BYTES: usize = 4096;

pub(super) struct Offsets<O: OffsetSizeTrait> {
    text: bool,
    limit: usize,
    dictionary: (ScalarBuffer<O>, Buffer),
    gathered: Vec<Span>,
    /// A zero, then each value's length. They are summed once the nulls are in place.
    lengths: Pooled<O>,
    data: Pooled<u8>,
    /// The values and the bytes of the last batch, by which the next one's size is guessed.
    last_batch: (usize, usize),
}

impl<O: OffsetSizeTrait + Pod> Offsets<O> {
    pub fn new(text: bool, limit: usize) -> Self {
        let (dictionary, gathered, lengths, data) = Default::default();
        Self { text, limit, dictionary, gathered, lengths, data, last_batch: (1, 0) }
    }
}

fn append<O: OffsetSizeTrait + Pod>(
    source: &[u8],
    spans: &[Span],
    lengths: &mut Pooled<O>,
    data: &mut Pooled<u8>,
    limit: usize,
) -> Result<()> {
    let (total, longest) = kernels::measure(spans);
    if data.len() + total > O::MAX_OFFSET {
        return Err(overflow("the strings of a row take more than 2 GiB; read them as views"));
    }
    check_decoded(data.len() + total, limit)?;
    let out = data.spare(total + CONCATENATE_SLACK)?;
    kernels::concatenate(source, spans, longest, out);
    data.advance(total);
    let slots = lengths.grow(spans.len())?;
    slots.iter_mut().zip(spans).for_each(|(slot, span)| *slot = O::usize_as(span.len as usize));
    Ok(())
}

impl<O: OffsetSizeTrait + Pod> StringLayout for Offsets<O> {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        let data = dictionary.to_data();
        let offsets = data.buffers()[0].clone();
        let mut bytes = data.buffers()[1].clone();
        if bytes.len() <= MAX_PADDED_DICTIONARY_BYTES {
            bytes = [&bytes[..], &[0; CONCATENATE_SLACK]].concat().into();
        }
        self.dictionary = (offsets.into(), bytes);
        Ok(())
    }

    fn gather(&mut self, indices: &[u32]) -> Result<()> {
        let (offsets, bytes) = (&self.dictionary.0[..], &self.dictionary.1);
        kernels::check_indices(indices, offsets.len().saturating_sub(1))?;
        let spans = scratch(&mut self.gathered, indices.len());
        for (span, &index) in spans.iter_mut().zip(indices) {
            let pair = &offsets[index as usize..index as usize + 2];
            *span = Span {
                start: pair[0].as_usize() as u32,
                len: (pair[1] - pair[0]).as_usize() as u32,
            };
        }
        append(bytes, spans, &mut self.lengths, &mut self.data, self.limit)
    }

    fn append(&mut self, source: &[u8], _: Option<&Buffer>, spans: &[Span]) -> Result<()> {
        append(source, spans, &mut self.lengths, &mut self.data, self.limit)
    }

    fn reserve(&mut self, count: usize) -> Result<()> {
        self.lengths.reserve(count + 1)?;
        if self.lengths.is_empty() {
            self.lengths.push(O::zero())?;
        }
        let bytes = (count.saturating_mul(self.last_batch.1) / self.last_batch.0).min(256 << 20);
        self.data.reserve(bytes + bytes / 16 + CONCATENATE_SLACK)
    }

    fn finish(&mut self, layout: SlotLayout) -> Result<ArrayRef> {
        let mut offsets = std::mem::take(&mut self.lengths);
        let data = std::mem::take(&mut self.data);
        if offsets.is_empty() {
            offsets.push(O::zero())?;
        }
        check_count(offsets.len() - 1, &layout)?;
        if let Some(filled) = layout.words() {
            offsets.grow(layout.slots + 1 - offsets.len())?;
            kernels::expand(&mut offsets[1..], filled);
        }
        let mut end = O::zero();
        for offset in offsets.iter_mut() {
            end += *offset;
            *offset = end;
        }
        self.last_batch = (layout.slots.max(1), data.len());
        // SAFETY: the offsets are the sums of the lengths in `data`, one for each slot. `Strings`
        // has checked the text of pages, and so of dictionaries.
        #[allow(unsafe_code)]
        Ok(unsafe {
            arrays::with_offsets::<O>(self.text, offsets.finish(), data.finish(), layout.nulls())
        })
    }
}
