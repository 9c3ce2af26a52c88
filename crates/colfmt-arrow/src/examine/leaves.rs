//! What the schema says of each leaf.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use colfmt_core::metadata::{Leaf, NodeKind, SchemaNode};
use colfmt_scan::summary::member_path;

use super::order::ValueOrder;
use crate::prune::Trust;
use crate::read::ParquetFile;
use crate::schema::{Column, ColumnShape};

pub(super) struct LeafInfo {
    /// Its position among the file's leaves.
    pub index: usize,
    pub path: String,
    pub stored: Leaf,
    /// The type of its values, without any dictionary.
    pub data_type: DataType,
    /// Whether it is read as a dictionary.
    pub is_categorical: bool,
    /// Whether the value itself may be null, and not just what it lies in.
    pub optional: bool,
    pub trust: Trust,
    /// `None` if its values have no order, or the writer may have had another.
    pub order: Option<ValueOrder>,
}

/// The facts of every leaf, in stored order.
pub(super) fn leaves(file: &ParquetFile) -> Vec<LeafInfo> {
    let mut nodes = Vec::new();
    let mut infos = Vec::new();
    collect_nodes(file.footer.schema.fields(), &mut nodes);
    for column in &file.columns {
        let nested = !matches!(column.shape, ColumnShape::Leaf);
        visit(column, column.field.name().clone(), &mut |leaf, path| {
            infos.push(LeafInfo::new(file, leaf, path, nodes[leaf.leaves.start], nested));
        });
    }
    infos
}

impl LeafInfo {
    fn new(
        file: &ParquetFile,
        column: &Column,
        path: String,
        node: &SchemaNode,
        nested: bool,
    ) -> Self {
        let index = column.leaves.start;
        let annotation = &node.logical_type;
        let (data_type, is_categorical) = match column.field.data_type() {
            DataType::Dictionary(_, values) => (DataType::clone(values), true),
            plain => (plain.clone(), false),
        };
        let stored = file.footer.schema.leaves()[index];
        let trust = Trust::of_leaf(&file.footer, column, annotation.as_ref(), nested);
        let order = ValueOrder::of(stored.physical_type, annotation).filter(|_| trust.is_ordered);
        let optional = column.optional;
        Self { index, path, stored, data_type, is_categorical, optional, trust, order }
    }
}

fn collect_nodes<'a>(nodes: &'a [SchemaNode], leaves: &mut Vec<&'a SchemaNode>) {
    for node in nodes {
        match &node.kind {
            NodeKind::Leaf(_) => leaves.push(node),
            NodeKind::Group(children) => collect_nodes(children, leaves),
        }
    }
}

fn visit(column: &Column, path: String, observed: &mut impl FnMut(&Column, String)) {
    match contents(column) {
        Contents::Leaf(leaf) => observed(leaf, path),
        Contents::Members(members) => {
            for (field, member) in members {
                visit(member, member_path(Some(&path), field.name()), observed);
            }
        }
    }
}

/// What a column has within any lists.
pub(super) enum Contents<'a> {
    Leaf(&'a Column),
    /// Each with the field that has its name in paths.
    Members(Vec<(FieldRef, &'a Column)>),
}

pub(super) fn contents(column: &Column) -> Contents<'_> {
    match &column.shape {
        ColumnShape::Leaf => Contents::Leaf(column),
        ColumnShape::Struct(fields) => {
            Contents::Members(fields.iter().map(|member| (member.field.clone(), member)).collect())
        }
        ColumnShape::Variant(stored) => contents(stored),
        ColumnShape::List(item) => match (contents(item), column.field.data_type()) {
            // Writers differ in what they call the two.
            (Contents::Members(pair), DataType::Map(..)) => {
                let named =
                    pair.into_iter().zip(["key", "value"]).map(|((field, member), name)| {
                        (Arc::new(Arc::unwrap_or_clone(field).with_name(name)), member)
                    });
                Contents::Members(named.collect())
            }
            (within, _) => within,
        },
    }
}
