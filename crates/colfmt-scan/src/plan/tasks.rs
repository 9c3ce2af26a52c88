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
use crate::row_index::IndexedRows;
use crate::selection::Selection;
use crate::snapshot::FragmentEntry;

/// So many remote fragments are prepared at once.
const REMOTE_FRAGMENTS: usize = 32;
/// So many scattered values are read before another thread would be of help.
const THREAD_WORTHY_VALUES: usize = 512;

/// A fragment that may have wanted rows, and what is left of the filter in it.
struct Candidate<'a> {
    entry: &'a FragmentEntry,
    filter: Option<Predicate>,
}

/// What is known of a fragment's rows without I/O.
enum Verdict {
    All,
    None(PruningStage),
    Test(Predicate),
}

fn judge(predicate: &Predicate, entry: &FragmentEntry) -> Result<Verdict> {
    let fragment = &entry.fragment;
    let value_of = |name: &str| match entry.constants.iter().find(|it| it.0.name() == name) {
        Some((_, value)) => Some(value.clone()),
        None => fragment.constant(fragment.schema().fields().find(name)?.0),
    };
    let filter = (predicate.with_constants(value_of))
        .and_then(|filter| filter.for_schema(fragment.schema()))
        .map_err(|error| error.with_file(fragment.name()))?;
    Ok(match filter.constant() {
        Some(true) => Verdict::All,
        Some(false) => Verdict::None(PruningStage::Partition),
        None if rules_out(&filter, &**fragment) => Verdict::None(PruningStage::FileStatistics),
        None => Verdict::Test(filter),
    })
}

impl Plan {
    /// Leaves out the rows that indexes rule out, and notes those that they prove. A run does this
    /// by itself; a caller of [`Self::task`] may do it first.
    pub fn consult_indexes(&mut self, context: &ScanContext) -> Result<()> {
        let Self { snapshot, predicate: Some(predicate), untested: None, .. } = &*self else {
            return Ok(());
        };
        // The rows of other fragments cost a scan nothing.
        let mut tested = Selection::none(0);
        let wanted = || {
            let entries = snapshot.fragments.iter().filter(|entry| {
                entry.has_any(&self.rows) && matches!(judge(predicate, entry), Ok(Verdict::Test(_)))
            });
            let rows = Selection::from_ranges(self.rows.total(), entries.map(FragmentEntry::rows));
            tested = rows.intersect(&self.rows);
            tested.clone()
        };
        let Some(found) = IndexedRows::find(snapshot, predicate, wanted, self.limit, context)?
        else {
            return Ok(());
        };
        if let ruled_out @ 1.. = tested.count() - found.possible.count() {
            context.pruning.pruned(PruningStage::Index, ruled_out, false);
            self.rows = self.rows.intersect(&tested.complement()).union(&found.possible);
            if self.rows.count() <= THREAD_WORTHY_VALUES / self.positions.len().max(1) {
                context.work_alone();
            }
        }
        let untested = found.proven.iter().map(|proven| self.rows.intersect(&proven.complement()));
        self.untested = Some(untested.collect());
        Ok(())
    }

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
        let unproven = (self.untested.as_ref())
            .map(|untested| predicate.retaining(|at| entry.has_any(&untested[at])));
        Ok(match judge(unproven.as_ref().unwrap_or(predicate), entry)? {
            Verdict::All => {
                if unproven.is_some() {
                    context.pruning.matched(self.rows.slice(entry.rows()).count());
                }
                Some(Candidate { entry, filter: None })
            }
            Verdict::Test(filter) => Some(Candidate { entry, filter: Some(filter) }),
            Verdict::None(stage) => {
                context.pruning.pruned(stage, 0, true);
                None
            }
        })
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
        if self.position == 0 {
            plan.consult_indexes(context)?;
        }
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
