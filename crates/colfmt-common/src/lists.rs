//! Where the items of lists lie, and the bytes of strings, whichever layout Arrow has them in.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ListLikeArray};
use arrow_schema::DataType::*;

/// The bounds of values that lie one after the other.
#[derive(Clone, Copy)]
pub enum Offsets<'a> {
    /// Of 32 bits.
    Narrow(&'a [i32]),
    /// Of 64 bits.
    Wide(&'a [i64]),
    /// Every value has this length.
    Fixed(usize),
}

impl<'a> Offsets<'a> {
    /// Those of strings or binary values, unless they are views or of a fixed size.
    #[inline]
    pub fn of_bytes(array: &'a dyn Array) -> Option<Self> {
        Some(match array.data_type() {
            Utf8 => Self::Narrow(array.as_string::<i32>().offsets()),
            LargeUtf8 => Self::Wide(array.as_string::<i64>().offsets()),
            Binary => Self::Narrow(array.as_binary::<i32>().offsets()),
            LargeBinary => Self::Wide(array.as_binary::<i64>().offsets()),
            _ => return None,
        })
    }

    /// The items or the bytes of all `rows` together.
    #[inline(always)]
    pub fn span(self, rows: Range<usize>) -> Range<usize> {
        match self {
            Self::Narrow(offsets) => offsets[rows.start] as usize..offsets[rows.end] as usize,
            Self::Wide(offsets) => offsets[rows.start] as usize..offsets[rows.end] as usize,
            Self::Fixed(length) => rows.start * length..rows.end * length,
        }
    }
}

/// An array of any kind of list, or of maps.
#[derive(Clone, Copy)]
pub enum Lists<'a> {
    /// The items, where each list starts at the end of the one before.
    Adjacent(&'a dyn Array, Offsets<'a>),
    /// Lists that may come in any order, and overlap.
    Views(&'a dyn ListLikeArray),
}

impl<'a> Lists<'a> {
    /// `None` for an array of another type.
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        Some(match array.data_type() {
            List(_) => {
                let lists = array.as_list::<i32>();
                Self::Adjacent(lists.values().as_ref(), Offsets::Narrow(lists.offsets()))
            }
            LargeList(_) => {
                let lists = array.as_list::<i64>();
                Self::Adjacent(lists.values().as_ref(), Offsets::Wide(lists.offsets()))
            }
            Map(..) => {
                let maps = array.as_map();
                Self::Adjacent(maps.entries(), Offsets::Narrow(maps.offsets()))
            }
            FixedSizeList(_, size) => {
                let items = array.as_fixed_size_list().values();
                Self::Adjacent(items.as_ref(), Offsets::Fixed(*size as usize))
            }
            ListView(_) => Self::Views(array.as_list_view::<i32>()),
            LargeListView(_) => Self::Views(array.as_list_view::<i64>()),
            _ => return None,
        })
    }

    /// The items of all lists, and perhaps others.
    pub fn items(self) -> &'a dyn Array {
        match self {
            Self::Adjacent(items, _) => items,
            Self::Views(lists) => lists.values().as_ref(),
        }
    }

    /// Where the list in `row` lies among the items. A null view has none.
    #[inline]
    pub fn span_of(self, row: usize) -> Range<usize> {
        match self {
            Self::Adjacent(_, offsets) => offsets.span(row..row + 1),
            Self::Views(lists) if lists.is_null(row) => 0..0,
            Self::Views(lists) => lists.element_range(row),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::ListArray;
    use arrow_array::types::Int32Type;
    use arrow_cast::cast;
    use arrow_schema::Field;

    use super::*;

    #[test]
    fn every_layout_of_a_slice_gives_the_same_items() {
        let rows = [[1, 2], [3, 4], [5, 6]].map(|row| Some(row.map(Some)));
        let all = ListArray::from_iter_primitive::<Int32Type, _, _>(rows);
        let item = || Field::new_list_field(Int32, true).into();
        let layouts = [List, LargeList, ListView, LargeListView].map(|layout| layout(item()));
        for layout in layouts.into_iter().chain([FixedSizeList(item(), 2)]) {
            let array = cast(&all, &layout).unwrap().slice(1, 2);
            let lists = Lists::of(&array).unwrap();
            let items = lists.items().as_primitive::<Int32Type>().values();
            assert_eq!([0, 1].map(|row| &items[lists.span_of(row)]), [[3, 4], [5, 6]], "{layout}");
        }
    }
}
