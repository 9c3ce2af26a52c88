//! The schema, with both the logical types and the converted types that old readers go by.

use crate::metadata::{LogicalType, NodeKind, PhysicalType, Schema, SchemaNode, TimeUnit};
use crate::thrift::StructWriter;

impl Schema {
    pub(super) fn write(&self, id: i16, footer: &mut StructWriter) {
        let mut elements = vec![None];
        visit(self.fields(), &mut Vec::new(), &mut |node, _| elements.push(Some(node)));
        footer.structs(id, elements.into_iter(), |fields, element| match element {
            Some(node) => write_element(node, fields),
            None => {
                fields.value(4, &b"schema"[..]);
                fields.value(5, self.fields().len() as i32);
            }
        });
    }

    /// The names from the root to each leaf.
    pub fn leaf_paths(&self) -> Vec<Vec<&str>> {
        let mut paths = Vec::with_capacity(self.leaves().len());
        visit(self.fields(), &mut Vec::new(), &mut |node, path| {
            if matches!(node.kind, NodeKind::Leaf(_)) {
                paths.push(path.to_vec());
            }
        });
        paths
    }
}

fn visit<'a>(
    nodes: &'a [SchemaNode],
    path: &mut Vec<&'a str>,
    each: &mut impl FnMut(&'a SchemaNode, &[&'a str]),
) {
    for node in nodes {
        path.push(&node.name);
        each(node, path);
        if let NodeKind::Group(children) = &node.kind {
            visit(children, path, each);
        }
        path.pop();
    }
}

impl PhysicalType {
    pub(super) fn code(self) -> i32 {
        match self {
            Self::Boolean => 0,
            Self::Int32 => 1,
            Self::Int64 => 2,
            Self::Int96 => 3,
            Self::Float => 4,
            Self::Double => 5,
            Self::ByteArray => 6,
            Self::FixedLenByteArray(_) => 7,
        }
    }
}

fn write_element(node: &SchemaNode, fields: &mut StructWriter) {
    if let NodeKind::Leaf(physical_type) = node.kind {
        fields.value(1, physical_type.code());
        if let PhysicalType::FixedLenByteArray(width) = physical_type {
            fields.value(2, width as i32);
        }
    }
    fields.value(3, node.repetition as i32);
    fields.value(4, node.name.as_bytes());
    if let NodeKind::Group(children) = &node.kind {
        fields.value(5, children.len() as i32);
    }
    fields.optional(6, node.logical_type.as_ref().and_then(converted_code));
    if let Some(LogicalType::Decimal { precision, scale }) = node.logical_type {
        fields.value(7, scale);
        fields.value(8, precision);
    }
    fields.optional(9, node.field_id);
    if let Some(logical) = &node.logical_type
        && let Some(member) = union_member(logical)
    {
        fields.nested(10, |union| union.nested(member, |fields| write_parameters(logical, fields)));
    }
}

fn converted_code(logical: &LogicalType) -> Option<i32> {
    use LogicalType as L;
    Some(match *logical {
        L::String => 0,
        L::Map => 1,
        L::MapKeyValue => 2,
        L::List => 3,
        L::Enum => 4,
        L::Decimal { .. } => 5,
        L::Date => 6,
        L::Time { unit: TimeUnit::Millis, .. } => 7,
        L::Time { unit: TimeUnit::Micros, .. } => 8,
        L::Timestamp { unit: TimeUnit::Millis, .. } => 9,
        L::Timestamp { unit: TimeUnit::Micros, .. } => 10,
        L::Integer { bits, signed } => (if signed { 12 } else { 8 }) + bits.trailing_zeros() as i32,
        L::Json => 19,
        L::Bson => 20,
        L::Interval => 21,
        _ => return None,
    })
}

fn union_member(logical: &LogicalType) -> Option<i16> {
    use LogicalType as L;
    Some(match logical {
        L::String => 1,
        L::Map => 2,
        L::List => 3,
        L::Enum => 4,
        L::Decimal { .. } => 5,
        L::Date => 6,
        L::Time { .. } => 7,
        L::Timestamp { .. } => 8,
        L::Integer { .. } => 10,
        L::Null => 11,
        L::Json => 12,
        L::Bson => 13,
        L::Uuid => 14,
        L::Float16 => 15,
        L::Variant => 16,
        L::Geometry { .. } => 17,
        L::Geography { .. } => 18,
        _ => return None,
    })
}

fn write_parameters(logical: &LogicalType, fields: &mut StructWriter) {
    match logical {
        &LogicalType::Decimal { precision, scale } => {
            fields.value(1, scale);
            fields.value(2, precision);
        }
        &(LogicalType::Time { utc, unit } | LogicalType::Timestamp { utc, unit }) => {
            fields.flag(1, utc);
            fields.nested(2, |union| union.marker(unit as i16 + 1));
        }
        &LogicalType::Integer { bits, signed } => {
            fields.value(1, bits);
            fields.flag(2, signed);
        }
        // The specification's version, without which Spark refuses the file.
        LogicalType::Variant => fields.value(1, 1_u8),
        LogicalType::Geometry { crs } => fields.optional(1, crs.as_deref().map(str::as_bytes)),
        LogicalType::Geography { crs, algorithm } => {
            fields.optional(1, crs.as_deref().map(str::as_bytes));
            fields.optional(2, *algorithm);
        }
        _ => {}
    }
}
