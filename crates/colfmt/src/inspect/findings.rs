//! What makes files large or slow. Each limit lies well clear of what colfmt itself writes, so
//! that writing the rows again ends the finding.

use std::collections::{BTreeSet, HashSet};

use arrow_schema::FieldRef;
use colfmt_scan::summary::{FileSummary, RowGroupSummary, TableSummary};
use colfmt_table::directory::hive::Partition;

use super::columns::InspectedColumn;

/// A row group is tiny below both of these, and huge above either of those.
const TINY_ROWS: u64 = 10_000;
const TINY_BYTES: u64 = 4 << 20;
const HUGE_ROWS: u64 = 10_000_000;
const HUGE_BYTES: u64 = 512 << 20;
/// Fewer tiny row groups or small fragments than this are not worth merging.
const WORTH_MERGING: u64 = 4;
/// A smaller footer comes with the first request.
const LARGE_FOOTER_BYTES: u64 = 256 << 10;
/// Less than this is not worth a word.
const NOTABLE_EXCESS_BYTES: u64 = 4 << 10;
const NOTABLE_BYTES: u64 = 1 << 20;

/// Something that is worth fixing.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Finding {
    /// So many row groups are tiny, and have so many rows together.
    TinyRowGroups { groups: u64, rows: u64 },
    /// So many are huge. The largest has that many rows and bytes.
    HugeRowGroups { groups: u64, rows: u64, bytes: u64 },
    /// So many files have a footer that could be far smaller. The largest is that of `file`.
    OversizedFooter { files: u64, file: String, bytes: u64 },
    /// One free-form entry is much of a large footer. It is the largest of those with these `keys`.
    LargeFooterEntry { file: String, key: String, bytes: u64, keys: BTreeSet<String> },
    /// These columns are larger for their dictionaries, each by so many bytes; the worst first.
    CostlyDictionaries { columns: Vec<(String, u64)> },
    /// So many long chunks have no page index.
    NoPageIndex { chunks: u64 },
    /// So many bytes of pages have no codec.
    Uncompressed { bytes: u64 },
    /// The files differ in these columns. Those that clash come first.
    SchemaDrift { columns: Vec<(String, Drift)> },
    /// The table at this position of [`tables`](super::Inspection::tables) has many small fragments.
    SmallFragments { table: usize },
    /// It stores many rows that are deleted.
    DeletedRows { table: usize },
    /// It stores columns that were dropped.
    DroppedColumns { table: usize },
}

/// How files differ in a column.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Drift {
    /// Only `files` of `all` have it, such as `example`.
    Absent { files: u64, all: u64, example: String },
    /// It has these types in these two files. If they `clash`, no type holds both.
    Retyped { examples: [(String, FieldRef); 2], clash: bool },
}

/// What the findings need of each file, beyond the totals.
#[derive(Default)]
pub(super) struct FileStats {
    /// The files and tables, each of which has a schema.
    pub sources: u64,
    partitions: HashSet<Partition>,
    tiny_groups: u64,
    tiny_rows: u64,
    huge_groups: u64,
    /// The bytes and rows of the largest of those.
    largest_group: (u64, u64),
    oversized_footers: u64,
    largest_footer: (u64, String),
    largest_entry: Option<(u64, String, String)>,
    large_keys: BTreeSet<String>,
}

impl FileStats {
    pub fn add(&mut self, name: &str, partition: Partition, file: &FileSummary) {
        self.sources += 1;
        self.partitions.insert(partition);
        file.groups.iter().filter(|_| file.has_row_groups).for_each(|group| self.add_group(group));
        let footer = file.footer_bytes;
        if footer > LARGE_FOOTER_BYTES && file.needless_footer_bytes > footer / 2 {
            self.oversized_footers += 1;
            if footer > self.largest_footer.0 {
                self.largest_footer = (footer, name.to_owned());
            }
        }
        // Writers of Arrow store an entry a second time, in Base64, within their schema.
        if let Some((key, bytes)) = &file.largest_entry
            && *bytes > LARGE_FOOTER_BYTES.max(footer / 3)
        {
            let entry = Some((*bytes, name.to_owned(), key.clone()));
            self.largest_entry = self.largest_entry.take().max(entry);
            self.large_keys.insert(key.clone());
        }
    }

    fn add_group(&mut self, group: &RowGroupSummary) {
        if group.rows < TINY_ROWS
            && group.uncompressed_bytes.unwrap_or(0).max(group.bytes) < TINY_BYTES
        {
            self.tiny_groups += 1;
            self.tiny_rows += group.rows;
        } else if group.rows > HUGE_ROWS || group.bytes > HUGE_BYTES && group.rows > 1 {
            self.huge_groups += 1;
            self.largest_group = self.largest_group.max((group.bytes, group.rows));
        }
    }

