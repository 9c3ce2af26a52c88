//! Reads a file's column as the dataset's: what to ask the file for, and what is left to do.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
    make_array,
};
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, FieldRef, Fields, SchemaRef};

use crate::cast::{cast_exact, cast_strict};
use crate::decoded::nulls_of;
use crate::nesting::{item, list_item, retyped, value_type, with_item};
use crate::unite::pair_by_name;
use crate::{Error, Result};

const JSON: &str = "arrow.json";

/// Converts values to another type.
pub type Cast = fn(&dyn Array, &DataType) -> Result<ArrayRef>;

/// The closest to `wanted` that a reader of `stored` can give: see `ColumnRequest::field`.
pub fn readable(stored: &FieldRef, wanted: &DataType) -> FieldRef {
    let nearest = match (stored.data_type(), wanted) {
        (same, _) if same == wanted => return stored.clone(),
        (Struct(stored), Struct(wanted)) => Struct(readable_children(stored, wanted)),
        // Writers name a map's key and value as they like.
        (Map(entries, sorted), Map(wanted, _))
            if let (Struct(pair), Struct(wanted)) = (entries.data_type(), wanted.data_type()) =>
        {
            let pair = pair.iter().zip(wanted).map(|(own, other)| readable(own, other.data_type()));
            Map(retyped(entries, Struct(pair.collect())), *sorted)
        }
        (from, to) if let Some((stored, wanted)) = list_item(from).zip(list_item(to)) => {
            with_item(from, readable(stored, wanted.data_type()))
        }
        (from, to) if differ_only_in_layout(from, to) => to.clone(),
        _ => return stored.clone(),
    };
    retyped(stored, nearest)
}

fn readable_children(stored: &Fields, wanted: &Fields) -> Fields {
    let paired = stored.iter().zip(pair_by_name(stored, wanted));
    let children: Fields = paired
        .filter_map(|(child, position)| Some(readable(child, wanted[position?].data_type())))
        .collect();
    // Without any wanted child, another must tell which of the structs are null.
    if children.is_empty() { stored.iter().take(1).cloned().collect() } else { children }
}

fn differ_only_in_layout(a: &DataType, b: &DataType) -> bool {
    let is_bytes = |leaf: &DataType| matches!(leaf, Binary | LargeBinary | BinaryView);
    let [a, b] = [a, b].map(value_type);
    a == b || (a.is_string() && b.is_string()) || (is_bytes(a) && is_bytes(b))
}

/// `stored`, with the type of `wanted` in each place where its own does not `fit` that.
pub fn align(
    stored: &FieldRef,
    wanted: &FieldRef,
    fits: &dyn Fn(&DataType, &DataType) -> bool,
) -> FieldRef {
    let aligned = match (stored.data_type(), wanted.data_type()) {
        (Struct(own), Struct(others)) => {
            let child = |(child, position): (&FieldRef, Option<usize>)| {
                position.map_or_else(|| child.clone(), |at| align(child, &others[at], fits))
            };
            Struct(own.iter().zip(pair_by_name(own, others)).map(child).collect())
        }
        (Map(entries, sorted), Map(others, _))
            if let (Struct(pair), Struct(others)) = (entries.data_type(), others.data_type()) =>
        {
            let pair = pair.iter().zip(others).map(|(own, other)| align(own, other, fits));
            Map(retyped(entries, Struct(pair.collect())), *sorted)
        }
        (from, to) if let Some((own, other)) = list_item(from).zip(list_item(to)) => {
            let list = if fits(&with_item(from, other.clone()), to) { from } else { to };
            with_item(list, align(own, other, fits))
        }
        (from, to) if fits(from, to) && (is_json(stored) || !is_json(wanted)) => from.clone(),
        (_, to) => {
            let field = Field::new(stored.name(), to.clone(), stored.is_nullable());
            return Arc::new(field.with_metadata(wanted.metadata().clone()));
        }
    };
    retyped(stored, aligned)
}

fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(JSON)
}

/// Fails if text that was cast to JSON, anywhere within `array`, is none.
pub fn check_extension(array: &ArrayRef, field: &Field) -> Result<()> {
    if let Some(texts) = array.as_string_opt::<i32>().filter(|_| is_json(field)) {
        let is_wrong = |text: &&str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_err();
        let wrong = texts.iter().flatten().find(is_wrong);
        return wrong.map_or(Ok(()), |text| Err(Error::invalid(format!("{text:?} is not JSON"))));
    }
    let members = match field.data_type() {
        Struct(fields) => fields,
        other => item(other).map_or(&[][..], std::slice::from_ref),
    };
    let data = array.to_data();
    let mut children = data.child_data().iter().zip(members);
    children.try_for_each(|(child, field)| check_extension(&make_array(child.clone()), field))
}

