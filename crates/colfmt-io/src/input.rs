//! An open file: a source, its size, and the bytes that opening it brought.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_buffer::Buffer;
use bytes::Bytes;
use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Result};

use super::{ByteStream, Prefetcher, ReadPlan, Source};
use crate::cache::{Cache, CacheKey};
use crate::traffic::IoCounter;

/// Most footers fit in this, and on a network it takes no longer than a smaller request.
const REMOTE_TAIL: usize = 256 << 10;
const LOCAL_TAIL: usize = 16 << 10;

/// A file that is being read. Every range is checked against its size before memory is taken for
/// it, and every read is counted.
pub struct Input {
    source: Arc<dyn Source>,
    size: u64,
    tail_start: u64,
    id: u64,
    cache: Arc<Cache>,
}

impl Input {
    /// Opens `source` with one request, and returns the bytes at its end as well.
    pub fn open(
        source: Arc<dyn Source>,
        cache: Arc<Cache>,
        counter: &IoCounter,
    ) -> Result<(Self, Bytes)> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let wanted = if source.is_remote() { REMOTE_TAIL } else { LOCAL_TAIL };
        let with_file = |error: Error| error.with_file(source.name());
        let (size, tail) = source.read_tail(wanted).map_err(|error| with_file(error.into()))?;
        counter.add(tail.len() as u64, 1);
        if (tail.len() as u64) < size.min(wanted as u64) || tail.len() as u64 > size {
            return Err(with_file(Error::invalid(
                "the source returned a tail of the wrong length",
            )));
        }
        let tail_start = size - tail.len() as u64;
        let input = Self { source, size, tail_start, id: NEXT_ID.fetch_add(1, Relaxed), cache };
        if input.is_remote() {
            input.remember(0, Arc::new(Tail(tail.clone())), tail.len());
        }
        Ok((input, tail))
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

    /// The value of type `T` that was remembered for this file under `key`, if it is still kept.
    pub fn recall<T: Send + Sync + 'static>(&self, key: u64) -> Option<Arc<T>> {
        self.cache.get(CacheKey::new::<T>(self.id, key))
    }

    /// Keeps a value of that many `bytes` for later scans, as far as the dataset's budget allows.
    pub fn remember<T: Send + Sync + 'static>(&self, key: u64, value: Arc<T>, bytes: usize) {
        self.cache.insert(CacheKey::new::<T>(self.id, key), value, bytes);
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
            && let Some(tail) = self.recall::<Tail>(0)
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

    /// Reads all `ranges`, in any order. From a remote source that takes one round trip.
    pub fn read_ranges(
        self: &Arc<Self>,
        ranges: &[Range<u64>],
        counter: &IoCounter,
        prefetcher: &Arc<Prefetcher>,
    ) -> Result<Vec<Buffer>> {
        if !self.is_remote() {
            return ranges.iter().map(|range| self.read(range.clone(), counter)).collect();
        }
        let plan =
            |range: &Range<u64>| ReadPlan { ranges: vec![range.clone()], counter: counter.clone() };
        let streams = self.streams(ranges.iter().map(plan).collect(), prefetcher)?;
        let read =
            |(mut stream, range): (ByteStream, &Range<u64>)| stream.read(range.clone(), range.end);
        streams.into_iter().zip(ranges).map(read).collect()
    }

    /// One stream for each plan. From a remote source, the planned ranges are merged across the
    /// plans and start to arrive at once, as far as the scan's budget allows.
    pub fn streams(
        self: &Arc<Self>,
        plans: Vec<ReadPlan>,
        prefetcher: &Arc<Prefetcher>,
    ) -> Result<Vec<ByteStream>> {
        let mut requests = Vec::new();
        if self.is_remote() {
            for range in plans.iter().flat_map(|plan| &plan.ranges) {
                self.check(range)?;
            }
            requests = prefetcher.schedule(self, &plans);
        }
        let mut requests = requests.into_iter();
        let stream = |plan: ReadPlan| {
            ByteStream::new(self.clone(), plan.counter, requests.next().unwrap_or_default())
        };
        Ok(plans.into_iter().map(stream).collect())
    }
}

struct Tail(Bytes);
