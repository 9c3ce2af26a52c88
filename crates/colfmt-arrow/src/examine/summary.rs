//! Sizes, counts and bounds from the footer, and on request from the pages' headers.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, StringArray};
use arrow_buffer::Buffer;
use arrow_schema::FieldRef;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_core::metadata::{
    ChunkKey, Codec, ColumnChunk, Encoding, PageKind, PageType, PhysicalType,
};
use colfmt_scan::context::ScanContext;
use colfmt_scan::summary::{
    Bounds, ChunkSummary, ColumnSummary, EncryptionSummary, FileSummary, PageSummary,
    RowGroupSummary, StorageStats, SummaryOptions,
};

use super::leaves::{Contents, LeafInfo, contents, leaves};
use super::pages::ChunkPages;
use crate::read::{LocatedPage, ParquetFile, decode_plain};
use crate::schema::{ARROW_SCHEMA_KEY, Column};
use crate::write::ParquetOptions;

/// A chunk of so many values, or of this size, is worth skipping parts of.
const LONG_CHUNK_LEVELS: u64 = 10_000;
const LONG_CHUNK_BYTES: u64 = 1 << 20;
/// More than a page's header usually takes.
const PAGE_HEADER_BYTES: u64 = 96;
/// What the footer needs for a chunk with short bounds, or for a leaf, beside its path.
const ENTRY_BYTES: u64 = 120;

pub(crate) fn summary(
    file: &ParquetFile,
    detail: &SummaryOptions,
    context: &ScanContext,
) -> Result<FileSummary> {
    let footer = &file.footer;
    let leaves = leaves(file);
    let mut totals = vec![StorageStats::default(); leaves.len()];
    let mut lacking = BTreeSet::new();
    let mut groups = Vec::with_capacity(footer.row_groups.len());
    for index in 0..footer.row_groups.len() {
        let group =
            summarize_group(file, index, &leaves, (&mut totals, &mut lacking), detail, context);
        groups
            .push(group.map_err(|error| error.with_file(file.input.name()).with_row_group(index))?);
    }
    let entries = footer.key_values.iter().filter(|(key, _)| key != ARROW_SCHEMA_KEY);
    let largest = entries.max_by_key(|(_, value)| value.len());
    let column = |column: &Column| summarize_column(column.field.clone(), column, &mut totals);
    Ok(FileSummary {
        format: format_name(file),
        writer: footer.created_by.clone(),
        files: 1,
        bytes: file.input.size(),
        footer_bytes: footer.size() as u64,
        needless_footer_bytes: (footer.size() as u64)
            .saturating_sub(expected_footer_bytes(file, &leaves)),
        largest_entry: largest.map(|(key, value)| (key.clone(), value.len() as u64)),
        has_row_groups: true,
        columns: file.columns.iter().map(column).collect(),
        groups,
        encryption: summarize_encryption(file, &leaves),
    })
}

fn summarize_encryption(file: &ParquetFile, leaves: &[LeafInfo]) -> Option<EncryptionSummary> {
    let decryptor = file.decryptor.as_ref()?;
    let name = |key: &ChunkKey| {
        let metadata = match key {
            ChunkKey::Footer => &decryptor.footer_key_metadata,
            ChunkKey::Own(metadata) => metadata,
        };
        // The material of a wrapped key is a JSON object.
        let text = str::from_utf8(metadata).ok();
        text.filter(|text| !text.is_empty() && !text.starts_with('{')).map(str::to_owned)
    };
    let key = |leaf: &LeafInfo| {
        file.footer.row_groups.first()?;
        file.footer.stored_chunk(0, leaf.index).ok()?.key
    };
    let keys: Vec<_> = leaves.iter().map(key).collect();
    let mut column_keys = Vec::new();
    if keys.iter().any(|key| *key != Some(ChunkKey::Footer)) {
        for column in file.columns.iter() {
            let own = &keys[column.leaves.clone()];
            let is_whole = own.iter().all(|key| *key == own[0]);
            for (leaf, key) in leaves[column.leaves.clone()].iter().zip(own) {
                let path = if is_whole { column.field.name() } else { &leaf.path };
                column_keys.extend(key.as_ref().map(|key| (path.clone(), name(key))));
            }
        }
        column_keys.dedup();
    }
    Some(EncryptionSummary {
        footer_key: name(&ChunkKey::Footer),
        has_plaintext_footer: decryptor.has_plaintext_footer,
        column_keys,
    })
}

fn format_name(file: &ParquetFile) -> String {
    let Some(decryptor) = &file.decryptor else { return "Parquet".to_owned() };
    let footer = if decryptor.has_plaintext_footer { "plaintext" } else { "encrypted" };
    format!("Parquet ({}, {footer} footer)", decryptor.algorithm())
}

