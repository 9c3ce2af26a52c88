//! The row group that is being encoded.

use colfmt_common::Result;

use super::categories::CategoryHistory;
use super::choose::choose;
use super::chunk::{EncodedChunk, OpenChunk};
use super::column::Column;
use super::pending::RowBlock;
use super::workers::Workers;

/// About what planning or finishing a chunk costs at most, as a size.
const CHUNK_OVERHEAD_BYTES: usize = 64 << 10;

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
    /// A row group of about `expected_rows` rows, with encodings chosen from its first `block`.
    pub fn plan(
        workers: &mut Workers,
        columns: &[Column],
        categories: &[CategoryHistory],
        block: &RowBlock,
        expected_rows: usize,
    ) -> Result<Self> {
        let size = CHUNK_OVERHEAD_BYTES.min(block.size / columns.len().max(1));
        let jobs = columns.iter().zip(categories).map(|(column, history)| (size, column, history));
        let open = |encoder: &mut _, column: &_, history: &CategoryHistory| {
            let plan = choose(encoder, column, block, expected_rows)?;
            Ok(OpenChunk::new(column, plan, history.repeated()))
        };
        let chunks = workers.run(jobs, || Ok(()), open)?;
        Ok(Self { rows: 0, bytes: 0, chunks })
    }

    /// Encodes `block`, while the calling thread first does `meanwhile`.
    pub fn encode(
        &mut self,
        workers: &mut Workers,
        columns: &[Column],
        block: &RowBlock,
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let chunks = self.chunks.iter_mut().zip(columns).enumerate();
        let jobs = chunks.flat_map(|(leaf, (chunk, column))| chunk.jobs(leaf, column, block));
        let jobs = jobs.map(|job| (job.size, &columns[job.leaf], job));
        let parts = workers.run(jobs, meanwhile, |encoder, column, job| {
            Ok((job.leaf, job.run(encoder, column, block)?))
        })?;
        parts.into_iter().for_each(|(leaf, pages)| self.chunks[leaf].append(pages));
        self.rows += block.rows;
        self.bytes =
            self.chunks.iter().zip(columns).map(|(chunk, column)| chunk.bytes(column)).sum();
        Ok(())
    }

    /// How many data pages each chunk has.
    pub fn pages(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().map(OpenChunk::pages)
    }

    pub fn finish(self, workers: &mut Workers, columns: &[Column]) -> Result<EncodedGroup> {
        let jobs = (self.chunks.into_iter().zip(columns))
            .map(|(chunk, column)| (CHUNK_OVERHEAD_BYTES.min(chunk.bytes(column)), column, chunk));
        let chunks =
            workers.run(jobs, || Ok(()), |encoder, column, chunk| chunk.finish(encoder, column))?;
        Ok(EncodedGroup { rows: self.rows, chunks })
    }
}
