//! Runs the checks of every file, a bounded number at a time.

use colfmt_common::threads::{default_threads, map_parallel};
use colfmt_scan::check::{Check, Checks, Problem, ProblemKind};
use colfmt_scan::context::ScanContext;
use colfmt_table::format::Table;
use colfmt_table::open::{Visited, visit};

use crate::dataset::DatasetInput;
use crate::{OpenOptions, Result};

/// So many checks are run before their problems are passed on.
const WINDOW: usize = 512;
/// Each may hold a chunk that was requested ahead.
const REMOTE_CHECKS: usize = 8;

/// What has been verified, and what is wrong with it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The problems, unless they were reported one by one.
    pub problems: Vec<Problem>,
    /// How many problems there are.
    pub problem_count: u64,
    /// The files outside any table, those that could not be opened included.
    pub files: u64,
    /// The tables.
    pub tables: u64,
    /// Those of them that are Lance tables, whose own files have no checksums.
    pub lance_tables: u64,
    /// The fragments of all tables.
    pub fragments: u64,
    /// The rows that the metadata claims, less deleted ones.
    pub rows: u64,
    /// The Parquet pages that have a checksum.
    pub pages_with_checksum: u64,
    /// Those that have none.
    pub pages_without_checksum: u64,
}

impl OpenOptions {
    /// Decodes all of `input`, and checks checksums, statistics, indexes and counts against the data.
    pub fn verify(&self, input: impl Into<DatasetInput>) -> Result<Verification> {
        let mut problems = Vec::new();
        let total = self.verify_with(input, None, |more, _| {
            problems.extend_from_slice(more);
            Ok(())
        })?;
        Ok(Verification { problems, ..total })
    }

    /// [`Self::verify`] on so many `threads`, which keeps no problem. It tells `report` of each, in
    /// the order of the files, with the totals so far.
    pub fn verify_with(
        &self,
        input: impl Into<DatasetInput>,
        threads: Option<usize>,
        mut report: impl FnMut(&[Problem], &Verification) -> Result<()>,
    ) -> Result<Verification> {
        let input = input.into();
        let span = tracing::info_span!("verify", ?input);
        let threads = threads.or(input.is_remote().then_some(REMOTE_CHECKS));
        let mut total = Verification::default();
        // Timestamps that nanoseconds do not reach are no fault of the file.
        let options = self.clone().int96_unit(arrow_schema::TimeUnit::Microsecond);
        let run_checks = |planned: Vec<(Verification, Checks)>| {
            let threads = threads.unwrap_or_else(default_threads);
            planned.iter().for_each(|(more, _)| total.add(more));
            let mut checks = planned.into_iter().flat_map(|(_, checks)| checks).peekable();
            while checks.peek().is_some() {
                let window: Vec<Check> = checks.by_ref().take(WINDOW).collect();
                for checked in map_parallel(window, threads, |check| Ok(check()))? {
                    total.pages_with_checksum += checked.pages_with_checksum;
                    total.pages_without_checksum += checked.pages_without_checksum;
                    total.problem_count += checked.problems.len() as u64;
                    report(&checked.problems, &total)?;
                }
            }
            Ok(())
        };
        self.settings.session.run(span, || visit(&options.settings, input, plan, run_checks))?;
        Ok(total)
    }
}

impl Verification {
    fn add(&mut self, more: &Self) {
        self.files += more.files;
        self.tables += more.tables;
        self.lance_tables += more.lance_tables;
        self.fragments += more.fragments;
        self.rows = self.rows.saturating_add(more.rows);
    }
}

fn plan(visited: Result<Visited>) -> (Verification, Checks) {
    let known = |problems: Vec<Problem>| -> Checks {
        Box::new(std::iter::once(Box::new(move || problems.into_iter().collect()) as Check))
    };
    let none = Verification::default();
    match visited {
        Err(error) => {
            (Verification { files: 1, ..none }, known(vec![Problem::new(ProblemKind::File, error)]))
        }
        Ok(Visited::Table(table)) => {
            let lance_tables = table.files().is_none().into();
            (Verification { tables: 1, lance_tables, ..none }, known(table_problems(&table)))
        }
        Ok(Visited::Fragment(entry)) => {
            let rows = entry.fragment.live_rows() as u64;
            let fragments = entry.table().is_some().into();
            let counts = Verification { files: 1 - fragments, fragments, rows, ..none };
            (counts, entry.fragment.checks(ScanContext::new(Some(1))))
        }
    }
}

fn table_problems(table: &Table) -> Vec<Problem> {
    let problems = table.problems();
    #[cfg(feature = "vector")]
    let problems = {
        let mut of_indexes = table.lance().map(colfmt_index::verify::problems).unwrap_or_default();
        // A file that is missing or cut short cannot be read either.
        of_indexes
            .retain(|new| problems.iter().all(|known| known.error.file() != new.error.file()));
        [problems, of_indexes].concat()
    };
    problems
}