/// About how large the footer would be with row groups of the usual size, and short bounds.
fn expected_footer_bytes(file: &ParquetFile, leaves: &[LeafInfo]) -> u64 {
    let usual = ParquetOptions::default();
    let rows = file.group_starts.last().unwrap_or(&0);
    let by_size = file.input.size().div_ceil(usual.group_bytes() as u64);
    let groups = by_size.max(rows.div_ceil(usual.row_group_rows) as u64);
    let each: u64 = leaves.iter().map(|leaf| ENTRY_BYTES + leaf.path.len() as u64).sum();
    let entries = file.footer.key_values.iter().map(|(key, value)| key.len() + value.len());
    each.saturating_mul(groups + 1).saturating_add(entries.sum::<usize>() as u64)
}

fn summarize_column(
    field: FieldRef,
    column: &Column,
    totals: &mut [StorageStats],
) -> ColumnSummary {
    let (usage, members) = match contents(column) {
        Contents::Leaf(leaf) => (std::mem::take(&mut totals[leaf.leaves.start]), Vec::new()),
        Contents::Members(members) => (StorageStats::default(), members),
    };
    let members =
        members.into_iter().map(|(field, member)| summarize_column(field, member, totals));
    ColumnSummary { field, usage, members: members.collect() }
}

fn summarize_group(
    file: &ParquetFile,
    index: usize,
    leaves: &[LeafInfo],
    (totals, lacking): (&mut [StorageStats], &mut BTreeSet<usize>),
    detail: &SummaryOptions,
    context: &ScanContext,
) -> Result<RowGroupSummary> {
    let group = &file.footer.row_groups[index];
    let mut bytes = 0_u64;
    let mut uncompressed = 0_u64;
    let mut chunks = Vec::new();
    for (leaf, total) in leaves.iter().zip(totals) {
        let with_column = |error: Error| error.with_column(&leaf.path);
        let (chunk, lacks_key) = known_chunk(file, index, leaf, lacking).map_err(with_column)?;
        let mut usage = usage(&chunk, leaf);
        usage.encrypted = (lacks_key || chunk.cipher.is_some()).into();
        if lacks_key {
            let StorageStats { chunks, bytes, encrypted, .. } = usage;
            usage = StorageStats { chunks, bytes, encrypted, ..StorageStats::default() };
        }
        total.add(&usage);
        bytes = bytes.saturating_add(chunk.compressed_bytes);
        uncompressed = uncompressed.saturating_add(chunk.uncompressed_bytes);
        if detail.chunks && detail.covers(&leaf.path) {
            let pages =
                (detail.pages && !lacks_key).then(|| summarize_pages(file, &chunk, context));
            let pages = pages.transpose().map_err(with_column)?.unwrap_or_default();
            chunks.push(ChunkSummary { column: leaf.path.clone(), usage, pages });
        }
    }
    let keys = group.sorting_columns.iter().filter_map(|key| {
        Some((leaves.get(usize::try_from(key.leaf).ok()?)?.path.clone(), key.descending))
    });
    Ok(RowGroupSummary {
        number: index as u64,
        rows: group.rows as u64,
        deleted_rows: 0,
        bytes,
        uncompressed_bytes: Some(uncompressed),
        sorted_by: keys.collect(),
        chunks,
    })
}

/// A chunk's metadata. If its key cannot be had, it is what the footer tells anyway, and comes
/// with `true`. The keys of the leaves that are `lacking` are not asked for again.
fn known_chunk(
    file: &ParquetFile,
    group: usize,
    leaf: &LeafInfo,
    lacking: &mut BTreeSet<usize>,
) -> Result<(ColumnChunk, bool)> {
    let stored = || file.footer.stored_chunk(group, leaf.index);
    if !lacking.contains(&leaf.index) {
        match file.chunk(group, leaf.index) {
            Err(error) if error.kind() != ErrorKind::Corrupt && stored()?.is_encrypted() => {}
            outcome => return Ok((outcome?, false)),
        }
        lacking.insert(leaf.index);
    }
    Ok((stored()?.metadata.unwrap_or_default(), true))
}

fn usage(chunk: &ColumnChunk, leaf: &LeafInfo) -> StorageStats {
    let nulls =
        if leaf.stored.max_definition == 0 { Some(0) } else { leaf.trust.chunk_nulls(chunk) };
    let is_empty = chunk.levels == 0 || nulls == Some(chunk.levels);
    let is_long = chunk.levels >= LONG_CHUNK_LEVELS || chunk.compressed_bytes > LONG_CHUNK_BYTES;
    let has_codec = chunk.codec != Codec::Uncompressed;
    let has_index = chunk.offset_index.is_some();
    StorageStats {
        chunks: 1,
        bytes: chunk.compressed_bytes,
        uncompressed_bytes: Some(chunk.uncompressed_bytes),
        nulls,
        bounds: match bounds(chunk, leaf) {
            _ if let Some(bbox) = chunk.statistics.geospatial.as_ref().and_then(|it| it.bbox) => {
                Bounds::Box(bbox.rect)
            }
            Some(both) => Bounds::Known(both),
            None if is_empty => Bounds::Empty,
            None => Bounds::Unknown,
        },
        encodings: value_encodings(chunk, leaf).into_iter().map(encoding_name).collect(),
        codecs: has_codec.then(|| chunk.codec.to_string().to_lowercase()).into_iter().collect(),
        encrypted: 0,
        page_indexes: has_index.into(),
        bloom_filters: chunk.bloom_filter_offset.is_some().into(),
        lacking_page_indexes: (is_long && !has_index).into(),
        bytes_without_codec: if has_codec { 0 } else { chunk.compressed_bytes },
        dictionary_excess: dictionary_excess(chunk, leaf, nulls).unwrap_or(0),
    }
}

