//! One pass over the pages of a column chunk. A damaged page costs only itself.

use colfmt_common::{Error, Result, ensure};
use colfmt_core::metadata::{ColumnChunk, PageKind};
use colfmt_scan::check::ProblemKind;

use super::bloom::Filter;
use super::claims::Found;
use super::decode::{Decoder, Page};
use super::index::PageIndex;
use super::{Report, Subject};
use crate::examine::leaves::LeafFacts;
use crate::examine::pages::ChunkPages;
use crate::read::Located;

/// Reports all that is wrong with the chunk, and returns whether its rows can be read.
pub(super) fn check(
    subject: &Subject,
    group: usize,
    leaf: &LeafFacts,
    report: &mut Report,
) -> bool {
    let file = &*subject.file;
    let chunk = file.footer.chunk(group, leaf.index).map_err(Error::from);
    let Some(chunk) = report.note(ProblemKind::File, chunk) else { return false };
    let rows = file.footer.row_groups[group].rows as u64;
    // Where such a chunk lies is anyone's guess.
    if rows == 0 && chunk.levels == 0 {
        return true;
    }
    let pages = ChunkPages::new(file, &chunk, true, &subject.context);
    let Some(pages) = report.note(ProblemKind::File, pages) else { return false };
    let mut pass = Pass {
        leaf,
        pages,
        decoder: Decoder::new(leaf.stored, &chunk, &file.limits),
        index: PageIndex::read(subject, &chunk, leaf, report),
        filter: report
            .note(ProblemKind::BloomFilter, Filter::read(subject, &chunk, leaf.order))
            .flatten(),
        last_uses: Vec::new(),
        found: Found::default(),
        is_whole: true,
    };
    let is_at_end = pass.check_pages(report);
    let Pass { index, filter, found, is_whole, .. } = pass;
    if is_at_end {
        index.finish(report);
    }
    report.note(ProblemKind::BloomFilter, filter.map_or(Ok(()), Filter::finish));
    report.note(ProblemKind::Value, found.check_width(leaf));
    check_statistics(&chunk, &found, is_whole, leaf, report);
    is_whole && report.note(ProblemKind::Count, check_counts(&chunk, &found, rows)).is_some()
}

struct Pass<'a> {
    leaf: &'a LeafFacts,
    pages: ChunkPages<'a>,
    decoder: Decoder<'a>,
    index: PageIndex<'a>,
    filter: Option<Filter>,
    /// For each entry of the dictionary, the offset of the last page that had it.
    last_uses: Vec<u64>,
    found: Found,
    /// Whether every page so far could be decoded.
    is_whole: bool,
}

