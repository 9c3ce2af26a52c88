//! Deletion files: the offsets of all rows of a fragment that have been deleted so far.
//!
//! One is either an Arrow IPC file with one `UInt32` column, or a portable Roaring bitmap. A small
//! bitmap may be in the manifest itself.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use bytes::Bytes;
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_scan::selection::Selection;
use roaring::RoaringBitmap;

use super::commit::random;
use super::messages::{DeletionFile, Fragment, Manifest};
use super::store::TableStore;

const BITMAP_FORMAT: i32 = 1;

/// The setting by which a table keeps bitmaps of up to so many bytes in its manifests.
const INLINE_BYTES: &str = "lance.deletions.inline_max_bytes";

/// Deletion files that are still to be written, each with its path.
#[derive(Default)]
pub(super) struct NewDeletions(pub Vec<(String, Vec<u8>)>);

impl NewDeletions {
    /// Adds a file of the `deleted` rows of a fragment of `table`, if there are any.
    pub fn add(
        &mut self,
        fragment: u64,
        table: &Manifest,
        deleted: &RoaringBitmap,
    ) -> Result<Option<DeletionFile>> {
        let rows @ 1.. = deleted.len() else { return Ok(None) };
        let mut file = DeletionFile {
            format: BITMAP_FORMAT,
            read_version: table.version,
            id: random(),
            rows,
            ..DeletionFile::default()
        };
        let bitmap = encode_bitmap(deleted)?;
        let inline_bytes = table.config.get(INLINE_BYTES).and_then(|text| text.parse().ok());
        match bitmap.len() <= inline_bytes.unwrap_or(0) {
            true => file.inline = Some(bitmap.into()),
            false => self.0.push((file.path(fragment)?, bitmap)),
        }
        Ok(Some(file))
    }
}

/// The deleted rows, which lie within the fragment and are as many as the manifest says.
pub(super) fn read(store: &TableStore, fragment: &Fragment) -> Result<RoaringBitmap> {
    read_file(store, fragment, fragment.deletions.as_ref())
}

/// The rows that `file` lists of `fragment`.
pub(super) fn read_file(
    store: &TableStore,
    fragment: &Fragment,
    file: Option<&DeletionFile>,
) -> Result<RoaringBitmap> {
    let Some(file) = file else { return Ok(RoaringBitmap::new()) };
    let rows = fragment.stored_rows;
    let check = |deleted: RoaringBitmap| {
        let (count, last) = (deleted.len(), deleted.max().map(u64::from));
        ensure!(last < Some(rows), "it deletes a row beyond the fragment's {rows}");
        let agrees = file.rows == 0 || file.rows == count;
        ensure!(agrees, "it deletes {count} rows, but the manifest says {}", file.rows);
        Ok(deleted)
    };
    if let Some(bitmap) = &file.inline {
        return decode_bitmap(bitmap).and_then(check).map_err(|error| {
            error
                .context(format_args!("the deletions of fragment {}", fragment.id))
                .with_file(store)
        });
    }
    let (store, path) = store.in_base(file.base, file.path(fragment.id)?)?;
    let decoded = store.read(&path).and_then(|bytes| match file.format {
        BITMAP_FORMAT => decode_bitmap(&bytes),
        _ => decode_arrow(bytes, rows, store.limits),
    });
    decoded.and_then(check).map_err(|error| error.with_file(store.name(&path)))
}

pub(super) fn decode_bitmap(bytes: &[u8]) -> Result<RoaringBitmap> {
    let damaged = |error| Error::corrupt(format_args!("a Roaring bitmap is damaged: {error}"));
    RoaringBitmap::deserialize_from(bytes).map_err(damaged)
}

pub(super) fn encode_bitmap(bitmap: &RoaringBitmap) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(bitmap.serialized_size());
    bitmap.serialize_into(&mut bytes)?;
    Ok(bytes)
}

fn decode_arrow(bytes: Bytes, rows: u64, limits: Limits) -> Result<RoaringBitmap> {
    let (mut deleted, mut listed) = (RoaringBitmap::new(), 0);
    for batch in colfmt_ipc::ReadOptions::default().limits(limits).open_bytes(bytes)? {
        let batch = batch?;
        let offsets = match batch.columns() {
            [column] if column.null_count() == 0 => column.as_primitive_opt::<UInt32Type>(),
            _ => None,
        };
        let offsets = offsets.ok_or_else(|| Error::corrupt("it is not one column of offsets"))?;
        listed += offsets.len() as u64;
        ensure!(listed <= rows, "it lists more rows than the fragment's {rows}");
        deleted.extend(offsets.values());
    }
    Ok(deleted)
}

/// The `offsets` among a fragment's `rows`.
pub(super) fn to_selection(offsets: &RoaringBitmap, rows: usize) -> Selection {
    let mut offsets = offsets.iter();
    let runs = std::iter::from_fn(|| offsets.next_range());
    let runs: Vec<Range<usize>> =
        runs.map(|run| *run.start() as usize..*run.end() as usize + 1).collect();
    // Decoders take many short runs faster as bits.
    let is_dense = runs.len() > rows / 128;
    let selection = Selection::from_ranges(rows, runs);
    if is_dense { Selection::from_mask(selection.to_mask()) } else { selection }
}

pub(super) fn to_offsets(selection: &Selection) -> RoaringBitmap {
    let mut offsets = RoaringBitmap::new();
    for run in selection.ranges() {
        offsets.insert_range(run.start as u32..run.end as u32);
    }
    offsets
}
