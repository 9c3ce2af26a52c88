//! A row of any columns as one stretch of bytes, so that a single read gives all of it.
//!
//! A row is one *run* of each column. A run of `n` values is a byte that says whether any is null,
//! then if so a byte for each, and then:
//!
//! ```text
//! numbers, fixed-size bytes   the values as Arrow has them
//! booleans                    a byte each
//! strings, bytes              n lengths of 4 bytes, then all the bytes
//! lists, maps                 n lengths of 4 bytes, then a run of all the items
//! fixed-size lists            a run of all the items
//! structs                     a run of each field
//! ```
//!
//! The files live only as long as their loaders, so this layout is free to change.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_buffer::{
    BooleanBuffer, BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer, NullBufferBuilder,
};
use arrow_data::ArrayData;
use arrow_schema::DataType::{self, *};
use colfmt_common::error::overflow;
use colfmt_common::nesting::item;
use colfmt_common::{Error, Result};

const LENGTH_BYTES: usize = size_of::<u32>();

/// An array, ready to be written run by run.
pub struct Encoder {
    nulls: Option<NullBuffer>,
    values: Source,
}

enum Source {
    Booleans(BooleanBuffer),
    Fixed {
        bytes: Buffer,
        width: usize,
    },
    Bytes {
        offsets: Vec<usize>,
        bytes: Buffer,
    },
    Lists {
        offsets: Vec<usize>,
        items: Box<Encoder>,
    },
    /// Children with so many values for each of its own: a struct's, or a fixed-size list's.
    Children {
        children: Vec<Encoder>,
        each: usize,
    },
}

impl Encoder {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let data = array.to_data();
        let lists = |offsets, items: &dyn Array| {
            Ok::<_, Error>(Source::Lists { offsets, items: Box::new(Self::new(items)?) })
        };
        let bytes = |offsets| Source::Bytes { offsets, bytes: data.buffers()[1].clone() };
        let values = match array.data_type() {
            Boolean => Source::Booleans(array.as_boolean().values().clone()),
            Utf8 | Binary => bytes(offsets::<i32>(&data)?),
            LargeUtf8 | LargeBinary => bytes(offsets::<i64>(&data)?),
            List(_) => lists(offsets::<i32>(&data)?, array.as_list::<i32>().values())?,
            LargeList(_) => lists(offsets::<i64>(&data)?, array.as_list::<i64>().values())?,
            Map(..) => lists(offsets::<i32>(&data)?, array.as_map().entries())?,
            FixedSizeList(_, size) => {
                let items = Self::new(array.as_fixed_size_list().values())?;
                Source::Children { children: vec![items], each: *size as usize }
            }
            Struct(_) => {
                let children = array.as_struct().columns().iter().map(|child| Self::new(child));
                Source::Children { children: children.collect::<Result<_>>()?, each: 1 }
            }
            Null => Source::Children { children: Vec::new(), each: 1 },
            other => {
                let width = width(other)?;
                Source::Fixed { bytes: data.buffers()[0].slice(data.offset() * width), width }
            }
        };
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), values })
    }

    pub fn write(&self, run: Range<usize>, out: &mut Vec<u8>) {
        let nulls = self.nulls.as_ref().filter(|nulls| run.clone().any(|at| nulls.is_null(at)));
        out.push(nulls.is_some().into());
        if let Some(nulls) = nulls {
            out.extend(run.clone().map(|at| u8::from(nulls.is_valid(at))));
        }
        let mut lengths = |offsets: &[usize]| {
            for [start, end] in offsets[run.start..=run.end].array_windows() {
                out.extend_from_slice(&((end - start) as u32).to_ne_bytes());
            }
            offsets[run.start]..offsets[run.end]
        };
        match &self.values {
            Source::Bytes { offsets, bytes } => {
                let range = lengths(offsets);
                out.extend_from_slice(&bytes[range]);
            }
            Source::Lists { offsets, items } => items.write(lengths(offsets), out),
            Source::Booleans(bits) => out.extend(run.map(|at| u8::from(bits.value(at)))),
            Source::Fixed { bytes, width } => {
                out.extend_from_slice(&bytes[run.start * width..run.end * width])
            }
            Source::Children { children, each } => {
                children
                    .iter()
                    .for_each(|child| child.write(run.start * each..run.end * each, out));
            }
        }
    }
}

fn offsets<O: OffsetSizeTrait>(data: &ArrayData) -> Result<Vec<usize>> {
    let offsets: Vec<usize> =
        data.buffer::<O>(0)[..=data.len()].iter().map(|at| at.as_usize()).collect();
    match offsets.array_windows().all(|[start, end]| u32::try_from(end - start).is_ok()) {
        true => Ok(offsets),
        false => Err(Error::unsupported("a value of over 4 GiB cannot be staged")),
    }
}

