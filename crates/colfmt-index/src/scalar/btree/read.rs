//! Finds rows in a B-tree. Its pages are kept in the session's cache once they are decoded.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::ScalarBuffer;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use colfmt_common::cast::with_canonical_floats;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::{Error, Result, ensure};
use colfmt_expr::bound::FilterNode;
use colfmt_lance::required;
use colfmt_scan::context::ScanContext;
use colfmt_scan::row_index::Answer;
use colfmt_scan::selection::Selection;

use super::bounds::Bounds;
use super::*;
use crate::file::IndexFile;
use crate::scalar::checksum::{Checksum, Checksums, parse_number};
use crate::scalar::cost::{Budget, TOO_MANY_ROWS, value_cost};
use crate::scalar::values::RawValues;
use crate::scalar::{Coverage, Files, Visitor};

pub(in crate::scalar) struct BTree {
    pub data: IndexFile,
    checksums: Checksums,
    table: Arc<PageTable>,
}

/// What `page_lookup.lance` says.
struct PageTable {
    page_rows: usize,
    firsts: ArrayRef,
    lasts: ArrayRef,
    null_counts: ScalarBuffer<u32>,
    checksum: u32,
    bounds: Bounds,
}

struct Page {
    values: ArrayRef,
    ids: ScalarBuffer<u64>,
}

impl BTree {
    pub fn open(files: &Files) -> Result<Self> {
        let lookup = files.open(LOOKUP_FILE, &LOOKUP_COLUMNS[..2])?;
        if lookup.metadata(PARTITIONED_KEY) == Some(b"true") {
            return Err(Error::unsupported("its pages are in several files"));
        }
        let data = files.open(DATA_FILE, &DATA_COLUMNS[..1])?;
        data.check_type(DATA_COLUMNS[1], &DataType::UInt64)?;
        let entries = data.distinct_rows()?;
        let input = lookup.reader.input();
        let table = match input.get_cached::<PageTable>(entries as u64) {
            Some(table) => table,
            None => {
                let table = lookup.placed(|| PageTable::read(&lookup, entries, files.context));
                let table = Arc::new(table?);
                input.put_cached(entries as u64, table.clone(), table.bytes());
                table
            }
        };
        let pages = table.null_counts.len();
        let checksums = Checksums::read(&data, files, pages + 1)?;
        lookup.placed(|| checksums.check(pages, || Ok(table.checksum)))?;
        Ok(Self { data, checksums, table })
    }

    pub fn is_trusted(&self) -> bool {
        self.checksums.exist()
    }

    pub fn look_up(
        &self,
        test: &FilterNode,
        budget: &Budget,
        coverage: &Coverage,
        context: &Arc<ScanContext>,
    ) -> Result<Answer> {
        let pages = self.table.bounds.pages(test);
        let entries = |&(page, _): &(usize, bool)| self.rows_of(page).len() as u64;
        let entry_cost = value_cost(self.table.firsts.data_type()) + 1;
        let work = pages.iter().map(entries).sum::<u64>() * entry_cost;
        if !budget.allows(work, pages.iter().filter(|page| page.1).map(entries).sum()) {
            return Ok(TOO_MANY_ROWS);
        }
        let mut ids = Vec::<u64>::new();
        self.for_each_page(pages.iter().map(|page| page.0).collect(), context, |page| {
            let passed = test.test_values(&page.values)?;
            passed.set_slices().for_each(|(start, end)| ids.extend(&page.ids[start..end]));
            Ok(())
        })?;
        if !budget.allows(0, ids.len() as u64) {
            return Ok(TOO_MANY_ROWS);
        }
        let groups = ids.iter().map(|&id| ((id >> 32) as u32, [id as u32].into_iter()));
        let rows = self.data.placed(|| coverage.ids.selection(ids.len(), groups))?;
        Ok(budget.answer(rows))
    }

    pub fn visit(&self, visitor: &mut Visitor, context: &Arc<ScanContext>) -> Result<()> {
        self.for_each_page((0..self.table.null_counts.len()).collect(), context, |page| {
            let Page { values, ids } = page;
            let order = make_comparator(values, values, SortOptions::default())?;
            let is_sorted = (1..values.len()).all(|row| order(row - 1, row).is_le());
            ensure!(is_sorted, "the values of a page are out of order");
            let values = RawValues::of(&with_canonical_floats(values.clone()))?;
            values
                .iter()
                .zip(ids)
                .try_for_each(|(value, &id)| visitor(value, &mut [id].into_iter()))
        })
    }

