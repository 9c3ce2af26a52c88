//! An open file: a source, its size, and the bytes that opening it brought.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_buffer::Buffer;
use bytes::Bytes;
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Result};
use foldhash::quality::FixedState;

use super::Source;
use crate::cache::{Cache, CacheKey, FileId};
use crate::traffic::IoCounter;

/// Most footers fit in this, and on a network it takes no longer than a smaller request.
const REMOTE_TAIL_BYTES: usize = 256 << 10;
const LOCAL_TAIL_BYTES: usize = 16 << 10;

/// A file that is being read. Every range is checked against its size before memory is taken for
/// it, and every read is counted.
pub struct Input {
    source: Arc<dyn Source>,
    size: u64,
    tail_start: u64,
    id: FileId,
    handle: FileId,
    cache: Arc<Cache>,
}

impl Input {
    /// Opens `source` with one request, and returns the bytes at its end as well. It shares cached
    /// values with other inputs of the same file that have the same `options`.
    pub fn open(
        source: Arc<dyn Source>,
        options: impl Hash,
        cache: Arc<Cache>,
        counter: &IoCounter,
    ) -> Result<(Self, Bytes)> {
        static NEXT_HANDLE: AtomicU64 = AtomicU64::new(0);
        let wanted = if source.is_remote() { REMOTE_TAIL_BYTES } else { LOCAL_TAIL_BYTES };
        let with_file = |error: Error| error.with_file(source.name());
        let (size, tail) = source.read_tail(wanted).map_err(|error| with_file(error.into()))?;
        counter.add(tail.len() as u64, 1);
        if (tail.len() as u64) < size.min(wanted as u64) || tail.len() as u64 > size {
            return Err(with_file(Error::invalid(
                "the source returned a tail of the wrong length",
            )));
        }
        let tail_start = size - tail.len() as u64;
        let handle = FileId::Handle(NEXT_HANDLE.fetch_add(1, Relaxed));
        // The tail holds the footer, which tells apart two writes within one tick of a clock.
        let id = source.identity().map_or(handle, |identity| {
            let content = (identity, options, &tail);
            FileId::Content([1, 2].map(|seed| FixedState::with_seed(seed).hash_one(&content)))
        });
        let input = Self { source, size, tail_start, id, handle, cache };
        input.keep_tail(&tail);
        Ok((input, tail))
    }

    /// The same file, whose `tail` was returned with it, but sharing nothing that is cached. What
    /// one reader has decrypted is then out of reach of another that has other keys.
    #[must_use]
    pub fn unshared(mut self, tail: &Bytes) -> Self {
        self.id = self.handle;
        self.keep_tail(tail);
        self
    }

    fn keep_tail(&self, tail: &Bytes) {
        if self.is_remote() {
            self.put_cached(0, Arc::new(Tail(tail.clone())), tail.len());
        }
    }

    /// What error messages call the file.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether a read takes a round trip over a network.
    pub fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    /// The value of type `T` that is cached for this file under `key`.
    pub fn get_cached<T: Send + Sync + 'static>(&self, key: u64) -> Option<Arc<T>> {
        self.cache.get(CacheKey::new::<T>(self.id, key))
    }

    /// Caches a value of that many `bytes`, which depends only on the file and its options.
    pub fn put_cached<T: Send + Sync + 'static>(&self, key: u64, value: Arc<T>, bytes: usize) {
        self.cache.insert(CacheKey::new::<T>(self.id, key), value, bytes);
    }

    /// The value that [`Self::put_private`] has cached under `key`.
    pub fn get_private<T: Send + Sync + 'static>(&self, key: u64) -> Option<Arc<T>> {
        self.cache.get(CacheKey::new::<T>(self.handle, key))
    }

    /// [`Self::get_private`] for each of `keys`.
    pub fn get_all_private<T: Send + Sync + 'static>(&self, keys: &[u64]) -> Vec<Option<Arc<T>>> {
        self.cache.get_all(keys.iter().map(|&key| CacheKey::new::<T>(self.handle, key)))
    }

    /// Caches a value for this input alone, such as one that depends on a table's version.
    pub fn put_private<T: Send + Sync + 'static>(&self, key: u64, value: Arc<T>, bytes: usize) {
        self.cache.insert(CacheKey::new::<T>(self.handle, key), value, bytes);
    }

    /// The length of `range`, if it lies within the file.
    pub fn check(&self, range: &Range<u64>) -> Result<usize> {
        if range.start > range.end || range.end > self.size {
            let (Range { start, end }, size) = (range, self.size);
            let cause = format_args!("bytes {start} to {end} lie outside the file's {size} bytes");
            return Err(Error::corrupt(cause).with_file(self.name()));
        }
        Ok((range.end - range.start) as usize)
    }

    /// Reads one range now.
    pub fn read(&self, range: Range<u64>, counter: &IoCounter) -> Result<Buffer> {
        let mut bytes = Pooled::<u8>::for_overwrite(self.check(&range)?)?;
        self.read_into(range.start, &mut bytes, counter)?;
        Ok(bytes.finish())
    }

    /// Fills `out` with the bytes from `offset` on.
    pub fn read_into(&self, offset: u64, mut out: &mut [u8], counter: &IoCounter) -> Result<()> {
        let end = offset.saturating_add(out.len() as u64);
        self.check(&(offset..end))?;
        if end > self.tail_start
            && self.is_remote()
            && let Some(tail) = self.get_cached::<Tail>(0)
        {
            let known;
            (out, known) = out.split_at_mut(self.tail_start.saturating_sub(offset) as usize);
            let start = offset.saturating_sub(self.tail_start) as usize;
            known.copy_from_slice(&tail.0[start..][..known.len()]);
        }
        if !out.is_empty() {
            counter.add(out.len() as u64, 1);
            (self.source.read_at(offset, out))
                .map_err(|error| Error::from(error).with_file(self.name()))?;
        }
        Ok(())
    }
}

struct Tail(Bytes);
