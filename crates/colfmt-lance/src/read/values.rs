//! The values of one leaf, gathered from its pages until they become an array.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, FixedSizeListArray, NullArray, StructArray, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::buffer::Pooled;
use colfmt_common::categories::encode_dictionary;
use colfmt_common::decoded::slot_bytes;
use colfmt_common::{Error, Result};
use colfmt_core::bits::{Bitmap, Bits};
use colfmt_core::limits::check_limit;

use super::arrays::{join_struct, malformed, mismatch};
use super::strings::Strings;

/// Values by the shape that their type has in memory.
pub enum Values {
    /// How many there are.
    Null(usize),
    Bits(Bitmap),
    Fixed {
        width: usize,
        bytes: Pooled<u8>,
    },
    Strings(Box<Strings>),
    /// Fixed-size lists.
    List {
        size: usize,
        item_validity: Validity,
        items: Box<Values>,
    },
    /// A packed struct's fields, by name.
    Struct(Vec<(String, Values)>),
}

/// The bytes that each value of the type has, if that is fixed.
pub fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => Some(*width as usize),
        DataType::FixedSizeList(item, size) => {
            Some(fixed_width(item.data_type())?.saturating_mul(*size as usize))
        }
        other => other.primitive_width(),
    }
}

impl Values {
    /// No values of that type yet, with room for about `expected`. Strings may take `limit` bytes.
    pub fn new(data_type: &DataType, expected: usize, limit: usize) -> Result<Self> {
        use DataType::*;
        Ok(match data_type {
            Null => Self::Null(0),
            Struct(fields) if fields.is_empty() => Self::Null(0),
            Boolean => Self::Bits(Bitmap::default()),
            Utf8 | LargeUtf8 | Binary | LargeBinary => {
                Self::Strings(Box::new(Strings::new(expected, limit)))
            }
            Dictionary(_, values) => Self::new(values, expected, limit)?,
            FixedSizeList(item, size) => {
                let size = *size as usize;
                let items = Self::new(item.data_type(), expected.saturating_mul(size), limit)?;
                Self::List { size, item_validity: Validity::default(), items: Box::new(items) }
            }
            Struct(fields) => {
                let fields = fields.iter().map(|field| (field.name().clone(), field.data_type()));
                let field = |(name, data_type)| Ok((name, Self::new(data_type, expected, limit)?));
                Self::Struct(fields.map(field).collect::<Result<_>>()?)
            }
            other => {
                let unknown = || Error::unsupported(format_args!("{other} cannot be one column"));
                let width = fixed_width(other).ok_or_else(unknown)?;
                Self::Fixed { width, bytes: Pooled::with_capacity(expected.saturating_mul(width))? }
            }
        })
    }

