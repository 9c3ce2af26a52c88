//! Builds a bitmap or a label list index.
//!
//! Each batch's rows are grouped by key first, so that few keys leave the sort little to do.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow_schema::DataType;
use arrow_select::take::take;
use colfmt_common::Result;
use colfmt_table::versioned::PendingIndex;
use foldhash::HashMap;

use super::id_set::IdSet;
use super::*;
use crate::file::IndexFileWriter;
use crate::job::IndexJob;
use crate::options::IndexType;
use crate::scalar::checksum::{Checksum, Checksums};
use crate::scalar::sorter::EntrySorter;
use crate::scalar::values::{RawValues, items_of, plain};
use crate::scalar::{BATCH_ROWS, compressed};

/// Writes the file, and gives its name and size.
pub(in crate::scalar) fn write(
    job: &IndexJob,
    key_type: &DataType,
    pending: &mut PendingIndex,
) -> Result<Vec<(String, u64)>> {
    let has_lists = job.options.kind == IndexType::LabelList;
    let mut sorter = EntrySorter::new(job, key_type, DataType::Binary)?;
    let mut null_lists = IdSet::default();
    let mut total = 0;
    job.read_addresses(BATCH_ROWS, |values, addresses| {
        let (keys, groups) = if has_lists {
            let nulls = (0..values.len()).filter(|&row| values.is_null(row));
            null_lists.append(&Vec::from_iter(nulls.map(|row| addresses[row])))?;
            let (items, places) = items_of(&values)?;
            grouped(&items, places.into_iter().map(|(item, row)| (item, addresses[row])))?
        } else {
            grouped(&plain(&values)?, addresses.iter().copied().enumerate())?
        };
        total += keys.len();
        sorter.push(keys, Arc::new(groups))
    })?;

    let fields = vec![compressed(KEYS, key_type), compressed(BITMAPS, &DataType::Binary)];
    let mut file = IndexFileWriter::create(job.version, pending, FILE, fields)?;
    file.writer.limit_pending_bytes(job.options.memory_limit / 8);
    let mut merger = Merger { file, open: None, checksums: vec![], keys: Checksum::default() };
    let mut done = 0;
    job.report("writing", done, total)?;
    for entries in sorter.finish()? {
        let [keys, groups] = entries?;
        merger.add(&keys, groups.as_binary())?;
        done += keys.len();
        job.report("writing", done, total)?;
    }
    merger.close_key()?;

    let Merger { mut file, mut checksums, keys, .. } = merger;
    checksums.push(keys.finish());
    if has_lists {
        let bytes = null_lists.encode()?;
        checksums.push(crc32fast::hash(&bytes));
        let buffer = file.writer.add_global_buffer(&bytes)?;
        file.writer.set_metadata(NULL_LISTS_KEY, buffer.to_string());
    }
    Checksums::write(&mut file, pending.id(), &checksums)?;
    Ok(vec![file.finish()?])
}

/// The different `values` among `entries`, which are positions there with ascending addresses, and
/// for each the bytes of its addresses.
fn grouped(
    values: &ArrayRef,
    entries: impl Iterator<Item = (usize, u64)>,
) -> Result<(ArrayRef, BinaryArray)> {
    let raw = RawValues::of(values)?;
    let mut groups = HashMap::<Option<&[u8]>, (u32, Vec<u64>)>::default();
    for (at, address) in entries {
        let (_, addresses) = groups.entry(raw.get(at)).or_insert_with(|| (at as u32, Vec::new()));
        // A list may have an item twice.
        if addresses.last() != Some(&address) {
            addresses.push(address);
        }
    }
    let firsts = UInt32Array::from_iter_values(groups.values().map(|group| group.0));
    let bytes = groups.values().map(|group| bytemuck::cast_slice::<u64, u8>(&group.1));
    Ok((take(values, &firsts, None)?, BinaryArray::from_iter_values(bytes)))
}

/// Joins the sorted groups of each key into its bitmap.
struct Merger {
    file: IndexFileWriter,
    /// The last key so far, of which more groups may come.
    open: Option<(ArrayRef, IdSet)>,
    checksums: Vec<u32>,
    keys: Checksum,
}

impl Merger {
    fn add(&mut self, keys: &ArrayRef, groups: &BinaryArray) -> Result<()> {
        let raw = RawValues::of(keys)?;
        if self.open.as_ref().is_some_and(|(key, _)| **key != *keys.slice(0, 1)) {
            self.close_key()?;
        }
        let mut ids = self.open.take().map(|(_, ids)| ids).unwrap_or_default();
        let mut closed = Vec::new();
        let mut bitmaps = BinaryBuilder::new();
        for row in 0..keys.len() {
            if row > 0 && raw.get(row) != raw.get(row - 1) {
                closed.push(row as u32 - 1);
                bitmaps.append_value(std::mem::take(&mut ids).encode()?);
            }
            let words = groups.value(row).as_chunks().0.iter();
            ids.append(&Vec::from_iter(words.map(|word| u64::from_ne_bytes(*word))))?;
        }
        self.open = Some((keys.slice(keys.len() - 1, 1), ids));
        self.write(take(keys, &UInt32Array::from(closed), None)?, bitmaps.finish())
    }

    fn close_key(&mut self) -> Result<()> {
        let Some((key, ids)) = self.open.take() else { return Ok(()) };
        self.write(key, BinaryArray::from_iter_values([ids.encode()?]))
    }

    fn write(&mut self, keys: ArrayRef, bitmaps: BinaryArray) -> Result<()> {
        self.keys.add(&keys)?;
        self.checksums.extend(bitmaps.iter().flatten().map(crc32fast::hash));
        self.file.write(vec![keys, Arc::new(bitmaps)])
    }
}
