//! Boxes in X and Y, which may cross the antimeridian.

use super::sphere;
use super::statistics::Intervals;
use super::wkb::each_part;
use crate::Result;

/// How the line between two vertices runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edges {
    /// Straight in X and Y.
    Planar,
    /// The shortest way over the globe, whose longitudes and latitudes they are.
    Spherical,
}

/// A box with its borders. If `xmin > xmax`, it has all X from `xmin` up and from `xmax` down.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are the specification's")]
pub struct Rect {
    pub xmin: f64,
    pub ymin: f64,
    pub xmax: f64,
    pub ymax: f64,
}

impl Rect {
    /// `None` if a bound is NaN, or those of Y are out of order.
    pub fn new([xmin, ymin, xmax, ymax]: [f64; 4]) -> Option<Self> {
        (ymin <= ymax && !xmin.is_nan() && !xmax.is_nan()).then_some(Self {
            xmin,
            ymin,
            xmax,
            ymax,
        })
    }

    /// The bounds, as [`Self::new`] takes them.
    pub fn to_array(self) -> [f64; 4] {
        [self.xmin, self.ymin, self.xmax, self.ymax]
    }

    /// Appends the boxes of a geometry: one in the plane, and on the sphere one for each point, line
    /// and ring, since no one box around several is the right one there. An empty one has none.
    #[inline]
    pub fn push_boxes(wkb: &[u8], edges: Edges, out: &mut Vec<Self>) -> Result<()> {
        let mut all = Intervals::default();
        each_part(wkb, |part| match edges {
            Edges::Planar => all.add_vertices(part),
            Edges::Spherical => out.extend(sphere::enclose(part)),
        })?;
        out.extend(all.rect());
        Ok(())
    }

    /// Whether it crosses the antimeridian.
    pub fn wraps(self) -> bool {
        self.xmin > self.xmax
    }

    /// Whether they share a point. On the sphere, the longitudes -180 and 180 are one.
    #[inline]
    pub fn intersects(self, other: Self, edges: Edges) -> bool {
        let reaches = [self.xmin <= other.xmax, other.xmin <= self.xmax];
        let in_x = match (self.wraps(), other.wraps()) {
            (false, false) => reaches[0] && reaches[1],
            (true, true) => true,
            _ => reaches[0] || reaches[1],
        };
        let at_antimeridian = |it: Self| it.wraps() || it.xmin <= -180.0 || it.xmax >= 180.0;
        let meet = || edges == Edges::Spherical && at_antimeridian(self) && at_antimeridian(other);
        (in_x || meet()) && self.ymin <= other.ymax && other.ymin <= self.ymax
    }

    /// A box around both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let both = Self {
            xmin: self.xmin.min(other.xmin),
            ymin: self.ymin.min(other.ymin),
            xmax: self.xmax.max(other.xmax),
            ymax: self.ymax.max(other.ymax),
        };
        match [self, other, both].map(Self::wraps) {
            [false, false, _] | [true, true, true] => both,
            _ => Self { xmin: both.xmin.min(-180.0), xmax: both.xmax.max(180.0), ..both },
        }
    }

    /// The same with every X.
    #[must_use]
    pub fn without_x(self) -> Self {
        Self { xmin: f64::NEG_INFINITY, xmax: f64::INFINITY, ..self }
    }
}

/// A box that metadata states for some geometries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// The box.
    pub rect: Rect,
    /// The edges that it was made for. `None` if there are only points.
    pub edges: Option<Edges>,
}

impl Extent {
    /// Whether one of the geometries, read with these `edges`, may have a box that meets `query`.
    pub fn may_intersect(self, query: Rect, edges: Edges) -> bool {
        /// In degrees, about 0.1 mm. Each library rounds a curve's extremes in its own way.
        const SLACK: f64 = 1e-9;
        let Rect { xmin, ymin, xmax, ymax } = self.rect;
        match (self.edges, edges) {
            (Some(own), _) if own != edges => true,
            // A shape with parts on both sides has a box of its own that spans the gap.
            (Some(Edges::Planar), _) if self.rect.wraps() => {
                self.rect.without_x().intersects(query, edges)
            }
            (_, Edges::Planar) => self.rect.intersects(query, edges),
            (_, Edges::Spherical) => {
                let (xmin, ymin, xmax, ymax) =
                    (xmin - SLACK, ymin - SLACK, xmax + SLACK, ymax + SLACK);
                let wide = Rect { xmin, ymin, xmax, ymax };
                let is_closed = wide.wraps() != self.rect.wraps();
                if is_closed { wide.without_x() } else { wide }.intersects(query, edges)
            }
        }
    }
}
