//! Arrays as the flat list of buffers that a message's body is.
//!
//! IPC has no slices, so only the part of a buffer that a slice uses is listed. Values are never
//! copied for that; offsets that do not start at zero and bitmaps that start inside a byte are.
//! What no row shows is [blanked](blank).

mod blank;
mod dictionary;
mod views;

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType, RunEndIndexType};
use arrow_array::{
    Array, GenericByteArray, GenericByteViewArray, GenericListViewArray, OffsetSizeTrait, RunArray,
    UnionArray, downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, OffsetBuffer};
use arrow_ipc as fb;
use arrow_schema::{DataType, UnionFields};
use colfmt_common::{Error, Result};

use self::blank::{bitmap, covered, is_visible};
pub use self::dictionary::{Dictionaries, DictionaryMessage};
use self::views::cover;
use crate::framing::{ALIGNMENT, BodyLayout};
use crate::types::count_dictionaries;

#[derive(Default)]
pub struct Body {
    pub layout: BodyLayout,
    pub buffers: Vec<Buffer>,
}

impl Body {
    /// Gives each buffer its place, and returns the body's length.
    pub fn place_buffers(&mut self) -> usize {
        let mut end = 0;
        for buffer in &self.buffers {
            self.layout.buffers.push(fb::Buffer::new(end as i64, buffer.len() as i64));
            end += buffer.len().next_multiple_of(ALIGNMENT);
        }
        end
    }
}

/// The slots of an array that some row shows, unless all are.
pub type Visible<'a> = Option<&'a NullBuffer>;

pub struct BodyBuilder<'a> {
    body: Body,
    dictionaries: &'a mut Dictionaries,
    next_dictionary: usize,
}

impl<'a> BodyBuilder<'a> {
    pub fn new(dictionaries: &'a mut Dictionaries, next_dictionary: usize) -> Self {
        Self { body: Body::default(), dictionaries, next_dictionary }
    }

    pub fn finish(self) -> Body {
        self.body
    }

    /// Lists an array, of which its parents show the slots that are `reached`.
    pub fn array(&mut self, array: &dyn Array, reached: Visible) -> Result<()> {
        use DataType::*;
        self.node(array);
        let visible = NullBuffer::union(reached, array.nulls()).filter(|v| v.null_count() > 0);
        let visible = visible.as_ref();
        match array.data_type() {
            Null => {}
            Boolean => {
                let values = array.as_boolean().values();
                self.push(bitmap(&visible.map_or_else(|| values.clone(), |v| values & v.inner())));
            }
            Utf8 => self.bytes(array.as_string::<i32>(), visible),
            LargeUtf8 => self.bytes(array.as_string::<i64>(), visible),
            Binary => self.bytes(array.as_binary::<i32>(), visible),
            LargeBinary => self.bytes(array.as_binary::<i64>(), visible),
            Utf8View => self.views(array.as_string_view(), visible)?,
            BinaryView => self.views(array.as_binary_view(), visible)?,
            FixedSizeBinary(width) => self.fixed_width(array, *width as usize, visible),
            List(_) => {
                let lists = array.as_list::<i32>();
                self.list(lists.offsets(), lists.values(), visible)?;
            }
            LargeList(_) => {
                let lists = array.as_list::<i64>();
                self.list(lists.offsets(), lists.values(), visible)?;
            }
            Map(..) => self.list(array.as_map().offsets(), array.as_map().entries(), visible)?,
            ListView(_) => self.list_view(array.as_list_view::<i32>(), visible)?,
            LargeListView(_) => self.list_view(array.as_list_view::<i64>(), visible)?,
            &FixedSizeList(_, size) => {
                let items = array.as_fixed_size_list().values();
                let size = size as usize;
                let shown = |lists: &NullBuffer| {
                    covered(items.len(), lists.valid_slices().map(|(a, b)| a * size..b * size))
                };
                self.array(items, visible.and_then(shown).as_ref())?;
            }
            Struct(_) => {
                array.as_struct().columns().iter().try_for_each(|c| self.array(c, visible))?;
            }
            Union(fields, _) => self.union(array.as_union(), fields, visible)?,
            RunEndEncoded(..) => downcast_run_array! {
                array => self.runs(array, visible)?,
                other => return Err(unknown(other)),
            },
            Dictionary(..) => {
                self.next_dictionary += count_dictionaries(array.data_type());
                let id = self.next_dictionary - 1;
                let keys = self.dictionaries.keys(id, array.as_any_dictionary(), visible)?;
                self.primitive(&keys, visible)?;
            }
            _ => self.primitive(array, visible)?,
        }
        Ok(())
    }

