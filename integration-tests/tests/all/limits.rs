//! Values that are far larger than the files which hold them.

use std::path::Path;
use std::sync::Arc;

use arrow_array::*;
use arrow_schema::DataType;
use colfmt::scan::Strings;
use colfmt::write::Encoding;
use colfmt::{Error, ErrorKind, Limits, OpenOptions, Result, WriteOptions, Writer};

fn save(path: &Path, column: &ArrayRef, options: WriteOptions) {
    let batch = RecordBatch::try_from_iter_with_nullable([("x", column.clone(), true)]).unwrap();
    let mut writer = Writer::create(path, batch.schema(), options.overwrite(true)).unwrap();
    writer.write(&batch).unwrap();
    writer.finish().unwrap();
}

fn read_within(page_bytes: usize, path: &Path, strings: Strings) -> Result<Vec<ArrayRef>> {
    let mut limits = Limits::default();
    limits.page_bytes = page_bytes;
    let batches =
        OpenOptions::new().limits(limits).open(path)?.scan().strings(strings).batches()?;
    batches.map(|batch| batch.map(|batch| batch.column(0).clone()).map_err(Error::from)).collect()
}

#[test]
fn a_batch_is_cut_to_the_page_limit_and_a_larger_row_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let repeated = Arc::new(LargeStringArray::from(vec!["word ".repeat(2000); 100])) as ArrayRef;
    let nulls = new_null_array(&DataType::new_fixed_size_list(DataType::Int64, 1250, true), 100);
    let keyed = WriteOptions::new().column_encoding("x", Encoding::Dictionary);
    for (name, options) in [("t.parquet", keyed), ("t.lance", WriteOptions::new())] {
        for column in [&repeated, &nulls] {
            let path = folder.path().join(name);
            save(&path, column, options.clone());
            let arrays = read_within(300_000, &path, Strings::Offsets).unwrap();
            assert!(arrays.iter().all(|array| array.len() <= 30), "{name}");
            let parts: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
            assert_eq!(&arrow_select::concat::concat(&parts).unwrap(), column);

            let error = read_within(9_000, &path, Strings::Offsets).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
        }
    }
}

#[test]
fn views_of_strings_that_share_prefixes_are_cut_to_the_page_limit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let alike = (0..100).map(|row| format!("{}{row}", "word ".repeat(2000)));
    let options = WriteOptions::new().column_encoding("x", Encoding::DeltaByteArray);
    save(&path, &(Arc::new(StringArray::from_iter_values(alike)) as _), options);
    let arrays = read_within(300_000, &path, Strings::View).unwrap();
    assert!(arrays.iter().all(|array| array.len() < 30));
    assert_eq!(arrays.iter().map(|array| array.len()).sum::<usize>(), 100);
}
