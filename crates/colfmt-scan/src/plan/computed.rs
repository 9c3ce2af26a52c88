//! Columns that are computed from those that are read.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::conform::conform;
use colfmt_common::metadata::Lineage;
use colfmt_common::nesting::{map_leaves, retyped};
use colfmt_common::{Error, Result};
use colfmt_expr::{BoundExpr, Column, SelectItem};
use colfmt_variant::WantedPath;
use foldhash::{HashMap, HashSet};

use super::projection::{Projection, select, with_layout};
use crate::snapshot::Snapshot;

/// A select list that is bound to a snapshot.
pub(super) struct ComputedColumns {
    /// The columns that are read, and their positions in the snapshot.
    pub inputs: SchemaRef,
    pub positions: Vec<usize>,
    pub fields: Vec<FieldRef>,
    outputs: Vec<Output>,
    /// The inputs of which only paths in a Variant are needed, by their positions in the snapshot.
    pub variants: HashMap<usize, VariantPaths>,
    /// The select list, with the values of its parameters.
    pub sql: String,
}

/// All that is needed of a column.
pub(super) struct VariantPaths {
    /// The struct fields that lead to the Variant.
    names: Vec<String>,
    paths: Vec<WantedPath>,
}

impl VariantPaths {
    fn of(outputs: &[Output]) -> HashMap<usize, Self> {
        let mut found = HashMap::<usize, Option<Self>>::default();
        for output in outputs {
            let expr = match output {
                Output::Column(position) => {
                    found.insert(*position, None);
                    continue;
                }
                Output::Computed(expr) => expr,
            };
            for operand in expr.operands() {
                let names = &operand.path()[1..];
                let first = || Some(Self { names: names.to_vec(), paths: Vec::new() });
                let known = found.entry(operand.positions()[0]).or_insert_with(first);
                match (known.as_mut().filter(|it| it.names == names), operand.variant_path()) {
                    (Some(known), Some(path)) => known.paths.push(path.clone()),
                    _ => *known = None,
                }
            }
        }
        found.into_iter().filter_map(|(position, paths)| Some((position, paths?))).collect()
    }

    /// The column may then come in any layout.
    pub fn request(&self, column: &FieldRef) -> FieldRef {
        WantedPath::request(column, &self.names, &self.paths)
    }
}

enum Output {
    /// A column as it is, by its position in the snapshot.
    Column(usize),
    Computed(BoundExpr),
}

impl ComputedColumns {
    /// `*` stands for the first `visible` columns.
    pub fn bind(
        items: &[SelectItem],
        projection: &Projection,
        snapshot: &Snapshot,
        visible: usize,
    ) -> Result<Self> {
        let stored = snapshot.schema.fields();
        let mut fields = Vec::new();
        let mut outputs = Vec::new();
        for item in items {
            let SelectItem::Expr(expr, name) = item else {
                fields.extend_from_slice(&stored[..visible]);
                outputs.extend((0..visible).map(Output::Column));
                continue;
            };
            let bound = BoundExpr::bind(expr, &snapshot.schema, &snapshot.limits)?;
            let own_name = expr.as_column().and(bound.column_name());
            let name = name.as_deref().or(own_name).map_or_else(
                || expr.as_column().map_or_else(|| expr.to_string(), Column::dotted),
                str::to_owned,
            );
            let position = bound
                .positions()
                .next()
                .filter(|path| own_name.is_some() && path.len() == 1)
                .map(|path| path[0]);
            fields.push(Arc::new(match position {
                Some(position) => stored[position].as_ref().clone().with_name(name),
                None => bound.field(name),
            }));
            outputs.push(position.map_or(Output::Computed(bound), Output::Column));
        }
        let mut names = HashSet::default();
        if let Some(twice) = fields.iter().find(|field| !names.insert(field.name())) {
            let cause = format_args!(
                "two columns are named {:?}; give one another name with AS",
                twice.name()
            );
            return Err(Error::invalid(cause));
        }
        let styled = projection.resolve(&fields.into(), &snapshot.name)?;
        let sql =
            items.iter().map(|item| item.expr().map_or_else(|| "*".into(), ToString::to_string));
        let sql = Vec::from_iter(sql).join(", ");
        Ok(Self::new(stored, styled.into_iter().map(|(_, field)| field).collect(), outputs, sql))
    }

    fn new(stored: &Fields, fields: Vec<FieldRef>, outputs: Vec<Output>, sql: String) -> Self {
        // A column that comes out as it is, is read in that type. Others are quickest as views.
        let mut kept = HashMap::default();
        let mut paths = Vec::new();
        let typed = |(output, field): (Output, &FieldRef)| match output {
            Output::Column(position) => {
                kept.insert(position, field.data_type().clone());
                paths.push(vec![position]);
                output
            }
            Output::Computed(expr) => {
                paths.extend(expr.positions().map(<[usize]>::to_vec));
                Output::Computed(expr.with_data_type(field.data_type().clone()))
            }
        };
        let outputs: Vec<_> = outputs.into_iter().zip(&fields).map(typed).collect();
        let variants = VariantPaths::of(&outputs);
        paths.sort_unstable();
        let input = |(position, field): (usize, FieldRef)| match kept.remove(&position) {
            Some(data_type) => (position, retyped(&field, data_type)),
            None if variants.contains_key(&position) => (position, field),
            None => (position, map_leaves(&field, &|leaf| with_layout(leaf, true))),
        };
        let (positions, inputs): (Vec<_>, Vec<_>) =
            select(stored, &paths).into_iter().map(input).unzip();
        Self { inputs: Arc::new(Schema::new(inputs)), positions, fields, outputs, variants, sql }
    }

    /// Where each of its columns has its values from, by positions in the snapshot.
    pub fn lineage(&self) -> Vec<Lineage> {
        let lineage = |output: &Output| match output {
            Output::Column(position) => Lineage::Column(*position),
            Output::Computed(expr) => Lineage::Computed(expr.positions().map(|it| it[0]).collect()),
        };
        self.outputs.iter().map(lineage).collect()
    }

    /// The columns of `schema`, from so many `rows` of the inputs.
    pub fn compute(
        &self,
        inputs: Vec<ArrayRef>,
        rows: usize,
        schema: &Schema,
    ) -> Result<Vec<ArrayRef>> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let mut read = self.inputs.clone();
        if !self.variants.is_empty() {
            let fields =
                read.fields().iter().zip(&inputs).map(|(field, array)| {
                    Field::new(field.name(), array.data_type().clone(), true)
                });
            read = Arc::new(Schema::new(fields.collect::<Fields>()));
        }
        let batch = RecordBatch::try_new_with_options(read, inputs, &options)?;
        let column = |(output, field): (&Output, &FieldRef)| {
            let values = match output {
                Output::Column(position) => Ok(batch
                    .column(self.positions.partition_point(|other| other < position))
                    .clone()),
                Output::Computed(expr) => expr.evaluate(&batch),
            };
            values
                .and_then(|values| conform(&values, field.data_type()))
                .map_err(|error| error.with_column(field.name()))
        };
        self.outputs.iter().zip(schema.fields()).map(column).collect()
    }
}
