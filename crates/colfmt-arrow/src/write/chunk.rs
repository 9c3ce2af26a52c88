//! A column chunk: its pages while they are encoded, and its metadata once it is whole.

use std::collections::BTreeMap;
use std::ops::Range;

use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_core::bloom::BloomFilter;
use colfmt_core::geometry::GeometrySummary;
use colfmt_core::metadata::{
    BoundaryOrder, ColumnChunk, ColumnIndex, Encoding, PageCount, PageLocation, PageType,
    PhysicalType, Statistics,
};

use super::PageVersion;
use super::bounds::{Bound, Order, Summary};
use super::choose::EncodingPlan;
use super::column::Column;
use super::dictionary::Dictionary;
use super::page::{Page, PageEncoder, Pages, Size};
use super::pending::RowBlock;
use super::seed::seed;
use super::values::Values;

/// The size that makes a job worth handing to another thread.
const MIN_JOB_BYTES: usize = 512 << 10;
const FALSE_POSITIVE_RATE: f64 = 0.01;

/// A chunk that is taking rows.
pub struct OpenChunk {
    direct: Encoding,
    dictionary: Option<DictionaryBuilder>,
    parts: Vec<Pages>,
    /// The size of `parts`, with their entries in the indexes.
    bytes: usize,
}

/// A chunk's dictionary, which takes values until it proves a loss.
pub struct DictionaryBuilder {
    dictionary: Dictionary,
    expected_entries: usize,
    dropped: bool,
}

/// Some rows of a row block to encode for one leaf.
pub struct Job<'a> {
    pub leaf: usize,
    pub size: usize,
    rows: Range<usize>,
    block_bytes: usize,
    direct: Encoding,
    dictionary: Option<&'a mut DictionaryBuilder>,
}

/// A whole chunk. Its offsets count from its own start.
pub struct EncodedChunk {
    pub parts: Vec<Pooled<u8>>,
    pub metadata: ColumnChunk,
    pub locations: Vec<PageLocation>,
    /// Empty if there is none, like the Bloom filter.
    pub column_index: Vec<u8>,
    pub bloom_filter: Vec<u8>,
    /// Whether it has more distinct values than the keys of its Arrow dictionary type reach.
    pub overflows_keys: bool,
    /// The entries of its dictionary, if they are declared categories.
    pub categories: Option<Values>,
    pub geometries: GeometrySummary,
}

/// The power of two of rows that comes closest to `target` size.
fn rows_for(target: usize, block: &RowBlock, block_bytes: usize) -> usize {
    let rows = 1.5 * target as f64 * block.rows as f64 / block_bytes.max(1) as f64;
    1 << (rows as usize).max(1).ilog2()
}

impl OpenChunk {
    /// A dictionary starts with the `categories` of the chunk before.
    pub fn new(column: &Column, plan: EncodingPlan, categories: Option<&Values>) -> Self {
        let dictionary = plan.dictionary.map(|expected_entries| {
            let mut dictionary = Dictionary::new(column.leaf.physical_type);
            if let Some(categories) = categories {
                dictionary.look_up(categories, &mut Vec::new());
            }
            DictionaryBuilder { dictionary, expected_entries, dropped: false }
        });
        Self { direct: plan.direct, dictionary, parts: Vec::new(), bytes: 0 }
    }

    /// At least the bytes that the chunk would add to the file if it ended now.
    pub fn bytes(&self, column: &Column) -> usize {
        let entries = self.dictionary.as_ref().map(|builder| &builder.dictionary.entries);
        let hashes = if column.bloom_filter { 8 } else { 0 };
        self.bytes + entries.map_or(0, |entries| entries.plain_bytes() + hashes * entries.len())
    }

    /// How many data pages it has.
    pub fn pages(&self) -> usize {
        self.parts.iter().map(|part| part.pages.len()).sum()
    }

    /// The work of encoding `block`. Pages are independent of each other unless they share a
    /// dictionary, so even a single column keeps every thread busy.
    pub fn jobs(
        &mut self,
        leaf: usize,
        column: &Column,
        block: &RowBlock,
    ) -> impl Iterator<Item = Job<'_>> + use<'_> {
        let block_bytes = block.plain_size(0..block.rows, &column.leaf_path.steps);
        let mut dictionary = self.dictionary.as_mut().filter(|builder| !builder.dropped);
        let (max_rows, target) = column.page_size(self.direct);
        let page_rows = rows_for(target, block, block_bytes).min(max_rows);
        let independent = rows_for(MIN_JOB_BYTES, block, block_bytes).max(page_rows);
        let all = block.rows;
        let direct = self.direct;
        let step = if dictionary.is_some() { all } else { independent };
        (0..all).step_by(step).map(move |start| {
            let rows = start..all.min(start.saturating_add(step));
            let size = block_bytes / all * rows.len();
            Job { leaf, size, rows, block_bytes, direct, dictionary: dictionary.take() }
        })
    }