    fn push(&mut self, buffer: Buffer) {
        self.body.buffers.push(buffer);
    }

    /// The length, the null count and, for the types that have one, the validity bitmap.
    fn node(&mut self, array: &dyn Array) {
        let data_type = array.data_type();
        let nulls = if data_type.is_null() { array.len() } else { array.null_count() };
        self.body.layout.nodes.push(fb::FieldNode::new(array.len() as i64, nulls as i64));
        if !matches!(data_type, DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..))
        {
            let validity = array.nulls().filter(|_| nulls > 0);
            self.push(validity.map(|validity| bitmap(validity.inner())).unwrap_or_default());
        }
    }

    fn primitive(&mut self, array: &dyn Array, visible: Visible) -> Result<()> {
        let data_type = array.data_type();
        let width = data_type.primitive_width().ok_or_else(|| unknown(data_type))?;
        self.fixed_width(array, width, visible);
        Ok(())
    }

    fn fixed_width(&mut self, array: &dyn Array, width: usize, visible: Visible) {
        let data = array.to_data();
        let values = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        self.push(blank::slots(values, width, visible));
    }

    /// Lists offsets that start at zero, and returns the range of values that they cover.
    fn offsets<O: OffsetSizeTrait>(&mut self, offsets: &OffsetBuffer<O>) -> Range<usize> {
        let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
        self.push(match first.as_usize() {
            0 => offsets.inner().inner().clone(),
            _ => Buffer::from_vec(offsets.iter().map(|&offset| offset - first).collect()),
        });
        first.as_usize()..last.as_usize()
    }

    fn bytes<T: ByteArrayType>(&mut self, array: &GenericByteArray<T>, visible: Visible) {
        let used = self.offsets(array.offsets());
        let values = array.values().slice_with_length(used.start, used.len());
        self.push(match blank::hidden(visible) {
            Some(hidden) => blank::ranges(values, || spans(array.offsets(), hidden.set_slices())),
            None => values,
        });
    }

    fn views<T: ByteViewType>(
        &mut self,
        array: &GenericByteViewArray<T>,
        visible: Visible,
    ) -> Result<()> {
        let views = blank::slots(array.views().inner().clone(), size_of::<u128>(), visible);
        let (views, data) = views::shrink(&views.into(), array.data_buffers())?;
        self.body.layout.variadic_counts.push(data.len() as i64);
        self.push(views);
        self.body.buffers.extend(data);
        Ok(())
    }

    fn list<O: OffsetSizeTrait>(
        &mut self,
        offsets: &OffsetBuffer<O>,
        items: &dyn Array,
        visible: Visible,
    ) -> Result<()> {
        let used = self.offsets(offsets);
        let shown =
            visible.and_then(|lists| covered(used.len(), spans(offsets, lists.valid_slices())));
        self.part(items, used, shown)
    }

    /// `shown` counts from the start of `used`.
    fn part(
        &mut self,
        array: &dyn Array,
        used: Range<usize>,
        shown: Option<NullBuffer>,
    ) -> Result<()> {
        if used.len() == array.len() {
            return self.array(array, shown.as_ref());
        }
        self.array(&array.slice(used.start, used.len()), shown.as_ref())
    }

    fn list_view<O: OffsetSizeTrait>(
        &mut self,
        array: &GenericListViewArray<O>,
        visible: Visible,
    ) -> Result<()> {
        let lists = array.offsets().iter().zip(array.sizes());
        let lists = lists.map(|(start, size)| start.as_usize()..(*start + *size).as_usize());
        let mut used = 0..0;
        lists.clone().for_each(|list| cover(&mut used, list));
        let rebase = |at: usize| at.clamp(used.start, used.end) - used.start;
        self.push(if used.len() == array.values().len() {
            array.offsets().inner().clone()
        } else {
            Buffer::from_vec(lists.clone().map(|list| O::usize_as(rebase(list.start))).collect())
        });
        self.push(array.sizes().inner().clone());
        let shown = lists.enumerate().filter(|&(slot, _)| is_visible(visible, slot));
        let shown =
            covered(used.len(), shown.map(|(_, list)| rebase(list.start)..rebase(list.end)));
        self.part(array.values(), used, shown)
    }

    fn union(&mut self, array: &UnionArray, fields: &UnionFields, visible: Visible) -> Result<()> {
        self.push(array.type_ids().inner().clone());
        let slots =
            (0..array.len()).map(|slot| (array.type_id(slot) as usize, array.value_offset(slot)));
        let mut used = vec![0..0; i8::MAX as usize + 1];
        if let Some(offsets) = array.offsets() {
            slots.clone().for_each(|(id, at)| cover(&mut used[id], at..at + 1));
            self.push(if used.iter().all(|range| range.start == 0) {
                offsets.inner().clone()
            } else {
                let rebased = slots.clone().map(|(id, at)| (at - used[id].start) as i32);
                Buffer::from_vec(rebased.collect())
            });
        } else {
            used.fill(0..array.len());
        }
        let mut shown = vec![Vec::new(); used.len()];
        for (_, (id, at)) in slots.enumerate().filter(|&(slot, _)| is_visible(visible, slot)) {
            shown[id].push(at - used[id].start);
        }
        fields.iter().try_for_each(|(id, _)| {
            let used = used[id as usize].clone();
            let shown = &shown[id as usize];
            let shown = covered(used.len(), shown.iter().map(|&at| at..at + 1));
            self.part(array.child(id), used, shown)
        })
    }

    fn runs<R: RunEndIndexType>(&mut self, array: &RunArray<R>, visible: Visible) -> Result<()> {
        let ends = array.run_ends();
        let used = match array.len() {
            0 => 0..0,
            _ => ends.get_start_physical_index()..ends.get_end_physical_index() + 1,
        };
        let within_slice = |end: &R::Native| (end.as_usize() - ends.offset()).min(array.len());
        let rebased = ends.values()[used.clone()].iter().map(within_slice);
        self.body.layout.nodes.push(fb::FieldNode::new(used.len() as i64, 0));
        self.push(Buffer::default());
        self.push(Buffer::from_vec(rebased.map(R::Native::usize_as).collect()));
        let run = |slot| ends.get_physical_index(slot) - used.start;
        let runs_of = |(start, end)| run(start)..run(end - 1) + 1;
        let shown = visible.and_then(|rows| covered(used.len(), rows.valid_slices().map(runs_of)));
        self.part(array.values(), used, shown)
    }
}

/// The values of some stretches of slots, counted from the first value of all.
fn spans<O: OffsetSizeTrait>(
    offsets: &[O],
    slots: impl Iterator<Item = (usize, usize)>,
) -> impl Iterator<Item = Range<usize>> {
    let at = move |slot: usize| (offsets[slot] - offsets[0]).as_usize();
    slots.map(move |(start, end)| at(start)..at(end))
}

fn unknown(data_type: &DataType) -> Error {
    Error::unsupported(format_args!("{data_type} cannot be written as Arrow IPC"))
}
