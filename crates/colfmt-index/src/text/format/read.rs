//! Reads a partition: its terms and documents at once, and its posting lists on demand.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, LargeBinaryArray};
use arrow_buffer::Buffer;
use colfmt_common::{Error, Result, ensure};
use colfmt_io::Input;
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::selection::Selection;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
use fst::Streamer;

use super::blocks::{decode_block, decode_positions, read_varint};
use super::metadata::{Layout, json};
use super::*;
use crate::file::IndexFile;

const BATCH_DOCUMENTS: usize = 1 << 20;

pub(crate) struct PartitionReader {
    /// Of each document.
    pub lengths: Vec<u32>,
    terms: fst::Map<Vec<u8>>,
    lists: IndexFile,
    layout: Layout,
    checksums: Option<Buffer>,
    terms_name: String,
    documents_name: String,
}

impl PartitionReader {
    /// Opens the partition with that `number`, and also gives the row id of each document.
    pub fn open(
        version: &TableVersion,
        entry: &IndexMetadata,
        metadata: &Metadata,
        number: u64,
        cache: &Arc<Cache>,
    ) -> Result<(Self, Vec<u64>)> {
        let open = |content| IndexFile::open(version, entry, &file_name(number, content), cache);
        let terms_file = open("tokens")?;
        let lists = open("invert")?;
        let documents = open("docs")?;
        let terms = terms_file.placed(|| read_terms(&terms_file))?;
        let (ids, lengths) = documents.placed(|| read_documents(&documents))?;
        let checksums = lists.placed(|| {
            let count = terms.len();
            ensure!(
                lists.reader.rows() == count,
                "it does not have a row for each of {count} terms"
            );
            let buffer =
                |_| lists.reader.global_buffer(json(&lists, CHECKSUMS_KEY)?, &IoCounter::default());
            lists.metadata(CHECKSUMS_KEY).map(buffer).transpose()
        })?;
        let reader = Self {
            lengths,
            terms,
            lists,
            layout: metadata.layout,
            checksums,
            terms_name: terms_file.reader.name().into(),
            documents_name: documents.reader.name().into(),
        };
        documents.placed(|| reader.check(0, || documents_checksum(&ids, &reader.lengths)))?;
        Ok((reader, ids))
    }

    pub fn has_positions(&self) -> bool {
        self.layout.has_positions
    }

    pub fn has_checksums(&self) -> bool {
        self.checksums.is_some()
    }

    /// What error messages call the file of the documents.
    pub fn documents_name(&self) -> &str {
        &self.documents_name
    }

    /// The file of the posting lists, under which they can be cached.
    pub fn input(&self) -> &Input {
        self.lists.reader.input()
    }

    /// The number of the term's list.
    pub fn find(&self, term: &str) -> Result<Option<usize>> {
        self.with_terms(|| self.terms.get(term).map(|list| self.list_number(list)).transpose())
    }

    /// What `convert` makes of each list's term.
    pub fn map_terms(&self, convert: impl Fn(&str) -> u32) -> Result<Vec<u32>> {
        self.with_terms(|| {
            let mut found = Vec::new();
            let mut terms = self.terms.stream();
            while found.len() <= self.terms.len()
                && let Some((term, list)) = terms.next()
            {
                found.push((self.list_number(list)?, convert(&String::from_utf8_lossy(term))));
            }
            found.sort_unstable();
            let is_complete = found.iter().map(|&(list, _)| list).eq(0..self.terms.len());
            ensure!(is_complete, "its terms do not each have a list of their own");
            Ok(found.into_iter().map(|(_, converted)| converted).collect())
        })
    }

    /// The lists with these numbers. Every document in them is one of the partition's.
    pub fn read(&self, numbers: Range<usize>, with_positions: bool) -> Result<Vec<PostingList>> {
        self.lists.placed(|| {
            let has_impacts = self.lists.field(IMPACTS).is_ok() && !self.has_checksums();
            let mut names = vec![LIST_LENGTH, BLOCKS];
            names.extend(has_impacts.then_some(IMPACTS));
            names.extend(with_positions.then_some(POSITIONS));
            let columns = read_rows(&self.lists, &names, numbers.clone())?;
            let counts = values::<UInt32Type>(&columns[0])?;
            let read = |(at, number): (usize, usize)| {
                let blocks = list_at(&columns[1], at)?;
                let slot = 1 + number * (1 + usize::from(self.has_positions()));
                self.check(slot, || checksum(blocks.iter().flatten()))?;
                let mut list = self.decode(&blocks, counts[at] as usize)?;
                if has_impacts {
                    self.check_block_ends(&list, &list_at(&columns[2], at)?)?;
                }
                if with_positions {
                    let stream = binaries(&columns[names.len() - 1])?.value(at);
                    self.check(slot + 1, || checksum([stream]))?;
                    self.add_positions(stream, &mut list)?;
                }
                Ok(list)
            };
            numbers.enumerate().map(read).collect()
        })
    }

