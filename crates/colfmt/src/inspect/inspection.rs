//! The sum of the metadata of some files and tables.

use std::collections::{BTreeMap, BTreeSet};

use colfmt_scan::summary::{EncryptionSummary, RowGroupSummary, SummaryOptions, TableSummary};

use super::columns::InspectedColumn;
use super::finding::Finding;
use crate::Error;

/// What the metadata of some files and tables says of them.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Inspection {
    /// What was asked for.
    pub options: SummaryOptions,
    /// The formats of the data files.
    pub formats: BTreeSet<String>,
    /// The programs that wrote them, each with its number of files or tables.
    pub writers: BTreeMap<String, u64>,
    /// Each way in which some of them are encrypted.
    pub encryptions: BTreeSet<EncryptionSummary>,
    /// The tables.
    pub tables: Vec<TableSummary>,
    /// How many data files there are.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The size of their footers.
    pub footer_bytes: u64,
    /// The rows that are not deleted.
    pub rows: u64,
    /// The rows that are deleted, but still stored.
    pub deleted_rows: u64,
    /// How many row groups there are.
    pub row_groups: u64,
    /// The keys of the `key=value` folders, the outermost first.
    pub partition_keys: Vec<String>,
    /// The top-level columns.
    pub columns: Vec<InspectedColumn>,
    /// The name and the row groups of each file, or fragments of each table, if chunks were asked for.
    pub details: Vec<(String, Vec<RowGroupSummary>)>,
    /// What is worth fixing.
    pub findings: Vec<Finding>,
    /// Why some files are left out of all this.
    pub failures: Vec<Error>,
}

impl Inspection {
    /// Every column and field with its depth, in the order of the schema.
    pub fn all_columns(&self) -> impl Iterator<Item = (usize, &InspectedColumn)> {
        self.columns.iter().flat_map(InspectedColumn::walk)
    }
}
