//! Which columns are geometries, by the `geo` key or by their fields, and what is said of each.

use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Fields, Metadata, Schema, SchemaRef};
use colfmt_core::geometry::{BoundingBox, Edges, GeometrySummary, Rect};
use serde_json::{Value, json};

use super::geo::{self, CoordinateSystem, DEFAULT_CRS, Entry, KEY};
use super::geo_fields::{is_geoarrow, with_extension};
use super::{RowChange, by_name};
use crate::Result;
use crate::geometry::GeometryEncoding;
use crate::nesting::{value_type, without_extension};

/// In a field's metadata: its Parquet type is a geospatial one, though its `geo` key needs none.
const ANNOTATED_KEY: &str = "PARQUET:geospatial";

/// GeoParquet's `geo` key, if there is one.
pub struct GeoMetadata(Option<Value>);

/// What is said of a column of geometries.
pub struct GeometryColumn {
    /// How it holds them.
    pub encoding: GeometryEncoding,
    /// How their edges run. Those on an ellipsoid count as spherical.
    pub edges: Edges,
    /// The paths of the fields that have each row's `xmin`, `ymin`, `xmax` and `ymax`.
    pub covering: Option<[Vec<String>; 4]>,
    /// The box of the whole file.
    pub bbox: Option<BoundingBox>,
    /// The names of all their types; empty if those are not known.
    pub types: Vec<String>,
    system: CoordinateSystem,
}

impl GeometryColumn {
    /// Fails if the coordinates of the `other` column, which is in `place`, mean something else.
    pub fn check_comparable(&self, other: &Self, place: &str) -> Result<()> {
        self.system.check(&other.system, place)
    }
}

impl GeoMetadata {
    /// The one in a schema's metadata.
    pub fn of(metadata: &Metadata) -> Self {
        Self(KEY.read(metadata))
    }

    /// The one with this text.
    pub fn parse(text: Option<&[u8]>) -> Self {
        Self(text.and_then(|text| serde_json::from_slice(text).ok()))
    }

    /// What is said of `field`, if it holds geometries. Only a top-level one has a `name` here.
    pub fn column(&self, name: Option<&str>, field: &Field) -> Option<GeometryColumn> {
        let entry = name.and_then(|name| self.entry(name));
        let own = CoordinateSystem::of_field(field);
        let encoding = match entry {
            Some(entry) => entry.get("encoding")?.as_str()?,
            None => field.extension_type_name()?.strip_prefix("geoarrow.")?,
        };
        let encoding = GeometryEncoding::named(encoding)?;
        let data_type = value_type(field.data_type());
        let is_wkb = encoding == GeometryEncoding::Wkb;
        if !(if is_wkb { data_type.is_binary() } else { data_type.is_nested() }) {
            return None;
        }
        let stated = entry.map(|entry| CoordinateSystem::new(entry, DEFAULT_CRS));
        let is_planar = stated.iter().chain(&own).all(CoordinateSystem::is_planar);
        Some(GeometryColumn {
            encoding,
            edges: if is_planar { Edges::Planar } else { Edges::Spherical },
            covering: entry.and_then(covering),
            bbox: entry.and_then(|entry| bounding_box(entry.get("bbox")?)),
            types: entry.map(geo::geometry_types).unwrap_or_default(),
            system: stated.or(own)?,
        })
    }

    /// A top-level `field` that has a geospatial Parquet type, if it needs a mark to keep it.
    pub fn keep_annotation(&self, field: &Field) -> Option<FieldRef> {
        self.entry(field.name()).filter(|_| !self.is_version_2())?;
        let mut field = field.clone();
        field.metadata_mut().insert(ANNOTATED_KEY, "true");
        Some(field.into())
    }

    /// The `fields` as Parquet is to annotate them. Version 2 demands an annotation that agrees with
    /// the key. Version 1 is older than the annotations, and readers such as Polars refuse them.
    pub fn annotated(&self, fields: &Fields) -> Fields {
        let annotate = |field: &FieldRef| {
            let entry = self.entry(field.name())?;
            let column = self.column(Some(field.name()), field);
            column.filter(|column| column.encoding == GeometryEncoding::Wkb)?;
            if !self.is_version_2() && !field.metadata().contains_key(ANNOTATED_KEY) {
                return Some(without_extension(field));
            }
            Some(with_extension(field, entry))
        };
        fields.iter().map(|field| annotate(field).unwrap_or_else(|| field.clone())).collect()
    }

