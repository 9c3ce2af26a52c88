//! Geometries in Well-Known Binary: their boxes, their statistics and their text.

mod rect;
mod sphere;
mod statistics;
#[cfg(test)]
mod tests;
pub mod wkb;
mod wkt;

pub use rect::{Edges, Extent, Rect};
pub use statistics::{BoundingBox, GeometrySummary, GeospatialStatistics};
pub use wkt::push_wkt;
