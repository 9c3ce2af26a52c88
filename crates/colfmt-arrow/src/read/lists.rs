//! Arrow's kinds of list, and maps, from the slots of a list and of its elements.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, GenericListViewArray, MapArray,
    OffsetSizeTrait, make_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_data::transform::MutableArrayData;
use arrow_schema::{DataType, FieldRef};
use bytemuck::Pod;
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::{check_decoded, slot_bytes};
use colfmt_common::error::overflow;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::bits::Bitmap;
use colfmt_core::kernels;

use super::slots::{Slots, inconsistent};

#[derive(Clone, Copy)]
pub(super) struct ListSlots<'a> {
    pub lists: &'a Slots,
    pub elements: &'a Slots,
    /// By list slot, whether neither the list nor a parent is null; `None` if none is.
    pub present: Option<&'a Bitmap>,
    /// The most bytes that the elements may take.
    pub limit: usize,
}

pub(super) fn build(
    data_type: &DataType,
    list_slots: ListSlots,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::List(field) => Arc::new(list::<i32>(field, list_slots, values, nulls)?),
        DataType::LargeList(field) => Arc::new(list::<i64>(field, list_slots, values, nulls)?),
        DataType::ListView(field) => {
            Arc::new(GenericListViewArray::from(list::<i32>(field, list_slots, values, nulls)?))
        }
        DataType::LargeListView(field) => {
            Arc::new(GenericListViewArray::from(list::<i64>(field, list_slots, values, nulls)?))
        }
        &DataType::FixedSizeList(ref field, size) => {
            let mut values = fill_null_lists(size as usize, list_slots, values)?;
            if nulls.is_none() && !field.is_nullable() && values.null_count() > 0 {
                values = make_array(without_nulls(values.to_data())?);
            }
            let len = list_slots.lists.count;
            let list =
                FixedSizeListArray::try_new_with_length(field.clone(), size, values, nulls, len);
            Arc::new(list.map_err(inconsistent)?)
        }
        &DataType::Map(ref field, sorted) if let Some(entries) = values.as_struct_opt() => {
            let offsets = offsets(list_slots)?;
            let map = MapArray::try_new(field.clone(), offsets, entries.clone(), nulls, sorted);
            Arc::new(map.map_err(inconsistent)?)
        }
        other => return Err(Error::invalid(format_args!("a list cannot be read as {other}"))),
    })
}

fn list<O: OffsetSizeTrait + Pod>(
    field: &FieldRef,
    list_slots: ListSlots,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<GenericListArray<O>> {
    GenericListArray::try_new(field.clone(), offsets(list_slots)?, values, nulls)
        .map_err(inconsistent)
}

fn offsets<O: OffsetSizeTrait + Pod>(
    ListSlots { lists, elements, .. }: ListSlots,
) -> Result<OffsetBuffer<O>> {
    fn words(slots: &Slots) -> Cow<'_, [u64]> {
        let all = || Bitmap::full(slots.levels).into_words();
        slots.mask.as_ref().map_or_else(|| all().into(), |mask| mask.words().into())
    }
    if elements.count > O::MAX_OFFSET {
        return Err(overflow("a list has more elements than its offsets can count"));
    }
    let mut offsets = Pooled::<O>::for_overwrite(lists.count + 1)?;
    let total =
        kernels::ranks(&words(lists), &words(elements), &mut offsets[..lists.count], O::usize_as);
    offsets[lists.count] = O::usize_as(total);
    Ok(OffsetBuffer::new(offsets.finish().into()))
}

/// Checks the size of every list. A null one has no elements in Parquet, but `size` in Arrow.
fn fill_null_lists(size: usize, list_slots: ListSlots, values: ArrayRef) -> Result<ArrayRef> {
    let offsets = offsets::<i64>(list_slots)?;
    let is_present = |list: usize| {
        list_slots.present.is_none_or(|bits| bits.words()[list / 64] >> (list % 64) & 1 == 1)
    };
    for (list, length) in offsets.lengths().enumerate() {
        ensure!(
            length == size * usize::from(is_present(list)),
            "a list of {size} elements has {length}"
        );
    }
    let slots = list_slots.lists.count.saturating_mul(size);
    if slots == values.len() {
        return Ok(values);
    }
    check_decoded(slots.saturating_mul(slot_bytes(values.data_type())), list_slots.limit)?;
    // Arrow would take as much room for the items of lists, of which there may be none.
    let room = if values.data_type().is_nested() { 0 } else { slots };
    let data = values.to_data();
    let mut filled = MutableArrayData::new(vec![&data], true, room);
    let mut list = 0;
    while list < list_slots.lists.count {
        let end = (list..list_slots.lists.count).find(|&end| is_present(end) != is_present(list));
        let end = end.unwrap_or(list_slots.lists.count);
        if is_present(list) {
            filled.try_extend(0, offsets[list] as usize, offsets[end] as usize)?;
        } else {
            filled.try_extend_nulls((end - list) * size)?;
        }
        list = end;
    }
    Ok(make_array(filled.freeze()))
}

/// Makes null filler into zeros. A required list below a null struct has no nulls of its own that
/// would excuse null elements.
fn without_nulls(data: arrow_data::ArrayData) -> Result<arrow_data::ArrayData> {
    let mut children = data.child_data().to_vec();
    let fields: &[FieldRef] = match data.data_type() {
        DataType::Struct(fields) => fields,
        DataType::FixedSizeList(element, _) => std::slice::from_ref(element),
        DataType::Dictionary(_, values) if children[0].is_empty() => {
            children[0] = without_nulls(arrow_data::ArrayData::new_null(values, 1))?;
            &[]
        }
        _ => &[],
    };
    for (child, _) in children.iter_mut().zip(fields).filter(|(_, field)| !field.is_nullable()) {
        *child = without_nulls(child.clone())?;
    }
    Ok(data.into_builder().nulls(None).child_data(children).build()?)
}
