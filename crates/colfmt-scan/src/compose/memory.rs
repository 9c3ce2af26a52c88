//! Columns that take no I/O.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow_schema::{DataType, SchemaRef};
use colfmt_common::Result;
use colfmt_common::conform::conform;
use colfmt_common::metadata::RangeIndex;

use crate::context::ScanContext;
use crate::fragment::{ColumnReader, ColumnRequest, Fragment, Part};
use crate::selection::Selection;
use crate::selection::ranks::ranks_within;

/// The values of one column of a [`MemoryFragment`].
#[derive(Clone)]
pub enum MemoryColumn {
    /// One for each row.
    Array(ArrayRef),
    /// One for all rows.
    Constant(ArrayRef),
    /// The labels of a pandas range index.
    Labels(RangeIndex),
    /// The numbers of a fragment's live rows.
    RowNumbers {
        /// Which rows are live.
        of: Arc<dyn Fragment>,
        /// The number of the first.
        first: usize,
    },
}

/// Rows in memory. A part of it may be any range of rows.
pub struct MemoryFragment {
    /// What error messages call it.
    pub name: String,
    /// A field for each of `columns`.
    pub schema: SchemaRef,
    /// Its values.
    pub columns: Vec<MemoryColumn>,
    /// How many rows it has.
    pub rows: usize,
}

impl MemoryFragment {
    /// The rows of `batch`.
    pub fn new(name: &str, batch: RecordBatch) -> Self {
        let (schema, arrays, rows) = batch.into_parts();
        let columns = arrays.into_iter().map(MemoryColumn::Array).collect();
        Self { name: name.to_owned(), schema, columns, rows }
    }
}

impl Fragment for MemoryFragment {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn stored_rows(&self) -> usize {
        self.rows
    }

    fn part_ranges(&self) -> Vec<Range<usize>> {
        std::iter::once(0..self.rows).collect()
    }

    fn part(self: Arc<Self>, rows: Range<usize>, _: Arc<ScanContext>) -> Arc<dyn Part> {
        Arc::new(MemoryPart { fragment: self, rows })
    }
}

struct MemoryPart {
    fragment: Arc<MemoryFragment>,
    rows: Range<usize>,
}

impl Part for MemoryPart {
    fn decoded_bytes(&self, _: &ColumnRequest) -> u64 {
        0
    }

    fn starting_points(&self, _: &ColumnRequest) -> u64 {
        self.rows.len() as u64
    }

    fn readers(
        &self,
        columns: &[ColumnRequest],
        selection: &Selection,
    ) -> Result<Vec<Box<dyn ColumnReader>>> {
        let reader = |request: &ColumnRequest| -> Result<Box<dyn ColumnReader>> {
            let column = self.fragment.columns[request.index].clone();
            let (first_row, selection) = match &column {
                MemoryColumn::RowNumbers { of, first } => {
                    let live = of.live()?;
                    let before = live.slice(0..self.rows.start).count();
                    (first + before, ranks_within(&live.slice(self.rows.clone()), selection))
                }
                _ => (self.rows.start, selection.clone()),
            };
            let data_type = request.field.data_type().clone();
            Ok(Box::new(MemoryReader { column, data_type, first_row, selection, rows_read: 0 }))
        };
        columns.iter().map(reader).collect()
    }
}

struct MemoryReader {
    column: MemoryColumn,
    data_type: DataType,
    first_row: usize,
    selection: Selection,
    rows_read: usize,
}

impl ColumnReader for MemoryReader {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        self.rows_read += rows;
        let wanted = || self.selection.window(self.rows_read - rows..self.rows_read);
        let values = match &self.column {
            MemoryColumn::Constant(value) => {
                let value = conform(value, &self.data_type)?;
                arrow_select::take::take(&value, &UInt32Array::from_value(0, rows), None)?
            }
            MemoryColumn::Labels(index) => {
                index.labels(wanted().ranges().flatten().map(|row| self.first_row + row))
            }
            MemoryColumn::RowNumbers { .. } => {
                let wanted = wanted();
                Arc::new(Int64Array::from_iter(
                    wanted.ranges().flatten().map(|rank| (self.first_row + rank) as i64),
                ))
            }
            MemoryColumn::Array(array) => {
                let wanted = wanted();
                let start = wanted.next_from(0).unwrap_or(0);
                let span = start..wanted.last().map_or(start, |last| last + 1);
                let values = array.slice(self.first_row + start, span.len());
                if span.len() == rows {
                    values
                } else {
                    let mask = BooleanArray::from(wanted.slice(span).to_mask());
                    arrow_select::filter::filter(&values, &mask)?
                }
            }
        };
        conform(&values, &self.data_type)
    }
}
