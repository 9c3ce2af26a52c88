//! Readers of whole fields, whose reads are planned together.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, FieldRef};
use colfmt_scan::internal::{ColumnReader, ScanContext, Selection, nulls_of};
use colfmt_scan::{Error, ErrorKind, Result, ensure};

use super::arrays::mismatch;
use super::blob::{self, Blob, BlobReader};
use super::columns::{Columns, WantedField, blame};
use super::file::FileReader;
use super::leaf::{LeafColumn, LeafReader};
use super::tree::{Node, TreeBuilder};
use super::{plan, v2_0};
use crate::file::{Field, FileVersion};

/// A gap of up to this many narrow rows is cheaper to decode and drop than to skip.
const SMALL_GAP: usize = 64;
/// Rows of up to this many bytes are narrow.
const NARROW_ROW: u64 = 256;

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
        if exact.len() < 2 || exact.len() * SMALL_GAP < span.len() {
            return self.read_ranges(fields, &exact, context);
        }
        let is_narrow = |field: &WantedField| {
            self.decoded_bytes(*field, span.clone()) <= NARROW_ROW * span.len() as u64
        };
        let (narrow, wide): (Vec<_>, Vec<_>) = fields.iter().copied().partition(is_narrow);
        let (bridged, kept) = bridge(&exact);
        let mut narrow = self.read_ranges(&narrow, &bridged, context)?.into_iter();
        let mut wide = self.read_ranges(&wide, &exact, context)?.into_iter();
        let sieve = |all| Box::new(Sieve { all, kept: kept.clone() }) as Box<dyn ColumnReader>;
        let next = |field| if is_narrow(field) { narrow.next().map(sieve) } else { wide.next() };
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
            return Err(Error::invalid("it is not a blob column").in_column(&field.name));
        }
        let Some((file, _)) = self.find(field) else { return Ok(vec![None; selection.count()]) };
        let stored = blob::descriptor_field(field)?;
        let wanted = WantedField { stored: &stored, output: &Arc::new(stored.to_arrow()) };
        let mut reader =
            self.readers(&[wanted], 0, selection, context)?.pop().ok_or_else(mismatch)?;
        let descriptors = reader.read(selection.count())?;
        let blobs =
            BlobReader::new(file.clone(), context.traffic.column(&field.name), context.clone());
        let located = blobs.locate(descriptors.as_struct());
        located.map_err(|error| error.in_file(file.name()).in_column(&field.name))
    }

    fn ranges(&self, first_row: usize, selection: &Selection) -> Result<Vec<Range<usize>>> {
        let shift = |rows: Range<usize>| first_row + rows.start..first_row + rows.end;
        let ranges: Vec<_> = selection.ranges().map(shift).collect();
        match (self.files.first(), ranges.last()) {
            (Some(file), Some(last)) if last.end > file.rows() => {
                let cause =
                    format_args!("it has {} rows, but row {} is wanted", file.rows(), last.end - 1);
                Err(Error::new(ErrorKind::Corrupt, cause).in_file(file.name()))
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
            self.home_of(field.stored).is_some_and(|file| file.version() == FileVersion::V2_0)
        };
        let (mut roots, mut leaves) = (Vec::new(), Vec::new());
        for field in fields.iter().filter(|field| !is_old(field)) {
            let mut tree =
                TreeBuilder::new(self, context, context.traffic.column(&field.stored.name));
            let root = tree.node(field.stored, field.output.data_type());
            roots.push((root.map_err(|error| self.blame(error, field.stored))?, tree.leaves.len()));
            leaves.append(&mut tree.leaves);
        }
        let (mut roots, mut leaves) =
            (roots.into_iter(), self.plan(leaves, rows, context)?.into_iter());
        let reader = |field: &WantedField| {
            let rows: Box<dyn ColumnReader> = if is_old(field) {
                Box::new(v2_0::Reader::new(self, *field, rows, context)?)
            } else if let Some((Some(root), count)) = roots.next() {
                Box::new(Assembler { root, leaves: leaves.by_ref().take(count).collect() })
            } else {
                Box::new(Absent(field.output.data_type().clone()))
            };
            let file = self.home_of(field.stored).or(self.files.first()).cloned();
            Ok(Box::new(Checked { rows, field: field.output.clone(), file })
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
    let (mut bridged, mut kept) = (Vec::<Range<usize>>::new(), BooleanBufferBuilder::new(0));
    for range in ranges {
        match bridged.last_mut() {
            Some(last) if range.start - last.end <= SMALL_GAP => {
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
    root: Node,
    leaves: Vec<LeafReader>,
}

impl ColumnReader for Assembler {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.root.read(&mut self.leaves, rows).map(|(array, _)| array)
    }
}

struct Absent(DataType);

impl ColumnReader for Absent {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        nulls_of(&self.0, rows)
    }
}

/// Holds arrays to what their field promises, and gives errors their place.
struct Checked {
    rows: Box<dyn ColumnReader>,
    field: FieldRef,
    file: Option<Arc<FileReader>>,
}

impl ColumnReader for Checked {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let checked = self.rows.read(rows).and_then(|array| {
            ensure!(array.len() == rows, "the column has {} of {rows} rows", array.len());
            ensure!(
                self.field.is_nullable() || array.null_count() == 0,
                "it has nulls but is not nullable"
            );
            Ok(array)
        });
        checked.map_err(|error| blame(error, self.file.as_ref(), self.field.name()))
    }
}

/// Drops the rows that were read only to bridge a gap.
struct Sieve {
    all: Box<dyn ColumnReader>,
    kept: BooleanBuffer,
}

impl ColumnReader for Sieve {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let span = self.kept.find_nth_set_bit_position(0, rows);
        let kept = BooleanArray::new(self.kept.slice(0, span), None);
        self.kept = self.kept.slice(span, self.kept.len() - span);
        Ok(arrow_select::filter::filter(&self.all.read(span)?, &kept)?)
    }
}