    fn decode(&self, blocks: &LargeBinaryArray, count: usize) -> Result<PostingList> {
        let size = self.layout.block_size;
        let is_plausible = count <= self.lengths.len() && count.div_ceil(size) == blocks.len();
        ensure!(is_plausible, "a list of {count} documents has {} blocks", blocks.len());
        let mut list = PostingList::default();
        list.documents.reserve(count);
        list.frequencies.reserve(count);
        for (number, block) in blocks.iter().enumerate() {
            let postings = size.min(count - number * size);
            decode_block(block.unwrap_or_default(), postings, &self.layout, &mut list)?;
        }
        ensure!(list.documents.is_sorted_by(|a, b| a < b), "a list's documents do not ascend");
        let fits = |(document, frequency, _): (usize, u32, _)| {
            self.lengths.get(document).is_some_and(|&length| (1..=length).contains(&frequency))
        };
        ensure!(list.postings().all(fits), "a list does not agree with the documents' lengths");
        Ok(list)
    }

    /// A damaged gap moves every later document of its block, and the impacts name the last one.
    fn check_block_ends(&self, list: &PostingList, impacts: &LargeBinaryArray) -> Result<()> {
        let mut entries = impacts.iter().flatten();
        for block in list.documents.chunks(self.layout.block_size) {
            let last = read_varint(&mut entries.next().unwrap_or_default())?;
            ensure!(block.last() == Some(&last), "a list does not agree with its impacts");
        }
        Ok(())
    }

    fn add_positions(&self, mut stream: &[u8], list: &mut PostingList) -> Result<()> {
        for frequencies in list.frequencies.chunks(self.layout.block_size) {
            decode_positions(&mut stream, frequencies, &mut list.positions)?;
        }
        ensure!(stream.is_empty(), "a list has too many positions");
        Ok(())
    }

    /// Holds the checksum in `slot` against the `actual` one, if there are checksums.
    fn check(&self, slot: usize, actual: impl FnOnce() -> u32) -> Result<()> {
        let Some(checksums) = &self.checksums else { return Ok(()) };
        let stored = checksums.as_chunks().0.get(slot).copied().map(u32::from_le_bytes);
        ensure!(stored == Some(actual()), "the checksum does not match");
        Ok(())
    }

    fn list_number(&self, stored: u64) -> Result<usize> {
        ensure!(stored < self.terms.len() as u64, "a term has the list {stored}, which is missing");
        Ok(stored as usize)
    }

    /// The FST's own checksum has ruled out damage. One that was written wrong could still make
    /// the library, which does not validate it, index out of bounds.
    fn with_terms<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(read));
        let outcome = outcome.unwrap_or_else(|_| Err(Error::corrupt("its terms are malformed")));
        outcome.map_err(|error| error.with_file(&self.terms_name))
    }
}

fn read_terms(file: &IndexFile) -> Result<fst::Map<Vec<u8>>> {
    let column = read_rows(file, &[TERMS], 0..1)?.remove(0);
    let damaged = |cause| Error::corrupt(format_args!("its terms are damaged ({cause})"));
    let terms = fst::Map::new(binaries(&column)?.value(0).to_vec()).map_err(damaged)?;
    terms.as_fst().verify().map_err(damaged)?;
    Ok(terms)
}

fn read_documents(file: &IndexFile) -> Result<(Vec<u64>, Vec<u32>)> {
    let rows = file.distinct_rows()?;
    let mut ids = Vec::with_capacity(rows);
    let mut lengths = Vec::with_capacity(rows);
    for start in (0..rows).step_by(BATCH_DOCUMENTS) {
        let some = start..rows.min(start + BATCH_DOCUMENTS);
        let columns = read_rows(file, &[ROW_ID, DOCUMENT_LENGTH], some)?;
        ids.extend_from_slice(values::<UInt64Type>(&columns[0])?);
        lengths.extend_from_slice(values::<UInt32Type>(&columns[1])?);
    }
    if file.metadata(TOTAL_LENGTH_KEY).is_some() {
        let total: u64 = lengths.iter().map(|&length| u64::from(length)).sum();
        ensure!(json::<u64>(file, TOTAL_LENGTH_KEY)? == total, "its lengths do not add up");
    }
    Ok((ids, lengths))
}

pub(super) fn read_rows(
    file: &IndexFile,
    names: &[&str],
    rows: Range<usize>,
) -> Result<Vec<ArrayRef>> {
    ensure!(rows.end <= file.reader.rows(), "it has too few rows");
    let context = ScanContext::new(Some(1));
    let readers = file.readers(names, rows.start, &Selection::all(rows.len()), &context)?;
    readers.into_iter().map(|mut reader| reader.read(rows.len())).collect()
}

fn values<T: ArrowPrimitiveType>(column: &ArrayRef) -> Result<&[T::Native]> {
    let column = column.as_primitive_opt::<T>().filter(|column| column.null_count() == 0);
    Ok(column.ok_or_else(wrong_type)?.values())
}

fn binaries(column: &ArrayRef) -> Result<&LargeBinaryArray> {
    column.as_binary_opt().ok_or_else(wrong_type)
}

fn list_at(column: &ArrayRef, row: usize) -> Result<LargeBinaryArray> {
    binaries(&column.as_list_opt::<i32>().ok_or_else(wrong_type)?.value(row)).cloned()
}

pub(super) fn wrong_type() -> Error {
    Error::corrupt("a column of the index has the wrong type")
}
