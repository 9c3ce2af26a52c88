//! Arrays of geometries as WKB, from GeoArrow's native encodings too.
//!
//! ```text
//! point        struct<x, y, [z], [m]>, or a fixed-size list of as many doubles
//! linestring   list<point>            multipoint        list<point>
//! polygon      list<linestring>       multilinestring   list<linestring>
//! multipolygon list<polygon>
//! ```

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, BinaryViewArray};
use arrow_schema::DataType;
pub use colfmt_core::geometry::push_wkt;
use colfmt_core::geometry::wkb::{GeometryType, Kind};

use crate::lists::Lists;
use crate::{Error, Result};

/// How a column holds its geometries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeometryEncoding {
    /// Well-Known Binary.
    Wkb,
    /// Lists of coordinates, which are all of one kind of geometry.
    Native(Kind),
}

impl GeometryEncoding {
    /// By its name in GeoParquet, which is also the end of its name in GeoArrow.
    pub fn named(name: &str) -> Option<Self> {
        let mut native = Kind::ALL.into_iter().filter(|&kind| kind != Kind::GeometryCollection);
        let kind = native.find(|kind| kind.name().eq_ignore_ascii_case(name));
        kind.map(Self::Native).or(name.eq_ignore_ascii_case("wkb").then_some(Self::Wkb))
    }

    /// The geometries of `array` as WKB.
    pub fn to_wkb(self, array: &dyn Array) -> Result<BinaryViewArray> {
        let Self::Native(kind) = self else {
            return Ok(arrow_cast::cast(array, &DataType::BinaryView)?.as_binary_view().clone());
        };
        let native = NativeArray::new(kind, array).ok_or_else(|| {
            let (name, found) = (kind.name(), array.data_type());
            Error::invalid(format_args!("{found} is not how GeoArrow stores a {name}"))
        })?;
        let mut all = BinaryViewBuilder::with_capacity(array.len());
        let mut wkb = Vec::new();
        for row in 0..array.len() {
            if array.is_null(row) {
                all.append_null();
                continue;
            }
            wkb.clear();
            native.push_geometry(kind, &native.lists, row, &mut wkb);
            all.try_append_value(&wkb)?;
        }
        Ok(all.finish())
    }
}

struct NativeArray<'a> {
    /// From the outermost in.
    lists: Vec<Lists<'a>>,
    /// For each axis, the values from its first on. Those of a vertex are `stride` after the last.
    axes: Vec<&'a [f64]>,
    stride: usize,
    has_z: bool,
    has_m: bool,
}

impl<'a> NativeArray<'a> {
    fn new(kind: Kind, mut array: &'a dyn Array) -> Option<Self> {
        let depth = match kind {
            Kind::Point => 0,
            Kind::LineString | Kind::MultiPoint => 1,
            Kind::Polygon | Kind::MultiLineString => 2,
            Kind::MultiPolygon | Kind::GeometryCollection => 3,
        };
        let mut lists = Vec::new();
        for _ in 0..depth {
            let list = Lists::of(array)?;
            array = list.items();
            lists.push(list);
        }
        let doubles =
            |array: &'a dyn Array| Some(&array.as_primitive_opt::<Float64Type>()?.values()[..]);
        let (names, axes, stride) = match array.data_type() {
            DataType::Struct(fields) => {
                let names: String = fields.iter().map(|field| field.name().as_str()).collect();
                let axes = array.as_struct().columns().iter().map(|axis| doubles(axis));
                (names, axes.collect::<Option<Vec<_>>>()?, 1)
            }
            &DataType::FixedSizeList(ref item, size @ 2..=4) => {
                let size = size as usize;
                let values = doubles(array.as_fixed_size_list().values())?;
                let axes = (0..size).map(|axis| values.get(axis..).unwrap_or_default());
                let names = if item.name() == "xym" { "xym" } else { &"xyzm"[..size] };
                (names.to_owned(), axes.collect(), size)
            }
            _ => return None,
        };
        let is_known = ["xy", "xyz", "xym", "xyzm"].contains(&&*names) && names.len() == axes.len();
        let (has_z, has_m) = (names.contains('z'), names.contains('m'));
        is_known.then_some(Self { lists, axes, stride, has_z, has_m })
    }

    fn push_geometry(&self, kind: Kind, lists: &[Lists], row: usize, out: &mut Vec<u8>) {
        GeometryType { kind, has_z: self.has_z, has_m: self.has_m }.push_header(out);
        self.push_body(kind.member(), lists, row, out);
    }

    /// Items that are geometries of the kind `member` each get a header.
    fn push_body(&self, member: Option<Kind>, lists: &[Lists], row: usize, out: &mut Vec<u8>) {
        let Some((list, inner)) = lists.split_first() else {
            return out.extend(self.axes.iter().flat_map(|it| it[row * self.stride].to_le_bytes()));
        };
        let items = list.span_of(row);
        out.extend((items.len() as u32).to_le_bytes());
        for item in items {
            match member {
                Some(kind) => self.push_geometry(kind, inner, item, out),
                None => self.push_body(None, inner, item, out),
            }
        }
    }
}
