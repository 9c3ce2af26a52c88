//! Shares a file's rows among threads, a block of whole records at a time.
//!
//! The threads take turns to read. Each then takes its own block apart and works on it, while that
//! is in its cache. No thread outlives a call, so an import may be dropped or forked between any two.

use std::sync::Mutex;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::sync::lock;
use colfmt_common::threads::{default_threads, with_helpers};
use colfmt_common::{Error, Result};

use super::chunk::Chunk;
use super::cut::whole_records;
use super::record::{Dialect, Tokenizer};
use super::rows::{RowStats, Rows};
use crate::read::pass::{BATCH_BYTES, BATCH_CELLS};
use crate::read::window::Window;

/// So much text, with the positions of its fields, fits the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// With fewer rows, the work for each column would outweigh that for its values.
const MIN_BLOCK_ROWS: usize = 1024;
/// More threads than this would only wait for their turn to read.
const MAX_THREADS: usize = 8;

pub struct Blocks {
    pub rows: Rows,
    reader: Reader,
    spare: Vec<Buffers>,
}

/// Some whole records, taken apart.
pub struct Block<'a> {
    pub chunk: &'a Chunk,
    pub seen: RowStats,
    /// The size of their text.
    pub bytes: u64,
}

/// What a thread needs for a block.
struct Buffers {
    tokenizer: Tokenizer,
    chunk: Chunk,
}

struct Reader {
    window: Window,
    dialect: Dialect,
    max_rows: usize,
    bytes_left: u64,
    is_at_start: bool,
    /// How much more may be read in this call, where `max_rows` count as a batch's bytes.
    allowance: usize,
    /// What ended the file early. It is reported after the records before it.
    failure: Option<Error>,
}

impl Blocks {
    /// The next `bytes` of `window`, in blocks of up to `max_rows`.
    pub fn new(window: Window, rows: Rows, max_rows: usize, bytes: u64) -> Self {
        let reader = Reader {
            window,
            dialect: rows.dialect(),
            max_rows,
            bytes_left: bytes,
            is_at_start: true,
            allowance: 0,
            failure: None,
        };
        Self { rows, reader, spare: Vec::new() }
    }

    /// The outcomes of `work` on the next few blocks, in order; none at the end.
    pub fn map<T: Send>(
        &mut self,
        work: impl Fn(&Rows, Block) -> Result<T> + Sync,
    ) -> Vec<Result<T>> {
        let Self { rows, reader, spare } = self;
        // The first block comes alone, since it may be the only one, or all that is wanted.
        let is_first = reader.is_at_start;
        let threads = if is_first { 1 } else { default_threads().min(MAX_THREADS) };
        reader.allowance = if is_first { 1 } else { threads * BATCH_BYTES };
        let threads = if reader.bytes_left > 0 { threads } else { 1 };
        let shared = Mutex::new(&mut *reader);
        let spare = Mutex::new(spare);
        let outcomes = Mutex::new(Vec::new());
        let drain = || {
            let mut own = lock(&spare).pop().unwrap_or_else(|| Buffers::new(rows.dialect()));
            let Buffers { tokenizer, chunk } = &mut own;
            let next = |spare: String| lock(&shared).read(spare);
            while let Some((line, text)) = next(chunk.take_text()) {
                let bytes = text.len() as u64;
                let outcome = rows.parse(text, line, tokenizer, chunk).and_then(|seen| {
                    check_interrupt()?;
                    work(rows, Block { chunk, seen, bytes })
                });
                lock(&outcomes).push((line, outcome));
            }
            lock(&spare).push(own);
        };
        with_helpers(threads, drain, drain);
        let mut outcomes = std::mem::take(&mut *lock(&outcomes));
        outcomes.sort_by_key(|&(line, _)| line);
        let outcomes = outcomes.into_iter().map(|(_, outcome)| outcome);
        outcomes.chain(reader.failure.take().map(Err)).collect()
    }
}

impl Buffers {
    fn new(dialect: Dialect) -> Self {
        Self { tokenizer: Tokenizer::new(dialect), chunk: Chunk::default() }
    }
}

impl Reader {
    /// The first line of the next block, and its text, in the memory of `text`.
    fn read(&mut self, mut text: String) -> Option<(u64, String)> {
        let line = self.window.line;
        // A small file is one batch.
        let wanted_bytes = if self.is_at_start { BATCH_BYTES } else { BLOCK_BYTES };
        let mut records = 0;
        text.clear();
        while self.allowance > 0
            && self.bytes_left > 0
            && records < self.max_rows
            && text.len() < if records < MIN_BLOCK_ROWS { BATCH_BYTES } else { wanted_bytes }
        {
            match self.append(&mut text, self.max_rows - records) {
                Ok(Some(added)) => records += added,
                end => {
                    self.failure = end.err();
                    self.bytes_left = 0;
                }
            }
        }
        // A short row of a wide file takes more room as arrays than as text.
        let size = text.len().max(records * BATCH_CELLS / self.max_rows);
        self.allowance = self.allowance.saturating_sub(size);
        self.is_at_start = false;
        (records > 0).then_some((line, text))
    }

    /// Adds up to `max_records` to `text`, and returns how many, unless the file has ended.
    fn append(&mut self, text: &mut String, max_records: usize) -> Result<Option<usize>> {
        // The window takes what it hands out for one record.
        let max_bytes = self.bytes_left.min(self.window.max_record_bytes as u64) as usize;
        let found = self.window.next(|text, is_all| {
            let found =
                whole_records(text.as_bytes(), is_all, self.dialect, max_bytes, max_records);
            Ok(found.map(|extent| (extent.bytes, extent)))
        })?;
        Ok(found.map(|(_, records, extent)| {
            text.push_str(records);
            self.bytes_left = self.bytes_left.saturating_sub(extent.bytes as u64);
            extent.records
        }))
    }
}
