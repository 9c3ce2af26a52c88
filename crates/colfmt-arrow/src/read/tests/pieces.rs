//! Reading a stretch of rows out of the middle of a row group.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use parquet::file::properties::WriterProperties;

use super::*;

const ROWS: usize = 4000;

/// One row group of distinct strings.
fn texts(page_rows: usize, dictionary: bool) -> Arc<ParquetFile> {
    let column = StringArray::from_iter_values((0..ROWS).map(|row| format!("{row:040}")));
    let batch = RecordBatch::try_from_iter([("text", Arc::new(column) as ArrayRef)]).unwrap();
    let properties = WriterProperties::builder().set_dictionary_enabled(dictionary);
    let properties = properties.set_data_page_row_count_limit(page_rows).set_write_batch_size(100);
    open(&write(&batch, properties)).unwrap()
}

#[test]
fn a_reader_can_start_at_any_page_unless_it_would_repeat_a_large_dictionary() {
    let starting_points = |file: Arc<ParquetFile>, data_type| {
        let field = Arc::new(Field::new("text", data_type, false));
        let request = ColumnRequest { index: 0, field, purpose: Purpose::Output };
        file.part(0..ROWS, ScanContext::new(None)).starting_points(&request)
    };
    let keys = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    assert_eq!(starting_points(texts(100, false), DataType::Utf8), 40);
    assert_eq!(starting_points(texts(ROWS, false), DataType::Utf8), 1);
    assert_eq!(starting_points(texts(100, true), DataType::Utf8), 1);
    assert_eq!(starting_points(texts(100, false), keys), 1);
}

#[test]
fn views_keep_their_pages_alive_only_where_a_run_has_several() {
    // A borrowed stretch includes the length prefixes between its strings.
    for (page_rows, bytes) in [(ROWS, 1000 * 40), (100, 1000 * 44 - 10 * 4)] {
        let field = Arc::new(Field::new("text", DataType::Utf8View, false));
        let rows = Selection::all(ROWS).window(1000..2000);
        let batches = scan(&texts(page_rows, false), &[field], rows, ROWS, ScanContext::new(None));
        let views = batches.unwrap()[0].column(0).as_string_view().clone();
        assert_eq!(views.data_buffers().iter().map(|buffer| buffer.len()).sum::<usize>(), bytes);
    }
}
