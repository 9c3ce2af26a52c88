//! The Variants within a batch: their layout, and their values in it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, StructArray, UInt64Array, make_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, FieldRef, Fields, Schema};
use colfmt_common::conform::conform;
use colfmt_common::nesting::{item, retyped, with_item};
use colfmt_common::{Error, Result};
use colfmt_variant::{
    TYPED_VALUE, choose_layout, has_variant, is_variant, shred, storage, unshred,
};

/// A Variant that lies deeper is not shredded, lest readers find the schema too deep.
const MAX_SHREDDED_NESTING: usize = 32;

/// Gives the stored fields of the Variant that has this dotted path.
pub type LayoutOf<'a> = &'a mut dyn FnMut(&str) -> Result<Fields>;

/// `fields` with other fields in each Variant, which are met in the same order every time.
pub fn with_layouts(fields: &Fields, layout_of: LayoutOf) -> Result<Fields> {
    fields.iter().map(|field| with_layout(field, field.name(), layout_of)).collect()
}

fn with_layout(field: &FieldRef, path: &str, layout_of: LayoutOf) -> Result<FieldRef> {
    let mut member = |field: &FieldRef, name: &str| {
        with_layout(field, &format!("{path}.{name}"), &mut *layout_of)
    };
    let data_type = match (field.data_type(), item(field.data_type())) {
        _ if !has_variant(field) => return Ok(field.clone()),
        _ if is_variant(field) => DataType::Struct(layout_of(path)?),
        (DataType::Struct(fields), _) => {
            DataType::Struct(fields.iter().map(|it| member(it, it.name())).collect::<Result<_>>()?)
        }
        (map @ DataType::Map(..), Some(entries))
            if let DataType::Struct(pair) = entries.data_type() =>
        {
            let pair = pair.iter().zip(["key", "value"]).map(|(half, name)| member(half, name));
            with_item(map, retyped(entries, DataType::Struct(pair.collect::<Result<_>>()?)))
        }
        (list, Some(item)) => with_item(list, with_layout(item, path, layout_of)?),
        (_, None) => return Ok(field.clone()),
    };
    Ok(retyped(field, data_type))
}

/// The layout that suits the `sample` for each Variant among `fields`, in the order of
/// [`with_layouts`].
pub fn choose_layouts(fields: &Fields, sample: &[RecordBatch]) -> Result<Vec<Fields>> {
    let mut arrays: Vec<(Vec<StructArray>, Place)> = Vec::new();
    for batch in sample {
        let mut position = 0;
        map_batch(batch, fields, &mut |array, _, place| {
            if position == arrays.len() {
                arrays.push((Vec::new(), place.clone()));
            }
            arrays[position].0.push(array.clone());
            position += 1;
            Ok(array)
        })?;
    }
    let layout = |(sample, place): &(Vec<_>, Place)| match place.depth <= MAX_SHREDDED_NESTING {
        true => choose_layout(sample).map_err(|error| error.with_column(&place.column)),
        false => Ok(storage()),
    };
    arrays.iter().map(layout).collect()
}

/// `batch` with each Variant in the layout that it has in `fields`.
pub fn shred_batch(batch: &RecordBatch, fields: &Fields) -> Result<RecordBatch> {
    map_batch(batch, fields, &mut |array, layout, _| match layout.find(TYPED_VALUE) {
        Some(_) => shred(&array, layout),
        None => Ok(conform(&(Arc::new(array) as _), &DataType::Struct(layout.clone()))?
            .as_struct()
            .clone()),
    })
}

#[derive(Clone)]
struct Place {
    column: String,
    depth: usize,
}

/// Takes Variants that are not shredded, and the fields that they have in the schema.
type Change<'a> = &'a mut dyn FnMut(StructArray, &Fields, &Place) -> Result<StructArray>;

fn map_batch(batch: &RecordBatch, fields: &Fields, change: Change) -> Result<RecordBatch> {
    let column = |(array, field): (&ArrayRef, &FieldRef)| {
        let place = Place { column: field.name().clone(), depth: 0 };
        map(array, field, None, place, &mut *change).map_err(|it| it.with_column(field.name()))
    };
    let columns = batch.columns().iter().zip(fields).map(column).collect::<Result<Vec<_>>>()?;
    let schema = Schema::new(fields_of(batch.schema_ref().fields(), &columns));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.into(), columns, &options)?)
}

fn fields_of(fields: &Fields, arrays: &[ArrayRef]) -> Fields {
    fields.iter().zip(arrays).map(|(field, it)| retyped(field, it.data_type().clone())).collect()
}

/// `outer` has the rows in which what is around `array` is not null. The others may hold anything.
fn map(
    array: &ArrayRef,
    field: &FieldRef,
    outer: Option<NullBuffer>,
    place: Place,
    change: Change,
) -> Result<ArrayRef> {
    if !has_variant(field) {
        return Ok(array.clone());
    }
    let present = NullBuffer::union(outer.as_ref(), array.nulls());
    let inner = Place { depth: place.depth + 1, ..place };
    match (array.as_struct_opt(), field.data_type()) {
        (Some(variants), DataType::Struct(layout)) if is_variant(field) => {
            let (parts, columns, _) = variants.clone().into_parts();
            let mut variants = StructArray::try_new(parts, columns, present)?;
            // A missing `value` stands for JSON's null.
            if variants.num_columns() > 2 || variants.fields().iter().any(|it| it.is_nullable()) {
                variants = unshred(&variants, usize::MAX)?;
            }
            Ok(Arc::new(change(variants, layout, &inner)?))
        }
        (Some(structs), DataType::Struct(fields)) => {
            let members = structs.columns().iter().zip(fields);
            let members =
                members.map(|(it, field)| map(it, field, present.clone(), inner.clone(), change));
            let members = members.collect::<Result<Vec<_>>>()?;
            let fields = fields_of(structs.fields(), &members);
            Ok(Arc::new(StructArray::try_new(fields, members, present)?))
        }
        (_, list) if let Some((field, own)) = item(list).zip(item(array.data_type())) => {
            // This leaves out the items of null lists, and of rows that were sliced off.
            let rows = UInt64Array::new((0..array.len() as u64).collect(), present);
            let lists = arrow_select::take::take(array, &rows, None)?.into_data();
            let outer = match *list {
                DataType::FixedSizeList(_, size) => rows.nulls().map(|it| it.expand(size as usize)),
                _ => None,
            };
            let items =
                map(&make_array(lists.child_data()[0].clone()), field, outer, inner, change)?;
            let data_type = with_item(array.data_type(), retyped(own, items.data_type().clone()));
            let lists =
                lists.into_builder().data_type(data_type).child_data(vec![items.into_data()]);
            Ok(make_array(lists.build()?))
        }
        _ => Err(Error::invalid(format_args!("it is {}, not a Variant", array.data_type()))),
    }
}
