//! Another type for a column. Its values are written again under a new id, as pylance does it.

use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::{DataType, Field as ArrowField, FieldRef};
use colfmt_common::cast::{cast_exact, check_plain_numbers};
use colfmt_common::conform::{is_float_vector, is_rounded};
use colfmt_common::enums::outlives_cast;
use colfmt_common::nesting::{children, list_item, with_item};
use colfmt_common::{Error, Result};
use colfmt_lance::{Field, Schema};

use super::column_file::ColumnFiles;
use super::conform::conform;
use super::fragment::TableFragment;
use super::link::holds_all;
use super::messages::{Fragment, Merge, Operation};
use super::paths::Paths;
use super::store::TableStore;

impl TableStore {
    /// Gives a column, or a field of a struct, a type that holds all of its values.
    pub fn cast_column(&self, path: &str, to: &DataType) -> Result<u64> {
        let (base, mut pending) = self.begin()?;
        pending.label = Some("cast column");
        let mut files = ColumnFiles::default();
        let version = pending.commit(base, |latest, pending| {
            let found = Paths::new(&latest.schema().fields).find(path)?;
            let old = &latest.schema().fields[found.column];
            if found.field.is_blob() {
                return Err(Error::unsupported("a blob column cannot be cast").with_column(path));
            }
            let retyped = retyped(old, found.field.id, to);
            let new = Field::from_arrow(&retyped, &mut latest.manifest().next_field_id())?;
            let to = new.to_arrow().data_type().clone();
            if to == *old.to_arrow().data_type() {
                return Ok(None);
            }
            let convert = |values: &ArrayRef| cast(values, &to).map_err(|e| e.with_column(path));
            convert(&new_empty_array(old.to_arrow().data_type()))?;

            let written = Schema { fields: vec![new.clone()], ..Schema::default() };
            let values_of = |fragment: &Arc<TableFragment>| {
                let rows = vec![(fragment.unopened(), fragment.live_selection()?)];
                let batches = latest.table_schema.scan(rows, &[found.column]);
                batches.map(|batches| batches.map(|batch| convert(batch?.column(0))))
            };
            let is_on_read = is_done_on_read(old.to_arrow().data_type(), &to);
            let needs_copy = |it: &Fragment| !is_on_read || it.link.is_none() || it.holds(old);
            for fragment in latest.fragments().iter().filter(|it| !needs_copy(&it.entry)) {
                values_of(fragment)?.try_for_each(|values| values.map(drop))?;
            }
            let fragments =
                files.attach_where(latest, &written, pending, needs_copy, |fragment, file| {
                    values_of(fragment)?.try_for_each(|values| file.write(&[values?]))
                })?;
            let mut schema = latest.schema().clone();
            schema.fields[found.column] = new;
            Ok(Some(Operation::Merge(Merge {
                fragments,
                fields: schema.to_messages(),
                schema_metadata: schema.metadata,
                // Rows that are being appended have the old id, and would read as null.
                preserves_nullability: false,
            })))
        })?;
        Ok(version.version())
    }
}

/// Whether a linked file needs no copy, since reading it as the new type gives the same values.
fn is_done_on_read(from: &DataType, to: &DataType) -> bool {
    let items = list_item(from).zip(list_item(to));
    let is_same = holds_all(from, to)
        || is_rounded(from, to)
        || items.is_some_and(|(from, to)| holds_all(from.data_type(), to.data_type()));
    // The file may have doubles there, which only that type rounds.
    is_same && !has_float_vector(from)
}

fn has_float_vector(data_type: &DataType) -> bool {
    is_float_vector(data_type)
        || children(data_type).into_iter().any(|child| has_float_vector(child.data_type()))
}

pub(super) fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    check_plain_numbers(values, to)?;
    let from = values.data_type();
    match to.is_nested() && (from.is_nested() || from.is_null()) {
        true => {
            conform(values, to).map_err(|error| error.context(format!("it cannot become {to}")))
        }
        false => conform(&cast_exact(values, to)?, to),
    }
}

/// `field`, with the type `to` for that one of its descendants that has the `id`.
fn retyped(field: &Field, id: i32, to: &DataType) -> ArrowField {
    let mut arrow = field.to_arrow();
    if field.id == id {
        // An extension type says what the old values were.
        let stays = |key: &str| !key.starts_with("ARROW:extension") && outlives_cast(key, to);
        let metadata = arrow.metadata().iter().filter(|(key, _)| stays(key));
        let metadata: Vec<_> = metadata.map(|(key, value)| (key.clone(), value.clone())).collect();
        arrow.set_metadata(std::collections::HashMap::from_iter(metadata));
        return arrow.with_data_type(to.clone());
    }
    let children: Vec<FieldRef> =
        field.children.iter().map(|child| Arc::new(retyped(child, id, to))).collect();
    let data_type = match (arrow.data_type(), &children[..]) {
        (DataType::Struct(_), [_, ..]) => DataType::Struct(children.into()),
        (list, [item]) if list_item(list).is_some() => with_item(list, item.clone()),
        (other, _) => other.clone(),
    };
    arrow.with_data_type(data_type)
}
