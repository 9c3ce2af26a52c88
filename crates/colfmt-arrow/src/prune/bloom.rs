//! Bloom filters. They hash stored bytes, so a key is first put back into its physical type.

use std::ops::Range;

use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_core::bloom::{BloomFilter, BloomHeader};
use colfmt_core::metadata::PhysicalType;
use colfmt_expr::{Match, OrderKey};
use colfmt_scan::fragment::PruneResult;
use foldhash::HashMap;
use half::f16;

use super::{Chunk, LeafCondition};
use crate::read::ParquetPart;

/// About what can be had for the price of one more read, from a disk and over a network.
const LOCAL_READ_BYTES: usize = 4 << 10;
const REMOTE_READ_BYTES: usize = 128 << 10;

/// A chunk's filter, and what is looked for in it.
struct Probe {
    offset: u64,
    stored_bytes: Option<u64>,
    hashes: Vec<u64>,
}

pub(super) fn judge(part: &ParquetPart, subjects: &[LeafCondition]) -> Result<Vec<PruneResult>> {
    let mut probes = HashMap::<u64, Probe>::default();
    let mut encrypted = HashMap::default();
    let mut plan = |subject: &LeafCondition| {
        let offset = |chunk: &Chunk| subject.trust.bloom_filter_offset(&chunk.metadata);
        let filters = || subject.chunks.iter().filter_map(|chunk| Some((chunk, offset(chunk)?)));
        let hashes = filters().next().and_then(|_| hashes(subject))?;
        for (chunk, offset) in filters() {
            if chunk.metadata.cipher.is_some() {
                encrypted.insert(offset, chunk.metadata.clone());
                continue;
            }
            let stored_bytes = chunk.metadata.bloom_filter_bytes;
            let new = || Probe { offset, stored_bytes, hashes: Vec::new() };
            probes.entry(offset).or_insert_with(new).hashes.extend(&hashes);
        }
        Some(hashes)
    };
    let hashes: Vec<Option<Vec<u64>>> = subjects.iter().map(&mut plan).collect();
    let mut filters = fetch(part, probes.into_values().collect())?;
    let chunks: Vec<_> = encrypted.values().map(|chunk| &**chunk).collect();
    let decrypted = (part.file.decrypt_bloom_filters(&chunks, &part.context))
        .map_err(|error| error.context("in a Bloom filter").with_file(part.file.input.name()))?;
    for (&offset, whole) in encrypted.keys().zip(decrypted) {
        let header = BloomHeader::parse(&whole)?;
        filters.insert(offset, PartialFilter { header, pieces: vec![(0, whole)] });
    }
    let prune = |(subject, hashes): (&LeafCondition, Option<Vec<u64>>)| {
        if !subject.condition.is_search() || subject.condition.wanted_keys().is_none() {
            return PruneResult::Whole(Match::Some);
        }
        let verdict = |chunk: &Chunk| {
            let filter = filters.get(&subject.trust.bloom_filter_offset(&chunk.metadata)?)?;
            Some(match hashes.as_ref()?.iter().any(|&hash| filter.may_contain(hash)) {
                true => Match::Some,
                false => subject.condition.judge_absent(subject.has_no_nulls(chunk)),
            })
        };
        subject.by_chunk("no Bloom filter", subject.chunks.iter().map(verdict))
    };
    Ok(subjects.iter().zip(hashes).map(prune).collect())
}

