//! Puts shredded values together again.
//!
//! ```text
//! value   typed_value   the row has
//! null    null          nothing: a key that is missing
//! bytes   null          the encoded value
//! null    set           the typed value, object or array
//! bytes   set           an object: its shredded keys, and the others encoded
//! ```

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, StructArray};
use arrow_buffer::NullBuffer;
use colfmt_common::lists::Lists;
use colfmt_common::nesting::list_item;
use colfmt_common::{Error, Result};

use crate::decode::{Metadata, Value, damaged};
use crate::field::{METADATA, TYPED_VALUE, VALUE};
use crate::leaf::{Leaf, binary_views};
use crate::{Builder, Scalar};

/// The struct of `value` and `typed_value` that holds a Variant, or a part of one.
pub(crate) fn as_group(array: &dyn Array) -> Result<&StructArray> {
    array.as_struct_opt().ok_or_else(|| {
        Error::unsupported(format_args!("a Variant cannot be stored as {}", array.data_type()))
    })
}

/// A group's `metadata` or `value`.
pub(crate) fn bytes_of(group: &StructArray, name: &str) -> Result<Option<BinaryViewArray>> {
    group.column_by_name(name).map(|array| binary_views(array)).transpose()
}

pub(crate) fn typed_of(group: &StructArray) -> Option<&ArrayRef> {
    group.column_by_name(TYPED_VALUE).filter(|typed| !typed.data_type().is_null())
}

pub(crate) fn as_lists(typed: &dyn Array) -> Option<Lists<'_>> {
    list_item(typed.data_type()).and(Lists::of(typed))
}

pub(crate) fn bytes_at(array: Option<&BinaryViewArray>, row: usize) -> Option<&[u8]> {
    array.filter(|array| array.is_valid(row)).map(|array| array.value(row))
}

pub(crate) fn is_valid(nulls: Option<&NullBuffer>, row: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(row))
}

pub(crate) struct Group {
    nulls: Option<NullBuffer>,
    value: Option<BinaryViewArray>,
    typed: Option<(Typed, Option<NullBuffer>)>,
}

enum Typed {
    Leaf(Leaf),
    /// Sorted by name.
    Object(Vec<(String, Group)>),
    Array(Vec<Range<usize>>, Box<Group>),
}

impl Typed {
    fn new(array: &dyn Array) -> Result<Self> {
        if let Some(object) = array.as_struct_opt() {
            let members = object.fields().iter().zip(object.columns());
            let members = members.map(|(field, it)| Ok((field.name().clone(), Group::new(it)?)));
            let mut members = members.collect::<Result<Vec<_>>>()?;
            members.sort_by(|a, b| a.0.cmp(&b.0));
            return Ok(Self::Object(members));
        }
        let Some(lists) = as_lists(array) else { return Leaf::new(array).map(Self::Leaf) };
        let spans = (0..array.len()).map(|row| lists.span_of(row)).collect();
        Ok(Self::Array(spans, Box::new(Group::new(lists.items())?)))
    }
}

impl Group {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let group = as_group(array)?;
        let typed = |array: &ArrayRef| Typed::new(array).map(|it| (it, array.logical_nulls()));
        Ok(Self {
            nulls: group.nulls().cloned(),
            value: bytes_of(group, VALUE)?,
            typed: typed_of(group).map(typed).transpose()?,
        })
    }

    fn parts(&self, row: usize) -> (Option<&[u8]>, Option<&Typed>) {
        if !is_valid(self.nulls.as_ref(), row) {
            return (None, None);
        }
        let typed = self.typed.as_ref().filter(|(_, nulls)| is_valid(nulls.as_ref(), row));
        (bytes_at(self.value.as_ref(), row), typed.map(|(typed, _)| typed))
    }

    /// Writes a row's value, or a null if it is missing.
    pub fn write(&self, row: usize, metadata: &Metadata, builder: &mut Builder) -> Result<()> {
        match self.parts(row) {
            (None, None) => builder.scalar(Scalar::Null),
            (Some(value), None) => builder.copy(value, metadata)?,
            (None, Some(Typed::Leaf(leaf))) => builder.scalar(leaf.get(row)),
            (None, Some(Typed::Array(spans, items))) => builder.array(|builder| {
                spans[row].clone().try_for_each(|item| {
                    builder.item();
                    items.write(item, metadata, builder)
                })
            })?,
            (others, Some(Typed::Object(members))) => builder.object(|builder| {
                for (name, member) in members {
                    if !matches!(member.parts(row), (None, None)) {
                        builder.key(name);
                        member.write(row, metadata, builder)?;
                    }
                }
                others.map_or(Ok(()), |others| write_others(others, members, metadata, builder))
            })?,
            (Some(_), Some(_)) => return Err(damaged("it has both a value and a typed_value")),
        }
        Ok(())
    }
}

/// Writes the members of the encoded object `others`. A path looks for a shredded key only in its
/// own columns, so here too such a key counts only there.
fn write_others(
    others: &[u8],
    shredded: &[(String, Group)],
    metadata: &Metadata,
    builder: &mut Builder,
) -> Result<()> {
    let Value::Object(others) = Value::parse(others)? else {
        return Err(damaged("it has shredded keys, but its value is no object"));
    };
    for member in others.members() {
        let (id, value) = member?;
        let name = metadata.name_bytes(id)?;
        if shredded.binary_search_by(|(own, _)| own.as_bytes().cmp(name)).is_err() {
            builder.key_of(id, metadata)?;
            builder.copy(value, metadata)?;
        }
    }
    Ok(())
}

/// Variants in any layout as [`storage`](crate::storage). It fails with an
/// [`overflow`](colfmt_common::error::overflow) if they take over `max_bytes`.
pub fn unshred(array: &dyn Array, max_bytes: usize) -> Result<StructArray> {
    let group = Group::new(array)?;
    let metadata = bytes_of(as_group(array)?, METADATA)?;
    let mut builder = Builder::with_limit(max_bytes);
    for row in 0..array.len() {
        if array.is_null(row) {
            builder.null();
            continue;
        }
        let bytes = bytes_at(metadata.as_ref(), row).unwrap_or_default();
        let metadata = Metadata::parse(bytes)?;
        builder.encode(Some(bytes), |builder| group.write(row, &metadata, builder))?;
        builder.keep()?;
    }
    Ok(builder.finish())
}
