//! The values of a leaf that wait for their page, copied so that no batch is kept alive.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericByteArray, types::ByteArrayType};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::{DataType, FieldRef};
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Result};
use colfmt_core::bits::Bitmap;

use crate::codec::{Codec, Extent};

impl Codec {
    /// The codec that stores values of this type as they are, if no item of a list is null.
    pub(super) fn plain(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        let unsupported =
            || Error::unsupported(format_args!("Lance cannot store {data_type} in one column"));
        Ok(match data_type {
            Null => Self::AllNull,
            Struct(fields) if fields.is_empty() => Self::AllNull,
            Boolean => Self::Flat { bits: 1 },
            Utf8 | Binary => Self::Variable { offset_bytes: 4, symbols: None },
            LargeUtf8 | LargeBinary => Self::Variable { offset_bytes: 8, symbols: None },
            Dictionary(_, values) => Self::plain(values)?,
            FixedSizeBinary(width) => Self::Flat { bits: *width as usize * 8 },
            FixedSizeList(item, size) => match Self::plain(item.data_type())? {
                items @ (Self::Flat { .. } | Self::List { .. }) => {
                    Self::List { size: *size as usize, has_validity: false, items: Box::new(items) }
                }
                _ => return Err(unsupported()),
            },
            Struct(fields) => {
                let field = |field: &FieldRef| {
                    let codec = Self::plain(field.data_type())?;
                    let extent = match (&codec, codec.plain_bits()) {
                        (Self::Variable { offset_bytes, .. }, _) => Extent::Prefixed(*offset_bytes),
                        (_, Some(bits)) if !codec.has_booleans() => Extent::Fixed(bits / 8),
                        _ => return Err(unsupported()),
                    };
                    Ok((extent, codec))
                };
                let fields: Vec<_> = fields.iter().map(field).collect::<Result<_>>()?;
                // pylance reads a list from a packed struct only if the field has its own codec.
                let widths = fields.iter().map(|(_, codec)| match codec {
                    Self::Flat { bits } => Some(bits / 8),
                    _ => None,
                });
                match widths.collect() {
                    Some(field_bytes) => Self::Packed { field_bytes },
                    None => Self::VariablePacked { fields },
                }
            }
            other => Self::Flat { bits: other.primitive_width().ok_or_else(unsupported)? * 8 },
        })
    }

    /// Of a fixed-size list, the codec of its innermost items; of anything else, itself.
    fn innermost(&self) -> &Self {
        if let Self::List { items, .. } = self { items.innermost() } else { self }
    }

    pub(super) fn has_booleans(&self) -> bool {
        matches!(self.innermost(), Self::Flat { bits: 1 })
    }
}

/// Values one after the other. A null is zeros, or has no bytes. A boolean takes a byte.
pub struct Slots {
    /// The [`Codec::plain`] of their type.
    pub layout: Codec,
    pub len: usize,
    pub bytes: Pooled<u8>,
    pub width: Option<usize>,
    /// Where each value ends, unless they have a width.
    ends: Vec<usize>,
    /// For each dimension of a fixed-size list: its items in a value, and which are valid, unless
    /// all are.
    item_validity: Vec<(usize, Option<Bitmap>)>,
}

impl Slots {
    pub fn new(layout: Codec) -> Self {
        let mut item_validity = Vec::new();
        let mut count = 1;
        let mut item = &layout;
        while let Codec::List { size, items, .. } = item {
            count *= size;
            item_validity.push((count, None));
            item = items;
        }
        let width = match item {
            Codec::AllNull => Some(0),
            Codec::Flat { bits } => Some(count * bits.div_ceil(8)),
            Codec::Packed { field_bytes } => Some(field_bytes.iter().sum()),
            _ => None,
        };
        Self { layout, len: 0, bytes: Pooled::new(), width, ends: Vec::new(), item_validity }
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    /// Where the value at `slot` starts; `slot` may be the end.
    #[inline]
    pub fn start(&self, slot: usize) -> usize {
        match self.width {
            Some(width) => slot * width,
            None => slot.checked_sub(1).map_or(0, |previous| self.ends[previous]),
        }
    }

    #[inline]
    pub fn span(&self, slots: Range<usize>) -> &[u8] {
        &self.bytes[self.start(slots.start)..self.start(slots.end)]
    }

    #[inline]
    pub fn value(&self, slot: usize) -> &[u8] {
        self.span(slot..slot + 1)
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len).map(|slot| self.value(slot))
    }

    /// Adds one value that is not a list, in pieces.
    #[inline]
    pub fn push(&mut self, pieces: &[&[u8]]) -> Result<()> {
        pieces.iter().try_for_each(|piece| self.bytes.extend_from_slice(piece))?;
        self.ends.extend(self.width.is_none().then_some(self.bytes.len()));
        self.len += 1;
        Ok(())
    }

    pub fn has_null_items(&self) -> bool {
        self.item_validity.iter().any(|(_, validity)| validity.is_some())
    }

