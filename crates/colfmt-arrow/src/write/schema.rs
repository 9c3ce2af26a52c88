//! An Arrow schema as a Parquet schema, and the path from a batch to each of its leaves.

use std::collections::HashMap;

use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema as ArrowSchema};
use base64::prelude::{BASE64_STANDARD, Engine};
use colfmt_common::categories::Categoricals;
use colfmt_common::geometry::GeometryEncoding;
use colfmt_common::keys::are_narrow_keys;
use colfmt_common::metadata::GeoMetadata;
use colfmt_common::nesting::{item, value_type, with_item};
use colfmt_common::{Error, Result, metadata};
use colfmt_core::geometry::Edges;
use colfmt_core::metadata::{LogicalType, NodeKind, Repetition, Schema, SchemaNode};

use super::ParquetOptions;
use super::bounds::Order;
use super::categories::Categories;
use super::leaf_type::leaf_type;
use crate::geometry::annotated_edges;
use crate::schema::{ARROW_SCHEMA_KEY, FIELD_ID_KEY};

/// One Arrow field on the way to a leaf.
#[derive(Clone, Copy, Debug)]
pub struct PathStep {
    /// The field's position among its siblings.
    pub index: usize,
    pub nullable: bool,
}

/// Where a leaf's values are found, and how they compare.
#[derive(Clone, Debug)]
pub struct LeafPath {
    /// The dotted names of the structs' fields on the way.
    pub path: String,
    pub steps: Vec<PathStep>,
    pub order: Option<Order>,
    pub categories: Option<Categories>,
    /// Set if its values are geometries in WKB.
    pub edges: Option<Edges>,
}

/// The Parquet schema, and a path for each of its leaves.
pub fn convert(schema: &ArrowSchema, options: &ParquetOptions) -> Result<(Schema, Vec<LeafPath>)> {
    let geo = GeoMetadata::of(schema.metadata());
    let fields = geo.annotated(schema.fields());
    let mut walk = SchemaConverter {
        categoricals: Categoricals::of(schema),
        annotates_geometries: options.annotates_geometries,
        ..SchemaConverter::default()
    };
    let nodes = walk.members(&fields)?;
    // A geometry without an annotation gets statistics too. Readers that lack them pass over them.
    for leaf in walk.leaf_paths.iter_mut().filter(|leaf| leaf.steps.len() == 1) {
        let geometry = geo.column(Some(&leaf.path), schema.field(leaf.steps[0].index));
        let wkb = geometry.filter(|it| it.encoding == GeometryEncoding::Wkb);
        leaf.edges = wkb.map(|it| it.edges).or(leaf.edges);
    }
    Ok((Schema::new(nodes)?, walk.leaf_paths))
}

/// The footer's free-form metadata: the schema's own, and the schema itself. The fields at
/// `key_overflows` have more values in some chunk than their dictionary keys reach.
pub fn key_values(schema: &ArrowSchema, key_overflows: &[usize]) -> Result<Vec<(String, String)>> {
    // A partition's files lack its keys, and other libraries project without a look at the metadata.
    let schema = metadata::with_fields(schema, schema.fields().clone());
    let mut pairs: Vec<_> = (schema.metadata().iter())
        .filter(|(key, _)| key.as_str() != ARROW_SCHEMA_KEY)
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    pairs.sort();
    let field =
        |(index, field): (usize, &FieldRef)| readable(field, key_overflows.contains(&index));
    let fields: Fields = schema.fields().iter().enumerate().map(field).collect();
    let stored = ArrowSchema::new(fields).with_metadata(HashMap::<_, _>::from_iter(pairs.clone()));
    let mut tracker = DictionaryTracker::new(false);
    let options = IpcWriteOptions::default();
    let generator = IpcDataGenerator::default();
    let message =
        generator.schema_to_bytes_with_dictionary_tracker(&stored, &mut tracker, &options);
    let mut framed = Vec::new();
    arrow_ipc::writer::write_message(&mut framed, message, &options)?;
    pairs.push((ARROW_SCHEMA_KEY.to_owned(), BASE64_STANDARD.encode(framed)));
    Ok(pairs)
}

