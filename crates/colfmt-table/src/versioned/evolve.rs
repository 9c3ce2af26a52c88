//! Appends whose rows have columns, or fields of structs, that the table is to gain.

use arrow_schema::{DataType, Fields, Schema as ArrowSchema};
use colfmt_common::metadata::is_unnamed_index;
use colfmt_common::{Error, Result};
use colfmt_lance::{Field, Schema};
use foldhash::HashMap;

use super::conflicts::conflict;
use super::messages::{Append, Fragment, Merge, Operation};
use super::successor::number_fragments;
use super::table_schema::check_column_name;
use super::table_version::TableVersion;

/// The columns of `table`, and after them those that only `source` has. These allow nulls.
pub(super) fn with_new_fields(table: &TableVersion, source: &ArrowSchema) -> Result<Schema> {
    let mut schema = table.schema().clone();
    let known = schema.fields.len();
    let incoming = source.fields().iter().filter(|field| !is_unnamed_index(field.name()));
    let incoming: Fields = incoming.cloned().collect();
    add_fields(&mut schema.fields, &incoming, &mut table.manifest().next_field_id())?;
    schema.fields[known..].iter().try_for_each(|field| check_column_name(&field.name))?;
    Ok(schema)
}

fn add_fields(stored: &mut Vec<Field>, incoming: &Fields, next_id: &mut i32) -> Result<()> {
    let positions: HashMap<_, usize> = stored.iter().map(|it| it.name.clone()).zip(0..).collect();
    let mut folded: HashMap<_, _> = positions.keys().map(|it| (it.to_lowercase(), it)).collect();
    for field in incoming {
        match positions.get(field.name()) {
            Some(&position) => add_within(&mut stored[position], field.data_type(), next_id)?,
            None => {
                let name = field.name();
                if let Some(known) = folded.insert(name.to_lowercase(), name) {
                    return Err(Error::invalid(format_args!(
                        "the new column {name:?} differs from {known:?} only in case; rename it"
                    )));
                }
                let nullable = field.as_ref().clone().with_nullable(true);
                stored.push(Field::from_arrow(&nullable, next_id)?);
            }
        }
    }
    Ok(())
}

fn add_within(stored: &mut Field, incoming: &DataType, next_id: &mut i32) -> Result<()> {
    match incoming {
        _ if stored.owns_column() => Ok(()),
        DataType::Struct(fields) if stored.logical_type == "struct" => {
            add_fields(&mut stored.children, fields, next_id)
        }
        DataType::List(item) | DataType::LargeList(item)
            if stored.logical_type.contains("list") =>
        {
            add_within(&mut stored.children[0], item.data_type(), next_id)
        }
        _ => Ok(()),
    }
}

/// What appends `fragments` to `latest`. They were written for `columns`: those of `base`, and
/// perhaps more.
pub(super) fn append(
    base: &TableVersion,
    latest: &TableVersion,
    columns: &Schema,
    fragments: Vec<Fragment>,
) -> Result<Operation> {
    let first_new = base.manifest().next_field_id();
    let fields = columns.to_messages();
    let present: HashMap<_, _> = latest.manifest().fields.iter().map(|it| (it.id, it)).collect();
    // Another writer may have added the very same columns.
    let mut new = fields.iter().filter(|field| field.id >= first_new);
    if new.all(|field| present.get(&field.id) == Some(&field)) {
        return Ok(Operation::Append(Append { fragments }));
    }
    if latest.manifest().fields != base.manifest().fields
        || latest.manifest().next_field_id() > first_new
    {
        return Err(conflict("changed the columns"));
    }
    let mut next = latest.manifest().clone();
    number_fragments(latest.manifest(), &mut next, fragments)?;
    Ok(Operation::Merge(Merge {
        fragments: next.fragments,
        fields,
        schema_metadata: next.schema_metadata,
        preserves_nullability: true,
    }))
}
