//! Reads a table's vector indexes as a search would, and holds their entries against its rows.

use std::sync::{Arc, Mutex};

use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::cache::Cache;
use colfmt_scan::check::{Problem, ProblemKind};
use colfmt_table::versioned::TableVersion;
use colfmt_vector::prepare;
use roaring::RoaringTreemap;

use crate::column::VectorColumn;
use crate::listing::{ListedIndex, ListedSegment, rows_of};
use crate::segment::Segment;

/// What is wrong with those indexes of `version` that colfmt searches through.
pub fn problems(version: &TableVersion) -> Vec<Problem> {
    let errors = errors(version).unwrap_or_else(|error| vec![error]);
    errors.into_iter().map(|error| Problem::new(ProblemKind::VectorIndex, error)).collect()
}

fn errors(version: &TableVersion) -> Result<Vec<Error>> {
    let mut errors = Vec::new();
    for index in ListedIndex::all(version)?.iter().filter(|index| index.is_usable()) {
        // pylance also indexes bytes, and lists of vectors.
        let Ok(column) = index.column() else { continue };
        for segment in index.segments.iter().filter(|segment| segment.rows > 0) {
            let found = check(index, segment, &column).unwrap_or_else(|error| vec![error]);
            // What is wrong with the table's own files is found with their fragments.
            let folder = segment.entry.id.to_string();
            let own = found.into_iter().filter(|e| e.file().is_some_and(|f| f.contains(&folder)));
            // A search does without an index in a format that colfmt lacks.
            let own = own.filter(|e| e.kind() != ErrorKind::Unsupported);
            errors.extend(own.map(|e| e.context(format_args!("the index {:?}", index.name))));
        }
    }
    Ok(errors)
}

fn check(index: &ListedIndex, listed: &ListedSegment, column: &VectorColumn) -> Result<Vec<Error>> {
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
