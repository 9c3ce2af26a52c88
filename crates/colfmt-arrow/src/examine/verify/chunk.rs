//! One pass over the pages of a column chunk. A damaged page costs only itself.

use colfmt_common::{Error, Result, ensure};
use colfmt_core::metadata::{ColumnChunk, PageKind};
use colfmt_scan::check::ProblemKind;

use super::bloom::BloomVerifier;
use super::decode::{Decoder, Page};
use super::index::PageIndex;
use super::statistics::ObservedStats;
use super::{FileVerifier, ProblemLog};
use crate::examine::leaves::LeafInfo;
use crate::examine::pages::ChunkPages;
use crate::read::LocatedPage;

/// Reports all that is wrong with the chunk, and returns whether its rows can be read.
pub(super) fn check(
    verifier: &FileVerifier,
    group: usize,
    leaf: &LeafInfo,
    report: &mut ProblemLog,
) -> bool {
    let file = &*verifier.file;
    let chunk = file.chunk(group, leaf.index);
    let Some(chunk) = report.record(ProblemKind::File, chunk) else { return false };
    let rows = file.footer.row_groups[group].rows as u64;
    // Where such a chunk lies is anyone's guess.
    if rows == 0 && chunk.levels == 0 {
        return true;
    }
    let pages = ChunkPages::new(file, &chunk, true, &verifier.context);
    let Some(pages) = report.record(ProblemKind::File, pages) else { return false };
    let mut pass = ChunkVerifier {
        leaf,
        chunk: &chunk,
        pages,
        decoder: Decoder::new(leaf.stored, &chunk, &file.limits),
        index: PageIndex::read(verifier, &chunk, leaf, report),
        filter: report
            .record(ProblemKind::BloomFilter, BloomVerifier::read(verifier, &chunk, leaf.order))
            .flatten(),
        last_uses: Vec::new(),
        observed: ObservedStats::default(),
        is_whole: true,
    };
    let is_at_end = pass.check_pages(report);
    let ChunkVerifier { index, filter, observed, is_whole, .. } = pass;
    if is_at_end {
        index.finish(report);
    }
    report.record(ProblemKind::BloomFilter, filter.map_or(Ok(()), BloomVerifier::finish));
    report.record(ProblemKind::Value, observed.check_width(leaf));
    check_statistics(&chunk, &observed, is_whole, leaf, report);
    is_whole && report.record(ProblemKind::Count, check_counts(&chunk, &observed, rows)).is_some()
}

struct ChunkVerifier<'a> {
    leaf: &'a LeafInfo,
    chunk: &'a ColumnChunk,
    pages: ChunkPages<'a>,
    decoder: Decoder<'a>,
    index: PageIndex<'a>,
    filter: Option<BloomVerifier>,
    /// For each entry of the dictionary, the offset of the last page that had it.
    last_uses: Vec<u64>,
    observed: ObservedStats,
    /// Whether every page so far could be decoded.
    is_whole: bool,
}

