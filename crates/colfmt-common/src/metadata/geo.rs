//! GeoParquet's `geo` key, and the CRS that GeoArrow puts in a field's own metadata.
//!
//! ```text
//! primary_column   the name of one of the columns
//! columns          by name: encoding, crs, edges, epoch     how every value is to be read
//!                           geometry_types, bbox            true of these rows only
//!                           orientation, covering           promised by the writer
//! ```

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::HashMap;
use serde_json::{Map, Value, json};

use super::{FieldsByName, JsonKey, NewNames, RowChange, by_name, have_same_values};
use crate::nesting::value_type;
use crate::{Error, Result};

pub(super) const KEY: JsonKey = JsonKey { name: "geo", required: "columns" };

/// What a column without a `crs` is in.
pub(super) const DEFAULT_CRS: &str = "OGC:CRS84";
const GUARANTEES: [&str; 2] = ["orientation", "covering"];

pub(super) type Entry = Map<String, Value>;

pub(super) fn fit(geo: &mut Value, old: &FieldsByName, new: &FieldsByName) -> Option<()> {
    let before = geo.clone();
    let columns = geo.get_mut("columns")?.as_object_mut()?;
    columns.retain(|name, _| {
        let fields = old.get(name.as_str()).zip(new.get(name.as_str()));
        fields.is_some_and(|(old, new)| is_still_geometry(old, new))
    });
    let first = columns.keys().next()?.clone();
    if !before["primary_column"].as_str().is_some_and(|name| columns.contains_key(name)) {
        geo["primary_column"] = first.into();
    }
    for entry in entries(geo) {
        if !covering_paths(entry).all(|path| exists(path, new)) {
            entry.remove("covering");
        }
    }
    if *geo != before {
        drop_boxes(geo);
    }
    Some(())
}

pub(super) fn rename(geo: &mut Value, names: &NewNames) -> Option<()> {
    let before = geo.clone();
    let rename = |name: &mut Value| {
        if let Some(&new) = name.as_str().and_then(|name| names.get(name)) {
            *name = new.into();
        }
    };
    geo.get_mut("primary_column").into_iter().for_each(rename);
    for entry in entries(geo) {
        covering_paths(entry).filter_map(|path| path.get_mut(0)).for_each(rename);
    }
    let columns = geo.get_mut("columns")?.as_object_mut()?;
    let new_name = |old: String| names.get(old.as_str()).map_or(old.clone(), |&new| new.into());
    *columns = std::mem::take(columns).into_iter().map(|(old, it)| (new_name(old), it)).collect();
    if *geo != before {
        drop_boxes(geo);
    }
    Some(())
}

pub(super) fn change_rows(geo: &mut Value, change: RowChange) -> Option<()> {
    if change == RowChange::Reordered {
        return Some(());
    }
    drop_boxes(geo);
    for entry in entries(geo) {
        if change == RowChange::Added {
            forget_rows(entry);
        } else if geometry_types(entry).len() > 1 {
            // The list must be exact, and of several types some may be gone.
            set_geometry_types(entry, Vec::new());
        }
    }
    Some(())
}

/// Leaves only how every value is to be read.
pub(super) fn forget_rows(entry: &mut Entry) {
    entry.retain(|member, _| member != "bbox" && !GUARANTEES.contains(&member.as_str()));
    set_geometry_types(entry, Vec::new());
}

