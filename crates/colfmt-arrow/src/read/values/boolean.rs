//! Booleans, which stay bits all the way.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, Buffer};
use colfmt_common::Result;
use colfmt_core::bits::{Bitmap, Bits};
use colfmt_core::encoding::BooleanDecoder;
use colfmt_core::kernels;
use colfmt_core::metadata::Encoding;

use super::{SlotLayout, ValueBuilder, check_count, no_page};

#[derive(Default)]
pub(super) struct Booleans {
    decoder: Option<BooleanDecoder>,
    dictionary: Vec<bool>,
    values: Bitmap,
    unmasked: Bitmap,
}

impl ValueBuilder for Booleans {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        self.dictionary = dictionary.as_boolean().values().iter().collect();
        Ok(())
    }

    fn gather(&mut self, indices: &[u32]) -> Result<()> {
        kernels::check_indices(indices, self.dictionary.len())?;
        indices.iter().for_each(|&index| self.values.push_run(self.dictionary[index as usize], 1));
        Ok(())
    }

    fn start_page(&mut self, encoding: Encoding, _: &[u8], _: usize) -> Result<()> {
        self.decoder = Some(BooleanDecoder::new(encoding)?);
        Ok(())
    }

    fn decode(&mut self, page: &Buffer, count: usize, mask: Option<Bits>) -> Result<()> {
        let decoder = self.decoder.as_mut().ok_or_else(no_page)?;
        let Some(mask) = mask else { return Ok(decoder.decode(page, count, &mut self.values)?) };
        self.unmasked.clear();
        decoder.decode(page, count, &mut self.unmasked)?;
        kernels::extract_bits(self.unmasked.bits(), mask, &mut self.values);
        Ok(())
    }

    fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        Ok(self.decoder.as_mut().ok_or_else(no_page)?.skip(page, count)?)
    }

    fn reserve(&mut self, count: usize) -> Result<()> {
        self.values.reserve(count);
        Ok(())
    }

    fn finish(&mut self, layout: SlotLayout) -> Result<ArrayRef> {
        let values = std::mem::take(&mut self.values);
        check_count(values.len(), &layout)?;
        let words = match layout.words() {
            None => values.into_words(),
            Some(filled) => {
                let mut words = filled.to_vec();
                kernels::deposit_bits(values.bits(), &mut words);
                words
            }
        };
        let values = BooleanBuffer::new(words.into(), 0, layout.slots);
        Ok(Arc::new(BooleanArray::new(values, layout.nulls())))
    }
}