/// Readers cannot give run-end encoded arrays, and some fail on a stored schema that has them.
/// With `widen`, narrow dictionary keys become `Int32`.
fn readable(field: &Field, widen: bool) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::RunEndEncoded(_, values) => readable(values, widen).data_type().clone(),
        DataType::Dictionary(keys, values) if widen && are_narrow_keys(keys) => {
            DataType::Dictionary(DataType::Int32.into(), values.clone())
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|f| readable(f, widen)).collect())
        }
        list if let Some(item) = item(list) => with_item(list, readable(item, widen).into()),
        other => other.clone(),
    })
}

#[derive(Default)]
struct SchemaConverter<'a> {
    categoricals: Categoricals,
    annotates_geometries: bool,
    names: Vec<&'a str>,
    steps: Vec<PathStep>,
    leaf_paths: Vec<LeafPath>,
}

impl<'a> SchemaConverter<'a> {
    fn members(&mut self, fields: &'a Fields) -> Result<Vec<SchemaNode>> {
        let member = |(index, field): (usize, &'a FieldRef)| {
            self.names.push(field.name());
            let node = self.node(field, field.name(), index, field.is_nullable());
            let node = node.map_err(|error| error.with_column(self.names.join(".")));
            self.names.pop();
            node
        };
        fields.iter().enumerate().map(member).collect()
    }

    fn node(
        &mut self,
        field: &'a Field,
        name: &str,
        index: usize,
        nullable: bool,
    ) -> Result<SchemaNode> {
        let data_type = value_type(field.data_type());
        let nullable = nullable || data_type.is_null();
        self.steps.push(PathStep { index, nullable });
        let (kind, logical_type) = self.contents(field, data_type)?;
        self.steps.pop();
        Ok(SchemaNode {
            name: name.to_owned(),
            repetition: if nullable { Repetition::Optional } else { Repetition::Required },
            logical_type,
            field_id: field.metadata().get(FIELD_ID_KEY).and_then(|id| id.parse().ok()),
            kind,
        })
    }

    fn contents(
        &mut self,
        field: &Field,
        data_type: &'a DataType,
    ) -> Result<(NodeKind, Option<LogicalType>)> {
        Ok(match data_type {
            DataType::Struct(fields) if !fields.is_empty() => {
                let variant = field.extension_type_name() == Some("arrow.parquet.variant");
                (NodeKind::Group(self.members(fields)?), variant.then_some(LogicalType::Variant))
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, 0..) => {
                let element = self.node(item, "element", 0, item.is_nullable())?;
                (repeated("list", vec![element]), Some(LogicalType::List))
            }
            DataType::Map(entries, _) => (self.entries(entries)?, Some(LogicalType::Map)),
            _ => {
                let (physical, logical) = leaf_type(field, data_type)?;
                let edges = annotated_edges(logical.as_ref());
                let path = self.names.join(".");
                let steps = self.steps.clone();
                self.leaf_paths.push(LeafPath {
                    path,
                    steps,
                    order: Order::of(physical, &logical),
                    categories: Categories::of(field, &self.categoricals, self.steps.len() == 1),
                    edges,
                });
                let logical = logical.filter(|_| self.annotates_geometries || edges.is_none());
                (NodeKind::Leaf(physical), logical)
            }
        })
    }

    fn entries(&mut self, entries: &'a Field) -> Result<NodeKind> {
        let (key, value) = match entries.data_type() {
            DataType::Struct(fields) if fields.len() == 2 => (&fields[0], &fields[1]),
            _ => return Err(Error::invalid("a map's entries must be a key and a value")),
        };
        self.steps.push(PathStep { index: 0, nullable: false });
        let mut nodes = Vec::new();
        for (field, name, nullable) in [(key, "key", false), (value, "value", value.is_nullable())]
        {
            self.names.push(name);
            let node = self.node(field, name, nodes.len(), nullable);
            self.names.pop();
            nodes.push(node?);
        }
        self.steps.pop();
        Ok(repeated("key_value", nodes))
    }
}

fn repeated(name: &str, children: Vec<SchemaNode>) -> NodeKind {
    NodeKind::Group(vec![SchemaNode {
        name: name.to_owned(),
        repetition: Repetition::Repeated,
        logical_type: None,
        field_id: None,
        kind: NodeKind::Group(children),
    }])
}