    /// The findings of files with these `columns`, `row_groups` and `bytes`, and of these `tables`.
    pub fn diagnose(
        self,
        columns: &[InspectedColumn],
        row_groups: u64,
        bytes: u64,
        tables: &[TableSummary],
    ) -> Vec<Finding> {
        let drift = schema_drift(columns, self.sources);
        let all: Vec<_> =
            columns.iter().flat_map(InspectedColumn::walk).map(|(_, it)| it).collect();
        let of_files = self.of_layout(row_groups).into_iter().chain(of_pages(&all, bytes));
        let of_tables = tables.iter().enumerate().flat_map(diagnose_table);
        of_files.chain([drift]).chain(of_tables).flatten().collect()
    }

    fn of_layout(self, row_groups: u64) -> [Option<Finding>; 4] {
        // Each partition keeps a row group of its own, however few rows it has.
        let are_many = self.tiny_groups >= WORTH_MERGING * self.partitions.len().max(1) as u64;
        let tiny = (are_many && self.tiny_groups > row_groups / 2)
            .then_some(Finding::TinyRowGroups { groups: self.tiny_groups, rows: self.tiny_rows });
        let (bytes, rows) = self.largest_group;
        let groups = self.huge_groups;
        let huge = (groups > 0).then_some(Finding::HugeRowGroups { groups, rows, bytes });
        let files = self.oversized_footers;
        let (bytes, file) = self.largest_footer;
        let footer = (files > 0).then_some(Finding::OversizedFooter { files, file, bytes });
        let keys = self.large_keys;
        let entry = |(bytes, file, key)| Finding::LargeFooterEntry { file, key, bytes, keys };
        [tiny, huge, footer, self.largest_entry.map(entry)]
    }
}

fn of_pages(all: &[&InspectedColumn], all_bytes: u64) -> [Option<Finding>; 3] {
    let total = |count: fn(&InspectedColumn) -> u64| {
        all.iter().map(|column| count(column)).fold(0, u64::saturating_add)
    };
    let chunks = total(|column| column.usage.lacking_page_indexes);
    let bytes = total(|column| column.usage.bytes_without_codec);
    [
        costly_dictionaries(all),
        (chunks > 0).then_some(Finding::NoPageIndex { chunks }),
        (bytes > NOTABLE_BYTES.max(all_bytes / 2)).then_some(Finding::Uncompressed { bytes }),
    ]
}

fn schema_drift(all: &[InspectedColumn], sources: u64) -> Option<Finding> {
    let mut columns = Vec::new();
    find_drifts(all, sources, &mut columns);
    columns.sort_by_key(|(_, drift)| !matches!(drift, Drift::Retyped { clash: true, .. }));
    (!columns.is_empty()).then_some(Finding::SchemaDrift { columns })
}

fn costly_dictionaries(all: &[&InspectedColumn]) -> Option<Finding> {
    let costly = all.iter().filter_map(|column| {
        let excess = column.usage.dictionary_excess;
        let plain = column.usage.uncompressed_bytes?.saturating_sub(excess);
        (excess >= NOTABLE_EXCESS_BYTES.max(plain / 10)).then(|| (column.path.clone(), excess))
    });
    let mut columns: Vec<_> = costly.collect();
    columns.sort_by_key(|&(_, excess)| std::cmp::Reverse(excess));
    (!columns.is_empty()).then_some(Finding::CostlyDictionaries { columns })
}

/// `all` is how many sources have the parent of `columns`.
fn find_drifts(columns: &[InspectedColumn], all: u64, found: &mut Vec<(String, Drift)>) {
    for column in columns {
        if let Some(other) = &column.other {
            let examples = [column.first.clone(), other.clone()];
            found.push((column.path.clone(), Drift::Retyped { examples, clash: column.clashes }));
        }
        if column.sources < all {
            let example = column.first.0.clone();
            found
                .push((column.path.clone(), Drift::Absent { files: column.sources, all, example }));
        }
        if !column.clashes {
            find_drifts(&column.members, column.sources, found);
        }
    }
}

fn diagnose_table((table, summary): (usize, &TableSummary)) -> [Option<Finding>; 3] {
    [
        (summary.small_fragments >= WORTH_MERGING).then_some(Finding::SmallFragments { table }),
        (summary.reclaimable_rows > 0).then_some(Finding::DeletedRows { table }),
        (summary.fragments_with_dropped_columns > 0).then_some(Finding::DroppedColumns { table }),
    ]
}
