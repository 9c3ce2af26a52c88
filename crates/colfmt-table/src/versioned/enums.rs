//! Keeps the categories of a Polars `Enum` complete: Polars reads any other value as null.

use arrow_array::cast::AsArray;
use arrow_array::{Array, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::enums::{ENUM_KEYS, extend_enum};
use colfmt_lance::{Field, Schema};
use colfmt_scan::selection::Selection;

use super::fragment::TableFragment;
use super::messages::{Manifest, Operation};
use super::table_schema::TableSchema;
use super::table_version::TableVersion;

/// Lists in the fields of `next` the categories of the fragments that `operation` has added or filled.
pub(super) fn update(
    base: &TableVersion,
    next: &mut Manifest,
    operation: &Operation,
) -> Result<()> {
    let is_enum = |field: &Field| ENUM_KEYS.iter().any(|key| field.metadata.contains_key(*key));
    let has_enum = |column: &Field| column.walk().any(is_enum);
    use Operation::{Append, Merge, Relink, Update};
    if !matches!(operation, Append(_) | Update(_) | Merge(_) | Relink(_))
        || !base.schema().fields.iter().any(has_enum)
    {
        return Ok(());
    }
    let mut schema = Schema::from_messages(&next.fields, Default::default(), &base.store().limits)?;
    let table_schema = TableSchema::linked(base.store(), schema.clone(), next.link.as_ref());
    let added = next.fragments.iter().filter(|entry| base.manifest().fragment(entry.id).is_none());
    let filled = match operation {
        Operation::Update(update) if !update.fields_modified.is_empty() => &update.changed[..],
        _ => &[],
    };
    for entry in added.chain(filled) {
        let fragment = TableFragment::new(table_schema.clone(), entry.clone());
        for (column, field) in schema.fields.iter_mut().enumerate().filter(|(_, it)| has_enum(it)) {
            let rows = vec![(fragment.unopened(), Selection::all(entry.stored_rows as usize))];
            for batch in table_schema.scan(rows, &[column])? {
                extend(field, &batch?.column(0).to_data())?;
            }
        }
    }
    next.fields = schema.to_messages();
    Ok(())
}

fn extend(field: &mut Field, data: &ArrayData) -> Result<()> {
    for key in ENUM_KEYS {
        if let Some(listed) = field.metadata.get_mut(key)
            && let DataType::Dictionary(..) = data.data_type()
        {
            let entries = make_array(data.child_data()[0].clone());
            let entries = arrow_cast::cast(&entries, &DataType::Utf8View)?;
            extend_enum(listed, entries.as_string_view().iter().flatten());
        }
    }
    let mut children = field.children.iter_mut().zip(data.child_data());
    children.try_for_each(|(child, data)| extend(child, data))
}
