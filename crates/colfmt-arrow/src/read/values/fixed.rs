//! Values of a fixed width: numbers, times, decimals and fixed-size binary.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::error::overflow;
use colfmt_core::bits::Bits;
use colfmt_core::encoding::{ByteArrayDecoder, FixedDecoder};
use colfmt_core::kernels::{self, Span};
use colfmt_core::metadata::{Encoding, PhysicalType};

use super::convert::Conversion;
use super::strings::for_each_block;
use super::{SlotLayout, ValueBuilder, blocks, check_count, no_page};

enum Decoder {
    Fixed(FixedDecoder),
    /// A decimal of varying length.
    Varying(ByteArrayDecoder, Vec<Span>),
}

pub(super) struct Fixed {
    physical: PhysicalType,
    data_type: DataType,
    width: usize,
    conversion: Option<Conversion>,
    decoder: Option<Decoder>,
    dictionary: Buffer,
    /// A block on its way to being masked or converted.
    block: Pooled<u8>,
    values: Pooled<u8>,
    count: usize,
}

impl Fixed {
    pub fn new(physical: PhysicalType, data_type: &DataType) -> Result<Self> {
        let (width, conversion) = Conversion::between(physical, data_type)?;
        let (data_type, (decoder, dictionary, block, values, count)) =
            (data_type.clone(), Default::default());
        Ok(Self {
            physical,
            data_type,
            width,
            conversion,
            decoder,
            dictionary,
            block,
            values,
            count,
        })
    }
}

impl ValueBuilder for Fixed {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        self.dictionary = dictionary.to_data().buffers()[0].clone();
        Ok(())
    }

    fn gather(&mut self, indices: &[u32]) -> Result<()> {
        self.count += indices.len();
        if self.width > 0 {
            let out = self.values.grow(indices.len() * self.width)?;
            kernels::gather_bytes(&self.dictionary, self.width, indices, out)?;
        }
        Ok(())
    }

    fn start_page(&mut self, encoding: Encoding, page: &[u8], count: usize) -> Result<()> {
        self.decoder = Some(match self.physical {
            PhysicalType::ByteArray => {
                Decoder::Varying(ByteArrayDecoder::new(encoding, page)?, Vec::new())
            }
            physical => Decoder::Fixed(FixedDecoder::new(encoding, physical, page, count)?),
        });
        Ok(())
    }

    fn decode(&mut self, page: &Buffer, count: usize, mask: Option<Bits>) -> Result<()> {
        let width = self.width;
        let stored_width = self.physical.width().unwrap_or(0);
        self.count += mask.map_or(count, kernels::count_ones);
        let decoder = match (self.decoder.as_mut().ok_or_else(no_page)?, self.conversion) {
            (Decoder::Fixed(decoder), None) if mask.is_none() => {
                return Ok(decoder.decode(page, self.values.grow(count * width)?)?);
            }
            (Decoder::Fixed(decoder), _) => decoder,
            (Decoder::Varying(decoder, spans), conversion) => {
                let conversion = conversion.ok_or_else(no_page)?;
                return for_each_block(decoder, spans, page, count, mask, |strings, spans| {
                    let slots = self.values.grow(spans.len() * width)?.chunks_exact_mut(width);
                    let mut pairs = spans.iter().map(|span| span.of(strings.source)).zip(slots);
                    pairs.try_for_each(|(stored, out)| conversion.apply_one(stored, out))
                });
            }
        };
        for (count, mask) in blocks(count, mask) {
            let block = self.block.spare(count * stored_width)?;
            let (stored, kept) = match (decoder.borrow(page, count)?, mask) {
                (Some(stored), None) => (stored, count),
                (Some(stored), Some(mask)) => {
                    let kept = kernels::pick_bytes(stored, stored_width, mask, block);
                    (&block[..kept * stored_width], kept)
                }
                (None, _) => {
                    decoder.decode(page, block)?;
                    let kept = mask
                        .map_or(count, |mask| kernels::compress_bytes(block, stored_width, mask));
                    (&block[..kept * stored_width], kept)
                }
            };
            match self.conversion {
                Some(conversion) => {
                    conversion.apply(stored, stored_width, self.values.grow(kept * width)?)?
                }
                None => self.values.extend_from_slice(stored)?,
            }
        }
        Ok(())
    }

    fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        match self.decoder.as_mut().ok_or_else(no_page)? {
            Decoder::Fixed(decoder) => Ok(decoder.skip(page, count)?),
            Decoder::Varying(decoder, _) => Ok(decoder.skip(page, count)?),
        }
    }

    fn reserve(&mut self, count: usize) -> Result<()> {
        // The width is only a claim until a page bears it out.
        self.values.reserve((count * self.width).min(256 << 20))
    }

    fn finish(&mut self, layout: SlotLayout) -> Result<ArrayRef> {
        let mut values = std::mem::take(&mut self.values);
        let count = std::mem::take(&mut self.count);
        check_count(count, &layout)?;
        if let Some(filled) = layout.words() {
            let gaps = (layout.slots - count).saturating_mul(self.width);
            if gaps > i32::MAX as usize {
                return Err(overflow("the nulls of a batch take more than 2 GiB"));
            }
            values.grow(gaps)?;
            kernels::expand_bytes(&mut values, self.width, filled);
        }
        let data = ArrayData::builder(self.data_type.clone())
            .len(layout.slots)
            .add_buffer(values.finish());
        Ok(make_array(data.nulls(layout.nulls()).build()?))
    }
}