impl ChunkVerifier<'_> {
    /// Returns whether it got to the last page.
    fn check_pages(&mut self, report: &mut ProblemLog) -> bool {
        loop {
            match report.record(ProblemKind::Page, self.pages.next()) {
                Some(Some(page)) => self.check_page(&page, report),
                Some(None) => return true,
                None => {
                    self.is_whole = false;
                    let Some(next) = self.index.resume_after(self.pages.offset) else {
                        return false;
                    };
                    (self.pages.offset, self.pages.ordinal) = next;
                }
            }
        }
    }

    fn check_page(&mut self, page: &LocatedPage, report: &mut ProblemLog) {
        match page.has_checksum(self.chunk) {
            true => report.checked.pages_with_checksum += 1,
            false => report.checked.pages_without_checksum += 1,
        }
        let first_row = self.is_whole.then_some(self.observed.rows);
        let decoded = self.decode(page, report);
        self.is_whole &= decoded.is_some();
        let decoded = decoded.flatten();
        if let PageKind::DataV1 { .. } | PageKind::DataV2 { .. } = page.header.kind {
            self.index.check_page(page, first_row, decoded.as_ref(), report);
        }
        let Some(observed) = decoded else { return };
        if let PageKind::DataV2 { nulls, rows, .. } = page.header.kind {
            let in_header = |error: Error| error.context("in the page's header");
            let nulls = observed.check_nulls(nulls as u64, self.leaf).map_err(in_header);
            report.record_in_page(ProblemKind::NullCount, page.offset, nulls);
            let rows = check_page_rows(rows as u64, &observed).map_err(in_header);
            report.record_in_page(ProblemKind::Count, page.offset, rows);
        }
        self.observed.add(&observed, self.leaf.order);
    }

    /// `None` if the page is damaged. Otherwise what it holds, if it has any levels.
    fn decode(
        &mut self,
        page: &LocatedPage,
        report: &mut ProblemLog,
    ) -> Option<Option<ObservedStats>> {
        let offset = page.offset;
        let stored = report.record_in_page(ProblemKind::Page, offset, self.pages.stored(page))?;
        let checksum = page.header.verify(&stored).map_err(Error::from);
        report.record_in_page(ProblemKind::Checksum, offset, checksum)?;
        let opened =
            report.record_in_page(ProblemKind::Page, offset, self.decoder.open(page, stored))?;
        let Some(opened) = opened else { return Some(None) };
        // The dictionary's own page has been reported, and is the cause.
        if opened.levels.encoding.is_dictionary()
            && self.decoder.entries().is_none()
            && !self.is_whole
        {
            return None;
        }
        let observed = self.observe_values(&opened, offset);
        report.record_in_page(ProblemKind::Page, offset, observed).map(Some)
    }

    fn observe_values(&mut self, page: &Page, offset: u64) -> Result<ObservedStats> {
        let mut observed = ObservedStats::of_levels(page, self.leaf);
        let order = self.leaf.order;
        self.last_uses.resize(self.decoder.entries().unwrap_or(0), 0);
        self.decoder.each_value(page, |value, entry| {
            let last_use = entry.map_or(0, |at| std::mem::replace(&mut self.last_uses[at], offset));
            // A value that comes again tells nothing new, but NaNs are counted.
            if let Some(order) = order.filter(|order| last_use != offset || order.is_nan(value)) {
                observed.observe(value, order);
            }
            if let Some(filter) = self.filter.as_mut().filter(|_| last_use == 0) {
                filter.observe(value);
            }
        })?;
        Ok(observed)
    }
}

fn check_page_rows(claimed: u64, observed: &ObservedStats) -> Result<()> {
    // Old Arrow C++ split rows across such pages, and there is no rule for counting those.
    let ObservedStats { rows, starts_row, .. } = *observed;
    ensure!(claimed == rows || !starts_row, "it counts {claimed} rows, but there are {rows}");
    Ok(())
}

fn check_counts(chunk: &ColumnChunk, observed: &ObservedStats, rows: u64) -> Result<()> {
    let (claimed, levels) = (chunk.levels, observed.levels);
    ensure!(claimed == levels, "the footer says {claimed} values, but the pages have {levels}");
    let found = observed.rows;
    ensure!(rows == found, "the row group has {rows} rows, but the pages have {found}");
    Ok(())
}

/// Unless the chunk `is_whole`, only what some of its values can refute is checked.
fn check_statistics(
    chunk: &ColumnChunk,
    observed: &ObservedStats,
    is_whole: bool,
    leaf: &LeafInfo,
    report: &mut ProblemLog,
) {
    let statistics = &chunk.statistics;
    let mut record = |fault, outcome: Result<()>| {
        report.record(fault, outcome.map_err(|error| error.context("in the statistics")));
    };
    if let Some(order) = leaf.order {
        let current = [statistics.min.as_deref(), statistics.max.as_deref()];
        let flags = [statistics.min_is_exact, statistics.max_is_exact];
        let outcome = leaf.trust.stated_bounds(chunk).try_for_each(|bounds| {
            let has_flags = is_whole && bounds.map(Some) == current;
            observed.check_bounds(bounds, flags.map(|flag| has_flags && flag == Some(true)), order)
        });
        record(ProblemKind::Statistics, outcome);
    }
    if let Some(nulls) = statistics.null_count.filter(|_| is_whole) {
        record(ProblemKind::NullCount, observed.check_nulls(nulls, leaf));
    }
    if let Some(nans) = statistics.nan_count.filter(|_| is_whole) {
        record(ProblemKind::Statistics, observed.check_nans(nans, leaf));
    }
}
