//! Decodes every page of a file, and checks the metadata against it.
//!
//! A chunk is read once as stored values, which is what bounds, indexes and Bloom filters are
//! about. If its pages are sound, it is read again as a scan would, which checks text, ranges and
//! the nesting that several leaves share.

mod bloom;
mod chunk;
mod decode;
mod geometry;
mod index;
mod sorted;
mod statistics;

use std::collections::BTreeMap;
use std::sync::Arc;

use colfmt_common::{Error, Result, ensure};
use colfmt_core::encryption::ENCRYPTED_MAGIC;
use colfmt_core::metadata::MAGIC;
use colfmt_scan::check::{Check, CheckResult, Checks, Problem, ProblemKind};
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::verify::read_through;

use super::leaves::{LeafInfo, leaves};
use crate::read::ParquetFile;

/// Of one kind in one chunk, so many problems are told one by one, and the rest are counted.
const MAX_PROBLEMS_PER_KIND: usize = 20;

/// What the checks of a file share.
struct FileVerifier {
    file: Arc<ParquetFile>,
    leaves: Vec<LeafInfo>,
    geometries: Vec<geometry::Located>,
    context: Arc<ScanContext>,
}

pub(crate) fn checks(file: Arc<ParquetFile>, context: Arc<ScanContext>) -> Checks {
    let groups = file.footer.row_groups.len();
    let columns = file.columns.len();
    let geometries = geometry::find(&file);
    let verifier = Arc::new(FileVerifier { leaves: leaves(&file), geometries, file, context });
    let whole = verifier.clone();
    let first: Check = Box::new(move || whole.check_file());
    let pieces = (0..groups).flat_map(move |group| (0..=columns).map(move |at| (group, at)));
    Box::new(std::iter::once(first).chain(pieces.map(move |(group, column)| {
        let verifier = verifier.clone();
        Box::new(move || match column < columns {
            true => verifier.check_column(group, column),
            false => verifier.check_order(group),
        }) as Check
    })))
}

impl FileVerifier {
    fn check_file(&self) -> CheckResult {
        let outcomes =
            [(ProblemKind::File, self.check_magic()), (ProblemKind::Count, self.check_rows())];
        let problem = |(fault, outcome): (ProblemKind, Result<()>)| {
            Some(Problem::new(fault, outcome.err()?.with_file(self.file.name())))
        };
        outcomes.into_iter().filter_map(problem).collect()
    }

    fn check_magic(&self) -> Result<()> {
        let start = self.file.input.read(0..MAGIC.len() as u64, &self.context.traffic.metadata)?;
        let is_encrypted = self.file.decryptor.as_ref().is_some_and(|it| !it.has_plaintext_footer);
        let magic = if is_encrypted { ENCRYPTED_MAGIC } else { MAGIC };
        ensure!(*start == magic, "the file does not start with {}", magic.escape_ascii());
        Ok(())
    }

    fn check_rows(&self) -> Result<()> {
        let footer = &self.file.footer;
        let rows = self.file.stored_rows();
        let claimed = footer.claimed_rows;
        // Its first releases did not count.
        let writer = footer.created_by.as_deref().unwrap_or_default();
        let is_uncounted = claimed == 0 && writer.starts_with("parquet-rs version 0.");
        ensure!(
            usize::try_from(claimed) == Ok(rows) || is_uncounted,
            "the footer says {claimed} rows, but the row groups have {rows}"
        );
        Ok(())
    }

    fn check_column(&self, group: usize, column: usize) -> CheckResult {
        let mut checked = CheckResult::default();
        let mut is_readable = true;
        for leaf in &self.leaves[self.file.columns[column].leaves.clone()] {
            let mut report = ProblemLog { checked: &mut checked, counts: BTreeMap::new() };
            let before = report.checked.problems.len();
            is_readable &= chunk::check(self, group, leaf, &mut report);
            report.finish();
            for problem in &mut checked.problems[before..] {
                problem.error =
                    self.locate_error(problem.error.clone(), group).with_column(&leaf.path);
            }
        }
        let rows = self.file.group_starts[group]..self.file.group_starts[group + 1];
        if is_readable
            && !rows.is_empty()
            && let Err(Problem { fault, error }) =
                read_through(&self.file, column, rows, &self.context)
        {
            checked.problems.push(Problem { fault, error: self.locate_error(error, group) });
        }
        let geometries = self.geometries.iter().filter(|(positions, _)| positions[0] == column);
        if is_readable && self.file.footer.row_groups[group].rows > 0 {
            checked.problems.extend(geometries.flat_map(|it| geometry::check(self, group, it)));
        }
        checked
    }

    fn check_order(&self, group: usize) -> CheckResult {
        let problem = |error| Problem::new(ProblemKind::SortOrder, self.locate_error(error, group));
        sorted::check(self, group).err().map(problem).into_iter().collect()
    }

    fn locate_error(&self, error: Error, group: usize) -> Error {
        error.with_file(self.file.name()).with_row_group(group)
    }
}

/// The problems of one chunk.
struct ProblemLog<'a> {
    checked: &'a mut CheckResult,
    counts: BTreeMap<ProblemKind, usize>,
}

impl ProblemLog<'_> {
    /// The value of `outcome`. Its error is taken down as a `fault`.
    fn record<T>(&mut self, fault: ProblemKind, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(Problem::new(fault, error))).ok()
    }

    /// The same, for what is about the page at `offset`.
    fn record_in_page<T>(
        &mut self,
        fault: ProblemKind,
        offset: u64,
        outcome: Result<T>,
    ) -> Option<T> {
        self.record(fault, outcome.map_err(|error| error.with_page_offset(offset)))
    }

    fn add(&mut self, problem: Problem) {
        let count = self.counts.entry(problem.fault).or_default();
        *count += 1;
        if *count <= MAX_PROBLEMS_PER_KIND {
            self.checked.problems.push(problem);
        }
    }

    fn finish(self) {
        for (fault, count) in self.counts {
            let more @ 1.. = count.saturating_sub(MAX_PROBLEMS_PER_KIND) else { continue };
            let error = Error::corrupt(format_args!("{more} more of this kind are not listed"));
            self.checked.problems.push(Problem { fault, error });
        }
    }
}
