//! A stable sort, or a shuffle, of more rows than memory holds.
//!
//! Rows are sorted in blocks that fit the processor's cache. When the blocks fill the memory, they
//! are merged into a run on disk. Runs are merged `FAN_IN` at a time, as digits carry in counting,
//! so few files are open
//! and a row is written again only each time that the data grows by that factor.

mod keys;
mod merge;
mod plain;
mod radix;
mod random_keys;
#[cfg(test)]
mod tests;
mod weights;

use std::io::BufWriter;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::{env, iter, mem};

use arrow_array::RecordBatch;
use arrow_schema::{SchemaRef, SortOptions};
use colfmt_common::encryption::{Key, TemporaryFile};
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::{default_threads, map_parallel};
use colfmt_common::url::split_url;
use colfmt_common::{Error, Limits, Result};
use colfmt_core::encryption::{Keystream, random_bytes};

use self::keys::Keys;
use self::merge::{Block, Merge, Run};
use self::plain::Plain;
use self::random_keys::RandomKeys;
use self::weights::{runs_of_weight, weights};

const FAN_IN: usize = 32;
/// Each holds a few blocks, which together must stay a small part of the memory.
const MAX_THREADS: usize = 8;

/// Takes batches, and gives their rows back in order, with the same schema.
pub struct Sorter {
    plain: Plain,
    keys: Arc<Keys>,
    random_keys: Option<RandomKeys>,
    memory: usize,
    folder: PathBuf,
    /// What the files there are encrypted with.
    key: Option<Key>,
    threads: usize,
    /// The batches of the next blocks, which wait until there is a block for each thread.
    unsorted: Vec<Vec<RecordBatch>>,
    /// The size of the last of those.
    unsorted_bytes: usize,
    held: Vec<Block>,
    held_bytes: usize,
    /// Oldest first, each with how many merges of runs its rows have been through.
    spilled: Vec<(u32, TemporaryFile)>,
}

impl Sorter {
    /// `keys` are columns or dotted paths through structs. Rows beyond `memory` bytes go to files
    /// in `folder`, which have no name, so none is left behind.
    pub fn new(
        schema: SchemaRef,
        keys: &[(String, SortOptions)],
        memory: usize,
        folder: PathBuf,
    ) -> Result<Self> {
        let plain = Plain::new(schema);
        let keys = Arc::new(Keys::new(&plain.schema, keys)?);
        Ok(Self {
            plain,
            keys,
            random_keys: None,
            memory,
            folder,
            key: None,
            threads: default_threads().min(MAX_THREADS),
            unsorted: Vec::new(),
            unsorted_bytes: 0,
            held: Vec::new(),
            held_bytes: 0,
            spilled: Vec::new(),
        })
    }

    /// As [`Self::new`], for a uniformly random order.
    pub fn shuffling(schema: SchemaRef, seed: u64, memory: usize, folder: PathBuf) -> Result<Self> {
        let key = (random_keys::COLUMN.to_owned(), SortOptions::default());
        let sorter = Self::new(random_keys::with_key(&schema), &[key], memory, folder)?;
        Ok(Self { random_keys: Some(RandomKeys::new(seed)), ..sorter })
    }

    /// Sorts on at most so many threads, and not on those of the session.
    #[must_use]
    pub fn threads(self, count: usize) -> Self {
        Self { threads: count.clamp(1, MAX_THREADS), ..self }
    }

    /// Encrypts the rows that go to disk, with a random key that only the sorter has.
    pub fn encrypted(self) -> Result<Self> {
        Ok(Self { key: Some(Key::generate(256)?), ..self })
    }

