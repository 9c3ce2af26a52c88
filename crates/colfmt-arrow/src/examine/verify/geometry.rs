//! Each geometry must be WKB, lie in the boxes that are stated for it, and be of a stated type.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::metadata::{GeoMetadata, GeometryColumn};
use colfmt_common::{Error, Result};
use colfmt_core::ErrorKind;
use colfmt_core::geometry::wkb::each_part;
use colfmt_core::geometry::{BoundingBox, Edges, GeospatialStatistics, Rect};
use colfmt_scan::check::{Problem, ProblemKind};
use colfmt_scan::fragment::{ColumnReader, ColumnRequest, Fragment, Purpose};
use colfmt_scan::selection::Selection;

use super::FileVerifier;
use crate::geometry::widened;
use crate::prune::column_at;
use crate::read::ParquetFile;
use crate::schema::ColumnShape;

const BATCH_ROWS: usize = 1024;

/// A column or struct field that holds geometries, with its positions.
pub(super) type Located = (Vec<usize>, GeometryColumn);

/// All of the file's that lie outside lists.
pub(super) fn find(file: &ParquetFile) -> Vec<Located> {
    fn visit(file: &ParquetFile, geo: &GeoMetadata, positions: Vec<usize>, out: &mut Vec<Located>) {
        if let Some(geometry) = file.geometry(geo, &positions) {
            out.push((positions, geometry));
        } else if let Some(ColumnShape::Struct(fields)) =
            column_at(file, &positions).map(|column| &column.shape)
        {
            (0..fields.len())
                .for_each(|at| visit(file, geo, [&positions[..], &[at]].concat(), out));
        }
    }
    let geo = file.geo_metadata();
    let mut found = Vec::new();
    (0..file.columns.len()).for_each(|at| visit(file, &geo, vec![at], &mut found));
    found
}

/// The first row of the row group that each claim is false of.
pub(super) fn check(verifier: &FileVerifier, group: usize, located: &Located) -> Vec<Problem> {
    let (positions, geometry) = located;
    let file = &verifier.file;
    let Some(leaf) = column_at(file, positions).map(|it| it.leaves.start) else {
        return Vec::new();
    };
    let chunk = file.chunk(group, leaf).ok();
    let statistics = chunk.and_then(|chunk| chunk.statistics.geospatial).unwrap_or_default();
    let mut claims = Claims { geometry, statistics: *statistics, refuted: BTreeMap::new() };
    // The check of each chunk itself tells why it cannot be read.
    let _ = claims.check_rows(verifier, group, positions);
    let problem = |(_, (kind, message))| {
        let error = Error::corrupt(message).with_column(&verifier.leaves[leaf].path);
        Problem::new(kind, verifier.locate_error(error, group))
    };
    claims.refuted.into_iter().map(problem).collect()
}

struct Claims<'a> {
    geometry: &'a GeometryColumn,
    statistics: GeospatialStatistics,
    /// By what made the claim.
    refuted: BTreeMap<&'static str, (ProblemKind, String)>,
}

