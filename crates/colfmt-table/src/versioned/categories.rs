//! Keeps a data file's dictionary values within what their keys can count.
//!
//! Each page has a dictionary of its own, but pylance merges those of the pages that a batch spans,
//! and fails if the keys overflow. pandas gives most categories 8-bit keys.

use arrow_array::{RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use colfmt_common::error::is_overflow;
use colfmt_common::keys::{are_narrow_keys, key_capacity};
use colfmt_common::{Error, Result};
use foldhash::HashSet;

/// The values so far of each dictionary with narrow keys, in the order of the fields.
#[derive(Default)]
pub(super) struct CategoryCounter(Vec<SeenValues>);

#[derive(Default)]
struct SeenValues {
    values: HashSet<Box<[u8]>>,
    /// Batches mostly share one dictionary.
    latest: Option<ArrayData>,
}

impl CategoryCounter {
    /// Notes the values of `batch`. If they are too many beside the earlier ones, names the column.
    pub fn overflow(&mut self, batch: &RecordBatch) -> Result<Option<String>> {
        let mut position = 0;
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let mut pending = vec![column.to_data()];
            while let Some(data) = pending.pop() {
                let Some(room) = room(data.data_type()) else {
                    pending.extend_from_slice(data.child_data());
                    continue;
                };
                if position == self.0.len() {
                    self.0.push(SeenValues::default());
                }
                if !self.0[position].add(&data.child_data()[0], room)? {
                    return Ok(Some(field.name().clone()));
                }
                position += 1;
            }
        }
        Ok(None)
    }
}

/// Says what an overflow means for a table.
pub(super) fn if_too_many(error: Error) -> Error {
    if !is_overflow(&error) {
        return error;
    }
    error.column().map_or_else(too_many, |column| too_many().with_column(column))
}

pub(super) fn too_many() -> Error {
    Error::invalid("one fragment would get more categories than their keys can count; widen those")
}

impl SeenValues {
    /// Whether there is `room` for them. A file's first dictionary fits its own keys.
    fn add(&mut self, values: &ArrayData, room: usize) -> Result<bool> {
        if self.latest.as_ref().is_some_and(|latest| latest.ptr_eq(values)) {
            return Ok(true);
        }
        let before = self.values.len();
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let rows = converter.convert_columns(&[make_array(values.clone())])?;
        self.values.extend(rows.iter().map(|row| row.data().into()));
        self.latest = Some(values.clone());
        Ok(before == 0 || self.values.len() <= room.max(before))
    }
}

/// How many values a dictionary's narrow keys can count, with one to spare for null.
fn room(data_type: &DataType) -> Option<usize> {
    let DataType::Dictionary(keys, _) = data_type else { return None };
    are_narrow_keys(keys).then(|| key_capacity(keys) - 1)
}
