//! A scan's metrics, as `EXPLAIN ANALYZE` shows them.

use colfmt::scan::{Metrics, PruningStage};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricCategory, MetricType,
};

type Reading = fn(&Metrics) -> u64;

const COUNTERS: [(&str, Reading); 8] = [
    ("requests", Metrics::requests),
    ("files_pruned", Metrics::files_pruned),
    ("rows_pruned_index", |metrics| metrics.rows_pruned(PruningStage::Index)),
    ("rows_pruned_statistics", |metrics| metrics.rows_pruned(PruningStage::Statistics)),
    ("rows_pruned_bloom_filter", |metrics| metrics.rows_pruned(PruningStage::BloomFilter)),
    ("rows_pruned_dictionary", |metrics| metrics.rows_pruned(PruningStage::Dictionary)),
    ("rows_pruned_page_index", |metrics| metrics.rows_pruned(PruningStage::PageIndex)),
    ("rows_pruned_values", |metrics| metrics.rows_pruned(PruningStage::Values)),
];

/// The counters of one run of one partition.
pub(crate) struct Counters(Vec<(Count, Reading)>);

impl Counters {
    pub fn new(set: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let builder = || MetricBuilder::new(set).with_type(MetricType::Summary);
        let bytes = builder().bytes_counter("bytes_scanned", partition);
        let counter = |(name, reading)| {
            (builder().with_category(MetricCategory::Rows).counter(name, partition), reading)
        };
        let bytes = (bytes, Metrics::bytes_read as Reading);
        Self([bytes].into_iter().chain(COUNTERS.map(counter)).collect())
    }

    /// Brings the counters up to the run's totals so far.
    pub fn update(&self, metrics: &Metrics) {
        for (count, reading) in &self.0 {
            count.add((reading(metrics) as usize).saturating_sub(count.value()));
        }
    }
}
