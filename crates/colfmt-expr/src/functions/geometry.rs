//! Functions of geometries. They take WKB, into which the binder turns other encodings.

use std::sync::Arc;

use arrow_array::builder::{BinaryViewBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, StructArray};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{DataType, Field, Fields};
use colfmt_common::geometry::GeometryEncoding;
use colfmt_common::{Error, Result};
use colfmt_core::geometry::wkb::{GeometryType, Kind};
use colfmt_core::geometry::{Edges, Rect, push_wkt};

use super::args::Args;
use super::cast::convert;
use crate::order::domain::OrderKey;
use crate::order::stats::ValueStats;
use crate::typed::arrays::{
    MAX_RESULT_BYTES, any_null, broadcast, check_result_size, row_count, slot,
};
use crate::typed::node::{BoundsRule, Kernel, TypedExpr};

/// The fields of a box. Unlike a polygon, it can say that it crosses the antimeridian.
fn box_fields() -> Fields {
    let names = ["xmin", "ymin", "xmax", "ymax"].into_iter();
    names.map(|name| Field::new(name, DataType::Float64, true)).collect()
}

/// `st_makeenvelope` as a box, for [`intersects_extent`].
pub(crate) fn envelope_box(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Struct(box_fields()), |args, _| {
        let bounds = args.iter().map(|arg| broadcast(arg, row_count(args)));
        let bounds = bounds.collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new(box_fields(), bounds, any_null(args))?))
    });
    Ok(kernel.apply((0..4).map(|index| args.double(index)).collect::<Result<Vec<_>>>()?))
}

/// `st_makeenvelope` as a geometry.
pub(super) fn make_envelope(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::BinaryView, |args, _| {
        let boxes = BoxColumn::new(&args[0]);
        let mut all = BinaryViewBuilder::with_capacity(args[0].len());
        for row in 0..args[0].len() {
            all.append_option(args[0].is_valid(row).then(|| outline(boxes.get(row))));
        }
        Ok(Arc::new(all.finish()))
    });
    Ok(kernel.apply([envelope_box(args)?]))
}

/// A polygon, or one on each side of the antimeridian.
fn outline(rect: Option<Rect>) -> Vec<u8> {
    let start = |kind, count: u32| {
        let mut wkb = Vec::new();
        GeometryType { kind, has_z: false, has_m: false }.push_header(&mut wkb);
        wkb.extend(count.to_le_bytes());
        wkb
    };
    match rect {
        None => start(Kind::Polygon, 0),
        Some(rect) if rect.wraps() => {
            let west = Rect { xmax: rect.xmin.max(180.0), ..rect };
            let east = Rect { xmin: rect.xmax.min(-180.0), ..rect };
            [start(Kind::MultiPolygon, 2), outline(Some(west)), outline(Some(east))].concat()
        }
        Some(Rect { xmin, ymin, xmax, ymax }) => {
            let ring = [xmin, ymin, xmin, ymax, xmax, ymax, xmax, ymin, xmin, ymin];
            let mut wkb = start(Kind::Polygon, 1);
            wkb.extend(5_u32.to_le_bytes());
            wkb.extend(ring.into_iter().flat_map(f64::to_le_bytes));
            wkb
        }
    }
}

/// Geometries in `encoding` as WKB, of which the same is known.
pub(crate) fn to_wkb(value: TypedExpr, encoding: GeometryEncoding) -> TypedExpr {
    let kernel =
        Kernel::new(DataType::BinaryView, move |args, _| Ok(Arc::new(encoding.to_wkb(&args[0])?)));
    let same = BoundsRule::Custom(Box::new(|stats| Some(stats[0].clone())));
    kernel.fallible().with_bounds(same).apply([value])
}

fn wkb_argument(args: &Args, index: usize) -> Result<TypedExpr> {
    match args.data_type(index) {
        DataType::BinaryView | DataType::Null => {
            convert(&args.values[index], &DataType::BinaryView)
        }
        _ => Err(Error::invalid(format_args!(
            "{} takes a geometry as argument {}: a column of them, WKB, or st_makeenvelope(…)",
            args.name,
            index + 1
        ))),
    }
}

