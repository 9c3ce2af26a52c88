//! A scan's columns as those of a request, and an answer's columns as the scan's.

use std::collections::{HashMap, HashSet};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{FieldRef, Fields, SchemaRef};
use colfmt_common::conform::conform;
use colfmt_flight_client::request;
use colfmt_scan::plan::{Columns, Plan};

use crate::filter::{Column, SelectItem};
use crate::{Error, Result};

/// The columns that an answer must have, and what a scan makes of them.
#[derive(Clone)]
pub struct Shape {
    pub schema: SchemaRef,
    received: Fields,
    /// For each column of `schema`, its position in `received`.
    sources: Vec<usize>,
}

impl Shape {
    /// The answer has just these columns.
    pub fn plain(schema: SchemaRef) -> Self {
        let received = schema.fields().clone();
        Self { sources: (0..received.len()).collect(), received, schema }
    }

    /// The scan's batch. Its types may be wider than those of the files that the server has read.
    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let changed = || Error::corrupt("the server sent other columns than were asked for");
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        if names.ne(self.received.iter().map(|field| field.name())) {
            return Err(changed());
        }
        let column = |(&source, field): (&usize, &FieldRef)| {
            conform(batch.column(source), field.data_type())
                .map_err(|error| error.with_column(field.name()))
        };
        let columns = self.sources.iter().zip(self.schema.fields()).map(column);
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )
        .map_err(|_| changed())
    }
}

/// What to ask for, so that the answer can give these `columns` of `plan`.
pub fn requested(columns: &Columns, plan: &Plan) -> (request::Columns, Shape) {
    let plain = || Shape::plain(plan.schema.clone());
    match columns {
        Columns::Named(names) => (request::Columns::Named(names.clone()), plain()),
        Columns::Selected(items) => (computed(items, plan.schema.fields()), plain()),
        Columns::Numbered(positions) => by_position(positions, plan),
    }
}

/// A request has only names, and a name gives all columns that share it, once.
fn by_position(positions: &[usize], plan: &Plan) -> (request::Columns, Shape) {
    let all = plan.snapshot.schema.fields();
    let mut namesakes = HashMap::<&str, Vec<usize>>::new();
    for (position, field) in all.iter().enumerate() {
        namesakes.entry(field.name()).or_default().push(position);
    }
    let mut seen = HashSet::new();
    let names = positions.iter().map(|&position| all[position].name());
    let names: Vec<String> = names.filter(|&name| seen.insert(name)).cloned().collect();
    let received: Vec<usize> = names.iter().flat_map(|name| &namesakes[&**name]).copied().collect();
    let places: HashMap<usize, usize> = received.iter().copied().zip(0..).collect();
    let shape = Shape {
        schema: plan.schema.clone(),
        received: received.iter().map(|&position| all[position].clone()).collect(),
        sources: positions.iter().map(|position| places[position]).collect(),
    };
    (request::Columns::Named(names), shape)
}

/// The SQL for each of the `output` columns of `items`, with `*` spelled out.
fn computed(items: &[SelectItem], output: &Fields) -> request::Columns {
    // Names are distinct, so there is at most one `*` that stands for any.
    let starred = output.len() - items.iter().filter_map(SelectItem::expr).count();
    let exprs = items.iter().flat_map(|item| match item.expr() {
        Some(expr) => vec![Some(expr)],
        None => vec![None; starred],
    });
    let pairs = output.iter().map(|field| field.name()).zip(exprs).map(|(name, expr)| {
        let sql = expr.map_or_else(|| Column::named(name).to_string(), ToString::to_string);
        (name.clone(), sql)
    });
    request::Columns::Computed(pairs.collect())
}
