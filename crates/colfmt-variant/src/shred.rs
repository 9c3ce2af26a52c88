//! Splits encoded values into typed columns, and what does not fit those.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, FieldRef, Fields};
use colfmt_common::{Error, Result};

use crate::builder::key_twice;
use crate::decode::{Container, Metadata, Value, check_size, trimmed};
use crate::field::{METADATA, TYPED_VALUE, VALUE};
use crate::leaf::{LeafBuilder, check_shredded_type};
use crate::unshred::{bytes_at, bytes_of};
use crate::{Builder, Kind};

/// The row that is being shredded.
struct Row<'a> {
    metadata_bytes: &'a [u8],
    metadata: Metadata<'a>,
    builder: &'a mut Builder,
}

/// Builds a `value` and its `typed_value`.
struct GroupBuilder {
    value: BinaryBuilder,
    typed: TypedBuilder,
    typed_type: DataType,
    /// Of an object or an array.
    nulls: NullBufferBuilder,
    rows: usize,
}

enum TypedBuilder {
    Leaf(Kind, LeafBuilder),
    /// The fields are sorted by name.
    Object(Fields, Vec<GroupBuilder>),
    /// With the length of each array.
    Array(FieldRef, Vec<usize>, Box<GroupBuilder>),
}

fn not_a_layout() -> Error {
    Error::invalid("a Variant has no typed_value to be shredded to")
}

fn parts_of(field: &FieldRef) -> Result<&Fields> {
    match field.data_type() {
        DataType::Struct(parts) => Ok(parts),
        _ => Err(not_a_layout()),
    }
}

impl GroupBuilder {
    fn new(parts: &Fields) -> Result<Self> {
        let typed_type = parts.find(TYPED_VALUE).ok_or_else(not_a_layout)?.1.data_type().clone();
        let inner = |field| Self::new(parts_of(field)?);
        let typed = match &typed_type {
            DataType::Struct(fields) => TypedBuilder::Object(
                fields.clone(),
                fields.iter().map(inner).collect::<Result<_>>()?,
            ),
            DataType::List(item) => {
                TypedBuilder::Array(item.clone(), Vec::new(), Box::new(inner(item)?))
            }
            leaf => {
                let kind = check_shredded_type(leaf)?;
                TypedBuilder::Leaf(kind, LeafBuilder::new(kind))
            }
        };
        let value = BinaryBuilder::with_capacity(0, 0);
        Ok(Self { value, typed, typed_type, nulls: NullBufferBuilder::new(0), rows: 0 })
    }

    fn push(&mut self, bytes: &[u8], row: &mut Row) -> Result<()> {
        match (&mut self.typed, Value::parse(bytes)?) {
            (TypedBuilder::Leaf(kind, leaf), Value::Scalar(scalar)) if scalar.fits(*kind) => {
                leaf.push(scalar);
                self.value.append_null();
            }
            (TypedBuilder::Array(_, lengths, items), Value::Array(array)) => {
                array.items().try_for_each(|item| items.push(item?, row))?;
                lengths.push(array.len);
                self.value.append_null();
            }
            (TypedBuilder::Object(fields, members), Value::Object(object)) => {
                let others = push_members(object, fields, members, self.rows, row)?;
                self.value.append_option(encode_object(&others, row)?);
            }
            _ => {
                self.push_untyped(Some(trimmed(bytes)?));
                return Ok(());
            }
        }
        self.nulls.append_non_null();
        self.rows += 1;
        Ok(())
    }

    /// Adds a row without a `typed_value`.
    fn push_untyped(&mut self, value: Option<&[u8]>) {
        self.value.append_option(value);
        match &mut self.typed {
            TypedBuilder::Leaf(_, leaf) => leaf.push_nulls(1),
            TypedBuilder::Object(_, members) => {
                members.iter_mut().for_each(|member| member.push_untyped(None));
            }
            TypedBuilder::Array(_, lengths, _) => lengths.push(0),
        }
        self.nulls.append_null();
        self.rows += 1;
    }

    /// The `value` and the `typed_value`.
    fn finish(mut self) -> Result<Vec<ArrayRef>> {
        let group = |field: &FieldRef, builder: Self| -> Result<ArrayRef> {
            Ok(Arc::new(StructArray::try_new(parts_of(field)?.clone(), builder.finish()?, None)?))
        };
        let nulls = self.nulls.finish();
        let typed: ArrayRef = match self.typed {
            TypedBuilder::Leaf(_, leaf) => cast(&leaf.finish()?, &self.typed_type)?,
            TypedBuilder::Object(fields, members) => {
                let members = fields.iter().zip(members).map(|(field, it)| group(field, it));
                let members = members.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(fields, members, nulls)?)
            }
            TypedBuilder::Array(field, lengths, items) => {
                let items = group(&field, *items)?;
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(ListArray::try_new(field, offsets, items, nulls)?)
            }
        };
        Ok(vec![Arc::new(self.value.finish()), typed])
    }
}

/// Gives each of `members`, which have so many `rows`, one more. Returns the object's other members.
fn push_members<'a>(
    object: Container<'a>,
    fields: &Fields,
    members: &mut [GroupBuilder],
    rows: usize,
    row: &mut Row,
) -> Result<Vec<(usize, &'a [u8])>> {
    let mut others = Vec::new();
    for member in object.members() {
        let (id, value) = member?;
        let name = row.metadata.name_bytes(id)?;
        match fields.binary_search_by(|field| field.name().as_bytes().cmp(name)) {
            Ok(at) if members[at].rows > rows => return Err(key_twice(fields[at].name())),
            Ok(at) => members[at].push(value, row)?,
            Err(_) => others.push((id, value)),
        }
    }
    members.iter_mut().filter(|it| it.rows == rows).for_each(|it| it.push_untyped(None));
    Ok(others)
}

fn encode_object<'a>(members: &[(usize, &[u8])], row: &'a mut Row) -> Result<Option<&'a [u8]>> {
    if members.is_empty() {
        return Ok(None);
    }
    let Row { metadata_bytes, metadata, builder } = row;
    let write = |builder: &mut Builder| {
        members.iter().try_for_each(|&(id, value)| {
            builder.key_of(id, metadata)?;
            builder.copy(value, metadata)
        })
    };
    builder.encode(Some(metadata_bytes), |builder| builder.object(write)).map(Some)
}

/// Variants that are not shredded, in a `layout` with a `typed_value` that
/// [`choose_layout`](crate::choose_layout) gave. They must take under 2 GiB.
pub fn shred(array: &StructArray, layout: &Fields) -> Result<StructArray> {
    let metadata = bytes_of(array, METADATA)?;
    let values = bytes_of(array, VALUE)?;
    let mut names = BinaryBuilder::new();
    let mut group = GroupBuilder::new(layout)?;
    let builder = &mut Builder::default();
    for row in 0..array.len() {
        if array.is_null(row) {
            names.append_value([]);
            group.push_untyped(None);
            continue;
        }
        let [metadata_bytes, value] =
            [&metadata, &values].map(|array| bytes_at(array.as_ref(), row).unwrap_or_default());
        check_size(metadata_bytes.len().max(value.len()))?;
        let metadata = Metadata::parse(metadata_bytes)?;
        group.push(value, &mut Row { metadata_bytes, metadata, builder })?;
        names.append_value(metadata_bytes);
    }
    let columns = [vec![Arc::new(names.finish()) as _], group.finish()?].concat();
    Ok(StructArray::try_new(layout.clone(), columns, array.nulls().cloned())?)
}
