//! The schema tree, which the footer stores depth first, each group with its number of children.

use super::{LogicalType, PhysicalType, Repetition};
use crate::error::ensure;
use crate::limits::{MAX_SCHEMA_DEPTH, check_limit, check_nesting};
use crate::thrift::{Reader, WireType, read_fields, required};
use crate::{Error, Limits, Result};

/// A field of the schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaNode {
    /// The field's name.
    pub name: String,
    /// How often it occurs in its parent.
    pub repetition: Repetition,
    /// Its annotation.
    pub logical_type: Option<LogicalType>,
    /// The id by which table formats track it across renames.
    pub field_id: Option<i32>,
    /// Its values or its children.
    pub kind: NodeKind,
}

/// Whether a field holds values or other fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeKind {
    /// A field with a column chunk in every row group.
    Leaf(PhysicalType),
    /// A field made of these.
    Group(Vec<SchemaNode>),
}

/// What it takes to decode the pages of a leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    /// How its values are stored.
    pub physical_type: PhysicalType,
    /// The optional and repeated fields on its path.
    pub max_definition: u8,
    /// The repeated fields on its path.
    pub max_repetition: u8,
}

/// The fields of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    fields: Vec<SchemaNode>,
    leaves: Vec<Leaf>,
}

impl Schema {
    /// A schema of these top-level fields.
    pub fn new(fields: Vec<SchemaNode>) -> Result<Self> {
        let mut leaves = Vec::with_capacity(fields.len());
        collect_leaves(&fields, (0, 0), 1, &mut leaves)?;
        Ok(Self { fields, leaves })
    }

    /// The top-level fields.
    pub fn fields(&self) -> &[SchemaNode] {
        &self.fields
    }

    /// The leaves, in the order of a row group's column chunks.
    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    pub(super) fn read(reader: &mut Reader, limits: &Limits) -> Result<Self> {
        let mut elements = reader.list(WireType::Struct, Element::read)?.into_iter();
        let root = required(elements.next(), "schema")?;
        let fields = read_children(&mut elements, root.children, 1, limits.nesting_depth)?;
        let names = path_bytes(&fields, 0);
        check_limit("the size of the columns' paths", names, "footer_bytes", limits.footer_bytes)?;
        ensure!(elements.len() == 0, "{} fields of the schema have no parent", elements.len());
        Self::new(fields)
    }
}

/// A reader spells out each leaf's path, and so repeats a group's name for every leaf in it.
fn path_bytes(nodes: &[SchemaNode], prefix: usize) -> usize {
    let bytes = nodes.iter().map(|node| match &node.kind {
        NodeKind::Leaf(_) => prefix + node.name.len(),
        NodeKind::Group(children) => path_bytes(children, prefix + node.name.len()),
    });
    bytes.fold(0, usize::saturating_add)
}

fn collect_leaves(
    nodes: &[SchemaNode],
    (definition, repetition): (u8, u8),
    depth: usize,
    leaves: &mut Vec<Leaf>,
) -> Result<()> {
    check_nesting(depth, MAX_SCHEMA_DEPTH)?;
    for node in nodes {
        let max_definition = definition + u8::from(node.repetition != Repetition::Required);
        let max_repetition = repetition + u8::from(node.repetition == Repetition::Repeated);
        match &node.kind {
            &NodeKind::Leaf(physical_type) => {
                leaves.push(Leaf { physical_type, max_definition, max_repetition });
            }
            NodeKind::Group(children) => {
                collect_leaves(children, (max_definition, max_repetition), depth + 1, leaves)?;
            }
        }
    }
    Ok(())
}

fn read_children(
    elements: &mut std::vec::IntoIter<Element>,
    count: usize,
    depth: usize,
    max_depth: usize,
) -> Result<Vec<SchemaNode>> {
    check_nesting(depth, max_depth)?;
    let mut nodes = Vec::new();
    for _ in 0..count {
        let element = elements.next().ok_or_else(|| Error::corrupt("the schema is cut short"))?;
        // parquet-cpp gave some groups a type, and several writers give leaves zero children.
        let kind = match element.physical_type {
            Some(code) if element.children == 0 => NodeKind::Leaf(element.physical(code)?),
            _ => NodeKind::Group(read_children(elements, element.children, depth + 1, max_depth)?),
        };
        nodes.push(element.into_node(kind)?);
    }
    Ok(nodes)
}

/// A `SchemaElement` as stored.
#[derive(Default)]
struct Element<'a> {
    name: Option<&'a str>,
    physical_type: Option<i32>,
    type_length: Option<usize>,
    repetition: Option<i32>,
    children: usize,
    converted_type: Option<i32>,
    scale: i32,
    precision: i32,
    field_id: Option<i32>,
    logical_type: Option<LogicalType>,
}

impl<'a> Element<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let mut element = Self::default();
        read_fields!(reader, {
            (1, Int) => element.physical_type = Some(reader.int()?),
            (2, Int) => element.type_length = reader.int::<i32>()?.try_into().ok(),
            (3, Int) => element.repetition = Some(reader.int()?),
            (4, Binary) => element.name = Some(reader.string()?),
            (5, Int) => element.children = reader.int()?,
            (6, Int) => element.converted_type = Some(reader.int()?),
            (7, Int) => element.scale = reader.int()?,
            (8, Int) => element.precision = reader.int()?,
            (9, Int) => element.field_id = Some(reader.int()?),
            (10, Struct) => element.logical_type = Some(LogicalType::read(reader)?),
        })?;
        Ok(element)
    }

    fn physical(&self, code: i32) -> Result<PhysicalType> {
        Ok(match code {
            0 => PhysicalType::Boolean,
            1 => PhysicalType::Int32,
            2 => PhysicalType::Int64,
            3 => PhysicalType::Int96,
            4 => PhysicalType::Float,
            5 => PhysicalType::Double,
            6 => PhysicalType::ByteArray,
            7 => PhysicalType::FixedLenByteArray(required(self.type_length, "type_length")?),
            _ => return Err(Error::corrupt(format_args!("{code} is not a physical type"))),
        })
    }

    fn into_node(self, kind: NodeKind) -> Result<SchemaNode> {
        // hyparquet-writer left it out of required fields, and Arrow C++ reads those as such.
        let repetition = match self.repetition.unwrap_or(0) {
            0 => Repetition::Required,
            1 => Repetition::Optional,
            2 => Repetition::Repeated,
            code => return Err(Error::corrupt(format_args!("{code} is not a repetition"))),
        };
        let converted = (self.converted_type)
            .map(|code| LogicalType::from_converted(code, self.precision, self.scale));
        // parquet-java marks an INTERVAL with the logical type UNKNOWN, having no better one.
        let logical_type = match self.logical_type {
            None | Some(LogicalType::Unrecognised | LogicalType::Null) if converted.is_some() => {
                converted
            }
            logical => logical,
        };
        let name = required(self.name, "name")?.to_owned();
        Ok(SchemaNode { name, repetition, logical_type, field_id: self.field_id, kind })
    }
}