    fn rows_of(&self, page: usize) -> Range<usize> {
        let rows = self.table.page_rows;
        page * rows..self.data.reader.rows().min((page + 1) * rows)
    }

    /// Those of the ascending pages that are not cached are read together.
    fn for_each_page(
        &self,
        numbers: Vec<usize>,
        context: &Arc<ScanContext>,
        mut take: impl FnMut(&Page) -> Result<()>,
    ) -> Result<()> {
        let input = self.data.reader.input();
        self.data.placed(|| {
            let mut missing = Vec::new();
            for number in numbers {
                match input.get_cached::<Page>(self.cache_key(number)) {
                    Some(page) => take(&page)?,
                    None => missing.push(number),
                }
            }
            if missing.is_empty() {
                return Ok(());
            }
            let ranges = missing.iter().map(|&number| self.rows_of(number));
            let rows = Selection::from_ranges(self.data.reader.rows(), ranges);
            let mut readers = self.data.readers(&DATA_COLUMNS, 0, &rows, context)?;
            for number in missing {
                check_interrupt()?;
                let rows = self.rows_of(number).len();
                let page = self.checked(number, [readers[0].read(rows)?, readers[1].read(rows)?]);
                let page = Arc::new(page.map_err(|it| it.context(format_args!("page {number}")))?);
                take(&page)?;
                let bytes = page.values.get_array_memory_size() + page.ids.inner().capacity();
                input.put_cached(self.cache_key(number), page, bytes);
            }
            Ok(())
        })
    }

    /// A page's rows depend on the other file too.
    fn cache_key(&self, page: usize) -> u64 {
        (self.table.page_rows as u64) << 32 | page as u64
    }

    fn checked(&self, number: usize, columns: [ArrayRef; 2]) -> Result<Page> {
        self.checksums.check(number, || Checksum::of(&columns))?;
        let [values, ids] = columns;
        let PageTable { firsts, lasts, null_counts, .. } = &*self.table;
        let is_as_listed = *values.slice(0, 1) == *firsts.slice(number, 1)
            && *values.slice(values.len() - 1, 1) == *lasts.slice(number, 1)
            && values.null_count() == null_counts[number] as usize;
        ensure!(is_as_listed, "its values are not as {LOOKUP_FILE} describes them");
        ensure!(ids.null_count() == 0, "an entry has no row id");
        Ok(Page { values, ids: ids.as_primitive::<UInt64Type>().values().clone() })
    }
}

impl PageTable {
    fn read(file: &IndexFile, entries: usize, context: &Arc<ScanContext>) -> Result<Self> {
        let page_rows = file.metadata(PAGE_ROWS_KEY).map_or(Some(PAGE_ROWS as u32), parse_number);
        let page_rows =
            required(page_rows.filter(|&rows| rows > 0), "the size of a page")? as usize;
        let pages = file.reader.rows();
        let fits = pages == entries.div_ceil(page_rows);
        ensure!(fits, "it lists {pages} pages of {page_rows} rows, but there are {entries} rows");
        LOOKUP_COLUMNS[2..].iter().try_for_each(|name| file.check_type(name, &DataType::UInt32))?;
        let columns = file.read_whole(&LOOKUP_COLUMNS, context)?;
        let [null_counts, numbers] =
            [2, 3].map(|at| columns[at].as_primitive::<UInt32Type>().values().clone());
        let ascend = numbers.iter().zip(0..).all(|(&number, place)| number == place);
        ensure!(ascend, "its pages are not numbered in order");
        let sizes = (0..pages).map(|page| page_rows.min(entries - page * page_rows));
        let nulls = null_counts.iter().map(|&count| count as usize).zip(sizes);
        Ok(Self {
            bounds: Bounds::new(&columns[0], &columns[1], nulls)?,
            checksum: Checksum::of(&columns)?,
            firsts: columns[0].clone(),
            lasts: columns[1].clone(),
            null_counts,
            page_rows,
        })
    }

    fn bytes(&self) -> usize {
        let values = self.firsts.get_array_memory_size() + self.lasts.get_array_memory_size();
        2 * values + self.null_counts.len() * size_of::<colfmt_expr::ValueStats>()
    }
}
