//! Cuts a scan into stretches of rows that are about equal work.

use std::ops::Range;

use colfmt_common::{Error, Result};

use super::Plan;
use crate::selection::Selection;

/// A cut moves by up to this part of a share to fall between two parts, so that neither is read twice.
const SLACK: f64 = 0.1;

/// Wanted rows that are stored together.
struct WorkUnit {
    /// Their ranks among the scan's selected rows.
    ranks: Range<usize>,
    work_before: f64,
    work: f64,
}

impl Plan {
    /// The rows of `count` scans of about equal work. What cannot be divided is the first, whole.
    pub fn split(mut self, count: usize) -> Result<Vec<Selection>> {
        if count == 0 {
            return Err(Error::invalid("a scan cannot be split into none"));
        }
        let is_indivisible =
            self.predicate.is_some() && self.limit.is_some() || self.snapshot.source.is_some();
        if let Some(limit) = self.limit.filter(|_| !is_indivisible) {
            self.rows = self.rows.window(0..limit);
        }
        let units = if is_indivisible { Vec::new() } else { units(&self)? };
        let share = units.last().map_or(0.0, |last| last.work_before + last.work) / count as f64;
        let rows = self.rows.count();
        let cut = |index| match index {
            0 => 0,
            _ if index == count => rows,
            _ => cut(&units, share * index as f64, share * SLACK).unwrap_or(rows),
        };
        Ok((0..count).map(|index| self.rows.window(cut(index)..cut(index + 1))).collect())
    }
}

/// The parts that have selected rows, but for those of files that the filter rules out.
fn units(plan: &Plan) -> Result<Vec<WorkUnit>> {
    let context = plan.context();
    // Estimates from a table's metadata would do, but every process must come to the same cuts,
    // whichever files it has opened before.
    let parts = plan.map_tasks(&context, |task| {
        let mut parts = Vec::new();
        for rows in task.fragment.part_ranges() {
            let selected: Selection = task.selection.slice(rows.clone());
            if selected.is_none() {
                continue;
            }
            let part = task.fragment.clone().part(rows.clone(), context.clone());
            let bytes: f64 =
                task.columns.iter().map(|column| part.decoded_bytes(column) as f64).sum();
            let work = (1.0 + bytes / rows.len() as f64) * selected.count() as f64;
            parts.push((selected.count(), work));
        }
        Ok(parts)
    })?;
    let mut units = Vec::new();
    let mut rank = 0;
    let mut work_before = 0.0;
    for (entry, parts) in plan.snapshot.fragments.iter().zip(parts) {
        let Some(parts) = parts else {
            rank += plan.rows.slice(entry.rows()).count();
            continue;
        };
        for (rows, work) in parts {
            units.push(WorkUnit { ranks: rank..rank + rows, work_before, work });
            rank += rows;
            work_before += work;
        }
    }
    Ok(units)
}

/// The rank of the row before which about so much `work` lies.
fn cut(units: &[WorkUnit], work: f64, slack: f64) -> Option<usize> {
    let unit = units.get(units.partition_point(|unit| unit.work_before + unit.work <= work))?;
    let (before, after) = (work - unit.work_before, unit.work_before + unit.work - work);
    Some(match before.min(after) <= slack {
        true if before <= after => unit.ranks.start,
        true => unit.ranks.end,
        false => unit.ranks.start + (before / unit.work * unit.ranks.len() as f64).round() as usize,
    })
}
