//! Builds a B-tree.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, UInt64Array, new_empty_array};
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat;
use arrow_select::take::take;
use colfmt_common::Result;
use colfmt_common::nesting::value_type;
use colfmt_common::threads::map_parallel;
use colfmt_table::versioned::PendingIndex;

use super::*;
use crate::file::IndexFileWriter;
use crate::job::IndexJob;
use crate::scalar::checksum::{Checksum, Checksums};
use crate::scalar::sorter::EntrySorter;
use crate::scalar::values::plain;
use crate::scalar::{BATCH_ROWS, compressed};

/// Writes the files, and gives their names and sizes.
pub(in crate::scalar) fn write(
    job: &IndexJob,
    key_type: &DataType,
    pending: &mut PendingIndex,
) -> Result<Vec<(String, u64)>> {
    let mut sorter = EntrySorter::new(job, key_type, DataType::UInt64)?;
    job.read_addresses(BATCH_ROWS, |values, addresses| {
        sorter.push(plain(&values)?, Arc::new(UInt64Array::from(addresses.to_vec())))
    })?;

    let fields = vec![
        compressed(DATA_COLUMNS[0], key_type),
        Field::new(DATA_COLUMNS[1], DataType::UInt64, false),
    ];
    let mut data = IndexFileWriter::create(job.version, pending, DATA_FILE, fields)?;
    data.writer.limit_pending_bytes(job.options.memory_limit / 8);
    let mut pages = Pages::new(value_type(key_type));
    let total = job.rows();
    job.report("writing", 0, total)?;
    let mut sorted = sorter.finish()?;
    let mut next = sorted.next().transpose()?;
    while let Some(entries) = next.take() {
        // The next entries are merged while these are written.
        let mut write = || pages.add(&entries).and_then(|()| data.write(entries.to_vec()));
        let mut merge = || sorted.next().transpose().map(|merged| next = merged);
        let steps: Vec<&mut (dyn FnMut() -> Result<()> + Send)> = vec![&mut write, &mut merge];
        map_parallel(steps, job.threads(), |step| step())?;
        job.report("writing", data.writer.rows() as usize, total)?;
    }
    let (bounds, checksums) = pages.finish()?;
    Checksums::write(&mut data, pending.id(), &checksums)?;

    let types = [key_type, key_type, &DataType::UInt32, &DataType::UInt32];
    let field = |at: usize| Field::new(LOOKUP_COLUMNS[at], types[at].clone(), at < 2);
    let fields = (0..types.len()).map(field).collect();
    let mut lookup = IndexFileWriter::create(job.version, pending, LOOKUP_FILE, fields)?;
    lookup.writer.set_metadata(PAGE_ROWS_KEY, PAGE_ROWS.to_string());
    lookup.writer.set_metadata(PARTITIONED_KEY, "false");
    lookup.write(bounds.into())?;
    Ok(vec![data.finish()?, lookup.finish()?])
}

/// Cuts sorted entries into pages, and keeps what is said of each.
struct Pages {
    /// The entries of the page that is not full yet.
    open: Vec<[ArrayRef; 2]>,
    open_rows: usize,
    /// Each page's first value, and its last. They start with an empty array, for their type.
    bounds: [Vec<ArrayRef>; 2],
    null_counts: Vec<u32>,
    checksums: Vec<u32>,
}

impl Pages {
    fn new(key_type: &DataType) -> Self {
        let bounds = [(); 2].map(|()| vec![new_empty_array(key_type)]);
        Self { open: vec![], open_rows: 0, bounds, null_counts: vec![], checksums: vec![] }
    }

    fn add(&mut self, entries: &[ArrayRef; 2]) -> Result<()> {
        let mut start = 0;
        while start < entries[0].len() {
            let rows = (PAGE_ROWS - self.open_rows).min(entries[0].len() - start);
            self.open.push(entries.each_ref().map(|column| column.slice(start, rows)));
            self.open_rows += rows;
            start += rows;
            if self.open_rows == PAGE_ROWS {
                self.close_page()?;
            }
        }
        Ok(())
    }

    fn close_page(&mut self) -> Result<()> {
        let pieces = std::mem::take(&mut self.open);
        self.open_rows = 0;
        let (Some([first, _]), Some([last, _])) = (pieces.first(), pieces.last()) else {
            return Ok(());
        };
        // Copied, since a slice would keep all of its batch in memory.
        let copy = |values, row: usize| take(values, &UInt32Array::from(vec![row as u32]), None);
        self.bounds[0].push(copy(first.as_ref(), 0)?);
        self.bounds[1].push(copy(last.as_ref(), last.len() - 1)?);
        self.null_counts.push(pieces.iter().map(|[values, _]| values.null_count() as u32).sum());
        let columns = [0, 1].into_iter().flat_map(|at| pieces.iter().map(move |it| it[at].clone()));
        self.checksums.push(Checksum::of(&Vec::from_iter(columns))?);
        Ok(())
    }

    /// The columns of the table of pages, and all checksums.
    fn finish(mut self) -> Result<([ArrayRef; 4], Vec<u32>)> {
        self.close_page()?;
        let joined = |all: &[ArrayRef]| concat(&Vec::from_iter(all.iter().map(AsRef::as_ref)));
        let numbers = UInt32Array::from_iter_values(0..self.null_counts.len() as u32);
        let columns = [
            joined(&self.bounds[0])?,
            joined(&self.bounds[1])?,
            Arc::new(UInt32Array::from(self.null_counts)),
            Arc::new(numbers),
        ];
        self.checksums.push(Checksum::of(&columns)?);
        Ok((columns, self.checksums))
    }
}
