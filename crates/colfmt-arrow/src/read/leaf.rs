//! The levels and values of one leaf's selected rows.

use arrow_array::ArrayRef;
use colfmt_common::decoded::check_decoded;
use colfmt_common::{Error, Result};
use colfmt_core::bits::{Bitmap, Bits};
use colfmt_core::kernels::{count_ones, extract_bits, select_one};
use colfmt_core::levels::Levels;
use colfmt_core::metadata::PhysicalType;
use colfmt_scan::selection::{Selection, SelectionCursor, bits_of};

use super::pages::{Page, PageReader};
use super::plan::ChunkPlan;
use super::values::Values;

/// A position in a page.
struct PageCursor {
    page: Page,
    /// The levels that have a value; `None` if all do.
    present: Option<Bitmap>,
    level: usize,
    /// The next row to start.
    row: usize,
}

impl PageCursor {
    fn rows_left(&self) -> usize {
        self.page.first_row + self.page.rows - self.row
    }

    fn levels_left(&self) -> usize {
        self.page.definition.len() - self.level
    }

    /// The levels from here to the start of the row that is `rows` ahead, or to the page's end.
    fn levels_to(&self, rows: usize) -> usize {
        match &self.page.row_starts {
            None => rows,
            Some(_) if rows == self.rows_left() => self.levels_left(),
            Some(starts) => select_one(self.ahead(starts, self.levels_left()), rows)
                .unwrap_or(self.levels_left()),
        }
    }

    fn ahead<'a>(&self, bitmap: &'a Bitmap, levels: usize) -> Bits<'a> {
        bitmap.bits().slice(self.level, levels)
    }

    fn values_in(&self, levels: usize) -> usize {
        self.present.as_ref().map_or(levels, |present| count_ones(self.ahead(present, levels)))
    }
}

pub(crate) struct LeafReader {
    /// The levels of the batch being read.
    pub repetition: Levels,
    pub definition: Levels,
    pub pages: PageReader,
    cursor: SelectionCursor,
    open: Option<PageCursor>,
    values: Values,
}

impl LeafReader {
    pub fn new(pages: PageReader, selection: &Selection) -> Result<Self> {
        let leaf = pages.leaf;
        let plan = &pages.plan;
        let whole_pages = plan.chunks.iter().all(ChunkPlan::wants_whole_pages);
        let limit = pages.file.limits.page_bytes;
        let values = Values::new(leaf.physical_type, plan, whole_pages, limit);
        let values = values.map_err(|error| pages.locate_error(error))?;
        let (repetition, definition, open) = Default::default();
        let cheap = leaf.max_repetition == 0 && leaf.physical_type.width().is_none_or(|w| w <= 16);
        let cursor = if cheap { selection.cursor().for_cheap_values() } else { selection.cursor() };
        Ok(Self { repetition, definition, pages, cursor, open, values })
    }

    /// Reads the levels and the values of the next selected `rows`.
    pub fn read(&mut self, rows: usize) -> Result<()> {
        self.repetition = Levels::full(self.pages.leaf.max_repetition, 0);
        self.definition = Levels::full(self.pages.leaf.max_definition, 0);
        self.read_rows(rows).map_err(|error| self.pages.locate_error(error))
    }

    /// The values just read, spread over `slots` as `validity` says. Without `nullable`, the gaps
    /// are a null parent's.
    pub fn finish(
        &mut self,
        slots: usize,
        validity: Option<Bitmap>,
        nullable: bool,
    ) -> Result<ArrayRef> {
        self.values
            .finish(slots, validity, nullable)
            .map_err(|error| self.pages.locate_error(error))
    }

