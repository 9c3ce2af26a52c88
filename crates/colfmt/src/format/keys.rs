//! The columns that folders named `key=value` add to the files of text or Arrow IPC in them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use arrow_select::take::take;
use colfmt_common::presence::{add_presence, marks_of_file};
use colfmt_table::directory::hive::Partition;
use colfmt_table::directory::keys::{self, PartitionKey};

use crate::Result;

pub struct Keys {
    /// The files' own columns, and then the keys that are none of those.
    pub schema: SchemaRef,
    own_columns: usize,
    keys: Vec<(PartitionKey, Field)>,
    /// For each file.
    partitions: Vec<Partition>,
}

impl Keys {
    /// A key takes the type that is `stated` for it, or else the `expected` one if that suits it.
    pub fn new(
        partitions: Vec<Partition>,
        stated: &BTreeMap<String, Field>,
        expected: &Fields,
    ) -> Result<Self> {
        let mut keys = Vec::new();
        for key in PartitionKey::all(partitions.iter()) {
            let own = stated.get(&key.name);
            if let Some(own) = own {
                key.check(own.data_type())?;
            }
            let is_stated = own.is_some() || stated.contains_key("*");
            let expected = expected.find(&key.name).map(|(_, field)| &**field);
            let likely = own.or(expected).or(stated.get("*")).map(Field::data_type);
            let field = key.field(likely.filter(|it| is_stated || !key.loses_spelling_in(it)));
            keys.push((key, field));
        }
        Ok(Self { schema: Schema::empty().into(), own_columns: 0, keys, partitions })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().map(|(key, _)| &key.name)
    }

    /// The keys for files that have these columns.
    pub fn after(self, own: &Schema) -> Self {
        let added = self.keys.iter().filter(|(key, _)| own.index_of(&key.name).is_err());
        let added = added.map(|(_, field)| Arc::new(field.clone()));
        let fields: Fields = own.fields().iter().cloned().chain(added).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, own.metadata().clone()));
        Self { schema, own_columns: own.fields().len(), ..self }
    }

    pub fn numeric(&self) -> Vec<String> {
        let is_added = |name| self.schema.index_of(name).is_ok_and(|at| at >= self.own_columns);
        let keys = self.keys.iter().filter(|(key, field)| {
            is_added(&key.name) && field.data_type().is_string() && key.is_numeric()
        });
        keys.map(|(key, _)| key.name.clone()).collect()
    }

    /// A batch of the file at this position, with the keys. Its marks stay last.
    pub fn add_to(&self, batch: RecordBatch, file: usize, is_marked: bool) -> Result<RecordBatch> {
        if self.keys.is_empty() {
            return Ok(batch);
        }
        let partition = &self.partitions[file];
        let (_, mut columns, rows) = batch.into_parts();
        let marks = columns.pop_if(|_| is_marked);
        let repeats = UInt32Array::from_value(0, rows);
        let column =
            |field| Ok::<_, crate::Error>(take(&keys::value(partition, field)?, &repeats, None)?);
        for name in self.names() {
            let Some((position, field)) = self.schema.column_with_name(name) else { continue };
            if position >= self.own_columns {
                columns.push(column(field)?);
            } else if columns[position].null_count() == rows {
                // Other files have a column of this name, and this one has only the folder.
                columns[position] = column(field)?;
            }
        }
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        let Some(marks) = marks else { return Ok(batch) };
        let added = Fields::from(&self.schema.fields()[self.own_columns..]);
        let present = partition.iter().map(|(key, _)| Field::new(key, DataType::Null, true));
        let of_keys = marks_of_file(&added, &present.collect(), rows)?;
        add_presence(&batch, [marks.as_struct().columns(), &of_keys].concat())
    }
}
