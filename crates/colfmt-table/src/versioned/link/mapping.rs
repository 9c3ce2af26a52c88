//! How the source's columns are found in its files, as a manifest stores that and as a reader needs it.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef};
use bytes::Bytes;
use colfmt_common::{Error, Limits, Result};
use colfmt_lance::Field;
use foldhash::HashMap;

use crate::data_file::MappedField;
use crate::versioned::link_messages::SourceColumn;

/// Whether the children of `field` are found by name or id. All others go by their position.
pub(super) fn has_members(field: &Field) -> bool {
    field.logical_type == "struct"
}

/// The fields that [`MappedField::children`] stand for: a map's entries are no level there.
fn inner(field: &Field) -> &[Field] {
    match &field.children[..] {
        [entries] if field.logical_type == "map" => &entries.children,
        children => children,
    }
}

/// The record of `field`, which has the source's name and is found in files as `mapped` says.
pub(super) fn to_stored(field: &Field, mapped: &MappedField) -> Result<SourceColumn> {
    let by_name: HashMap<_, _> = mapped.children.iter().map(|it| (it.field.name(), it)).collect();
    let child = |(position, child): (usize, &Field)| {
        let mapped = match has_members(field) {
            true => by_name.get(&child.name).copied(),
            false => mapped.children.get(position),
        };
        to_stored(child, mapped.unwrap_or(&MappedField::by_name(&Arc::new(child.to_arrow()))))
    };
    let mut children = inner(field).iter().enumerate().map(child).collect::<Result<_>>()?;
    if let ([entries], "map") = (&field.children[..], &*field.logical_type) {
        children = vec![SourceColumn { children, ..unmapped(entries) }];
    }
    Ok(SourceColumn {
        parquet_id: mapped.id,
        parquet_names: mapped.names.clone(),
        default: mapped.default.as_ref().map(encode_default).transpose()?.unwrap_or_default(),
        children,
        ..unmapped(field)
    })
}

fn unmapped(field: &Field) -> SourceColumn {
    SourceColumn { id: field.id, field: field.id, name: field.name.clone(), ..<_>::default() }
}

/// How each of `fields` is found. One that is none of the source's `columns` is in no file.
pub(super) fn to_mapped(
    fields: &[Field],
    arrow: &[FieldRef],
    columns: &[SourceColumn],
    limits: Limits,
) -> Result<Vec<MappedField>> {
    let by_id: HashMap<_, _> = columns.iter().map(|column| (column.field, column)).collect();
    let mapped = |(field, arrow): (&Field, &FieldRef)| {
        let by_name = MappedField::by_name(arrow);
        let Some(column) = by_id.get(&field.id) else {
            return Ok(MappedField { names: Vec::new(), ..by_name });
        };
        let within = match (arrow.data_type(), &column.children[..]) {
            (DataType::Map(..), [entries]) => &entries.children,
            (_, children) => children,
        };
        // A cast may have made fields that the source's column has no record of, as may a vector.
        let children = match within.is_empty() || inner(field).is_empty() {
            true => by_name.children,
            false => {
                let arrow: Vec<_> = by_name.children.into_iter().map(|it| it.field).collect();
                to_mapped(inner(field), &arrow, within, limits)?
            }
        };
        let default = Some(&column.default).filter(|default| !default.is_empty());
        Ok(MappedField {
            field: arrow.clone(),
            id: column.parquet_id,
            names: column.parquet_names.clone(),
            default: default.map(|default| decode_default(default, limits)).transpose()?,
            children,
        })
    };
    fields.iter().zip(arrow).map(mapped).collect()
}

fn encode_default(value: &ArrayRef) -> Result<Bytes> {
    let row = RecordBatch::try_from_iter([("default", value.clone())])?;
    let mut writer = colfmt_ipc::Writer::stream(Vec::new(), row.schema())?;
    writer.write(&row)?;
    Ok(writer.finish()?.into())
}

fn decode_default(stream: &Bytes, limits: Limits) -> Result<ArrayRef> {
    let mut reader =
        colfmt_ipc::ReadOptions::default().limits(limits).open_bytes(stream.clone())?;
    let row = reader.next_batch()?.filter(|row| (row.num_rows(), row.num_columns()) == (1, 1));
    Ok(row.ok_or_else(|| Error::corrupt("a column's default is not one value"))?.column(0).clone())
}
