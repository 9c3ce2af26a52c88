//! Arrays of one primitive type, read and built as [`Scalar`]s.

use std::sync::Arc;

use arrow_array::builder::{BinaryViewBuilder, BooleanBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, StringViewArray, StructArray, make_array,
    new_empty_array,
};
use arrow_buffer::{Buffer, MutableBuffer, NullBufferBuilder};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use colfmt_common::cast::cast_exact;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};

use crate::Builder;
use crate::scalar::{Kind, Scalar};

/// The kind of the values in a shredded column of this type, if the specification allows the type.
pub fn check_shredded_type(data_type: &DataType) -> Result<Kind> {
    let data_type = value_type(data_type);
    Kind::of(data_type).ok_or_else(|| {
        Error::unsupported(format_args!("a Variant cannot hold a value of the type {data_type}"))
    })
}

pub(crate) fn binary_views(array: &dyn Array) -> Result<BinaryViewArray> {
    Ok(cast(array, &DataType::BinaryView)?.as_binary_view().clone())
}

pub(crate) enum Leaf {
    Boolean(BooleanArray),
    /// With the width of each value in the buffer.
    Fixed(Kind, Buffer, usize),
    Binary(BinaryViewArray),
    String(StringViewArray),
}

impl Leaf {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let plain = || cast(array, value_type(array.data_type()));
        Ok(match check_shredded_type(array.data_type())? {
            Kind::Boolean => Self::Boolean(plain()?.as_boolean().clone()),
            Kind::Binary => Self::Binary(binary_views(array)?),
            Kind::String => {
                Self::String(cast(array, &DataType::Utf8View)?.as_string_view().clone())
            }
            kind => {
                let data = plain()?.to_data();
                let width = data.data_type().primitive_width().unwrap_or(kind.width());
                Self::Fixed(kind, data.buffers()[0].slice(data.offset() * width), width)
            }
        })
    }

    /// The value of a row that is not null.
    pub fn get(&self, row: usize) -> Scalar<'_> {
        match self {
            Self::Boolean(array) => Scalar::Boolean(array.value(row)),
            Self::Fixed(kind, bytes, width) => {
                Scalar::fixed(*kind, &bytes[row * width..][..*width])
            }
            Self::Binary(array) => Scalar::Binary(array.value(row)),
            Self::String(array) => Scalar::String(array.value(row)),
        }
    }
}

/// Builds an array of [`Kind::data_type`], but with strings and bytes as views.
pub(crate) enum LeafBuilder {
    Boolean(BooleanBuilder),
    Fixed { data_type: DataType, width: usize, values: MutableBuffer, nulls: NullBufferBuilder },
    Binary(BinaryViewBuilder),
    String(StringViewBuilder),
}

impl LeafBuilder {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Boolean => Self::Boolean(BooleanBuilder::new()),
            Kind::Binary => Self::Binary(BinaryViewBuilder::new()),
            Kind::String => Self::String(StringViewBuilder::new()),
            _ => Self::Fixed {
                data_type: kind.data_type(),
                width: kind.data_type().primitive_width().unwrap_or(kind.width()),
                values: MutableBuffer::new(0),
                nulls: NullBufferBuilder::new(0),
            },
        }
    }

    /// Adds a value of its kind, or a null for any other.
    pub fn push(&mut self, scalar: Scalar) {
        match (self, scalar) {
            (Self::Boolean(array), Scalar::Boolean(value)) => array.append_value(value),
            (Self::Fixed { width, values, nulls, .. }, Scalar::Fixed(_, bits)) => {
                values.extend_from_slice(&bits.to_le_bytes()[..*width]);
                nulls.append_non_null();
            }
            (Self::Binary(array), Scalar::Binary(bytes)) => array.append_value(bytes),
            (Self::String(array), Scalar::String(text)) => array.append_value(text),
            (builder, _) => builder.push_nulls(1),
        }
    }

    pub fn push_nulls(&mut self, count: usize) {
        match self {
            _ if count == 0 => {}
            Self::Boolean(array) => array.append_nulls(count),
            Self::Fixed { width, values, nulls, .. } => {
                values.extend_zeros(count * *width);
                nulls.append_n_nulls(count);
            }
            Self::Binary(array) => (0..count).for_each(|_| array.append_null()),
            Self::String(array) => (0..count).for_each(|_| array.append_null()),
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Boolean(mut array) => Arc::new(array.finish()),
            Self::Fixed { data_type, width, values, mut nulls } => {
                let data = new_empty_array(&data_type).into_data().into_builder();
                let data = data.len(values.len() / width).buffers(vec![values.into()]);
                make_array(data.nulls(nulls.finish()).build()?)
            }
            Self::Binary(mut array) => Arc::new(array.finish()),
            Self::String(mut array) => Arc::new(array.finish()),
        })
    }
}

/// Values that are not nested, as Variants. Nulls stay SQL's nulls.
pub fn from_scalars(array: &dyn Array) -> Result<StructArray> {
    use DataType::*;
    let data_type = match value_type(array.data_type()) {
        Null | UInt8 | UInt16 | UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Timestamp(unit, zone) => Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone()),
        other => other.clone(),
    };
    let array = cast_exact(array, &data_type)?;
    let leaf = Leaf::new(&array)?;
    let mut builder = Builder::default();
    for row in 0..array.len() {
        match array.is_valid(row) {
            true => builder.row(|builder| {
                builder.scalar(leaf.get(row));
                Ok(())
            })?,
            false => builder.null(),
        }
    }
    Ok(builder.finish())
}
