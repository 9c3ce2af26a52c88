//! One order for the categories of a column whose files each list only some of them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use colfmt_common::Result;
use colfmt_common::category_order::{merge_orders, with_categories};

use super::Plan;
use crate::context::ScanContext;
use crate::selection::Selection;

/// The position and the categories of each ordered column whose files differ, but agree.
#[derive(Default)]
pub(super) struct CategoryOrders(Vec<(usize, ArrayRef)>);

impl CategoryOrders {
    /// It reads a row of every file, so it is only for a scan that reads them all anyway.
    pub fn of(plan: &Plan, context: &Arc<ScanContext>) -> Result<Self> {
        let entries = &plan.snapshot.fragments;
        let mut orders = Self::default();
        let is_whole = plan.predicate.is_none() && plan.limit.is_none() && plan.rows.is_all();
        if entries.len() < 2 || !is_whole || entries.iter().all(|it| it.table() == Some(0)) {
            return Ok(orders);
        }
        let fields = plan.schema.fields().iter().enumerate();
        let ordered = fields.filter(|(_, field)| field.dict_is_ordered() == Some(true));
        let mut found: Vec<(usize, Vec<ArrayRef>)> = ordered.map(|it| (it.0, Vec::new())).collect();
        if found.is_empty() {
            return Ok(orders);
        }
        let firsts = entries.iter().filter_map(|entry| entry.rows().next());
        let firsts = Selection::from_rows(plan.snapshot.rows, firsts);
        for batch in plan.clone().of_rows(firsts).run(1, context) {
            let batch = batch?;
            for (column, dictionaries) in &mut found {
                let entries = batch.column(*column).as_any_dictionary().values();
                if dictionaries.last() != Some(entries) {
                    dictionaries.push(entries.clone());
                }
            }
        }
        for (column, dictionaries) in found.iter().filter(|found| found.1.len() > 1) {
            orders.0.extend(merge_orders(dictionaries)?.map(|merged| (*column, merged)));
        }
        Ok(orders)
    }

    pub fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.0.is_empty() {
            return Ok(batch);
        }
        let (schema, mut columns, _) = batch.into_parts();
        for (column, merged) in &self.0 {
            // A later row group with an order of its own keeps it, for a writer to see.
            let own = columns[*column].as_any_dictionary().values().clone();
            if merge_orders(&[merged.clone(), own])?.is_some_and(|all| all.len() == merged.len()) {
                columns[*column] = with_categories(&columns[*column], merged)?;
            }
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
