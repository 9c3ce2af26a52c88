//! The values of a leaf that wait for their page, copied so that no batch is kept alive.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericByteArray, types::ByteArrayType};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Result};
use colfmt_core::bits::Bitmap;

use crate::codec::{Codec, Extent};

/// How the values of a column are held.
#[derive(Clone, Debug)]
pub enum ValueLayout {
    /// There are none: every slot is null.
    Nothing,
    /// Items of so many bytes, in fixed-size lists of these sizes, if any. A boolean takes a byte.
    Fixed {
        sizes: Vec<usize>,
        item_bytes: usize,
        is_boolean: bool,
    },
    Variable {
        offset_bytes: usize,
    },
    Packed {
        field_bytes: Vec<usize>,
    },
    VariablePacked {
        fields: Vec<(Extent, Codec)>,
    },
}

impl ValueLayout {
    pub fn words(item_bytes: usize) -> Self {
        Self::Fixed { sizes: Vec::new(), item_bytes, is_boolean: false }
    }

    pub fn of(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        let unsupported =
            || Error::unsupported(format_args!("Lance cannot store {data_type} in one column"));
        Ok(match data_type {
            Null => Self::Nothing,
            Struct(fields) if fields.is_empty() => Self::Nothing,
            Boolean => Self::Fixed { sizes: Vec::new(), item_bytes: 1, is_boolean: true },
            Utf8 | Binary => Self::Variable { offset_bytes: 4 },
            LargeUtf8 | LargeBinary => Self::Variable { offset_bytes: 8 },
            Dictionary(_, values) => Self::of(values)?,
            FixedSizeBinary(width) => Self::words(*width as usize),
            FixedSizeList(item, size) => {
                let mut value_layout = Self::of(item.data_type())?;
                let Self::Fixed { sizes, .. } = &mut value_layout else {
                    return Err(unsupported());
                };
                sizes.insert(0, *size as usize);
                value_layout
            }
            Struct(fields) => {
                let field = |field: &arrow_schema::FieldRef| match Self::of(field.data_type())? {
                    Self::Variable { offset_bytes } => Ok((
                        Extent::Prefixed(offset_bytes),
                        Codec::Variable { offset_bytes, symbols: None },
                    )),
                    value_layout @ Self::Fixed { is_boolean: false, .. } => Ok((
                        Extent::Fixed(value_layout.width().unwrap_or(0)),
                        value_layout.plain_codec(&[]),
                    )),
                    _ => Err(unsupported()),
                };
                let fields: Vec<_> = fields.iter().map(field).collect::<Result<_>>()?;
                // pylance reads a list from a packed struct only if the field has its own codec.
                let widths = fields.iter().map(|(_, codec)| match codec {
                    Codec::Flat { bits } => Some(bits / 8),
                    _ => None,
                });
                match widths.collect() {
                    Some(field_bytes) => Self::Packed { field_bytes },
                    None => Self::VariablePacked { fields },
                }
            }
            other => Self::words(other.primitive_width().ok_or_else(unsupported)?),
        })
    }

    /// The bytes that a value is held in, if that is fixed.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Nothing => Some(0),
            Self::Fixed { sizes, item_bytes, .. } => {
                Some(sizes.iter().product::<usize>() * item_bytes)
            }
            Self::Packed { field_bytes } => Some(field_bytes.iter().sum()),
            Self::Variable { .. } | Self::VariablePacked { .. } => None,
        }
    }

    /// The codec that stores values as they are. `has_nulls` is by dimension of a list.
    pub fn plain_codec(&self, has_nulls: &[bool]) -> Codec {
        match self.clone() {
            Self::Nothing => Codec::AllNull,
            Self::Fixed { sizes, item_bytes, is_boolean } => {
                let item = Codec::Flat { bits: if is_boolean { 1 } else { item_bytes * 8 } };
                sizes.into_iter().enumerate().rfold(item, |items, (depth, size)| {
                    let has_validity = has_nulls.get(depth) == Some(&true);
                    Codec::List { size, has_validity, items: Box::new(items) }
                })
            }
            Self::Variable { offset_bytes } => Codec::Variable { offset_bytes, symbols: None },
            Self::Packed { field_bytes } => Codec::Packed { field_bytes },
            Self::VariablePacked { fields } => Codec::VariablePacked { fields },
        }
    }
}

/// Values one after the other. A null is zeros, or has no bytes.
pub struct Slots {
    pub value_layout: ValueLayout,
    pub len: usize,
    pub bytes: Pooled<u8>,
    width: Option<usize>,
    /// Where each value ends, unless they have a width.
    ends: Vec<usize>,
    /// For each dimension of a fixed-size list: its items in a value, and which are valid, unless
    /// all are.
    item_validity: Vec<(usize, Option<Bitmap>)>,
}

impl Slots {
    pub fn new(value_layout: ValueLayout) -> Self {
        let sizes =
            if let ValueLayout::Fixed { sizes, .. } = &value_layout { &sizes[..] } else { &[] };
        let items = |depth: usize| (sizes[..=depth].iter().product(), None);
        let item_validity = (0..sizes.len()).map(items).collect();
        Self {
            width: value_layout.width(),
            value_layout,
            len: 0,
            bytes: Pooled::new(),
            ends: Vec::new(),
            item_validity,
        }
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

    /// Which dimensions of a list have null items.
    pub fn item_nulls(&self) -> Vec<bool> {
        self.item_validity.iter().map(|(_, validity)| validity.is_some()).collect()
    }

    /// The buffers that [`ValueLayout::plain_codec`] stores for `slots` of a fixed width.
    pub fn plain_buffers(&self, slots: Range<usize>) -> Vec<Vec<u8>> {
        let packed =
            |bits: Bitmap| bytemuck::cast_slice(bits.words())[..bits.len().div_ceil(8)].to_vec();
        let mut buffers: Vec<_> =
            self.validity_of(&slots).filter_map(|(_, bits)| bits.map(packed)).collect();
        buffers.push(match self.value_layout {
            ValueLayout::Fixed { is_boolean: true, .. } => {
                packed(self.span(slots).iter().map(|&b| b == 1).collect())
            }
            _ => self.span(slots).to_vec(),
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
        let mut part = Self { len: slots.len(), ..Self::new(self.value_layout.clone()) };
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
            _ if matches!(self.value_layout, ValueLayout::Nothing) => {}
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
        let ValueLayout::Fixed { item_bytes: width, .. } = self.value_layout else { return Ok(()) };
        let out = self.bytes.grow(items.len() * width)?;
        match items.as_boolean_opt() {
            Some(flags) => {
                out.iter_mut().zip(flags.values()).for_each(|(byte, flag)| *byte = flag.into())
            }
            None => {
                let data = items.to_data();
                out.copy_from_slice(
                    &data.buffers()[0][data.offset() * width..][..data.len() * width],
                );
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
