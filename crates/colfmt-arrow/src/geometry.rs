//! What one Parquet file says of a column of geometries.

use arrow_schema::DataType;
use colfmt_common::metadata::{GeoMetadata, GeometryColumn};
use colfmt_core::geometry::Edges;
use colfmt_core::metadata::{LogicalType, NodeKind, SchemaNode};

use crate::prune::column_at;
use crate::read::ParquetFile;

/// The edges for which the statistics of a leaf with this annotation were made.
pub(crate) fn annotated_edges(annotation: Option<&LogicalType>) -> Option<Edges> {
    match annotation? {
        LogicalType::Geometry { .. } => Some(Edges::Planar),
        LogicalType::Geography { .. } => Some(Edges::Spherical),
        _ => None,
    }
}

impl ParquetFile {
    /// Its own key. A table may have given its columns other names, and has other rows.
    pub(crate) fn geo_metadata(&self) -> GeoMetadata {
        GeoMetadata::parse(self.footer.value("geo").map(|text| &text[..]))
    }

    /// What is said of the column or struct field at `positions`, if it holds geometries.
    pub(crate) fn geometry(
        &self,
        geo: &GeoMetadata,
        positions: &[usize],
    ) -> Option<GeometryColumn> {
        let field = &column_at(self, positions)?.field;
        let name = self.footer.schema.fields().get(positions[0])?.name.as_str();
        geo.column((positions.len() == 1).then_some(name), field)
    }

    /// The positions of the fields that have each row's `xmin`, `ymin`, `xmax` and `ymax`.
    pub(crate) fn covering(&self, geometry: &GeometryColumn) -> Option<[Vec<usize>; 4]> {
        let locate = |path: &Vec<String>| {
            let positions = positions_of(self.footer.schema.fields(), path)?;
            let data_type = column_at(self, &positions)?.field.data_type();
            matches!(data_type, DataType::Float32 | DataType::Float64).then_some(positions)
        };
        let [xmin, ymin, xmax, ymax] = geometry.covering.as_ref()?.each_ref().map(locate);
        Some([xmin?, ymin?, xmax?, ymax?])
    }
}

/// A bound of a covering, widened by what rounding to the nearest 32-bit float may have cost.
pub(crate) fn widened(bound: f64, stored: &DataType, is_upper: bool) -> f64 {
    match (stored, is_upper) {
        (DataType::Float32, true) => (bound as f32).next_up().into(),
        (DataType::Float32, false) => (bound as f32).next_down().into(),
        _ => bound,
    }
}

fn positions_of(mut nodes: &[SchemaNode], path: &[String]) -> Option<Vec<usize>> {
    let step = |name: &String| {
        let position = nodes.iter().position(|node| node.name == *name)?;
        nodes = match &nodes[position].kind {
            NodeKind::Group(children) => children,
            NodeKind::Leaf(_) => &[],
        };
        Some(position)
    };
    path.iter().map(step).collect()
}
