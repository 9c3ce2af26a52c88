//! Calls whose meaning depends on what the schema's metadata says of their geometries.

use colfmt_common::Result;
use colfmt_common::geometry::GeometryEncoding;
use colfmt_common::metadata::{GeoMetadata, GeometryColumn};
use colfmt_core::geometry::Edges;

use super::Binder;
use crate::functions::args::Args;
use crate::functions::geometry::{envelope_box, intersects_extent, to_wkb};
use crate::syntax::expr::{Expr, Op, Position};
use crate::typed::names::children;
use crate::typed::node::TypedExpr;

const INTERSECTS: &str = "st_intersects_extent";
const ENVELOPE: &str = "st_makeenvelope";

impl Binder<'_> {
    /// `bind` is the function for WKB with straight edges.
    pub(super) fn geometry_call(
        &mut self,
        expr: &Expr,
        name: &str,
        bind: fn(&Args) -> Result<TypedExpr>,
    ) -> Result<TypedExpr> {
        let here = |error| Position::locate(expr.position, error);
        let geo = GeoMetadata::of(self.metadata);
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for arg in &expr.args {
            let is_envelope = matches!(&arg.op, Op::Call(name) if name == ENVELOPE);
            if name == INTERSECTS && is_envelope && arg.args.len() == 4 {
                let bounds = arg.args.iter().map(|it| self.value(it)).collect::<Result<_>>()?;
                let envelope = envelope_box(&Args { name: ENVELOPE, values: bounds });
                values.push(envelope.map_err(|error| Position::locate(arg.position, error))?);
                continue;
            }
            let value = self.value(arg)?;
            let first = columns.len();
            columns.extend(value.inputs.iter().filter_map(|&input| self.geometry(&geo, input)));
            values.push(match columns.get(first).map(|(_, column)| column.encoding) {
                Some(native @ GeometryEncoding::Native(_)) if value.data_type.is_nested() => {
                    to_wkb(value, native)
                }
                _ => value,
            });
        }
        for [(place, first), (column, other)] in columns.array_windows() {
            let checked = other.check_comparable(first, &format!("column {place:?}"));
            checked.map_err(|error| error.with_column(column))?;
        }
        let args = Args { name, values };
        match columns.iter().any(|(_, column)| column.edges == Edges::Spherical) {
            true if name == INTERSECTS => intersects_extent(&args, Edges::Spherical).map_err(here),
            _ => bind(&args).map_err(here),
        }
    }

    /// The name of an input and what is said of it, if it holds geometries.
    fn geometry(&self, geo: &GeoMetadata, input: usize) -> Option<(String, GeometryColumn)> {
        let operand = &self.inputs[input];
        let (&first, deeper) = operand.positions().split_first()?;
        let field =
            deeper.iter().try_fold(self.fields.get(first)?, |it, &at| children(it)?.get(at))?;
        let name = deeper.is_empty().then_some(field.name().as_str());
        Some((operand.name(), geo.column(name, field)?))
    }
}
