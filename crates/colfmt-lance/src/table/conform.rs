//! Fits incoming batches to a table's columns: by name, and exactly. Only the doubles of a vector
//! are rounded.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, RecordBatch,
    StructArray, new_null_array,
};
use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef};
use colfmt_common::cast::{cast_exact, cast_strict};
use colfmt_common::category_order::CategoryOrder;
use colfmt_common::error::is_overflow;
use colfmt_common::keys::{are_narrow_keys, key_capacity, with_key_type};
use colfmt_common::{Error, Result, metadata};
use foldhash::{HashMap, HashSet};

use super::categories::too_many;
use super::declared::stored_order;
use super::snapshot::Snapshot;
use crate::file::Schema;

/// Turns batches of one schema into batches of some of a table's columns, in the table's order.
pub(super) struct Conformer {
    schema: Schema,
    names: Vec<String>,
    /// For each column, where the source has it, and what type it must take, if another.
    sources: Vec<(usize, Option<DataType>)>,
    order: CategoryOrder,
}

impl Conformer {
    /// For rows that join `base`, whose columns are then those of `table`.
    pub fn new(source: &SchemaRef, base: &Snapshot, table: &Schema) -> Result<Self> {
        metadata::check_crs(source, &table.to_arrow(), "the table")?;
        let unnamed = source.fields().iter().map(|field| field.name().as_str());
        let unnamed = unnamed.filter(|name| is_unnamed_index(name));
        let wanted = table.fields.iter().map(|field| field.name.as_str());
        let positions = positions(source.fields(), wanted.chain(unnamed))?;
        let (mut fields, mut sources) = (Vec::new(), Vec::new());
        for field in &table.fields {
            let Some(&position) = positions.get(field.name.as_str()) else { continue };
            let target = (!field.is_blob()).then(|| field.to_arrow().data_type().clone());
            fields.push(field.clone());
            sources.push((position, target));
        }
        if fields.is_empty() {
            return Err(Error::invalid("the new rows have no columns"));
        }
        let names = source.fields().iter().map(|field| field.name().clone()).collect();
        let mut order = CategoryOrder::new(source);
        if !order.columns().is_empty() {
            order.follow(&stored_order(base)?, &table.to_arrow());
        }
        let schema = Schema { fields, ..table.clone() };
        let mut conformer = Self { schema, names, sources, order };
        conformer.conform(&RecordBatch::new_empty(source.clone()))?;
        Ok(conformer)
    }

    /// For batches from whose own schema `schema` was made.
    pub fn unchanged(schema: Schema) -> Self {
        let names: Vec<_> = schema.fields.iter().map(|field| field.name.clone()).collect();
        let sources = (0..names.len()).map(|position| (position, None)).collect();
        Self { order: CategoryOrder::new(&schema.to_arrow()), sources, names, schema }
    }

    /// The table's columns that the source has.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn conform(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        if !batch.schema_ref().fields().iter().map(|field| field.name()).eq(&self.names) {
            return Err(Error::invalid("a batch has other columns than its schema announced"));
        }
        self.order.check(batch)?;
        let columns = self.sources.iter().map(|(position, target)| {
            let column = batch.column(*position);
            let Some(target) = target else { return Ok(column.clone()) };
            let conformed = round_vectors(column, target).and_then(|it| conform(&it, target));
            conformed.map_err(|error| error.with_column(&self.names[*position]))
        });
        batch_of(&self.schema, columns.collect::<Result<_>>()?)
    }
}

/// Whether pandas gives this name to an index that has none. A table that lacks it leaves it out.
pub(super) fn is_unnamed_index(name: &str) -> bool {
    let level = name.strip_prefix("__index_level_").and_then(|rest| rest.strip_suffix("__"));
    level.is_some_and(|level| level.parse::<usize>().is_ok())
}

