//! Boxes around stretches of geometries: from a chunk's own statistics, or from the bounds of the
//! columns that have each row's box.

use colfmt_common::Result;
use colfmt_common::geometry::GeometryEncoding;
use colfmt_common::metadata::GeometryColumn;
use colfmt_core::geometry::wkb::Kind;
use colfmt_core::geometry::{Edges, Extent, Rect};
use colfmt_expr::{Condition, ValueStats};
use colfmt_scan::PruningStage;
use colfmt_scan::fragment::{PruneResult, RangeStats};
use colfmt_scan::selection::Selection;

use super::trust::node_at;
use super::{Chunk, LeafCondition, bounds, page_index};
use crate::geometry::{annotated_edges, widened};
use crate::read::{ParquetFile, ParquetPart};

/// The answer to `subject`, if it asks for the statistics of geometries and `stage` can have any.
pub(super) fn judge(
    part: &ParquetPart,
    stage: PruningStage,
    subject: &LeafCondition,
    rows: &Selection,
) -> Result<Option<PruneResult>> {
    let file = &*part.file;
    let operand = subject.condition.operand();
    let may_be_geometry = operand.stored_type().is_binary() || operand.stored_type().is_nested();
    let has_boxes = matches!(stage, PruningStage::Statistics | PruningStage::PageIndex);
    if !subject.condition.is_probe() || !may_be_geometry || !has_boxes {
        return Ok(None);
    }
    let positions = operand.positions();
    let Some(geometry) = file.geometry(&file.geo_metadata(), positions) else { return Ok(None) };
    let covering = Covering::read(part, stage, &geometry, positions, rows)?;
    let annotation = node_at(&file.footer, positions).and_then(|node| node.logical_type.as_ref());
    let edges = annotated_edges(annotation).unwrap_or(geometry.edges);
    let mut ranges = Vec::new();
    for chunk @ Chunk { metadata, rows } in &subject.chunks {
        let own = metadata.statistics.geospatial.as_ref().and_then(|it| it.extent(edges));
        let own = own.filter(|_| stage == PruningStage::Statistics);
        let nulls = subject.trust.chunk_nulls(metadata);
        let (no_nulls, all_null) = subject.nulls(nulls, rows.len());
        let no_values = all_null && own.is_none();
        let stats = ValueStats { no_nulls, no_values, no_nans: true, ..ValueStats::default() };
        let mut start = rows.start;
        while start < rows.end {
            let (extent, end) = match (own, &covering) {
                (None, Some(covering)) => covering.extent_from(start, chunk),
                _ => (own, rows.end),
            };
            if extent.is_some() || no_values {
                let stats = ValueStats { extent, ..stats.clone() };
                ranges.push(RangeStats { rows: start..end, stats, values: None });
            }
            start = end;
        }
    }
    let missing = match stage {
        PruningStage::Statistics => "no bounding boxes",
        _ => "no covering with a page index",
    };
    Ok(Some(subject.answer(missing, ranges)))
}

/// What is known of the columns that have each row's `xmin`, `ymin`, `xmax` and `ymax`.
struct Covering {
    probes: [Condition; 4],
    ranges: Vec<Vec<RangeStats>>,
    /// Whether the columns are the X and Y of points themselves.
    is_points: bool,
    edges: Option<Edges>,
}

impl Covering {
    fn read(
        part: &ParquetPart,
        stage: PruningStage,
        geometry: &GeometryColumn,
        positions: &[usize],
        rows: &Selection,
    ) -> Result<Option<Self>> {
        let file = &*part.file;
        let axes = point_axes(file, geometry, positions);
        let is_points = axes.is_some();
        let Some(columns) = axes.or_else(|| file.covering(geometry)) else { return Ok(None) };
        let probes = columns.map(|positions| Condition::probe_at(&file.schema, &positions));
        let subjects = probes.iter().map(|probe| LeafCondition::new(part, probe, rows));
        let Some(subjects) = subjects.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let results = match stage {
            PruningStage::PageIndex => page_index::judge(part, &subjects)?,
            _ => subjects.iter().map(bounds::judge_chunks).collect(),
        };
        let ranges = results.into_iter().map(|result| match result {
            PruneResult::Stats { ranges, .. } => ranges,
            _ => Vec::new(),
        });
        let ranges = ranges.collect();
        // Writers make a covering of the vertices, so it holds no curved edge.
        let types = &geometry.types;
        let has_edges = types.is_empty() || !types.iter().all(|name| name.starts_with("Point"));
        let edges = (has_edges && !is_points).then_some(Edges::Planar);
        Ok(Some(Self { probes, ranges, is_points, edges }))
    }

    /// The box of some rows from `start` on, and where they end.
    fn extent_from(&self, start: usize, chunk: &Chunk) -> (Option<Extent>, usize) {
        let mut end = chunk.rows.end;
        let bounds = [0, 1, 2, 3].map(|column| {
            let ranges = &self.ranges[column];
            let range = ranges.get(ranges.partition_point(|it| it.rows.end <= start))?;
            let has_start = range.rows.start <= start;
            end = end.min(if has_start { range.rows.end } else { range.rows.start });
            let ValueStats { min, max, .. } = &range.stats;
            has_start.then_some([min.as_ref()?.to_float()?, max.as_ref()?.to_float()?])
        });
        (self.enclose(bounds).map(|rect| Extent { rect, edges: self.edges }), end)
    }

    fn enclose(&self, [xmin, ymin, xmax, ymax]: [Option<[f64; 2]>; 4]) -> Option<Rect> {
        let (xmin, xmax) = (xmin?, xmax?);
        let outer = [xmin[0], ymin?[0], xmax[1], ymax?[1]];
        let widen =
            |at: usize| widened(outer[at], self.probes[at].operand().stored_type(), at >= 2);
        let rect = Rect::new([0, 1, 2, 3].map(widen))?;
        Some(if !self.is_points && may_wrap(xmin, xmax) { rect.without_x() } else { rect })
    }
}

/// Whether a row may have `xmin > xmax`, given the ranges of both. Other rows can hide one that
/// does. But if it spans under half the globe, its longitudes lie over 180 degrees apart.
fn may_wrap(xmin: [f64; 2], xmax: [f64; 2]) -> bool {
    let is_certain = xmin[0] > xmax[0] || xmin[1] > xmax[1];
    let may_be_degrees = xmax[0] >= -180.0 && xmin[1] <= 360.0;
    is_certain || may_be_degrees && xmin[1] - xmax[0] > 180.0
}

/// Native points are their own covering.
fn point_axes(
    file: &ParquetFile,
    geometry: &GeometryColumn,
    positions: &[usize],
) -> Option<[Vec<usize>; 4]> {
    let axes = [0, 1, 0, 1].map(|axis| [positions, &[axis]].concat());
    let is_named = |axis: &[usize], name| {
        super::column_at(file, axis).is_some_and(|column| column.field.name() == name)
    };
    let is_point = geometry.encoding == GeometryEncoding::Native(Kind::Point);
    (is_point && is_named(&axes[0], "x") && is_named(&axes[1], "y")).then_some(axes)
}