    /// No values yet, for a dictionary that claims `count` entries.
    pub fn for_dictionary(data_type: &DataType, count: usize, limit: usize) -> Result<Self> {
        let bytes = count.saturating_mul(slot_bytes(data_type));
        check_limit("a dictionary's size", bytes, "page_bytes", limit)?;
        Self::new(data_type, 0, limit)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Null(count) => *count,
            Self::Bits(bits) => bits.len(),
            Self::Fixed { width, bytes } => bytes.len() / width,
            Self::Strings(strings) => strings.len(),
            Self::List { size, items, .. } => items.len() / size,
            Self::Struct(fields) => fields.first().map_or(0, |(_, first)| first.len()),
        }
    }

    /// About how many bytes its strings have, beyond their slots.
    pub fn string_bytes(&self) -> usize {
        match self {
            Self::Strings(strings) => strings.plain_bytes(),
            Self::Struct(fields) => fields.iter().map(|(_, field)| field.string_bytes()).sum(),
            _ => 0,
        }
    }

    /// Changes how many bytes its strings may take.
    pub fn set_limit(&mut self, limit: usize) {
        match self {
            Self::Strings(strings) => strings.limit = limit,
            Self::Struct(fields) => fields.iter_mut().for_each(|(_, field)| field.set_limit(limit)),
            _ => {}
        }
    }

    /// Adds zeros or empty strings, for slots that the page stores nothing for.
    pub fn push_defaults(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Null(total) => *total += count,
            Self::Bits(bits) => bits.push_run(false, count),
            Self::Fixed { width, bytes } => bytes.grow(count.saturating_mul(*width))?.fill(0),
            Self::Strings(strings) => strings.push_empty(count)?,
            Self::List { size, item_validity, items } => {
                let count = count.saturating_mul(*size);
                items.push_defaults(count)?;
                item_validity.push_valid(count);
            }
            Self::Struct(fields) => {
                fields.iter_mut().try_for_each(|(_, field)| field.push_defaults(count))?;
            }
        }
        Ok(())
    }

    /// The bits of a value, if it is stored just as Arrow holds it.
    pub fn plain_bits(&self) -> Option<usize> {
        match self {
            Self::Bits(_) => Some(1),
            Self::Fixed { width, .. } => Some(width * 8),
            Self::List { size, items, .. } => items.plain_bits()?.checked_mul(*size),
            _ => None,
        }
    }

    /// Adds `count` values, whose `length` bytes `fill` writes as Arrow holds them.
    pub fn push_plain(
        &mut self,
        count: usize,
        length: usize,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Fixed { width, bytes } if count.checked_mul(*width) == Some(length) => {
                fill(bytes.grow(length)?)
            }
            Self::Bits(bits) if count.div_ceil(8) == length => {
                let mut bytes = Pooled::for_overwrite(length)?;
                fill(&mut bytes).map(|()| bits.extend(Bits::new(&bytes, 0, count)))
            }
            Self::List { size, item_validity, items } => {
                let count = count.saturating_mul(*size);
                items.push_plain(count, length, fill).map(|()| item_validity.push_valid(count))
            }
            _ => Err(mismatch()),
        }
    }

    /// The array of that type, which is the one given at first or another layout of it.
    pub fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let len = self.len();
        if nulls.as_ref().is_some_and(|nulls| nulls.len() != len) {
            return Err(Error::corrupt("the levels do not match the number of values"));
        }
        Ok(match (self, data_type) {
            (Self::Strings(strings), _) => strings.finish(data_type, nulls)?,
            // Arrow cannot cast booleans to a dictionary.
            (bits @ Self::Bits(_), DataType::Dictionary(key, _)) => {
                encode_dictionary(&bits.finish(&DataType::Boolean, nulls)?, key)?
            }
            (values, DataType::Dictionary(_, plain)) => {
                arrow_cast::cast(&values.finish(plain, nulls)?, data_type)?
            }
            (Self::Null(_), DataType::Null) => Arc::new(NullArray::new(len)),
            // A struct without fields is stored as all null, whatever it was.
            (Self::Null(_), _) => Arc::new(StructArray::new_empty_fields(len, None)),
            (Self::Bits(bits), _) => Arc::new(BooleanArray::new(to_buffer(bits), nulls)),
            (Self::Fixed { bytes, .. }, _) => {
                let data =
                    ArrayData::builder(data_type.clone()).len(len).add_buffer(bytes.finish());
                make_array(data.nulls(nulls).build().map_err(malformed)?)
            }
            (Self::List { size, item_validity, items }, DataType::FixedSizeList(item, _)) => {
                let items = items.finish(item.data_type(), item_validity.finish())?;
                let lists = FixedSizeListArray::try_new(item.clone(), size as i32, items, nulls);
                Arc::new(lists.map_err(malformed)?)
            }
            (Self::Struct(stored), DataType::Struct(fields)) => {
                let mut stored = stored.into_iter();
                let column = |field: &arrow_schema::FieldRef| {
                    let (_, values) =
                        stored.find(|(name, _)| name == field.name()).ok_or_else(mismatch)?;
                    values.finish(field.data_type(), nulls.clone()).map(Some)
                };
                join_struct(fields, fields.iter().map(column).collect::<Result<_>>()?, nulls, len)?
            }
            _ => return Err(mismatch()),
        })
    }
}

/// Which slots are valid. It takes no memory while all are.
#[derive(Default)]
pub struct Validity {
    bits: Bitmap,
    /// Valid slots that follow `bits`.
    pending: usize,
}

impl Validity {
    #[inline]
    pub fn push_valid(&mut self, count: usize) {
        self.pending += count;
    }

    /// The bitmap so far, to be added to.
    #[inline]
    pub fn bits(&mut self) -> &mut Bitmap {
        self.bits.push_run(true, std::mem::take(&mut self.pending));
        &mut self.bits
    }

    pub fn finish(mut self) -> Option<NullBuffer> {
        if self.bits.is_empty() {
            return None;
        }
        self.bits();
        Some(NullBuffer::new(to_buffer(self.bits))).filter(|nulls| nulls.null_count() > 0)
    }
}

fn to_buffer(bits: Bitmap) -> BooleanBuffer {
    let len = bits.len();
    BooleanBuffer::new(Buffer::from_vec(bits.into_words()), 0, len)
}
