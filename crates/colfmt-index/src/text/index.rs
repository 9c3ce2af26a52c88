//! An open full-text index, whose partitions answer as one list of rows for each term.

use std::sync::Arc;

use arrow_buffer::BooleanBufferBuilder;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_io::cache::Cache;
use colfmt_scan::selection::Selection;
use roaring::RoaringTreemap;

use super::bm25::{Corpus, Weigher};
use super::format::{Metadata, PartitionReader};
use super::postings::{Positions, Postings};
use crate::listing::{ListedIndex, ListedSegment, rows_of};
use crate::row_ids::RowIds;

/// In place of the row of a document that is deleted, or that its segment does not answer for.
pub(super) const NO_ROW: u64 = u64::MAX;
/// How many files are read at once over a network.
const REMOTE_READS: usize = 16;

pub(super) struct OpenIndex {
    pub name: String,
    /// The rows of the dataset that it covers.
    pub rows: Selection,
    /// Of those rows alone, so that a deleted row leaves no trace in the scores.
    pub corpus: Corpus,
    pub partitions: Vec<Partition>,
    /// How many threads read its files.
    readers: usize,
}

pub(super) struct Partition {
    pub files: PartitionReader,
    /// The dataset's row for each document.
    pub rows: Vec<u64>,
    /// Those rows whose stored id could be damaged without that showing.
    unproven: RoaringTreemap,
}

impl OpenIndex {
    /// Reads the terms and the documents of `segments`. Postings are read as they are needed.
    pub fn open(
        listed: &ListedIndex,
        segments: &[ListedSegment],
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let version = &listed.version;
        let snapshot = version.snapshot();
        let is_remote = snapshot.fragments.iter().any(|entry| entry.fragment.is_remote());
        let readers = if is_remote { REMOTE_READS } else { 1 };
        let mut partitions = Vec::new();
        let mut rows = Selection::none(snapshot.rows);
        let mut tokenizer = None;
        for segment in segments.iter().filter(|segment| segment.rows > 0) {
            let metadata = Metadata::read(version, &segment.entry, cache)?;
            let is_withdrawn =
                |&at: &usize| metadata.withdrawn.contains(version.fragments()[at].id());
            if *tokenizer.get_or_insert_with(|| metadata.tokenizer.clone()) != metadata.tokenizer
                || segment.fragments.iter().any(is_withdrawn)
            {
                return Err(Error::unsupported("its segments do not add up to one index"));
            }
            let ids = RowIds::new(version, segment)?;
            let open = |number| {
                let (files, stored) =
                    PartitionReader::open(version, &segment.entry, &metadata, number, cache)?;
                Partition::new(files, &stored, &ids)
            };
            partitions.extend(map_parallel(metadata.partitions.clone(), readers, open)?);
            rows = rows.union(&rows_of(snapshot, &segment.fragments));
        }
        // So the rows of a term mostly ascend as they are read.
        partitions.sort_by_key(|partition| partition.documents().next());
        check_distinct(&partitions, snapshot.rows)?;
        let lengths = partitions.iter().flat_map(Partition::documents).map(|(_, length)| length);
        Ok(Self {
            name: listed.name.clone(),
            rows,
            corpus: Corpus::of(lengths),
            partitions,
            readers,
        })
    }

    pub fn has_positions(&self) -> bool {
        self.partitions.iter().all(|partition| partition.files.has_positions())
    }

    /// Whether damage to any of its files would show as they are read.
    pub fn has_checksums(&self) -> bool {
        self.partitions.iter().all(|partition| partition.files.has_checksums())
    }

    /// Whether only the row's text can tell that it has the terms that the index lists it for.
    pub fn is_unproven(&self, row: u64) -> bool {
        self.partitions.iter().any(|partition| partition.unproven.contains(row))
    }