/// `array` as the `wanted` type, which unites its type with others.
pub fn conform(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    conform_by(array, wanted, cast_exact)
}

/// [`conform`], where `to_leaf` makes the values of each of the leaves of `wanted`. Only the
/// doubles of a vector are not left to it: they are [rounded](is_rounded).
pub fn conform_by(array: &ArrayRef, wanted: &DataType, to_leaf: Cast) -> Result<ArrayRef> {
    match (array.data_type(), wanted) {
        (same, _) if same == wanted => Ok(array.clone()),
        (Null, _) => nulls_of(wanted, array.len()),
        (Struct(stored), Struct(fields)) => {
            let positions = pair_by_name(fields, stored);
            Ok(Arc::new(conform_struct(array.as_struct(), fields, positions, to_leaf)?))
        }
        (Map(..), Map(field, sorted)) if let Struct(pair) = field.data_type() => {
            let map = array.as_map();
            let entries = conform_struct(map.entries(), pair, vec![Some(0), Some(1)], to_leaf)?;
            let offsets = map.offsets().clone();
            let nulls = map.nulls().cloned();
            Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, *sorted)?))
        }
        (from, FixedSizeList(item, size)) if is_rounded(from, wanted) => {
            let doubles = FixedSizeList(Arc::new(Field::new_list_field(Float64, true)), *size);
            round_doubles(cast_strict(array, &doubles)?.as_fixed_size_list(), item)
        }
        (from, _) if let Some(field) = list_item(from).and(list_item(wanted)) => {
            let lists = array.to_data();
            let items = lists.child_data().iter().map(|items| {
                Ok(conform_by(&make_array(items.clone()), field.data_type(), to_leaf)?.to_data())
            });
            let items = items.collect::<Result<_>>()?;
            let lists =
                lists.into_builder().data_type(with_item(from, field.clone())).child_data(items);
            cast_strict(&make_array(lists.build()?), wanted)
        }
        _ => to_leaf(array, wanted),
    }
}

/// Whether lists of doubles become vectors of 32-bit floats. That rounds them, since Python and
/// pandas make doubles of every embedding.
pub fn is_rounded(from: &DataType, to: &DataType) -> bool {
    list_item(from).is_some_and(|item| *item.data_type() == Float64) && is_float_vector(to)
}

/// Whether it is a vector of 32-bit floats.
pub fn is_float_vector(data_type: &DataType) -> bool {
    matches!(data_type, FixedSizeList(item, _) if *item.data_type() == Float32)
}

fn round_doubles(vectors: &FixedSizeListArray, item: &FieldRef) -> Result<ArrayRef> {
    let (_, size, values, nulls) = vectors.clone().into_parts();
    let doubles = values.as_primitive::<Float64Type>();
    for (position, &double) in doubles.values().iter().enumerate() {
        let overflows = double.is_finite() && (double as f32).is_infinite();
        if overflows && doubles.is_valid(position) && vectors.is_valid(position / size as usize) {
            return Err(Error::invalid(format_args!("{double:e} is beyond the range of Float32")));
        }
    }
    let floats = Arc::new(doubles.unary::<_, Float32Type>(|double| double as f32));
    let rows = vectors.len();
    Ok(Arc::new(FixedSizeListArray::try_new_with_length(item.clone(), size, floats, nulls, rows)?))
}

/// `batch` in the columns of `schema`, which are matched by name. Those that it lacks are null.
pub fn conform_batch(
    batch: &RecordBatch,
    schema: &SchemaRef,
    to_leaf: Cast,
) -> Result<RecordBatch> {
    let own = batch.schema_ref().fields();
    let column = |(field, position): (&FieldRef, Option<usize>)| {
        let array = match position {
            Some(position) => conform_by(batch.column(position), field.data_type(), to_leaf),
            None => nulls_of(field.data_type(), batch.num_rows()),
        };
        array.map_err(|error| error.with_column(field.name()))
    };
    let columns = match own == schema.fields() {
        true => batch.columns().to_vec(),
        false => {
            let paired = schema.fields().iter().zip(pair_by_name(schema.fields(), own));
            paired.map(column).collect::<Result<_>>()?
        }
    };
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

fn conform_struct(
    array: &StructArray,
    fields: &Fields,
    positions: Vec<Option<usize>>,
    to_leaf: Cast,
) -> Result<StructArray> {
    let child = |(field, position): (&FieldRef, Option<usize>)| match position {
        Some(position) => conform_by(array.column(position), field.data_type(), to_leaf),
        None => nulls_of(field.data_type(), array.len()),
    };
    let children = fields.iter().zip(positions).map(child).collect::<Result<_>>()?;
    let nulls = array.nulls().cloned();
    Ok(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?)
}
