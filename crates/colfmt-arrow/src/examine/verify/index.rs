//! The offset index must list the data pages as they are, and the column index must cover them.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::Bytes;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::encryption::Module;
use colfmt_core::metadata::{
    BoundaryOrder, ColumnChunk, ColumnIndex, PageLocation, read_offset_index,
};
use colfmt_scan::check::ProblemKind;

use super::statistics::ObservedStats;
use super::{FileVerifier, ProblemLog};
use crate::examine::leaves::LeafInfo;
use crate::read::{LocatedPage, decrypt_index};

const OFFSET_INDEX: &str = "in the offset index";
const COLUMN_INDEX: &str = "in the column index";

pub(super) struct PageIndex<'a> {
    leaf: &'a LeafInfo,
    locations: Option<Vec<PageLocation>>,
    columns: Option<ColumnIndex>,
    /// The data pages so far.
    pages: usize,
}

fn load<T>(
    verifier: &FileVerifier,
    chunk: &ColumnChunk,
    (range, module): (&Option<Range<u64>>, Module),
    place: &str,
    parse: impl FnOnce(Bytes) -> colfmt_core::Result<T>,
) -> Result<Option<T>> {
    let Some(range) = range.clone() else { return Ok(None) };
    let bytes = verifier.file.input.read(range, &verifier.context.traffic.metadata);
    let bytes = bytes.and_then(|stored| decrypt_index(chunk, module, stored));
    bytes.and_then(|bytes| Ok(Some(parse(bytes)?))).map_err(|error| error.context(place))
}

impl<'a> PageIndex<'a> {
    pub fn read(
        verifier: &FileVerifier,
        chunk: &ColumnChunk,
        leaf: &'a LeafInfo,
        report: &mut ProblemLog,
    ) -> Self {
        let offsets = (&chunk.offset_index, Module::OffsetIndex);
        let bounds = (&chunk.column_index, Module::ColumnIndex);
        let locations = load(verifier, chunk, offsets, OFFSET_INDEX, |b| read_offset_index(&b));
        let columns = load(verifier, chunk, bounds, COLUMN_INDEX, |b| ColumnIndex::parse(&b));
        let locations = report.record(ProblemKind::OffsetIndex, locations).flatten();
        let columns = report.record(ProblemKind::ColumnIndex, columns).flatten();
        Self { leaf, locations, columns, pages: 0 }
    }

    /// Goes on at the first listed page after `offset`, and returns its offset and ordinal.
    pub fn resume_after(&mut self, offset: u64) -> Option<(u64, usize)> {
        let locations = self.locations.as_ref()?;
        let from = self.pages.min(locations.len());
        self.pages = from + locations[from..].iter().position(|page| page.offset > offset)?;
        Some((locations[self.pages].offset, self.pages))
    }

    /// Checks the entries of the next data page. `first_row` is `None` after a damaged page.
    pub fn check_page(
        &mut self,
        page: &LocatedPage,
        first_row: Option<u64>,
        observed: Option<&ObservedStats>,
        report: &mut ProblemLog,
    ) {
        let location = self.locations.as_ref().and_then(|all| all.get(self.pages));
        // Writers need not list a page that has no values.
        if page.levels() == 0 && location.is_none_or(|listed| listed.offset != page.offset) {
            return;
        }
        if let Some(location) = location {
            let starts_row = observed.is_none_or(|observed| observed.starts_row);
            let outcome = check_location(location, page, first_row, starts_row);
            let outcome = outcome.map_err(|error| error.context(OFFSET_INDEX));
            report.record_in_page(ProblemKind::OffsetIndex, page.offset, outcome);
        }
        if let (Some(index), Some(observed)) = (&self.columns, observed)
            && self.pages < index.null_pages.len()
        {
            let outcome = self.check_entry(index, observed);
            let outcome = outcome.map_err(|error| error.context(COLUMN_INDEX));
            report.record_in_page(ProblemKind::ColumnIndex, page.offset, outcome);
        }
        self.pages += 1;
    }

    fn check_entry(&self, index: &ColumnIndex, observed: &ObservedStats) -> Result<()> {
        let Self { leaf, pages: page, .. } = *self;
        let count = |counts: &Option<Vec<i64>>| u64::try_from(counts.as_ref()?[page]).ok();
        if index.null_pages[page] {
            // Some writers flag every page that has no bounds: one of NaNs, and with parquet-java one
            // for which it kept no statistics, which it shows by a negative count.
            let is_uncounted = index.null_counts.as_ref().is_some_and(|counts| counts[page] < 0);
            let values = observed.values - observed.nans;
            ensure!(
                values == 0 || is_uncounted,
                "the page is flagged as all null, but has {values} values"
            );
        } else if let Some(order) = leaf.order.filter(|_| leaf.trust.is_declared) {
            let bounds = [&index.min_values[page][..], &index.max_values[page]];
            observed.check_bounds(bounds, [false; 2], order)?;
        }
        count(&index.null_counts).map_or(Ok(()), |nulls| observed.check_nulls(nulls, leaf))?;
        count(&index.nan_counts).map_or(Ok(()), |nans| observed.check_nans(nans, leaf))
    }

    /// Checks the indexes as wholes, once every page has been seen.
    pub fn finish(self, report: &mut ProblemLog) {
        let lengths = [
            (ProblemKind::OffsetIndex, "offset", self.locations.as_ref().map(Vec::len)),
            (ProblemKind::ColumnIndex, "column", self.columns.as_ref().map(|c| c.null_pages.len())),
        ];
        for (fault, name, listed) in lengths {
            if let Some(listed) = listed.filter(|&listed| listed != self.pages) {
                let pages = self.pages;
                let cause = format!("the {name} index lists {listed} pages, but there are {pages}");
                report.record::<()>(fault, Err(Error::corrupt(cause)));
            }
        }
        if let Some(index) = &self.columns {
            report.record(ProblemKind::ColumnIndex, check_boundary_order(index, self.leaf));
        }
    }
}

fn check_location(
    listed: &PageLocation,
    page: &LocatedPage,
    first_row: Option<u64>,
    starts_row: bool,
) -> Result<()> {
    let (offset, bytes, row) = (listed.offset, u64::from(listed.bytes), listed.first_row as u64);
    let size = page.end() - page.offset;
    let first_row = first_row.unwrap_or(row);
    ensure!(offset == page.offset, "the page is listed at byte {offset}");
    ensure!(bytes == size, "the page is listed with {bytes} bytes, but has {size}");
    ensure!(starts_row, "the page is listed, but starts in the middle of a row");
    ensure!(row == first_row, "the page is listed at row {row}, but starts at row {first_row}");
    Ok(())
}

/// Readers search an index that calls itself ordered by bisection.
fn check_boundary_order(index: &ColumnIndex, leaf: &LeafInfo) -> Result<()> {
    let (forbidden, word) = match index.boundary_order {
        BoundaryOrder::Unordered => return Ok(()),
        BoundaryOrder::Ascending => (Ordering::Greater, "ascend"),
        BoundaryOrder::Descending => (Ordering::Less, "descend"),
    };
    let Some(order) = leaf.order.filter(|_| leaf.trust.is_declared) else { return Ok(()) };
    for bounds in [&index.min_values, &index.max_values] {
        let usable = bounds.iter().zip(&index.null_pages).filter_map(|(bound, &is_null)| {
            (!is_null && order.fits(bound) && !order.is_nan(bound)).then_some(bound)
        });
        let is_ordered = usable.is_sorted_by(|a, b| order.compare(a, b) != forbidden);
        ensure!(is_ordered, "the column index says that its bounds {word}, but they do not");
    }
    Ok(())
}
