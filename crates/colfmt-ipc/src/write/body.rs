//! Arrays as the flat list of buffers that a message's body is.
//!
//! IPC has no slices, so only the part of a buffer that a slice uses is listed. Values are never
//! copied for that; offsets that do not start at zero and bitmaps that start inside a byte are.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType, RunEndIndexType};
use arrow_array::{
    Array, GenericByteArray, GenericByteViewArray, GenericListViewArray, OffsetSizeTrait, RunArray,
    UnionArray, downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, OffsetBuffer};
use arrow_ipc as fb;
use arrow_schema::{DataType, UnionFields};
use colfmt_scan::{Error, Result};

use super::dictionary::Dictionaries;
use super::views::{self, cover};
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

pub struct Flattener<'a> {
    body: Body,
    dictionaries: &'a mut Dictionaries,
    next_dictionary: usize,
}

impl<'a> Flattener<'a> {
    pub fn new(dictionaries: &'a mut Dictionaries, next_dictionary: usize) -> Self {
        Self { body: Body::default(), dictionaries, next_dictionary }
    }

    pub fn finish(self) -> Body {
        self.body
    }

    pub fn array(&mut self, array: &dyn Array) -> Result<()> {
        use DataType::*;
        self.node(array);
        match array.data_type() {
            Null => {}
            Boolean => self.push(bitmap(array.as_boolean().values())),
            Utf8 => self.bytes(array.as_string::<i32>()),
            LargeUtf8 => self.bytes(array.as_string::<i64>()),
            Binary => self.bytes(array.as_binary::<i32>()),
            LargeBinary => self.bytes(array.as_binary::<i64>()),
            Utf8View => self.views(array.as_string_view())?,
            BinaryView => self.views(array.as_binary_view())?,
            FixedSizeBinary(width) => self.fixed_width(array, *width as usize),
            List(_) => {
                self.list(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())?
            }
            LargeList(_) => {
                self.list(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())?;
            }
            Map(..) => self.list(array.as_map().offsets(), array.as_map().entries())?,
            ListView(_) => self.list_view(array.as_list_view::<i32>())?,
            LargeListView(_) => self.list_view(array.as_list_view::<i64>())?,
            FixedSizeList(..) => self.array(array.as_fixed_size_list().values())?,
            Struct(_) => array.as_struct().columns().iter().try_for_each(|c| self.array(c))?,
            Union(fields, _) => self.union(array.as_union(), fields)?,
            RunEndEncoded(..) => downcast_run_array! {
                array => self.runs(array)?,
                other => return Err(unknown(other)),
            },
            Dictionary(..) => {
                self.next_dictionary += count_dictionaries(array.data_type());
                let id = self.next_dictionary - 1;
                let keys = self.dictionaries.keys(id, array.as_any_dictionary())?;
                self.primitive(&keys)?;
            }
            _ => self.primitive(array)?,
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

    fn primitive(&mut self, array: &dyn Array) -> Result<()> {
        let data_type = array.data_type();
        self.fixed_width(array, data_type.primitive_width().ok_or_else(|| unknown(data_type))?);
        Ok(())
    }

    fn fixed_width(&mut self, array: &dyn Array, width: usize) {
        let data = array.to_data();
        self.push(data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width));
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

    fn bytes<T: ByteArrayType>(&mut self, array: &GenericByteArray<T>) {
        let used = self.offsets(array.offsets());
        self.push(array.values().slice_with_length(used.start, used.len()));
    }

    fn views<T: ByteViewType>(&mut self, array: &GenericByteViewArray<T>) -> Result<()> {
        let (views, data) = views::shrink(array.views(), array.data_buffers())?;
        self.body.layout.variadic_counts.push(data.len() as i64);
        self.push(views);
        self.body.buffers.extend(data);
        Ok(())
    }

    fn list<O: OffsetSizeTrait>(
        &mut self,
        offsets: &OffsetBuffer<O>,
        items: &dyn Array,
    ) -> Result<()> {
        let used = self.offsets(offsets);
        self.part(items, used)
    }

    fn part(&mut self, array: &dyn Array, used: Range<usize>) -> Result<()> {
        if used.len() == array.len() {
            return self.array(array);
        }
        self.array(&array.slice(used.start, used.len()))
    }

    fn list_view<O: OffsetSizeTrait>(&mut self, array: &GenericListViewArray<O>) -> Result<()> {
        let lists = array.offsets().iter().zip(array.sizes());
        let lists = lists.map(|(start, size)| start.as_usize()..(*start + *size).as_usize());
        let mut used = 0..0;
        lists.clone().for_each(|list| cover(&mut used, list));
        self.push(if used.len() == array.values().len() {
            array.offsets().inner().clone()
        } else {
            let starts = lists.map(|list| list.start.clamp(used.start, used.end) - used.start);
            Buffer::from_vec(starts.map(O::usize_as).collect())
        });
        self.push(array.sizes().inner().clone());
        self.part(array.values(), used)
    }

    fn union(&mut self, array: &UnionArray, fields: &UnionFields) -> Result<()> {
        self.push(array.type_ids().inner().clone());
        let Some(offsets) = array.offsets() else {
            return fields.iter().try_for_each(|(id, _)| self.array(array.child(id)));
        };
        let slots = array.type_ids().iter().zip(offsets).map(|(&id, &at)| (id as usize, at));
        let mut used = vec![0..0; i8::MAX as usize + 1];
        slots.clone().for_each(|(id, at)| cover(&mut used[id], at as usize..at as usize + 1));
        self.push(if used.iter().all(|range| range.start == 0) {
            offsets.inner().clone()
        } else {
            Buffer::from_vec(slots.map(|(id, at)| at - used[id].start as i32).collect())
        });
        fields.iter().try_for_each(|(id, _)| self.part(array.child(id), used[id as usize].clone()))
    }

    fn runs<R: RunEndIndexType>(&mut self, array: &RunArray<R>) -> Result<()> {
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
        self.part(array.values(), used)
    }
}

fn bitmap(bits: &BooleanBuffer) -> Buffer {
    bits.sliced().slice_with_length(0, bits.len().div_ceil(8))
}

fn unknown(data_type: &DataType) -> Error {
    Error::unsupported(format_args!("{data_type} cannot be written as Arrow IPC"))
}
