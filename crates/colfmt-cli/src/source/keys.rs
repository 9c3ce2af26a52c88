//! The columns that folders named `key=value` add to the CSV or JSON Lines files in them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, Fields, Schema};
use arrow_select::take::take;
use colfmt::Result;
use colfmt::internal::{Partition, PartitionKey, partition_value};
use colfmt_common::given::{GIVEN, add_given, marks_of_file, with_given};

pub struct Keys {
    /// For each file.
    partitions: Vec<Partition>,
    keys: Vec<(PartitionKey, Field)>,
    /// Whether the rows must tell which keys their file has.
    marks_given: bool,
}

impl Keys {
    /// Takes the types that are stated for keys out of `types`, since no file need have them.
    pub fn new(
        partitions: Vec<Partition>,
        types: &mut std::collections::BTreeMap<String, Field>,
        expected: &Fields,
        marks_given: bool,
    ) -> Result<(Self, Fields)> {
        let (mut keys, mut key_types) = (Vec::new(), Vec::new());
        for key in PartitionKey::all(partitions.iter()) {
            let is_stated = [&key.name, "*"].iter().any(|name| types.contains_key(*name));
            let stated = types.remove(&key.name);
            if let Some(stated) = &stated {
                key.check(stated.data_type())?;
                key_types.push(stated.clone().with_name(&key.name));
            }
            let expected = expected.find(&key.name).map(|(_, field)| &**field);
            let likely = stated.as_ref().or(expected).or_else(|| types.get("*"));
            let likely = likely.filter(|it| is_stated || !key.loses_spelling_in(it.data_type()));
            let field = key.field(likely.map(Field::data_type));
            keys.push((key, field));
        }
        Ok((Self { partitions, keys, marks_given }, key_types.into()))
    }

    /// The schema, the numeric keys and the batches, with the keys that `given` has no column of.
    pub fn add_to(
        mut self,
        given: arrow_schema::SchemaRef,
        batches: impl Iterator<Item = Result<(usize, RecordBatch)>> + 'static,
    ) -> (arrow_schema::SchemaRef, Vec<String>, super::BatchIterator) {
        let is_stored = |(key, _): &mut (PartitionKey, Field)| given.index_of(&key.name).is_ok();
        let stored =
            self.keys.extract_if(.., is_stored).map(|(key, _)| key.name).collect::<Vec<_>>();
        let is_numeric = |(key, field): &&(PartitionKey, Field)| {
            field.data_type().is_string() && key.is_numeric()
        };
        let numeric_keys = self.keys.iter().filter(is_numeric).map(|(key, _)| key.name.clone());
        let numeric_keys = numeric_keys.collect();
        let added = self.keys.iter().map(|(_, field)| Arc::new(field.clone()));
        let marks_at = given.index_of(GIVEN).ok().filter(|_| self.marks_given);
        let mut fields = given.fields().to_vec();
        if let Some(position) = marks_at {
            fields.remove(position);
        }
        let own = Fields::from(fields.clone());
        let added: Fields = added.collect();
        fields.extend(added.iter().cloned());
        let whole = Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));

        let lacks_key = |partition: &Partition| {
            added.iter().any(|field| partition.iter().all(|(key, _)| key != field.name()))
        };
        let is_marked =
            marks_at.is_some() || self.marks_given && self.partitions.iter().any(lacks_key);
        let schema = if is_marked { with_given(&whole) } else { whole.clone() };

        let with_keys = move |batch: Result<(usize, RecordBatch)>| {
            let (file, batch) = batch?;
            let repeats = UInt32Array::from_value(0, batch.num_rows());
            let mut columns = batch.columns().to_vec();
            let marks = marks_at.map(|position| columns.remove(position));
            for (_, field) in &self.keys {
                columns.push(take(
                    &partition_value(&self.partitions[file], field)?,
                    &repeats,
                    None,
                )?);
            }
            // Other files have a column of this name, and this one has only the folder.
            for (position, field) in stored.iter().filter_map(|key| whole.column_with_name(key)) {
                if columns[position].null_count() == batch.num_rows() {
                    let value = partition_value(&self.partitions[file], field)?;
                    columns[position] = take(&value, &repeats, None)?;
                }
            }
            let batch = RecordBatch::try_new(whole.clone(), columns)?;
            if !is_marked {
                return Ok(batch);
            }
            let mut marks = match marks {
                Some(marks) => marks.as_struct().columns().to_vec(),
                None => marks_of_file(&own, &own, batch.num_rows())?,
            };
            let keys = self.partitions[file].iter();
            let keys: Fields = keys.map(|(key, _)| Field::new(key, DataType::Null, true)).collect();
            marks.extend(marks_of_file(&added, &keys, batch.num_rows())?);
            add_given(&batch, marks)
        };
        (schema, numeric_keys, Box::new(batches.map(with_keys)))
    }
}
