//! Who carries out a scan's plan: this process, or the server of its table.

use std::sync::Arc;

use colfmt_scan::context::ScanContext;
use colfmt_scan::plan::{Plan, TakenRows};
use colfmt_scan::selection::Selection;

use super::Scan;
use crate::Result;

impl Scan {
    /// The plan to run for the batches of `plan`.
    #[cfg_attr(not(feature = "flight"), expect(unused_variables))]
    pub(super) fn reading(&self, plan: Plan, context: &Arc<ScanContext>) -> Result<Plan> {
        #[cfg(feature = "flight")]
        if let Some(table) = &self.dataset.0.served {
            return table.scan(&self.options, &plan, context);
        }
        Ok(plan)
    }

    pub(super) fn count_rows(&self, plan: Plan, context: &Arc<ScanContext>) -> Result<u64> {
        #[cfg(feature = "flight")]
        if let Some(table) = &self.dataset.0.served {
            return table.count(&self.options, plan, context);
        }
        Ok(plan.count(context)? as u64)
    }

    pub(super) fn take_rows(
        &self,
        rows: &[u64],
        plan: Plan,
        context: &Arc<ScanContext>,
    ) -> Result<TakenRows> {
        #[cfg(feature = "flight")]
        if let Some(table) = &self.dataset.0.served {
            return table.take(rows, &self.options, &plan, context);
        }
        plan.take(rows, context)
    }

    pub(super) fn split_rows(&self, plan: Plan, count: usize) -> Result<Vec<Selection>> {
        #[cfg(feature = "flight")]
        if self.dataset.is_served()
            && count > 0
            && (self.options.filter.is_none() || self.options.limit.is_none())
        {
            let rows = self.dataset.num_rows()?;
            return Ok(crate::served::ServedTable::split(&self.options, rows, &plan, count));
        }
        plan.split(count)
    }
}