    /// The postings of each of `terms`. A dataset has one `weigher` for a column, whatever the
    /// query, so they are cached with their weights.
    pub fn postings(
        &self,
        terms: Vec<&str>,
        with_positions: bool,
        weigher: Weigher,
    ) -> Result<Vec<Arc<Postings>>> {
        let mut all = Vec::with_capacity(terms.len());
        let mut missing = Vec::new();
        for (at, term) in terms.into_iter().enumerate() {
            let lists = self.lists_of(term)?;
            // They are kept with the file of the first partition that has the term.
            let place = lists.first().map(|&(partition, list)| {
                (partition.files.input(), list as u64 * 2 + u64::from(with_positions))
            });
            let cached = place.and_then(|(input, key)| input.get_private(key));
            missing.extend(place.filter(|_| cached.is_none()).map(|place| (at, lists, place)));
            all.push(cached.unwrap_or_default());
        }
        let loaded = map_parallel(missing, self.readers, |(at, lists, (input, key))| {
            let postings = Arc::new(self.load(lists, with_positions, weigher)?);
            input.put_private(key, postings.clone(), postings.bytes());
            Ok((at, postings))
        })?;
        loaded.into_iter().for_each(|(at, postings)| all[at] = postings);
        Ok(all)
    }

    /// The partitions that have `term`, each with the number of its list.
    fn lists_of(&self, term: &str) -> Result<Vec<(&Partition, usize)>> {
        let all = self.partitions.iter();
        all.filter_map(|it| it.files.find(term).transpose().map(|list| Ok((it, list?)))).collect()
    }

    fn load(
        &self,
        lists: Vec<(&Partition, usize)>,
        with_positions: bool,
        weigher: Weigher,
    ) -> Result<Postings> {
        let stored = map_parallel(lists, self.readers, |(partition, list)| {
            Ok((partition, partition.files.read(list..list + 1, with_positions)?.remove(0)))
        })?;
        let count = stored.iter().map(|(_, list)| list.documents.len()).sum();
        let mut rows = Vec::with_capacity(count);
        let mut weights = Vec::with_capacity(count);
        let mut positions = Positions::default();
        for (partition, list) in stored {
            for (document, frequency, found_at) in list.postings() {
                if partition.rows[document] != NO_ROW {
                    rows.push(partition.rows[document]);
                    weights.push(weigher.weight(frequency, partition.files.lengths[document]));
                    if with_positions {
                        positions.push(found_at);
                    }
                }
            }
        }
        Ok(Postings::sorted(rows, weights, positions))
    }
}

impl Partition {
    fn new(files: PartitionReader, stored: &[u64], ids: &RowIds) -> Result<Self> {
        let row = |&id: &u64| Ok(ids.row(id)?.unwrap_or(NO_ROW));
        let rows: Result<Vec<_>> = stored.iter().map(row).collect();
        let rows = rows.map_err(|error| error.with_file(files.documents_name()))?;
        // A damaged id is mostly that of another document, which is an error. Otherwise it is of a
        // row without terms, and then it does not lie between its neighbours in the file.
        let follows = |at: usize| {
            let before = stored.get(at.wrapping_sub(1));
            before.zip(stored.get(at)).is_some_and(|(before, &id)| before.wrapping_add(1) == id)
        };
        let mut unproven = RoaringTreemap::new();
        if !files.has_checksums() {
            let apart = (0..rows.len()).filter(|&at| !(follows(at) && follows(at + 1)));
            unproven.extend(apart.map(|at| rows[at]));
        }
        Ok(Self { files, rows, unproven })
    }

    /// The row and the length of each live document.
    pub fn documents(&self) -> impl Iterator<Item = (u64, u32)> {
        let all = self.rows.iter().copied().zip(self.files.lengths.iter().copied());
        all.filter(|&(row, _)| row != NO_ROW)
    }
}

fn check_distinct(partitions: &[Partition], rows: usize) -> Result<()> {
    let mut seen = BooleanBufferBuilder::new(rows);
    seen.append_n(rows, false);
    for partition in partitions {
        for (row, _) in partition.documents() {
            if seen.get_bit(row as usize) {
                let cause = format_args!("it has row {row} twice");
                return Err(Error::corrupt(cause).with_file(partition.files.documents_name()));
            }
            seen.set_bit(row as usize, true);
        }
    }
    Ok(())
}
