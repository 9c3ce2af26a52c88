//! One segment of an index: from Lance's files to what is searched, and back.

use std::sync::{Arc, Mutex};

use colfmt_common::sync::lock;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_io::cache::Cache;
use colfmt_scan::selection::Selection;
use colfmt_vector::{Candidates, DELETED_ROW, Model, Partition};

use super::column::VectorColumn;
use super::format::{StoredPartition, VectorReader};
use crate::listing::{ListedIndex, ListedSegment};
use crate::row_ids::RowIds;

pub(crate) struct Segment {
    pub model: Model,
    files: VectorReader,
    ids: RowIds,
}

impl Segment {
    pub fn open(
        index: &ListedIndex,
        segment: &ListedSegment,
        column: &VectorColumn,
        cache: &Arc<Cache>,
    ) -> Result<Self> {
        let version = &index.version;
        let (files, model) =
            VectorReader::open(version, &segment.entry, column.dimension, index.metric, cache)?;
        Ok(Self { model, files, ids: RowIds::new(version, segment)? })
    }

    /// What error messages call it.
    pub fn name(&self) -> &str {
        self.files.name()
    }

    /// The partitions with these numbers, from the cache as far as it has them. A graph is large,
    /// so the threads of a search take turns at `loading`, and do not each read a copy.
    pub fn partitions(
        &self,
        numbers: &[usize],
        loading: &Mutex<()>,
    ) -> Result<Vec<Arc<Partition>>> {
        if let Some(all) = numbers.iter().map(|&number| self.files.cached(number)).collect() {
            return Ok(all);
        }
        let _turn = self.model.has_graphs().then(|| lock(loading));
        let is_remote = self.ids.is_remote();
        let load = |number| self.files.cached(number).map_or_else(|| self.load(number), Ok);
        let loaded =
            map_parallel(numbers.to_vec(), if is_remote { numbers.len() } else { 1 }, load);
        loaded.map_err(|error| error.with_file(self.files.name()))
    }

    /// Offers each search the vectors of its rows, in one read for all. Reading a few takes longer
    /// than the rest of a query, so they are cached beside the partitions.
    pub fn measure(&self, column: &VectorColumn, all: &mut [Candidates]) -> Result<()> {
        // Each row that is not cached, with a search that wants it.
        let mut missing = Vec::new();
        for (search, Candidates { rows, exact, .. }) in all.iter_mut().enumerate() {
            let cached = self.files.all_cached::<Box<[f32]>>(rows);
            let each = || rows.iter().copied().zip(&cached);
            exact.offer_each(each().filter_map(|(row, vector)| Some((row, &vector.as_ref()?[..]))));
            missing.extend(each().filter(|(_, it)| it.is_none()).map(|(row, _)| (row, search)));
        }
        missing.sort_unstable();
        let wanted = missing.iter().map(|&(row, _)| row as usize);
        let wanted = Selection::from_rows(column.snapshot.rows, wanted);
        let (dimension, mut missing) = (self.model.dimension(), missing.iter().peekable());
        column.read(&wanted, dimension, 1, |vectors, rows| {
            for (vector, &row) in vectors.chunks_exact(dimension).zip(rows) {
                // An earlier row has no vector.
                while let Some(&(own, search)) = missing.next_if(|(own, _)| *own <= row) {
                    if own == row {
                        all[search].exact.offer(vector, &[row], 1);
                    }
                }
                let kept = Arc::new(Box::<[f32]>::from(vector));
                self.files.cache(row as usize, kept, size_of_val(vector));
            }
            Ok(())
        })
    }

    /// Whether any entry is of a row that is deleted, or that it no longer covers.
    pub fn has_dead_entries(&self) -> Result<bool> {
        for number in 0..self.model.partitions() {
            for address in self.files.partition(number)?.addresses {
                if self.ids.row(address)?.is_none() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn load(&self, number: usize) -> Result<Arc<Partition>> {
        let StoredPartition { addresses, codes, graph } = self.files.partition(number)?;
        let rows =
            addresses.into_iter().map(|address| self.row_at(address)).collect::<Result<_>>()?;
        let damaged = |damage| Error::corrupt(format_args!("partition {number}: {damage}"));
        let partition =
            Arc::new(Partition::new(&self.model, number, rows, codes, graph).map_err(damaged)?);
        self.files.cache(number, partition.clone(), partition.bytes());
        Ok(partition)
    }

    /// The dataset's number for a row. Its version never changes, so that can be kept.
    fn row_at(&self, address: u64) -> Result<u64> {
        Ok(self.ids.row(address)?.unwrap_or(DELETED_ROW))
    }
}
