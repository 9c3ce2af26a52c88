//! The columns that hold some rows, in one file or several, and readers of whole fields.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, FieldRef};
use colfmt_scan::internal::{
    ColumnReader, GroupFootprint, LeafFootprint, ScanContext, Seek, Selection, nulls_of,
};
use colfmt_scan::{Error, ErrorKind, Result, ensure};
use foldhash::HashMap;

use super::blob::{self, Blob, BlobReader};
use super::file::{FileReader, StoredPage, split_by_page};
use super::leaf::{LeafColumn, LeafReader};
use super::tree::{self, Node, TreeBuilder};
use super::values::{fixed_width, mismatch};
use super::{plan, v2_0};
use crate::file::{Field, FileVersion};

/// A gap of up to this many narrow rows is cheaper to decode and drop than to skip.
const SMALL_GAP: usize = 64;
/// Rows of up to this many bytes are narrow.
const NARROW_ROW: u64 = 256;

/// A top-level field to read.
#[derive(Clone, Copy, Debug)]
pub struct WantedField<'a> {
    /// The field in the table's schema, which gives the ids.
    pub stored: &'a Field,
    /// The field as it is to come out, under the rules of a `ColumnRequest`.
    pub output: &'a FieldRef,
}

/// Which column of which file holds each field of some rows. A field in no file reads as null.
#[derive(Clone, Default)]
pub struct Columns {
    pub(super) files: Vec<Arc<FileReader>>,
    /// A file and a column, by field id.
    places: HashMap<i32, (usize, usize)>,
}

impl Columns {
    /// The columns of a file that stands alone, for the fields of its own schema.
    pub fn of_file(file: Arc<FileReader>) -> Self {
        let places = file.schema().column_owners(file.version()).into_iter().enumerate();
        let places = places.map(|(column, field)| (field.id, (0, column))).collect();
        Self { files: vec![file], places }
    }

    /// Adds a file with the `fields` and `column_indices` of its manifest entry, in which negative
    /// numbers stand for nothing. All files have the same rows.
    pub fn add_file(
        &mut self,
        file: Arc<FileReader>,
        field_ids: &[i32],
        column_indices: &[i32],
    ) -> Result<()> {
        let refuse = |cause| Err(Error::corrupt(cause).in_file(file.name()));
        if field_ids.len() != column_indices.len() {
            return refuse("its entry in the manifest does not have a column for each field");
        }
        if self.files.first().is_some_and(|first| first.rows() != file.rows()) {
            return refuse("it does not have as many rows as the fragment's other files");
        }
        let stored =
            field_ids.iter().zip(column_indices).filter(|&(&id, &column)| id >= 0 && column >= 0);
        self.places.extend(stored.map(|(&id, &column)| (id, (self.files.len(), column as usize))));
        self.files.push(file);
        Ok(())
    }

    /// The file and the column of that very field.
    pub(super) fn find(&self, field: &Field) -> Option<(&Arc<FileReader>, usize)> {
        self.places.get(&field.id).map(|&(file, column)| (&self.files[file], column))
    }

    /// The first file that has anything of the field.
    fn home_of(&self, field: &Field) -> Option<&Arc<FileReader>> {
        field.walk().find_map(|field| self.find(field)).map(|(file, _)| file)
    }

    /// About how many bytes `rows` of the field have once decoded.
    pub fn decoded_bytes(&self, field: WantedField, rows: Range<usize>) -> u64 {
        self.estimate(field.stored, field.output.data_type(), &rows, false)
    }

    fn estimate(
        &self,
        stored: &Field,
        output: &DataType,
        rows: &Range<usize>,
        in_list: bool,
    ) -> u64 {
        let at_least = |width: usize| (rows.len() as u64).saturating_mul(width as u64);
        match (output, &stored.children[..], tree::item_of(output)) {
            // Their sizes are known only once their descriptors are read.
            _ if stored.is_blob() => at_least(1 << 20),
            (DataType::Struct(fields), ..) if !stored.owns_column() => {
                let children = tree::match_children(stored, fields).unwrap_or_default();
                let each = (children.into_iter().zip(fields))
                    .map(|(child, field)| self.estimate(child, field.data_type(), rows, in_list));
                each.fold(0, u64::saturating_add)
            }
            (_, [child], Some(item)) => self.estimate(child, item.data_type(), rows, true),
            _ => match fixed_width(output) {
                Some(width) if !in_list => at_least(width),
                width => at_least(width.unwrap_or(8))
                    .max(self.stored_bytes(stored, rows).saturating_mul(2)),
            },
        }
    }

    /// What the files state about `fields`, of which they hold that many `rows`.
    pub fn footprint(&self, fields: &[WantedField], rows: usize) -> Result<GroupFootprint> {
        let mut leaves = Vec::new();
        for WantedField { stored, output } in fields {
            self.add_leaves(stored, output.data_type(), Some(rows as u64), &mut leaves)
                .map_err(|error| error.in_column(output.name()))?;
        }
        Ok(GroupFootprint { rows: 0..rows, leaves })
    }

    fn add_leaves(
        &self,
        stored: &Field,
        output: &DataType,
        values: Option<u64>,
        leaves: &mut Vec<LeafFootprint>,
    ) -> Result<()> {
        let has_blobs = stored.is_blob();
        match (output, &stored.children[..], tree::item_of(output)) {
            (DataType::Struct(fields), ..) if !has_blobs && !stored.owns_column() => {
                let mut children = tree::match_children(stored, fields)?.into_iter().zip(fields);
                children.try_for_each(|(child, field)| {
                    self.add_leaves(child, field.data_type(), values, leaves)
                })
            }
            (_, [child], Some(item)) => self.add_leaves(child, item.data_type(), None, leaves),
            _ => {
                let pages = self.find(stored).map(|(file, column)| file.pages(column));
                let sizes = pages.transpose()?.unwrap_or_default().iter().map(StoredPage::bytes);
                leaves.push(LeafFootprint {
                    data_type: output.clone(),
                    values,
                    stored_bytes: sizes.fold(0, u64::saturating_add),
                    uncompressed_bytes: None,
                    string_bytes: None,
                    dictionary_bytes: 0,
                    pages: None,
                    seek: Seek::Row,
                    has_blobs,
                });
                Ok(())
            }
        }
    }

    /// The share of the field's pages that falls to `rows`.
    fn stored_bytes(&self, field: &Field, rows: &Range<usize>) -> u64 {
        let Some((file, column)) = self.find(field) else { return 0 };
        let pages = file.pages(column).unwrap_or_default();
        // A column may count items rather than rows.
        let scale = pages.last().map_or(0, |last| last.rows.end) as f64 / file.rows().max(1) as f64;
        let scaled =
            (rows.start as f64 * scale) as usize..(rows.end as f64 * scale).ceil() as usize;
        let share = |(index, part): (usize, Range<usize>)| {
            pages[index].bytes() as f64 * part.len() as f64 / pages[index].rows.len() as f64
        };
        split_by_page(pages, std::iter::once(scaled)).map(share).sum::<f64>() as u64
    }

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

    pub(super) fn blame(&self, error: Error, field: &Field) -> Error {
        blame(error, self.home_of(field), &field.name)
    }
}

fn blame(error: Error, file: Option<&Arc<FileReader>>, column: &str) -> Error {
    match file {
        Some(file) => error.in_file(file.name()).in_column(column),
        None => error.in_column(column),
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
