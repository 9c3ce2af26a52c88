//! What makes files large or slow. Each limit lies well clear of what colfmt itself writes, so
//! that writing the rows again ends the finding.

use std::collections::{BTreeSet, HashSet};

use arrow_schema::FieldRef;
use colfmt_scan::summary::{FileSummary, RowGroupSummary, TableSummary};

use super::{InspectedColumn, Inspection};
use colfmt_table::directory::hive::Partition;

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

/// Something that is worth mending.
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
    /// The table at this position of [`Inspection::tables`] has many small fragments.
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
pub(super) struct Symptoms {
    /// The files and tables, each of which has a schema.
    pub sources: u64,
    partitions: HashSet<Partition>,
    tiny_groups: u64,
    tiny_rows: u64,
    huge_groups: u64,
    /// The bytes and rows of the largest of those.
    hugest: (u64, u64),
    oversized_footers: u64,
    largest_footer: (u64, String),
    largest_entry: Option<(u64, String, String)>,
    large_keys: BTreeSet<String>,
}

impl Symptoms {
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
            self.hugest = self.hugest.max((group.bytes, group.rows));
        }
    }

    pub fn diagnose(self, all: &Inspection) -> Vec<Finding> {
        let drift = schema_drift(all, self.sources);
        let of_files = self.of_layout(all.row_groups).into_iter().chain(of_pages(all));
        let of_tables = all.tables.iter().enumerate().flat_map(diagnose_table);
        of_files.chain([drift]).chain(of_tables).flatten().collect()
    }

    fn of_layout(self, row_groups: u64) -> [Option<Finding>; 4] {
        // Each partition keeps a row group of its own, however few rows it has.
        let are_many = self.tiny_groups >= WORTH_MERGING * self.partitions.len().max(1) as u64;
        let (groups, rows) = (self.tiny_groups, self.tiny_rows);
        let tiny = (are_many && groups > row_groups / 2)
            .then_some(Finding::TinyRowGroups { groups, rows });
        let (groups, (bytes, rows)) = (self.huge_groups, self.hugest);
        let huge = (groups > 0).then_some(Finding::HugeRowGroups { groups, rows, bytes });
        let (files, (bytes, file)) = (self.oversized_footers, self.largest_footer);
        let footer = (files > 0).then_some(Finding::OversizedFooter { files, file, bytes });
        let keys = self.large_keys;
        let entry = |(bytes, file, key)| Finding::LargeFooterEntry { file, key, bytes, keys };
        [tiny, huge, footer, self.largest_entry.map(entry)]
    }
}

fn of_pages(all: &Inspection) -> [Option<Finding>; 3] {
    let total = |count: fn(&InspectedColumn) -> u64| {
        all.all_columns().map(|(_, column)| count(column)).fold(0, u64::saturating_add)
    };
    let chunks = total(|column| column.usage.lacking_page_indexes);
    let bytes = total(|column| column.usage.bytes_without_codec);
    [
        costly_dictionaries(all),
        (chunks > 0).then_some(Finding::NoPageIndex { chunks }),
        (bytes > NOTABLE_BYTES.max(all.bytes / 2)).then_some(Finding::Uncompressed { bytes }),
    ]
}

fn schema_drift(all: &Inspection, sources: u64) -> Option<Finding> {
    let mut columns = Vec::new();
    find_drifts(&all.columns, sources, &mut columns);
    columns.sort_by_key(|(_, drift)| !matches!(drift, Drift::Retyped { clash: true, .. }));
    (!columns.is_empty()).then_some(Finding::SchemaDrift { columns })
}

fn costly_dictionaries(all: &Inspection) -> Option<Finding> {
    let costly = all.all_columns().filter_map(|(_, column)| {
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
            let (files, example) = (column.sources, column.first.0.clone());
            found.push((column.path.clone(), Drift::Absent { files, all, example }));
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
