//! Readers keep to a size, however little the values take in the file.

use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field as ArrowField;

use super::*;

const ROWS: usize = 120;
const ROW_BYTES: usize = 20_000;

fn text(kinds: usize) -> ArrayRef {
    let value = |row| format!("{:04}", row % kinds).repeat(ROW_BYTES / 4);
    Arc::new(StringArray::from_iter_values((0..ROWS).map(value)))
}

fn lists() -> ArrayRef {
    let items = Int64Array::from_iter_values((0..ROWS * ROW_BYTES / 8).map(|at| at as i64 / 999));
    let item = Arc::new(ArrowField::new("item", items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths([ROW_BYTES / 8; ROWS]);
    Arc::new(ListArray::new(item, offsets, Arc::new(items), None))
}

#[test]
fn arrays_keep_to_their_budget_in_every_layout() {
    let ids = Arc::new(Int32Array::from_iter_values(0..ROWS as i32));
    let rows = batch([
        ("compressed", text(ROWS)),
        ("dictionary", text(3)),
        ("constant", text(1)),
        ("runs", lists()),
        ("nested", Arc::new(StructArray::from(batch([("id", ids as _), ("text", text(ROWS))])))),
    ]);
    let file = open(write(&rows)).unwrap();
    let columns = Columns::of_file(file.clone());
    let every_third = Selection::from_rows(ROWS, (0..ROWS).step_by(3));
    for (stored, written) in file.schema().fields.iter().zip(rows.columns()) {
        for selection in [&Selection::all(ROWS), &every_third] {
            let wanted = WantedField { stored, output: &Arc::new(stored.to_arrow()) };
            let context = ScanContext::new(Some(1));
            let mut reader = columns.readers(&[wanted], 0, selection, &context).unwrap().remove(0);
            let mut arrays = Vec::new();
            let mut left = selection.count();
            while left > 0 {
                let read = reader.read_within(left, 10 * ROW_BYTES).unwrap();
                let length = read.array.len();
                assert!(length <= 10, "{length} rows of {}", stored.name);
                assert_eq!(read.bytes / ROW_BYTES, length, "{}", stored.name);
                left -= length;
                arrays.push(read.array);
            }
            assert!(arrays.len() <= ROWS / 8, "{}", stored.name);
            let mask = BooleanArray::new(selection.to_mask(), None);
            assert_eq!(&concat(&arrays), &arrow_select::filter::filter(written, &mask).unwrap());
        }
    }
}
