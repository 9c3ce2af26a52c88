//! Scans, counts and takes that the server carries out.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use colfmt_flight_client::request::{Request, Strings};
use colfmt_scan::context::ScanContext;
use colfmt_scan::plan::{Columns, Plan, ScanOptions, TakenRows};
use colfmt_scan::selection::Selection;
use colfmt_scan::snapshot::{BatchIterator, BatchSource, Snapshot};

use super::ServedTable;
use super::columns::{Shape, requested};
use crate::{Error, Result};

/// A longer list of rows goes in several requests, since a server limits their size.
const MAX_REQUEST_ROWS: usize = 1 << 15;

/// In each of these, `plan` is that of `options` over the table's own snapshot.
impl ServedTable {
    /// A plan that gives the same batches, by reading the server's answer.
    pub fn scan(
        &self,
        options: &ScanOptions,
        plan: &Plan,
        context: &Arc<ScanContext>,
    ) -> Result<Plan> {
        let (request, shape) = with_columns(options, plan);
        let source = Query { table: self.clone(), request, shape, context: context.clone() };
        let snapshot = Snapshot::sequential(Arc::new(source), plan.snapshot.limits)?;
        let options = ScanOptions { batch_size: options.batch_size, ..ScanOptions::default() };
        Plan::new(&Arc::new(snapshot), &options)
    }

    pub fn count(
        &self,
        options: &ScanOptions,
        plan: Plan,
        context: &Arc<ScanContext>,
    ) -> Result<u64> {
        if options.filter.is_none() && plan.snapshot.num_rows().is_some() {
            return Ok(plan.count(context)? as u64);
        }
        let request = Request { count: true, ..choice_of_rows(options) };
        let schema = Schema::new(vec![Field::new("count", DataType::Int64, false)]);
        let batches = self.read(request, Shape::plain(schema.into()), Some(context.clone()))?;
        let batches = self.collect_at_most(1, batches)?;
        let mut counts = batches.iter().flat_map(|it| it.column(0).as_primitive::<Int64Type>());
        let count = counts.next().flatten().and_then(|count| count.try_into().ok());
        count.ok_or_else(|| Error::corrupt("the server sent no count").with_file(self.name()))
    }

    pub fn take(
        &self,
        rows: &[u64],
        options: &ScanOptions,
        plan: &Plan,
        context: &Arc<ScanContext>,
    ) -> Result<TakenRows> {
        rows.iter().try_for_each(|&row| plan.snapshot.check_row(row).map(drop))?;
        let (mut request, shape) = with_columns(options, plan);
        let mut batches = Vec::new();
        for rows in rows.chunks(MAX_REQUEST_ROWS) {
            request.rows = Some(rows.to_vec());
            let answer = self.read(request.clone(), shape.clone(), Some(context.clone()))?;
            for batch in self.collect_at_most(rows.len(), answer)? {
                request.limit = request.limit.map(|limit| limit.saturating_sub(batch.num_rows()));
                batches.push(batch);
            }
        }
        Ok(TakenRows::in_order(shape.schema, batches))
    }

    /// The rows of `count` scans, which each test as many.
    pub fn split(
        options: &ScanOptions,
        table_rows: u64,
        plan: &Plan,
        count: usize,
    ) -> Vec<Selection> {
        let all = options.rows.clone().unwrap_or_else(|| Selection::all(plan.snapshot.rows));
        let rows = all.count().min(table_rows as usize).min(options.limit.unwrap_or(usize::MAX));
        let cut = |share: usize| (rows as u128 * share as u128 / count as u128) as usize;
        (0..count).map(|share| all.window(cut(share)..cut(share + 1))).collect()
    }

    /// All of `batches`, which a faulty server cannot make longer than so many `rows`.
    pub(super) fn collect_at_most(
        &self,
        mut rows: usize,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Vec<RecordBatch>> {
        let too_many = || Error::corrupt("the server sent more rows than were asked for");
        let counted = batches.map(|batch| {
            let batch = batch?;
            rows = rows.checked_sub(batch.num_rows()).ok_or_else(too_many)?;
            Ok(batch)
        });
        counted.collect::<Result<_>>().map_err(|error| error.with_file(self.name()))
    }

    /// The batches of `request`. Their bytes count for `context`.
    pub(super) fn read(
        &self,
        request: Request,
        shape: Shape,
        context: Option<Arc<ScanContext>>,
    ) -> Result<BatchIterator> {
        context.iter().for_each(|context| context.traffic.metadata.add(0, 1));
        let name = self.name().to_owned();
        let batches = match request.count || request.rows.is_some() {
            true => self.client.get(&self.pinned(request))?,
            false => self.ask(request)?.into_iter(),
        };
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            context.iter().for_each(|context| count_bytes(&batch, context));
            shape.apply(&batch).map_err(|error| error.with_file(&name))
        })))
    }
}

/// A request that is sent when its rows are first read.
struct Query {
    table: ServedTable,
    request: Request,
    shape: Shape,
    context: Arc<ScanContext>,
}

impl BatchSource for Query {
    fn name(&self) -> &str {
        self.table.name()
    }

    fn schema(&self) -> SchemaRef {
        self.shape.schema.clone()
    }

    fn batches(&self) -> Result<BatchIterator> {
        // Polars and others find a schema this way.
        if self.request.limit == Some(0) {
            return Ok(Box::new(std::iter::empty()));
        }
        self.table.read(self.request.clone(), self.shape.clone(), Some(self.context.clone()))
    }
}

fn choice_of_rows(options: &ScanOptions) -> Request {
    let ranges =
        |rows: &Selection| rows.ranges().map(|it| (it.start as u64, it.end as u64)).collect();
    Request {
        filter: options.filter.as_ref().map(ToString::to_string),
        limit: options.limit,
        row_ranges: options.rows.as_ref().filter(|rows| !rows.is_all()).map(ranges),
        ..Request::default()
    }
}

fn with_columns(options: &ScanOptions, plan: &Plan) -> (Request, Shape) {
    let projection = &options.projection;
    // With a filter, "all" would be the columns of only those files that it leaves.
    let all = || Columns::Numbered((0..plan.schema.fields().len()).collect());
    let columns = projection.columns.clone().or_else(|| options.filter.as_ref().map(|_| all()));
    let (columns, shape) = columns.map(|columns| requested(&columns, plan)).unzip();
    let request = Request {
        columns,
        strings: projection.views.map(|views| if views { Strings::View } else { Strings::Offsets }),
        dictionaries: projection.dictionaries.clone(),
        ..choice_of_rows(options)
    };
    (request, shape.unwrap_or_else(|| Shape::plain(plan.schema.clone())))
}

fn count_bytes(batch: &RecordBatch, context: &ScanContext) {
    fn bytes(array: &ArrayData) -> usize {
        let buffers = array.buffers().iter().chain(array.nulls().map(|nulls| nulls.buffer()));
        buffers.map(|buffer| buffer.len()).chain(array.child_data().iter().map(bytes)).sum()
    }
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        context.traffic.column(field.name()).add(bytes(&column.to_data()) as u64, 0);
    }
}
