//! Recognises lists, maps and structs, in today's layouts and in all the earlier ones.
//!
//! ```text
//! three levels   optional group a (LIST) { repeated group list { optional int32 element } }
//! two levels     optional group a (LIST) { repeated int32 array }
//! one level      repeated int32 a
//! ```

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use colfmt_common::nesting::{list_item, with_item};
use colfmt_core::metadata::{LogicalType, NodeKind, Repetition, SchemaNode};

use super::{Column, ColumnShape, FIELD_ID_KEY, leaf_type, stored};

/// Walks the schema depth first. A *hint* is the matching field of the stored Arrow schema, and a
/// *level* is the definition level of the parent.
pub(super) struct Converter {
    int96_unit: TimeUnit,
    next_leaf: usize,
}

impl Converter {
    pub fn new(int96_unit: TimeUnit) -> Self {
        Self { int96_unit, next_leaf: 0 }
    }

    pub fn columns(
        &mut self,
        nodes: &[SchemaNode],
        hints: Option<&Fields>,
        level: u8,
    ) -> Vec<Column> {
        let hints = hints.map_or(&[][..], |hints| hints);
        let hint = |index: usize, name: &str| match hints.get(index) {
            Some(hint) if hint.name() == name => Some(&**hint),
            // Tools that add or drop columns may leave the stored schema as it was.
            _ => hints.iter().take(1024).find(|hint| hint.name() == name).map(|hint| &**hint),
        };
        // A group without a leaf holds nothing, not even its nulls.
        let stored = nodes.iter().enumerate().filter(|(_, node)| has_leaf(node));
        stored.map(|(index, node)| self.column(node, hint(index, &node.name), level)).collect()
    }

    fn column(&mut self, node: &SchemaNode, hint: Option<&Field>, level: u8) -> Column {
        match node.repetition {
            Repetition::Required => self.single(node, false, hint, level),
            Repetition::Optional => self.single(node, true, hint, level + 1),
            Repetition::Repeated => {
                let element = self.single(node, false, element_hint(hint), level + 1);
                let leaves = element.leaves.clone();
                let (data_type, shape) = list(element, hint);
                Column::required(field(node, data_type, false, hint), level, leaves, shape)
            }
        }
    }

    /// One occurrence of `node`, whatever its repetition.
    fn single(
        &mut self,
        node: &SchemaNode,
        optional: bool,
        hint: Option<&Field>,
        defined_at: u8,
    ) -> Column {
        let first_leaf = self.next_leaf;
        let (data_type, shape) = match &node.kind {
            &NodeKind::Leaf(physical) => {
                self.next_leaf += 1;
                let inferred =
                    leaf_type::infer(physical, node.logical_type.as_ref(), self.int96_unit);
                let refined =
                    hint.map(|hint| leaf_type::refine(inferred.clone(), hint.data_type()));
                (refined.unwrap_or(inferred), ColumnShape::Leaf)
            }
            NodeKind::Group(children) => self.group(node, children, hint, defined_at),
        };
        let nullable = optional || data_type == DataType::Null;
        let field = field(node, data_type, nullable, hint);
        let leaves = first_leaf..self.next_leaf;
        Column { optional, ..Column::required(field, defined_at, leaves, shape) }.unshredded()
    }

    fn group(
        &mut self,
        node: &SchemaNode,
        children: &[SchemaNode],
        hint: Option<&Field>,
        level: u8,
    ) -> (DataType, ColumnShape) {
        use LogicalType::{List, Map, MapKeyValue};
        if let (Some(logical @ (List | Map | MapKeyValue)), [repeated]) =
            (&node.logical_type, children)
            && repeated.repetition == Repetition::Repeated
        {
            let inner_hint = element_hint(hint);
            let element = match (logical, children_of(repeated)) {
                // Some writers (Hive, Avro) put MAP_KEY_VALUE where MAP belongs.
                (Map | MapKeyValue, [key, value]) if has_leaf(key) && has_leaf(value) => {
                    return self.map(repeated, [key, value], hint, level + 1);
                }
                // A map without values is a list of its keys.
                (Map | MapKeyValue, [key]) => self.column(key, inner_hint, level + 1),
                (_, [element]) if is_middle_level(node, repeated, element) => {
                    self.column(element, inner_hint, level + 1)
                }
                _ => self.single(repeated, false, inner_hint, level + 1),
            };
            return list(element, hint);
        }
        let hints = hint.and_then(|hint| match hint.data_type() {
            DataType::Struct(fields) => Some(fields),
            _ => None,
        });
        struct_type(self.columns(children, hints, level))
    }