impl Pass<'_> {
    /// Returns whether it got to the last page.
    fn check_pages(&mut self, report: &mut Report) -> bool {
        loop {
            match report.note(ProblemKind::Page, self.pages.next()) {
                Some(Some(page)) => self.check_page(&page, report),
                Some(None) => return true,
                None => {
                    self.is_whole = false;
                    let Some(next) = self.index.resume_after(self.pages.offset) else {
                        return false;
                    };
                    self.pages.offset = next;
                }
            }
        }
    }

    fn check_page(&mut self, page: &Located, report: &mut Report) {
        match page.header.checksum {
            Some(_) => report.checked.pages_with_checksum += 1,
            None => report.checked.pages_without_checksum += 1,
        }
        let first_row = self.is_whole.then_some(self.found.rows);
        let decoded = self.decode(page, report);
        self.is_whole &= decoded.is_some();
        let decoded = decoded.flatten();
        if let PageKind::DataV1 { .. } | PageKind::DataV2 { .. } = page.header.kind {
            let found = decoded.as_ref().map(|(found, starts_row)| (found, *starts_row));
            self.index.check_page(page, first_row, found, report);
        }
        let Some((found, starts_row)) = decoded else { return };
        if let PageKind::DataV2 { nulls, rows, .. } = page.header.kind {
            let in_header = |error: Error| error.context("in the page's header");
            let nulls = found.check_nulls(nulls as u64, self.leaf).map_err(in_header);
            report.note_in_page(ProblemKind::NullCount, page.offset, nulls);
            let rows = check_page_rows(rows as u64, &found, starts_row).map_err(in_header);
            report.note_in_page(ProblemKind::Count, page.offset, rows);
        }
        self.found.add(&found, self.leaf.order);
    }

    /// `None` if the page is damaged. Otherwise what it holds, if it has any levels, and whether a
    /// row starts with it.
    fn decode(&mut self, page: &Located, report: &mut Report) -> Option<Option<(Found, bool)>> {
        let offset = page.offset;
        let stored = report.note_in_page(ProblemKind::Page, offset, self.pages.stored(page))?;
        let checksum = page.header.verify(&stored).map_err(Error::from);
        report.note_in_page(ProblemKind::Checksum, offset, checksum)?;
        let opened =
            report.note_in_page(ProblemKind::Page, offset, self.decoder.open(page, stored))?;
        let Some(opened) = opened else { return Some(None) };
        // The dictionary's own page has been reported, and is the cause.
        if opened.levels.encoding.is_dictionary()
            && self.decoder.entries().is_none()
            && !self.is_whole
        {
            return None;
        }
        let found =
            report.note_in_page(ProblemKind::Page, offset, self.see_values(&opened, offset))?;
        let starts_row = opened.levels.repetition.iter().next() == Some(0);
        Some(Some((found, starts_row)))
    }

    fn see_values(&mut self, page: &Page, offset: u64) -> Result<Found> {
        let (mut found, order) = (Found::of_levels(page, self.leaf), self.leaf.order);
        self.last_uses.resize(self.decoder.entries().unwrap_or(0), 0);
        self.decoder.each_value(page, |value, entry| {
            let last_use = entry.map_or(0, |at| std::mem::replace(&mut self.last_uses[at], offset));
            // A value that comes again tells nothing new, but NaNs are counted.
            if let Some(order) = order.filter(|order| last_use != offset || order.is_nan(value)) {
                found.see(value, order);
            }
            if let Some(filter) = self.filter.as_mut().filter(|_| last_use == 0) {
                filter.see(value);
            }
        })?;
        Ok(found)
    }
}

fn check_page_rows(claimed: u64, found: &Found, starts_row: bool) -> Result<()> {
    // Old Arrow C++ split rows across such pages, and there is no rule for counting those.
    let rows = found.rows;
    ensure!(claimed == rows || !starts_row, "it counts {claimed} rows, but there are {rows}");
    Ok(())
}

fn check_counts(chunk: &ColumnChunk, found: &Found, rows: u64) -> Result<()> {
    let (claimed, levels) = (chunk.levels, found.levels);
    ensure!(claimed == levels, "the footer says {claimed} values, but the pages have {levels}");
    ensure!(rows == found.rows, "the row group has {rows} rows, but the pages have {}", found.rows);
    Ok(())
}

/// Unless the chunk `is_whole`, only what some of its values can refute is checked.
fn check_statistics(
    chunk: &ColumnChunk,
    found: &Found,
    is_whole: bool,
    leaf: &LeafFacts,
    report: &mut Report,
) {
    let statistics = &chunk.statistics;
    let mut note = |fault, outcome: Result<()>| {
        report.note(fault, outcome.map_err(|error| error.context("in the statistics")));
    };
    if let Some(order) = leaf.order {
        let current = [statistics.min.as_deref(), statistics.max.as_deref()];
        let flags = [statistics.min_is_exact, statistics.max_is_exact];
        let outcome = leaf.trust.stated_bounds(chunk).try_for_each(|bounds| {
            let has_flags = is_whole && bounds.map(Some) == current;
            found.check_bounds(bounds, flags.map(|flag| has_flags && flag == Some(true)), order)
        });
        note(ProblemKind::Statistics, outcome);
    }
    if let Some(nulls) = statistics.null_count.filter(|_| is_whole) {
        note(ProblemKind::NullCount, found.check_nulls(nulls, leaf));
    }
    if let Some(nans) = statistics.nan_count.filter(|_| is_whole) {
        note(ProblemKind::Statistics, found.check_nans(nans, leaf));
    }
}