    /// Adds rows. They are soon copied, so nothing that `batch` points to stays in memory.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let keyed = self.random_keys.as_mut().map(|keys| keys.prepend(batch)).transpose()?;
        let batch = keyed.as_ref().unwrap_or(batch);
        let max_bytes = (self.memory / 16).min(64 << 20);
        for rows in runs_of_weight(&weights(batch), max_bytes) {
            check_interrupt()?;
            let piece = self.plain.decode(&batch.slice(rows.start, rows.len()))?;
            self.add(piece)?;
        }
        Ok(())
    }

    fn add(&mut self, piece: RecordBatch) -> Result<()> {
        let bytes = piece.get_array_memory_size();
        let has_room = self.unsorted_bytes + bytes <= self.block_bytes();
        if let Some(block) = self.unsorted.last_mut().filter(|_| has_room) {
            block.push(piece);
            self.unsorted_bytes += bytes;
            return Ok(());
        }
        if self.unsorted.len() >= self.threads {
            self.sort_unsorted()?;
        }
        self.unsorted.push(vec![piece]);
        self.unsorted_bytes = bytes;
        // A large piece, or one that points into a large batch, must not wait.
        if bytes > self.block_bytes() { self.sort_unsorted() } else { Ok(()) }
    }

    fn sort_unsorted(&mut self) -> Result<()> {
        let sort = |batches: Vec<_>| Block::new(self.keys.sort(&batches)?, &self.keys);
        let blocks = map_parallel(mem::take(&mut self.unsorted), self.threads, sort)?;
        self.held_bytes += blocks.iter().map(Block::bytes).sum::<usize>();
        self.held.extend(blocks);
        if self.held_bytes >= self.memory { self.spill() } else { Ok(()) }
    }

    /// All rows in order. Equal ones stay in the order in which they came.
    pub fn finish(mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let _span = tracing::info_span!("sort", spilled_runs = self.spilled.len()).entered();
        self.sort_unsorted()?;
        if !self.spilled.is_empty() && !self.held.is_empty() {
            self.spill()?;
        }
        while self.spilled.len() > FAN_IN {
            self.merge_newest((self.spilled.len() - FAN_IN + 1).min(FAN_IN))?;
        }
        let mut runs = self.take_spilled(0)?;
        runs.extend(self.take_held());
        let merge = self.merge(runs)?;
        Ok(merge.flat_map(move |batch| match batch.and_then(|batch| self.plain.encode(&batch)) {
            Ok(batches) if self.random_keys.is_some() => {
                batches.into_iter().map(random_keys::without_key).map(Ok).collect()
            }
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// A merge holds up to two blocks of each run, and their keys may be as large again.
    fn block_bytes(&self) -> usize {
        (self.memory / (4 * FAN_IN)).min(4 << 20)
    }

    fn merge(&self, runs: Vec<Run>) -> Result<Merge> {
        Merge::new(runs, self.keys.clone(), self.block_bytes(), self.threads)
    }

    fn spill(&mut self) -> Result<()> {
        let runs = self.take_held();
        self.spilled.push((0, self.write(runs)?));
        while let Some(newest) = self.spilled.last_chunk::<FAN_IN>()
            && newest[0].0 == newest[FAN_IN - 1].0
        {
            self.merge_newest(FAN_IN)?;
        }
        Ok(())
    }

    fn merge_newest(&mut self, count: usize) -> Result<()> {
        let first = self.spilled.len() - count;
        let level = self.spilled[first].0 + 1;
        let runs = self.take_spilled(first)?;
        self.spilled.push((level, self.write(runs)?));
        Ok(())
    }

    fn take_held(&mut self) -> Vec<Run> {
        self.held_bytes = 0;
        let held = mem::take(&mut self.held).into_iter();
        held.map(|block| Box::new(iter::once(Ok(block))) as Run).collect()
    }

    fn take_spilled(&mut self, first: usize) -> Result<Vec<Run>> {
        let read = |(_, file)| {
            // As a plain reader, so that the file is not mapped and counted as the process's memory.
            let options = colfmt_ipc::ReadOptions::default().name("a temporary file of the sort");
            let options = options.limits(unlimited());
            let mut reader = options.open_reader(file)?;
            let keys = self.keys.clone();
            let batches = iter::from_fn(move || reader.next_batch().transpose());
            Ok(Box::new(batches.map(move |batch| Block::new(batch?, &keys))) as Run)
        };
        self.spilled.drain(first..).map(read).collect()
    }

    fn write(&self, runs: Vec<Run>) -> Result<TemporaryFile> {
        let _span = tracing::info_span!("spill", runs = runs.len()).entered();
        let write = || {
            let keystream = |key| random_bytes().map(|seed| Keystream::new(key, seed, 0));
            let keystream = self.key.as_ref().map(keystream).transpose()?;
            let file = TemporaryFile::new(tempfile::tempfile_in(&self.folder)?, keystream);
            let sink = BufWriter::new(file);
            let mut writer = colfmt_ipc::Writer::stream(sink, self.plain.schema.clone())?;
            self.merge(runs)?.try_for_each(|batch| writer.write(&batch?))?;
            let file = writer.finish()?.into_inner().map_err(|error| error.into_error())?;
            Ok(file.rewound()?)
        };
        write().map_err(|error: Error| {
            error.context("spilling rows to disk").with_file(self.folder.display())
        })
    }
}

/// Where rows wait by default: beside a local `destination`, because the temporary folder is often
/// small, or is memory itself.
pub fn spill_folder(destination: Option<&Path>) -> PathBuf {
    let beside = |path: &Path| {
        let path = path::absolute(path).ok()?;
        path.ancestors().skip(1).find(|folder| folder.is_dir()).map(Path::to_owned)
    };
    let local = destination.filter(|path| split_url(path).is_none());
    local.and_then(beside).unwrap_or_else(env::temp_dir)
}

/// The rows in a run have passed the limits of their source, which may have been raised.
fn unlimited() -> Limits {
    let mut limits = Limits::default();
    [limits.footer_bytes, limits.page_bytes, limits.nesting_depth] = [usize::MAX; 3];
    limits
}