    pub(super) fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.as_ref()?["columns"][name].as_object()
    }

    fn is_version_2(&self) -> bool {
        let version = self.0.as_ref().and_then(|geo| geo["version"].as_str());
        version.is_some_and(|version| version.starts_with("2."))
    }
}

fn covering(entry: &Entry) -> Option<[Vec<String>; 4]> {
    let paths = &entry.get("covering")?["bbox"];
    let [xmin, ymin, xmax, ymax] =
        ["xmin", "ymin", "xmax", "ymax"].map(|it| serde_json::from_value(paths[it].clone()).ok());
    Some([xmin?, ymin?, xmax?, ymax?])
}

/// The least value of each axis, and then the greatest.
fn bounding_box(stated: &Value) -> Option<BoundingBox> {
    let numbers: Vec<f64> = serde_json::from_value(stated.clone()).ok()?;
    let (min, max) = numbers.split_at(numbers.len() / 2);
    let axis = |axis: usize| Some([*min.get(axis)?, *max.get(axis)?]);
    let ([xmin, xmax], [ymin, ymax]) = axis(0).zip(axis(1)).filter(|_| min.len() == max.len())?;
    Some(BoundingBox { rect: Rect::new([xmin, ymin, xmax, ymax])?, z: axis(2), m: axis(3) })
}

/// `schema` for one file, with the box and the types that were seen in each of these columns. What
/// could not be worked out stays as it was given, and a key that is exact keeps its very text.
pub fn with_geometries_seen(schema: &Schema, seen: &[(&str, GeometrySummary)]) -> Schema {
    let mut metadata = schema.metadata().clone();
    let before = GeoMetadata::of(&metadata);
    let fields = by_name(schema.fields());
    let Some(mut geo) = before.0.clone() else { return schema.clone() };
    let mut is_changed = false;
    for (name, summary) in seen.iter().filter(|(_, summary)| summary.is_complete()) {
        let stated = fields.get(name).and_then(|field| before.column(Some(name), field));
        let entry = geo["columns"].get_mut(name).and_then(Value::as_object_mut);
        let Some((mut stated, entry)) = stated.zip(entry) else { continue };
        let mut types: Vec<String> = summary.types().map(|it| it.to_string()).collect();
        // Version 1 has no names for these.
        if !before.is_version_2() && summary.types().any(|it| it.has_m) {
            types.clear();
        }
        types.sort_unstable();
        stated.types.sort_unstable();
        if types != stated.types {
            geo::set_geometry_types(entry, types);
            is_changed = true;
        }
        if summary.bounds_edges(stated.edges) {
            let bbox = summary.bbox().and_then(|bbox| spelled(bbox, stated.bbox));
            // serde_json may be off in a float's last digit, so both go through its parser.
            let parsed = bbox.as_ref().and_then(|it| serde_json::from_str(&it.to_string()).ok());
            is_changed |= parsed.as_ref().and_then(bounding_box) != stated.bbox;
            match bbox {
                Some(bbox) => entry.insert("bbox".to_owned(), bbox),
                None => entry.remove("bbox"),
            };
        }
    }
    if is_changed {
        metadata.insert(KEY.name, geo.to_string());
    }
    Schema::new_with_metadata(schema.fields().clone(), metadata)
}

/// With Z, unless the `stated` box did without. JSON has no infinity.
fn spelled(bbox: BoundingBox, stated: Option<BoundingBox>) -> Option<Value> {
    let Rect { xmin, ymin, xmax, ymax } = bbox.rect;
    let z = bbox.z.filter(|_| stated.is_none_or(|it| it.z.is_some()));
    let m = bbox.m.filter(|_| stated.is_some_and(|it| it.m.is_some()));
    let numbers = match (z, m) {
        (None, _) => vec![xmin, ymin, xmax, ymax],
        (Some(z), None) => vec![xmin, ymin, z[0], xmax, ymax, z[1]],
        (Some(z), Some(m)) => vec![xmin, ymin, z[0], m[0], xmax, ymax, z[1], m[1]],
    };
    numbers.iter().all(|it| it.is_finite()).then(|| json!(numbers))
}

