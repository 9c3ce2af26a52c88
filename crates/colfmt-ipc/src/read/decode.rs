//! Messages into batches, with the dictionaries that they refer to.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc as fb;
use arrow_ipc::reader::read_record_batch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt_common::nesting::children;
use colfmt_common::{Error, Limits, Result, ensure};

use super::body::{self, Decompressor};
use super::header::size;
use crate::framing::{Batch, Header};
use crate::types::check_extensible;

pub struct Decoder {
    schema: SchemaRef,
    is_file: bool,
    /// For each dictionary id, its values as a schema of one column.
    value_schemas: HashMap<i64, SchemaRef>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// Deltas not yet joined to their dictionaries. Joining each at once would be quadratic.
    deltas: HashMap<i64, Vec<ArrayRef>>,
    decompressor: Decompressor,
}

impl Decoder {
    pub fn new(schema: Schema, limits: Limits, is_file: bool) -> Self {
        let mut value_schemas = HashMap::new();
        schema.fields().iter().for_each(|field| find_dictionaries(field, &mut value_schemas));
        Self {
            schema: Arc::new(schema),
            is_file,
            value_schemas,
            dictionaries: HashMap::new(),
            deltas: HashMap::new(),
            decompressor: Decompressor::new(limits),
        }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Returns the message's batch, or takes in its dictionary.
    pub fn decode(&mut self, message: fb::Message, body: Buffer) -> Result<Option<RecordBatch>> {
        if let Some(batch) = message.header_as_record_batch() {
            self.join_deltas()?;
            return self.batch(self.schema.clone(), batch, body, message.version()).map(Some);
        }
        let Some(dictionary) = message.header_as_dictionary_batch() else {
            let kind = message.header_type();
            return Err(Error::corrupt(format_args!("it is a {kind:?}, not a batch")));
        };
        let id = dictionary.id();
        let (Some(schema), Some(batch)) = (self.value_schemas.get(&id).cloned(), dictionary.data())
        else {
            return Err(Error::corrupt(format_args!("dictionary {id} belongs to no column")));
        };
        let extensible = check_extensible(schema.field(0).data_type());
        if extensible.is_err() {
            // These values may refer to other dictionaries.
            self.join_deltas()?;
        }
        let values = self.batch(schema, batch, body, message.version())?.column(0).clone();
        let is_known = self.dictionaries.contains_key(&id);
        if dictionary.isDelta() {
            extensible?;
            ensure!(is_known, "it extends dictionary {id}, which has not been sent");
            self.deltas.entry(id).or_default().push(values);
        } else {
            ensure!(!(is_known && self.is_file), "it replaces dictionary {id}, as no file may");
            self.deltas.remove(&id);
            self.dictionaries.insert(id, values);
        }
        Ok(None)
    }

    fn join_deltas(&mut self) -> Result<()> {
        for (id, deltas) in self.deltas.drain() {
            let parts = self.dictionaries.get(&id).into_iter().chain(&deltas);
            let parts: Vec<&dyn Array> = parts.map(AsRef::as_ref).collect();
            let items: usize = parts.iter().map(|part| count_items(&part.to_data())).sum();
            if items > i32::MAX as usize {
                let message = format_args!("dictionary {id} has grown to {items} items");
                return Err(Error::unsupported(message));
            }
            let joined = arrow_select::concat::concat(&parts)?;
            self.dictionaries.insert(id, joined);
        }
        Ok(())
    }

    /// Arrow's decoder trusts a header in places, so it gets one that is made here from checked parts.
    fn batch(
        &mut self,
        schema: SchemaRef,
        batch: fb::RecordBatch,
        body: Buffer,
        version: fb::MetadataVersion,
    ) -> Result<RecordBatch> {
        let rows = size(batch.length(), "its number of rows")?;
        let (layout, body) = body::check(&schema, batch, body, version, &mut self.decompressor)?;
        let header = Header::Batch(Batch { layout: &layout, rows, codec: None }).encode(body.len());
        let header = fb::root_as_message(&header).map_err(Error::corrupt)?.header_as_record_batch();
        let header = header.ok_or_else(|| Error::corrupt("it is not a batch"))?;
        let read = |projection: Option<&[usize]>| {
            let version = &fb::MetadataVersion::V5;
            read_record_batch(
                &body,
                header,
                schema.clone(),
                &self.dictionaries,
                projection,
                version,
            )
        };
        read(None).map_err(|error| {
            // Arrow does not say which column is invalid. The shortest prefix that fails does.
            let columns: Vec<usize> = (0..schema.fields().len()).collect();
            let valid = columns.partition_point(|&last| read(Some(&columns[..=last])).is_ok());
            match schema.fields().get(valid) {
                Some(field) => Error::corrupt(error).with_column(field.name()),
                None => Error::corrupt(error),
            }
        })
    }
}

fn find_dictionaries(field: &Field, found: &mut HashMap<i64, SchemaRef>) {
    #[expect(deprecated, reason = "Arrow's decoder finds dictionaries by this id")]
    if let (DataType::Dictionary(_, values), Some(id)) = (field.data_type(), field.dict_id()) {
        let values = Field::new(field.name(), (**values).clone(), true);
        found.entry(id).or_insert_with(|| Arc::new(Schema::new(vec![values])));
    }
    children(field.data_type()).into_iter().for_each(|child| find_dictionaries(child, found));
}

/// The length of the longest array in `data`, which offsets must be able to count to.
fn count_items(data: &arrow_data::ArrayData) -> usize {
    data.child_data().iter().map(count_items).fold(data.len(), usize::max)
}