/// A column stays a geometry if it is one in every file that has it.
pub(super) fn merge(files: &[(String, SchemaRef)], united: &FieldsByName) -> Result<Option<Value>> {
    let mut merged: Option<Value> = None;
    let mut known: HashMap<String, (&str, Geometry)> = HashMap::default();
    for (file, schema) in files {
        let geo = KEY.read(schema.metadata());
        for (field, geometry) in geometries(schema, geo.as_ref()) {
            if !united.get(field.name().as_str()).is_some_and(|new| is_still_geometry(field, new)) {
                continue;
            }
            match known.get_mut(field.name()) {
                None => drop(known.insert(field.name().clone(), (file, geometry))),
                Some((first, earlier)) => {
                    let checked = geometry.system.check(&earlier.system, first);
                    checked.map_err(|error| error.with_column(field.name()).with_file(file))?;
                    earlier.add(geometry);
                }
            }
        }
        merged = merged.or(geo);
    }
    let Some(mut merged) = merged else { return Ok(None) };
    let columns = known.into_iter().filter_map(|(name, (_, geometry))| {
        let has_values = |(_, schema): &&(String, SchemaRef)| {
            schema.field_with_name(&name).is_ok_and(|field| !field.data_type().is_null())
        };
        let is_everywhere = files.iter().filter(has_values).count() == geometry.files;
        Some((name, geometry.entry.filter(|_| is_everywhere)?.into()))
    });
    merged["columns"] = Value::Object(columns.collect());
    drop_boxes(&mut merged);
    Ok(fit(&mut merged, united, united).map(|()| merged))
}

/// Fails if `new` rows state another CRS for a column than the `known` rows, which are in `place`.
pub fn check_crs(new: &Schema, known: &Schema, place: &str) -> Result<()> {
    let of = |schema| geometries(schema, KEY.read(Schema::metadata(schema)).as_ref());
    let known = of(known);
    for (field, geometry) in of(new) {
        if let Some((_, other)) = known.iter().find(|(other, _)| other.name() == field.name()) {
            geometry.system.check(&other.system, place).map_err(|e| e.with_column(field.name()))?;
        }
    }
    Ok(())
}

/// What some files say of one geometry column.
struct Geometry {
    system: CoordinateSystem,
    /// `None` if only the field says that it is a geometry.
    entry: Option<Entry>,
    files: usize,
}

impl Geometry {
    fn add(&mut self, other: Self) {
        self.files += other.files;
        let (mut entry, other) = match (self.entry.take(), other.entry) {
            (Some(entry), other) => (entry, other.unwrap_or_default()),
            (None, Some(entry)) => (entry, Entry::new()),
            (None, None) => return,
        };
        entry.retain(|member, value| {
            !GUARANTEES.contains(&member.as_str()) || other.get(member) == Some(value)
        });
        let lists = [geometry_types(&entry), geometry_types(&other)];
        let mut types = if lists.iter().any(Vec::is_empty) { Vec::new() } else { lists.concat() };
        types.sort_unstable();
        types.dedup();
        set_geometry_types(&mut entry, types);
        self.entry = Some(entry);
    }
}

fn geometries<'a>(schema: &'a Schema, geo: Option<&Value>) -> Vec<(&'a Field, Geometry)> {
    let geometry = |field: &'a Field| {
        let entry = geo.and_then(|geo| geo["columns"][field.name()].as_object());
        let system = match entry {
            Some(entry) => CoordinateSystem::new(entry, DEFAULT_CRS),
            None => CoordinateSystem::of_field(field)?,
        };
        Some((field, Geometry { system, entry: entry.cloned(), files: 1 }))
    };
    let with_values = schema.fields().iter().filter(|field| !field.data_type().is_null());
    with_values.filter_map(|field| geometry(field)).collect()
}

/// What a column's coordinates mean.
pub(super) struct CoordinateSystem {
    /// A code such as `EPSG:3857` if it has one, or else its definition.
    crs: Value,
    edges: Value,
    epoch: Option<f64>,
}

