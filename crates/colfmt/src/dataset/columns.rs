//! A dataset's columns: those of all its files, then the partition keys.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use colfmt_common::metadata;
use colfmt_common::unite::unite_fields;

use super::Member;
use super::keys::{self, Key};
use super::retype::Retyping;
use super::untyped::{Input, erase_types};
use crate::{Error, Result};

pub(super) struct Columns {
    pub schema: SchemaRef,
    /// See [`super::Contents::numeric_keys`].
    pub numeric_keys: Vec<String>,
}

impl Columns {
    pub fn new(
        mut inputs: Vec<Input>,
        members: &[Member],
        retyping: &Retyping,
        threads: usize,
    ) -> Result<Self> {
        let as_written: Vec<_> =
            inputs.iter().map(|file| (file.name.clone(), file.schema.clone())).collect();
        let mut keys = Key::all(members.iter().map(|member| &member.partition));
        let schemas = inputs.iter_mut().map(|input| &mut input.schema);
        retyping.apply(schemas, keys.iter().map(|key| key.name.clone()))?;
        erase_types(&mut inputs, threads)?;
        let stored = unite(&inputs)?;

        keys.retain(|key| stored.column_with_name(&key.name).is_none());
        let recorded = keys::recorded(inputs.iter().map(|input| &*input.schema));
        let mut fields = stored.fields().to_vec();
        let mut numeric_keys = Vec::new();
        for key in keys {
            let field = match retyping.of_key(&key.name) {
                Some(stated) => {
                    key.check(stated).map(|()| Field::new(&key.name, stated.clone(), true))?
                }
                None => key.field(recorded.get(&key.name)),
            };
            if field.data_type().is_string() && key.is_numeric() {
                numeric_keys.push(key.name);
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

fn unite(inputs: &[Input]) -> Result<SchemaRef> {
    let first =
        inputs.first().ok_or_else(|| Error::invalid("a dataset needs at least one file"))?;
    let mut fields = first.schema.fields().clone();
    for Input { name, schema, .. } in &inputs[1..] {
        if *schema.fields() != fields {
            fields = unite_fields(&fields, schema.fields(), "").map_err(|e| e.with_file(name))?;
        }
    }
    if *first.schema.fields() == fields {
        return Ok(first.schema.clone());
    }
    Ok(Arc::new(Schema::new_with_metadata(fields, first.schema.metadata().clone())))
}
