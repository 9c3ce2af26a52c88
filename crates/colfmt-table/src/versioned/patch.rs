//! Whole rows for an upsert, each value from its source or else from the row that is replaced.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use colfmt_common::Result;
use colfmt_lance::Field;
use colfmt_scan::plan::interleave_rows;
use foldhash::HashMap;

use super::categories::if_too_many;
use super::commit::PendingCommit;
use super::conflicts::conflict;
use super::conform::{batch_of, holding};
use super::data_files::FragmentWriter;
use super::edit::FragmentRows;
use super::messages::Fragment;
use super::omitted::{OmittedValues, has_members};
use super::rows::{Address, StagedRows};
use super::table_version::TableVersion;

/// A row of the source, and the row of the table that it replaces.
pub(super) type RowMatch = (usize, Option<Address>);

/// `field` as it is staged: anything that can be left out can be null.
pub(super) fn loosened(field: &Field) -> Field {
    let mut loose = field.clone();
    loose.nullable = true;
    if has_members(field) {
        loose.unpack();
        loose.children = field.children.iter().map(loosened).collect();
    }
    loose
}

/// New fragments with a row for each of the `matches`, whose addresses are among the `replaced`.
pub(super) fn write(
    source: &StagedRows,
    omitted: &OmittedValues,
    matches: &[RowMatch],
    replaced: &[FragmentRows],
    table: &TableVersion,
    pending: &mut PendingCommit,
) -> Result<Vec<Fragment>> {
    let columns = &table.schema().fields;
    let staged = &source.table_schema.schema.fields;
    let staged_at: HashMap<i32, usize> = staged.iter().map(|field| field.id).zip(0..).collect();
    let mut kept = Vec::new();
    for (position, field) in columns.iter().enumerate() {
        let new = staged_at.get(&field.id).map(|&at| &staged[at]);
        if new.is_some_and(|new| !new.walk().map(|it| it.id).eq(field.walk().map(|it| it.id))) {
            return Err(conflict(format_args!("changed the column {:?}", field.name)));
        }
        kept.extend((new.is_none() || omitted.touches(field)).then_some(position));
    }
    let old: Vec<_> = replaced.iter().map(|rows| rows.fragment.clone()).collect();
    let mut writer = FragmentWriter::joining(table, table.schema().clone())?;
    let mut done = 0;
    source.gather(matches.iter().map(|&(row, _)| Some(row)), |new| {
        let first = done;
        let origins = matches[first..][..new[0].len()].iter().map(|&(_, origin)| origin);
        table.table_schema.gather(&old, &kept, &origins.collect::<Vec<_>>(), |old, count| {
            let rows: Vec<_> = matches[done..][..count].iter().map(|&(row, _)| row).collect();
            let mut old = kept.iter().zip(old).peekable();
            let column = |(position, field): (usize, &Field)| {
                let new = staged_at.get(&field.id).map(|&at| new[at].slice(done - first, count));
                let old = old.next_if(|(at, _)| **at == position).map(|(_, values)| values);
                match (new, old) {
                    (Some(new), Some(old)) => {
                        let none = BooleanBuffer::new_unset(count);
                        ValueMerger { omitted, rows: &rows }.merge(field, &new, &old, None, &none)
                    }
                    (new, old) => new.or(old).ok_or_else(|| conflict("changed the columns")),
                }
            };
            let values = columns.iter().enumerate().map(column).collect::<Result<_>>()?;
            done += count;
            writer.write(pending, &batch_of(table.schema(), values)?)
        })
    })?;
    writer.finish()
}

struct ValueMerger<'a> {
    omitted: &'a OmittedValues,
    /// The source's number for each row of the arrays.
    rows: &'a [usize],
}

impl ValueMerger<'_> {
    /// `old_nulls` and `left_out` are those of the struct around the field.
    fn merge(
        &self,
        field: &Field,
        new: &ArrayRef,
        old: &ArrayRef,
        old_nulls: Option<&NullBuffer>,
        left_out: &BooleanBuffer,
    ) -> Result<ArrayRef> {
        let left_out = left_out | &self.omitted.of(field, self.rows);
        let old_nulls = NullBuffer::union(old_nulls, old.logical_nulls().as_ref());
        let had_value = |row| old_nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let is_kept = |row| left_out.value(row) && had_value(row);
        let (Some(new), Some(old), true) =
            (new.as_struct_opt(), old.as_struct_opt(), has_members(field))
        else {
            // What is left out is null among the new values.
            let places: Vec<_> =
                (0..new.len()).map(|row| (usize::from(is_kept(row)), row)).collect();
            let merged = interleave_rows(&[new, old], &places, true);
            return merged.map_err(|error| if_too_many(error).with_column(&field.name));
        };
        let children = field.children.iter().zip(new.columns()).zip(old.columns());
        let children = children
            .map(|((child, new), old)| self.merge(child, new, old, old_nulls.as_ref(), &left_out));
        let children: Vec<_> = children.collect::<Result<_>>()?;
        let fields = new.fields().iter().zip(&children).map(|(it, child)| holding(it, child));
        let nulls = (0..new.len()).map(|row| is_kept(row) || new.is_valid(row)).collect();
        let merged =
            StructArray::try_new_with_length(fields.collect(), children, Some(nulls), new.len());
        Ok(Arc::new(merged?))
    }
}