    /// Takes the result of the next job.
    pub fn append(&mut self, part: Pages) {
        let bounds = part.pages.iter().flat_map(|page| page.summary.bounds.iter().flatten());
        let indexes = 32 * part.pages.len() + bounds.map(|bound| bound.value.len()).sum::<usize>();
        self.bytes += part.bytes.len() + indexes + size_of_val(&part.hashes[..]);
        self.parts.push(part);
    }

    pub fn finish(self, encoder: &mut PageEncoder, column: &Column) -> Result<EncodedChunk> {
        let mut parts = Vec::new();
        let mut pages = Vec::new();
        let mut hashes = Vec::new();
        let mut dictionary_page = None;
        let mut entries = 0;
        let mut categories = None;
        if let Some(DictionaryBuilder { dictionary, .. }) = self.dictionary {
            entries = dictionary.entries.len();
            let mut bytes = Pooled::new();
            dictionary_page =
                Some(encoder.dictionary_page(column, &dictionary.entries, &mut bytes)?);
            parts.push(bytes);
            if column.bloom_filter {
                dictionary.entries.for_each(|entry| hashes.push(BloomFilter::hash(entry)));
            }
            categories = column.has_categories().then_some(dictionary.entries);
        }
        let mut geometries = GeometrySummary::default();
        for part in self.parts {
            geometries.merge(&part.geometries);
            parts.push(part.bytes);
            pages.extend(part.pages);
            hashes.extend(part.hashes);
        }
        let mut metadata = describe(column, dictionary_page, &pages);
        metadata.statistics.geospatial =
            column.leaf_path.edges.and_then(|edges| geometries.statistics(edges)).map(Box::new);
        let mut encoded_index = Vec::new();
        if let Some(index) = column.leaf_path.order.and_then(|order| column_index(order, &pages)) {
            index.write(&mut encoded_index);
        }
        Ok(EncodedChunk {
            parts,
            locations: locate(&pages, metadata.data_page_offset),
            metadata,
            column_index: encoded_index,
            overflows_keys: column.leaf_path.categories.is_some_and(|c| c.overflow_keys(entries)),
            categories,
            geometries,
            bloom_filter: if column.bloom_filter { bloom_filter(hashes) } else { Vec::new() },
        })
    }
}

impl Job<'_> {
    pub fn run(
        mut self,
        encoder: &mut PageEncoder,
        column: &Column,
        block: &RowBlock,
    ) -> Result<Pages> {
        let mut out = Pages::default();
        let mut start = self.rows.start;
        if let Some(builder) = &mut self.dictionary
            && column.has_categories()
        {
            seed(&mut builder.dictionary, block, &column.leaf_path.steps)?;
        }
        let indexed = self.dictionary.is_some();
        let (max_rows, target) =
            column.page_size(if indexed { Encoding::RleDictionary } else { self.direct });
        let page_rows = rows_for(target, block, self.block_bytes).min(max_rows);
        while start < self.rows.end {
            let mut rows = (page_rows - start % page_rows).min(self.rows.end - start);
            // Rows far larger than their row block's average get pages of their own.
            let too_large =
                |rows| block.plain_size(start..start + rows, &column.leaf_path.steps) > 4 * target;
            while rows > 1 && self.block_bytes > 4 * target && too_large(rows) {
                rows /= 2;
            }
            let builder = self.dictionary.as_deref_mut().filter(|builder| !builder.dropped);
            let rows = (block, start..start + rows);
            start = rows.1.end;
            let Some(builder) = builder else {
                encoder.data_page(column, rows, (None, self.direct), &mut out)?;
                continue;
            };
            let before = builder.dictionary.entries.len();
            let indices = (Some(&mut builder.dictionary), self.direct);
            encoder.data_page(column, rows, indices, &mut out)?;
            builder.check_fallback(column, before, encoder.indices.len());
        }
        Ok(out)
    }
}

impl DictionaryBuilder {
    /// Drops the dictionary if it is full, or if it has outgrown the sample's promise and a page
    /// of `values` values still added nearly all of them to the entries from `before`.
    fn check_fallback(&mut self, column: &Column, before: usize, values: usize) {
        let entries = &self.dictionary.entries;
        let is_over_estimate = entries.len() / 2 > self.expected_entries.max(128);
        let mostly_new = (entries.len() - before) * 8 > values * 7;
        let losing =
            entries.plain_bytes() > column.dictionary_bytes || (is_over_estimate && mostly_new);
        let needed = column.leaf_path.categories.is_some_and(|c| c.need_dictionary(entries.len()));
        self.dropped = losing && !needed;
    }
}

