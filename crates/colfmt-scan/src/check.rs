//! Verification, as pieces of work that can run side by side and each find what they can.

use colfmt_common::{Error, ErrorKind};

/// One piece of work.
pub type Check = Box<dyn FnOnce() -> CheckResult + Send>;

/// The pieces that verify a fragment. They are made as they are needed.
pub type Checks = Box<dyn Iterator<Item = Check> + Send>;

/// What a [`Check`] has found.
#[derive(Debug, Default)]
pub struct CheckResult {
    /// All that is wrong.
    pub problems: Vec<Problem>,
    /// The pages that it has read and that have a checksum.
    pub pages_with_checksum: u64,
    /// Those that could have had one.
    pub pages_without_checksum: u64,
}

impl FromIterator<Problem> for CheckResult {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        Self { problems: problems.into_iter().collect(), ..Self::default() }
    }
}

/// Something that is wrong with a file.
#[derive(Clone, Debug)]
pub struct Problem {
    /// Its kind.
    pub fault: ProblemKind,
    /// Its place and its cause.
    pub error: Error,
}

impl Problem {
    /// A `fault`, unless the error says that the bytes could not be had or understood at all.
    pub fn new(fault: ProblemKind, error: Error) -> Self {
        let fault = match error.kind() {
            ErrorKind::Corrupt => fault,
            ErrorKind::NotFound => ProblemKind::Missing,
            _ => ProblemKind::Unchecked,
        };
        Self { fault, error }
    }
}

/// The kinds of [`Problem`]. Each displays as reports call it, such as `null-count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ProblemKind {
    /// A file is not there.
    Missing,
    /// A file is cut short, or its footer or manifest is damaged.
    File,
    /// A page does not match its checksum.
    Checksum,
    /// A page cannot be decoded.
    Page,
    /// A value lies outside the range of its type.
    Value,
    /// A count of rows or values is wrong.
    Count,
    /// A chunk's bounds or its count of NaNs are wrong.
    Statistics,
    /// A count of nulls is wrong.
    NullCount,
    /// A column index is damaged or wrong.
    ColumnIndex,
    /// An offset index is damaged or wrong.
    OffsetIndex,
    /// A Bloom filter is damaged, or lacks a value.
    BloomFilter,
    /// The rows are not in their declared order.
    SortOrder,
    /// A deletion file is damaged, or disagrees with the manifest.
    Deletions,
    /// A vector index is damaged, or disagrees with its table.
    VectorIndex,
    /// A B-tree, bitmap or label list index is damaged, or disagrees with its table.
    ScalarIndex,
    /// A full-text index is damaged, or disagrees with its table.
    TextIndex,
    /// The data may be sound, but could not be read: for a limit, a feature or a failure of I/O.
    Unchecked,
}