    fn read_rows(&mut self, mut wanted: usize) -> Result<()> {
        self.values.expect(wanted)?;
        while wanted > 0 {
            let row = self.cursor.seek();
            let row = row.ok_or_else(|| Error::invalid("more rows were read than selected"))?;
            let mut open = match self.open.take() {
                Some(open) if row < open.row + open.rows_left() => open,
                passed => {
                    // Dropped first, so that the next page gets the same warm memory.
                    drop(passed);
                    self.values.end_page();
                    let page = self.pages.page_of(row)?;
                    self.start(page, row)?
                }
            };
            let skipped = open.levels_to(row - open.row);
            self.values.skip(open.values_in(skipped))?;
            (open.level, open.row) = (open.level + skipped, row);

            let run = self.cursor.run(open.rows_left(), wanted);
            let mask = run.mask.as_ref().map(bits_of);
            let levels = open.levels_to(run.rows);
            self.take(&mut open, levels, mask)?;
            open.row += run.rows;
            wanted -= run.selected;

            let may_go_on = open.page.row_starts.is_some() && open.levels_left() == 0;
            self.open = if may_go_on { self.finish_row(open)? } else { Some(open) };
        }
        Ok(())
    }

    /// Takes the levels by which the last row of a used-up page goes on in the next pages.
    fn finish_row(&mut self, used_up: PageCursor) -> Result<Option<PageCursor>> {
        let row = used_up.row - 1;
        drop(used_up);
        self.values.end_page();
        while let Some(page) = self.pages.continuation(row)? {
            let carried = page.carried_levels();
            let mut open = self.start(page, row)?;
            self.take(&mut open, carried, None)?;
            if open.levels_left() > 0 {
                return Ok(Some(open));
            }
        }
        Ok(None)
    }

    /// Starts on a page of the chunk that holds `row`.
    fn start(&mut self, mut page: Page, row: usize) -> Result<PageCursor> {
        let present = page.definition.at_least(self.pages.leaf.max_definition);
        let count =
            present.as_ref().map_or(page.definition.len(), |present| count_ones(present.bits()));
        let width = self.pages.leaf.physical_type.width().filter(|&width| page.is_cut && width > 0);
        let count = width.map_or(count, |width| count.min(page.values.len() / width));
        // Also a page that uses none of the categories has them all.
        if self.pages.plan.has_categories
            && let Some(dictionary) = self.pages.loaded_dictionary()
        {
            self.values.set_dictionary(dictionary)?;
        }
        // A page of nulls needs no dictionary, and may lack even its encoding's header.
        if count > 0 && self.values.has_storage() {
            if page.encoding.is_dictionary() {
                self.values.set_dictionary(self.pages.dictionary(row)?)?;
            }
            self.values.start_page(page.encoding, std::mem::take(&mut page.values), count)?;
        }
        Ok(PageCursor { row: page.first_row, page, present, level: 0 })
    }

    /// Takes the next `levels`, or of their rows those at which `row_mask` is set.
    fn take(&mut self, open: &mut PageCursor, levels: usize, row_mask: Option<Bits>) -> Result<()> {
        // A string takes an offset, and a boolean or a null at least its levels.
        let width = match self.pages.leaf.physical_type {
            PhysicalType::ByteArray => 8,
            other => other.width().unwrap_or(0).max(1),
        };
        let bytes = (self.definition.len() + levels).saturating_mul(width);
        check_decoded(bytes, self.pages.file.limits.page_bytes)?;

        let spread = row_mask.zip(open.page.row_starts.as_ref());
        let spread =
            spread.map(|(rows, starts)| spread_over_levels(rows, open.ahead(starts, levels)));
        let level_mask = spread.as_ref().map(Bitmap::bits).or(row_mask);
        self.repetition.extend(&open.page.repetition, open.level, levels, level_mask);
        self.definition.extend(&open.page.definition, open.level, levels, level_mask);

        let mut of_values = Bitmap::default();
        let value_mask = match (level_mask, &open.present) {
            (Some(mask), Some(present)) => {
                extract_bits(mask, open.ahead(present, levels), &mut of_values);
                Some(of_values.bits())
            }
            (mask, _) => mask,
        };
        self.values.read(open.values_in(levels), value_mask)?;
        open.level += levels;
        Ok(())
    }
}

/// Repeats each row's bit for all its levels. The first of `starts` is set.
fn spread_over_levels(rows: Bits, starts: Bits) -> Bitmap {
    let ends = starts.ones().skip(1).chain([starts.len()]);
    let selected = rows.words().flat_map(|word| (0..64).map(move |bit| word >> bit & 1 == 1));
    let mut levels = Bitmap::default();
    ends.zip(selected).for_each(|(end, selected)| levels.push_run(selected, end - levels.len()));
    levels
}
