//! The values of any type that an index can hold, as bytes that are equal where the values are.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::cast::cast_strict;
use colfmt_common::nesting::value_type;

/// Whether filters can compare values of that type.
pub(super) fn has_order(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary | FixedSizeBinary(_) => true,
        Interval(_) => false,
        other => other.is_primitive(),
    }
}

/// `array` without any dictionary.
pub(super) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    cast_strict(array, value_type(array.data_type()))
}

pub(super) struct RawValues {
    bytes: Buffer,
    layout: Layout,
    nulls: Option<NullBuffer>,
    len: usize,
}

enum Layout {
    Width(usize),
    Offsets(OffsetBuffer<i64>),
}

impl RawValues {
    /// `array` is [`plain`], and of a type that [`has_order`].
    pub fn of(array: &dyn Array) -> Result<Self> {
        let width = match array.data_type() {
            DataType::Boolean => return Self::of(&cast_strict(array, &DataType::UInt8)?),
            DataType::FixedSizeBinary(width) => Some(*width as usize),
            other => other.primitive_width(),
        };
        let (bytes, layout) = match width {
            Some(width) => {
                let data = array.to_data();
                (data.buffers()[0].slice(data.offset() * width), Layout::Width(width))
            }
            None => {
                let binary = cast_strict(array, &DataType::LargeBinary)?;
                let binary = binary.as_binary::<i64>();
                (binary.values().clone(), Layout::Offsets(binary.offsets().clone()))
            }
        };
        Ok(Self { bytes, layout, nulls: array.nulls().cloned(), len: array.len() })
    }

    pub fn get(&self, row: usize) -> Option<&[u8]> {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.span(row..row + 1))
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        (0..self.len).map(|row| self.get(row))
    }

    /// The bytes of each run of values that are not null.
    pub fn runs(&self) -> Vec<&[u8]> {
        match &self.nulls {
            Some(nulls) => nulls.valid_slices().map(|(start, end)| self.span(start..end)).collect(),
            None => vec![self.span(0..self.len)],
        }
    }

    fn span(&self, rows: Range<usize>) -> &[u8] {
        match &self.layout {
            Layout::Width(width) => &self.bytes[rows.start * width..rows.end * width],
            Layout::Offsets(at) => &self.bytes[at[rows.start] as usize..at[rows.end] as usize],
        }
    }
}

/// The items of some lists, and for each its position among them and that of its list. A null list
/// has none.
pub(super) fn items_of(lists: &ArrayRef) -> Result<(ArrayRef, Vec<(usize, usize)>)> {
    let (items, offsets): (_, Vec<usize>) = match lists.as_list_opt::<i32>() {
        Some(lists) => (lists.values(), lists.offsets().iter().map(|&at| at as usize).collect()),
        None => {
            let lists = lists.as_list::<i64>();
            (lists.values(), lists.offsets().iter().map(|&at| at as usize).collect())
        }
    };
    let first = offsets[0];
    let rows = offsets.array_windows().enumerate().filter(|&(row, _)| lists.is_valid(row));
    let places =
        rows.flat_map(|(row, &[start, end])| (start..end).map(move |item| (item - first, row)));
    Ok((plain(&items.slice(first, offsets[lists.len()] - first))?, places.collect()))
}