fn width(data_type: &DataType) -> Result<usize> {
    match data_type {
        FixedSizeBinary(width) => Ok(*width as usize),
        other => other
            .primitive_width()
            .ok_or_else(|| Error::unsupported(format!("{other} cannot be staged"))),
    }
}

/// Builds an array from runs.
pub struct Decoder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Sink,
}

enum Sink {
    Booleans(BooleanBufferBuilder),
    Fixed { bytes: MutableBuffer, width: usize },
    Bytes { offsets: Vec<i64>, bytes: MutableBuffer },
    Lists { offsets: Vec<i64>, items: Box<Decoder> },
    Children { children: Vec<Decoder>, each: usize },
}

impl Decoder {
    /// `count` is how many values to make room for.
    pub fn new(data_type: &DataType, count: usize) -> Result<Self> {
        let values = match (data_type, item(data_type)) {
            (Boolean, _) => Sink::Booleans(BooleanBufferBuilder::new(count)),
            (Utf8 | Binary | LargeUtf8 | LargeBinary, _) => {
                Sink::Bytes { offsets: vec![0], bytes: MutableBuffer::new(0) }
            }
            (FixedSizeList(item, size), _) => {
                let each = *size as usize;
                Sink::Children { children: vec![Self::new(item.data_type(), count * each)?], each }
            }
            (_, Some(item)) => {
                Sink::Lists { offsets: vec![0], items: Box::new(Self::new(item.data_type(), 0)?) }
            }
            (Struct(fields), _) => {
                let children = fields.iter().map(|field| Self::new(field.data_type(), count));
                Sink::Children { children: children.collect::<Result<_>>()?, each: 1 }
            }
            (Null, _) => Sink::Children { children: Vec::new(), each: 1 },
            (other, _) => {
                let width = width(other)?;
                Sink::Fixed { bytes: MutableBuffer::new(count * width), width }
            }
        };
        Ok(Self { data_type: data_type.clone(), nulls: NullBufferBuilder::new(count), values })
    }

    /// Takes a run of `count` values from the front of `input`. `None` if that is cut short.
    pub fn read(&mut self, count: usize, input: &mut &[u8]) -> Option<()> {
        match input.split_off_first()? {
            0 => self.nulls.append_n_non_nulls(count),
            _ => input.split_off(..count)?.iter().for_each(|&valid| self.nulls.append(valid != 0)),
        }
        let mut lengths = |offsets: &mut Vec<i64>| {
            let start = *offsets.last()?;
            let stored = input.split_off(..count * LENGTH_BYTES)?;
            let mut end = start;
            for length in stored.as_chunks().0 {
                end += i64::from(u32::from_ne_bytes(*length));
                offsets.push(end);
            }
            Some((end - start) as usize)
        };
        match &mut self.values {
            Sink::Bytes { offsets, bytes } => {
                let length = lengths(offsets)?;
                bytes.extend_from_slice(input.split_off(..length)?);
            }
            Sink::Lists { offsets, items } => items.read(lengths(offsets)?, input)?,
            Sink::Booleans(bits) => {
                input.split_off(..count)?.iter().for_each(|&bit| bits.append(bit != 0))
            }
            Sink::Fixed { bytes, width } => {
                bytes.extend_from_slice(input.split_off(..count * *width)?)
            }
            Sink::Children { children, each } => {
                children.iter_mut().try_for_each(|child| child.read(count * *each, input))?;
            }
        }
        Some(())
    }

    pub fn finish(self) -> Result<ArrayRef> {
        self.into_data().map(make_array)
    }

    fn into_data(mut self) -> Result<ArrayData> {
        let is_large = matches!(self.data_type, LargeUtf8 | LargeBinary | LargeList(_));
        let narrowed = |offsets: Vec<i64>| match offsets.last().map(|&end| i32::try_from(end)) {
            _ if is_large => Ok(Buffer::from_vec(offsets)),
            Some(Err(_)) => Err(overflow("the values do not fit 32-bit offsets")),
            _ => Ok(offsets.into_iter().map(|at| at as i32).collect()),
        };
        let data =
            ArrayData::builder(self.data_type).len(self.nulls.len()).nulls(self.nulls.finish());
        let data = match self.values {
            Sink::Booleans(mut bits) => data.add_buffer(bits.finish().into_inner()),
            Sink::Fixed { bytes, .. } => data.add_buffer(bytes.into()),
            Sink::Bytes { offsets, bytes } => {
                data.add_buffer(narrowed(offsets)?).add_buffer(bytes.into())
            }
            Sink::Lists { offsets, items } => {
                data.add_buffer(narrowed(offsets)?).add_child_data(items.into_data()?)
            }
            Sink::Children { children, .. } => {
                data.child_data(children.into_iter().map(Self::into_data).collect::<Result<_>>()?)
            }
        };
        Ok(data.build()?)
    }
}
