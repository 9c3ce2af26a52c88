//! Dictionary arrays. While a batch's pages all point into one dictionary, their indices are the
//! keys and no value is touched.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::categories::encode_categories;
use colfmt_common::keys::{key_capacity, with_key_type};
use colfmt_core::bits::Bits;
use colfmt_core::kernels;
use colfmt_core::metadata::Encoding;

use super::{SlotLayout, ValueBuilder, arrays, check_count};

pub(super) struct Keys {
    /// `None` for a filter's test, which takes `UInt32` keys or plain values as they come.
    key_type: Option<DataType>,
    dictionary: Option<ArrayRef>,
    keys: Pooled<u32>,
    /// Takes over for the rest of a batch that goes on to plain pages or another dictionary.
    values: Box<dyn ValueBuilder>,
    has_values: bool,
    expected: usize,
    /// The batch's dictionaries, if their entries are categories.
    categories: Option<Vec<ArrayRef>>,
}

impl Keys {
    pub fn boxed(
        values: Box<dyn ValueBuilder>,
        key_type: Option<DataType>,
        has_categories: bool,
    ) -> Box<dyn ValueBuilder> {
        let (dictionary, keys, has_values, expected) = Default::default();
        let categories = has_categories.then(Vec::new);
        Box::new(Self { key_type, dictionary, keys, values, has_values, expected, categories })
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

impl ValueBuilder for Keys {
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()> {
        if self.dictionary.as_ref().is_some_and(|known| known == dictionary) {
            return Ok(());
        }
        if !self.keys.is_empty() {
            self.switch_to_values()?;
        }
        if let Some(categories) = &mut self.categories {
            if !self.has_values {
                categories.clear();
            }
            categories.push(dictionary.clone());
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

    fn finish(&mut self, layout: SlotLayout) -> Result<ArrayRef> {
        let fits = |dictionary: &&ArrayRef| {
            let capacity = self.key_type.as_ref().map_or(usize::MAX, key_capacity);
            (1..=capacity).contains(&dictionary.len())
        };
        let Some(dictionary) =
            self.dictionary.as_ref().filter(|_| !self.has_values).filter(fits).cloned()
        else {
            self.switch_to_values()?;
            self.has_values = false;
            let values = self.values.finish(layout)?;
            let Some(key_type) = &self.key_type else { return Ok(values) };
            let current = Vec::from_iter(self.dictionary.clone());
            let categories = self.categories.as_mut().map(|all| std::mem::replace(all, current));
            return encode_categories(&categories.unwrap_or_default(), &values, key_type);
        };
        let mut keys = std::mem::take(&mut self.keys);
        check_count(keys.len(), &layout)?;
        if let Some(filled) = layout.words() {
            keys.grow(layout.slots - keys.len())?;
            kernels::expand(&mut keys, filled);
        }
        let keys = UInt32Array::new(keys.finish().into(), layout.nulls());
        match &self.key_type {
            // SAFETY: `gather` has checked every key against this dictionary.
            #[allow(unsafe_code)]
            None | Some(DataType::UInt32) => Ok(unsafe { arrays::with_keys(keys, dictionary) }),
            Some(key_type) => with_key_type(&keys, key_type, &dictionary),
        }
    }
}
