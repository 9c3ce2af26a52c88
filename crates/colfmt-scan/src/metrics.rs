//! What a scan read, what it skipped, and why it could not skip more.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::Mutex;

use bytesize::ByteSize;
use colfmt_common::sync::lock;
use colfmt_common::units::count;
use colfmt_io::traffic::{IoCounter, Traffic};

/// A step at which a filter rules rows out. They come in this order, the cheapest first.
///
/// ```
/// # use colfmt_scan::PruningStage;
/// assert_eq!(PruningStage::PageIndex.to_string(), "page index");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[non_exhaustive]
pub enum PruningStage {
    /// The values in a file's path, and the columns that it lacks.
    #[strum(to_string = "partition values")]
    Partition,
    /// The bounds and null counts that a table has recorded for a file.
    #[strum(to_string = "file statistics")]
    FileStatistics,
    /// A table's scalar indexes.
    #[strum(to_string = "indexes")]
    Index,
    /// The bounds and null counts of a row group.
    #[strum(to_string = "statistics")]
    Statistics,
    /// The Bloom filters of a row group.
    #[strum(to_string = "Bloom filters")]
    BloomFilter,
    /// The dictionaries of a row group.
    #[strum(to_string = "dictionaries")]
    Dictionary,
    /// The bounds and null counts of each page.
    #[strum(to_string = "page index")]
    PageIndex,
    /// The values of the filter's columns.
    #[strum(to_string = "column values")]
    Values,
}

/// What a scan did with an index of one of its filter's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexUse {
    /// It found so many rows through it.
    Used(u64),
    /// It did without, for this reason.
    PassedOver(&'static str),
}

#[derive(Clone, Copy, Debug, Default)]
struct Pruned {
    rows: u64,
    /// Files for the stages before [`PruningStage::Index`], and otherwise row groups.
    wholes: u64,
}

#[derive(Clone, Debug, Default)]
struct Pruning {
    stages: BTreeMap<PruningStage, Pruned>,
    matched: Option<u64>,
    pruning_misses: BTreeMap<String, Vec<String>>,
    indexes: BTreeMap<String, IndexUse>,
}

/// A running scan's record of what its filter ruled out.
#[derive(Debug, Default)]
pub struct PruningLog(Mutex<Pruning>);

impl PruningLog {
    /// Counts a file that the filter ruled out by its path or by the columns that it lacks.
    pub fn skipped_file(&self) {
        self.pruned(PruningStage::Partition, 0, true);
    }

    pub(crate) fn pruned(&self, stage: PruningStage, rows: usize, whole: bool) {
        let mut log = lock(&self.0);
        let pruned = log.stages.entry(stage).or_default();
        pruned.rows = pruned.rows.saturating_add(rows as u64);
        pruned.wholes += u64::from(whole);
    }

    pub(crate) fn matched(&self, rows: usize) {
        let mut log = lock(&self.0);
        log.matched = Some(log.matched.unwrap_or(0).saturating_add(rows as u64));
    }

    pub(crate) fn used_index(&self, name: &str, rows: usize) {
        let mut log = lock(&self.0);
        let before = if let Some(IndexUse::Used(rows)) = log.indexes.get(name) { *rows } else { 0 };
        log.indexes.insert(name.to_owned(), IndexUse::Used(before + rows as u64));
    }

    /// The first reason stays, unless the index is used for another test.
    pub(crate) fn passed_over(&self, name: &str, reason: &'static str) {
        lock(&self.0).indexes.entry(name.to_owned()).or_insert(IndexUse::PassedOver(reason));
    }

