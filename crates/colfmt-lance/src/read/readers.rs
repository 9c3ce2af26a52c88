//! Readers of whole fields, whose reads are planned together.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, FieldRef};
use colfmt_common::decoded::nulls_of;
use colfmt_common::{Error, Result, ensure};
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnReader, SizedArray};
use colfmt_scan::selection::Selection;

use super::arrays::mismatch;
use super::blob::{self, Blob, BlobReader};
use super::budget::{Budget, FieldReader, check_limit};
use super::columns::{Columns, WantedField, locate_error};
use super::file::FileReader;
use super::leaf::{LeafColumn, LeafReader};
use super::tree::{FieldNode, TreeBuilder};
use super::{plan, v2_0};
use crate::{Field, FileVersion};

/// A gap of up to this many narrow rows is cheaper to decode and drop than to skip.
const MAX_GAP_ROWS: usize = 64;
/// Rows of up to this many bytes are narrow.
const NARROW_ROW_BYTES: u64 = 256;
/// A batch that is measured as it grows does so by this factor, from one row on.
const GROWTH_FACTOR: usize = 64;

impl Columns {
    /// Plans the reads of `fields` together. `selection` counts from `first_row`.
    pub fn readers(
        &self,
        fields: &[WantedField],
        first_row: usize,
        selection: &Selection,
        context: &Arc<ScanContext>,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let span = first_row..first_row + selection.total();
        let exact = self.ranges(first_row, selection)?;
        if exact.len() < 2 || exact.len() * MAX_GAP_ROWS < span.len() {
            return self.read_ranges(fields, &exact, context);
        }
        let is_narrow = |field: &WantedField| {
            self.decoded_bytes(*field, span.clone()) <= NARROW_ROW_BYTES * span.len() as u64
        };
        let (narrow, wide): (Vec<_>, Vec<_>) = fields.iter().copied().partition(is_narrow);
        let (bridged, kept) = bridge(&exact);
        let mut narrow = self.read_ranges(&narrow, &bridged, context)?.into_iter();
        let mut wide = self.read_ranges(&wide, &exact, context)?.into_iter();
        let filter_gaps =
            |all| Box::new(GapFilter { all, kept: kept.clone() }) as Box<dyn ColumnReader>;
        let next =
            |field| if is_narrow(field) { narrow.next().map(filter_gaps) } else { wide.next() };
        Ok(fields.iter().filter_map(next).collect())
    }

    /// The selected rows of a top-level blob field, of which nothing is read but the descriptors.
    pub fn blobs(
        &self,
        field: &Field,
        selection: &Selection,
        context: &Arc<ScanContext>,
    ) -> Result<Vec<Option<Blob>>> {
        if !field.is_blob() {
            return Err(Error::invalid("it is not a blob column").with_column(&field.name));
        }
        let Some((file, column)) = self.find(field) else {
            return Ok(vec![None; selection.count()]);
        };
        let stored = blob::descriptor_field(field, blob::descriptor_type(file, column))?;
        let wanted = WantedField { stored: &stored, output: &Arc::new(stored.to_arrow()) };
        let mut reader =
            self.readers(&[wanted], 0, selection, context)?.pop().ok_or_else(mismatch)?;
        let descriptors = reader.read(selection.count())?;
        let blobs =
            BlobReader::new(file.clone(), context.traffic.column(&field.name), context.clone());
        let located = blobs.locate(descriptors.as_struct());
        located.map_err(|error| error.with_file(file.name()).with_column(&field.name))
    }

    fn ranges(&self, first_row: usize, selection: &Selection) -> Result<Vec<Range<usize>>> {
        let shift = |rows: Range<usize>| first_row + rows.start..first_row + rows.end;
        let ranges: Vec<_> = selection.ranges().map(shift).collect();
        match (self.files.first(), ranges.last()) {
            (Some(file), Some(last)) if last.end > file.rows() => {
                let cause =
                    format_args!("it has {} rows, but row {} is wanted", file.rows(), last.end - 1);
                Err(Error::corrupt(cause).with_file(file.name()))
            }
            _ => Ok(ranges),
        }
    }

    fn read_ranges(
        &self,
        fields: &[WantedField],
        rows: &[Range<usize>],
        context: &Arc<ScanContext>,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let is_old = |field: &WantedField| {
            self.file_of(field.stored).is_some_and(|file| file.version() == FileVersion::V2_0)
        };
        let mut roots = Vec::new();
        let mut leaves = Vec::new();
        for field in fields.iter().filter(|field| !is_old(field)) {
            let mut tree =
                TreeBuilder::new(self, context, context.traffic.column(&field.stored.name));
            let root = tree.node(field.stored, field.output.data_type());
            let root = root.map_err(|error| self.locate_error(error, field.stored))?;
            roots.push((root, tree.leaves.len()));
            leaves.append(&mut tree.leaves);
        }
        let mut roots = roots.into_iter();
        let mut leaves = self.plan(leaves, rows, context)?.into_iter();
        let reader = |field: &WantedField| {
            let rows: Box<dyn FieldReader> = if is_old(field) {
                Box::new(v2_0::Reader::new(self, *field, rows, context)?)
            } else if let Some((Some(root), count)) = roots.next() {
                let leaves = leaves.by_ref().take(count).collect();
                Box::new(Assembler { root, leaves, is_near_budget: true })
            } else {
                Box::new(Absent(field.output.data_type().clone()))
            };
            let file = self.file_of(field.stored).or(self.files.first()).cloned();
            Ok(Box::new(CheckedReader { rows, field: field.output.clone(), file, last: None })
                as Box<dyn ColumnReader>)
        };
        fields.iter().map(reader).collect()
    }

