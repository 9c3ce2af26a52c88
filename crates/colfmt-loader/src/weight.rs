//! What rows are taken to weigh in memory, and what it costs to start reading among them.
//!
//! The order rests on these formulas, so they never change. Where they are wrong, a window is
//! smaller than it could be, or is read in several passes.

use arrow_schema::DataType;
use colfmt_scan::layout_stats::{LeafLayout, RowGroupLayout, Seek};

/// For a row's place in the shuffle.
const ROW_OVERHEAD: u128 = 8;
const MAX_ROW_BYTES: u128 = 1 << 32;
const OFFSET: u128 = 4;
const BLOB: u128 = 1 << 20;
/// The usual size of a Parquet page, for footers that do not count them.
const PAGE: u64 = 1 << 20;
/// What is read beside the wanted rows where rows are addressed within pages.
const BLOCK: u128 = 16 << 10;

/// The bytes of an average row.
pub(crate) fn of_row(group: &RowGroupLayout) -> u64 {
    let bytes: u128 = group.leaves.iter().map(of_leaf).fold(0, u128::saturating_add);
    (bytes.div_ceil(group.rows.len() as u128).min(MAX_ROW_BYTES) + ROW_OVERHEAD) as u64
}

fn of_leaf(leaf: &LeafLayout) -> u128 {
    let values = leaf.values.map(u128::from);
    let unpacked = leaf.uncompressed_bytes.map_or(u128::from(leaf.stored_bytes) * 2, u128::from);
    match (values, width(&leaf.data_type)) {
        _ if leaf.has_blobs => values.unwrap_or(1) * BLOB,
        (Some(values), Some(width)) => values * u128::from(width),
        (Some(values), None) => values * OFFSET + leaf.string_bytes.map_or(unpacked, u128::from),
        (None, _) => unpacked,
    }
}

fn width(data_type: &DataType) -> Option<u64> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => u64::try_from(*width).ok(),
        DataType::FixedSizeList(item, size) => {
            Some(width(item.data_type())?.saturating_mul(u64::try_from(*size).ok()?))
        }
        DataType::Dictionary(keys, _) => width(keys),
        other => other.primitive_width().map(|width| width as u64),
    }
}

/// A cut through the group makes both sides read a page of each leaf, and its dictionary. This is
/// how many of `rows`, which are spread over the group, take as many bytes to read.
pub(crate) fn rows_per_cut(group: &RowGroupLayout, rows: usize) -> usize {
    let stored: u128 = group.leaves.iter().map(|leaf| u128::from(leaf.stored_bytes)).sum();
    let read_twice: u128 = group.leaves.iter().map(bytes_per_cut).sum();
    (read_twice.saturating_mul(rows as u128) / stored.max(1)) as usize
}

fn bytes_per_cut(leaf: &LeafLayout) -> u128 {
    let stored = u128::from(leaf.stored_bytes);
    let dictionary = u128::from(leaf.dictionary_bytes);
    if leaf.seek == Seek::Row {
        return stored.min(BLOCK);
    }
    let guess = leaf.uncompressed_bytes.unwrap_or(0).div_ceil(PAGE).max(1);
    let (pages, with_dictionary) = leaf.pages.unwrap_or((guess, guess));
    (stored.saturating_sub(dictionary) + dictionary * u128::from(with_dictionary))
        / u128::from(pages)
}