    pub(crate) fn record_miss(&self, column: &str, reason: &str) {
        let mut log = lock(&self.0);
        let reasons = log.pruning_misses.entry(column.to_owned()).or_default();
        if !reasons.iter().any(|known| known == reason) {
            reasons.push(reason.to_owned());
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Reads {
    bytes: u64,
    requests: u64,
}

impl From<&IoCounter> for Reads {
    fn from(counter: &IoCounter) -> Self {
        Self { bytes: counter.bytes(), requests: counter.requests() }
    }
}

/// What a scan has read and skipped so far. It displays as the report of `--explain`.
///
/// ```
/// # use colfmt_scan::{Metrics, PruningStage};
/// fn summary(metrics: &Metrics) -> String {
///     let skipped = metrics.rows_pruned(PruningStage::Statistics);
///     format!("{} bytes read, {skipped} rows skipped by statistics", metrics.bytes_read())
/// }
/// assert_eq!(summary(&Metrics::default()), "0 bytes read, 0 rows skipped by statistics");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    metadata: Reads,
    columns: BTreeMap<String, Reads>,
    pruning: Pruning,
}

impl Metrics {
    pub(crate) fn new(traffic: &Traffic, pruning: &PruningLog) -> Self {
        let columns = traffic.columns().into_iter();
        Self {
            metadata: (&traffic.metadata).into(),
            columns: columns.map(|(name, counter)| (name, (&counter).into())).collect(),
            pruning: lock(&pruning.0).clone(),
        }
    }

    /// The bytes read, metadata included.
    pub fn bytes_read(&self) -> u64 {
        self.metadata.bytes + self.columns.values().map(|reads| reads.bytes).sum::<u64>()
    }

    /// The reads that were made, of a disk or over a network.
    pub fn requests(&self) -> u64 {
        self.metadata.requests + self.columns.values().map(|reads| reads.requests).sum::<u64>()
    }

    /// The top-level columns that were read, in name order.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// The bytes read for the pages of a top-level column.
    pub fn column_bytes(&self, column: &str) -> u64 {
        self.columns.get(column).map_or(0, |reads| reads.bytes)
    }

    /// The files that were ruled out by partition values or file statistics. Their rows are not counted.
    pub fn files_pruned(&self) -> u64 {
        self.pruning.stages.range(..PruningStage::Index).map(|(_, pruned)| pruned.wholes).sum()
    }

    /// The rows that were ruled out at `stage`.
    pub fn rows_pruned(&self, stage: PruningStage) -> u64 {
        self.pruning.stages.get(&stage).map_or(0, |pruned| pruned.rows)
    }

    /// For each column of the filter whose values were read only to be rejected, why metadata did
    /// not spare that: `("language", "not sorted by language; no page index")`.
    pub fn pruning_misses(&self) -> impl Iterator<Item = (&str, String)> {
        self.pruning
            .pruning_misses
            .iter()
            .map(|(column, reasons)| (column.as_str(), reasons.join("; ")))
    }

    /// The indexes of the filter's columns, by name, and what the scan did with each.
    pub fn indexes(&self) -> impl Iterator<Item = (&str, IndexUse)> {
        self.pruning.indexes.iter().map(|(name, used)| (name.as_str(), *used))
    }

    /// [`Self::indexes`] as the report words them.
    #[doc(hidden)]
    pub fn index_lines(&self) -> impl Iterator<Item = String> {
        self.indexes().map(|(name, used)| match (printable(name), used) {
            (name, IndexUse::Used(rows)) => {
                format!("Found {} through the index {name}", count(rows, "row"))
            }
            (name, IndexUse::PassedOver(why)) => format!("Passed over the index {name}: {why}"),
        })
    }

    fn write_reads(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let columns = self.columns.iter().map(|(name, reads)| (printable(name), *reads));
        let mut lines: Vec<_> = columns.chain([("(metadata)".to_owned(), self.metadata)]).collect();
        lines.sort_by_key(|(_, reads)| std::cmp::Reverse(reads.bytes));
        let width = lines.iter().map(|(name, _)| name.chars().count()).fold(0, usize::max).min(40);
        write!(f, "Read {} in {}", size(self.bytes_read()), count(self.requests(), "request"))?;
        lines.iter().try_for_each(|(name, reads)| {
            let (bytes, requests) = (size(reads.bytes), count(reads.requests, "request"));
            write!(f, "\n  {name:width$}  {bytes:>9}  {requests}")
        })
    }

    fn write_pruning(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.index_lines().try_for_each(|line| write!(f, "\n{line}"))?;
        if !self.pruning.stages.is_empty() {
            f.write_str("\nRuled out by")?;
        }
        for (stage, &Pruned { rows, wholes }) in &self.pruning.stages {
            let amount = match (stage, rows, wholes) {
                (PruningStage::Partition | PruningStage::FileStatistics, ..) => {
                    count(wholes, "file")
                }
                (_, 0, _) => "nothing".to_owned(),
                (_, _, 0) => count(rows, "row"),
                _ => format!("{}, ending {}", count(rows, "row"), count(wholes, "row group")),
            };
            write!(f, "\n  {stage:16}  {amount}")?;
        }
        if let Some(rows) = self.pruning.matched {
            write!(f, "\nMatched {}", count(rows, "row"))?;
        }
        self.pruning_misses().try_for_each(|(column, reasons)| {
            write!(f, "\nHad to test {}: {}", printable(column), printable(&reasons))
        })
    }
}

impl Display for Metrics {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_reads(f)?;
        self.write_pruning(f)
    }
}

/// Names come from files, and this goes to terminals.
fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}
