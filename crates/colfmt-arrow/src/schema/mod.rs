//! A Parquet schema as an Arrow schema, with the levels that tie one to the other.

mod leaf_type;
mod nesting;
mod stored;
pub(crate) mod variant;

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Metadata, Schema, SchemaRef, TimeUnit};
use colfmt_common::categories::Categoricals;
use colfmt_common::metadata::GeoMetadata;
use colfmt_common::nesting::item;
use colfmt_core::metadata::Footer;
pub use leaf_type::geoarrow_metadata;

use crate::geometry::annotated_edges;

/// The footer key under which the Arrow schema is stored.
pub(crate) const ARROW_SCHEMA_KEY: &str = "ARROW:schema";
/// The field metadata key that holds a Parquet field id.
pub const FIELD_ID_KEY: &str = "PARQUET:field_id";
/// GeoArrow's names for Parquet's edge interpolation algorithms, by their codes.
pub(crate) const EDGES: [&str; 5] = ["spherical", "vincenty", "thomas", "andoyer", "karney"];

/// An Arrow field, and where its values and nulls are stored.
#[derive(Clone, Debug)]
pub struct Column {
    /// The field.
    pub field: FieldRef,
    /// The definition level from which it is not null.
    pub defined_at: u8,
    /// Whether it adds a definition level of its own for null. A map's key may, though Arrow
    /// calls it not nullable.
    pub optional: bool,
    /// Whether it is a dictionary whose entries are categories.
    pub has_categories: bool,
    /// The leaves under it; never none.
    pub leaves: Range<usize>,
    /// What it is made of.
    pub shape: ColumnShape,
}

impl Column {
    /// A column that adds no level of its own for null.
    fn required(field: Field, defined_at: u8, leaves: Range<usize>, shape: ColumnShape) -> Self {
        let field = field.into();
        Self { field, defined_at, optional: false, has_categories: false, leaves, shape }
    }

    /// Gives it and all columns within it the fields of `field`, which has the same shape.
    pub(crate) fn set_field(&mut self, field: &FieldRef) {
        if colfmt_variant::is_variant(field) {
            self.field = Field::clone(&self.field).with_metadata(field.metadata().clone()).into();
            *self = self.clone().unshredded();
        }
        match (&mut self.shape, field.data_type()) {
            (ColumnShape::Struct(columns), DataType::Struct(fields)) => {
                columns.iter_mut().zip(fields).for_each(|(column, field)| column.set_field(field));
            }
            (ColumnShape::List(column), list) if let Some(item) = item(list) => {
                column.set_field(item);
            }
            _ => {}
        }
        self.field = field.clone();
    }
}

/// What a [`Column`] is made of.
#[derive(Clone, Debug)]
pub enum ColumnShape {
    /// The values of one leaf.
    Leaf,
    /// These fields.
    Struct(Vec<Column>),
    /// Any kind of list, or a map. It has an element from the level `defined_at + 1` on.
    List(Box<Column>),
    /// A Variant that is put together from this struct.
    Variant(Box<Column>),
}

/// The Arrow schema of a file, and its top-level columns.
pub(crate) fn convert(footer: &Footer, int96_unit: Option<TimeUnit>) -> (SchemaRef, Vec<Column>) {
    let stored = footer.value(ARROW_SCHEMA_KEY).and_then(|text| stored::decode(text));
    // Spark's timestamps are microseconds, and may lie outside the years that nanoseconds reach.
    let by_spark = footer.value("org.apache.spark.version").is_some();
    let int96_unit =
        int96_unit.unwrap_or(if by_spark { TimeUnit::Microsecond } else { TimeUnit::Nanosecond });
    let hints = stored.as_ref().map(Schema::fields);
    let mut columns = nesting::Converter::new(int96_unit).columns(footer.schema.fields(), hints, 0);

    let mut metadata: Metadata =
        stored.map(|schema| stored::text_entries(&schema.metadata)).unwrap_or_default();
    for (key, value) in footer.key_values.iter().filter(|(key, _)| key != ARROW_SCHEMA_KEY) {
        // Arrow's metadata is text, so a binary value cannot be passed on.
        if let Ok(value) = str::from_utf8(value) {
            metadata.insert(key, value);
        }
    }
    let geo = LazyCell::new(|| GeoMetadata::of(&metadata));
    for (column, node) in columns.iter_mut().zip(footer.schema.fields()) {
        if annotated_edges(node.logical_type.as_ref()).is_some()
            && let Some(field) = geo.keep_annotation(&column.field)
        {
            column.field = field;
        }
    }
    let fields: Vec<FieldRef> = columns.iter().map(|column| column.field.clone()).collect();
    let schema = Schema::new(fields).with_metadata(metadata);
    mark_categories(&mut columns, &Categoricals::of(&schema), true);
    (Arc::new(schema), columns)
}

fn mark_categories(columns: &mut [Column], categoricals: &Categoricals, is_top_level: bool) {
    for column in columns {
        match &mut column.shape {
            ColumnShape::Leaf => {
                column.has_categories = categoricals.includes(&column.field, is_top_level)
            }
            ColumnShape::Struct(fields) => mark_categories(fields, categoricals, false),
            ColumnShape::List(item) => {
                mark_categories(std::slice::from_mut(item), categoricals, false)
            }
            ColumnShape::Variant(_) => {}
        }
    }
}