    fn map(
        &mut self,
        entries: &SchemaNode,
        [key, value]: [&SchemaNode; 2],
        hint: Option<&Field>,
        level: u8,
    ) -> (DataType, ColumnShape) {
        let (entries_hint, sorted) = match hint.map(Field::data_type) {
            Some(DataType::Map(entries, sorted)) => (Some(&**entries), *sorted),
            _ => (None, false),
        };
        let hints = match entries_hint.map(Field::data_type) {
            Some(DataType::Struct(pair)) if pair.len() == 2 => [Some(&*pair[0]), Some(&*pair[1])],
            _ => [None; 2],
        };
        let mut key = self.column(key, hints[0], level);
        // Presto, Trino and Athena declare keys optional. Arrow cannot, so a null one is an error.
        key.field = Arc::new(Field::clone(&key.field).with_nullable(false));
        let value = self.column(value, hints[1], level);
        let leaves = key.leaves.start..value.leaves.end;
        let (data_type, shape) = struct_type(vec![key, value]);
        let field = field(entries, data_type, false, entries_hint);
        let entries = Column::required(field, level, leaves, shape);
        (DataType::Map(entries.field.clone(), sorted), ColumnShape::List(Box::new(entries)))
    }
}

fn children_of(node: &SchemaNode) -> &[SchemaNode] {
    match &node.kind {
        NodeKind::Leaf(_) => &[],
        NodeKind::Group(children) => children,
    }
}

fn has_leaf(node: &SchemaNode) -> bool {
    matches!(node.kind, NodeKind::Leaf(_)) || children_of(node).iter().any(has_leaf)
}

/// Whether the `repeated` group of a list only wraps its `element`, or is the element itself, as
/// parquet-avro (`array`) and parquet-thrift (`…_tuple`) wrote it.
fn is_middle_level(list: &SchemaNode, repeated: &SchemaNode, element: &SchemaNode) -> bool {
    element.repetition != Repetition::Repeated
        && repeated.name != "array"
        && repeated.name.strip_suffix("_tuple") != Some(&list.name)
}

fn element_hint(list: Option<&Field>) -> Option<&Field> {
    list_item(list?.data_type()).map(AsRef::as_ref)
}

fn list(element: Column, hint: Option<&Field>) -> (DataType, ColumnShape) {
    let field = element.field.clone();
    let data_type = match hint.map(Field::data_type) {
        None | Some(DataType::Map(..) | DataType::FixedSizeList(_, ..0)) => DataType::List(field),
        Some(hinted) => with_item(hinted, field),
    };
    (data_type, ColumnShape::List(Box::new(element)))
}

fn struct_type(columns: Vec<Column>) -> (DataType, ColumnShape) {
    let fields = columns.iter().map(|column| column.field.clone()).collect();
    (DataType::Struct(fields), ColumnShape::Struct(columns))
}

fn field(node: &SchemaNode, data_type: DataType, nullable: bool, hint: Option<&Field>) -> Field {
    let mut metadata = hint.map(|hint| stored::text_entries(hint.metadata())).unwrap_or_default();
    // An extension type over other storage than its own would be refused by whoever knows it.
    if metadata.contains_key(EXTENSION_TYPE_NAME_KEY)
        && hint.is_some_and(|hint| !hint.data_type().equals_datatype(&data_type))
    {
        metadata.remove(EXTENSION_TYPE_NAME_KEY);
        metadata.remove(EXTENSION_TYPE_METADATA_KEY);
    }
    let extension = node.logical_type.as_ref().and_then(|l| leaf_type::extension(l, &data_type));
    if let Some((name, details)) =
        extension.filter(|_| !metadata.contains_key(EXTENSION_TYPE_NAME_KEY))
    {
        metadata.insert(EXTENSION_TYPE_NAME_KEY, name);
        metadata.insert(EXTENSION_TYPE_METADATA_KEY, details);
    }
    // Old versions of Arrow C++ store -1 for "none".
    if let Some(id @ 0..) = node.field_id {
        metadata.insert(FIELD_ID_KEY, id.to_string());
    }
    // The names differ only for elements, keys and values, which Parquet's rules rename.
    let name = hint.map_or(&node.name, Field::name);
    let ordered = hint.and_then(Field::dict_is_ordered).unwrap_or(false);
    Field::new(name, data_type, nullable).with_metadata(metadata).with_dict_is_ordered(ordered)
}
