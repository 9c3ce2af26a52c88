//! Runs the checks of every file, a bounded number at a time.

use colfmt_common::threads::{default_threads, map_parallel};
use colfmt_scan::check::{Check, Checks, Problem, ProblemKind};
use colfmt_scan::context::ScanContext;

use crate::dataset::DatasetInput;
use crate::dataset::lance::OpenTable;
use crate::dataset::visit::{Met, visit};
use crate::{OpenOptions, Result};

/// So many checks are run before their problems are passed on.
const WINDOW: usize = 512;
/// Each may hold a chunk that was requested ahead.
const REMOTE_CHECKS: usize = 8;

/// How much has been verified.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verification {
    /// The files outside any table, those that could not be opened included.
    pub files: u64,
    /// The tables.
    pub tables: u64,
    /// Their fragments.
    pub fragments: u64,
    /// The rows that the metadata claims, less deleted ones.
    pub rows: u64,
    /// The Parquet pages that have a checksum.
    pub pages_with_checksum: u64,
    /// Those that have none.
    pub pages_without_checksum: u64,
}

impl Verification {
    /// Verifies all of `input`, and tells `report` each problem, in the order of the files.
    pub fn run(
        options: &OpenOptions,
        input: DatasetInput,
        threads: Option<usize>,
        mut report: impl FnMut(&[Problem], &Self) -> Result<()>,
    ) -> Result<Self> {
        let usual = if input.is_remote() { REMOTE_CHECKS } else { default_threads() };
        let (threads, mut total) = (threads.unwrap_or(usual), Self::default());
        // Timestamps that nanoseconds do not reach are no fault of the file.
        let options = options.clone().int96_unit(arrow_schema::TimeUnit::Microsecond);
        visit(
            &options,
            input,
            |met| plan(met, &options),
            |planned| {
                planned.iter().for_each(|(more, _)| total.add(more));
                let mut checks = planned.into_iter().flat_map(|(_, checks)| checks).peekable();
                while checks.peek().is_some() {
                    let window: Vec<Check> = checks.by_ref().take(WINDOW).collect();
                    for checked in map_parallel(window, threads, |check| Ok(check()))? {
                        total.pages_with_checksum += checked.pages_with_checksum;
                        total.pages_without_checksum += checked.pages_without_checksum;
                        report(&checked.problems, &total)?;
                    }
                }
                Ok(())
            },
        )?;
        Ok(total)
    }

    fn add(&mut self, more: &Self) {
        self.files += more.files;
        self.tables += more.tables;
        self.fragments += more.fragments;
        self.rows = self.rows.saturating_add(more.rows);
    }
}

fn plan(met: Result<Met>, options: &OpenOptions) -> (Verification, Checks) {
    let known = |problems: Vec<Problem>| -> Checks {
        Box::new(std::iter::once(Box::new(move || problems.into_iter().collect()) as Check))
    };
    let none = Verification::default();
    match met {
        Err(error) => {
            (Verification { files: 1, ..none }, known(vec![Problem::new(ProblemKind::File, error)]))
        }
        Ok(Met::Table(table)) => {
            (Verification { tables: 1, ..none }, known(table_problems(&table, options)))
        }
        Ok(Met::Member(member)) => {
            let (rows, fragments) = (member.fragment.live_rows() as u64, member.is_of_table.into());
            let counts = Verification { files: 1 - fragments, fragments, rows, ..none };
            (counts, member.fragment.checks(ScanContext::new(Some(1))))
        }
    }
}

#[cfg(all(feature = "lance", feature = "vector"))]
fn table_problems(table: &OpenTable, options: &OpenOptions) -> Vec<Problem> {
    let mut problems = table.problems();
    let mut of_indexes = super::indexes::problems(&table.0, options);
    // A file that is missing or cut short cannot be read either.
    of_indexes.retain(|new| problems.iter().all(|known| known.error.file() != new.error.file()));
    problems.extend(of_indexes);
    problems
}

#[cfg(not(all(feature = "lance", feature = "vector")))]
fn table_problems(table: &OpenTable, _: &OpenOptions) -> Vec<Problem> {
    table.problems()
}