/// The hashes of all the ways in which the wanted values can be stored, if those can be listed.
fn hashes(subject: &LeafCondition) -> Option<Vec<u64>> {
    use PhysicalType::*;
    let keys = subject.condition.wanted_keys().filter(|keys| !keys.is_empty())?;
    let (physical, data_type) =
        (subject.leaf.physical_type, subject.condition.operand().stored_type());
    let mut hashes = Vec::with_capacity(keys.len());
    let mut add = |stored: &[u8]| hashes.push(BloomFilter::hash(stored));
    // A key that the type cannot hold comes out as some other value, which can only keep rows.
    for key in keys {
        match (key, physical) {
            (OrderKey::Bytes(bytes), _) => add(bytes),
            _ if data_type.is_floating() => {
                let value = key.to_float().filter(|value| !value.is_nan())?;
                for value in [value, -value].into_iter().filter(|&either| either == value) {
                    match physical {
                        Double => add(&value.to_le_bytes()),
                        Float => add(&(value as f32).to_le_bytes()),
                        _ => add(&f16::from_f64(value).to_le_bytes()),
                    }
                }
            }
            (OrderKey::Number(number), Int32) if *data_type != DataType::Date64 => {
                add(&number.to_le_bytes()[..4]);
            }
            (OrderKey::Number(number), Int64) => add(&number.to_le_bytes()[..8]),
            (OrderKey::Number(number), FixedLenByteArray(width @ ..=32)) => {
                add(&number.to_be_bytes()[32 - width..]);
            }
            _ => return None,
        }
    }
    Some(hashes)
}

/// The pieces of a filter that have been read.
struct PartialFilter {
    header: BloomHeader,
    /// By their ascending positions in the filter.
    pieces: Vec<(usize, Buffer)>,
}

impl PartialFilter {
    fn block(&self, hash: u64) -> Option<&[u8]> {
        let block = self.header.block_range(hash);
        let after = self.pieces.partition_point(|(start, _)| *start <= block.start);
        let (start, bytes) = self.pieces.get(after.checked_sub(1)?)?;
        bytes.get(block.start - start..block.end - start)
    }

    fn may_contain(&self, hash: u64) -> bool {
        self.block(hash).is_none_or(|block| BloomHeader::may_contain(block, hash))
    }
}

/// Reads small filters whole, and of large ones the header and then the blocks that are needed.
fn fetch(part: &ParquetPart, mut probes: Vec<Probe>) -> Result<HashMap<u64, PartialFilter>> {
    let (input, context) = (&part.file.input, &part.context);
    let read = |ranges: &[Range<u64>]| {
        input.read_ranges(ranges, &context.traffic.metadata, context.prefetcher())
    };
    let read_bytes = if input.is_remote() { REMOTE_READ_BYTES } else { LOCAL_READ_BYTES };
    let is_small = |bytes: u64, probe: &Probe| bytes <= (read_bytes * probe.hashes.len()) as u64;
    probes.retain(|probe| probe.offset < input.size());
    let first_read = |probe: &Probe| {
        let whole = probe.stored_bytes.filter(|&bytes| is_small(bytes, probe));
        let length = whole.unwrap_or(BloomHeader::USUAL_BYTES as u64);
        probe.offset..probe.offset.saturating_add(length).min(input.size())
    };
    let starts = read(&probes.iter().map(first_read).collect::<Vec<_>>())?;

    let (mut filters, mut owners, mut ranges) = (HashMap::default(), Vec::new(), Vec::new());
    for (probe, start) in probes.iter().zip(starts) {
        let Ok(header) = BloomHeader::parse(&start) else { continue };
        let bytes = header.filter_bytes() as u64;
        if bytes > input.size() - probe.offset
            || probe.stored_bytes.is_some_and(|said| said != bytes)
        {
            continue;
        }
        let filter = PartialFilter { header, pieces: vec![(0, start)] };
        let lacking = probe.hashes.iter().filter(|&&hash| filter.block(hash).is_none());
        let mut wanted: Vec<Range<usize>> = lacking.map(|&hash| header.block_range(hash)).collect();
        if !wanted.is_empty() && is_small(bytes, probe) {
            wanted = Vec::from_iter(Some(0..header.filter_bytes()));
        }
        wanted.sort_unstable_by_key(|range| range.start);
        for range in wanted {
            owners.push((probe.offset, range.start));
            ranges.push(probe.offset + range.start as u64..probe.offset + range.end as u64);
        }
        filters.insert(probe.offset, filter);
    }
    for ((offset, start), bytes) in owners.into_iter().zip(read(&ranges)?) {
        filters.entry(offset).and_modify(|filter| filter.pieces.push((start, bytes)));
    }
    Ok(filters)
}