/// Where a column of a select list has its values from.
pub enum Lineage {
    /// It is the column at this position.
    Column(usize),
    /// It is computed from the columns at these positions.
    Computed(Vec<usize>),
}

/// `schema`, whose columns have this `lineage` in `before`, with a `geo` key that follows the values
/// and not the names.
pub fn with_lineage(
    schema: SchemaRef,
    before: &Schema,
    lineage: &[Lineage],
    change: Option<RowChange>,
) -> SchemaRef {
    let source = GeoMetadata::of(before.metadata());
    let schema = with_recomputed_fields(schema, &source, before, lineage);
    let Some(mut geo) = source.0.clone() else { return schema };
    let outputs = || schema.fields().iter().zip(lineage);
    let new_name = |old: &Value| {
        let copies = outputs().filter_map(|(field, lineage)| match lineage {
            Lineage::Column(at) if old == before.field(*at).name() => Some(field.name()),
            _ => None,
        });
        copies.min_by_key(|&name| old != name).map(|name| Value::from(name.as_str()))
    };
    let describe = |(field, lineage): (&FieldRef, &Lineage)| {
        let (old, mut entry) = match lineage {
            Lineage::Column(at) => {
                (before.field(*at), source.entry(before.field(*at).name())?.clone())
            }
            Lineage::Computed(inputs) => {
                let old = recomputed(&source, before, field.name(), inputs)?;
                let mut entry = source.entry(old.name())?.clone();
                geo::forget_rows(&mut entry);
                (old, entry)
            }
        };
        // A null is no column's name, so `fit` drops such a covering.
        for column in geo::covering_paths(&mut entry).filter_map(|path| path.get_mut(0)) {
            *column = new_name(column).unwrap_or_default();
        }
        geo::is_still_geometry(old, field).then(|| (field.name().clone(), Value::from(entry)))
    };
    geo["columns"] = Value::Object(outputs().filter_map(describe).collect());
    if let Some(name) = new_name(&geo["primary_column"]) {
        geo["primary_column"] = name;
    }
    if Some(&geo) != source.0.as_ref() {
        geo::drop_boxes(&mut geo);
    }
    let fields = by_name(schema.fields());
    let kept = geo::fit(&mut geo, &fields, &fields);
    change.and_then(|change| geo::change_rows(&mut geo, change));
    let mut metadata = schema.metadata().clone();
    KEY.replace(&mut metadata, kept.map(|()| geo));
    Arc::new(Schema::new_with_metadata(schema.fields().clone(), metadata))
}

/// `schema` in which each [`recomputed`] geometry has its extension type again.
fn with_recomputed_fields(
    schema: SchemaRef,
    source: &GeoMetadata,
    before: &Schema,
    lineage: &[Lineage],
) -> SchemaRef {
    let mut fields = schema.fields().to_vec();
    for (field, lineage) in fields.iter_mut().zip(lineage) {
        if let Lineage::Computed(inputs) = lineage
            && let Some(old) = recomputed(source, before, field.name(), inputs)
            && is_geoarrow(old)
            && geo::is_still_geometry(old, field)
        {
            *field = Arc::new(Field::clone(field).with_metadata(old.metadata().clone()));
        }
    }
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// A geometry that is computed from itself and its like, as by `coalesce`, keeps only its CRS.
fn recomputed<'a>(
    source: &GeoMetadata,
    before: &'a Schema,
    name: &str,
    inputs: &[usize],
) -> Option<&'a Field> {
    let inputs = || inputs.iter().map(|&position| before.field(position));
    let old = inputs().find(|field| field.name() == name)?;
    let own = source.column(Some(name), old)?;
    let mut others = inputs().filter_map(|field| source.column(Some(field.name()), field));
    others.all(|other| own.check_comparable(&other, "").is_ok()).then_some(old)
}
