//! Dictionaries that change between batches.
//!
//! A stream sends the new dictionary in place of the old. A file has one dictionary a field, so
//! the values that it lacks are added by a delta, and the batch's keys are translated.

use std::slice;

use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, PrimitiveArray, UInt64Array, downcast_integer_array,
    make_array,
};
use arrow_buffer::ArrowNativeType;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Schema};
use colfmt_scan::internal::key_capacity;
use colfmt_scan::{Error, ErrorKind, Result};
use foldhash::HashMap;

use super::Format;
use super::body::{Body, Flattener};
use crate::types::{check_extensible, count_dictionaries};

/// A dictionary message that must go before the batch.
pub struct Update {
    pub id: usize,
    pub is_delta: bool,
    pub rows: usize,
    pub body: Body,
}

pub struct Dictionaries {
    format: Format,
    by_id: Vec<Option<Sent>>,
    updates: Vec<Update>,
}

struct Sent {
    /// The last batch's dictionary. Holding it keeps its addresses from being used again.
    latest: ArrayRef,
    /// Where `latest`'s values lie in the file's dictionary, unless each is in its own place.
    positions: Option<Vec<usize>>,
    /// Made when a file's dictionary first changes.
    merged: Option<Merged>,
}

impl Dictionaries {
    pub fn new(schema: &Schema, format: Format) -> Self {
        let count = schema.fields().iter().map(|field| count_dictionaries(field.data_type())).sum();
        Self { format, by_id: (0..count).map(|_: usize| None).collect(), updates: Vec::new() }
    }

    pub fn take_updates(&mut self) -> Vec<Update> {
        std::mem::take(&mut self.updates)
    }

    /// Notes what must be sent of the array's dictionary, and returns the keys to send.
    pub fn keys(&mut self, id: usize, array: &dyn AnyDictionaryArray) -> Result<ArrayRef> {
        let (keys, values) = (array.keys(), array.values());
        let sent = match self.by_id[id].take() {
            Some(sent) if sent.latest.to_data().ptr_eq(&values.to_data()) => sent,
            Some(sent) if self.format == Format::File => self.extend(id, sent, array)?,
            _ => {
                self.send(id, values, false)?;
                Sent { latest: values.clone(), positions: None, merged: None }
            }
        };
        let Some(positions) = &self.by_id[id].insert(sent).positions else {
            return Ok(make_array(keys.to_data()));
        };
        downcast_integer_array! {
            keys => Ok(translate(keys, positions)),
            other => Err(Error::invalid(format_args!("{other} is no type for keys"))),
        }
    }

    fn extend(&mut self, id: usize, sent: Sent, array: &dyn AnyDictionaryArray) -> Result<Sent> {
        let values = array.values();
        let mut merged = sent.merged.map_or_else(|| Merged::new(&sent.latest), Ok)?;
        let (positions, added) = merged.add(values)?;
        if !added.is_empty() {
            check_extensible(values.data_type())?;
            check_keys_reach(array.keys().data_type(), merged.len)?;
            self.send(id, &arrow_select::take::take(values, &added, None)?, true)?;
        }
        let moved = positions.iter().enumerate().any(|(key, &position)| key != position);
        Ok(Sent {
            latest: values.clone(),
            positions: moved.then_some(positions),
            merged: Some(merged),
        })
    }

    fn send(&mut self, id: usize, values: &ArrayRef, is_delta: bool) -> Result<()> {
        let mut flattener = Flattener::new(self, id - count_dictionaries(values.data_type()));
        flattener.array(values)?;
        let body = flattener.finish();
        self.updates.push(Update { id, is_delta, rows: values.len(), body });
        Ok(())
    }
}

/// The values of a file's dictionary so far, found by their bytes in Arrow's row format.
struct Merged {
    converter: RowConverter,
    positions: HashMap<Box<[u8]>, usize>,
    len: usize,
}

impl Merged {
    fn new(first: &ArrayRef) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(first.data_type().clone())])?;
        let mut positions = HashMap::default();
        for (position, row) in converter.convert_columns(slice::from_ref(first))?.iter().enumerate()
        {
            positions.entry(row.data().into()).or_insert(position);
        }
        Ok(Self { converter, positions, len: first.len() })
    }

    /// Returns the position of each of `values`, and which of them were new.
    fn add(&mut self, values: &ArrayRef) -> Result<(Vec<usize>, UInt64Array)> {
        let rows = self.converter.convert_columns(slice::from_ref(values))?;
        let mut added = Vec::new();
        let positions = rows.iter().zip(0..).map(|(row, index)| {
            self.positions.get(row.data()).copied().unwrap_or_else(|| {
                self.positions.insert(row.data().into(), self.len);
                added.push(index);
                self.len += 1;
                self.len - 1
            })
        });
        Ok((positions.collect(), added.into()))
    }
}

fn check_keys_reach(keys: &DataType, values: usize) -> Result<()> {
    if values > key_capacity(keys) {
        let message = format_args!(
            "the batches' dictionaries hold {values} values together, more than {keys} keys can \
             tell apart; an IPC file has one dictionary a column, so use wider keys or a stream"
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

fn translate<K: ArrowDictionaryKeyType>(keys: &PrimitiveArray<K>, positions: &[usize]) -> ArrayRef {
    // The key of a null may be anything.
    let position = |key: K::Native| positions.get(key.as_usize()).copied().unwrap_or(0);
    std::sync::Arc::new(keys.unary::<_, K>(|key| K::Native::usize_as(position(key))))
}