/// The encodings of the data pages' values.
fn value_encodings(chunk: &ColumnChunk, leaf: &LeafInfo) -> BTreeSet<Encoding> {
    if !chunk.page_counts.is_empty() {
        let data = chunk.page_counts.iter().filter(|pages| pages.page_type != PageType::Dictionary);
        return data.map(|pages| pages.encoding).collect();
    }
    // This list has the encodings of the levels too.
    let of_values = |encoding: &Encoding| match encoding {
        Encoding::Rle => leaf.stored.physical_type == PhysicalType::Boolean,
        other => *other != Encoding::BitPacked,
    };
    chunk.encodings.iter().copied().filter(of_values).collect()
}

/// As `--column-encoding` spells it.
fn encoding_name(encoding: Encoding) -> String {
    match encoding.is_dictionary() {
        true => "dictionary".to_owned(),
        false => encoding.to_string().to_lowercase().replace('_', "-"),
    }
}

fn bounds(chunk: &ColumnChunk, leaf: &LeafInfo) -> Option<[ArrayRef; 2]> {
    let order = leaf.order?;
    let physical = leaf.stored.physical_type;
    let decode = |bound: &[u8]| -> Option<ArrayRef> {
        Some(match physical {
            _ if !order.fits(bound) || order.is_nan(bound) => return None,
            // It may be cut short within a character.
            _ if leaf.data_type.is_string() => {
                Arc::new(StringArray::from(vec![&*String::from_utf8_lossy(bound)]))
            }
            _ if order.is_bytewise() => Arc::new(BinaryArray::from(vec![bound])),
            PhysicalType::Boolean => Arc::new(BooleanArray::from(vec![bound != [0]])),
            _ => {
                let length = (bound.len() as u32).to_le_bytes();
                let prefix = if physical == PhysicalType::ByteArray { &length[..] } else { &[] };
                let page = Buffer::from_vec([prefix, bound].concat());
                decode_plain(physical, &leaf.data_type, page, 1).ok()?
            }
        })
    };
    let [min, max] = leaf.trust.chunk_bounds(chunk)?;
    Some([decode(min)?, decode(max)?])
}

/// How much more the chunk takes than its plain values would, with their levels and headers.
fn dictionary_excess(chunk: &ColumnChunk, leaf: &LeafInfo, nulls: Option<u64>) -> Option<u64> {
    // The order of a categorical column lives in its dictionary.
    if leaf.is_categorical || !chunk.encodings.iter().any(|encoding| encoding.is_dictionary()) {
        return None;
    }
    let values = chunk.levels.saturating_sub(nulls.unwrap_or(0));
    let plain = match leaf.stored.physical_type.width() {
        Some(width) => values.checked_mul(width as u64)?,
        None => chunk.unencoded_bytes?.checked_add(values.checked_mul(4)?)?,
    };
    let bits = |max: u8| u64::from(u8::BITS - max.leading_zeros());
    let definition_bits = if nulls == Some(0) { 0 } else { bits(leaf.stored.max_definition) };
    let levels = chunk.levels.checked_mul(definition_bits + bits(leaf.stored.max_repetition))? / 8;
    let pages: u64 = chunk.page_counts.iter().map(|pages| u64::from(pages.count)).sum();
    let overhead = levels.checked_add(pages.max(2).checked_mul(PAGE_HEADER_BYTES)?)?;
    chunk.uncompressed_bytes.checked_sub(plain.checked_add(overhead)?)
}

fn summarize_pages(
    file: &ParquetFile,
    chunk: &ColumnChunk,
    context: &ScanContext,
) -> Result<Vec<PageSummary>> {
    let mut pages = ChunkPages::new(file, chunk, false, context)?;
    let pages = std::iter::from_fn(|| pages.next().transpose());
    pages.map(|page| Ok(summarize_page(page?, chunk))).collect()
}

fn summarize_page(page: LocatedPage, chunk: &ColumnChunk) -> PageSummary {
    let (kind, values, encoding) = match page.header.kind {
        PageKind::Dictionary { values, .. } => ("dictionary", values, Some(Encoding::Plain)),
        PageKind::DataV1 { levels, encoding, .. } => ("data", levels, Some(encoding)),
        PageKind::DataV2 { levels, encoding, .. } => ("data-v2", levels, Some(encoding)),
        PageKind::Other => ("other", 0, None),
    };
    let header_bytes = page.body_start - page.offset;
    PageSummary {
        offset: Some(page.offset),
        kind,
        encoding: encoding.map(encoding_name).unwrap_or_default(),
        values: values as u64,
        bytes: page.end() - page.offset,
        uncompressed_bytes: Some(header_bytes + page.header.uncompressed_bytes as u64),
        has_checksum: page.has_checksum(chunk),
    }
}
