//! Some of the staged rows in memory.
//!
//! They are read in the order of the file. Where many lie in one stretch, that is mapped for a
//! moment, which is five times as quick as a read for each. Mapping all of the file would count as
//! the process's memory.

#![allow(unsafe_code, reason = "a file is mapped")]

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::error::overflow;
use colfmt_common::threads::map_parallel;
use colfmt_core::encryption::Keystream;
use colfmt_core::kernels::prefetch;
use memmap2::{Advice, MmapOptions};

use super::file::{HUGE_PAGE, StagedRows};
use crate::budget::Reservation;
use crate::load::LoadedRows;

const MAP_BYTES: u64 = 2 * HUGE_PAGE as u64;
const MIN_MAPPED_ROWS: usize = 32;
/// Rows in a random order miss the cache, so they are asked for this early.
const ROWS_AHEAD: usize = 4;

pub struct CopiedRows {
    file: Arc<StagedRows>,
    bytes: Pooled<u8>,
    /// Where in `bytes` each row is, as they come out.
    places: Vec<Range<usize>>,
    _lease: Reservation,
}

impl CopiedRows {
    /// It overflows if the `rows` have more than `max_bytes`.
    pub(crate) fn read(
        file: &Arc<StagedRows>,
        rows: Vec<usize>,
        reservation: Reservation,
        max_bytes: usize,
        threads: usize,
    ) -> Result<Self> {
        let mut sorted: Vec<(usize, usize)> = rows.into_iter().zip(0..).collect();
        sorted.sort_unstable_by_key(|&(row, _)| row);
        let mut places = vec![0..0; sorted.len()];
        let mut size = 0;
        let locate = |(row, turn): (usize, usize)| {
            let range = file.range_of(row)?;
            places[turn] = size..size + (range.end - range.start) as usize;
            size = places[turn].end;
            Ok(range)
        };
        let ranges: Vec<Range<u64>> = sorted.into_iter().map(locate).collect::<Result<_>>()?;
        if size > max_bytes {
            return Err(overflow("the rows do not fit the memory limit"));
        }
        reservation.grow(size + size_of_val(&places[..]))?;

        let mut bytes = Pooled::<u8>::for_overwrite(size)?.zeroed_on_drop(file.keystream.is_some());
        let mut stretches = Vec::new();
        let mut rest = &mut bytes[..];
        for rows in ranges.chunk_by(|a, b| a.start / MAP_BYTES == b.start / MAP_BYTES) {
            let length = rows.iter().map(|row| (row.end - row.start) as usize).sum();
            stretches.extend(rest.split_off_mut(..length).map(|out| (rows, out)));
        }
        map_parallel(stretches, threads, |(rows, out)| {
            copy(&file.rows, rows, out)?;
            file.keystream.iter().for_each(|keystream| decrypt(keystream, rows, out));
            Ok(())
        })?;
        Ok(Self { file: file.clone(), bytes, places, _lease: reservation })
    }
}

/// Fills `out` with these `rows` of `file`, which ascend.
fn copy(file: &File, rows: &[Range<u64>], mut out: &mut [u8]) -> Result<()> {
    let slot = |row: &Range<u64>| out.split_off_mut(..(row.end - row.start) as usize);
    let mut slots = rows.iter().zip(rows.iter().map_while(slot));
    let Some(last) = rows.last().filter(|_| rows.len() >= MIN_MAPPED_ROWS) else {
        return Ok(slots.try_for_each(|(row, out)| file.read_exact_at(out, row.start))?);
    };
    let start = last.start / MAP_BYTES * MAP_BYTES;
    // A huge page is mapped in one step only if all of it is.
    let end = last.end.next_multiple_of(HUGE_PAGE as u64);
    // SAFETY: The file is in a private folder, and no loader changes it once it is done. Only rows
    // are read, which `range_of` has found to lie within it.
    let map = unsafe { MmapOptions::new().offset(start).len((end - start) as usize).map(file)? };
    // What is not in memory is then read page by page, without its neighbours.
    map.advise(Advice::Random)?;
    let bytes = |row: &Range<u64>| &map[(row.start - start) as usize..(row.end - start) as usize];
    for (at, (row, out)) in slots.enumerate() {
        rows.get(at + ROWS_AHEAD).map(bytes).into_iter().for_each(prefetch_row);
        out.copy_from_slice(bytes(row));
    }
    Ok(())
}

/// Decrypts these `rows` of the file, which `bytes` has one after the other.
fn decrypt(keystream: &Keystream, rows: &[Range<u64>], mut bytes: &mut [u8]) {
    for row in rows {
        let own = bytes.split_off_mut(..(row.end - row.start) as usize);
        keystream.apply(row.start, own.unwrap_or_default());
    }
}

/// Further into a row, the processor reads ahead by itself.
fn prefetch_row(row: &[u8]) {
    (0..row.len().min(1024)).step_by(64).for_each(|at| prefetch(row, at));
}

impl LoadedRows for CopiedRows {
    fn count(&self) -> usize {
        self.places.len()
    }

    fn bytes(&self) -> usize {
        self.bytes.len().max(self.places.len())
    }

    fn gather(&self, rows: Range<usize>, schema: &SchemaRef) -> Result<RecordBatch> {
        let bytes = |place: &Range<usize>| &self.bytes[place.clone()];
        let row = |at: usize| {
            self.places.get(at + ROWS_AHEAD).map(bytes).into_iter().for_each(prefetch_row);
            bytes(&self.places[at])
        };
        self.file.decode(rows.map(row), schema)
    }
}