    /// A reader for each leaf, in the same order, planned file by file.
    fn plan(
        &self,
        leaves: Vec<LeafColumn>,
        rows: &[Range<usize>],
        context: &ScanContext,
    ) -> Result<Vec<LeafReader>> {
        let (mut rest, mut readers): (Vec<_>, _) =
            (leaves.into_iter().enumerate().collect(), Vec::new());
        while let Some(file) = rest.first().map(|(_, leaf)| leaf.file.clone()) {
            let own = rest.extract_if(.., |(_, leaf)| Arc::ptr_eq(&leaf.file, &file));
            let (positions, own): (Vec<_>, Vec<_>) = own.unzip();
            readers.extend(positions.into_iter().zip(plan::readers(&file, own, rows, context)?));
        }
        readers.sort_by_key(|&(position, _)| position);
        Ok(readers.into_iter().map(|(_, reader)| reader).collect())
    }
}

/// `ranges` without their small gaps, and which of the rows in those were asked for.
fn bridge(ranges: &[Range<usize>]) -> (Vec<Range<usize>>, BooleanBuffer) {
    let mut bridged = Vec::<Range<usize>>::new();
    let mut kept = BooleanBufferBuilder::new(0);
    for range in ranges {
        match bridged.last_mut() {
            Some(last) if range.start - last.end <= MAX_GAP_ROWS => {
                kept.append_n(range.start - last.end, false);
                last.end = range.end;
            }
            _ => bridged.push(range.clone()),
        }
        kept.append_n(range.len(), true);
    }
    (bridged, kept.finish())
}

struct Assembler {
    root: FieldNode,
    leaves: Vec<LeafReader>,
    /// Whether the next batch may come near its budget, and so is measured as it grows.
    is_near_budget: bool,
}

impl FieldReader for Assembler {
    fn read(&mut self, rows: usize, budget: Budget) -> Result<SizedArray> {
        let batches = self.leaves.iter_mut().map(|leaf| leaf.start(rows, budget.limit(rows)));
        let mut batches: Vec<_> = batches.collect::<Result<_>>()?;
        let has_even_rows = self.leaves.iter().all(LeafReader::has_even_rows);
        let is_gradual = self.is_near_budget && budget.is_limited() && !has_even_rows;
        let mut end = if is_gradual { rows.min(1) } else { rows };
        let mut done = 0;
        let mut bytes = 0_usize;
        while done < end {
            let limit = budget.limit(end);
            bytes = 0;
            for (leaf, batch) in self.leaves.iter_mut().zip(&mut batches) {
                bytes = bytes.saturating_add(leaf.extend(batch, end - done, limit)?);
                check_limit(bytes, limit)?;
            }
            done = end;
            // Half of the room that is left, since the next rows may be larger.
            let room = budget.rows_like(done, bytes).saturating_sub(done).div_ceil(2);
            end = rows.min(done.saturating_mul(GROWTH_FACTOR)).min(done.saturating_add(room));
        }
        self.is_near_budget = budget.rows_like(done, bytes) / 4 < rows;
        let mut batches: Vec<_> = batches.into_iter().map(Some).collect();
        let (array, _) = self.root.finish(&self.leaves, &mut batches)?;
        ensure!(array.len() == done, "the column has {} of {done} rows", array.len());
        Ok(SizedArray { array, bytes })
    }
}

struct Absent(DataType);

impl FieldReader for Absent {
    fn read(&mut self, rows: usize, _: Budget) -> Result<SizedArray> {
        Ok(SizedArray { array: nulls_of(&self.0, rows)?, bytes: 0 })
    }
}

/// Holds arrays to their budget and to what their field promises, and gives errors their place.
struct CheckedReader {
    rows: Box<dyn FieldReader>,
    field: FieldRef,
    file: Option<Arc<FileReader>>,
    /// The rows and the bytes of the last array.
    last: Option<(usize, usize)>,
}

impl ColumnReader for CheckedReader {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.read_within(rows, usize::MAX).map(|read| read.array)
    }

    fn read_within(&mut self, rows: usize, bytes: usize) -> Result<SizedArray> {
        let budget = Budget { bytes };
        let fitting = self.last.map_or(rows, |(rows, bytes)| budget.rows_like(rows, bytes));
        let checked = self.rows.read(rows.min(fitting), budget).and_then(|read| {
            let is_allowed = self.field.is_nullable() || read.array.null_count() == 0;
            ensure!(is_allowed, "it has nulls but is not nullable");
            self.last = Some((read.array.len(), read.bytes));
            Ok(read)
        });
        checked.map_err(|error| locate_error(error, self.file.as_ref(), self.field.name()))
    }
}

/// Drops the rows that were read only to bridge a gap.
struct GapFilter {
    all: Box<dyn ColumnReader>,
    kept: BooleanBuffer,
}

impl ColumnReader for GapFilter {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.read_within(rows, usize::MAX).map(|read| read.array)
    }

    fn read_within(&mut self, rows: usize, bytes: usize) -> Result<SizedArray> {
        loop {
            // A single row must not overflow for the gap before it.
            let span = if rows == 1 { 1 } else { self.kept.find_nth_set_bit_position(0, rows) };
            let all = self.all.read_within(span, bytes)?;
            let span = all.array.len();
            let kept = BooleanArray::new(self.kept.slice(0, span), None);
            self.kept = self.kept.slice(span, self.kept.len() - span);
            let array = arrow_select::filter::filter(&all.array, &kept)?;
            if !array.is_empty() || span == 0 {
                return Ok(SizedArray { bytes: all.bytes / span.max(1) * array.len(), array });
            }
        }
    }
}
