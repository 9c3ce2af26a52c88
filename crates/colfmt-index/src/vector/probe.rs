//! Measures a new index's recall on some of its own rows, and finds the search margin that is enough.

use colfmt_common::Result;
use colfmt_vector::{ExactSearch, Metric, Model, Neighbor, SearchParams};

use super::column::VectorColumn;
use super::index::OpenIndex;

pub(super) const PROBE_QUERIES: usize = 200;
const K: usize = 10;
/// Above the 0.95 that is promised, since the queries are few and real ones may be harder.
const RECALL_GOAL: f64 = 0.98;
const MARGINS: [f32; 10] = [2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0, 20.0, 40.0];

pub(super) struct RecallProbe<'a> {
    /// To be offered every vector of the index.
    pub truth: ExactSearch<'a>,
    metric: Metric,
    queries: &'a [f32],
    own_rows: &'a [u64],
}

impl<'a> RecallProbe<'a> {
    /// A probe whose `queries` are the prepared vectors of `own_rows`.
    pub fn new(model: &Model, queries: &'a [f32], own_rows: &'a [u64]) -> Self {
        let metric = model.metric();
        let with_its_own = K + 1;
        let truth = ExactSearch::new(metric, model.dimension(), queries, with_its_own);
        Self { truth, metric, queries, own_rows }
    }

    /// The least search margin that reaches the goal, or else the greatest, and its recall.
    pub fn calibrate(
        &self,
        index: &OpenIndex,
        column: &VectorColumn,
        report: impl Fn(usize, usize) -> Result<()>,
    ) -> Result<(f32, f64)> {
        let mut outcome = (0.0, 0.0);
        for (step, search_margin) in MARGINS.into_iter().enumerate() {
            report(step, MARGINS.len())?;
            let params = SearchParams { search_margin, ..SearchParams::default() };
            let found = index.with_search(column, index.rows(), K, params, |search| {
                search.run(self.queries, self.own_rows)
            });
            outcome = (search_margin, self.recall(&found?));
            if outcome.1 >= RECALL_GOAL {
                break;
            }
        }
        report(MARGINS.len(), MARGINS.len()).map(|()| outcome)
    }

    /// The share of the queries' nearest other rows that was found. One that is as near counts too.
    fn recall(&self, found: &[Vec<Neighbor>]) -> f64 {
        let mut hits = 0;
        let mut wanted = 0;
        for (query, (found, &own)) in found.iter().zip(self.own_rows).enumerate() {
            let mut nearest = self.truth.nearest(query);
            nearest.retain(|neighbor| neighbor.row != own);
            nearest.truncate(K);
            let Some(last) = nearest.last() else { continue };
            // The true cosines are of prepared vectors, which round differently.
            let slack = if self.metric == Metric::Cosine { 4.0 * f32::EPSILON } else { 0.0 };
            hits += found.iter().filter(|it| it.distance <= last.distance + slack).count();
            wanted += nearest.len();
        }
        if wanted == 0 { 1.0 } else { hits as f64 / wanted as f64 }
    }
}
