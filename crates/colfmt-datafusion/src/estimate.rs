//! How many rows a pushed-down filter leaves.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, Statistics};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use crate::exec::ColfmtExec;

/// What is left of the `stored` rows after a filter and a limit.
///
/// A filter that is pushed down leaves the plan, and its estimate would go with it. The estimate
/// is DataFusion's own, so that joins are ordered as they would be with the filter in the plan.
pub(crate) fn narrow(
    stored: Statistics,
    schema: Schema,
    filter: Option<PhysicalExprRef>,
    limit: Option<usize>,
    config: &ConfigOptions,
) -> Result<Statistics> {
    let Some(filter) = filter else { return stored.with_fetch(limit, 0, 1) };
    let input = Arc::new(ColfmtExec::without_partitions(Arc::new(schema), stored.clone()));
    let filter = FilterExecBuilder::new(filter, input)
        .with_default_selectivity(config.optimizer.default_filter_selectivity.get())
        .build();
    // Interval arithmetic fails on some types and values, which must not fail the query.
    let estimate =
        filter.and_then(|filter| StatisticsContext::new().compute(&filter, &StatisticsArgs::new()));
    estimate.map_or(stored, Arc::unwrap_or_clone).to_inexact().with_fetch(limit, 0, 1)
}
