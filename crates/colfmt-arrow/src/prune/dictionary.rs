//! A chunk's dictionary, which lists all its values unless the writer gave it up on the way.

use std::ops::Range;

use arrow_array::ArrayRef;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_core::metadata::{ColumnChunk, Encoding, PageKind, PageType, PhysicalType};
use colfmt_core::page::decompress_page;
use colfmt_expr::{Match, ValueStats};
use colfmt_io::{ByteStream, ReadPlan};
use colfmt_scan::fragment::{PruneResult, Purpose, RangeStats};
use foldhash::{HashMap, HashSet};

use super::LeafCondition;
use crate::read::{LocatedPage, ParquetPart, allocate_page, decode_plain, dictionary_type};

pub(super) fn judge(part: &ParquetPart, subjects: &[LeafCondition]) -> Result<Vec<PruneResult>> {
    // Bounds have already settled nearly every range that a dictionary could.
    let is_worthwhile = |subject: &LeafCondition| {
        subject.condition.is_search() && subject.leaf.physical_type != PhysicalType::Boolean
    };
    let dictionaries = load(part, subjects.iter().filter(|subject| is_worthwhile(subject)))?;
    let prune = |subject: &LeafCondition| {
        if !is_worthwhile(subject) {
            return PruneResult::Whole(Match::Some);
        }
        let ranges = subject.chunks.iter().filter_map(|chunk| {
            let values = Some(dictionaries.get(&chunk.id())?.clone());
            let stats =
                ValueStats { no_nulls: subject.has_no_nulls(chunk), ..ValueStats::default() };
            Some(RangeStats { rows: chunk.rows.clone(), stats, values })
        });
        subject.answer("no complete dictionary", ranges.collect())
    };
    Ok(subjects.iter().map(prune).collect())
}

/// The complete dictionaries by chunk. They are kept for the reader, which needs them next.
fn load<'a>(
    part: &ParquetPart,
    subjects: impl Iterator<Item = &'a LeafCondition<'a>>,
) -> Result<HashMap<u64, ArrayRef>> {
    let (file, mut seen) = (&part.file, HashSet::default());
    let (mut dictionaries, mut missing, mut plans) = (HashMap::default(), Vec::new(), Vec::new());
    for subject in subjects {
        for chunk in subject.chunks.iter().filter(|chunk| seen.insert(chunk.id())) {
            let Some(range) = complete_dictionary(&chunk.metadata) else { continue };
            if let Some(cached) = file.cached_dictionary(&chunk.metadata) {
                dictionaries.insert(chunk.id(), cached.values.clone());
            } else if file.input.check(&range).is_ok() {
                let counter = part.context.traffic.column(&subject.condition.operand().path()[0]);
                plans.push(ReadPlan { ranges: vec![range.clone()], counter });
                missing.push((subject, chunk, range));
            }
        }
    }
    let streams = file.input.streams(plans, part.context.prefetcher())?;
    for ((subject, chunk, range), mut stream) in missing.into_iter().zip(streams) {
        // A failure to read is not one of the page.
        stream.peek(range.clone(), range.end)?;
        // What is wrong with a page is reported, with its place, when the column is read.
        if let Some(dictionary) = decode(part, subject, &chunk.metadata, &mut stream, &range) {
            file.cache_dictionary(&chunk.metadata, dictionary.clone(), range.end);
            dictionaries.insert(chunk.id(), dictionary);
        }
    }
    Ok(dictionaries)
}

/// Where the dictionary page lies, if the footer shows that every data page points into it.
fn complete_dictionary(chunk: &ColumnChunk) -> Option<Range<u64>> {
    let complete = if chunk.page_counts.is_empty() {
        // PLAIN in this list may be the dictionary page's own encoding, but there is no telling.
        let of_values =
            || chunk.encodings.iter().filter(|e| !matches!(e, Encoding::Rle | Encoding::BitPacked));
        of_values().next().is_some() && of_values().all(|encoding| encoding.is_dictionary())
    } else {
        let mut data = chunk.page_counts.iter().filter(|c| c.page_type != PageType::Dictionary);
        data.clone().next().is_some() && data.all(|c| c.count == 0 || c.encoding.is_dictionary())
    };
    Some(chunk.byte_range().start..chunk.data_page_offset)
        .filter(|page| complete && !page.is_empty())
}

fn decode(
    part: &ParquetPart,
    subject: &LeafCondition,
    chunk: &ColumnChunk,
    stream: &mut ByteStream,
    range: &Range<u64>,
) -> Option<ArrayRef> {
    let page = LocatedPage::read(&part.file, chunk, stream, (range.start, 0), range.end).ok()?;
    let PageKind::Dictionary { values, encoding } = page.header.kind else { return None };
    if page.end() != range.end || encoding != Encoding::Plain && !encoding.is_dictionary() {
        return None;
    }
    let stored = page.stored(chunk, stream, range.end).ok()?;
    let allocate = allocate_page(chunk.cipher.is_some());
    let body =
        decompress_page(&page.header, chunk.codec, &stored, &part.file.limits, allocate).ok()?;
    let data_type =
        dictionary_type(subject.condition.operand().stored_type(), Purpose::Test { again: false });
    let body = body.map_or(stored, Pooled::finish);
    decode_plain(subject.leaf.physical_type, &data_type, body, values).ok()
}
