//! The box and the types of many geometries: as a footer has them, and while they are gathered.

use super::rect::{Edges, Extent, Rect};
use super::wkb::{GeometryType, Kind, Vertices, each_part};
use crate::Result;
use crate::thrift::{Reader, StructWriter, read_fields};

/// The least and the greatest value on each axis, NaN aside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoundingBox {
    /// X and Y.
    pub rect: Rect,
    /// Z, if any geometry has it.
    pub z: Option<[f64; 2]>,
    /// M, likewise.
    pub m: Option<[f64; 2]>,
}

// No bound is NaN.
impl Eq for BoundingBox {}

/// What a footer says of the geometries in a column chunk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GeospatialStatistics {
    /// The box around them all.
    pub bbox: Option<BoundingBox>,
    /// The ISO codes of their types; empty if those are not known.
    pub types: Vec<i32>,
}

impl GeospatialStatistics {
    /// The box, of a column with these `edges`.
    pub fn extent(&self, edges: Edges) -> Option<Extent> {
        let types = self.types.iter().map(|&code| GeometryType::from_code(code.cast_unsigned()));
        // The box of a multi-point has what lies between its members.
        let is_point = |it: Option<GeometryType>| it.is_some_and(|it| it.kind == Kind::Point);
        let has_edges = self.types.is_empty() || !types.into_iter().all(is_point);
        Some(Extent { rect: self.bbox?.rect, edges: has_edges.then_some(edges) })
    }

    /// A box that makes no sense is left out, since statistics only save work.
    pub(crate) fn read(reader: &mut Reader) -> Result<Self> {
        let mut bounds = [f64::NAN; 8];
        let mut types = Vec::new();
        read_fields!(reader, {
            (1, Struct) => read_fields!(reader, {
                (id @ 1..=8, Double) => bounds[id as usize - 1] = reader.double()?,
            })?,
            (2, List) => types = reader.list(Int, Reader::int)?,
        })?;
        let [xmin, xmax, ymin, ymax, zmin, zmax, mmin, mmax] = bounds;
        let rect = Rect::new([xmin, ymin, xmax, ymax]);
        let bbox =
            rect.map(|rect| BoundingBox { rect, z: range(zmin, zmax), m: range(mmin, mmax) });
        Ok(Self { bbox, types })
    }

    pub(crate) fn write(&self, fields: &mut StructWriter) {
        if let Some(BoundingBox { rect, z, m }) = self.bbox {
            let axes = [Some([rect.xmin, rect.xmax]), Some([rect.ymin, rect.ymax]), z, m];
            fields.nested(1, |fields| {
                for (id, axis) in [1, 3, 5, 7].into_iter().zip(axes) {
                    fields.optional(id, axis.map(|[min, _]| min));
                    fields.optional(id + 1, axis.map(|[_, max]| max));
                }
            });
        }
        fields.values(2, self.types.iter().copied());
    }
}

fn range(min: f64, max: f64) -> Option<[f64; 2]> {
    (min <= max).then_some([min, max])
}

/// The range of some vertices on each axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Intervals {
    min: [f64; 4],
    max: [f64; 4],
}

impl Default for Intervals {
    fn default() -> Self {
        Self { min: [f64::INFINITY; 4], max: [f64::NEG_INFINITY; 4] }
    }
}

impl Intervals {
    #[inline]
    pub fn add_vertices(&mut self, part: Vertices) {
        part.iter().for_each(|vertex| self.add(&Self { min: vertex, max: vertex }));
    }

    /// A comparison with NaN is false, which passes over it.
    #[inline]
    fn add(&mut self, more: &Self) {
        for axis in 0..4 {
            let (min, max) = (more.min[axis], more.max[axis]);
            self.min[axis] = if min < self.min[axis] { min } else { self.min[axis] };
            self.max[axis] = if max > self.max[axis] { max } else { self.max[axis] };
        }
    }

    #[inline]
    pub fn rect(&self) -> Option<Rect> {
        let ([xmin, xmax], [ymin, ymax]) = self.axis(0).zip(self.axis(1))?;
        Some(Rect { xmin, ymin, xmax, ymax })
    }

    fn axis(&self, axis: usize) -> Option<[f64; 2]> {
        range(self.min[axis], self.max[axis])
    }
}

/// What has been seen of some geometries.
#[derive(Clone, Copy, Debug, Default)]
pub struct GeometrySummary {
    intervals: Intervals,
    /// A bit for each type: eight times its axes, plus its kind.
    types: u32,
    has_unreadable: bool,
}

impl GeometrySummary {
    /// Counts a value in. If it is not WKB, nothing is known any more.
    #[inline]
    pub fn add(&mut self, wkb: &[u8]) {
        match each_part(wkb, |part| self.intervals.add_vertices(part)) {
            Ok(found) => self.types |= 1 << (found.code() / 1000 * 8 + found.kind as u32),
            Err(_) => self.has_unreadable = true,
        }
    }

    /// Counts in all that `other` has seen.
    pub fn merge(&mut self, other: &Self) {
        self.intervals.add(&other.intervals);
        self.types |= other.types;
        self.has_unreadable |= other.has_unreadable;
    }

    /// Whether every value was WKB. If not, the other answers mean nothing.
    pub fn is_complete(&self) -> bool {
        !self.has_unreadable
    }

    /// The types, in the order of their codes.
    pub fn types(&self) -> impl Iterator<Item = GeometryType> {
        let bits = (0..u32::BITS).filter(|bit| self.types >> bit & 1 == 1);
        bits.filter_map(|bit| GeometryType::from_code(bit / 8 * 1000 + bit % 8))
    }

    /// Whether the box of the vertices also holds these `edges`.
    pub fn bounds_edges(&self, edges: Edges) -> bool {
        edges == Edges::Planar || self.types().all(GeometryType::is_points)
    }

    /// The box of the vertices, unless X or Y has no value.
    pub fn bbox(&self) -> Option<BoundingBox> {
        let intervals = &self.intervals;
        Some(BoundingBox { rect: intervals.rect()?, z: intervals.axis(2), m: intervals.axis(3) })
    }

    /// What a footer may say, if anything.
    pub fn statistics(&self, edges: Edges) -> Option<GeospatialStatistics> {
        (self.is_complete() && self.types != 0).then(|| GeospatialStatistics {
            bbox: self.bbox().filter(|_| self.bounds_edges(edges)),
            types: self.types().map(|it| it.code().cast_signed()).collect(),
        })
    }
}
