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
        let (_temporary, store) = scratch();
        write(&store, worded(0..2, Some(DataType::Int8)), WriteMode::Create).unwrap();
        write(&store, worded(2..302, keys.clone()), WriteMode::Append).unwrap();
        let version = latest(&store);
        assert!(version.fragments().iter().all(|fragment| fragment.entry.stored_rows <= 128));
        assert_eq!(column(&version, "id"), Vec::from_iter((0..302).map(Some)));

        let at_once = worded(0..129, keys);
        let mut writer = store.writer(&at_once.schema(), WriteMode::Append).unwrap();
        let error = writer.write(&at_once).unwrap_err();
        assert_eq!((error.kind(), error.column()), (ErrorKind::InvalidInput, Some("word")));
    }
}

#[test]
fn an_upsert_that_would_bring_too_many_together_is_refused() {
    let (_temporary, store) = scratch();
    for (ids, mode) in [(0..100, WriteMode::Create), (100..200, WriteMode::Append)] {
        write(&store, worded(ids, Some(DataType::Int8)), mode).unwrap();
    }
    let upsert = |ids| store.upsert(stream(batch([("id", integers(ids))])), &["id"]);
    let error = upsert(0..200).unwrap_err();
    assert_eq!((error.kind(), error.column()), (ErrorKind::InvalidInput, Some("word")));
    assert_eq!(upsert(70..130).unwrap().rows_updated, 60);
}
