//! No data file gets more categories than its column's keys can count, or pylance could not read it.

use arrow_array::StringArray;
use arrow_schema::DataType;

use super::*;

/// Rows that each have a word of their own, as a plain string or under such `keys`.
fn worded(ids: Range<i64>, keys: Option<DataType>) -> RecordBatch {
    let words = StringArray::from_iter_values(ids.clone().map(|id| format!("word {id}")));
    let keyed = |keys: DataType| DataType::Dictionary(keys.into(), DataType::Utf8.into());
    let words = arrow_cast::cast(&words, &keys.map_or(DataType::Utf8, keyed)).unwrap();
    batch([("id", integers(ids)), ("word", words)])
}

#[test]
fn rows_of_another_layout_are_counted_too() {
    for keys in [None, Some(DataType::Int16)] {
        let (_temporary, folder) = scratch();
        write(&folder, worded(0..2, Some(DataType::Int8)), WriteMode::Create).unwrap();
        write(&folder, worded(2..302, keys.clone()), WriteMode::Append).unwrap();
        let version = latest(&folder);
        assert!(version.fragments().iter().all(|fragment| fragment.entry.stored_rows <= 128));
        assert_eq!(column(&version, "id"), Vec::from_iter((0..302).map(Some)));

        let at_once = worded(0..129, keys);
        let mut writer = folder.writer(&at_once.schema(), WriteMode::Append).unwrap();
        let error = writer.write(&at_once).unwrap_err();
        assert_eq!((error.kind(), error.column()), (ErrorKind::InvalidInput, Some("word")));
    }
}