impl CoordinateSystem {
    pub fn new(entry: &Entry, default_crs: impl Into<Value>) -> Self {
        let mut crs = entry.get("crs").cloned().unwrap_or_else(|| default_crs.into());
        // GeoArrow allows PROJJSON inside a string.
        if let Some(object) = crs.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            crs = Value::Object(object);
        }
        if let (Some(authority), code) = (crs["id"]["authority"].as_str(), &crs["id"]["code"]) {
            crs = format!("{authority}:{}", code.to_string().trim_matches('"')).into();
        }
        if let Some(definition) = crs.as_object_mut() {
            definition.remove("$schema");
        }
        // They differ in the order of the axes, which both formats fix as longitude, latitude.
        if crs == "EPSG:4326" {
            crs = DEFAULT_CRS.into();
        }
        let edges = entry.get("edges").filter(|edges| !edges.is_null());
        let epoch = entry.get("epoch").and_then(Value::as_f64);
        Self { crs, edges: edges.cloned().unwrap_or_else(|| "planar".into()), epoch }
    }

    pub fn of_field(field: &Field) -> Option<Self> {
        field.extension_type_name()?.strip_prefix("geoarrow.")?;
        let entry =
            field.extension_type_metadata().and_then(|text| serde_json::from_str(text).ok());
        Some(Self::new(&entry.unwrap_or_default(), Value::Null))
    }

    pub fn is_planar(&self) -> bool {
        self.edges == "planar"
    }

    pub fn check(&self, other: &Self, place: &str) -> Result<()> {
        let (what, [here, there]) = if self.crs != other.crs {
            ("CRS is", [self, other].map(Self::crs_name))
        } else if self.edges != other.edges {
            ("edges are", [self, other].map(|system| system.edges.to_string()))
        } else if self.epoch != other.epoch {
            ("epoch is", [self, other].map(|system| json!(system.epoch).to_string()))
        } else {
            return Ok(());
        };
        Err(Error::invalid(format_args!(
            "its {what} {here} here but {there} in {place}; transform the geometries of one first"
        )))
    }

    fn crs_name(&self) -> String {
        match &self.crs {
            Value::Null => "unknown".to_owned(),
            Value::String(code) => code.chars().take(60).collect(),
            definition => format!("one named {}", definition["name"]),
        }
    }
}

/// A cast to text ends a geometry. So does the loss of some of a native encoding's fields.
pub(super) fn is_still_geometry(old: &Field, new: &Field) -> bool {
    fn leaves(data_type: &DataType) -> usize {
        match data_type {
            DataType::Struct(fields) => fields.len(),
            DataType::List(item) | DataType::LargeList(item) => leaves(item.data_type()),
            _ => 1,
        }
    }
    let [old, new] = [old, new].map(|field| value_type(field.data_type()));
    have_same_values(old, new) || (new.is_nested() && leaves(old) == leaves(new))
}

fn entries(geo: &mut Value) -> impl Iterator<Item = &mut Entry> {
    let columns = geo.get_mut("columns").and_then(Value::as_object_mut);
    columns.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut)
}

/// Any rewriting drops them, because serde_json may be off in a float's last digit.
pub(super) fn drop_boxes(geo: &mut Value) {
    entries(geo).for_each(|entry| drop(entry.remove("bbox")));
}

/// Paths such as `["bbox", "xmin"]`, of the fields that hold each row's box.
pub(super) fn covering_paths(entry: &mut Entry) -> impl Iterator<Item = &mut Value> {
    let bounds = entry.get_mut("covering").and_then(|covering| covering.get_mut("bbox"));
    bounds.and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut)
}

fn exists(path: &Value, fields: &FieldsByName) -> bool {
    let column = path[0].as_str().and_then(|name| fields.get(name));
    match (column.map(|column| column.data_type()), path[1].as_str()) {
        (Some(DataType::Struct(bounds)), Some(name)) => by_name(bounds).contains_key(name),
        (column, name) => column.is_some() && name.is_none(),
    }
}

/// Empty if they are not known. Before version 1.0 the member was `geometry_type`.
pub(super) fn geometry_types(entry: &Entry) -> Vec<String> {
    match entry.get("geometry_types").or(entry.get("geometry_type")) {
        Some(Value::Array(types)) => {
            types.iter().filter_map(Value::as_str).map(Into::into).collect()
        }
        Some(Value::String(only)) if only != "Unknown" => vec![only.clone()],
        _ => Vec::new(),
    }
}

pub(super) fn set_geometry_types(entry: &mut Entry, types: Vec<String>) {
    match entry.get_mut("geometry_type") {
        Some(old) if types.is_empty() => *old = "Unknown".into(),
        Some(old) => *old = types.into(),
        None => drop(entry.insert("geometry_types".to_owned(), types.into())),
    }
}
