//! Version 2.0, which has no levels: every field has a column, and a list's holds its offsets.
//!
//! ```text
//! lists    [a, b]   null   []   [c]
//! ends      2       2 + k   2    3      k: the page's null adjustment, above any end
//! ```
//!
//! Strings are stored the same way, and structs are never null.

mod page;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::{check_decoded, nulls_of, slot_bytes};
use colfmt_common::nesting::item;
use colfmt_common::{Error, Result, ensure};
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::SizedArray;

use self::page::PageReader;
use super::arrays::{join_list, join_struct, mismatch};
use super::blob::described_bytes;
use super::budget::{Budget, FieldReader, check_limit};
use super::columns::{Columns, WantedField};
use super::file::{FileReader, StoredPage, split_by_page};
use super::structure::FieldSlots;
use super::tree::{self, ValueConversion};
use super::values::{Validity, Values};
use crate::proto::arrays::{ArrayEncoding, ArrayEncodingKind};
use crate::proto::{parse, required};
use crate::{Field, FileVersion};

/// Reads one top-level field. Which bytes a batch needs is found only as it is read.
pub struct Reader {
    root: FieldDecoder,
    rows: VecDeque<Range<usize>>,
}

enum FieldDecoder {
    Absent(DataType),
    Leaf { column: Column, stored: DataType, output: DataType, conversion: ValueConversion },
    Struct(arrow_schema::Fields, Vec<FieldDecoder>),
    List { column: Column, output: DataType, items: Box<FieldDecoder> },
}

struct Column {
    file: Arc<FileReader>,
    index: usize,
    counter: IoCounter,
    context: Arc<ScanContext>,
    /// Whether the field's own type is a dictionary.
    is_dictionary: bool,
    /// The encoding of each page.
    encodings: Vec<ArrayEncoding>,
}

impl Reader {
    pub fn new(
        columns: &Columns,
        field: WantedField,
        rows: &[Range<usize>],
        context: &Arc<ScanContext>,
    ) -> Result<Self> {
        let counter = context.traffic.column(&field.stored.name);
        let root =
            FieldDecoder::new(columns, field.stored, field.output.data_type(), &counter, context);
        let root = root.map_err(|error| columns.locate_error(error, field.stored))?;
        Ok(Self { root, rows: rows.iter().cloned().collect() })
    }
}

impl FieldReader for Reader {
    fn read(&mut self, rows: usize, budget: Budget) -> Result<SizedArray> {
        let mut ranges = Vec::new();
        let mut count = rows;
        while count > 0
            && let Some(next) = self.rows.pop_front()
        {
            let end = next.end.min(next.start + count);
            count -= end - next.start;
            ranges.push(next.start..end);
            if end < next.end {
                self.rows.push_front(end..next.end);
            }
        }
        let mut bytes = 0;
        let array = self.root.read(&ranges, &mut bytes, budget.limit(rows))?;
        ensure!(array.len() == rows, "the column has {} of {rows} rows", array.len());
        Ok(SizedArray { array, bytes })
    }
}

impl FieldDecoder {
    fn new(
        columns: &Columns,
        field: &Field,
        output: &DataType,
        counter: &IoCounter,
        context: &Arc<ScanContext>,
    ) -> Result<Self> {
        let child = |field, output| Self::new(columns, field, output, counter, context);
        if let DataType::Struct(fields) = output
            && !field.is_packed()
            && !field.is_blob()
        {
            let children = tree::match_children(field, fields)?.into_iter().zip(fields);
            let children = children.map(|(stored, field)| child(stored, field.data_type()));
            return Ok(Self::Struct(fields.clone(), children.collect::<Result<_>>()?));
        }
        let Some((file, index)) = columns.find(field) else {
            return Ok(Self::Absent(output.clone()));
        };
        if file.version() != FileVersion::V2_0 {
            return Err(tree::mixed_versions());
        }
        let encoding = |page: &StoredPage| parse(page.encoding.clone(), "the page's encoding");
        let encodings = file.pages(index)?.iter().map(encoding).collect::<Result<_>>()?;
        let column = Column {
            file: file.clone(),
            index,
            counter: counter.clone(),
            context: context.clone(),
            is_dictionary: field.logical_type.starts_with("dict:"),
            encodings,
        };
        Ok(match (&field.children[..], item(output)) {
            ([stored], Some(item)) => {
                let items = Box::new(child(stored, item.data_type())?);
                Self::List { column, output: output.clone(), items }
            }
            _ => {
                let (stored, conversion) = tree::stored_form(field, file, index, counter, context)?;
                Self::Leaf { column, stored, output: output.clone(), conversion }
            }
        })
    }

