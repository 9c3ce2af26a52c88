//! A dataset as a table, and the plan for one scan of it.

use std::sync::Arc;

use async_trait::async_trait;
use colfmt::scan::Strings;
use colfmt::{Dataset, Filter, Scan};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DFSchema, DataFusionError, Result, Statistics};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExecBuilder;

use crate::estimate::narrow;
use crate::exec::{ColfmtExec, Request};
use crate::filter::{Pushed, translate};
use crate::statistics::{self, Profiles};

/// A [`Dataset`] as a DataFusion table.
///
/// Columns, filters and limits are pushed into the scan, which reads and decodes on threads of its
/// own. The table has the rows that the dataset had when it was opened.
///
/// ```
/// use std::sync::Arc;
///
/// use colfmt::Dataset;
/// use colfmt_datafusion::DatasetTable;
/// use datafusion::prelude::SessionContext;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # std::env::set_current_dir("../colfmt/samples")?;
/// let context = SessionContext::new();
/// let dataset = Dataset::open_async("shards").await?;
/// context.register_table("shards", Arc::new(DatasetTable::new(dataset)?))?;
/// assert_eq!(context.sql("SELECT text FROM shards WHERE id > 6").await?.count().await?, 3);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct DatasetTable {
    /// Of every row and column.
    scan: Scan,
    schema: Arc<DFSchema>,
    profiles: Arc<Profiles>,
}

impl DatasetTable {
    /// A table whose strings and binary values are views, as with DataFusion's own Parquet reader.
    pub fn new(dataset: Dataset) -> colfmt::Result<Self> {
        Self::with_strings(dataset, Strings::View)
    }

    /// A table whose strings and binary values have this layout.
    pub fn with_strings(dataset: Dataset, layout: Strings) -> colfmt::Result<Self> {
        let scan = dataset.scan().strings(layout);
        // What writers note about a whole file is not true of a join or a union.
        let schema = Arc::new(Schema::new(scan.schema()?.fields().clone()));
        let profiles = Arc::new(Profiles::new(scan.clone(), schema.clone(), dataset.num_rows()?));
        let schema = DFSchema::try_from(schema).map_err(colfmt::Error::invalid)?;
        Ok(Self { scan, schema: Arc::new(schema), profiles })
    }

    /// The physical form is what gets translated, since it is what DataFusion would evaluate.
    fn push_down(&self, filter: &Expr) -> Option<Pushed> {
        let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
        let filter = unnormalize_col(filter.clone());
        let physical = create_physical_expr(&filter, &self.schema, &props, &context).ok()?;
        translate(&physical, self.schema.as_arrow(), &self.scan)
    }

    /// Appends the positions of the columns that `filters` test, if they are not there yet.
    fn add_columns(&self, positions: &mut Vec<usize>, filters: &[Expr]) -> Result<()> {
        let mut columns: Vec<_> = filters.iter().flat_map(Expr::column_refs).collect();
        columns.sort();
        for column in columns {
            let position = self.schema.as_arrow().index_of(column.name())?;
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
        Ok(())
    }

    /// All of `filters`, for batches of the columns at `positions`.
    fn predicate(
        &self,
        state: &dyn Session,
        filters: &[Expr],
        positions: &[usize],
    ) -> Result<Option<PhysicalExprRef>> {
        let schema = DFSchema::try_from(self.schema.as_arrow().project(positions)?)?;
        let plan =
            |filter: &Expr| state.create_physical_expr(unnormalize_col(filter.clone()), &schema);
        Ok(conjunction_opt(filters.iter().map(plan).collect::<Result<Vec<_>>>()?))
    }
}

#[async_trait]
impl TableProvider for DatasetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.profiles.row_count())
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.push_down(filter) {
            Some(Pushed { exact: true, .. }) => TableProviderFilterPushDown::Exact,
            Some(_) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // The optimiser may rewrite a filter after it was declared exact, so whatever is not exact
        // now is tested again here.
        let (mut translated, mut exact, mut residual) = (Vec::new(), Vec::new(), Vec::new());
        for filter in filters {
            let pushed = self.push_down(filter);
            let is_exact = pushed.as_ref().is_some_and(|pushed| pushed.exact);
            if is_exact { &mut exact } else { &mut residual }.push(filter.clone());
            translated.extend(pushed.map(|pushed| pushed.filter));
        }

        // The columns asked for, then those for the residual filter, then those only tested.
        let all = || (0..self.schema.fields().len()).collect();
        let mut columns: Vec<usize> = projection.map_or_else(all, <[_]>::to_vec);
        let projected = columns.len();
        self.add_columns(&mut columns, &residual)?;
        let (outputs, residual) = (columns.len(), self.predicate(state, &residual, &columns)?);
        self.add_columns(&mut columns, &exact)?;
        let exact = self.predicate(state, &exact, &columns)?;

        let scan = self.scan.clone().column_indices(columns[..outputs].iter().copied());
        let (profiles, config) = (self.profiles.clone(), state.config_options().clone());
        let (table, limit) = (self.schema(), limit.filter(|_| residual.is_none()));
        // Splitting goes through every footer, and may read a table's deletions.
        let planning = SpawnedTask::spawn_blocking(move || {
            let (schema, stored) = (table.project(&columns)?, profiles.statistics(&columns)?);
            let bytes = stored.total_byte_size.get_value().copied().unwrap_or(0);
            let statistics = narrow(stored, schema, exact, limit, &config)?;
            let request = Request {
                scan,
                filter: translated.into_iter().reduce(Filter::and),
                schema: Arc::new(table.project(&columns[..outputs])?),
                statistics: statistics::of_first_columns(statistics, outputs),
                limit,
                bytes,
            };
            ColfmtExec::new(request, &config)
        });
        let exec = planning.join_unwind().await;
        let exec = Arc::new(exec.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??);
        let Some(residual) = residual else { return Ok(exec) };
        let filter = FilterExecBuilder::new(residual, exec);
        Ok(Arc::new(filter.apply_projection(Some((0..projected).collect()))?.build()?))
    }
}
