//! Which types a table converts, beyond the rules of [`conform_by`]: only within one family, and
//! exactly. Only the doubles of a vector are rounded.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use colfmt_common::cast::{are_of_one_family, cast_exact, cast_strict};
use colfmt_common::conform::conform_by;
use colfmt_common::keys::{are_narrow_keys, key_capacity, with_key_type};
use colfmt_common::nesting::{list_item, retyped, value_type, with_item};
use colfmt_common::{Error, Result};
use colfmt_lance::Schema;
use foldhash::{HashMap, HashSet};

use super::categories::if_too_many;

/// A batch for the file writer, which itself refuses nulls where `schema` allows none.
pub(super) fn batch_of(schema: &Schema, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let named =
        schema.fields.iter().zip(columns).map(|(field, column)| (&field.name, column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(named)?)
}

/// Where each of `source`'s fields is. Each must be among `wanted`, and only there once.
pub(super) fn positions<'a, 'b>(
    source: &'a Fields,
    wanted: impl Iterator<Item = &'b str>,
) -> Result<HashMap<&'a str, usize>> {
    let (wanted, mut positions): (HashSet<_>, _) = (wanted.collect(), HashMap::default());
    for (position, name) in source.iter().map(|field| field.name().as_str()).enumerate() {
        if !wanted.contains(name) {
            return Err(Error::invalid(format_args!(
                "the table has no column {name:?}; an append that merges the schema can add it"
            )));
        }
        if positions.insert(name, position).is_some() {
            return Err(Error::invalid(format_args!("the new rows have two columns {name:?}")));
        }
    }
    Ok(positions)
}

/// The same values in the `target` type, up to the names of items and what may be null.
pub(super) fn conform(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    conform_by(array, &written_type(array.data_type(), target)?, conform_leaf)
}

/// What values of the type `source` become for a column of the type `target`. The file writer
/// itself refuses nulls, and makes most dictionaries.
fn written_type(source: &DataType, target: &DataType) -> Result<DataType> {
    use DataType::*;
    let nullable = |field: &FieldRef, source: &DataType| -> Result<FieldRef> {
        let data_type = written_type(source, field.data_type())?;
        Ok(Arc::new(Field::clone(field).with_data_type(data_type).with_nullable(true)))
    };
    Ok(match (source, target) {
        _ if source == target => target.clone(),
        // Narrow keys are made here, so that the categories can be counted.
        (_, Dictionary(keys, values))
            if source == value_type(source) && (!are_narrow_keys(keys) || **values == Boolean) =>
        {
            written_type(source, values)?
        }
        (Struct(incoming), Struct(fields)) => {
            let positions = positions(incoming, fields.iter().map(|field| field.name().as_str()))?;
            let child = |field: &FieldRef| {
                let position = positions.get(field.name().as_str());
                nullable(field, position.map_or(&Null, |&at| incoming[at].data_type()))
            };
            Struct(fields.iter().map(child).collect::<Result<_>>()?)
        }
        // Writers name a map's key and value as they please, so those go by position.
        (Map(incoming, _), Map(entry, _))
            if let (Struct(incoming), Struct(pair)) = (incoming.data_type(), entry.data_type()) =>
        {
            let half = |(field, incoming): (&FieldRef, &FieldRef)| {
                Ok(retyped(field, written_type(incoming.data_type(), field.data_type())?))
            };
            let pair = pair.iter().zip(incoming).map(half).collect::<Result<_>>()?;
            Map(retyped(entry, Struct(pair)), false)
        }
        _ => match list_item(source).zip(list_item(target)) {
            Some((incoming, item)) => with_item(target, nullable(item, incoming.data_type())?),
            None => target.clone(),
        },
    })
}

pub(super) fn holding(field: &FieldRef, values: &ArrayRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()).with_nullable(true))
}

/// Whether a table converts between them. It is stricter than [`cast_exact`], which also parses
/// text, and takes booleans for numbers and dates for timestamps.
fn is_convertible(source: &DataType, target: &DataType) -> bool {
    use DataType::*;
    match (source, target) {
        (Boolean | Interval(_), _) | (_, Boolean) => false,
        (Date32 | Date64, Timestamp(..)) | (Timestamp(..), Date32 | Date64) => false,
        _ => are_of_one_family(source, target),
    }
}

fn conform_leaf(array: &dyn Array, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let source = array.data_type();
    let decoded = |values| conform_by(&cast_strict(array, values)?, target, conform_leaf);
    match (source, target) {
        // The entries may be categories, which keep their order.
        (Dictionary(..), Dictionary(keys, values))
            if let keyed = array.as_any_dictionary()
                && keyed.values().len() < key_capacity(keys)
                && let Ok(entries) = conform_by(keyed.values(), values, conform_leaf) =>
        {
            return with_key_type(keyed.keys(), keys, &entries);
        }
        (_, Dictionary(_, values)) => {
            let plain = conform_by(&array.slice(0, array.len()), values, conform_leaf)?;
            return cast_strict(&plain, target).map_err(if_too_many);
        }
        (Dictionary(_, values), _) => return decoded(values),
        (RunEndEncoded(_, values), _) => return decoded(values.data_type()),
        _ => {}
    }
    if !is_convertible(source, target) {
        return Err(Error::invalid(format_args!("the table has {target}, the new rows {source}")));
    }
    let lossy = |_| Error::invalid(format_args!("a {source} value does not fit {target} exactly"));
    cast_exact(array, target).map_err(lossy)
}
