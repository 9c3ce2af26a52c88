//! Every Arrow type as one of the few kinds of value that text formats tell apart.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::RunEndIndexType;
use arrow_array::{
    Array, ArrayAccessor, ArrayRef, RunArray, StringViewArray, downcast_dictionary_array,
    downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::{DataType, Field, Fields};
use colfmt_common::lists::Lists;
use colfmt_common::nesting::list_item;
use colfmt_common::{Error, Result};
use colfmt_variant::{Found, is_variant};

use super::scalar::{self, PushScalar};
use super::time;

type ByRow<'a, T> = Box<dyn Fn(usize) -> T + 'a>;

/// An array, ready to have its values written one by one.
pub struct Cells<'a> {
    /// The name of its column or field.
    pub name: &'a str,
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Scalar(PushScalar<'a>),
    Text(ByRow<'a, &'a str>),
    Json(ByRow<'a, &'a str>),
    /// Each Variant as JSON.
    Variant(StringViewArray),
    Bytes(ByRow<'a, &'a [u8]>),
    Geometry(ByRow<'a, &'a [u8]>),
    List(Lists<'a>, Box<Cells<'a>>),
    Struct(Vec<Cells<'a>>),
    Map(Lists<'a>, Box<[Cells<'a>; 2]>),
    /// Each row is some row of one of these arrays: dictionaries, runs and unions.
    Indirect(ByRow<'a, (usize, usize)>, Vec<Cells<'a>>),
}

/// One value.
pub enum Cell<'c, 'a> {
    /// No value.
    Null,
    /// A number, a time or the like: the function that prints it, and the row to pass to that.
    Scalar(&'c PushScalar<'a>, usize),
    /// Text.
    Text(&'a str),
    /// Text that is declared to be JSON.
    Json(&'c str),
    /// Bytes.
    Bytes(&'a [u8]),
    /// Bytes that are declared to be WKB.
    Geometry(&'a [u8]),
    /// The items of all lists, and which of them this one has.
    List(&'c Cells<'a>, Range<usize>),
    /// A struct's fields, and its row in them.
    Struct(&'c [Cells<'a>], usize),
    /// A map.
    Map {
        /// The keys of all maps.
        keys: &'c Cells<'a>,
        /// Their values.
        values: &'c Cells<'a>,
        /// Which of them this one has.
        entries: Range<usize>,
    },
}

impl<'a> Cells<'a> {
    pub(super) fn has_scalars(&self) -> bool {
        matches!(self.values, Values::Scalar(_))
    }

    pub(super) fn may_have_text(&self) -> bool {
        matches!(
            self.values,
            Values::Text(_) | Values::Json(_) | Values::Variant(_) | Values::Indirect(..)
        )
    }

    /// Each of `arrays`, with its field.
    pub fn of_fields(fields: &'a Fields, arrays: &'a [ArrayRef]) -> Result<Vec<Self>> {
        fields.iter().zip(arrays).map(|(field, array)| Self::new(field, array)).collect()
    }

    /// `field` gives the name and any extension type.
    pub fn new(field: &'a Field, array: &'a dyn Array) -> Result<Self> {
        let values = match (Values::new(field, array)?, field.extension_type_name()) {
            (Values::Text(text), Some("arrow.json")) => Values::Json(text),
            (Values::Bytes(wkb), Some("geoarrow.wkb")) => Values::Geometry(wkb),
            (values, _) => values,
        };
        Ok(Self { name: field.name(), nulls: array.nulls(), values })
    }

    /// The value in this row.
    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_, 'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        match &self.values {
            Values::Null => Cell::Null,
            Values::Scalar(push) => Cell::Scalar(push, row),
            Values::Text(text) => Cell::Text(text(row)),
            Values::Json(text) => Cell::Json(text(row)),
            Values::Variant(texts) if texts.is_null(row) => Cell::Null,
            Values::Variant(texts) => Cell::Json(texts.value(row)),
            Values::Bytes(bytes) => Cell::Bytes(bytes(row)),
            Values::Geometry(wkb) => Cell::Geometry(wkb(row)),
            Values::List(lists, items) => Cell::List(items, lists.span_of(row)),
            Values::Struct(fields) => Cell::Struct(fields, row),
            Values::Map(maps, pair) => {
                Cell::Map { keys: &pair[0], values: &pair[1], entries: maps.span_of(row) }
            }
            Values::Indirect(find, arrays) => {
                let (array, row) = find(row);
                arrays[array].get(row)
            }
        }
    }

    /// Whether no value is a list, a struct or a map.
    pub fn is_flat(&self) -> bool {
        match &self.values {
            Values::List(..) | Values::Struct(_) | Values::Map(..) | Values::Variant(_) => false,
            Values::Indirect(_, arrays) => arrays.iter().all(Self::is_flat),
            _ => true,
        }
    }
}

impl<'a> Values<'a> {
    fn new(field: &'a Field, array: &'a dyn Array) -> Result<Self> {
        use DataType::*;
        if let Some(push) =
            scalar::writer(array, field.extension_type_name()).or_else(|| time::writer(array))
        {
            return Ok(Self::Scalar(push));
        }
        match array.data_type() {
            Null => Ok(Self::Null),
            Utf8 => Ok(Self::Text(by_row(array.as_string::<i32>()))),
            LargeUtf8 => Ok(Self::Text(by_row(array.as_string::<i64>()))),
            Utf8View => Ok(Self::Text(by_row(array.as_string_view()))),
            Binary => Ok(Self::Bytes(by_row(array.as_binary::<i32>()))),
            LargeBinary => Ok(Self::Bytes(by_row(array.as_binary::<i64>()))),
            BinaryView => Ok(Self::Bytes(by_row(array.as_binary_view()))),
            FixedSizeBinary(_) => Ok(Self::Bytes(by_row(array.as_fixed_size_binary()))),
            list if let Some((item, lists)) = list_item(list).zip(Lists::of(array)) => {
                Ok(Self::List(lists, Box::new(Cells::new(item, lists.items())?)))
            }
            Struct(_) if is_variant(field) => {
                let texts =
                    Found::new(&array.slice(0, array.len()), &[]).and_then(|it| it.to_json());
                texts.map(Self::Variant).map_err(|error| error.with_column(field.name()))
            }
            Struct(fields) => {
                Cells::of_fields(fields, array.as_struct().columns()).map(Self::Struct)
            }
            Map(..) if let Some(entries) = Lists::of(array) => {
                let maps = array.as_map();
                let (key, value) = maps.entries_fields();
                let pair = [Cells::new(key, maps.keys())?, Cells::new(value, maps.values())?];
                Ok(Self::Map(entries, Box::new(pair)))
            }
            _ => Self::indirect(field, array),
        }
    }

    fn indirect(field: &'a Field, array: &'a dyn Array) -> Result<Self> {
        let unknown = |data_type: &DataType| {
            let error = Error::unsupported(format_args!("{data_type} cannot be written as text"));
            Err(error.with_column(field.name()))
        };
        match array.data_type() {
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let members = fields.iter().map(|(id, field)| Cells::new(field, union.child(id)));
                let find = move |row| {
                    let member = fields.iter().position(|(id, _)| id == union.type_id(row));
                    (member.unwrap_or(0), union.value_offset(row))
                };
                Ok(Self::Indirect(Box::new(find), members.collect::<Result<_>>()?))
            }
            DataType::RunEndEncoded(_, values) => downcast_run_array! {
                array => runs(values, array),
                other => unknown(other),
            },
            _ => downcast_dictionary_array! {
                array => {
                    let find = |row| (0, array.keys().value(row).as_usize());
                    Ok(Self::Indirect(Box::new(find), vec![Cells::new(field, array.values())?]))
                },
                other => unknown(other),
            },
        }
    }
}

fn by_row<'a, A: ArrayAccessor + 'a>(array: A) -> ByRow<'a, A::Item> {
    Box::new(move |row| array.value(row))
}

fn runs<'a, R: RunEndIndexType>(values: &'a Field, array: &'a RunArray<R>) -> Result<Values<'a>> {
    let find = |row| (0, array.get_physical_index(row));
    Ok(Values::Indirect(Box::new(find), vec![Cells::new(values, array.values())?]))
}
