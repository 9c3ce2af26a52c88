//! Files that are written here and read back.

mod blobs;
mod budget;
mod claims;
mod damage;
mod random;
mod reads;
mod round_trip;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::FieldRef;
use bytes::Bytes;
use colfmt_common::{Limits, Result};
use colfmt_io::Source;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::selection::Selection;
use colfmt_testing::cells::cells;

use super::*;

fn batch(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(n, a)| (n, a, true)))
        .unwrap()
}

fn try_write(rows: &RecordBatch, version: FileVersion, page_bytes: usize) -> Result<Bytes> {
    let schema = Schema::from_arrow(&rows.schema())?;
    let mut writer = FileWriter::new(Vec::new(), schema, version)?.with_page_bytes(page_bytes);
    let cut = rows.num_rows() / 3;
    writer.write(&rows.slice(0, cut))?;
    writer.write(&rows.slice(cut, rows.num_rows() - cut))?;
    let (bytes, written) = writer.finish()?;
    assert_eq!((written.size, written.rows), (bytes.len() as u64, rows.num_rows() as u64));
    Ok(bytes.into())
}

fn write(rows: &RecordBatch) -> Bytes {
    try_write(rows, FileVersion::V2_2, 8 << 20).unwrap()
}

fn open(source: impl Source) -> Result<Arc<FileReader>> {
    FileReader::open(Arc::new(source), Arc::default(), Limits::default(), &IoCounter::default())
        .map(Arc::new)
}

/// The selected rows of one field, read `step` at a time.
fn read_field(
    columns: &Columns,
    (stored, output): (&Field, &FieldRef),
    selection: &Selection,
    step: usize,
) -> Result<Vec<ArrayRef>> {
    let wanted = WantedField { stored, output };
    let mut reader =
        columns.readers(&[wanted], 0, selection, &ScanContext::new(Some(1)))?.remove(0);
    let read = |done: usize| {
        let array = reader.read(step.min(selection.count() - done))?;
        array.to_data().validate_full().unwrap();
        assert_eq!(array.data_type(), output.data_type());
        Ok(array)
    };
    (0..selection.count()).step_by(step).map(read).collect()
}

fn concat(arrays: &[ArrayRef]) -> ArrayRef {
    arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

/// The selected rows of every field, in their own types.
fn read(file: &Arc<FileReader>, selection: &Selection, step: usize) -> Result<Vec<Vec<ArrayRef>>> {
    let columns = Columns::of_file(file.clone());
    let field =
        |field: &Field| read_field(&columns, (field, &Arc::new(field.to_arrow())), selection, step);
    file.schema().fields.iter().map(field).collect()
}

fn assert_holds(file: &Arc<FileReader>, rows: &RecordBatch, selection: &Selection, step: usize) {
    let mask = arrow_array::BooleanArray::new(selection.to_mask(), None);
    let expected = arrow_select::filter::filter_record_batch(rows, &mask).unwrap();
    for (arrays, expected) in read(file, selection, step).unwrap().iter().zip(expected.columns()) {
        for (index, array) in arrays.iter().enumerate() {
            let expected = expected.slice(index * step, array.len());
            // A dictionary's null entries come back as null keys.
            if array != &expected {
                assert_eq!(cells(array), cells(&expected));
            }
        }
    }
}