pub(super) fn as_text(args: &Args) -> Result<TypedExpr> {
    let kernel = Kernel::new(DataType::Utf8View, |args, _| {
        let mut texts = StringViewBuilder::with_capacity(args[0].len());
        let mut text = Vec::new();
        let mut bytes = 0;
        for wkb in args[0].as_binary_view() {
            text.clear();
            wkb.map(|wkb| push_wkt(wkb, MAX_RESULT_BYTES, &mut text)).transpose()?;
            bytes += text.len();
            check_result_size(bytes)?;
            texts.append_option(wkb.map(|_| String::from_utf8_lossy(&text)));
        }
        Ok(Arc::new(texts.finish()))
    });
    Ok(kernel.fallible().apply([wkb_argument(args, 0)?]))
}

pub(crate) fn intersects_extent(args: &Args, edges: Edges) -> Result<TypedExpr> {
    let side = |index| match args.data_type(index) == DataType::Struct(box_fields()) {
        true => Ok(args.values[index].clone()),
        false => wkb_argument(args, index),
    };
    let sides = [side(0)?, side(1)?];
    let kernel = Kernel::new(DataType::Boolean, move |args, _| {
        let rows = row_count(args);
        let nulls = any_null(args);
        let [mut left, mut right] = [&args[0], &args[1]].map(|array| Side::new(array, edges));
        let mut matches = BooleanBufferBuilder::new(rows);
        for row in 0..rows {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            matches.append(is_valid && intersect(left.boxes(row)?, right.boxes(row)?, edges));
        }
        Ok(Arc::new(BooleanArray::new(matches.finish(), nulls)))
    });
    let rule = (0..2).find_map(|index| {
        let constant = sides[index].as_constant().filter(|value| value.is_valid(0))?;
        Some(bounds_rule(Side::new(constant, edges).boxes(0).ok()?.to_vec(), 1 - index, edges))
    });
    Ok(kernel.fallible().with_bounds(rule.unwrap_or(BoundsRule::Unknown)).apply(sides))
}

fn intersect(left: &[Rect], right: &[Rect], edges: Edges) -> bool {
    left.iter().any(|&a| right.iter().any(|&b| a.intersects(b, edges)))
}

/// A box never proves a match, since it does not tell of empty geometries.
fn bounds_rule(query: Vec<Rect>, other: usize, edges: Edges) -> BoundsRule {
    BoundsRule::Custom(Box::new(move |stats| {
        let ValueStats { extent, no_nulls, .. } = stats[other];
        let may_match = query.iter().any(|&it| extent.is_none_or(|e| e.may_intersect(it, edges)));
        let bit = |is_set: bool| Some(OrderKey::Number(i64::from(is_set).into()));
        Some(ValueStats { min: bit(false), max: bit(may_match), no_nulls, ..ValueStats::default() })
    }))
}

struct BoxColumn<'a>([&'a [f64]; 4]);

impl<'a> BoxColumn<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        let bound =
            |index| &array.as_struct().column(index).as_primitive::<Float64Type>().values()[..];
        Self([0, 1, 2, 3].map(bound))
    }

    /// Y has no way around, so its bounds may come in any order.
    fn get(&self, row: usize) -> Option<Rect> {
        let [xmin, ymin, xmax, ymax] = self.0.map(|bound| bound[row]);
        Rect::new([xmin, ymin, xmax, ymax]).or_else(|| Rect::new([xmin, ymax, xmax, ymin]))
    }
}

/// An argument, with the boxes of the row that was last asked for. So a constant is read once.
struct Side<'a> {
    array: &'a ArrayRef,
    values: SideValues<'a>,
    edges: Edges,
    row: Option<usize>,
    boxes: Vec<Rect>,
}

enum SideValues<'a> {
    Boxes(BoxColumn<'a>),
    Geometries(&'a BinaryViewArray),
}

impl<'a> Side<'a> {
    fn new(array: &'a ArrayRef, edges: Edges) -> Self {
        let values = match array.as_binary_view_opt() {
            Some(geometries) => SideValues::Geometries(geometries),
            None => SideValues::Boxes(BoxColumn::new(array)),
        };
        Self { array, values, edges, row: None, boxes: Vec::new() }
    }

    fn boxes(&mut self, row: usize) -> Result<&[Rect]> {
        let row = slot(self.array, row);
        if self.row.replace(row) != Some(row) {
            self.boxes.clear();
            match &self.values {
                SideValues::Boxes(boxes) => self.boxes.extend(boxes.get(row)),
                SideValues::Geometries(all) => {
                    Rect::push_boxes(all.value(row), self.edges, &mut self.boxes)?;
                }
            }
        }
        Ok(&self.boxes)
    }
}
