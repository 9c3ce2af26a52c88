//! Rebuilds fields, whatever lists, maps and structs they nest.

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{Field, FieldRef};

/// A list's item, or a map's struct of key and value.
pub fn item(repeated: &DataType) -> Option<&FieldRef> {
    match repeated {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) | Map(item, _) => Some(item),
        _ => None,
    }
}

/// The item of any kind of list, but not of a map.
pub fn list_item(list: &DataType) -> Option<&FieldRef> {
    item(list).filter(|_| !matches!(list, Map(..)))
}

/// The fields directly inside a type, in the order of their arrays. A dictionary has its values'.
pub fn children(data_type: &DataType) -> Vec<&Field> {
    match data_type {
        Struct(fields) => fields.iter().map(AsRef::as_ref).collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field.as_ref()).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        Dictionary(_, values) => children(values),
        other => item(other).into_iter().map(AsRef::as_ref).collect(),
    }
}

/// The type of the values behind dictionaries and runs, or any other type itself.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        Dictionary(_, values) => value_type(values),
        RunEndEncoded(_, values) => value_type(values.data_type()),
        other => other,
    }
}

/// Whether it is a list or a map, or a struct that holds one.
pub fn has_list(data_type: &DataType) -> bool {
    match data_type {
        Struct(fields) => fields.iter().any(|field| has_list(field.data_type())),
        other => item(other).is_some(),
    }
}

/// The same kind of list or map, of another item.
pub fn with_item(repeated: &DataType, item: FieldRef) -> DataType {
    match *repeated {
        LargeList(_) => LargeList(item),
        ListView(_) => ListView(item),
        LargeListView(_) => LargeListView(item),
        FixedSizeList(_, size) => FixedSizeList(item, size),
        Map(_, sorted) => Map(item, sorted),
        _ => List(item),
    }
}

/// The same field, of another type.
pub fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    if *field.data_type() == data_type {
        return field.clone();
    }
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// The same field, as plain storage.
pub fn without_extension(field: &Field) -> FieldRef {
    let mut metadata = field.metadata().clone();
    metadata.remove(EXTENSION_TYPE_NAME_KEY);
    metadata.remove(EXTENSION_TYPE_METADATA_KEY);
    Arc::new(field.clone().with_metadata(metadata))
}

/// `field` with `change` applied to the type of each of its leaves.
pub fn map_leaves(field: &FieldRef, change: &impl Fn(&DataType) -> DataType) -> FieldRef {
    let changed = match (field.data_type(), item(field.data_type())) {
        (Struct(children), _) => {
            Struct(children.iter().map(|child| map_leaves(child, change)).collect())
        }
        (repeated, Some(item)) => with_item(repeated, map_leaves(item, change)),
        (leaf, None) => change(leaf),
    };
    retyped(field, changed)
}
