//! Values for the fields of structs that a file lacks.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, UInt32Array, make_array};
use arrow_schema::DataType::{Map, Struct};
use arrow_schema::FieldRef;
use colfmt_common::Result;
use colfmt_common::nesting::{item, retyped, with_item};

use super::MappedField;

/// `array`, where each struct within it also has the missing fields that have a default.
pub(super) fn with_defaults(array: &ArrayRef, mapped: &MappedField) -> Result<ArrayRef> {
    if !mapped.has_inner_default() {
        return Ok(array.clone());
    }
    if let Struct(_) = array.data_type() {
        return struct_with_defaults(array.as_struct(), &mapped.children);
    }
    let data = array.to_data();
    let (Some(field), [items]) = (item(array.data_type()), data.child_data()) else {
        return Ok(array.clone());
    };
    let items = make_array(items.clone());
    let items = match (array.data_type(), &mapped.children[..]) {
        (Map(..), pair) => struct_with_defaults(items.as_struct(), pair)?,
        (_, [mapped]) => with_defaults(&items, mapped)?,
        _ => items,
    };
    let data_type = with_item(array.data_type(), retyped(field, items.data_type().clone()));
    let rebuilt = data.into_builder().data_type(data_type).child_data(vec![items.to_data()]);
    Ok(make_array(rebuilt.build()?))
}

fn struct_with_defaults(array: &StructArray, children: &[MappedField]) -> Result<ArrayRef> {
    let mut fields = Vec::<FieldRef>::new();
    let mut columns = Vec::new();
    for child in children {
        let (field, column) = match (array.fields().find(child.field.name()), &child.default) {
            (Some((at, field)), _) => (field, with_defaults(array.column(at), child)?),
            (None, Some(value)) => {
                let firsts = UInt32Array::from_value(0, array.len());
                (&child.field, arrow_select::take::take(value, &firsts, None)?)
            }
            (None, None) => continue,
        };
        fields.push(retyped(field, column.data_type().clone()));
        columns.push(column);
    }
    let nulls = array.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields.into(), columns, nulls, array.len())?))
}
