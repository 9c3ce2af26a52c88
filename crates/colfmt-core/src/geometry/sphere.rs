//! The box of a line whose edges are arcs of great circles.
//!
//! It differs from that of the vertices in three ways: an edge takes the short way, which may cross
//! the antimeridian; an edge bends toward the nearer pole; and a ring may lie around a pole.

use super::rect::Rect;
use super::wkb::{Kind, Vertices};

type Vector = [f64; 3];

/// The box of a point, a line or a ring. A ring encloses the smaller part of the globe.
pub(super) fn enclose(part: Vertices) -> Option<Rect> {
    let mut vertices = part.iter().map(|[x, y, ..]| [x, y]).filter(|[x, y]| (x + y).is_finite());
    let mut last = vertices.next()?;
    let mut rect = Rect { xmin: last[0], ymin: last[1], xmax: last[0], ymax: last[1] };
    // Degrees east of the first vertex, counted on through the antimeridian.
    let [mut east, mut min_east, mut max_east] = [0.0; 3];
    // How far north it runs, weighted by the way east.
    let mut northing = 0.0;
    for next @ [x, y] in vertices {
        let step = x - last[0];
        let step = if step.abs() > 180.0 { step - 360.0 * (step / 360.0).round() } else { step };
        east += step;
        if east < min_east {
            (min_east, rect.xmin) = (east, x);
        } else if east > max_east {
            (max_east, rect.xmax) = (east, x);
        }
        northing += step * (y + last[1]);
        let apex = apex(last, next).unwrap_or(y);
        rect.ymin = rect.ymin.min(y).min(apex);
        rect.ymax = rect.ymax.max(y).max(apex);
        last = next;
    }
    let has_pole = part.owner.kind == Kind::Polygon && east.abs() > 180.0;
    if has_pole && northing * east >= 0.0 {
        rect.ymax = 90.0;
    } else if has_pole {
        rect.ymin = -90.0;
    }
    if has_pole || max_east - min_east >= 360.0 {
        (rect.xmin, rect.xmax) = (-180.0, 180.0);
    } else if rect.wraps() && rect.xmin - rect.xmax < 1e-6 && max_east - min_east < 180.0 {
        // Rounding has swapped two longitudes that are all but equal.
        (rect.xmin, rect.xmax) = (rect.xmax, rect.xmin);
    }
    Some(rect)
}

/// The latitude at which an edge turns from north to south or back, if it does.
fn apex(from: [f64; 2], to: [f64; 2]) -> Option<f64> {
    let [a, b] = [from, to].map(unit_vector);
    let normal = cross(a, b);
    let [rises_first, rises_last] = [a, b].map(|end| cross(normal, end)[2]);
    if rises_first * rises_last >= 0.0 {
        return None;
    }
    let highest = normal[0].hypot(normal[1]).atan2(normal[2].abs()).to_degrees();
    // The normal of a tiny edge is mostly rounding, but its apex is no further off than it is long.
    let length = (from[0] - to[0]).abs() + (from[1] - to[1]).abs();
    Some(highest.min(from[1].abs().max(to[1].abs()) + length).copysign(rises_first))
}

fn unit_vector(vertex: [f64; 2]) -> Vector {
    let [(sin_x, cos_x), (sin_y, cos_y)] = vertex.map(|degrees| degrees.to_radians().sin_cos());
    [cos_y * cos_x, cos_y * sin_x, sin_y]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}