    /// The codec that stores them as they are, with a bitmap for each dimension that has nulls.
    pub fn plain_codec(&self) -> Codec {
        let mut codec = self.layout.clone();
        let mut dimension = &mut codec;
        for (_, validity) in &self.item_validity {
            let Codec::List { has_validity, items, .. } = dimension else { break };
            *has_validity = validity.is_some();
            dimension = items;
        }
        codec
    }

    /// The buffers that [`Self::plain_codec`] stores for `slots` of a fixed width.
    pub fn plain_buffers(&self, slots: Range<usize>) -> Vec<Vec<u8>> {
        let packed =
            |bits: Bitmap| bytemuck::cast_slice(bits.words())[..bits.len().div_ceil(8)].to_vec();
        let mut buffers: Vec<_> =
            self.validity_of(&slots).filter_map(|(_, bits)| bits.map(packed)).collect();
        buffers.push(match self.layout.has_booleans() {
            true => packed(self.span(slots).iter().map(|&b| b == 1).collect()),
            false => self.span(slots).to_vec(),
        });
        buffers
    }

    fn validity_of(&self, slots: &Range<usize>) -> impl Iterator<Item = (usize, Option<Bitmap>)> {
        self.item_validity.iter().map(|(items, validity)| {
            let copy = |all: &Bitmap| {
                let mut part = Bitmap::default();
                part.extend(all.bits().slice(slots.start * items, slots.len() * items));
                part
            };
            (*items, validity.as_ref().map(copy))
        })
    }

    /// A copy of some slots.
    pub fn slice(&self, slots: Range<usize>) -> Result<Self> {
        let mut part = Self { len: slots.len(), ..Self::new(self.layout.clone()) };
        part.bytes.extend_from_slice(self.span(slots.clone()))?;
        let (ends, base) =
            (self.ends.get(slots.clone()).unwrap_or_default(), self.start(slots.start));
        part.ends = ends.iter().map(|end| end - base).collect();
        part.item_validity = self.validity_of(&slots).collect();
        Ok(part)
    }

    /// Adds `array`, which has a plain layout of this form. Its own nulls are among `nulls`.
    pub fn extend(&mut self, array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<()> {
        match array.data_type() {
            _ if matches!(self.layout, Codec::AllNull) => {}
            DataType::Utf8 => self.extend_variable(array.as_string::<i32>(), nulls)?,
            DataType::LargeUtf8 => self.extend_variable(array.as_string::<i64>(), nulls)?,
            DataType::Binary => self.extend_variable(array.as_binary::<i32>(), nulls)?,
            DataType::LargeBinary => self.extend_variable(array.as_binary::<i64>(), nulls)?,
            _ => self.extend_fixed(array, nulls)?,
        }
        self.len += array.len();
        Ok(())
    }

    fn extend_variable<T: ByteArrayType>(
        &mut self,
        array: &GenericByteArray<T>,
        nulls: Option<&NullBuffer>,
    ) -> Result<()> {
        let (offsets, data) = (array.value_offsets(), array.value_data());
        let runs: Vec<_> =
            nulls.map_or(vec![(0, array.len())], |nulls| nulls.valid_slices().collect());
        for (start, end) in runs {
            let base = self.bytes.len();
            let first = offsets[start].as_usize();
            self.ends.resize(self.len + start, base);
            self.ends
                .extend(offsets[start + 1..=end].iter().map(|end| end.as_usize() - first + base));
            self.bytes.extend_from_slice(&data[first..offsets[end].as_usize()])?;
        }
        self.ends.resize(self.len + array.len(), self.bytes.len());
        Ok(())
    }

    fn extend_fixed(&mut self, array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<()> {
        let mut items = array;
        let mut nulls = nulls.cloned();
        for (per_value, validity) in &mut self.item_validity {
            let lists = items.as_fixed_size_list();
            items = lists.values();
            // What lies under a null list is not worth a bitmap.
            let outer = nulls.map(|nulls| nulls.expand(lists.value_length() as usize));
            nulls = NullBuffer::union(outer.as_ref(), items.nulls());
            let count =
                |nulls: &Option<NullBuffer>| nulls.as_ref().map_or(0, NullBuffer::null_count);
            if count(&nulls) > count(&outer) || validity.is_some() {
                let bits = validity.get_or_insert_default();
                bits.push_run(true, self.len * *per_value - bits.len());
                (0..items.len()).for_each(|item| bits.push_word(items.is_valid(item).into(), 1));
            }
        }
        let Codec::Flat { bits } = self.layout.innermost() else { return Ok(()) };
        let width = bits.div_ceil(8);
        let out = self.bytes.grow(items.len() * width)?;
        match items.as_boolean_opt() {
            Some(flags) => {
                out.iter_mut().zip(flags.values()).for_each(|(byte, flag)| *byte = flag.into())
            }
            None => {
                let data = items.to_data();
                let values = &data.buffers()[0][data.offset() * width..];
                out.copy_from_slice(&values[..data.len() * width]);
            }
        }
        if let Some(nulls) = nulls {
            (!nulls.inner())
                .set_slices()
                .for_each(|(start, end)| out[start * width..end * width].fill(0));
        }
        Ok(())
    }
}
