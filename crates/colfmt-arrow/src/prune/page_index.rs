//! The column index: bounds and counts for each page.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use colfmt_common::Result;
use colfmt_core::encryption::Module;
use colfmt_core::metadata::ColumnIndex;
use colfmt_scan::fragment::{PruneResult, RangeStats};
use foldhash::HashMap;

use super::bounds::{self, StoredStats};
use super::{Chunk, LeafCondition};
use crate::read::{PageTable, ParquetPart, decrypt_index};

/// What a parsed index takes for each page, beside its bytes.
const PAGE_MEMORY: usize = 2 * size_of::<Bytes>() + 17;

pub(super) fn judge(part: &ParquetPart, subjects: &[LeafCondition]) -> Result<Vec<PruneResult>> {
    let flat = subjects.iter().filter(|subject| subject.leaf.max_repetition == 0);
    let indexed = flat.flat_map(|subject| &subject.chunks).filter(|chunk| {
        chunk.metadata.column_index.is_some() && chunk.metadata.offset_index.is_some()
    });
    let chunks: HashMap<u64, &Chunk> = indexed.map(|chunk| (chunk.id(), chunk)).collect();
    let indexes = column_indexes(part, &chunks)?;
    let sized: Vec<_> = chunks.values().map(|chunk| (&*chunk.metadata, chunk.rows.len())).collect();
    let tables: HashMap<u64, _> = chunks.keys().copied().zip(part.page_tables(&sized)?).collect();
    let prune = |subject: &LeafCondition| {
        let pages = subject.chunks.iter().filter_map(|chunk| {
            let (index, table) = (indexes.get(&chunk.id())?, tables.get(&chunk.id())?.as_ref()?);
            let agree = table.is_from_index()
                && table.entries() == index.null_pages.len()
                && table.first_row(table.entries()) == chunk.rows.len();
            agree.then(|| describe_pages(subject, chunk, index, table))
        });
        subject.answer("no page index", pages.flatten().collect())
    };
    Ok(subjects.iter().map(prune).collect())
}

fn column_indexes(
    part: &ParquetPart,
    chunks: &HashMap<u64, &Chunk>,
) -> Result<HashMap<u64, Arc<ColumnIndex>>> {
    let (input, context) = (&part.file.input, &part.context);
    let get_cached = |&id: &u64| Some((id, input.get_cached(id)?));
    let mut indexes: HashMap<u64, Arc<ColumnIndex>> =
        chunks.keys().filter_map(get_cached).collect();
    let (missing, ranges): (Vec<u64>, Vec<Range<u64>>) = (chunks.iter())
        .filter_map(|(&id, chunk)| Some((id, chunk.metadata.column_index.clone()?)))
        .filter(|(id, range)| !indexes.contains_key(id) && input.check(range).is_ok())
        .unzip();
    let fetched = input.read_ranges(&ranges, &context.traffic.metadata, context.prefetcher())?;
    for (id, bytes) in missing.into_iter().zip(fetched) {
        // A copy, so that the cache does not keep all that came with the same request.
        let bytes =
            decrypt_index(&chunks[&id].metadata, Module::ColumnIndex, bytes.to_vec().into())
                .map_err(|error| error.context("in a column index").with_file(input.name()))?;
        if let Ok(index) = ColumnIndex::parse(&bytes).map(Arc::new) {
            input.put_cached(id, index.clone(), bytes.len() + index.null_pages.len() * PAGE_MEMORY);
            indexes.insert(id, index);
        }
    }
    Ok(indexes)
}

fn describe_pages(
    subject: &LeafCondition,
    chunk: &Chunk,
    index: &ColumnIndex,
    table: &PageTable,
) -> Vec<RangeStats> {
    let starts: Vec<usize> =
        (0..=table.entries()).map(|page| chunk.rows.start + table.first_row(page)).collect();
    let is_float = subject.condition.operand().stored_type().is_floating();
    let has_bounds = subject.trust.has_page_bounds(&chunk.metadata);
    let claim = |(page, [start, end]): (usize, &[usize; 2])| {
        let count = |counts: &Option<Vec<i64>>| u64::try_from(counts.as_ref()?[page]).ok();
        let (rows, null_page) = (end - start, index.null_pages[page]);
        let bounds = [&index.min_values[page][..], &index.max_values[page][..]];
        // Some writers flag every page that has no bounds, as one of NaNs has not.
        let nulls = match count(&index.null_counts) {
            Some(nulls) if null_page != (nulls == rows as u64) => None,
            // parquet-java flags a page that it kept no statistics for, and counts -1 nulls.
            None if null_page && !is_float && index.null_counts.is_none() => Some(rows as u64),
            counted => counted,
        };
        let nulls = subject.trust.null_count(&chunk.metadata, nulls);
        // A long maximum is left empty by ClickHouse (ClickHouse#103039), and cut without being
        // raised by parquet-go if no byte can be (`incrementByteArrayInplace`).
        let is_cut = subject.has_byte_order() && bounds[1].iter().all(|&byte| byte == u8::MAX);
        let bounds = (has_bounds && !null_page && !is_cut).then_some(bounds);
        StoredStats { rows, bounds, nulls, nans: count(&index.nan_counts) }
    };
    let claims: Vec<StoredStats> = starts.array_windows().enumerate().map(claim).collect();
    starts
        .array_windows()
        .zip(bounds::describe(subject, &claims))
        .map(|(&[start, end], stats)| RangeStats { rows: start..end, stats, values: None })
        .collect()
}
