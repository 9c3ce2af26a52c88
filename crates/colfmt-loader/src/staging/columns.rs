//! Columns in the types that are staged, and back.
//!
//! A dictionary column is staged as keys into one list of all its entries, so that a value has the
//! same key in every batch. Once that list is too long to keep, further values are staged as they are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, DictionaryArray, RecordBatch, StructArray, new_empty_array,
    new_null_array,
};
use arrow_cast::cast;
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, FieldRef, Fields, Schema};
use arrow_select::take::take;
use arrow_select::zip::zip;
use colfmt_common::Result;
use colfmt_common::categories::{encode_categories, encode_dictionary};
use colfmt_common::conform::{conform, conform_by};
use colfmt_common::keys::key_capacity;
use colfmt_common::nesting::{item, retyped, with_item};

const MAX_ENTRY_BYTES: usize = 8 << 20;

pub fn staged_type(column: &DataType) -> DataType {
    match column {
        Dictionary(_, values) => Struct(pair(plain(values))),
        other => plain(other),
    }
}

fn pair(values: DataType) -> Fields {
    vec![Field::new("key", Int32, true), Field::new("value", values, true)].into()
}

fn plain(data_type: &DataType) -> DataType {
    let inner = |field: &FieldRef| retyped(field, plain(field.data_type()));
    match data_type {
        Dictionary(_, values) => plain(values),
        Utf8View => LargeUtf8,
        BinaryView => LargeBinary,
        ListView(item) | LargeListView(item) => LargeList(inner(item)),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        other => item(other).map_or_else(|| other.clone(), |item| with_item(other, inner(item))),
    }
}

/// For each column, the entries of its dictionary so far.
pub struct Dictionaries(pub Vec<ArrayRef>);

impl Dictionaries {
    pub fn new(schema: &Schema) -> Self {
        let entries = |field: &FieldRef| match field.data_type() {
            Dictionary(_, values) => new_empty_array(&plain(values)),
            _ => new_empty_array(&Null),
        };
        Self(schema.fields().iter().map(entries).collect())
    }

    pub fn stage(&mut self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let stage = |(column, entries): (&ArrayRef, &mut ArrayRef)| match column.data_type() {
            Dictionary(..) => stage_dictionary(column, entries),
            other => conform(column, &plain(other)),
        };
        batch.columns().iter().zip(&mut self.0).map(stage).collect()
    }

    /// The staged values of a `column`, as the type `wanted`.
    pub fn restore(&self, column: usize, staged: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
        let Dictionary(key_type, _) = wanted else {
            return conform_by(staged, wanted, restore_leaf);
        };
        let pair = staged.as_struct();
        let entries = &self.0[column];
        let keys = pair.column(0).as_primitive::<Int32Type>();
        let values = pair.column(1);
        if values.logical_null_count() == values.len() && entries.len() <= key_capacity(key_type) {
            return Ok(cast(&DictionaryArray::try_new(keys.clone(), entries.clone())?, wanted)?);
        }
        let is_listed: BooleanArray = keys.iter().map(|key| Some(key.is_some())).collect();
        restore_leaf(&zip(&is_listed, &take(entries, keys, None)?, values)?, wanted)
    }
}

fn stage_dictionary(column: &ArrayRef, entries: &mut ArrayRef) -> Result<ArrayRef> {
    let dictionary = column.as_any_dictionary();
    let value_type = entries.data_type().clone();
    let own = conform(dictionary.values(), &value_type)?;
    let mut keys = new_null_array(&Int32, column.len());
    let mut values = new_null_array(&value_type, column.len());
    if entries.is_empty() || **entries == *own {
        (*entries, keys) = (own, cast(dictionary.keys(), &Int32)?);
    } else if entries.get_buffer_memory_size() > MAX_ENTRY_BYTES {
        values = take(&own, dictionary.keys(), None)?;
    } else {
        let merged = encode_categories(std::slice::from_ref(entries), &own, &Int32)?;
        let merged = merged.as_any_dictionary();
        // Entries that repeat or are null would shift the keys that have been staged.
        if merged.values().len() >= entries.len()
            && *merged.values().slice(0, entries.len()) == **entries
        {
            (*entries, keys) =
                (merged.values().clone(), take(merged.keys(), dictionary.keys(), None)?);
        } else {
            values = take(&own, dictionary.keys(), None)?;
        }
    }
    Ok(Arc::new(StructArray::try_new(pair(value_type), vec![keys, values], None)?))
}

fn restore_leaf(values: &dyn Array, wanted: &DataType) -> Result<ArrayRef> {
    match wanted {
        Dictionary(keys, entries) => {
            Ok(cast(&encode_dictionary(&cast(values, entries)?, keys)?, wanted)?)
        }
        other => colfmt_common::cast::cast_exact(values, other),
    }
}
