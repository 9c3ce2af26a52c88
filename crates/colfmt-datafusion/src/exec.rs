//! The leaf of a physical plan: one split of a scan for each partition.

use std::fmt;
use std::sync::Arc;

use colfmt::Scan;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
    apply_expression_roots, coop,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::filter::translate;
use crate::metrics::Counters;
use crate::{external, join_filter, statistics};

/// A scan that is yet to be divided.
pub(crate) struct Request {
    /// With its columns, but without its filter and limit.
    pub scan: Scan,
    pub filter: Option<colfmt::Filter>,
    pub limit: Option<usize>,
    pub schema: SchemaRef,
    /// Of the rows that come out.
    pub statistics: Statistics,
    /// About how much it decodes, if nothing is skipped.
    pub bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct ColfmtExec {
    splits: Arc<[Scan]>,
    /// The filter and the limit, as `EXPLAIN` shows them.
    settings: Vec<(&'static str, String)>,
    is_limited: bool,
    join_filters: Vec<PhysicalExprRef>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ColfmtExec {
    pub fn new(request: Request, config: &ConfigOptions) -> Result<Self> {
        let Request { scan, filter, limit, schema, statistics, bytes } = request;
        let threads = config.execution.target_partitions.max(1);
        // A limit is met soonest, and in the fewest bytes, by one scan from the start.
        let partitions = match config.optimizer.repartition_file_scans && limit.is_none() {
            true => (bytes / config.optimizer.repartition_file_min_size.max(1)).clamp(1, threads),
            false => 1,
        };
        let shown_filter = filter.as_ref().map(|filter| ("filter", filter.to_string()));
        let shown_limit = limit.map(|limit| ("limit", limit.to_string()));
        let scan = filter.into_iter().fold(scan, Scan::filter);
        let scan = limit.into_iter().fold(scan, Scan::limit).threads(threads / partitions);
        let splits = match partitions {
            1 => vec![scan],
            _ => scan.split(partitions).map_err(external)?,
        };
        Ok(Self {
            settings: shown_filter.into_iter().chain(shown_limit).collect(),
            is_limited: limit.is_some(),
            ..Self::from_splits(splits, schema, statistics)
        })
    }

    /// A stand-in that has only statistics.
    pub fn without_partitions(schema: SchemaRef, statistics: Statistics) -> Self {
        Self::from_splits(Vec::new(), schema, statistics)
    }

    fn from_splits(splits: Vec<Scan>, schema: SchemaRef, statistics: Statistics) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(splits.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            splits: splits.into(),
            settings: Vec::new(),
            is_limited: false,
            join_filters: Vec::new(),
            statistics: Arc::new(statistics),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn with_join_filters(&self, scan: Scan) -> Scan {
        let (schema, hints) = (self.schema(), self.join_filters.iter());
        let hints = hints.filter_map(|it| join_filter::selective(it, &schema, &self.statistics));
        hints.fold(scan, |scan, hint| match translate(&hint, &schema, &scan) {
            Some(pushed) => scan.filter(pushed.filter),
            None => scan,
        })
    }

    /// Polling only takes batches that the scan's own threads have read and decoded.
    fn run(
        &self,
        scan: Scan,
        partition: usize,
    ) -> Result<impl stream::Stream<Item = Result<RecordBatch>> + use<>> {
        let mut batches = self.with_join_filters(scan).stream().map_err(external)?;
        let (schema, counters) = (self.schema(), Counters::new(&self.metrics, partition));
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let mut joins = join_filter::BatchFilter::new(&self.join_filters);
        Ok(stream::poll_fn(move |context| {
            let next = std::task::ready!(batches.poll_next_unpin(context));
            counters.update(&batches.metrics());
            std::task::Poll::Ready(next.map(|batch| {
                let (_, columns, rows) = batch.map_err(external)?.into_parts();
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
                Ok::<_, DataFusionError>(joins.apply(batch)?.record_output(&baseline))
            }))
        }))
    }
}

impl ExecutionPlan for ColfmtExec {
    fn name(&self) -> &'static str {
        "ColfmtExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.join_filters, visit)
    }

    /// Takes note of the filters that are only known later, and promises nothing about them.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|offer| offer.filter.clone());
        let dynamic: Vec<_> = filters.filter(|f| f.is::<DynamicFilterPhysicalExpr>()).collect();
        let refusal = FilterPushdownPropagation::all_unsupported(offered);
        // A filter beneath the limit would change which rows come out.
        if dynamic.is_empty() || self.is_limited {
            return Ok(refusal);
        }
        let mut updated = self.clone();
        updated.join_filters.extend(dynamic);
        Ok(refusal.with_updated_node(Arc::new(updated) as _))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Some(split) = self.splits.get(partition) else {
            return internal_err!("no partition {partition} among {}", self.splits.len());
        };
        let scan = split.clone().batch_size(context.session_config().batch_size());
        // A join first polls this side once it has built the other, and with it its filter.
        let this = self.clone();
        let batches = stream::once(async move { this.run(scan, partition) }).try_flatten();
        Ok(coop::make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let whole = Statistics::clone(&self.statistics);
        let whole = if self.join_filters.is_empty() { whole } else { whole.to_inexact() };
        let partitions = args.partition().map_or(1, |_| self.splits.len().max(1));
        Ok(Arc::new(statistics::of_partition(whole, partitions)))
    }
}

impl DisplayAs for ColfmtExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let shape = [
            ("partitions", self.splits.len().to_string()),
            ("projection", format!("[{}]", names.join(", "))),
        ];
        let hints = self.join_filters.iter().map(|hint| ("dynamic_filter", hint.to_string()));
        let settings = shape.into_iter().chain(self.settings.iter().cloned()).chain(hints);
        let settings: Vec<_> = settings.map(|(name, value)| format!("{name}={value}")).collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&settings.join("\n")),
            _ => write!(f, "{}: {}", self.name(), settings.join(", ")),
        }
    }
}
