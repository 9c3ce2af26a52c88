//! A write that sorts or shuffles, and how its memory limit is shared out.
//!
//! If the rows come from a scan, the program and the scan's pages come first. Half of the rest is
//! for the rows, and half for the scan's batches and then for the output.

use std::path::Path;

use arrow_schema::{SchemaRef, SortOptions};
use colfmt_common::metadata::RangeIndex;
use colfmt_scan::plan::ScanProfile;

use super::options::{OrderOptions, WriteOptions};
use crate::encryption::Encryption;
use crate::{Error, Hint, Note, Result, Scan};
use colfmt_sort::{Sorter, spill_folder};

const DEFAULT_MEMORY: usize = 1 << 30;
/// With less, the sort would crawl.
const MIN_MEMORY: usize = 1 << 20;
/// For the code, the stacks and the allocator's slack.
const PROGRAM_BYTES: usize = 24 << 20;
/// With less to share out, what an output needs in any case is more than its share.
const MIN_SHARED: usize = 16 << 20;
/// A scan's usual batch, and a usual row group.
const BATCH_ROWS: usize = 8192;
const ROW_GROUP_BYTES: usize = 128 << 20;

/// A sort key as the command and Python write it: a column, perhaps followed by `:asc` or `:desc`.
/// Nulls are last.
///
/// ```
/// let (column, order) = colfmt::write::parse_sort_key("time:desc");
/// assert_eq!((column, order.descending), ("time", true));
/// ```
pub fn parse_sort_key(key: &str) -> (&str, SortOptions) {
    let (column, descending) = match key.rsplit_once(':') {
        Some((column, way)) if way.eq_ignore_ascii_case("desc") => (column, true),
        Some((column, way)) if way.eq_ignore_ascii_case("asc") => (column, false),
        _ => (key, false),
    };
    (column, SortOptions::new(descending, false))
}

impl OrderOptions {
    pub fn is_wanted(&self) -> bool {
        self.seed.is_some() || !self.sort_by.is_empty()
    }

    fn limit(&self) -> usize {
        self.memory_limit.unwrap_or(DEFAULT_MEMORY)
    }

    /// A limit that cannot be kept still gets a share.
    fn shared(&self) -> usize {
        self.limit().saturating_sub(self.reserved).max(self.limit() / 4).max(MIN_MEMORY)
    }

    pub fn note(&self) -> Option<Note> {
        let least = self.reserved + MIN_SHARED;
        let size = format!("{}MiB", least.div_ceil(1 << 20));
        let message = format!("with this source, a memory limit under {size} may be exceeded");
        let hint = Hint::new("to be safe, pass", "memory_limit").value(size);
        (self.reserved > 0 && self.limit() < least).then(|| Note::new(message, [hint]))
    }
}

impl WriteOptions {
    /// Says that the rows will come from `scan`, which includes [`Self::source`]. For a sort or a
    /// shuffle, the memory limit then covers the scan too, and the scan that is returned keeps to it.
    pub fn fit_scan(&mut self, scan: Scan) -> Result<Scan> {
        let scan = scan.having(self.named_columns())?;
        let dataset = scan.dataset();
        *self = std::mem::take(self).source(dataset);
        let schema = scan.schema()?;
        self.omits_index = RangeIndex::of(&schema).is_some()
            && schema.fields().len() < dataset.schema()?.fields().len();
        if !self.order.is_wanted() {
            return Ok(scan);
        }
        let ScanProfile { row_bytes, page_bytes } = ScanProfile::new(&scan.plan()?);
        self.order.reserved = PROGRAM_BYTES + page_bytes as usize;
        let memory = self.order.shared();
        let scan = scan.batch_size((memory / 64 / row_bytes.max(1) as usize).clamp(1, BATCH_ROWS));
        // Further threads decode ahead, and open further row groups.
        let is_tight = memory < DEFAULT_MEMORY / 2 || (memory as u64) < 4 * page_bytes;
        Ok(if is_tight { scan.threads(1) } else { scan })
    }

    fn named_columns(&self) -> impl Iterator<Item = &String> {
        let parquet = &self.parquet;
        let orders = self.order.sort_by.iter().chain(&parquet.sorted_by).map(|(name, _)| name);
        let is_new = |name: &&String| self.renames.iter().any(|(_, new)| new == *name);
        (orders.chain(&self.partition_by).chain(&parquet.bloom_filters))
            .chain(parquet.column_encodings.iter().map(|(name, _)| name))
            .chain(parquet.encryption.iter().flat_map(Encryption::columns))
            .chain(parquet.column_compressions.iter().map(|(name, _)| name))
            .filter(move |name| !is_new(name))
            .chain(self.renames.iter().map(|(old, _)| old))
    }

    /// The sorter that is asked for, if any. It takes half of the memory, and fits the other
    /// options to the other half.
    pub(super) fn start_sorter(
        &mut self,
        schema: &SchemaRef,
        destination: Option<&Path>,
    ) -> Result<Option<Sorter>> {
        let order = &self.order;
        let orders =
            [order.seed.is_some(), !order.sort_by.is_empty(), !self.parquet.sorted_by.is_empty()];
        let conflict =
            |cause, option| Err(Error::invalid(cause).with_hint(Hint::new("leave out", option)));
        match orders {
            [false, false, _] => return Ok(None),
            [true, true, _] => return conflict("shuffled rows are not sorted", "sort_by"),
            [true, _, true] => return conflict("shuffled rows are not sorted", "sorted_by"),
            [_, true, true] => return conflict("a sort records its own order", "sorted_by"),
            _ => {}
        }
        // An output holds over two row groups at once, and with partitions over four.
        let share = order.shared() / if self.partition_by.is_empty() { 8 } else { 24 };
        self.pending_bytes = (share < 2 * ROW_GROUP_BYTES).then(|| share.min(ROW_GROUP_BYTES));
        self.parquet.row_group_bytes = self.parquet.row_group_bytes.or(self.pending_bytes);

        // A footer names only top-level columns. A partition key is not stored in a file.
        let stored = order.sort_by.iter().filter(|(name, _)| !self.partition_by.contains(name));
        self.parquet.sorted_by =
            stored.take_while(|(name, _)| schema.index_of(name).is_ok()).cloned().collect();

        let folder = order.spill_to.clone().unwrap_or_else(|| spill_folder(destination));
        let memory = order.shared() / 2;
        let sorter = match order.seed {
            Some(seed) => Sorter::shuffling(schema.clone(), seed, memory, folder)?,
            None => Sorter::new(schema.clone(), &order.sort_by, memory, folder)?,
        };
        Ok(Some(if self.expects_secrets() { sorter.encrypted()? } else { sorter }))
    }
}
