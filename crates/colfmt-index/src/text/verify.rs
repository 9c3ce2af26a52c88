//! Holds a segment of a full-text index against the text of its rows.

use std::hash::BuildHasher;
use std::slice;
use std::sync::Arc;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::default_threads;
use colfmt_common::{Error, Result};
use colfmt_io::cache::Cache;
use foldhash::quality::FixedState;

use super::analyzer::Analyzer;
use super::documents::{Share, read_documents};
use super::format::Metadata;
use super::index::{NO_ROW, OpenIndex};
use super::terms::TermReader;
use crate::column::IndexedColumn;
use crate::listing::{ListedIndex, ListedSegment};

/// How many posting lists are read at a time.
const BATCH_LISTS: usize = 256;

/// Each row gets a digest of its terms, once from the postings and once from its text. A digest
/// is a sum, so the order in which the terms come does not matter.
pub(crate) fn check(listed: &ListedIndex, segment: &ListedSegment) -> Result<Vec<Error>> {
    let cache = Arc::new(Cache::default());
    let metadata = Metadata::read(&listed.version, &segment.entry, &cache)?;
    let analyzer = Analyzer::new(&metadata.tokenizer)?;
    let index = OpenIndex::open(listed, slice::from_ref(segment), &cache)?;
    let with_positions = metadata.layout.has_positions;
    let mut digests = stored_digests(&index, with_positions)?;

    let work = |reader: &mut TermReader, share: Share| {
        let digests = share.documents().map(|(row, text)| {
            let mut sum = 0u64;
            let length = reader.read(text, term_number, |term, position| {
                sum = sum.wrapping_add(digest(term, if with_positions { position } else { 0 }));
            });
            (row, sum.wrapping_add(length.into()))
        });
        Ok(digests.collect::<Vec<_>>())
    };
    let column = IndexedColumn::at(listed.version.snapshot(), &listed.path)?;
    let readers = (0..default_threads()).map(|_| TermReader::new(&analyzer)).collect();
    read_documents(&column, &index.rows, readers, work, |found| {
        found.into_iter().for_each(|(row, digest)| digests[row as usize] ^= digest);
    })?;

    let mut wrong = (0..digests.len()).filter(|&row| digests[row] != 0);
    let Some(first) = wrong.next() else { return Ok(Vec::new()) };
    let count = wrong.count() + 1;
    let cause =
        format!("it has other terms than the text for {count} of its rows, such as row {first}");
    Ok(vec![Error::corrupt(cause).with_file(&metadata.file_name)])
}

/// For each row of the dataset.
fn stored_digests(index: &OpenIndex, with_positions: bool) -> Result<Vec<u64>> {
    let mut digests = vec![0u64; index.rows.total()];
    for partition in &index.partitions {
        partition.documents().for_each(|(row, length)| digests[row as usize] = length.into());
        let terms = partition.files.map_terms(term_number)?;
        for (first, terms) in (0..).step_by(BATCH_LISTS).zip(terms.chunks(BATCH_LISTS)) {
            check_interrupt()?;
            let lists = partition.files.read(first..first + terms.len(), with_positions)?;
            for (list, &term) in lists.iter().zip(terms) {
                for (document, frequency, positions) in list.postings() {
                    let own = match with_positions {
                        true => {
                            positions.iter().map(|&at| digest(term, at)).fold(0, u64::wrapping_add)
                        }
                        false => digest(term, 0).wrapping_mul(frequency.into()),
                    };
                    if partition.rows[document] != NO_ROW {
                        let sum = &mut digests[partition.rows[document] as usize];
                        *sum = sum.wrapping_add(own);
                    }
                }
            }
        }
    }
    Ok(digests)
}

fn term_number(term: &str) -> u32 {
    crc32fast::hash(term.as_bytes())
}

fn digest(term: u32, position: u32) -> u64 {
    FixedState::default().hash_one((term, position))
}
