//! Reads a segment as a search would, and holds its entries against the table's rows.

use std::sync::{Arc, Mutex};

use colfmt_common::{Error, Result};
use colfmt_io::cache::Cache;
use colfmt_vector::prepare;
use roaring::RoaringTreemap;

use super::column_of;
use super::segment::Segment;
use crate::listing::{ListedIndex, ListedSegment, rows_of};

pub(crate) fn check(index: &ListedIndex, listed: &ListedSegment) -> Result<Vec<Error>> {
    let column = &column_of(&index.version, &index.path)?;
    let segment = Segment::open(index, listed, column, &Arc::new(Cache::new(0)))?;
    let mut entered = RoaringTreemap::new();
    let mut repeated = RoaringTreemap::new();
    for number in 0..segment.model.partitions() {
        for partition in segment.partitions(&[number], &Mutex::default())? {
            repeated.extend(partition.live_rows().filter(|&row| !entered.insert(row)));
        }
    }
    let mut absent = RoaringTreemap::new();
    if entered.len() < listed.rows as u64 {
        let metric = segment.model.metric();
        let dimension = segment.model.dimension();
        let covered = rows_of(&column.snapshot, &listed.fragments);
        column.read(&covered, dimension, 1, |vectors, rows| {
            let all = vectors.chunks_exact(dimension).zip(rows);
            let left_out = all.filter(|&(_, &row)| !entered.contains(row));
            // A vector with no finite distance to others is rightly left out.
            let missing = left_out.filter(|(vector, _)| prepare(metric, &mut vector.to_vec()));
            absent.extend(missing.map(|(_, row)| row));
            Ok(())
        })?;
    }
    let error = |(rows, fault): (RoaringTreemap, &str)| {
        let first = rows.min()?;
        let count = rows.len();
        let cause = format_args!("it has {fault} for {count} of its rows, such as row {first}");
        Some(Error::corrupt(cause).with_file(segment.name()))
    };
    let faults = [(repeated, "several entries"), (absent, "no entry")];
    Ok(faults.into_iter().filter_map(error).collect())
}
