//! What makes files large or slow. Each limit lies well clear of what colfmt itself writes, so
//! that writing the rows again ends the finding.

use std::collections::{BTreeSet, HashSet};

use colfmt_common::names::shortened;
use colfmt_common::units::{count, grouped, size};
use colfmt_scan::summary::{FileSummary, RowGroupSummary, TableSummary};
use colfmt_table::directory::hive::Partition;

use super::drift::schema_drift;
use super::finding::{Finding, MAX_NAME_CHARACTERS, Remedy};
use super::inspection::Inspection;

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

    /// The findings of the files that `found` sums up.
    pub fn diagnose(self, found: &Inspection) -> Vec<Finding> {
        let of_files = [
            self.tiny_row_groups(found.row_groups),
            self.huge_row_groups(found.row_groups),
            self.oversized_footer(),
            self.large_footer_entry(),
            costly_dictionaries(found),
            no_page_index(found),
            uncompressed(found),
            schema_drift(&found.columns, self.sources),
        ];
        let of_tables = found.tables.iter().enumerate().flat_map(|(position, table)| {
            let findings = [small_fragments(table), deleted_rows(table), dropped_columns(table)];
            findings.map(|it| Some(Finding { remedy: Remedy::Compact(position), ..it? }))
        });
        of_files.into_iter().chain(of_tables).flatten().collect()
    }

    fn tiny_row_groups(&self, all: u64) -> Option<Finding> {
        let groups = self.tiny_groups;
        // Each partition keeps a row group of its own, however few rows it has.
        let are_many = groups >= WORTH_MERGING * self.partitions.len().max(1) as u64;
        let rows = count(self.tiny_rows.checked_div(groups)?, "row");
        let matter = format!("Tiny row groups: {}, with {rows} on average", share(groups, all));
        let cost = "Each costs reads and metadata of its own, and compresses badly";
        (are_many && groups > all / 2).then(|| Finding::new("tiny-row-groups", &matter, cost))
    }

    fn huge_row_groups(&self, all: u64) -> Option<Finding> {
        let groups = self.huge_groups;
        let (bytes, rows) = self.largest_group;
        let largest = format!("{} and {}", count(rows, "row"), size(bytes));
        let matter = format!("Huge row groups: {}, with up to {largest}", share(groups, all));
        let cost = "Most readers hold one whole, and cannot share it among threads";
        (groups > 0).then(|| Finding::new("huge-row-groups", &matter, cost))
    }

    fn oversized_footer(&self) -> Option<Finding> {
        let others = match self.oversized_footers {
            0 => return None,
            1 => String::new(),
            files => format!(" ({} have one)", count(files, "file")),
        };
        let (bytes, file) = &self.largest_footer;
        let matter = format!("Oversized footer: {} in {file}{others}", size(*bytes));
        let cost = "Every reader fetches and parses it first; \
                    fewer row groups or shorter bounds would at least halve it";
        Some(Finding::new("oversized-footer", &matter, cost))
    }

    fn large_footer_entry(&self) -> Option<Finding> {
        let (bytes, file, key) = self.largest_entry.as_ref()?;
        let key = shortened(key, MAX_NAME_CHARACTERS);
        let matter = format!("Large footer entry: \"{key}\" takes {} in {file}", size(*bytes));
        let cost = "Every reader fetches it first; drop it if none needs it";
        let remedy = Remedy::DropMetadata(self.large_keys.clone());
        Some(Finding { remedy, ..Finding::new("large-footer-entry", &matter, cost) })
    }
}

fn share(groups: u64, all: u64) -> String {
    format!("{} of {}", grouped(groups), count(all, "row group"))
}

fn costly_dictionaries(found: &Inspection) -> Option<Finding> {
    let costly = found.all_columns().filter_map(|(_, column)| {
        let excess = column.usage.dictionary_excess;
        let plain = column.usage.uncompressed_bytes?.saturating_sub(excess);
        (excess >= NOTABLE_EXCESS_BYTES.max(plain / 10)).then_some((&*column.path, excess))
    });
    let mut columns: Vec<_> = costly.collect();
    columns.sort_by_key(|&(_, excess)| std::cmp::Reverse(excess));
    let remarks = columns.iter().map(|&(path, excess)| {
        (path, format!("{} over plain values, before compression", size(excess)))
    });
    let matter = format!("A dictionary makes {} larger", count(columns.len() as u64, "column"));
    let cost = "Too few values repeat, so the indices only add to them";
    let finding = Finding::new("costly-dictionary", &matter, cost).about(remarks);
    (!columns.is_empty()).then_some(Finding { remedy: Remedy::EncodePlain, ..finding })
}

fn no_page_index(found: &Inspection) -> Option<Finding> {
    let chunks = found.all_columns().map(|(_, column)| column.usage.lacking_page_indexes);
    let chunks = chunks.fold(0, u64::saturating_add);
    let matter = format!("No page index in {}", count(chunks, "column chunk"));
    let cost = "Filters and reads by row cannot skip to the pages that they need";
    (chunks > 0).then(|| Finding::new("no-page-index", &matter, cost))
}

fn uncompressed(found: &Inspection) -> Option<Finding> {
    let bytes = found.all_columns().map(|(_, column)| column.usage.bytes_without_codec);
    let bytes = bytes.fold(0, u64::saturating_add);
    let is_notable = bytes > NOTABLE_BYTES.max(found.bytes / 2);
    let matter = format!("No compression for {} of pages", size(bytes));
    let cost = "They may take far more room than they need";
    is_notable.then(|| Finding::new("uncompressed", &matter, cost))
}

fn small_fragments(table: &TableSummary) -> Option<Finding> {
    let small = table.small_fragments;
    let matter = format!("Small fragments: {} of {}", grouped(small), grouped(table.fragments));
    let cost = "Each is a file to open";
    (small >= WORTH_MERGING).then(|| Finding::new("small-fragments", &matter, cost))
}

fn deleted_rows(table: &TableSummary) -> Option<Finding> {
    let rows = count(table.reclaimable_rows, "row");
    let matter =
        format!("Deleted rows: {rows} still stored, in fragments that have lost over a tenth");
    let cost = "They take room, and scans must skip them";
    (table.reclaimable_rows > 0).then(|| Finding::new("deleted-rows", &matter, cost))
}

fn dropped_columns(table: &TableSummary) -> Option<Finding> {
    let fragments = table.fragments_with_dropped_columns;
    let matter = format!("Dropped columns: still stored in {}", count(fragments, "fragment"));
    (fragments > 0).then(|| Finding::new("dropped-columns", &matter, "They take room"))
}
