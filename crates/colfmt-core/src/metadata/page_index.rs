//! The page index: where each data page of a chunk lies, and the bounds of its values.

use bytes::Bytes;

use crate::Result;
use crate::error::ensure;
use crate::thrift::{Reader, read_fields, required};

/// One entry of an offset index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageLocation {
    /// Where the page's header starts.
    pub offset: u64,
    /// The size of the page with its header.
    pub bytes: u32,
    /// The page's first row, counted in the row group.
    pub first_row: usize,
}

/// Parses an `OffsetIndex`.
pub fn read_offset_index(bytes: &[u8]) -> Result<Vec<PageLocation>> {
    let mut pages = None;
    let mut reader = Reader::new(bytes);
    read_fields!(reader, {
        (1, List) => pages = Some(reader.list(Struct, read_location)?),
    })?;
    required(pages, "page_locations")
}

fn read_location(reader: &mut Reader) -> Result<PageLocation> {
    let (mut offset, mut bytes, mut first_row) = (None, None, None);
    read_fields!(reader, {
        (1, Int) => offset = Some(reader.int()?),
        (2, Int) => bytes = Some(reader.int()?),
        (3, Int) => first_row = Some(reader.int()?),
    })?;
    Ok(PageLocation {
        offset: required(offset, "offset")?,
        bytes: required(bytes, "compressed_page_size")?,
        first_row: required(first_row, "first_row_index")?,
    })
}

/// How the bounds run from page to page. The discriminants are the specification's codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BoundaryOrder {
    /// In no order.
    #[default]
    Unordered = 0,
    /// Neither bound ever falls.
    Ascending = 1,
    /// Neither bound ever rises.
    Descending = 2,
}

/// A `ColumnIndex`. Every list has one entry for each data page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnIndex {
    /// Whether the page has only nulls, in which case its bounds mean nothing.
    pub null_pages: Vec<bool>,
    /// The lower bounds.
    pub min_values: Vec<Bytes>,
    /// The upper bounds.
    pub max_values: Vec<Bytes>,
    /// How the bounds run from page to page.
    pub boundary_order: BoundaryOrder,
    /// The levels that have no value; negative where the writer did not count.
    pub null_counts: Option<Vec<i64>>,
    /// The values that are NaN.
    pub nan_counts: Option<Vec<i64>>,
}

impl ColumnIndex {
    /// Parses a `ColumnIndex`. The bounds share `bytes`.
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let mut index = Self::default();
        let bound = |reader: &mut Reader| reader.binary().map(|bound| bytes.slice_ref(bound));
        let mut reader = Reader::new(bytes);
        read_fields!(reader, {
            (1, List) => index.null_pages = reader.list(Bool(true), |r| Ok(r.byte()? == 1))?,
            (2, List) => index.min_values = reader.list(Binary, bound)?,
            (3, List) => index.max_values = reader.list(Binary, bound)?,
            (4, Int) => {
                index.boundary_order = match reader.int::<i32>()? {
                    1 => BoundaryOrder::Ascending,
                    2 => BoundaryOrder::Descending,
                    _ => BoundaryOrder::Unordered,
                }
            },
            (5, List) => index.null_counts = Some(reader.list(Int, Reader::int)?),
            (8, List) => index.nan_counts = Some(reader.list(Int, Reader::int)?),
        })?;
        let pages = index.null_pages.len();
        let counts = [&index.null_counts, &index.nan_counts];
        ensure!(
            index.min_values.len() == pages
                && index.max_values.len() == pages
                && counts.into_iter().flatten().all(|counts| counts.len() == pages),
            "the lists of the column index differ in length"
        );
        Ok(index)
    }
}
