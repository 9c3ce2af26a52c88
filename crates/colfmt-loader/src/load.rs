//! Rows in memory, and the order in which they leave it.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use colfmt_common::Result;
use colfmt_common::buffer::Pooled;
use colfmt_common::conform::conform;

use super::budget::Reservation;

/// The rows of some consecutive batches of one size, or of one shorter batch.
pub(crate) trait LoadedRows: Send + Sync {
    fn count(&self) -> usize;
    /// About how many bytes they have.
    fn bytes(&self) -> usize;
    /// Copies out these of them, counted as they come.
    fn gather(&self, rows: Range<usize>, schema: &SchemaRef) -> Result<RecordBatch>;
}

pub(crate) struct DecodedRows {
    chunks: Vec<RecordBatch>,
    /// The number of each chunk's first row.
    starts: Vec<u32>,
    /// For each column, the dictionary that all its chunks have.
    dictionaries: Vec<Option<ArrayRef>>,
    /// At `positions`, the numbers of the rows as they come out.
    order: Pooled<u32>,
    positions: Range<usize>,
    reservation: Reservation,
}

impl DecodedRows {
    pub fn new(
        chunks: Vec<RecordBatch>,
        order: Pooled<u32>,
        positions: Range<usize>,
        reservation: Reservation,
    ) -> Self {
        let start = |end: &mut u32, chunk: &RecordBatch| {
            Some(std::mem::replace(end, *end + chunk.num_rows() as u32))
        };
        let starts = chunks.iter().scan(0, start).collect();
        let columns = 0..chunks.first().map_or(0, RecordBatch::num_columns);
        let dictionaries = columns.map(|column| shared_dictionary(&chunks, column)).collect();
        Self { chunks, starts, dictionaries, order, positions, reservation }
    }
}

impl LoadedRows for DecodedRows {
    fn count(&self) -> usize {
        self.positions.len()
    }

    fn bytes(&self) -> usize {
        self.reservation.bytes()
    }

    fn gather(&self, rows: Range<usize>, schema: &SchemaRef) -> Result<RecordBatch> {
        // Arrow looks at every array that it is given, so it gets only those with a row to give.
        let (mut used, mut slots) = (Vec::new(), vec![None; self.chunks.len()]);
        let place = |&row: &u32| {
            let chunk = self.starts.partition_point(|&start| start <= row) - 1;
            let slot = *slots[chunk].get_or_insert_with(|| {
                used.push(&self.chunks[chunk]);
                used.len() - 1
            });
            (slot, (row - self.starts[chunk]) as usize)
        };
        let places: Vec<_> = self.order[self.positions.clone()][rows].iter().map(place).collect();
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            let arrays = used.iter().map(|chunk| chunk.column(index).as_ref());
            gather(arrays, self.dictionaries[index].as_ref(), &places)
                .and_then(|column| conform(&column, field.data_type()))
                .map_err(|error| error.with_column(field.name()))
        });
        let columns = columns.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(places.len()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }
}

/// A shared `dictionary` is kept as it is, so that keys stay the codes that were written.
fn gather<'a>(
    arrays: impl Iterator<Item = &'a dyn Array>,
    dictionary: Option<&ArrayRef>,
    places: &[(usize, usize)],
) -> Result<ArrayRef> {
    let arrays: Vec<_> = arrays.collect();
    let Some(values) = dictionary else { return Ok(interleave(&arrays, places)?) };
    let keys: Vec<_> = arrays.iter().map(|array| array.as_any_dictionary().keys()).collect();
    let keys = interleave(&keys, places)?.to_data().into_builder();
    let data = keys.data_type(arrays[0].data_type().clone()).add_child_data(values.to_data());
    Ok(make_array(data.build()?))
}

fn shared_dictionary(chunks: &[RecordBatch], column: usize) -> Option<ArrayRef> {
    let values = |chunk| Some(RecordBatch::column(chunk, column).as_any_dictionary_opt()?.values());
    let is_same = |[a, b]: &[RecordBatch; 2]| {
        let data =
            |chunk: &RecordBatch| chunk.column(column).as_any_dictionary().values().to_data();
        let a = data(a);
        let b = data(b);
        a.ptr_eq(&b) || a == b
    };
    values(chunks.first()?).filter(|_| chunks.array_windows().all(is_same)).cloned()
}