/// A batch for the file writer, which itself refuses nulls where `schema` allows none.
pub(super) fn batch_of(schema: &Schema, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let named =
        schema.fields.iter().zip(columns).map(|(field, column)| (&field.name, column, true));
    Ok(RecordBatch::try_from_iter_with_nullable(named)?)
}

/// Where each of `source`'s fields is. Each must be among `wanted`, and only there once.
fn positions<'a, 'b>(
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

/// `array` with its doubles rounded wherever `target` has a vector of 32-bit floats.
fn round_vectors(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    match (array.data_type(), target) {
        (source, _) if source == target => Ok(array.clone()),
        (Struct(_), Struct(wanted)) => {
            let (fields, children, nulls) = array.as_struct().clone().into_parts();
            let wanted: HashMap<_, _> = wanted.iter().map(|it| (it.name(), it)).collect();
            let rounded = fields.iter().zip(children).map(|(field, child)| {
                let child = match wanted.get(field.name()) {
                    Some(wanted) => round_vectors(&child, wanted.data_type())?,
                    None => child,
                };
                Ok((holding(field, &child), child))
            });
            let (fields, children): (Vec<_>, _) = rounded.collect::<Result<_>>()?;
            let rows = array.len();
            Ok(Arc::new(StructArray::try_new_with_length(fields.into(), children, nulls, rows)?))
        }
        (List(from) | LargeList(from) | FixedSizeList(from, _), FixedSizeList(to, size))
            if from.data_type() == &Float64 && to.data_type() == &Float32 =>
        {
            let item = Arc::new(Field::new_list_field(Float64, true));
            let vectors = cast_strict(array, &FixedSizeList(item, *size))?;
            round_doubles(vectors.as_fixed_size_list(), to)
        }
        (List(from) | LargeList(from), List(to) | LargeList(to)) if to.data_type().is_nested() => {
            let lists = cast_strict(array, &LargeList(from.clone()))?;
            let (item, offsets, values, nulls) = lists.as_list::<i64>().clone().into_parts();
            let values = round_vectors(&values, to.data_type())?;
            Ok(Arc::new(GenericListArray::try_new(
                holding(&item, &values),
                offsets,
                values,
                nulls,
            )?))
        }
        _ => Ok(array.clone()),
    }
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
    let floats: ArrayRef = Arc::new(doubles.unary::<_, Float32Type>(|double| double as f32));
    Ok(Arc::new(FixedSizeListArray::try_new(holding(item, &floats), size, floats, nulls)?))
}

/// The same values in the `target` type, up to the names of items and what may be null.
pub(super) fn conform(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let source = array.data_type();
    match (source, target) {
        _ if source == target => Ok(array.clone()),
        // The entries may be categories, which keep their order.
        (Dictionary(..), Dictionary(keys, values))
            if let keyed = array.as_any_dictionary()
                && keyed.values().len() < key_capacity(keys)
                && let Ok(entries) = conform(keyed.values(), values) =>
        {
            with_key_type(keyed.keys(), keys, &entries)
        }
        // Narrow keys are made here, so that the categories can be counted.
        (_, Dictionary(keys, values)) if are_narrow_keys(keys) && **values != Boolean => {
            let keyed = cast_strict(&conform(array, values)?, target);
            keyed.map_err(|error| if is_overflow(&error) { too_many() } else { error })
        }
        (_, Dictionary(_, values)) => conform(array, values),
        (Null, _) => Ok(new_null_array(target, array.len())),
        (Dictionary(_, values), _) => conform(&cast_strict(array, values)?, target),
        (RunEndEncoded(_, values), _) => conform(&cast_strict(array, values.data_type())?, target),
        (Struct(_), Struct(fields)) => Ok(Arc::new(conform_struct(array.as_struct(), fields)?)),
        (Map(..), Map(entry, _)) => conform_map(array.as_map(), entry),
        (
            List(from)
            | LargeList(from)
            | ListView(from)
            | LargeListView(from)
            | FixedSizeList(from, _),
            List(to) | LargeList(to) | FixedSizeList(to, _),
        ) => {
            let from = Arc::new(from.as_ref().clone().with_nullable(true));
            match target {
                List(_) => conform_list::<i32>(&cast_strict(array, &List(from))?, to),
                FixedSizeList(_, size) => {
                    conform_vectors(&cast_strict(array, &FixedSizeList(from, *size))?, to)
                }
                _ => conform_list::<i64>(&cast_strict(array, &LargeList(from))?, to),
            }
        }
        _ => conform_leaf(array, target),
    }
}

fn conform_struct(array: &StructArray, fields: &Fields) -> Result<StructArray> {
    let positions = positions(array.fields(), fields.iter().map(|field| field.name().as_str()))?;
    let child = |field: &FieldRef| match positions.get(field.name().as_str()) {
        Some(&position) => conform(array.column(position), field.data_type()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    };
    let children: Vec<_> = fields.iter().map(child).collect::<Result<_>>()?;
    let fields = fields.iter().zip(&children).map(|(field, child)| holding(field, child)).collect();
    Ok(StructArray::try_new_with_length(fields, children, array.nulls().cloned(), array.len())?)
}

fn conform_list<O: OffsetSizeTrait>(array: &ArrayRef, item: &FieldRef) -> Result<ArrayRef> {
    let (_, offsets, values, nulls) = array.as_list::<O>().clone().into_parts();
    let values = conform(&values, item.data_type())?;
    Ok(Arc::new(GenericListArray::try_new(holding(item, &values), offsets, values, nulls)?))
}

fn conform_vectors(array: &ArrayRef, item: &FieldRef) -> Result<ArrayRef> {
    let (_, size, values, nulls) = array.as_fixed_size_list().clone().into_parts();
    let values = conform(&values, item.data_type())?;
    Ok(Arc::new(FixedSizeListArray::try_new(holding(item, &values), size, values, nulls)?))
}

/// Writers name a map's key and value as they please, so those go by position.
fn conform_map(array: &MapArray, entry: &FieldRef) -> Result<ArrayRef> {
    let DataType::Struct(pair) = entry.data_type() else { return Ok(Arc::new(array.clone())) };
    let children = array.entries().columns().iter().zip(pair).map(|(child, field)| {
        let child = conform(child, field.data_type())?;
        Ok((Arc::new(field.as_ref().clone().with_data_type(child.data_type().clone())), child))
    });
    let (fields, children): (Vec<_>, _) = children.collect::<Result<_>>()?;
    let entries = StructArray::try_new(fields.into(), children, None)?;
    let entry = Arc::new(Field::new(entry.name(), entries.data_type().clone(), false));
    let (offsets, nulls) = (array.offsets().clone(), array.nulls().cloned());
    Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false)?))
}

pub(super) fn holding(field: &FieldRef, values: &ArrayRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()).with_nullable(true))
}

/// Types between which a table converts. It is stricter than [`cast_exact`], which also parses text.
#[derive(PartialEq)]
enum Family {
    Text,
    Bytes,
    Number,
    Date,
    Time,
    Duration,
    Timestamp { zoned: bool },
}

fn family(data_type: &DataType) -> Option<Family> {
    use DataType::*;
    Some(match data_type {
        Utf8 | LargeUtf8 | Utf8View => Family::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Family::Bytes,
        Date32 | Date64 => Family::Date,
        Time32(_) | Time64(_) => Family::Time,
        Duration(_) => Family::Duration,
        Timestamp(_, zone) => Family::Timestamp { zoned: zone.is_some() },
        _ if data_type.is_numeric() => Family::Number,
        _ => return None,
    })
}

fn conform_leaf(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let source = array.data_type();
    if family(source).is_none() || family(source) != family(target) {
        return Err(Error::invalid(format_args!("the table has {target}, the new rows {source}")));
    }
    let lossy = |_| Error::invalid(format_args!("a {source} value does not fit {target} exactly"));
    cast_exact(array, target).map_err(lossy)
}
