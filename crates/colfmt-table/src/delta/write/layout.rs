//! Turns a caller's rows into those of a table's files: its types, its physical names and its ids.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};
use colfmt_arrow::schema::FIELD_ID_KEY;
use colfmt_common::cast::{are_of_one_family, cast_exact, cast_strict};
use colfmt_common::conform::conform_batch;
use colfmt_common::metadata::{check_crs, is_unnamed_index};
use colfmt_common::names::unknown_column;
use colfmt_common::nesting::{children, item, list_item, retyped, value_type, with_item};
use colfmt_common::{Error, Result};

use crate::data_file::MappedField;
use crate::delta::protocol::cannot;
use crate::delta::schema::TableSchema;

/// The columns that are written, partition columns included.
pub(super) struct Layout {
    /// As the files have them.
    pub physical: SchemaRef,
    /// The same with the table's names, where anything may be null: the file writer refuses those.
    logical: SchemaRef,
    /// Likewise, but with the physical names.
    renamed: SchemaRef,
}

impl Layout {
    /// It fails unless rows of the schema `incoming` fit the table.
    pub fn new(table: &TableSchema, incoming: &Schema) -> Result<Self> {
        if let Some(rule) = &table.rule {
            return Err(cannot("write", format_args!("has {rule}")));
        }
        if let Some(name) = table.defaulted.iter().find(|name| incoming.index_of(name).is_err()) {
            let reason =
                format_args!("has a default for {name:?}, unless the rows have that column");
            return Err(cannot("write", reason));
        }
        let is_left_out =
            |name: &str| is_unnamed_index(name) && table.arrow.index_of(name).is_err();
        let given = incoming.fields().iter().filter(|field| !is_left_out(field.name()));
        check_members(&given.cloned().collect(), table.arrow.fields())?;
        check_crs(incoming, &table.arrow, "the table")?;
        let mut columns = table.with_ids.clone();
        // Files never have a void column.
        columns.retain(|column| !column.field.data_type().is_null());
        for MappedField { field, .. } in &mut columns {
            if children(field.data_type()).into_iter().any(has_void) {
                return Err(cannot("write", "has a void field").with_column(field.name()));
            }
            // A copy would be slow, and might not fit 32-bit offsets.
            if let Ok(own) = incoming.field_with_name(field.name())
                && let (Utf8, LargeUtf8) | (Binary, LargeBinary) =
                    (field.data_type(), own.data_type())
            {
                *field = retyped(field, own.data_type().clone());
            }
        }
        let schema_of = |fields: Fields| Arc::new(Schema::new(fields));
        let physical = schema_of(columns.iter().map(physical_field).collect());
        Ok(Self {
            logical: schema_of(columns.iter().map(|column| nullable(&column.field)).collect()),
            renamed: schema_of(physical.fields().iter().map(nullable).collect()),
            physical,
        })
    }

    pub fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let logical = conform_batch(batch, &self.logical, cast_leaf)?;
        let columns = logical.columns().iter().zip(self.logical.fields());
        let column = |((array, field), physical): ((&ArrayRef, &FieldRef), &FieldRef)| {
            if array.null_count() > 0 && !physical.is_nullable() {
                let cause = "the table allows no null in it, but a row has one";
                return Err(Error::invalid(cause).with_column(field.name()));
            }
            Ok(make_array(renamed(array.to_data(), nullable(physical).data_type())?))
        };
        let columns = columns.zip(self.physical.fields()).map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.renamed.clone(), columns)?)
    }

    /// The physical name of a column of the table.
    pub fn physical_name(&self, column: &str) -> Option<&String> {
        Some(self.physical.field(self.logical.index_of(column).ok()?).name())
    }
}

fn has_void(field: &Field) -> bool {
    field.data_type().is_null() || children(field.data_type()).into_iter().any(has_void)
}

fn check_members(incoming: &Fields, table: &Fields) -> Result<()> {
    let mut is_given = vec![false; table.len()];
    for field in incoming {
        let names = table.iter().map(|field| field.name().as_str());
        let unknown = || unknown_column(field.name(), names, Some("the table"));
        let (position, own) = table.find(field.name()).ok_or_else(unknown)?;
        let checked = match std::mem::replace(&mut is_given[position], true) {
            true => Err(Error::invalid("the new rows have it twice")),
            false => check_type(value_type(field.data_type()), own.data_type()),
        };
        checked.map_err(|error| error.with_column(field.name()))?;
    }
    let required = table.iter().zip(is_given).find(|(it, is_given)| !is_given && !it.is_nullable());
    required.map_or(Ok(()), |(field, _)| {
        let cause = "the table allows no null in it, but the new rows lack it";
        Err(Error::invalid(cause).with_column(field.name()))
    })
}

/// Values change their type only within one family: text is not parsed, nor a zone guessed.
fn check_type(incoming: &DataType, table: &DataType) -> Result<()> {
    let within = |a: &Field, b: &Field| check_type(value_type(a.data_type()), b.data_type());
    match (incoming, table) {
        (Null, _) => Ok(()),
        (Struct(incoming), Struct(table)) => check_members(incoming, table),
        (Map(incoming, _), Map(table, _)) => {
            let pairs = children(incoming.data_type()).into_iter().zip(children(table.data_type()));
            pairs.into_iter().try_for_each(|(a, b)| within(a, b))
        }
        _ if let Some((a, b)) = list_item(incoming).zip(list_item(table)) => within(a, b),
        _ if are_of_one_family(incoming, table)
            && (*incoming == Boolean) == (*table == Boolean) =>
        {
            Ok(())
        }
        _ => Err(Error::invalid(format_args!("the table has {table}, the new rows {incoming}"))),
    }
}

fn cast_leaf(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    match array.data_type() {
        RunEndEncoded(_, values) => cast_exact(&cast_strict(array, values.data_type())?, to),
        _ => cast_exact(array, to),
    }
}

fn physical_field(mapped: &MappedField) -> FieldRef {
    let members: Fields = mapped.children.iter().map(physical_field).collect();
    let data_type = match mapped.field.data_type() {
        Struct(_) => Struct(members),
        Map(entries, sorted) => Map(retyped(entries, Struct(members)), *sorted),
        List(_) => List(members[0].clone()),
        leaf => leaf.clone(),
    };
    let mut field =
        Field::clone(&mapped.field).with_name(&mapped.names[0]).with_data_type(data_type);
    if let Some(id) = mapped.id {
        field.metadata_mut().insert(FIELD_ID_KEY, id.to_string());
    }
    Arc::new(field)
}

/// `field` where everything but a map's entries and keys may be null.
fn nullable(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        Struct(fields) => Struct(fields.iter().map(nullable).collect()),
        Map(entries, sorted) if let Struct(pair) = entries.data_type() => {
            let key = retyped(&pair[0], nullable(&pair[0]).data_type().clone());
            Map(retyped(entries, Struct([key, nullable(&pair[1])].into())), *sorted)
        }
        other => item(other).map_or_else(|| other.clone(), |item| with_item(other, nullable(item))),
    };
    Arc::new(Field::clone(field).with_data_type(data_type).with_nullable(true))
}

/// `data` as a type that differs from its own only in names and metadata.
fn renamed(data: ArrayData, to: &DataType) -> Result<ArrayData> {
    if data.data_type() == to {
        return Ok(data);
    }
    let members = data.child_data().iter().zip(children(to));
    let members = members.map(|(child, field)| renamed(child.clone(), field.data_type()));
    let members = members.collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(to.clone()).child_data(members).build()?)
}
