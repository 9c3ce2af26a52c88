//! Arrays from their decoded parts, and the errors of parts that do not fit.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, LargeListArray, ListArray, MapArray, OffsetSizeTrait,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields};
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::nulls_of;
use colfmt_common::error::overflow;
use colfmt_common::{Error, Result, ensure};

#[cold]
pub fn mismatch() -> Error {
    Error::corrupt("the page's encoding does not fit the column's type")
}

/// Arrow's objection to arrays that came from a file.
#[cold]
pub fn malformed(error: ArrowError) -> Error {
    Error::corrupt(error)
}

/// Arrow's offsets for lists or strings that start at `starts`, which ascend, up to `end`.
pub fn to_offsets<O: OffsetSizeTrait + bytemuck::Pod>(
    starts: &[usize],
    end: usize,
) -> Result<OffsetBuffer<O>> {
    let last =
        O::from_usize(end).ok_or_else(|| overflow("a row is too large for 32-bit offsets"))?;
    let mut offsets = Pooled::<O>::with_capacity(starts.len() + 1)?;
    let slots = offsets.grow(starts.len())?.iter_mut();
    slots.zip(starts).for_each(|(offset, &start)| *offset = O::usize_as(start));
    offsets.push(last)?;
    Ok(OffsetBuffer::new(offsets.finish().into()))
}

/// A child that is `None` is null throughout.
pub fn join_struct(
    fields: &Fields,
    children: Vec<Option<ArrayRef>>,
    nulls: Option<NullBuffer>,
    len: usize,
) -> Result<ArrayRef> {
    let column = |(field, child): (&FieldRef, Option<_>)| {
        child.map_or_else(|| nulls_of(field.data_type(), len), Ok)
    };
    let columns = fields.iter().zip(children).map(column).collect::<Result<_>>()?;
    let rows = StructArray::try_new_with_length(fields.clone(), columns, nulls, len);
    Ok(Arc::new(rows.map_err(malformed)?))
}

pub fn join_list(
    data_type: &DataType,
    starts: &[usize],
    nulls: Option<NullBuffer>,
    items: ArrayRef,
) -> Result<ArrayRef> {
    fn erased(array: impl Array + 'static) -> ArrayRef {
        Arc::new(array)
    }
    let end = items.len();
    ensure!(starts.last().is_none_or(|&last| last <= end), "the lists have too few items");
    let lists = match data_type.clone() {
        DataType::List(item) => {
            ListArray::try_new(item, to_offsets(starts, end)?, items, nulls).map(erased)
        }
        DataType::LargeList(item) => {
            LargeListArray::try_new(item, to_offsets(starts, end)?, items, nulls).map(erased)
        }
        DataType::Map(item, sorted) => {
            let entries = items.as_struct_opt().ok_or_else(mismatch)?.clone();
            MapArray::try_new(item, to_offsets(starts, end)?, entries, nulls, sorted).map(erased)
        }
        DataType::FixedSizeList(item, size) => {
            FixedSizeListArray::try_new(item, size, items, nulls).map(erased)
        }
        _ => return Err(mismatch()),
    };
    lists.map_err(malformed)
}
