//! The task of each fragment: first what is known without I/O, then what must be read to start it.

use std::collections::VecDeque;
use std::sync::Arc;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_expr::Predicate;

use super::Plan;
use crate::PruningStage;
use crate::cascade::rules_out;
use crate::context::ScanContext;
use crate::pipeline::Task;
use crate::snapshot::FragmentEntry;

/// So many remote fragments are prepared at once.
const REMOTE_FRAGMENTS: usize = 32;

/// A fragment that may have wanted rows, and what is left of the filter in it.
struct Candidate<'a> {
    entry: &'a FragmentEntry,
    filter: Option<Predicate>,
}

impl Plan {
    /// What is asked of a fragment, unless it has none of the rows.
    pub fn task(&self, entry: &FragmentEntry, context: &ScanContext) -> Result<Option<Task>> {
        self.candidate(entry, context)?.map(|it| self.prepare(it, context)).transpose()
    }

    /// `work` on the task of each fragment that has one; side by side, if they are yet to be opened.
    pub(super) fn map_tasks<T: Send>(
        &self,
        context: &ScanContext,
        work: impl Fn(Task) -> Result<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let entries = &self.snapshot.fragments;
        let threads = match entries.iter().find(|entry| !entry.fragment.is_open()) {
            Some(entry) if entry.fragment.is_remote() => REMOTE_FRAGMENTS,
            Some(_) => context.threads(),
            None => 1,
        };
        let of_entry = |entry| {
            check_interrupt()?;
            self.task(entry, context)?.map(&work).transpose()
        };
        context.operation.run(|| map_parallel(entries.iter().collect(), threads, of_entry))
    }

    fn candidate<'a>(
        &self,
        entry: &'a FragmentEntry,
        context: &ScanContext,
    ) -> Result<Option<Candidate<'a>>> {
        if !entry.has_any(&self.rows) {
            return Ok(None);
        }
        let Some(predicate) = &self.predicate else {
            return Ok(Some(Candidate { entry, filter: None }));
        };
        let fragment = &entry.fragment;
        let value_of = |name: &str| match entry.constants.iter().find(|it| it.0.name() == name) {
            Some((_, value)) => Some(value.clone()),
            None => fragment.constant(fragment.schema().fields().find(name)?.0),
        };
        let filter = (predicate.with_constants(value_of))
            .and_then(|filter| filter.for_schema(fragment.schema()))
            .map_err(|error| error.with_file(fragment.name()))?;
        let stage = match filter.constant() {
            Some(true) => return Ok(Some(Candidate { entry, filter: None })),
            Some(false) => PruningStage::Partition,
            None if rules_out(&filter, &**fragment) => PruningStage::FileStatistics,
            None => return Ok(Some(Candidate { entry, filter: Some(filter) })),
        };
        context.pruning.pruned(stage, 0, true);
        Ok(None)
    }

    fn prepare(
        &self,
        Candidate { entry, filter }: Candidate,
        context: &ScanContext,
    ) -> Result<Task> {
        let fragment = &entry.fragment;
        let make = || {
            entry.file().map_or(Ok(()), |file| file.check_unchanged())?;
            fragment.prepare(context)?;
            let (columns, finish) = self.columns_for(entry);
            Ok(Task {
                fragment: fragment.clone(),
                selection: fragment.live()?.narrow(&self.rows.slice(entry.rows())),
                filter,
                columns: columns.into(),
                finish,
            })
        };
        make().map_err(|error: Error| error.with_file(fragment.name()))
    }
}

/// The tasks of a plan, in order. Those of remote fragments are prepared several at a time.
pub(super) struct Tasks {
    plan: Plan,
    context: Arc<ScanContext>,
    /// The position of the first fragment that has not been looked at.
    position: usize,
    window: usize,
    ready: VecDeque<Result<Task>>,
}

impl Tasks {
    pub fn new(plan: Plan, context: Arc<ScanContext>) -> Self {
        // Any fragment may be the last that a limit needs, so the look-ahead has to be earned.
        let window = if plan.limit.is_some() { 1 } else { REMOTE_FRAGMENTS };
        Self { plan, context, position: 0, window, ready: VecDeque::new() }
    }

    fn fill(&mut self) -> Result<()> {
        let Self { plan, context, .. } = self;
        let mut candidates = Vec::new();
        for entry in &plan.snapshot.fragments[self.position..] {
            self.position += 1;
            let Some(candidate) = plan.candidate(entry, context).transpose() else { continue };
            candidates.push(candidate);
            let fragment = &entry.fragment;
            let needs_requests =
                !fragment.is_open() || fragment.live_rows() < fragment.stored_rows();
            if candidates.len() == self.window || !(needs_requests && fragment.is_remote()) {
                break;
            }
        }
        self.window = REMOTE_FRAGMENTS.min(self.window * 2);
        let prepare = |it: Result<Candidate>| Ok(it.and_then(|it| plan.prepare(it, context)));
        self.ready.extend(map_parallel(candidates, REMOTE_FRAGMENTS, prepare)?);
        Ok(())
    }
}

impl Iterator for Tasks {
    type Item = Result<Task>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let Err(error) = self.fill()
        {
            return Some(Err(error));
        }
        self.ready.pop_front()
    }
}