    /// `rows` ascend. Their size is added to `bytes`, which may reach `limit`.
    fn read(&mut self, rows: &[Range<usize>], bytes: &mut usize, limit: usize) -> Result<ArrayRef> {
        let count = rows.iter().map(Range::len).sum();
        match self {
            Self::Absent(output) => nulls_of(output, count),
            Self::Struct(fields, children) => {
                let arrays =
                    children.iter_mut().map(|child| child.read(rows, bytes, limit).map(Some));
                join_struct(fields, arrays.collect::<Result<_>>()?, None, count)
            }
            Self::Leaf { column, stored, output, conversion } => {
                let allowed = column.file.limits.page_bytes.min(limit);
                let slots = count.saturating_mul(slot_bytes(stored));
                check_decoded(slots, allowed)?;
                let mut values = Values::new(stored, count.min(1 << 14), allowed)?;
                let mut validity = Validity::default();
                column.each_page(rows, |page, index, rows| {
                    page.values(&column.encodings[index], rows, &mut values, &mut validity)
                })?;
                let has_blobs = matches!(conversion, ValueConversion::Blobs(_));
                let beyond =
                    if has_blobs { described_bytes(&values) } else { values.string_bytes() };
                *bytes = bytes.saturating_add(slots).saturating_add(beyond);
                check_limit(*bytes, limit)?;
                conversion.convert(stored, output, |to| values.finish(to, validity.finish()))
            }
            Self::List { column, output, items } => {
                let (shape, item_rows) = column.lists(rows)?;
                join_list(output, &shape.starts, shape.nulls, items.read(&item_rows, bytes, limit)?)
            }
        }
    }
}

impl Column {
    /// Calls `visit` with each page that has some of `rows`, its index, and those rows.
    fn each_page(
        &self,
        rows: &[Range<usize>],
        mut visit: impl FnMut(&PageReader, usize, &[Range<usize>]) -> Result<()>,
    ) -> Result<()> {
        let pages = self.file.pages(self.index)?;
        let [stored, wanted] =
            [pages.last().map(|page| &page.rows), rows.last()].map(|r| r.map_or(0, |r| r.end));
        ensure!(wanted <= stored, "the column has {stored} values, but {wanted} are needed");
        let parts: Vec<_> = split_by_page(pages, rows.iter().cloned()).collect();
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let (index, rows): (_, Vec<_>) =
                (parts[0].0, parts.iter().map(|part| part.1.clone()).collect());
            let page = PageReader { column: self, stored: &pages[index] };
            visit(&page, index, &rows)
                .map_err(|error| pages[index].locate_error(error).with_file(self.file.name()))?;
        }
        Ok(())
    }

    /// The shape of the lists at `rows`, and the rows of their items.
    fn lists(&self, rows: &[Range<usize>]) -> Result<(FieldSlots, Vec<Range<usize>>)> {
        let list = |index: usize| match &self.encodings[index].kind {
            Some(ArrayEncodingKind::List(list)) => Ok(list),
            _ => Err(mismatch()),
        };
        let mut validity = Validity::default();
        let mut starts = Pooled::new();
        let mut item_rows = Vec::<Range<usize>>::new();
        let mut total = 0;
        let mut passed = 0;
        let mut base = 0_usize;
        self.each_page(rows, |page, index, rows| {
            for earlier in std::mem::replace(&mut passed, index)..index {
                base = base.saturating_add(list(earlier)?.items as usize);
            }
            let list = list(index)?;
            let ends = required(list.ends.as_deref(), "the offsets' encoding")?;
            for bounds in page.bounds(ends, list.null_adjustment, rows, &mut validity)? {
                let (first, last) = (bounds[0], bounds[bounds.len() - 1]);
                let end = base.checked_add(last).filter(|_| last as u64 <= list.items);
                let items = base.saturating_add(first)
                    ..end.ok_or_else(|| Error::corrupt("a list has too many items"))?;
                ensure!(item_rows.last().is_none_or(|r| r.end <= items.start), "the lists overlap");
                let slots = starts.grow(bounds.len() - 1)?.iter_mut().zip(&bounds);
                slots.for_each(|(slot, start)| *slot = total + (start - first));
                total += items.len();
                item_rows.extend(Some(items).filter(|items| !items.is_empty()));
            }
            Ok(())
        })?;
        check_decoded(total, self.file.limits.page_bytes)?;
        Ok((FieldSlots { nulls: validity.finish(), starts }, item_rows))
    }
}
