//! Finds the bytes that some rows need, for several columns of a file at once.
//!
//! From a remote file that takes at most two round trips before the data: one for the indexes of
//! pages that are not yet known, and one for blocks of full-zip row indexes.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use colfmt_common::{Result, ensure};
use colfmt_io::ReadPlan;
use colfmt_scan::context::ScanContext;
use foldhash::HashMap;

use super::file::{FileReader, split_by_page};
use super::leaf::{LeafColumn, LeafReader, PageVisit, RowRun};
use super::page::{Page, PageDecoder, PageDescriptor};

/// The wanted rows of a page that may not be open yet.
struct WantedPage {
    index: usize,
    page: Option<Arc<Page>>,
    rows: Vec<Range<usize>>,
}

struct IndexBlock(Buffer);

/// A reader of the table's `rows` for each of `columns`, which all lie in `file`.
pub fn readers(
    file: &FileReader,
    columns: Vec<LeafColumn>,
    rows: &[Range<usize>],
    context: &ScanContext,
) -> Result<Vec<LeafReader>> {
    let find = |column| find_pages(column, rows).map_err(|error| column.locate_error(error, None));
    let mut wanted: Vec<Vec<WantedPage>> = columns.iter().map(find).collect::<Result<_>>()?;
    open_pages(file, &columns, &mut wanted, context)?;
    let blocks = read_index_blocks(file, &wanted, context)?;

    let mut all_visits = Vec::new();
    let mut plans = Vec::new();
    for (column, wanted) in columns.iter().zip(wanted) {
        let mut visits = Vec::with_capacity(wanted.len());
        for WantedPage { index, page, rows } in wanted {
            let visit = page.map(|page| visit(column, index, page, rows, &blocks)).transpose();
            visits.extend(visit.map_err(|error| column.locate_error(error, Some(index)))?);
        }
        plans.push(ReadPlan { ranges: merge_ranges(&mut visits), counter: column.counter.clone() });
        all_visits.push(visits);
    }
    let streams = file.input.streams(plans, context.prefetcher())?;
    let planned = columns.into_iter().zip(all_visits).zip(streams);
    Ok(planned.map(|((column, visits), stream)| LeafReader::new(column, visits, stream)).collect())
}

fn find_pages(column: &LeafColumn, rows: &[Range<usize>]) -> Result<Vec<WantedPage>> {
    let pages = column.file.pages(column.index)?;
    let scale = column.scale;
    let (stored, needed) = (pages.last().map_or(0, |last| last.rows.end), column.file.rows());
    let is_whole = needed.checked_mul(scale) == Some(stored);
    ensure!(is_whole, "the column's pages do not hold the file's {needed} rows");
    let mut wanted: Vec<WantedPage> = Vec::new();
    let scaled = rows.iter().map(|rows| rows.start * scale..rows.end * scale);
    for (index, rows) in split_by_page(pages, scaled) {
        match wanted.last_mut() {
            Some(last) if last.index == index => last.rows.push(rows),
            _ => {
                let page = column.file.input.get_cached(pages[index].key);
                wanted.push(WantedPage { index, page, rows: vec![rows] });
            }
        }
    }
    Ok(wanted)
}

fn open_pages(
    file: &FileReader,
    columns: &[LeafColumn],
    wanted: &mut [Vec<WantedPage>],
    context: &ScanContext,
) -> Result<()> {
    let mut unknown = Vec::new();
    let mut ranges = Vec::new();
    for (column, wanted) in columns.iter().zip(wanted) {
        for wanted in wanted.iter_mut().filter(|wanted| wanted.page.is_none()) {
            let stored = &file.pages(column.index)?[wanted.index];
            let described = PageDescriptor::new(stored)
                .map_err(|e| column.locate_error(e, Some(wanted.index)))?;
            let first = ranges.len();
            ranges.extend(described.index_buffers(stored));
            unknown.push((column, wanted, stored, described, first..ranges.len()));
        }
    }
    let buffers =
        file.input.read_ranges(&ranges, &context.traffic.metadata, context.prefetcher())?;
    for (column, wanted, stored, described, own) in unknown {
        let page = described.open(stored, &buffers[own], &column.data_type, file.limits.page_bytes);
        let page = Arc::new(page.map_err(|error| column.locate_error(error, Some(wanted.index)))?);
        file.input.put_cached(stored.key, page.clone(), page.memory());
        wanted.page = Some(page);
    }
    Ok(())
}

fn read_index_blocks(
    file: &FileReader,
    wanted: &[Vec<WantedPage>],
    context: &ScanContext,
) -> Result<HashMap<Range<u64>, Arc<IndexBlock>>> {
    let mut needed = Vec::new();
    for WantedPage { page, rows, .. } in wanted.iter().flatten() {
        if let Some(Page { layout: PageDecoder::FullZip(layout), .. }) = page.as_deref() {
            needed.extend(rows.iter().flat_map(|rows| layout.index_blocks(rows)).flatten());
        }
    }
    needed.dedup();
    let mut blocks = HashMap::default();
    needed.retain(|range| {
        let known = file.input.get_cached::<IndexBlock>(range.start);
        let known = known.filter(|block| block.0.len() as u64 == range.end - range.start);
        known.map(|block| blocks.insert(range.clone(), block)).is_none()
    });
    let buffers =
        file.input.read_ranges(&needed, &context.traffic.metadata, context.prefetcher())?;
    for (range, bytes) in needed.into_iter().zip(buffers) {
        // A copy, since the bytes may be a slice of a much larger request.
        let block = Arc::new(IndexBlock(Buffer::from(&bytes[..])));
        file.input.put_cached(range.start, block.clone(), bytes.len());
        blocks.insert(range, block);
    }
    Ok(blocks)
}

fn visit(
    column: &LeafColumn,
    index: usize,
    page: Arc<Page>,
    rows: Vec<Range<usize>>,
    blocks: &HashMap<Range<u64>, Arc<IndexBlock>>,
) -> Result<PageVisit> {
    let lists = page.field_layers().codes.iter().map(|codes| &codes.layer.is_list);
    ensure!(lists.eq(&column.path), "the page's layers do not fit the column's nesting");
    let run = |rows: Range<usize>| {
        let bytes = match &page.layout {
            PageDecoder::MiniBlock(layout) => layout.bytes_of(&rows),
            PageDecoder::FullZip(layout) => {
                let block = |range: Option<Range<u64>>| Some(&blocks.get(&range?)?.0[..]);
                layout.bytes_of(&rows, layout.index_blocks(&rows).map(block))?
            }
            PageDecoder::Constant(_) => 0..0,
        };
        Ok(RowRun { rows, until: bytes.end, bytes })
    };
    let runs = rows.into_iter().map(run).collect::<Result<_>>()?;
    Ok(PageVisit { index, page, runs })
}

/// Tells each piece how far the wanted bytes go on without a gap, and returns those stretches.
fn merge_ranges(visits: &mut [PageVisit]) -> Vec<Range<u64>> {
    let mut stretches: Vec<Range<u64>> = Vec::new();
    let runs = visits.iter_mut().flat_map(|visit| &mut visit.runs);
    for run in runs.rev().filter(|run| !run.bytes.is_empty()) {
        match stretches.last_mut() {
            Some(next) if (run.bytes.start..=run.bytes.end).contains(&next.start) => {
                *next = run.bytes.start..next.end.max(run.bytes.end);
                run.until = next.end;
            }
            _ => stretches.push(run.bytes.clone()),
        }
    }
    stretches.reverse();
    stretches
}
