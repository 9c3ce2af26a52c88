//! A forward-only, buffered stream over one column's byte ranges.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;

use super::Input;
use super::prefetch::{Prefetcher, ReadPlan, Request};
use crate::traffic::IoCounter;

/// Small pages are read this many bytes at a time: few system calls, and still within L2.
const LOCAL_WINDOW_BYTES: u64 = 128 << 10;
/// Unplanned bytes are read this many at a time over a network.
const REMOTE_WINDOW_BYTES: u64 = 1 << 20;
/// A large page is read alone, but for these bytes, which hold the next one's header.
const NEXT_HEADER_BYTES: u64 = 512;

impl Input {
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

    /// The stream of a single plan.
    pub fn stream(
        self: &Arc<Self>,
        plan: ReadPlan,
        prefetcher: &Arc<Prefetcher>,
    ) -> Result<ByteStream> {
        Ok(self.streams(vec![plan], prefetcher)?.remove(0))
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
        let stream = |ReadPlan { counter, .. }| {
            let requests = requests.next().unwrap_or_default();
            ByteStream { input: self.clone(), counter, requests, held: None }
        };
        Ok(plans.into_iter().map(stream).collect())
    }
}

/// Serves ranges in the order of a [`ReadPlan`], and lets go of what it has passed. A range that
/// was not planned is read on demand.
pub struct ByteStream {
    input: Arc<Input>,
    counter: IoCounter,
    requests: VecDeque<Arc<Request>>,
    held: Option<(u64, Buffer)>,
}

impl ByteStream {
    /// The bytes of `range`. The caller expects to want the bytes up to `until` next.
    pub fn read(&mut self, range: Range<u64>, until: u64) -> Result<Buffer> {
        let length = self.input.check(&range)?;
        let ahead = match length as u64 {
            _ if self.input.is_remote() => REMOTE_WINDOW_BYTES,
            small if small < LOCAL_WINDOW_BYTES / 4 => LOCAL_WINDOW_BYTES - small,
            _ => NEXT_HEADER_BYTES,
        };
        let (start, held) = self.hold(&range, until.min(range.end + ahead))?;
        Ok(held.slice_with_length((range.start - start) as usize, length))
    }

    /// At least the bytes of `range`, and any after them that are at hand: for a header, after
    /// which the caller may well skip ahead. It wants nothing beyond `until`.
    pub fn peek(&mut self, range: Range<u64>, until: u64) -> Result<&[u8]> {
        self.input.check(&range)?;
        let all_is_little = until.saturating_sub(range.start) <= LOCAL_WINDOW_BYTES / 4;
        let ahead = if self.input.is_remote() || all_is_little {
            LOCAL_WINDOW_BYTES
        } else {
            NEXT_HEADER_BYTES
        };
        let (start, held) = self.hold(&range, until.min(range.end + ahead))?;
        Ok(&held[(range.start - start) as usize..])
    }

    /// Fills `out` with the bytes from `offset` on; from a disk, with no buffer in between.
    pub fn read_into(&mut self, offset: u64, out: &mut [u8]) -> Result<()> {
        let range = offset..offset.saturating_add(out.len() as u64);
        if self.input.is_remote() || self.holds(&range) {
            out.copy_from_slice(&self.read(range.clone(), range.end)?);
            return Ok(());
        }
        self.input.read_into(offset, out, &self.counter)
    }

    /// [`Self::read`] into memory that the caller may change. Only a small range is copied there.
    pub fn read_owned(&mut self, range: Range<u64>, until: u64) -> Result<Pooled<u8>> {
        let mut bytes = Pooled::for_overwrite(self.input.check(&range)?)?;
        if self.input.is_remote() || (bytes.len() as u64) < LOCAL_WINDOW_BYTES / 4 {
            bytes.copy_from_slice(&self.read(range, until)?);
        } else {
            self.read_into(range.start, &mut bytes)?;
        }
        Ok(bytes)
    }

    fn holds(&self, range: &Range<u64>) -> bool {
        let covers = |(start, held): &(u64, Buffer)| {
            *start <= range.start && range.end <= start + held.len() as u64
        };
        self.held.as_ref().is_some_and(covers)
    }

    /// A buffer that covers `range`, and where it starts.
    fn hold(&mut self, range: &Range<u64>, read_to: u64) -> Result<(u64, &Buffer)> {
        let covered = self.holds(range);
        let old = self.held.take();
        let held = match old {
            Some(held) if covered => held,
            old if self.input.is_remote() => self.gather(range, read_to, old)?,
            old => (range.start, self.read_on(range, read_to, old)?),
        };
        let (start, buffer) = self.held.insert(held);
        Ok((*start, buffer))
    }

    /// Reads from the start of `range` on, but not what the `old` buffer has of it.
    fn read_on(&self, range: &Range<u64>, to: u64, old: Option<(u64, Buffer)>) -> Result<Buffer> {
        // Freed first, so that the same warm memory comes back from the pool.
        let known = old.and_then(|(start, held)| {
            Some(held.get(range.start.checked_sub(start)? as usize..)?.to_vec())
        });
        let known = known.unwrap_or_default();
        let end = to.clamp(range.end, self.input.size());
        let mut bytes = Pooled::<u8>::for_overwrite((end - range.start) as usize)?;
        let (front, rest) = bytes.split_at_mut(known.len());
        front.copy_from_slice(&known);
        self.input.read_into(range.start + known.len() as u64, rest, &self.counter)?;
        Ok(bytes.finish())
    }

    /// Puts `range` together from what is held, what was requested, and one new read.
    fn gather(
        &mut self,
        range: &Range<u64>,
        read_to: u64,
        old: Option<(u64, Buffer)>,
    ) -> Result<(u64, Buffer)> {
        if let Some(passed) = self.requests.iter().position(|r| r.range.contains(&range.start)) {
            self.requests.drain(..passed);
            if range.end <= self.requests[0].range.end {
                return Ok((self.requests[0].range.start, self.requests[0].wait()?));
            }
        }
        let mut bytes = Pooled::<u8>::with_capacity((range.end - range.start) as usize)?;
        let mut piece = old;
        loop {
            let at = range.start + bytes.len() as u64;
            if let Some((start, piece)) = piece.filter(|(start, _)| *start <= at) {
                let rest = piece.get((at - start) as usize..).unwrap_or_default();
                bytes.extend_from_slice(&rest[..rest.len().min((range.end - at) as usize)])?;
            }
            let at = range.start + bytes.len() as u64;
            if at == range.end {
                return Ok((range.start, bytes.finish()));
            }
            let Some(request) = self.requests.iter().find(|r| r.range.contains(&at)) else {
                let end = read_to.clamp(range.end, self.input.size());
                self.input.read_into(at, bytes.grow((end - at) as usize)?, &self.counter)?;
                return Ok((range.start, bytes.finish()));
            };
            piece = Some((request.range.start, request.wait()?));
        }
    }
}

impl Drop for ByteStream {
    /// From the back, or the budget that the first requests free would start the later ones.
    fn drop(&mut self) {
        while self.requests.pop_back().is_some() {}
    }
}
