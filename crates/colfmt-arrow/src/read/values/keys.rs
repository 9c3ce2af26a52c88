//! Dictionary arrays. While a batch's pages all point into one dictionary, their indices are the
//! keys and no value is touched.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array, make_array};
use arrow_buffer::Buffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use colfmt_core::internal::{Bits, Encoding, kernels};
use colfmt_scan::Result;
use colfmt_scan::internal::{Pooled, key_capacity, overflow};

use super::{Builder, Spread, arrays, check_count};

pub(super) struct Keys {
    /// `None` for a filter's test, which takes `UInt32` keys or plain values as they come.
    key_type: Option<DataType>,
    dictionary: Option<ArrayRef>,
    keys: Pooled<u32>,
    /// Takes over for the rest of a batch that goes on to plain pages or another dictionary.
    values: Box<dyn Builder>,
    has_values: bool,
    expected: usize,
}

impl Keys {
    pub fn boxed(values: Box<dyn Builder>, key_type: Option<DataType>) -> Box<dyn Builder> {
        let (dictionary, keys, has_values, expected) = Default::default();
        Box::new(Self { key_type, dictionary, keys, values, has_values, expected })
    }

    fn switch_to_values(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_values, true) {
            self.values.reserve(self.expected)?;
            self.keys.chunks(1024).try_for_each(|keys| self.values.gather(keys))?;
            self.keys.clear();
        }
        Ok(())
    }
}

impl Builder for Keys {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        if self.dictionary.as_ref().is_some_and(|known| known == dictionary) {
            return Ok(());
        }
        if !self.keys.is_empty() {
            self.switch_to_values()?;
        }
        self.values.set_dictionary(self.dictionary.insert(dictionary.clone()))
    }

    fn gather(&mut self, indices: &[u32]) -> Result<()> {
        if self.has_values {
            return self.values.gather(indices);
        }
        kernels::check_indices(indices, self.dictionary.as_ref().map_or(0, Array::len))?;
        self.keys.reserve(self.expected.saturating_sub(self.keys.len()))?;
        self.keys.extend_from_slice(indices)
    }

    fn start_page(&mut self, encoding: Encoding, page: &[u8], count: usize) -> Result<()> {
        self.values.start_page(encoding, page, count)
    }

    fn decode(&mut self, page: &Buffer, count: usize, mask: Option<Bits>) -> Result<()> {
        self.switch_to_values()?;
        self.values.decode(page, count, mask)
    }

    fn skip(&mut self, page: &[u8], count: usize) -> Result<()> {
        self.values.skip(page, count)
    }

    fn reserve(&mut self, count: usize) -> Result<()> {
        self.expected = count;
        Ok(())
    }

    fn finish(&mut self, spread: Spread) -> Result<ArrayRef> {
        let fits = |dictionary: &&ArrayRef| {
            let most = self.key_type.as_ref().map_or(usize::MAX, key_capacity);
            (1..=most).contains(&dictionary.len())
        };
        let Some(dictionary) =
            self.dictionary.as_ref().filter(|_| !self.has_values).filter(fits).cloned()
        else {
            self.switch_to_values()?;
            self.has_values = false;
            let values = self.values.finish(spread)?;
            return self.key_type.as_ref().map_or(Ok(values.clone()), |keys| encode(&values, keys));
        };
        let mut keys = std::mem::take(&mut self.keys);
        check_count(keys.len(), &spread)?;
        if let Some(filled) = spread.words() {
            keys.grow(spread.slots - keys.len())?;
            kernels::expand(&mut keys, filled);
        }
        let keys = UInt32Array::new(keys.finish().into(), spread.nulls());
        match &self.key_type {
            None | Some(DataType::UInt32) => Ok(arrays::with_keys(keys, dictionary)),
            Some(key_type) => with_key_type(&keys, key_type, &dictionary),
        }
    }
}

const STRICT: CastOptions =
    CastOptions { safe: false, format_options: arrow_cast::display::FormatOptions::new() };

fn with_key_type(keys: &dyn Array, key_type: &DataType, values: &ArrayRef) -> Result<ArrayRef> {
    let data_type =
        DataType::Dictionary(key_type.clone().into(), values.data_type().clone().into());
    let keys = cast_with_options(keys, key_type, &STRICT)?.into_data().into_builder();
    Ok(make_array(keys.data_type(data_type).child_data(vec![values.to_data()]).build()?))
}

/// Finds the distinct ones among plain `values`.
fn encode(values: &ArrayRef, key_type: &DataType) -> Result<ArrayRef> {
    if values.data_type() == &DataType::Boolean {
        return with_key_type(
            values,
            key_type,
            &(Arc::new(BooleanArray::from(vec![false, true])) as _),
        );
    }
    let value_type = values.data_type();
    let retype = |array: &dyn Array, data_type: DataType| -> Result<ArrayRef> {
        Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
    };
    // As bytes, which Arrow can encode whatever they mean.
    let bytes = match value_type.primitive_width() {
        Some(width) => retype(values, DataType::FixedSizeBinary(width as i32))?,
        None => values.clone(),
    };
    let wide = DataType::Dictionary(DataType::UInt32.into(), bytes.data_type().clone().into());
    let encoded = cast_with_options(&bytes, &wide, &STRICT)?;
    let encoded = encoded.as_any_dictionary();
    if encoded.values().len() > key_capacity(key_type) {
        return Err(overflow(format_args!(
            "a row has more distinct values than {key_type} keys reach"
        )));
    }
    let mut distinct = encoded.values().to_data().into_builder().data_type(value_type.clone());
    distinct = distinct.align_buffers(true);
    with_key_type(encoded.keys(), key_type, &make_array(distinct.build()?))
}