impl Claims<'_> {
    fn check_rows(&mut self, verifier: &FileVerifier, group: usize, own: &[usize]) -> Result<()> {
        let mut geometries = FieldReader::new(verifier, group, own)?;
        let covering = verifier.file.covering(self.geometry);
        let bounds = covering.iter().flatten().map(|it| FieldReader::new(verifier, group, it));
        let mut bounds = bounds.collect::<Result<Vec<_>>>()?;
        let rows = verifier.file.footer.row_groups[group].rows;
        for first in (0..rows).step_by(BATCH_ROWS) {
            check_interrupt()?;
            let count = BATCH_ROWS.min(rows - first);
            let values = self.geometry.encoding.to_wkb(&geometries.read(count)?)?;
            let read = |(at, reader): (usize, &mut FieldReader)| reader.read_bounds(count, at >= 2);
            let bounds = bounds.iter_mut().enumerate().map(read).collect::<Result<Vec<_>>>()?;
            for (row, wkb) in values.iter().enumerate() {
                let covering = covering.is_some().then(|| [0, 1, 2, 3].map(|at| bounds[at][row]));
                wkb.into_iter().for_each(|wkb| self.check_row(first + row, wkb, covering));
            }
        }
        Ok(())
    }

    fn check_row(&mut self, row: usize, wkb: &[u8], covering: Option<[f64; 4]>) {
        let covering = covering.map(|[xmin, ymin, xmax, ymax]| Rect { xmin, ymin, xmax, ymax });
        let boxes = [
            ("the statistics' box", self.statistics.bbox),
            ("the geo key's box", self.geometry.bbox),
            ("its covering's box", covering.map(|rect| BoundingBox { rect, z: None, m: None })),
        ];
        let mut outside = [None; 3];
        let walked = each_part(wkb, |part| {
            for ((_, bbox), found) in boxes.iter().zip(&mut outside) {
                let is_outside =
                    |vertex: &_| bbox.is_some_and(|it| !holds(it, *vertex, self.geometry.edges));
                *found = found.or_else(|| part.iter().find(is_outside));
            }
        });
        let own = match walked {
            Ok(own) => own,
            Err(error) if error.kind() == ErrorKind::Unsupported => return,
            Err(error) => {
                return self.refute("WKB", ProblemKind::Value, || format!("row {row}: {error}"));
            }
        };
        for ((place, bbox), vertex) in boxes.into_iter().zip(outside) {
            if let Some((bbox, [x, y, ..])) = bbox.zip(vertex) {
                let stated = bbox.rect.to_array();
                let cause =
                    || format!("row {row} has a vertex at ({x} {y}), outside {place} {stated:?}");
                self.refute(place, ProblemKind::Statistics, cause);
            }
        }
        let (codes, names) = (&self.statistics.types, &self.geometry.types);
        // GeoParquet 1 has no names for M, and its writers differ on how to do without.
        let lacks_name = !names.is_empty() && !own.has_m && !names.contains(&own.to_string());
        let lacks_code = !codes.is_empty() && !codes.contains(&own.code().cast_signed());
        for (place, is_lacking) in [("the statistics", lacks_code), ("the geo key", lacks_name)] {
            if is_lacking {
                let cause =
                    || format!("row {row} is a {own}, which is not among the types in {place}");
                self.refute(place, ProblemKind::Statistics, cause);
            }
        }
    }

    fn refute(&mut self, claim: &'static str, kind: ProblemKind, cause: impl FnOnce() -> String) {
        self.refuted.entry(claim).or_insert_with(|| (kind, cause()));
    }
}

/// Bounds in JSON, and those of curves, may be off in their last digits.
fn holds(bbox: BoundingBox, [x, y, z, m]: [f64; 4], edges: Edges) -> bool {
    let around = |value: f64| {
        let slack = if edges == Edges::Spherical { 1e-9 } else { value.abs().min(1e300) * 1e-14 };
        [value - slack, value + slack]
    };
    let within = |value: f64, range: Option<[f64; 2]>| {
        let [low, high] = around(value);
        value.is_nan() || range.is_none_or(|[min, max]| min <= high && low <= max)
    };
    let ([xmin, xmax], [ymin, ymax]) = (around(x), around(y));
    let vertex = Rect::new([xmin, ymin, xmax, ymax]);
    vertex.is_none_or(|it| bbox.rect.intersects(it, edges))
        && within(z, bbox.z)
        && within(m, bbox.m)
}

/// Reads a column or a struct's field in one row group.
struct FieldReader {
    column: Box<dyn ColumnReader>,
    deeper: Vec<usize>,
}

impl FieldReader {
    fn new(verifier: &FileVerifier, group: usize, positions: &[usize]) -> Result<Self> {
        let file = &verifier.file;
        let rows = file.group_starts[group]..file.group_starts[group + 1];
        let field = file.columns[positions[0]].field.clone();
        let request = ColumnRequest { index: positions[0], field, purpose: Purpose::Output };
        let part = file.clone().part(rows.clone(), verifier.context.clone());
        let column = part.readers(&[request], &Selection::all(rows.len()))?.swap_remove(0);
        Ok(Self { column, deeper: positions[1..].to_vec() })
    }

    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.deeper.iter().try_fold(self.column.read(rows)?, |parent, &position| {
            let child = parent.as_struct().column(position);
            let Some(valid) = parent.nulls() else { return Ok(child.clone()) };
            Ok(nullif(child, &BooleanArray::from(!valid.inner()))?)
        })
    }

    /// A null is NaN, so that its box holds nothing.
    fn read_bounds(&mut self, rows: usize, is_upper: bool) -> Result<Vec<f64>> {
        let stored = self.read(rows)?;
        let doubles = arrow_cast::cast(&stored, &DataType::Float64)?;
        let widen =
            |bound: Option<f64>| widened(bound.unwrap_or(f64::NAN), stored.data_type(), is_upper);
        Ok(doubles.as_primitive::<Float64Type>().iter().map(widen).collect())
    }
}
