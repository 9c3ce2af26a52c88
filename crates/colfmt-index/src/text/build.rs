//! Builds a segment of a full-text index, as one partition for each time that memory is full.

use std::ops::Range;
use std::sync::Arc;

use colfmt_common::interrupt::check_interrupt;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};

use super::analyzer::Analyzer;
use super::choose::tokenizer_of;
use super::documents::{BATCH_ROWS, Rounds, SHARE_BYTES, check_can_be_indexed};
use super::format::{Details, ListEncoder, Metadata, PostingList, SegmentWriter};
use super::invert::{Inverted, Inverter, Run};
use crate::column::IndexedColumn;
use crate::job::{Built, IndexJob};

const MIN_SHARE_BYTES: usize = 16 << 10;
/// A lower memory limit would only make more files.
const MIN_PARTITION_BYTES: usize = 256 << 10;
/// Documents are numbered in 32 bits, and a round adds far fewer than this.
const MAX_PARTITION_DOCUMENTS: usize = 1 << 31;
/// What a list counts for beside its postings, when lists are shared out among threads.
const LIST_SIZE: usize = 16;

pub(crate) fn build(job: &IndexJob) -> Result<Built> {
    check_can_be_indexed(&job.column)?;
    let Some(old) = job.extended else {
        let tokenizer = job.options.tokenizer.clone().unwrap_or_default();
        if job.options.with_positions && tokenizer.is_ngram() {
            return Err(Error::invalid("an index of n-grams has no positions, and needs none"));
        }
        return write(job, Metadata::new(tokenizer, job.options.with_positions));
    };
    let entry = &old.segments[0].entry;
    let cache = Arc::default();
    // This refuses an index that holds something other than the words of each row.
    let stored = (!entry.fragments.is_empty()).then(|| Metadata::read(&old.version, entry, &cache));
    let stored = stored.transpose()?;
    let tokenizer = tokenizer_of(old, &cache)?;
    let with_positions = Details::of(entry)?.with_position && !tokenizer.is_ngram();
    let metadata = Metadata::new(tokenizer, with_positions);
    if stored.is_none_or(|stored| stored.layout == metadata.layout) {
        return write(job, metadata);
    }
    // The segments of an index must have one layout, and colfmt writes only the usual one.
    let column = IndexedColumn::at(job.version.snapshot(), &old.path)?;
    let fragments = (0..job.version.fragments().len()).collect();
    write(&IndexJob { column, fragments, kept: &[], ..*job }, metadata)
}

fn write(job: &IndexJob, metadata: Metadata) -> Result<Built> {
    let analyzer = Analyzer::new(&metadata.tokenizer)?;
    let limit = job.options.memory_limit;
    let share_bytes = (limit / job.threads() / 64).clamp(MIN_SHARE_BYTES, SHARE_BYTES);
    let with_positions = metadata.layout.has_positions;
    let inverters = (0..job.threads()).map(|_| Inverter::new(&analyzer, with_positions));
    let mut builder = Builder {
        job,
        rounds: Rounds::new(inverters.collect(), share_bytes),
        analyzer,
        with_positions,
        runs: Vec::new(),
        share_bytes,
        writer: SegmentWriter::new(job.version, metadata, limit / 8)?,
    };
    job.read(BATCH_ROWS, |values, ids| {
        builder.rounds.add(&values, ids)?;
        builder.invert(false)
    })?;
    builder.invert(true)?;
    builder.write_partition(|done, total| job.report("writing", done, total))?;
    let (pending, entry) = builder.writer.finish()?;
    job.commit(pending, entry)
}

struct Builder<'a> {
    job: &'a IndexJob<'a>,
    rounds: Rounds<Inverter>,
    analyzer: Analyzer,
    with_positions: bool,
    /// Those of the next partition, each with the position of its inverter.
    runs: Vec<(usize, Run)>,
    share_bytes: usize,
    writer: SegmentWriter<'a>,
}

impl Builder<'_> {
    fn invert(&mut self, is_last: bool) -> Result<()> {
        while self.rounds.is_due(is_last) {
            let runs = self.rounds.run(|inverter, share| inverter.invert(&share))?;
            self.runs.extend(runs.into_iter().enumerate().filter(|(_, run)| run.documents() > 0));
            let runs = || self.runs.iter().map(|(_, run)| run);
            let vocabularies = self.rounds.workers.iter().map(Inverter::bytes);
            // The other half is for the round in progress, and for what is being written.
            let budget = (self.job.options.memory_limit / 2).max(MIN_PARTITION_BYTES);
            if runs().map(Run::bytes).chain(vocabularies).sum::<usize>() > budget
                || runs().map(Run::documents).sum::<usize>() > MAX_PARTITION_DOCUMENTS
            {
                self.write_partition(|_, _| check_interrupt())?;
            }
        }
        Ok(())
    }

    fn write_partition(&mut self, report: impl Fn(usize, usize) -> Result<()>) -> Result<()> {
        if !self.runs.is_empty() {
            let inverted = Inverted::new(&self.rounds.workers, &self.runs);
            let encoder = ListEncoder::new(&inverted.lengths, self.with_positions);
            let encode = |terms: Range<usize>| {
                encoder.encode(terms, |rank, list: &mut PostingList| inverted.gather(rank, list))
            };
            let mut partition = self.writer.start_partition()?;
            let groups = group_terms(&inverted.sizes, self.share_bytes / 8);
            let threads = self.job.threads();
            for (round, some) in groups.chunks(threads * 4).enumerate() {
                report(round * threads * 4, groups.len())?;
                for lists in map_parallel(some.to_vec(), threads, encode)? {
                    partition.write(lists)?;
                }
            }
            let Inverted { terms, ids, lengths, .. } = &inverted;
            self.writer.finish_partition(partition, terms, ids, lengths)?;
            report(groups.len(), groups.len())?;
        }
        self.runs.clear();
        self.rounds.workers.fill_with(|| Inverter::new(&self.analyzer, self.with_positions));
        Ok(())
    }
}

/// Ranges of terms whose `sizes` add up to about `group_size`.
fn group_terms(sizes: &[usize], group_size: usize) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    let mut start = 0;
    let mut size = 0;
    for (end, own) in (1..).zip(sizes) {
        size += own + LIST_SIZE;
        if size >= group_size || end == sizes.len() {
            groups.push(start..end);
            start = end;
            size = 0;
        }
    }
    groups
}
