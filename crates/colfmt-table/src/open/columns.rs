//! A dataset's columns: those of all its files, then the partition keys.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use colfmt_common::metadata;
use colfmt_common::unite::unite_fields;
use colfmt_common::{Error, Result};

use super::retype::Retyping;
use super::untyped::{SchemaSource, erase_types};
use crate::directory::keys::{self, PartitionKey};

pub(crate) struct UnitedColumns {
    pub schema: SchemaRef,
    /// The partition keys that are text, but whose values are all numbers.
    pub numeric_keys: Vec<String>,
}

impl UnitedColumns {
    pub fn new(
        mut inputs: Vec<SchemaSource>,
        keys: &[PartitionKey],
        retyping: &Retyping,
        threads: usize,
    ) -> Result<Self> {
        let as_written: Vec<_> =
            inputs.iter().map(|file| (file.name.clone(), file.schema.clone())).collect();
        let schemas = inputs.iter_mut().map(|input| &mut input.schema);
        retyping.apply(schemas, keys.iter().map(|key| key.name.clone()))?;
        erase_types(&mut inputs, threads)?;
        let stored = unite(&inputs)?;

        let recorded = keys::recorded(inputs.iter().map(|input| &*input.schema));
        let mut fields = stored.fields().to_vec();
        let mut numeric_keys = Vec::new();
        for key in keys.iter().filter(|key| stored.column_with_name(&key.name).is_none()) {
            let field = match retyping.of_key(&key.name) {
                Some(stated) => {
                    key.check(stated).map(|()| Field::new(&key.name, stated.clone(), true))?
                }
                None => key.field(recorded.get(&key.name)),
            };
            if field.data_type().is_string() && key.is_numeric() {
                numeric_keys.push(key.name.clone());
            }
            fields.push(Arc::new(field));
        }
        let mut schema = metadata::merge(&as_written, fields)?;
        schema.metadata.remove(keys::TYPES_KEY);
        schema.metadata.remove(keys::NAMES_KEY);
        // A scan knows a file's own schema by its address, and then has nothing to pair up.
        let schema = if schema == *stored { stored } else { Arc::new(schema) };
        Ok(Self { schema, numeric_keys })
    }
}

fn unite(inputs: &[SchemaSource]) -> Result<SchemaRef> {
    let first =
        inputs.first().ok_or_else(|| Error::invalid("a dataset needs at least one file"))?;
    let mut fields = first.schema.fields().clone();
    for SchemaSource { name, schema, .. } in &inputs[1..] {
        if *schema.fields() != fields {
            fields = unite_fields(&fields, schema.fields(), "").map_err(|e| e.with_file(name))?;
        }
    }
    if *first.schema.fields() == fields {
        return Ok(first.schema.clone());
    }
    Ok(Arc::new(Schema::new_with_metadata(fields, first.schema.metadata().clone())))
}