fn describe(column: &Column, dictionary_page: Option<Size>, pages: &[Page]) -> ColumnChunk {
    let total = |of: fn(&Page) -> usize| pages.iter().map(of).sum::<usize>() as u64;
    let data = if column.version == PageVersion::V1 { PageType::Data } else { PageType::DataV2 };
    let mut counts = BTreeMap::<Encoding, u32>::new();
    pages.iter().for_each(|page| *counts.entry(page.encoding).or_default() += 1);
    let data_counts =
        counts.into_iter().map(|(encoding, count)| PageCount { page_type: data, encoding, count });
    let page_counts: Vec<_> = (dictionary_page.iter())
        .map(|_| PageCount { page_type: PageType::Dictionary, encoding: Encoding::Plain, count: 1 })
        .chain(data_counts)
        .collect();
    let mut encodings: Vec<_> = page_counts.iter().map(|pages| pages.encoding).collect();
    encodings.push(Encoding::Rle);
    encodings.sort();
    encodings.dedup();
    let first = dictionary_page.unwrap_or_default();
    ColumnChunk {
        codec: column.codec,
        encodings,
        page_counts,
        levels: total(|page| page.levels),
        compressed_bytes: first.stored as u64 + total(|page| page.size.stored),
        uncompressed_bytes: first.uncompressed as u64 + total(|page| page.size.uncompressed),
        unencoded_bytes: (column.leaf.physical_type == PhysicalType::ByteArray)
            .then(|| total(|page| page.value_bytes)),
        dictionary_page_offset: dictionary_page.map(|_| 0),
        data_page_offset: first.stored as u64,
        statistics: Statistics {
            null_count: Some(total(|page| page.nulls)),
            ..column.leaf_path.order.map(|order| statistics(order, pages)).unwrap_or_default()
        },
        ..ColumnChunk::default()
    }
}

fn statistics(order: Order, pages: &[Page]) -> Statistics {
    let mut all = Summary::default();
    pages.iter().for_each(|page| order.merge(&mut all, &page.summary));
    let nan_count = (order == Order::Float).then_some(all.nans as u64);
    let Some([min, max]) = all.bounds else {
        return Statistics { nan_count, ..Default::default() };
    };
    let legacy = |bound: &Bound| (order == Order::Signed).then(|| bound.value.clone());
    Statistics {
        legacy_min: legacy(&min),
        legacy_max: legacy(&max),
        min_is_exact: Some(min.exact),
        max_is_exact: Some(max.exact),
        min: Some(min.value),
        max: Some(max.value),
        nan_count,
        ..Default::default()
    }
}

/// None if a page holds only NaN, for which the format has no bounds.
fn column_index(order: Order, pages: &[Page]) -> Option<ColumnIndex> {
    if pages.iter().any(|page| page.summary.bounds.is_none() && page.nulls < page.levels) {
        return None;
    }
    let bounds = || pages.iter().map(|page| page.summary.bounds.as_ref());
    let side = |side: usize| {
        bounds().map(|b| b.map(|b| b[side].value.clone()).unwrap_or_default()).collect()
    };
    let never = |ordering| {
        let mut neighbours = bounds().flatten().zip(bounds().flatten().skip(1));
        neighbours.all(|(a, b)| (0..2).all(|i| order.compare(&a[i].value, &b[i].value) != ordering))
    };
    let counts = |of: fn(&Page) -> usize| pages.iter().map(|page| of(page) as i64).collect();
    Some(ColumnIndex {
        null_pages: bounds().map(|bounds| bounds.is_none()).collect(),
        min_values: side(0),
        max_values: side(1),
        boundary_order: if never(std::cmp::Ordering::Greater) {
            BoundaryOrder::Ascending
        } else if never(std::cmp::Ordering::Less) {
            BoundaryOrder::Descending
        } else {
            BoundaryOrder::Unordered
        },
        null_counts: Some(counts(|page| page.nulls)),
        nan_counts: (order == Order::Float).then(|| counts(|page| page.summary.nans)),
    })
}

fn locate(pages: &[Page], mut offset: u64) -> Vec<PageLocation> {
    let mut first_row = 0;
    let locate = |page: &Page| {
        let location = PageLocation { offset, bytes: page.size.stored as u32, first_row };
        (offset, first_row) = (offset + page.size.stored as u64, first_row + page.rows);
        location
    };
    pages.iter().map(locate).collect()
}

fn bloom_filter(mut hashes: Vec<u64>) -> Vec<u8> {
    hashes.sort_unstable();
    hashes.dedup();
    let mut filter = BloomFilter::new(hashes.len(), FALSE_POSITIVE_RATE);
    let mut bytes = Vec::new();
    hashes.into_iter().for_each(|hash| filter.insert(hash));
    filter.write(&mut bytes);
    bytes
}
