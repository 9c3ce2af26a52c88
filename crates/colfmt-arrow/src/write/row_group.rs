//! The row group that is being encoded.

use colfmt_common::Result;

use super::categories::CategoryHistory;
use super::choose::choose;
use super::chunk::{EncodedChunk, OpenChunk};
use super::column::Column;
use super::pending::Slab;
use super::workers::Workers;

/// About what planning or finishing a chunk costs at most, as a weight.
const CHUNK_CHORE: usize = 64 << 10;

#[derive(Default)]
pub struct OpenGroup {
    pub rows: usize,
    /// At least the bytes that it would add to the file if it ended now.
    pub bytes: usize,
    chunks: Vec<OpenChunk>,
}

pub struct EncodedGroup {
    pub rows: usize,
    pub chunks: Vec<EncodedChunk>,
}

impl OpenGroup {
    /// A row group of about `expected_rows` rows, with encodings chosen from its first `slab`.
    pub fn plan(
        workers: &mut Workers,
        columns: &[Column],
        categories: &[CategoryHistory],
        slab: &Slab,
        expected_rows: usize,
    ) -> Result<Self> {
        let weight = CHUNK_CHORE.min(slab.weight / columns.len().max(1));
        let jobs = columns.iter().zip(categories).map(|job| (weight, job));
        let chunks = workers.run(
            jobs,
            || Ok(()),
            |encoder, (column, categories)| {
                let plan = choose(encoder, column, slab, expected_rows);
                let plan = plan.map_err(|error| error.with_column(&column.route.path))?;
                Ok(OpenChunk::new(column, plan, categories.repeated()))
            },
        )?;
        Ok(Self { rows: 0, bytes: 0, chunks })
    }

    /// Encodes `slab`, while the calling thread first does `meanwhile`.
    pub fn encode(
        &mut self,
        workers: &mut Workers,
        columns: &[Column],
        slab: &Slab,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let chunks = self.chunks.iter_mut().zip(columns).enumerate();
        let jobs = chunks.flat_map(|(leaf, (chunk, column))| chunk.jobs(leaf, column, slab));
        let parts = workers.run(jobs.map(|job| (job.weight, job)), meanwhile, |encoder, job| {
            let (leaf, column) = (job.leaf, &columns[job.leaf]);
            let pages = job.run(encoder, column, slab);
            Ok((leaf, pages.map_err(|error| error.with_column(&column.route.path))?))
        })?;
        parts.into_iter().for_each(|(leaf, pages)| self.chunks[leaf].append(pages));
        self.rows += slab.rows;
        self.bytes =
            self.chunks.iter().zip(columns).map(|(chunk, column)| chunk.bytes(column)).sum();
        Ok(())
    }

    pub fn finish(self, workers: &mut Workers, columns: &[Column]) -> Result<EncodedGroup> {
        let jobs = (self.chunks.into_iter().zip(columns))
            .map(|(chunk, column)| (CHUNK_CHORE.min(chunk.bytes(column)), (chunk, column)));
        let chunks = workers.run(
            jobs,
            || Ok(()),
            |encoder, (chunk, column)| {
                chunk.finish(encoder, column).map_err(|error| error.with_column(&column.route.path))
            },
        )?;
        Ok(EncodedGroup { rows: self.rows, chunks })
    }
}
